"""Checks on overriding among belief rules: conflicts, and exceptions that fail."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, product
from typing import NamedTuple

from attrs import evolve

from ruledsl.diagnostics import Span
from ruledsl.lint.context import LintContext, grouped, names_read
from ruledsl.lint.findings import Finding, Fix, insertion, line_after
from ruledsl.lint.pairs import (
    MAX_PAIRWISE,
    candidate_pairs,
    candidates,
    intersection,
    is_subsumed,
    overriding,
)
from ruledsl.program.belief_rules import BeliefRules
from ruledsl.program.logic import (
    follows,
    implies,
    negation,
    unsatisfiable,
)
from ruledsl.program.model import Signature
from ruledsl.syntax import printer
from ruledsl.syntax.parser import located
from ruledsl.syntax.tree import (
    TOLERANCE,
    BeliefRule,
    Condition,
    Literal,
    Term,
    Var,
)

CONFLICTS_SHOWN = 3  # for each name; in a model that weighs evidence, most pairs conflict
MAX_CAUSES = 200  # compared for one name; a longer list was not written by hand
MAX_CONSEQUENCES = 16  # derived from one rule's conditions, so that long chains stay cheap

ValueProbability = tuple[Term, float]
"""A belief rule, read as giving one value a probability."""


def value_probability(rule: BeliefRule, signatures: Mapping[str, Signature]) -> ValueProbability:
    """`V != v` at 0.8 gives `v` 0.2. A two-valued variable is always put in terms of its first.

    A concluded test is put in terms of being above its bound.
    """
    conclusion = rule.conclusion
    value, p = conclusion.value, rule.probability
    if conclusion.op in ("!=", "<", "<="):
        p = 1 - p
    signature = signatures[conclusion.atom.name]
    if signature.closed and len(signature.values) == 2 and value == signature.values[1]:
        return signature.values[0], 1 - p
    return value, p


def _base_rates(
    rules: Iterable[BeliefRule], signatures: Mapping[str, Signature]
) -> dict[Term, float]:
    """Each value's mean probability among the rules without conditions."""
    rates: dict[Term, list[float]] = {}
    for rule in rules:
        if not rule.conditions:
            value, p = value_probability(rule, signatures)
            rates.setdefault(value, []).append(p)
    return {value: sum(ps) / len(ps) for value, ps in rates.items()}


def _direction(chance: ValueProbability, rates: Mapping[Term, float]) -> int:
    """1 if it is above the value's base rate, or 0.5 without one; -1 if below; and 0 if equal."""
    lift = chance[1] - rates.get(chance[0], 0.5)
    return (lift > TOLERANCE) - (lift < -TOLERANCE)


def _incompatible(one: ValueProbability, other: ValueProbability) -> bool:
    """Whether no distribution has both probabilities."""
    (value, p), (other_value, q) = one, other
    if isinstance(value, Var) or isinstance(other_value, Var):
        return False
    return abs(p - q) > TOLERANCE if value == other_value else p + q > 1 + TOLERANCE


def exception_to_certainty(context: LintContext) -> Iterator[Finding]:
    signatures = context.signatures
    for family in context.with_exceptions.values():
        if len(family) < 2:
            continue
        # A certain base rate is a default: `-0-> Rest` beside `Flu -> Rest` says "only if".
        extreme = (i for i, p in enumerate(family.probabilities) if p in (0, 1))
        if not (certain := [index for index in extreme if family[index].conditions]):
            continue
        rules = list(family)
        chances = [value_probability(rule, signatures) for rule in rules]
        suspects = list(range(len(rules)))
        if len(certainties := {chances[index] for index in certain}) <= MAX_PAIRWISE:
            suspects = [
                i for i in suspects if any(_incompatible(chances[i], c) for c in certainties)
            ]
        for index, others in candidate_pairs(rules, suspects, certain):
            for general in others:
                rule, other = rules[index], rules[general]
                if _incompatible(chances[index], chances[general]) and overriding(
                    rule, other, context.program
                ):
                    yield Finding(
                        "this rule is an exception to one that allows none",
                        rule.span,
                        "give the general rule a probability short of certainty, such as"
                        f" {0.99 if other.probability else 0.01}",
                        ((other.span, "the certain rule"),),
                    )
                    break


def exception_among_causes(context: LintContext) -> Iterator[Finding]:
    # Rules learned from relations are unchained, and share the credit on purpose.
    names = context.caused - context.program.unchained
    for name, family in context.concluding.items():
        if name not in names or len({len(row.conditions) for row in family.rows} - {0}) < 2:
            continue
        causes = (r for r in family if r.conditions and r.conclusion == Literal(r.conclusion.atom))
        rules = list(islice(causes, MAX_CAUSES))
        for rule, others in candidates(rules, rules):
            stronger = (other for other in others if other.probability > rule.probability)
            if finding := next(filter(None, (_added(rule, g, context) for g in stronger)), None):
                yield finding
                break


def _added(rule: BeliefRule, general: BeliefRule, context: LintContext) -> Finding | None:
    """The finding, if the rule would be an exception to the general one under `likeliest`."""
    program = context.program
    if general.probability == 1 or not (ways := overriding(rule, general, program)):
        return None
    shared = [one.bind(ways[0].substitution) for one in general.conditions]
    hint = "keep the general rule from these cases, with a condition that excludes them"
    match [one for one in rule.conditions if one not in shared]:
        case [Literal() as extra] if len(rule.variables) == len(general.variables):
            conditions = (*shared, negation(extra))
            narrowed = evolve(rule, conditions=conditions, probability=general.probability)
            hint = f"in the general rule's place, write\n  {program.show(narrowed)}"
    return Finding(
        "causes have no exceptions, so this weaker rule raises the probability instead",
        rule.span,
        hint,
        ((general.span, "this rule still counts"),),
    )


def unresolved_conflict(context: LintContext) -> Iterator[Finding]:
    for name, rules in context.concluding.items():
        if len(rules) > 1 and context.program.combine.get(name, "likeliest") == "likeliest":
            yield from islice(_conflicts(list(rules), context), CONFLICTS_SHOWN)


def _conflicts(rules: list[BeliefRule], context: LintContext) -> Iterator[Finding]:
    program = context.program
    for one, other in _opposed(rules, context):
        longer, shorter = sorted((one, other), key=lambda rule: -len(rule.conditions))
        if is_subsumed(longer, shorter, program) or is_subsumed(shorter, longer, program):
            continue
        both = intersection(one, one.conclusion.atom, other, other.conclusion.atom, program)
        if both and not _is_resolved(both, (one, other), rules, context):
            text = program.show(evolve(both, probability=0.5))
            first, last = sorted((one, other), key=lambda rule: (rule.span.path, rule.span.line))
            yield Finding(
                "this rule and another disagree where both apply, and neither is more specific",
                last.span,
                f"if they can apply together, add a rule with its own probability:\n{text}\n"
                "or let clues for and against move a base rate: "
                f"combine {printer.name(one.conclusion.atom.name)}: evidence",
                ((first.span, "the other rule"),),
                Fix("Add a tie-breaking rule", (line_after(last.span, text),)),
            )


def _opposed(
    rules: list[BeliefRule], context: LintContext
) -> Iterator[tuple[BeliefRule, BeliefRule]]:
    """Pairs of rules that disagree, among those with the most extreme probabilities."""
    rates = _base_rates(rules, context.signatures)
    conditional = [
        (value_probability(rule, context.signatures), rule) for rule in rules if rule.conditions
    ]
    by_direction = grouped(conditional, lambda pair: _direction(pair[0], rates))
    pro = sorted(by_direction.get(1, ()), key=lambda pair: -pair[0][1])[:MAX_PAIRWISE]
    contra = sorted(by_direction.get(-1, ()), key=lambda pair: pair[0][1])[:MAX_PAIRWISE]
    for (chance, one), (against, other) in product(pro, contra):
        if chance[0] == against[0] and not isinstance(chance[0], Var):
            yield one, other
    for at, (chance, one) in enumerate(pro):
        for rival, other in pro[:at]:
            if chance[0] != rival[0] and _incompatible(chance, rival):
                yield other, one


def _is_resolved(
    both: BeliefRule, pair: tuple[BeliefRule, ...], rules: list[BeliefRule], context: LintContext
) -> bool:
    """Whether a third rule overrides one of the pair wherever `both` applies."""
    program = context.program
    read = {c.atom.name for c in both.conditions if isinstance(c, Literal)}
    return any(
        read.issuperset(names_read(rule))
        and all(rule is not one for one in pair)
        and is_subsumed(both, rule, program)
        and any(overriding(rule, one, program) for one in pair)
        for rule in rules
    )


class Implication(NamedTuple):
    """A certain rule or a definition, such as `Penguin -> Bird`. Specificity ignores these."""

    premise: Literal
    consequence: Literal
    span: Span


def missed_exception(context: LintContext) -> Iterator[Finding]:
    implications = _implications(context)
    if not implications:
        return
    implied_names = {
        implication.consequence.atom.name
        for group in implications.values()
        for implication in group
    }
    for name, rules in context.with_exceptions.items():
        if len(rules) < 2:
            continue
        read = {one for number in context.belief_rules.about[name] for one in context.names[number]}
        if context.program.combine.get(name) == "evidence":
            # A value's evidence is meant to add to that of a group of values that holds it.
            read -= {group for group, members in context.defining.items() if len(members) > 1}
        if read.isdisjoint(implied_names) or implications.keys().isdisjoint(read):
            continue
        yield from _missed(rules, read - {name}, implications, context)


def _implications(context: LintContext) -> dict[str, list[Implication]]:
    """The implications whose consequence is read or defined, by the name of their premise."""
    implications = [
        Implication(row.conditions[0], row.conclusions[row.probabilities.index(1)], row.span)
        for row in context.belief_rules.rows
        if len(row.conditions) == 1
        and 1 in row.probabilities
        and type(row.conditions[0]) is Literal
    ]
    for lines in context.defining.values():
        for line in lines:
            head, parts = Literal(line.head), [c for c in line.conditions if isinstance(c, Literal)]
            if line.kind == "exists" and len(line.conditions) == len(parts) == 1:
                implications.append(Implication(parts[0], head, line.span))
            if line.kind == "exists" and len(lines) == 1:
                implications += (Implication(head, part, line.span) for part in parts)
    by_premise = defaultdict(list)
    for implication in implications:
        if (
            implication.consequence.atom.name in context.reads
            or implication.consequence.atom.name in context.program.defined
        ):
            by_premise[implication.premise.atom.name].append(implication)
    return dict(by_premise)


def _missed(
    rules: BeliefRules,
    read: set[str],
    implications: Mapping[str, list[Implication]],
    context: LintContext,
) -> Iterator[Finding]:
    program = context.program
    sources: list[tuple[BeliefRule, dict[Literal, Span]]] = []
    probes: list[BeliefRule] = []  # the rules with their implied conditions written out
    reach = (one for test in rules.conditions for one in _consequences((test,), implications))
    for row in rules.rows if any(one.atom.name in read for one in reach) else ():
        gained = _consequences(row.conditions, implications)
        if useful := {one: span for one, span in gained.items() if one.atom.name in read}:
            probes += (evolve(rule, conditions=(*rule.conditions, *useful)) for rule in row.rules)
            sources += ((rule, useful) for rule in row.rules)
    if not probes or len({value_probability(rule, context.signatures) for rule in rules}) == 1:
        return
    rates = _base_rates(rules, context.signatures)
    pool = probes + [rule for rule in rules if rule.conditions]
    for index, generals in candidate_pairs(pool, range(len(probes)), range(len(probes), len(pool))):
        probe, (rule, reasons) = probes[index], sources[index]
        others = [pool[general] for general in generals]
        specific = value_probability(rule, context.signatures)
        for other in others:
            if (
                _outweighs(value_probability(other, context.signatures), specific, rates)
                and (ways := overriding(probe, other, program))
                and not is_subsumed(rule, other, program)
                and not is_subsumed(other, rule, program)
                and not unsatisfiable(probe.conditions, program, state=False)
                and not _is_resolved(probe, (other,), [r for r in others if r is not rule], context)
            ):
                wanted = [one.bind(ways[0].substitution) for one in other.conditions]
                lacking = [one for one in wanted if not follows(one, rule.conditions)]
                why = next((s for c, s in reasons.items() if implies(c, lacking[0])), other.span)
                yield _missed_finding(rule, other, lacking, why, context)
                break


def _outweighs(
    general: ValueProbability, specific: ValueProbability, rates: Mapping[Term, float]
) -> bool:
    """Whether the general rule changes the answer. In one direction, the stronger rule wins."""
    if not _incompatible(general, specific):
        return False
    sign = _direction(general, rates)
    return (
        general[0] != specific[0]
        or sign != _direction(specific, rates)
        or (general[1] - specific[1]) * sign > 0
    )


def _consequences(
    conditions: Sequence[Condition], implications: Mapping[str, list[Implication]]
) -> dict[Literal, Span]:
    """Forward chaining from the conditions: each consequence, and the line that gives it."""
    consequences: dict[Literal, Span] = {}
    pending = [one for one in conditions if type(one) is Literal and one.atom.name in implications]
    for given in pending:
        for implication in implications.get(given.atom.name, ())[:MAX_CONSEQUENCES]:
            consequence = _modus_ponens(given, implication)
            if consequence and consequence not in consequences and consequence not in conditions:
                consequences[consequence] = implication.span
                pending.append(consequence)
        if len(consequences) >= MAX_CONSEQUENCES:
            break
    return consequences


def _modus_ponens(given: Literal, implication: Implication) -> Literal | None:
    value = implication.premise.value
    if (
        given.op == "=" == implication.premise.op
        and type(value) is not Var
        and given.value != value
    ):
        return None
    pairs = zip(implication.premise.terms, given.terms, strict=True)
    binding = {variable: term for variable, term in pairs if isinstance(variable, Var)}
    if any(isinstance(term, Var) and term not in binding for term in implication.consequence.terms):
        return None
    if not binding:
        return implication.consequence if implies(given, implication.premise) else None
    return (
        implication.consequence.bind(binding)
        if implies(given, implication.premise.bind(binding))
        else None
    )


def _missed_finding(
    rule: BeliefRule, general: BeliefRule, lacking: list[Condition], why: Span, context: LintContext
) -> Finding:
    show = context.program.show
    added = " & ".join(map(show, lacking))
    end = located(rule).conditions[-1].span.end
    return Finding(
        f"these conditions imply {added}, but the rule does not say so and is no exception",
        rule.span,
        "only a rule's own text makes it more specific; write\n"
        + show(evolve(rule, conditions=(*lacking, *rule.conditions))),
        (
            (general.span, "this rule still counts"),
            (why, f"{show(lacking[0])} follows by this line"),
        ),
        Fix(f"Add the condition {added}", (insertion(rule.span, end, f" & {added}"),)),
    )
