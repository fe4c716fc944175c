"""Effects that can give one variable different values in the same step."""

from collections.abc import Iterator, Sequence
from itertools import combinations, islice

from ruledsl.lint.findings import Finding
from ruledsl.lint.pairs import FEW, covers, overlap, overriding
from ruledsl.lint.shapes import alike, trigger_rows
from ruledsl.lint.survey import Survey, grouped
from ruledsl.syntax.tree import ActionRule, Atom, Literal, Var

_COIN = "when several values are drawn, each is equally likely"


def racing_values(survey: Survey) -> Iterator[Finding]:
    if all(signature.yes_no for signature in survey.signatures.values()):
        return
    for name, rules in survey.changing.items():
        if survey.signatures[name].yes_no:
            continue
        yield from (finding for rule in rules for finding in _within(rule, name, survey))
        if len(rules) < 2:
            continue
        by_action = grouped(rules, lambda rule: rule.action and rule.action.name)
        always = by_action.get(None, [])[:FEW]
        rivals = [own + always if action else own for action, own in by_action.items()]
        reported: set[int] = set()
        # A race is sure if the conditions are the same, or the file's facts meet them all.
        sure = [*alike(by_action.values(), trigger_rows, survey)]
        if survey.stated:
            sure += ([rule for rule in own if _applies_now(rule, survey)] for own in rivals)
        for own in sure:
            yield from _races(own, name, reported, survey)
        for own in rivals if survey.hints else ():
            for finding in islice(_races(own, name, reported, survey), 3):
                yield finding._replace(mild=True)


def _within(rule: ActionRule, name: str, survey: Survey) -> Iterator[Finding]:
    for outcome in rule.outcomes:
        first: dict[Atom, Literal] = {}
        for effect in outcome.effects if len(outcome.effects) > 1 else ():
            if effect.atom.name == name and first.setdefault(effect.atom, effect) != effect:
                message = f"this outcome gives {effect.atom} two values"
                yield Finding(
                    message,
                    effect.span,
                    f"{_COIN}; to weigh them, write {_choice(first[effect.atom], effect, survey)}",
                )


def _applies_now(rule: ActionRule, survey: Survey) -> bool:
    known = survey.shared(_certain_facts)
    return all(one in known for one in rule.conditions)


def _certain_facts(survey: Survey) -> set[object]:
    first = (fact.alternatives[0] for fact in survey.program.facts)
    return {one for percept in first if percept.probability == 1 for one in percept.literals}


def _races(
    rules: Sequence[ActionRule], name: str, reported: set[int], survey: Survey
) -> Iterator[Finding]:
    for one, other in combinations(rules[:FEW], 2):
        # A certain rule beats an uncertain one.
        if id(other) in reported or one.certain != other.certain:
            continue
        if finding := _race(one, other, name, rules[:FEW], survey):
            reported.add(id(other))
            yield finding


def _race(
    one: ActionRule, other: ActionRule, name: str, rules: Sequence[ActionRule], survey: Survey
) -> Finding | None:
    program = survey.program
    pairs = {
        (own.atom, theirs.atom): (own, theirs)
        for own in _drawn(one, name)[:FEW]
        for theirs in _drawn(other, name)[:FEW]
        if own.value != theirs.value and Var not in (type(own.value), type(theirs.value))
    }
    for own, theirs in pairs.values():
        both = overlap(one, own.atom, other, theirs.atom, program)
        if both is None or overriding(one, other, program) or overriding(other, one, program):
            continue
        if any(
            covers(both, rule, program)
            and (overriding(rule, one, program) or overriding(rule, other, program))
            for rule in rules
            if rule is not one and rule is not other
        ):
            continue
        if covers(one, other, program):
            advice = (
                f"for alternatives, write one rule with the outcomes {_choice(own, theirs, survey)}"
            )
        else:
            advice = f"to settle it, add a rule for both, such as\n{program.show(both)}"
        return Finding(
            f"this rule races with another to give {theirs.atom} a value",
            theirs.span,
            f"{_COIN}; {advice}",
            ((own.span, "the other value"),),
        )
    return None


def _drawn(rule: ActionRule, name: str) -> list[Literal]:
    return [e for o in rule.outcomes if o.probability for e in o.effects if e.atom.name == name]


def _choice(one: Literal, other: Literal, survey: Survey) -> str:
    return " | ".join(f"0.5: {survey.program.show(effect)}" for effect in (one, other))
