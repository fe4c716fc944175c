"""Exceptions that rest on `Penguin -> Bird`, which specificity does not look at."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from attrs import evolve

from ruledsl.lint.beliefs import settled
from ruledsl.lint.chances import Chance, base_rates, chance_of, exclusive, side
from ruledsl.lint.findings import Finding, Fix, insertion
from ruledsl.lint.logic import clash, follows
from ruledsl.lint.pairs import candidates, covers, overriding
from ruledsl.lint.survey import Survey, grouped
from ruledsl.program.implication import implies
from ruledsl.syntax.diagnostics import Span
from ruledsl.syntax.tree import BeliefRule, Condition, Literal, Term, Var

REACH = 16  # consequences followed from one rule's conditions, so that long chains stay cheap


class Link(NamedTuple):
    """Wherever `kind` holds, `wider` certainly does."""

    kind: Literal
    wider: Literal
    span: Span


def missed_exception(survey: Survey) -> Iterator[Finding]:
    links = _links(survey)
    if not links:
        return
    wider_names = {link.wider.atom.name for own in links.values() for link in own}
    for name, rules in survey.concluding.items():
        if len(rules) < 2:
            continue
        read = {one for rule in rules for one in survey.names[id(rule)]}
        if read.isdisjoint(wider_names) or links.keys().isdisjoint(read):
            continue
        if len({chance_of(rule, survey.signatures) for rule in rules}) > 1:
            yield from _missed(rules, read - {name}, links, survey)


def _links(survey: Survey) -> dict[str, list[Link]]:
    links = [
        Link(rule.conditions[0], rule.conclusion, rule.span)
        for rule in survey.belief_rules
        if rule.probability == 1
        and len(rule.conditions) == 1
        and type(rule.conditions[0]) is Literal
    ]
    for lines in grouped(survey.definitions, lambda line: line.head.name).values():
        for line in lines:
            head, parts = Literal(line.head), [c for c in line.conditions if isinstance(c, Literal)]
            if line.kind == "exists" and len(line.conditions) == len(parts) == 1:
                links.append(Link(parts[0], head, line.span))
            if line.kind == "exists" and len(lines) == 1:
                links += (Link(head, part, line.span) for part in parts)
    by_kind = defaultdict(list)
    for link in links:
        if link.wider.atom.name in survey.reads or link.wider.atom.name in survey.program.defined:
            by_kind[link.kind.atom.name].append(link)
    return dict(by_kind)


def _missed(
    rules: list[BeliefRule], read: set[str], links: Mapping[str, list[Link]], survey: Survey
) -> Iterator[Finding]:
    program = survey.program
    widened: dict[int, tuple[BeliefRule, dict[Condition, Span]]] = {}
    probes = []
    for rule in rules:
        gained = _consequences(rule, links)
        if useful := tuple(one for one in gained if one.atom.name in read):
            probes.append(evolve(rule, conditions=rule.conditions + useful))
            widened[id(probes[-1])] = rule, {one: gained[one] for one in useful}
    rates = base_rates(rules, survey.signatures)
    for probe, others in candidates(probes, [rule for rule in rules if rule.conditions]):
        rule, reasons = widened[id(probe)]
        own = chance_of(rule, survey.signatures)
        for other in others:
            if (
                _outweighs(chance_of(other, survey.signatures), own, rates)
                and (ways := overriding(probe, other, program))
                and not covers(rule, other, program)
                and not covers(other, rule, program)
                and not clash(probe.conditions, program, state=False)
                and not settled(probe, (other,), [r for r in others if r is not rule], survey)
            ):
                wanted = [one.bind(ways[0].substitution) for one in other.conditions]
                lacking = [one for one in wanted if not follows(one, rule.conditions)]
                why = next((s for c, s in reasons.items() if implies(c, lacking[0])), other.span)
                yield _finding(rule, other, lacking, why, survey)
                break


def _outweighs(general: Chance, own: Chance, rates: Mapping[Term, float]) -> bool:
    """Whether the general rule changes the answer; on one side, the stronger rule speaks."""
    if not exclusive(general, own):
        return False
    pull = side(general, rates)
    return general[0] != own[0] or pull != side(own, rates) or (general[1] - own[1]) * pull > 0


def _consequences(rule: BeliefRule, links: Mapping[str, list[Link]]) -> dict[Literal, Span]:
    """What the rule's conditions imply, each with the line that says so."""
    found: dict[Literal, Span] = {}
    pending = [one for one in rule.conditions if type(one) is Literal and one.atom.name in links]
    for given in pending:
        for link in links.get(given.atom.name, ())[:REACH]:
            wider = _step(given, link)
            if wider and wider not in found and wider not in rule.conditions:
                found[wider] = link.span
                pending.append(wider)
        if len(found) >= REACH:
            break
    return found


def _step(given: Literal, link: Link) -> Literal | None:
    pairs = zip(link.kind.terms, given.terms, strict=True)
    binding = {own: term for own, term in pairs if isinstance(own, Var)}
    if any(isinstance(term, Var) and term not in binding for term in link.wider.terms):
        return None
    if not binding:
        return link.wider if implies(given, link.kind) else None
    return link.wider.bind(binding) if implies(given, link.kind.bind(binding)) else None


def _finding(
    rule: BeliefRule, general: BeliefRule, lacking: list[Condition], why: Span, survey: Survey
) -> Finding:
    show = survey.program.show
    added = " & ".join(map(show, lacking))
    end = rule.conditions[-1].span.end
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
