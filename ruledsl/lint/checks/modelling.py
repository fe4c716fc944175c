"""Checks for a model in the wrong form: no base rate or `combine` line, a sensor as an action."""

import re
from collections.abc import Iterator, Sequence
from itertools import combinations, islice

from attrs import evolve

from ruledsl.lint.checks.beliefs import value_probability, ways_to_combine
from ruledsl.lint.context import LintContext, grouped, names_read
from ruledsl.lint.findings import Finding, Fix, line_after
from ruledsl.lint.pairs import intersection, is_subsumed
from ruledsl.program.logic import logical_variables, negation
from ruledsl.syntax import printer
from ruledsl.syntax.constants import TRUE
from ruledsl.syntax.tree import TOLERANCE, ActionRule, BeliefRule, Condition, Literal, Var

WEAKEST = 6  # the rules for one name that are compared
MOST_NAMES = 20
RARE = 0.1
FEWEST_CLUES = 3

SENSING = (
    r"(?<![a-z])(listen|hear|look|see|watch|observ|sens|measur|test|check|inspect|examin|scan|prob"
    r"|read|detect|diagnos|screen|sniff|smell|sampl|swab|ping)(e|es|s|d|n|ed|ing|or|ment)?(?![a-z])"
)
"""The English verbs that name an observation."""


def missing_base_rate(context: LintContext) -> Iterator[Finding]:
    found = (_missing_base_rate(name, rules, context) for name, rules in context.concluding.items())
    return islice(filter(None, found), MOST_NAMES)


def _missing_base_rate(name: str, rules: list[BeliefRule], context: LintContext) -> Finding | None:
    way = context.program.combine.get(name)
    if way not in (None, "evidence") or (not way and len(rules) < 2):
        return None
    if not all(rule.conditions for rule in rules) or _has_prior_fact(rules, context):
        return None
    weakest = sorted((r for r in rules if r.probability), key=lambda r: r.probability)[:WEAKEST]
    if not weakest:
        return None
    first, *others = weakest
    typed = _as_typed(first, others, context) if first.probability <= 0.5 else ""
    if way:
        hint = f"add one, such as {_base_rate(first, context)}"
        hint = f"give the type in place of the condition: {typed}" if typed else hint
        message = f"{printer.name(name)} combines evidence, but has no base rate to start from"
        return Finding(message, first.span, hint, caution=False)
    # Beside a strong rule, a weak one may as well be a real objection, unless it is very weak.
    pairs = [(first, other) for other in others] if typed and first.probability < RARE else []
    pairs += combinations([rule for rule in weakest if rule.probability <= 0.5], 2)
    # Rules on separate priors leave an interval whatever their strength, as two coins do.
    pairs += combinations([rule for rule in weakest if _reads_priors(rule, context)], 2)
    for one, other in pairs:
        if _side_by_side(one, other, weakest, context):
            # Given evidence on uncertain conditions, the network names the rows that it lacks.
            uncertain = context.reads_uncertain(one) or context.reads_uncertain(other)
            finding = _uncombined(one, other, typed if one is first else "", context)
            return finding._replace(caution=not (uncertain and context.has_evidence))
    return None


def _has_prior_fact(rules: list[BeliefRule], context: LintContext) -> bool:
    """Whether an uncertain fact stands where the base rate should, which `fixed-variable` says."""
    atom = rules[0].conclusion.atom
    stated = (
        context.memo(_facts_by_name).get(atom.name, ()) if atom.name in context.uncertain else ()
    )
    return any(one.atom == atom for one in stated)


def _reads_priors(rule: BeliefRule, context: LintContext) -> bool:
    """Whether it is a ground rule whose conditions have only base rates or uncertain facts."""

    def is_prior(name: str) -> bool:
        its_rules = context.concluding.get(name, ())
        return (bool(its_rules) or name in context.uncertain) and not any(
            r.conditions for r in its_rules
        )

    return not rule.variables and all(map(is_prior, names_read(rule)))


def uncombined_clues(context: LintContext) -> Iterator[Finding]:
    found = (_uncombined_clues(name, rules, context) for name, rules in context.concluding.items())
    return islice(filter(None, found), MOST_NAMES)


def _uncombined_clues(name: str, rules: list[BeliefRule], context: LintContext) -> Finding | None:
    """Rules of one condition each, on separate variables, that all speak for one value."""
    if len(rules) < FEWEST_CLUES or name in context.program.combine:
        return None
    clues, first = [rule for rule in rules if rule.conditions], rules[0].conclusion
    if any(len(rule.conditions) > 1 or rule.conclusion != first for rule in rules):
        return None
    rate = max((rule.probability for rule in rules if not rule.conditions), default=0.5)
    read = {tuple(names_read(rule)) for rule in clues if rate < rule.probability < 1}
    if len(read) < max(FEWEST_CLUES, len(clues)) or _has_prior_fact(rules, context):
        return None
    weakest, hint = min(clues, key=lambda rule: rule.probability), ways_to_combine(name, context)
    if len(clues) < len(rules) and weakest.probability > 0.5:
        return None  # a default, and rules that each decide alone, as in a learned rule set
    if len(clues) == len(rules):
        if _missing_base_rate(name, rules, context):
            return None
        hint += f"\nevidence also needs a base rate, such as {_base_rate(weakest, context)}"
    message = f"only the strongest of these {len(clues)} rules for {printer.name(name)} counts"
    diagnostic = context.has_evidence and any(map(context.reads_uncertain, clues))
    return Finding(f"{message}, however many apply", clues[0].span, hint, caution=not diagnostic)


def _side_by_side(
    one: BeliefRule, other: BeliefRule, rules: list[BeliefRule], context: LintContext
) -> bool:
    """Whether the two rules are separate reasons for one value, and can apply together."""
    program = context.program
    (value, p), (rival, q) = (value_probability(r, context.signatures) for r in (one, other))
    if value != rival or _tests_two_ways([one, other] if abs(p - q) > TOLERANCE else rules):
        return False
    return (
        not is_subsumed(one, other, program)
        and not is_subsumed(other, one, program)
        and bool(
            both := intersection(one, one.conclusion.atom, other, other.conclusion.atom, program)
        )
        and not any(
            both and is_subsumed(both, third, program) and is_subsumed(third, one, program)
            for third in context.concluding[one.conclusion.atom.name]
            if len(third.conditions) > len(one.conditions)
        )
    )


def _tests_two_ways(rules: Sequence[BeliefRule]) -> bool:
    """Whether some variable is tested in different ways, as in the rows of a table."""
    tests = {c for rule in rules for c in rule.conditions if isinstance(c, Literal)}
    return len(tests) > len({test.atom for test in tests})


def _as_typed(rule: BeliefRule, others: list[BeliefRule], context: LintContext) -> str:
    """The rule as a base rate, if its conditions may only be saying what its objects are."""
    types = {
        c.atom.args[0]: c.atom.name
        for c in rule.conditions
        if isinstance(c, Literal) and _may_be_type(c, context)
    }
    if len(types) < len(rule.conditions) or set(types) != set(rule.variables) or rule.types:
        return ""
    implied = {
        certain.conclusion.atom.name
        for other in others
        for name in names_read(other)
        for certain in context.concluding.get(name, ())
        if certain.probability == 1 and set(names_read(certain)) <= set(types.values())
    }
    if implied:  # as with Penguin -> Bird, it is a special case
        return ""
    if len(types) == 1 and not context.program.tables:
        members = context.memo(_facts_by_name)
        known = {one.atom.args for name in types.values() for one in members.get(name, ())}
        tested = (
            c.atom.name
            for other in others
            for c in other.conditions
            if isinstance(c, Literal) and c.atom.args == other.conclusion.atom.args
        )
        if known and any(one.atom.args not in known for n in tested for one in members.get(n, ())):
            return ""
    listed = ", ".join(f"{v.name}: {printer.name(types[v])}" for v in rule.variables)
    bare = BeliefRule((), rule.probability, rule.conclusion)
    return f"forall {listed}. {context.program.show(bare)}"


def _facts_by_name(context: LintContext) -> dict[str, list[Literal]]:
    return grouped(context.fact_literals, lambda one: one.atom.name)


def _may_be_type(condition: Literal, context: LintContext) -> bool:
    atom = condition.atom
    return (
        condition == Literal(atom)
        and [type(term) for term in atom.args] == [Var]
        and atom.name not in context.concluding
        and atom.name not in context.uncertain
    )


def _base_rate(weakest: BeliefRule, context: LintContext) -> str:
    """A base rate well below the weakest rule, for the author to adjust."""
    rate = evolve(weakest, conditions=(), probability=float(f"{weakest.probability / 10:.1g}"))
    return _written(rate, context)


def _written(rule: BeliefRule, context: LintContext) -> str:
    """The rule's text, without the logical variables that it no longer uses, or their types."""
    used = logical_variables(t for one in (*rule.conditions, rule.conclusion) for t in one.terms)
    variables = tuple(variable for variable in rule.variables if variable in used)
    types = tuple(one for one in rule.types if one.atom.args[0] in used)
    distinct = rule.distinct and len(variables) > 1
    return context.program.show(evolve(rule, variables=variables, types=types, distinct=distinct))


def _uncombined(one: BeliefRule, other: BeliefRule, typed: str, context: LintContext) -> Finding:
    name, rate = printer.name(one.conclusion.atom.name), _base_rate(one, context)
    lines = [
        f"if this rule's conditions only say what the object is, make it the base rate:\n  {typed}"
        if typed
        else f"add a base rate, such as {rate}",
        f"and {ways_to_combine(one.conclusion.atom.name, context)}",
    ]
    if context.signatures[one.conclusion.atom.name].yes_no:
        lines.append("causes need no base rate")
    if one.probability <= 0.5 < other.probability and not _reads_priors(other, context):
        lines.append("if it is an exception, give it the other rule's conditions too")
    return Finding(
        f"{name} has no base rate, and nothing says how these rules add up",
        one.span,
        "\n".join(lines),
        ((other.span, "the other rule"),),
        None if typed else Fix("Add a base rate", (line_after(one.span, rate),)),
    )


def sensor_as_action(context: LintContext) -> Iterator[Finding]:
    for name, rules in context.changing.items():
        if name not in context.reads and all(map(_only_sets, rules)):
            yield from _sensor(name, rules, context)


def _only_sets(rule: ActionRule) -> bool:
    """Whether the rule's one effect is to make a variable true, by chance."""
    return [effect.value for effect in rule.effects] == [TRUE] and not rule.certain


def _sensor(name: str, rules: list[ActionRule], context: LintContext) -> Iterator[Finding]:
    program, first = context.program, next((rule for rule in rules if rule.conditions), None)
    if not first or not first.action:
        return
    tests: set[Condition] = {c for rule in rules for c in rule.conditions}
    hidden = [c for c in tests if isinstance(c, Literal) and c.atom.name in context.uncertain]
    words = re.sub("(?<=[a-z])(?=[A-Z])", " ", f"{first.action.name} {name}").lower()
    complete = any(isinstance(c, Literal) and negation(c) in tests for c in tests)
    likely = name in program.observable or re.search(SENSING, words) or (hidden and complete)
    if not likely and not hidden:
        return
    beliefs = [
        BeliefRule(
            r.conditions, r.outcomes[0].probability, r.effects[0], r.variables, types=r.types
        )
        for r in rules
    ]
    if not complete and all(rule.conditions for rule in rules):
        beliefs.insert(0, evolve(beliefs[0], conditions=(), probability=0.0))
    lines = "".join(f"\n  {_written(rule, context)}" for rule in beliefs)
    yield Finding(
        f"{printer.name(name)} stays true once it is set, so a second reading would add nothing",
        first.span,
        f"if this is a sensor, write belief rules in its place; each --see is a reading:{lines}",
        mild=not likely,
    )
