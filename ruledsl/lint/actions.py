"""Action rules that do less, or something else, than they seem to."""

from collections.abc import Iterator

from attrs import evolve

from ruledsl.lint.findings import Finding, Fix, line_after
from ruledsl.lint.logic import follows
from ruledsl.lint.pairs import candidates, covers, overriding
from ruledsl.lint.survey import Survey, grouped
from ruledsl.syntax.constants import FALSE, TRUE
from ruledsl.syntax.tree import ActionRule, Literal, Outcome, Substitution, Term, Var


def effect_in_conditions(survey: Survey) -> Iterator[Finding]:
    for rule in survey.action_rules:
        first = rule.outcomes[0]
        for effect in first.effects:
            name = effect.atom.name
            for one in rule.conditions:
                if type(one) is Literal and one.atom.name == name and one == effect:
                    if all(effect in o.effects for o in rule.outcomes) and not _holds_on(
                        rule, effect, survey
                    ):
                        yield _needless(effect, one, survey)
                    break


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
    reported = set()
    for name, rules in survey.changing.items():
        if len(rules) < 2:
            continue
        wide = [
            rule for rule in rules if len(rule.outcomes) > 1 or len(rule.outcomes[0].effects) > 1
        ]
        for rule, others in candidates(rules, wide):
            if id(rule) in reported or not any(o.probability for o in rule.outcomes):
                continue  # probability 0 is the way to block a rule whole
            for other in others:
                if finding := _dropped(rule, other, name, survey):
                    reported.add(id(rule))
                    yield finding
                    break


def _dropped(rule: ActionRule, general: ActionRule, name: str, survey: Survey) -> Finding | None:
    program = survey.program
    if _targets(general) == _targets(rule):
        return None
    for way in overriding(rule, general, program):
        if way.atom.name != name:
            continue
        theirs = [
            e.bind(way.substitution) for o in general.outcomes if o.probability for e in o.effects
        ]
        shared = {e.value for e in theirs if e.atom == way.atom}
        agree = not survey.signatures[name].yes_no or any(
            e.atom == way.atom and e.value in shared for e in rule.effects
        )
        if not (agree or rule.certain or general.certain):
            continue  # they never both claim it
        free = set(general.variables) - way.substitution.keys()
        lost = [e for e in dict.fromkeys(theirs) if not _kept(e, free, rule, general, survey)]
        if lost:
            text = " & ".join(map(program.show, lost))
            return Finding(
                f"this rule overrides another on {way.atom}, and so drops its effect {text}",
                rule.span,
                "an overridden rule is set aside whole; restate the effect here,\n"
                f"or, if it is not to happen, add the outcome `| 0: {text}`",
                ((general.span, "the overridden rule"),),
                mild=not agree,  # it undoes the main effect, so the rest probably goes too
            )
    return None


def _targets(rule: ActionRule) -> set[object]:
    return {(effect.atom.name, effect.atom.args) for effect in rule.effects}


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
    others = survey.changing[effect.atom.name]
    return any(
        other is not general
        and covers(probe, other, survey.program)
        and not overriding(rule, other, survey.program)
        for _, own in candidates([probe], others)
        for other in own
    )


def ineffective_block(survey: Survey) -> Iterator[Finding]:
    for name, rules in survey.changing.items():
        if len(rules) < 2 or not survey.signatures[name].yes_no:
            continue
        for value, undone in ((TRUE, FALSE), (FALSE, TRUE)):
            giving = grouped(rules, lambda rule: _only_value(rule, name))  # noqa: B023
            suspects = [r for r in giving.get(value, ()) if _may_be_block(r, name, undone, survey)]
            for rule, others in candidates(suspects, giving.get(undone, ())):
                findings = (_failed_block(rule, other, name, survey) for other in others)
                if finding := next(filter(None, findings), None):
                    yield finding


def _only_value(rule: ActionRule, name: str) -> Term | None:
    values = {e.value for o in rule.outcomes for e in o.effects if e.atom.name == name}
    return values.pop() if len(values) == 1 else None


def _may_be_block(rule: ActionRule, name: str, undone: Term, survey: Survey) -> bool:
    """With the condition `On`, a rule for `~On` is plainly about the change back."""
    p = rule.outcomes[0].probability
    if len(rule.outcomes) > 1 or not 0 < p < 1 or (p < 0.5 and not survey.hints):
        return False
    atoms = [effect.atom for effect in rule.effects if effect.atom.name == name]
    return not any(Literal(atom, "=", undone) in rule.conditions for atom in atoms)


def _failed_block(
    rule: ActionRule, general: ActionRule, name: str, survey: Survey
) -> Finding | None:
    program = survey.program
    if (rule.action and rule.action.name) != (general.action and general.action.name):
        return None
    way = next((w for w in overriding(rule, general, program) if w.atom.name == name), None)
    if not way or not any(o.probability for o in general.outcomes):
        return None
    if _sets_aside(rule, general, way.substitution):
        return None
    effect = next(one for one in rule.effects if one.atom == way.atom)
    block = evolve(rule, outcomes=(Outcome(0, (effect.negated(),)),))
    if any(
        effect.value != _only_value(other, name)
        and covers(block, other, program)
        and overriding(other, general, program)
        for _, others in candidates([block], survey.changing[name])
        for other in others
    ):
        return None
    text, opposite = program.show(block), program.show(effect.negated())
    return Finding(
        f"an uncertain {program.show(effect)} does not keep another rule from making {opposite}",
        effect.span,
        f"to block that rule, write probability 0:\n{text}\n"
        f"if this rule only undoes it, add the condition {opposite}",
        ((general.span, "this rule still applies"),),
        Fix("Add a rule that blocks it", (line_after(rule.span, text),)),
        mild=rule.outcomes[0].probability < 0.5,
    )


def _sets_aside(rule: ActionRule, general: ActionRule, substitution: Substitution) -> bool:
    return any(effect.bind(substitution) in rule.effects for effect in general.effects)
