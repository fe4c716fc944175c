"""Well-formedness: the static checks on a single statement that the grammar cannot express."""

from collections.abc import Iterator, Sequence

from ruledsl.diagnostics import Diagnostic, Span
from ruledsl.syntax import printer
from ruledsl.syntax.constants import instant
from ruledsl.syntax.lexer import Token
from ruledsl.syntax.tree import (
    BLANK,
    ORDERINGS,
    TOLERANCE,
    ActionDeclaration,
    ActionRule,
    Arithmetic,
    BeliefChoice,
    BeliefRule,
    Calculation,
    Comparison,
    Condition,
    Definition,
    Expression,
    Fact,
    Item,
    Literal,
    Outcome,
    Reward,
    Statement,
    Term,
    Var,
    VarDeclaration,
    conditions_of,
    operands,
    readings_in,
    stated_by,
    terms_of,
)


def faults(statement: Statement, tokens: Sequence[Token]) -> Iterator[Diagnostic]:
    for condition in conditions_of(statement):
        if not _is_plain(condition):
            yield from condition_faults(condition, lags=isinstance(statement, ActionRule | Reward))
    for literal in stated_by(statement):
        if not _is_plain(literal):
            yield from _stated_faults(literal, statement)
    if isinstance(statement, Fact):
        yield from _sum_faults([one.probability for one in statement.alternatives], statement.span)
        for percept in statement.alternatives:
            if percept.variables:
                used = [term for literal in percept.literals for term in literal.terms]
                yield from unused_variables(percept.variables, used, percept.span, tokens)
    elif isinstance(statement, ActionRule):
        yield from _sum_faults([one.probability for one in statement.outcomes], statement.span)
    elif isinstance(statement, BeliefChoice):
        yield from _sum_faults(statement.probabilities, statement.span)
    elif isinstance(statement, Reward):
        yield from _operand_faults([statement.amount], statement.span, lags=True)
    elif isinstance(statement, Definition):
        yield from _definition_faults(statement)
    elif isinstance(statement, VarDeclaration):
        values = statement.values
        if isinstance(values, tuple) and len(set(values)) < len(values):
            message, hint = (
                f"{statement.atom.name} lists a value twice",
                '4, 4.0 and "4" are one value',
            )
            yield Diagnostic("repeated-value", message, statement.span, hint)
    if variables := getattr(statement, "variables", ()):
        yield from unused_variables(variables, terms_of(statement), statement.span, tokens)
    blank = "BLANK" in [token.type for token in tokens]
    if blank and not isinstance(statement, VarDeclaration | ActionDeclaration):
        allowed = [one.span for one in conditions_of(statement) if isinstance(one, Literal)]
        if isinstance(statement, Reward) and statement.action:
            allowed.append(statement.action.span)
        yield from placeholders(tokens, allowed)


def _is_plain(part: Condition) -> bool:
    """Whether it is `X = v` with no lag, which is well formed wherever it stands."""
    return type(part) is Literal and part.op == "=" and not part.lag


def condition_faults(condition: Condition, lags: bool) -> Iterator[Diagnostic]:
    if isinstance(condition, Comparison):
        bound = condition.right
        yield from _operand_faults([condition.left, bound], condition.span, lags)
    else:
        bound = condition.value
        if not lags and condition.lag:
            yield _misplaced_lag(condition.span)
        if condition.op != "=" and isinstance(bound, Var):
            yield from _blank_faults(condition)
    if condition.op in ORDERINGS and isinstance(bound, str) and instant(bound) is None:
        message = f"{condition.op} compares numbers or dates, and {bound} is neither"
        hint = f'for the variable of that name, write ("{bound}") in brackets'
        hint = "write the number without leading zeros" if bound.isdigit() else hint
        yield Diagnostic("not-a-number", message, condition.span, hint)


def _blank_faults(literal: Literal) -> Iterator[Diagnostic]:
    """For a test other than `=`, against a logical variable or `_`."""
    if literal.op in ORDERINGS if literal.value == BLANK else BLANK in literal.atom.args:
        message = f"_ cannot be in this test with {literal.op}"
        yield Diagnostic("placeholder", message, literal.span, "name it, and list it after forall")


def _operand_faults(sides: Sequence[Expression], span: Span, lags: bool) -> Iterator[Diagnostic]:
    yield from (_misplaced_lag(one.span) for one in readings_in(*sides) if one.lag and not lags)
    for side in sides:
        for one in operands(side) if isinstance(side, Arithmetic) else ():
            if isinstance(one, str) and instant(one) is None:
                hint = "write the number without leading zeros"
                yield Diagnostic("not-a-number", f"{one} is text, and no number", span, hint)


def placeholders(tokens: Sequence[Token], allowed: Sequence[Span] = ()) -> Iterator[Diagnostic]:
    hint = "name it and list it after forall or exists: forall x y. Owns(x, y) -> Rich(x)"
    message = '_ stands for "something" in a plain condition only'
    for token in (token for token in tokens if token.type == "BLANK"):
        if not any(span.start <= token.start < span.end for span in allowed):
            yield Diagnostic("placeholder", message, token.span, hint)


def unused_variables(
    variables: Sequence[Var], terms: Sequence[Term], within: Span, tokens: Sequence[Token]
) -> Iterator[Diagnostic]:
    used, seen = set(terms), set()
    for variable in variables:
        if variable in seen or variable not in used:
            named = (t for t in tokens if t.type == "VARIABLE" and t.text == variable.name)
            span = next(token.span for token in named if token.start >= within.start)
            problem = "is listed twice" if variable in seen else "is never used"
            message = f"the logical variable {variable.name} {problem}"
            yield Diagnostic("unused-variable", message, span, "remove it, or check its spelling")
        seen.add(variable)


def _misplaced_lag(span: Span) -> Diagnostic:
    message = "only the conditions of an action rule or a reward can look back"
    return Diagnostic("misplaced-lag", message, span, "for example: Lit[-2] -*,0.5-> Boom")


def _stated_faults(literal: Condition, statement: Statement) -> Iterator[Diagnostic]:
    if isinstance(literal, Calculation) and isinstance(statement, ActionRule):
        yield from _operand_faults([literal.expression], literal.span, lags=False)
    elif isinstance(literal, Calculation) or (
        isinstance(literal, Comparison) and literal.is_calculated
    ):
        message = "an expression can only be in a condition, or after = in an action's effect"
        hint = "give a value, or name the expression: define Ratio := Debt / Revenue"
        yield Diagnostic("misplaced-comparison", message, literal.span, hint)
        return
    if isinstance(literal, Comparison):
        message = "a comparison of logical variables can only be a condition"
        yield Diagnostic(
            "misplaced-comparison", message, literal.span, "state an atom, such as P(x)"
        )
        return
    if literal.lag:
        yield _misplaced_lag(literal.span)
    if literal.op in ORDERINGS and isinstance(statement, BeliefRule):
        if not isinstance(literal.value, int | float) and instant(literal.value) is None:
            message = "a conclusion compares its variable with a number"
            yield Diagnostic("not-a-number", message, literal.span, "write MI -> Troponin > 14")
    elif literal.op in ORDERINGS:
        message = f"{literal.op} can only be in a condition or a conclusion"
        hint = "give a value, such as Age = 70, or name the range with a variable of its own"
        yield Diagnostic("misplaced-comparison", message, literal.span, hint)
    elif isinstance(statement, ActionRule | Item) and literal.op == "!=":
        message = "an effect says what a variable becomes, so it cannot use !="
        yield Diagnostic("misplaced-comparison", message, literal.span, "write A, ~A or X = v")


def bands_hint(name: str) -> str:
    """How to write a measurement that has several cut-offs."""
    return (
        "name the bands, with a base rate and a rule for each cause:\n"
        f"  -> 0.9: {name} = normal | 0.08: {name} = raised | 0.02: {name} = high\n"
        f"  Fault -> 0.1: {name} = normal | 0.2: {name} = raised | 0.7: {name} = high\n"
        f"then give the band in place of the number: {name} = high"
    )


def choice_faults(outcomes: Sequence[Outcome]) -> Iterator[Diagnostic]:
    """For the alternatives of a belief rule."""
    seen: list[Literal] = []
    for outcome in outcomes:
        one, *others = outcome.effects
        if not isinstance(one, Literal):
            continue
        if one.op in ORDERINGS:
            message = "the alternatives of a belief rule are values, not tests on a number"
            hint = bands_hint(printer.name(one.atom.name))
            yield Diagnostic("mixed-choice", message, outcome.span, hint)
            return
        if others or one.op != "=" or one in seen or (seen and one.atom != seen[0].atom):
            message = "each alternative of a belief rule gives another value of one variable"
            hint = "write A -> 0.6: C = red | 0.4: C = blue, and a rule for each other variable"
            yield Diagnostic("mixed-choice", message, outcome.span, hint)
        seen.append(one)


def _sum_faults(probabilities: Sequence[float], span: Span) -> Iterator[Diagnostic]:
    total = sum(probabilities)
    if total > 1 + TOLERANCE:
        message = f"these probabilities sum to {total:.10g}, which is over 1"
        hint = "alternatives exclude each other; write independent ones as separate statements"
        yield Diagnostic("probability-sum", message, span, hint)


def _definition_faults(definition: Definition) -> Iterator[Diagnostic]:
    head = definition.head
    if definition.expression is not None:
        yield from _operand_faults([definition.expression], definition.span, lags=False)
    if definition.kind == "the" and head.args:
        hint = "write it like define held := the x. Holding(x)"
        yield Diagnostic("syntax", "a name made by 'the' has no arguments", head.span, hint)
    for variable in definition.variables:
        if variable in head.args:
            message = (
                f"{variable.name} is both an argument of {head.name} and after {definition.kind}"
            )
            yield Diagnostic("unused-variable", message, head.span, "rename or remove one of them")
