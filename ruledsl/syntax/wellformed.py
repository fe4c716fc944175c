"""Well-formedness: the static checks on a single statement that the grammar cannot express."""

from collections.abc import Iterator, Sequence

from ruledsl.diagnostics import Diagnostic, Span
from ruledsl.syntax.lexer import Token
from ruledsl.syntax.tree import (
    ORDERINGS,
    TOLERANCE,
    ActionDeclaration,
    ActionRule,
    BeliefChoice,
    BeliefRule,
    Comparison,
    Condition,
    Definition,
    Fact,
    Item,
    Literal,
    Outcome,
    Percept,
    Reward,
    Statement,
    Term,
    Var,
    VarDeclaration,
    conditions_of,
    stated_by,
    terms_of,
)


def faults(statement: Statement, found: Sequence[Token]) -> Iterator[Diagnostic]:
    for condition in conditions_of(statement):
        yield from condition_faults(condition, lags=isinstance(statement, ActionRule | Reward))
    for literal in stated_by(statement):
        yield from _stated_faults(literal, statement)
    if isinstance(statement, Fact):
        yield from _sum_faults(statement.alternatives, statement.span)
        for percept in statement.alternatives:
            if percept.variables:
                used = [term for literal in percept.literals for term in literal.terms]
                yield from unused_variables(percept.variables, used, percept.span, found)
    elif isinstance(statement, ActionRule):
        yield from _sum_faults(statement.outcomes, statement.span)
    elif isinstance(statement, BeliefChoice):
        yield from _sum_faults(statement.outcomes, statement.span)
        yield from _choice_faults(statement)
    elif isinstance(statement, Reward):
        if isinstance(statement.amount, str):
            message = f"a reward is a number, and {statement.amount} is not one"
            yield Diagnostic("not-a-number", message, statement.span, "write reward 10 when goal")
        if statement.action:
            action = statement.action.span
            found = [token for token in found if not action.start <= token.start < action.end]
    elif isinstance(statement, Definition):
        yield from _definition_faults(statement)
    elif isinstance(statement, VarDeclaration) and len(set(statement.values)) < len(
        statement.values
    ):
        message = f"{statement.atom.name} lists a value twice"
        yield Diagnostic("repeated-value", message, statement.span, '4, 4.0 and "4" are one value')
    if variables := getattr(statement, "variables", ()):
        yield from unused_variables(variables, terms_of(statement), statement.span, found)
    if not isinstance(statement, VarDeclaration | ActionDeclaration):
        yield from placeholders(found)


def condition_faults(condition: Condition, lags: bool) -> Iterator[Diagnostic]:
    if condition.op in ORDERINGS and isinstance(bound := condition.terms[-1], str):
        message = f"{condition.op} compares numbers, and {bound} is not one"
        hint = "to compare two variables, write forall a b. Low = a & High = b & a < b"
        hint = "write the number without leading zeros" if bound.isdigit() else hint
        yield Diagnostic("not-a-number", message, condition.span, hint)
    if not lags and not isinstance(condition, Comparison) and condition.lag:
        yield _misplaced_lag(condition.span)


def placeholders(found: Sequence[Token]) -> Iterator[Diagnostic]:
    if "_" in found[0].block.text:
        hint = "name it and list it after forall or exists: forall x y. Owns(x, y) -> Rich(x)"
        message = "_ only marks an argument's place in a var or action line"
        yield from (
            Diagnostic("placeholder", message, t.span, hint) for t in found if t.type == "BLANK"
        )


def unused_variables(
    variables: Sequence[Var], terms: Sequence[Term], within: Span, found: Sequence[Token]
) -> Iterator[Diagnostic]:
    used, seen = set(terms), set()
    for variable in variables:
        if variable in seen or variable not in used:
            named = (t for t in found if t.type == "VARIABLE" and t.text == variable.name)
            span = next(token.span for token in named if token.start >= within.start)
            problem = "is listed twice" if variable in seen else "is never used"
            message = f"the logical variable {variable.name} {problem}"
            yield Diagnostic("unused-variable", message, span, "remove it, or check its spelling")
        seen.add(variable)


def _misplaced_lag(span: Span) -> Diagnostic:
    message = "only an action rule's conditions can look back"
    return Diagnostic("misplaced-lag", message, span, "for example: Lit[-2] -*,0.5-> Boom")


def _stated_faults(literal: Condition, statement: Statement) -> Iterator[Diagnostic]:
    if isinstance(literal, Comparison):
        message = "a comparison of logical variables can only be a condition"
        yield Diagnostic(
            "misplaced-comparison", message, literal.span, "state an atom, such as P(x)"
        )
        return
    if literal.lag:
        yield _misplaced_lag(literal.span)
    if literal.op in ORDERINGS and isinstance(statement, BeliefRule):
        if not isinstance(literal.value, int | float):
            message = "a conclusion compares its variable with a number"
            yield Diagnostic("not-a-number", message, literal.span, "write MI -> Troponin > 14")
    elif literal.op in ORDERINGS:
        message = f"{literal.op} can only be in a condition or a conclusion"
        hint = "give a value, such as Age = 70, or name the range with a variable of its own"
        yield Diagnostic("misplaced-comparison", message, literal.span, hint)
    elif isinstance(statement, ActionRule | Item) and literal.op == "!=":
        message = "an effect says what a variable becomes, so it cannot use !="
        yield Diagnostic("misplaced-comparison", message, literal.span, "write A, ~A or X = v")


def _choice_faults(choice: BeliefChoice) -> Iterator[Diagnostic]:
    seen: list[Literal] = []
    for outcome in choice.outcomes:
        one, *others = outcome.effects
        if not isinstance(one, Literal):
            continue
        if others or one.op != "=" or one in seen or (seen and one.atom != seen[0].atom):
            message = "each alternative of a belief rule gives another value of one variable"
            hint = "write A -> 0.6: C = red | 0.4: C = blue, and a rule for each other variable"
            yield Diagnostic("mixed-choice", message, outcome.span, hint)
        seen.append(one)


def _sum_faults(choices: Sequence[Outcome | Percept], span: Span) -> Iterator[Diagnostic]:
    total = sum(choice.probability for choice in choices)
    if total > 1 + TOLERANCE:
        message = f"these probabilities sum to {total:.10g}, which is over 1"
        hint = "alternatives exclude each other; write independent ones as separate statements"
        yield Diagnostic("probability-sum", message, span, hint)


def _definition_faults(definition: Definition) -> Iterator[Diagnostic]:
    head = definition.head
    if definition.kind == "the" and head.args:
        hint = "write it like define held := the x. Holding(x)"
        yield Diagnostic("syntax", "a name made by 'the' has no arguments", head.span, hint)
    for variable in definition.variables:
        if variable in head.args:
            message = (
                f"{variable.name} is both an argument of {head.name} and after {definition.kind}"
            )
            yield Diagnostic("unused-variable", message, head.span, "rename or remove one of them")
