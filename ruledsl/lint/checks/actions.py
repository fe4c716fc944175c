"""Action rules that do less, or something else, than they seem to.

Effects that can give one variable different values in the same step.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, islice

from attrs import evolve

from ruledsl.lint.context import Body, LintContext, grouped
from ruledsl.lint.findings import Finding, Fix, line_after
from ruledsl.lint.logic import follows
from ruledsl.lint.pairs import FEW, covers, nested_actions, overlap, overriding, trimmed
from ruledsl.lint.variants import alike, trigger_rows
from ruledsl.syntax.constants import FALSE, TRUE
from ruledsl.syntax.tree import ActionRule, Atom, Literal, Outcome, Term, Var

_OTHER: dict[Term, Term] = {TRUE: FALSE, FALSE: TRUE}


def effect_in_conditions(survey: LintContext) -> Iterator[Finding]:
    echoes = survey.each(_echoes) if survey.action_rules else {}
    for rule in survey.action_rules:
        for effect, condition in echoes[id(rule)]:
            if not _holds_on(rule, effect, survey):
                yield _needless(effect, condition, survey)


def _echoes(body: Body) -> list[tuple[Literal, Literal]]:
    """The effects of every outcome that are also conditions, each with that condition."""
    if not isinstance(body, ActionRule):
        return []
    tests = {
        (one.atom.name, one.atom.args, one.value): one
        for one in reversed(body.conditions)
        if type(one) is Literal and one.op == "=" and not one.lag
    }
    return [
        (effect, condition)
        for effect in body.outcomes[0].effects
        if (condition := tests.get((effect.atom.name, effect.atom.args, effect.value)))
        and all(effect in outcome.effects for outcome in body.outcomes)
    ]


def _holds_on(rule: ActionRule, effect: Literal, survey: LintContext) -> bool:
    """Whether restating the value protects it from another effect in the same step."""
    name = effect.atom.name
    if any(one.atom.name == name and one.value != effect.value for one in rule.effects):
        return True
    if not rule.certain:
        return False
    values = survey.shared(_values_set)[name]
    actions = (rule.action.name, None) if rule.action else values
    return any(value != effect.value for action in actions for value in values.get(action, ()))


def _values_set(survey: LintContext) -> dict[str, dict[str | None, set[Term]]]:
    """The values that each action, or None for `*`, may give each name."""
    values: dict[str, dict[str | None, set[Term]]] = {name: {} for name in survey.changing}
    for rule in survey.action_rules:
        for effect in rule.effects:
            action = rule.action.name if rule.action else None
            values[effect.atom.name].setdefault(action, set()).add(effect.value)
    return values


def _needless(effect: Literal, condition: Literal, survey: LintContext) -> Finding:
    show = survey.program.show
    other = show(effect.negated()) if effect.value in (TRUE, FALSE) else "another value"
    return Finding(
        f"{show(effect)} is also a condition, so this effect changes nothing",
        effect.span,
        f"was {other} meant? What no rule changes keeps its value",
        ((condition.span, "the condition"),),
    )


def dropped_effect(survey: LintContext) -> Iterator[Finding]:
    return _first_for_each(_dropped, survey)


def ineffective_block(survey: LintContext) -> Iterator[Finding]:
    return _first_for_each(_failed_block, survey)


def _first_for_each(
    judge: Callable[[ActionRule, ActionRule, LintContext], Finding | None], survey: LintContext
) -> Iterator[Finding]:
    reported = set()
    for rule, general in survey.shared(nested_actions):
        if id(rule) not in reported and (finding := judge(rule, general, survey)):
            reported.add(id(rule))
            yield finding


def _dropped(rule: ActionRule, general: ActionRule, survey: LintContext) -> Finding | None:
    if len(general.outcomes) == len(general.outcomes[0].effects) == 1:
        return None
    own, changed = survey.changes[id(rule)], survey.changes[id(general)]
    if changed <= own or not any(o.probability for o in rule.outcomes):
        return None  # probability 0 is the way to block a rule whole
    if {name for name, _ in own}.isdisjoint(name for name, _ in changed):
        return None
    program = survey.program
    found = []
    for way in overriding(rule, general, program):
        theirs = {
            e.bind(way.substitution): o.probability
            for o in reversed(general.outcomes)
            for e in o.effects
        }
        agree = not survey.signatures[way.atom.name].yes_no or any(
            e.atom == way.atom and e in theirs for e in rule.effects
        )
        if not (agree or rule.certain or general.certain):
            continue  # they never both claim it
        free = set(general.variables) - way.substitution.keys()
        if lost := [
            e for e, p in theirs.items() if p and not _kept(e, free, rule, general, survey)
        ]:
            text = " & ".join(map(program.show, lost))
            finding = Finding(
                f"this rule overrides another on {way.atom}, and so drops its effect {text}",
                rule.span,
                "an overridden rule is set aside whole; restate the effect here,\n"
                f"or, if it is not to happen, name it in an outcome of probability 0: | 0: {text}",
                ((general.span, "the overridden rule"),),
                mild=not agree,  # it undoes the main effect, so the rest probably goes too
            )
            found.append(finding)
    return min(found, key=lambda finding: finding.mild, default=None)


def _kept(
    effect: Literal, free: set[Var], rule: ActionRule, general: ActionRule, survey: LintContext
) -> bool:
    """Whether an effect of the general rule is spoken of where `rule` applies, or needless."""

    def same(own: Literal) -> bool:
        pairs = zip(effect.atom.args, own.atom.args, strict=True)
        return own.atom.name == effect.atom.name and all(a == b or a in free for a, b in pairs)

    if any(map(same, rule.effects)) or follows(effect, rule.conditions):
        return True
    probe = evolve(rule, outcomes=(Outcome(1, (effect,)),))
    return any(
        other is not general
        and covers(probe, other, survey.program)
        and not overriding(rule, other, survey.program)
        for other in survey.shared(_overridden)[id(rule)]
    )


def _failed_block(rule: ActionRule, general: ActionRule, survey: LintContext) -> Finding | None:
    p, program = rule.outcomes[0].probability, survey.program
    if len(rule.outcomes) > 1 or not 0 < p < 1 or (p < 0.5 and not survey.hints):
        return None
    given = {(e.atom.name, e.value) for o in general.outcomes if o.probability for e in o.effects}
    # With the condition `On`, a rule for `~On` is plainly about the change back.
    opposed = {
        effect.atom: effect
        for effect in rule.effects
        if (effect.atom.name, _OTHER.get(effect.value)) in given
        and survey.signatures[effect.atom.name].yes_no
        and effect.negated() not in rule.conditions
    }
    if not opposed or (rule.action is None) != (general.action is None):
        return None
    for way in overriding(rule, general, program):
        sets_aside = any(one.bind(way.substitution) in rule.effects for one in general.effects)
        if way.atom not in opposed or sets_aside:
            continue
        effect = opposed[way.atom]
        block = trimmed(evolve(rule, outcomes=(Outcome(0, (effect.negated(),)),)))
        if _is_blocked(block, general, survey):
            continue
        text, opposite = program.show(block), program.show(effect.negated())
        return Finding(
            f"an uncertain {program.show(effect)} does not block another rule's {opposite}",
            effect.span,
            f"to block that rule, write probability 0:\n{text}\n"
            f"if this rule only undoes it, add the condition {opposite}",
            ((general.span, "this rule still applies"),),
            Fix("Add a rule that blocks it", (line_after(rule.span, text),)),
            mild=p < 0.5,
        )
    return None


def _is_blocked(block: ActionRule, general: ActionRule, survey: LintContext) -> bool:
    """Whether some rule already does what `block` would."""
    (wanted,) = block.effects
    return any(
        any((e.atom.name, e.value) == (wanted.atom.name, wanted.value) for e in other.effects)
        and covers(block, other, survey.program)
        and overriding(other, general, survey.program)
        for other in survey.shared(_overriders).get(id(general), ())
    )


def _overriders(survey: LintContext) -> dict[int, list[ActionRule]]:
    pairs = grouped(survey.shared(nested_actions), lambda pair: id(pair[1]))
    return {general: [rule for rule, _ in own] for general, own in pairs.items()}


def _overridden(survey: LintContext) -> dict[int, list[ActionRule]]:
    pairs = grouped(survey.shared(nested_actions), lambda pair: id(pair[0]))
    return {rule: [general for _, general in own] for rule, own in pairs.items()}


_COIN = "when several values are drawn, each is equally likely"


def racing_values(survey: LintContext) -> Iterator[Finding]:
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


def _within(rule: ActionRule, name: str, survey: LintContext) -> Iterator[Finding]:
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


def _applies_now(rule: ActionRule, survey: LintContext) -> bool:
    known = survey.shared(_certain_facts)
    return all(one in known for one in rule.conditions)


def _certain_facts(survey: LintContext) -> set[object]:
    first = (fact.alternatives[0] for fact in survey.program.facts)
    return {one for percept in first if percept.probability == 1 for one in percept.literals}


def _races(
    rules: Sequence[ActionRule], name: str, reported: set[int], survey: LintContext
) -> Iterator[Finding]:
    for one, other in combinations(rules[:FEW], 2):
        # A certain rule beats an uncertain one.
        if id(other) in reported or one.certain != other.certain:
            continue
        if finding := _race(one, other, name, rules[:FEW], survey):
            reported.add(id(other))
            yield finding


def _race(
    one: ActionRule, other: ActionRule, name: str, rules: Sequence[ActionRule], survey: LintContext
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


def _choice(one: Literal, other: Literal, survey: LintContext) -> str:
    return " | ".join(f"0.5: {survey.program.show(effect)}" for effect in (one, other))
