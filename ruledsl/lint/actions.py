"""Action rules that do less, or something else, than they seem to."""

from collections.abc import Callable, Iterator

from attrs import evolve

from ruledsl.lint.findings import Finding, Fix, line_after
from ruledsl.lint.logic import follows
from ruledsl.lint.pairs import covers, nested_actions, overriding, trimmed
from ruledsl.lint.survey import Body, Survey, grouped
from ruledsl.syntax.constants import FALSE, TRUE
from ruledsl.syntax.tree import ActionRule, Literal, Outcome, Term, Var

_OTHER: dict[Term, Term] = {TRUE: FALSE, FALSE: TRUE}


def effect_in_conditions(survey: Survey) -> Iterator[Finding]:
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


def _holds_on(rule: ActionRule, effect: Literal, survey: Survey) -> bool:
    """Whether restating the value protects it from another effect in the same step."""
    name = effect.atom.name
    if any(one.atom.name == name and one.value != effect.value for one in rule.effects):
        return True
    if not rule.certain:
        return False
    values = survey.shared(_values_set)[name]
    actions = (rule.action.name, None) if rule.action else values
    return any(value != effect.value for action in actions for value in values.get(action, ()))


def _values_set(survey: Survey) -> dict[str, dict[str | None, set[Term]]]:
    """The values that each action, or None for `*`, may give each name."""
    values: dict[str, dict[str | None, set[Term]]] = {name: {} for name in survey.changing}
    for rule in survey.action_rules:
        for effect in rule.effects:
            action = rule.action.name if rule.action else None
            values[effect.atom.name].setdefault(action, set()).add(effect.value)
    return values


def _needless(effect: Literal, condition: Literal, survey: Survey) -> Finding:
    show = survey.program.show
    other = show(effect.negated()) if effect.value in (TRUE, FALSE) else "another value"
    return Finding(
        f"{show(effect)} is also a condition, so this effect changes nothing",
        effect.span,
        f"was {other} meant? What no rule changes keeps its value",
        ((condition.span, "the condition"),),
    )


def dropped_effect(survey: Survey) -> Iterator[Finding]:
    return _first_for_each(_dropped, survey)


def ineffective_block(survey: Survey) -> Iterator[Finding]:
    return _first_for_each(_failed_block, survey)


def _first_for_each(
    judge: Callable[[ActionRule, ActionRule, Survey], Finding | None], survey: Survey
) -> Iterator[Finding]:
    reported = set()
    for rule, general in survey.shared(nested_actions):
        if id(rule) not in reported and (finding := judge(rule, general, survey)):
            reported.add(id(rule))
            yield finding


def _dropped(rule: ActionRule, general: ActionRule, survey: Survey) -> Finding | None:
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
    effect: Literal, free: set[Var], rule: ActionRule, general: ActionRule, survey: Survey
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


def _failed_block(rule: ActionRule, general: ActionRule, survey: Survey) -> Finding | None:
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


def _is_blocked(block: ActionRule, general: ActionRule, survey: Survey) -> bool:
    """Whether some rule already does what `block` would."""
    (wanted,) = block.effects
    return any(
        any((e.atom.name, e.value) == (wanted.atom.name, wanted.value) for e in other.effects)
        and covers(block, other, survey.program)
        and overriding(other, general, survey.program)
        for other in survey.shared(_overriders).get(id(general), ())
    )


def _overriders(survey: Survey) -> dict[int, list[ActionRule]]:
    pairs = grouped(survey.shared(nested_actions), lambda pair: id(pair[1]))
    return {general: [rule for rule, _ in own] for general, own in pairs.items()}


def _overridden(survey: Survey) -> dict[int, list[ActionRule]]:
    pairs = grouped(survey.shared(nested_actions), lambda pair: id(pair[0]))
    return {rule: [general for _, general in own] for rule, own in pairs.items()}
