"""Statements that say the same twice, or give one thing two probabilities."""

from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter

from ruledsl.lint.checks.beliefs import chance_of, value_text
from ruledsl.lint.context import LintContext, grouped
from ruledsl.lint.findings import Finding, Fix
from ruledsl.lint.variants import Row, alike, canonical, condition_rows, trigger_rows
from ruledsl.syntax import edits
from ruledsl.syntax.tree import (
    TOLERANCE,
    ActionRule,
    BeliefRule,
    Definition,
    Fact,
    Literal,
    Statement,
    Term,
    Var,
)

ROUNDING = 0.002
"""Probabilities written to three digits may miss a total of 1 by this much."""


def duplicate_rule(survey: LintContext) -> Iterator[Finding]:
    for rules in survey.shared(_same_conditions):
        copies = grouped(rules, _statement_of).values()
        if len(copies) == len(rules):
            continue
        # The base rate is a mean, in which a copy counts.
        safe = (
            bool(rules[0].conditions)
            or survey.shared(_base_rates)[rules[0].conclusion.atom.name] == 1
        )
        yield from _copies(copies, "rule", safe)
    for actions in survey.shared(_same_changes):
        for same in grouped(actions, lambda rule: canonical(_weighed_rows(rule))).values():
            note = "" if same[0].certain else ", so its effect gets a second chance"
            yield from _copies([same], "rule", _copy_is_idle(same[0], survey), note)
    lines = grouped(survey.definitions, lambda line: line.head.name).values()
    yield from _copies(alike(lines, _definition_rows, survey), "line", True)


def duplicate_fact(survey: LintContext) -> Iterator[Finding]:
    facts = survey.written(Fact)
    # The program holds each fact once. Unnamed objects are new each time.
    if sum(len(p.literals) for fact in facts for p in fact.alternatives) > len(survey.stated):
        named = (fact for fact in facts if not any(p.variables for p in fact.alternatives))
        yield from _copies(grouped(named, lambda fact: fact).values(), "fact", True)


def _copies(
    groups: Iterable[Sequence[Statement]], kind: str, safe: bool, note: str = ""
) -> Iterator[Finding]:
    for first, *others in groups:
        for copy in others:
            # A file must keep its meaning when it is used without the other.
            together = copy.span.path == first.span.path
            fix = Fix(f"Remove the {kind}", (edits.removal(copy),), safe and together)
            message = f"this {kind} repeats another{note}"
            yield Finding(message, copy.span, "remove one", ((first.span, "the first"),), fix)


def _copy_is_idle(rule: ActionRule, survey: LintContext) -> bool:
    """A copy is one more draw, and where a name is read twice it can override the original."""
    read = [one.atom.name for one in rule.conditions if isinstance(one, Literal)]
    return (
        rule.certain
        and all(survey.signatures[one.atom.name].yes_no for one in rule.effects)
        and (not rule.variables or len(rule.effects) == 1 or len(set(read)) == len(read))
    )


def _statement_of(rule: BeliefRule) -> tuple[object, ...]:
    value = rule.conclusion.value
    return rule.conclusion.op, None if isinstance(value, Var) else value, rule.probability


def _base_rates(survey: LintContext) -> dict[str, int]:
    """How many different rules without conditions each name has."""
    return {
        name: len({_statement_of(rule) for rule in rules if not rule.conditions})
        for name, rules in survey.concluding.items()
    }


def different_probabilities(survey: LintContext) -> Iterator[Finding]:
    for rules in survey.shared(_same_conditions):
        first: dict[object, BeliefRule] = {}
        for rule in rules:
            value, p = chance_of(rule, survey.signatures)
            other = first.setdefault(None if isinstance(value, Var) else value, rule)
            q = chance_of(other, survey.signatures)[1]
            complementary = _statement_of(rule)[:2] != _statement_of(other)[:2]
            if abs(p - q) > (ROUNDING if complementary else TOLERANCE):
                what = value_text(rule, value, survey.program)
                yield Finding(
                    f"the same conditions give {what} the probabilities {q:.10g} and {p:.10g}",
                    rule.span,
                    "keep one of the rules, or add the condition that tells them apart",
                    ((other.span, "the other rule"),),
                )
    for actions in survey.shared(_same_changes):
        weighed = grouped(actions, lambda rule: canonical(_weighed_rows(rule)))
        earlier, *later = (same[0] for same in weighed.values())
        for action in later:
            yield Finding(
                "another rule differs from this one only in its probabilities",
                action.span,
                "neither overrides the other, so both get their chance; keep one of them",
                ((earlier.span, "the other rule"),),
            )


def impossible_total(survey: LintContext) -> Iterator[Finding]:
    for rules in survey.shared(_same_conditions):
        shares: dict[Term, tuple[float, BeliefRule]] = {}
        for rule in rules:
            value, p = chance_of(rule, survey.signatures)
            shares.setdefault(value, (p, rule))
        if len(shares) < 2 or any(isinstance(value, Var) for value in shares):
            continue
        atom = rules[0].conclusion.atom
        signature = survey.signatures[atom.name]
        total = sum(p for p, _ in shares.values())
        complete = signature.closed and len(shares) == len(signature.values)
        if total > 1 + ROUNDING or (complete and total < 1 - ROUNDING):
            *others, last = (rule for _, rule in shares.values())
            which = "the" if total > 1 else "all the"
            yield Finding(
                f"under these conditions, the probabilities of {which} values of {atom}"
                f" sum to {total:.10g}",
                last.span,
                "a variable has exactly one value, so its probabilities sum to 1",
                tuple((rule.span, "with this rule") for rule in others[:5]),
            )


def _same_conditions(survey: LintContext) -> list[Sequence[BeliefRule]]:
    return alike(survey.concluding.values(), _belief_rows, survey)


def _same_changes(survey: LintContext) -> list[Sequence[ActionRule]]:
    def kind(rule: ActionRule) -> object:
        return rule.action and rule.action.name, min(map(itemgetter(0), survey.changes[id(rule)]))

    return alike(grouped(survey.action_rules, kind).values(), _action_rows, survey)


def _belief_rows(rule: BeliefRule) -> list[Row]:
    head = rule.conclusion
    terms = head.terms if isinstance(head.value, Var) else head.atom.args
    return [*condition_rows(rule.conditions), ("conclusion", terms)]


def _definition_rows(line: Definition) -> list[Row]:
    return [*condition_rows(line.conditions), ("head", line.head.args)]


def _outcome(index: int) -> Var:
    """Outcomes may come in any order, so each stands in the rows as a logical variable."""
    return Var(str(index))


def _action_rows(rule: ActionRule) -> list[Row]:
    rows = trigger_rows(rule)
    for index, outcome in enumerate(rule.outcomes):
        rows += ((("effect", e.atom.name), (_outcome(index), *e.terms)) for e in outcome.effects)
    return rows


def _weighed_rows(rule: ActionRule) -> list[Row]:
    chances = [(o.probability, (_outcome(index),)) for index, o in enumerate(rule.outcomes)]
    return [*_action_rows(rule), *chances]
