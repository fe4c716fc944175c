"""English paraphrases of statements."""

from collections.abc import Iterable, Mapping, Sequence

from ruledsl.syntax import printer, tree
from ruledsl.syntax.tree import BLANK, Condition, Expression, Literal, Statement, Var

_TESTS = {
    "=": "is",
    "!=": "is not",
    "<": "is below",
    "<=": "is at most",
    ">": "is above",
    ">=": "is at least",
}


_READINGS = {
    "causes": "That is the chance that this cause is enough; other causes add to it.",
    "evidence": "That is if it is the only clue; the clues add up.",
}


def in_words(statement: Statement, combine: Mapping[str, str]) -> str:
    """`combine` says how the rules for each name add up."""
    text = _sentence(statement)
    if isinstance(statement, tree.BeliefRule) and statement.conditions:
        reading = _READINGS.get(combine.get(statement.conclusion.atom.name, ""), "")
        return f"{text[:1].upper()}{text[1:]}. {reading}".rstrip()
    return f"{text[:1].upper()}{text[1:]}." if text else ""


def _sentence(statement: Statement) -> str:
    match statement:
        case tree.BeliefRule(conditions, p, conclusion, variables):
            claim = f"{_condition(conclusion)} {_chance(p)}"
            case = f"if {_all(conditions)}, then" if conditions else "as a base rate,"
            return f"{_every(statement, variables)}{case} {claim}"
        case tree.BeliefChoice(conditions, probabilities, conclusions, variables):
            pairs = zip(conclusions, probabilities, strict=True)
            claims = (f"{_condition(conclusion)} {_chance(p)}" for conclusion, p in pairs)
            case = f"if {_all(conditions)}, then" if conditions else "as base rates,"
            return f"{_every(statement, variables)}{case} {'; or else '.join(claims)}"
        case tree.Reward(amount, action, conditions, variables):
            step = f"each step of {action}" if action else "each step"
            case = f" after which {_all(conditions)}" if conditions else ""
            return f"{_every(statement, variables)}{step}{case} earns {_term(amount)}"
        case tree.ActionRule(conditions, action, outcomes, variables):
            taken = f"the action {action}" if action else "any action"
            case = f"if {_all(conditions)}, then " if conditions else ""
            results = [
                f"{_and(map(_effect, o.effects))} {_chance(o.probability)}" for o in outcomes
            ]
            return (
                f"{_every(statement, variables)}{case}after {taken}, {'; or else '.join(results)}"
            )
        case tree.Fact(alternatives):
            claims = (
                f"{_some(one.variables)}{_all(one.literals)} {_chance(one.probability)}"
                for one in alternatives
            )
            return f"it is given that {'; or else '.join(claims)}"
        case tree.Definition(head, conditions, variables, kind, expression):
            names = _and(variable.name for variable in variables)
            if kind == "exists":
                return f"by definition, {head} holds if {_some(variables)}{_all(conditions)}"
            if expression is None:
                which = "number of" if kind == "count" else "one"
            elif kind == "value":
                return f"by definition, {head} is {_term(expression)}"
            else:
                which = f"{kind} of {_term(expression)} over each"
            return f"by definition, {head} is the {which} {names} for which {_all(conditions)}"
        case tree.Item(name, conditions, action, effect):
            case = f" when {_all(conditions)}" if conditions else ""
            return (
                f"the item {printer.name(name)} is the hidden condition in which,"
                f" after the action {action}{case}, {_effect(effect)}"
            )
    return ""


def _and(texts: Iterable[str]) -> str:
    *others, last = list(texts) or [""]
    return f"{', '.join(others)} and {last}" if others else last


def _all(conditions: Iterable[Condition]) -> str:
    return _and(map(_condition, conditions))


def _every(statement: tree.Quantified, variables: Sequence[Var]) -> str:
    types = {one.atom.args[0]: f"{printer.name(one.atom.name)} " for one in statement.types}
    listed = _and(types.get(v, "") + v.name for v in variables)
    return f"for every {listed}{', all different' * statement.distinct}: " if variables else ""


def _some(variables: Sequence[Var]) -> str:
    return f"for some {_and(v.name for v in variables)}, " if variables else ""


def _chance(p: float) -> str:
    return "for certain" if p == 1 else f"with probability {printer.probability(p)}"


def _term(term: Expression) -> str:
    if isinstance(term, tree.Node):
        return str(term)
    return (
        "something" if term == BLANK else term.name if isinstance(term, Var) else printer.term(term)
    )


def _condition(condition: Condition) -> str:
    if not isinstance(condition, Literal):
        return f"{_term(condition.left)} {_TESTS[condition.op]} {_term(condition.right)}"
    test = f"{_TESTS[condition.op]} {_term(condition.value)}"
    if not condition.lag:
        return f"{condition.atom} {test}"
    return f"{condition.atom} was{test[2:]} {condition.lag} step{'s' * (condition.lag > 1)} ago"


def _effect(effect: Literal) -> str:
    value = effect.expression if isinstance(effect, tree.Calculation) else effect.value
    return f"{effect.atom} becomes {_term(value)}"
