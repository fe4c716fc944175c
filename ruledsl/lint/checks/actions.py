"""Checks on action rules: effects that do nothing, are lost to overriding, or race each other."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import combinations, islice

from attrs import evolve

from ruledsl.diagnostics import Span
from ruledsl.lint.context import LintContext, by_effect, grouped
from ruledsl.lint.findings import Finding, Fix, line_after
from ruledsl.lint.pairs import (
    MAX_PAIRWISE,
    candidate_pairs,
    intersection,
    is_subsumed,
    overriding,
    without_unused_variables,
)
from ruledsl.lint.variants import precondition_rows, variant_groups
from ruledsl.program.logic import (
    follows,
)
from ruledsl.syntax.constants import FALSE, TRUE
from ruledsl.syntax.tree import ActionRule, Atom, Literal, Outcome, Term, Var

_NEGATED: dict[Term, Term] = {TRUE: FALSE, FALSE: TRUE}


def effect_in_conditions(context: LintContext) -> Iterator[Finding]:
    rules = context.action_rules
    for rule, pairs in zip(rules, context.incremental(_restated_conditions, rules), strict=True):
        for effect, condition in pairs:
            if not _protects_value(rule, effect, context):
                yield _needless(effect, condition, context)


def _restated_conditions(rule: ActionRule) -> list[tuple[Literal, Literal]]:
    """The effects of every outcome that are also conditions, each with that condition."""
    tests = {
        (one.atom.name, one.atom.args, one.value): one
        for one in reversed(rule.conditions)
        if type(one) is Literal and one.op == "=" and not one.lag
    }
    return [
        (effect, condition)
        for effect in rule.outcomes[0].effects
        if (condition := tests.get((effect.atom.name, effect.atom.args, effect.value)))
        and all(effect in outcome.effects for outcome in rule.outcomes)
    ]


def _protects_value(rule: ActionRule, effect: Literal, context: LintContext) -> bool:
    """Whether restating the value protects it from another effect in the same step."""
    name = effect.atom.name
    if any(one.atom.name == name and one.value != effect.value for one in rule.effects):
        return True
    if not rule.certain:
        return False
    values = context.memo(_values_set)[name]
    actions = (rule.action.name, None) if rule.action else values
    return any(value != effect.value for action in actions for value in values.get(action, ()))


def _values_set(context: LintContext) -> dict[str, dict[str | None, set[Term]]]:
    """The values that each action, or None for `*`, may give each name."""
    values: dict[str, dict[str | None, set[Term]]] = {name: {} for name in context.changing}
    for rule in context.action_rules:
        for effect in rule.effects:
            values[effect.atom.name].setdefault(_action_name(rule), set()).add(effect.value)
    return values


def _needless(effect: Literal, condition: Literal, context: LintContext) -> Finding:
    show = context.program.show
    other = show(effect.negated()) if effect.value in (TRUE, FALSE) else "another value"
    return Finding(
        f"{show(effect)} is also a condition, so this effect changes nothing",
        effect.span,
        f"was {other} meant? What no rule changes keeps its value",
        ((condition.span, "the condition"),),
    )


def dropped_effect(context: LintContext) -> Iterator[Finding]:
    return _first_for_each(_dropped, context)


def ineffective_block(context: LintContext) -> Iterator[Finding]:
    return _first_for_each(_failed_block, context)


def _first_for_each(
    check_pair: Callable[[int, int, LintContext], Finding | None], context: LintContext
) -> Iterator[Finding]:
    """At most one finding for each action rule, from the rules that it might override."""
    reported = set()
    for index, general_index in context.memo(_override_candidates):
        if index not in reported and (finding := check_pair(index, general_index, context)):
            reported.add(index)
            yield finding


def _override_candidates(context: LintContext) -> list[tuple[int, int]]:
    """The index pairs of action rules of which the first might override the second."""
    rules = context.action_rules
    by_action = grouped(range(len(rules)), lambda index: _action_name(rules[index]))
    wildcards = by_action.get(None, [])
    wildcards_by_effect = by_effect(rules, wildcards)
    names = context.names[len(context.belief_rules.rows) :]
    pairs: list[tuple[int, int]] = []
    for action, group in by_action.items():
        if max(len(group), len(wildcards)) <= MAX_PAIRWISE:
            reads = {i: set(names[i]) for i in (group + wildcards if action else group)}
            pairs += [(i, j) for i in group for j in reads if i != j and reads[j] <= reads[i]]
            continue
        for name, specific in by_effect(rules, group).items():
            general = specific + wildcards_by_effect.get(name, []) if action else specific
            if len(general) > 1 and _effects_differ([rules[index] for index in general]):
                candidates = candidate_pairs(rules, specific, general)
                pairs += ((index, other) for index, others in candidates for other in others)
    return pairs


def _action_name(rule: ActionRule) -> str | None:
    return rule.action.name if rule.action else None


def _effects_differ(rules: list[ActionRule]) -> bool:
    """Whether the rules change different variables, or set a yes/no variable both ways."""

    def targets(rule: ActionRule) -> list[Hashable]:
        return [(e.atom.name, e.atom.args, e.value == FALSE) for e in rule.effects]

    first = targets(rules[0])
    return any(targets(rule) != first for rule in rules)


def _changes(context: LintContext) -> list[set[tuple[str, tuple[Term, ...]]]]:
    return context.incremental(_changed_atoms, context.action_rules)


def _changed_atoms(rule: ActionRule) -> set[tuple[str, tuple[Term, ...]]]:
    return {(effect.atom.name, effect.atom.args) for effect in rule.effects}


def _dropped(index: int, general_index: int, context: LintContext) -> Finding | None:
    rule, general = context.action_rules[index], context.action_rules[general_index]
    if len(general.outcomes) == len(general.outcomes[0].effects) == 1:
        return None
    changes = context.memo(_changes)
    changed, general_changed = changes[index], changes[general_index]
    if general_changed <= changed or not any(o.probability for o in rule.outcomes):
        return None  # probability 0 is the way to block a rule whole
    if {name for name, _ in changed}.isdisjoint(name for name, _ in general_changed):
        return None
    program = context.program
    findings = []
    for way in overriding(rule, general, program):
        general_effects = {
            e.bind(way.substitution): o.probability
            for o in reversed(general.outcomes)
            for e in o.effects
        }
        agree = not context.signatures[way.atom.name].yes_no or any(
            e.atom == way.atom and e in general_effects for e in rule.effects
        )
        if not (agree or rule.certain or general.certain):
            continue  # uncertain opposite effects do not override each other
        free = set(general.variables) - way.substitution.keys()
        if lost := [
            e
            for e, p in general_effects.items()
            if p and not _is_kept(e, free, index, general, context)
        ]:
            text = " & ".join(map(program.show, lost))
            finding = Finding(
                f"this rule overrides another on {way.atom}, and so drops its effect {text}",
                rule.span,
                "an overridden rule is set aside whole; restate the effect here,\n"
                f"or, if it is not to happen, name it in an outcome of probability 0: | 0: {text}",
                ((general.span, "the overridden rule"),),
                mild=not agree,  # it reverses the main effect, so the loss is probably meant
            )
            findings.append(finding)
    return min(findings, key=lambda finding: finding.mild, default=None)


def _is_kept(
    effect: Literal, free: set[Var], index: int, general: ActionRule, context: LintContext
) -> bool:
    """Whether the overriding rule, or one that survives it, has the effect, or it holds already."""
    rule = context.action_rules[index]

    def same(other: Literal) -> bool:
        pairs = zip(effect.atom.args, other.atom.args, strict=True)
        return other.atom.name == effect.atom.name and all(a == b or a in free for a, b in pairs)

    if any(map(same, rule.effects)) or follows(effect, rule.conditions):
        return True
    probe = evolve(rule, outcomes=(Outcome(1, (effect,)),))
    return any(
        other is not general
        and is_subsumed(probe, other, context.program)
        and not overriding(rule, other, context.program)
        for other in context.memo(_overridden)[index]
    )


def _failed_block(index: int, general_index: int, context: LintContext) -> Finding | None:
    rule, general = context.action_rules[index], context.action_rules[general_index]
    p, program = rule.outcomes[0].probability, context.program
    if (
        len(rule.outcomes) > 1
        or not 0 < p < 1
        or (p < 0.5 and "ineffective-block" not in context.hints)
    ):
        return None
    given = {(e.atom.name, e.value) for o in general.outcomes if o.probability for e in o.effects}
    # With the condition `On`, a rule for `~On` undoes the effect and is no attempt to block it.
    opposed = {
        effect.atom: effect
        for effect in rule.effects
        if (effect.atom.name, _NEGATED.get(effect.value)) in given
        and context.signatures[effect.atom.name].yes_no
        and effect.negated() not in rule.conditions
    }
    if not opposed or (rule.action is None) != (general.action is None):
        return None
    for way in overriding(rule, general, program):
        sets_aside = any(one.bind(way.substitution) in rule.effects for one in general.effects)
        if way.atom not in opposed or sets_aside:
            continue
        effect = opposed[way.atom]
        block = without_unused_variables(evolve(rule, outcomes=(Outcome(0, (effect.negated(),)),)))
        if _is_blocked(block, general_index, context):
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


def _is_blocked(block: ActionRule, general_index: int, context: LintContext) -> bool:
    """Whether some rule already does what `block` would."""
    (wanted,) = block.effects
    general = context.action_rules[general_index]
    return any(
        any((e.atom.name, e.value) == (wanted.atom.name, wanted.value) for e in other.effects)
        and is_subsumed(block, other, context.program)
        and overriding(other, general, context.program)
        for other in context.memo(_overriders)[general_index]
    )


def _overriders(context: LintContext) -> dict[int, list[ActionRule]]:
    """By a rule's index, the rules that might override it."""
    groups = grouped(context.memo(_override_candidates), lambda pair: pair[1])
    return {key: [context.action_rules[i] for i, _ in pairs] for key, pairs in groups.items()}


def _overridden(context: LintContext) -> dict[int, list[ActionRule]]:
    """By a rule's index, the rules that it might override."""
    groups = grouped(context.memo(_override_candidates), lambda pair: pair[0])
    return {key: [context.action_rules[i] for _, i in pairs] for key, pairs in groups.items()}


_UNIFORM_HINT = "when several values are drawn, each is equally likely"


def racing_values(context: LintContext) -> Iterator[Finding]:
    if all(signature.yes_no for signature in context.signatures.values()):
        return
    for name, rules in context.changing.items():
        if context.signatures[name].yes_no:
            continue
        yield from (finding for rule in rules for finding in _races_within(rule, name, context))
        if len(rules) < 2:
            continue
        by_action = grouped(rules, _action_name)
        wildcards = by_action.get(None, [])[:MAX_PAIRWISE]
        rivals = [group + wildcards if action else group for action, group in by_action.items()]
        reported: set[tuple[Span, ActionRule]] = set()
        # A race is certain if the conditions are the same, or the file's facts meet them all.
        simultaneous = [*variant_groups(by_action.values(), precondition_rows)]
        if context.fact_literals:
            simultaneous += (
                [rule for rule in group if _applies_now(rule, context)] for group in rivals
            )
        for group in simultaneous:
            yield from _races(group, name, reported, context)
        for group in rivals if "racing-values" in context.hints else ():
            for finding in islice(_races(group, name, reported, context), 3):
                yield finding._replace(mild=True)


def _races_within(rule: ActionRule, name: str, context: LintContext) -> Iterator[Finding]:
    for outcome in rule.outcomes:
        first: dict[Atom, Literal] = {}
        for effect in outcome.effects if len(outcome.effects) > 1 else ():
            if effect.atom.name == name and first.setdefault(effect.atom, effect) != effect:
                message = f"this outcome gives {effect.atom} two values"
                choice = _choice(first[effect.atom], effect, context)
                yield Finding(
                    message, effect.span, f"{_UNIFORM_HINT}; to weigh them, write {choice}"
                )


def _applies_now(rule: ActionRule, context: LintContext) -> bool:
    """Whether the file's certain facts meet all of the rule's conditions."""
    known = context.memo(_certain_facts)
    return all(one in known for one in rule.conditions)


def _certain_facts(context: LintContext) -> set[object]:
    first = (fact.alternatives[0] for fact in context.program.facts)
    return {one for percept in first if percept.probability == 1 for one in percept.literals}


def _races(
    rules: Sequence[ActionRule],
    name: str,
    reported: set[tuple[Span, ActionRule]],
    context: LintContext,
) -> Iterator[Finding]:
    for one, other in combinations(rules[:MAX_PAIRWISE], 2):
        if one.priority != other.priority or (other.span, other) in reported:
            continue
        if finding := _race(one, other, name, rules[:MAX_PAIRWISE], context):
            reported.add((other.span, other))
            yield finding


def _race(
    one: ActionRule, other: ActionRule, name: str, rules: Sequence[ActionRule], context: LintContext
) -> Finding | None:
    program = context.program
    pairs = {
        (effect.atom, other_effect.atom): (effect, other_effect)
        for effect in _possible_effects(one, name)[:MAX_PAIRWISE]
        for other_effect in _possible_effects(other, name)[:MAX_PAIRWISE]
        if effect.value != other_effect.value
        and Var not in (type(effect.value), type(other_effect.value))
    }
    for effect, other_effect in pairs.values():
        both = intersection(one, effect.atom, other, other_effect.atom, program)
        if both is None or overriding(one, other, program) or overriding(other, one, program):
            continue
        if any(
            is_subsumed(both, rule, program)
            and (overriding(rule, one, program) or overriding(rule, other, program))
            for rule in rules
            if rule is not one and rule is not other
        ):
            continue
        if is_subsumed(one, other, program):
            choice = _choice(effect, other_effect, context)
            advice = f"for alternatives, write one rule with the outcomes {choice}"
        else:
            advice = f"to settle it, add a rule for both, such as\n{program.show(both)}"
        return Finding(
            f"this rule races with another to give {other_effect.atom} a value",
            other_effect.span,
            f"{_UNIFORM_HINT}; {advice}",
            ((effect.span, "the other value"),),
        )
    return None


def _possible_effects(rule: ActionRule, name: str) -> list[Literal]:
    return [e for o in rule.outcomes if o.probability for e in o.effects if e.atom.name == name]


def _choice(one: Literal, other: Literal, context: LintContext) -> str:
    return " | ".join(f"0.5: {context.program.show(effect)}" for effect in (one, other))
