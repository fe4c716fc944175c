"""A belief rule, read as giving one value a probability.

Belief rules that a fact disables, or that disagree with each other.

Exceptions that rest on `Penguin -> Bird`, which specificity does not look at.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice, product
from typing import NamedTuple

from attrs import evolve

from ruledsl.arrays.digraph import strong_components
from ruledsl.lint.context import LintContext, grouped
from ruledsl.lint.findings import Finding, Fix, insertion, line_after
from ruledsl.lint.logic import clash, follows
from ruledsl.lint.pairs import FEW, candidates, covers, overlap, overriding
from ruledsl.program.logic import implies
from ruledsl.program.model import Program, Signature
from ruledsl.syntax.diagnostics import Span
from ruledsl.syntax.edits import Edit
from ruledsl.syntax.tree import TOLERANCE, Atom, BeliefRule, Condition, Fact, Literal, Term, Var

Chance = tuple[Term, float]


def chance_of(rule: BeliefRule, signatures: Mapping[str, Signature]) -> Chance:
    """`V != v` at 0.8 gives `v` 0.2. Of a variable with two values, the first is always used."""
    conclusion = rule.conclusion
    value, p = conclusion.value, rule.probability
    if conclusion.op == "!=":
        p = 1 - p
    signature = signatures[conclusion.atom.name]
    if signature.closed and len(signature.values) == 2 and value == signature.values[1]:
        return signature.values[0], 1 - p
    return value, p


def value_text(rule: BeliefRule, value: Term, program: Program) -> str:
    return program.show(Literal(rule.conclusion.atom, "=", value))


def base_rates(
    rules: Iterable[BeliefRule], signatures: Mapping[str, Signature]
) -> dict[Term, float]:
    rates: dict[Term, list[float]] = {}
    for rule in rules:
        if not rule.conditions:
            value, p = chance_of(rule, signatures)
            rates.setdefault(value, []).append(p)
    return {value: sum(own) / len(own) for value, own in rates.items()}


def side(chance: Chance, rates: Mapping[Term, float]) -> int:
    """1 for its value, -1 against it, and 0 at the base rate."""
    lift = chance[1] - rates.get(chance[0], 0.5)
    return (lift > TOLERANCE) - (lift < -TOLERANCE)


def exclusive(one: Chance, other: Chance) -> bool:
    """Whether both cannot be true of one case."""
    (value, p), (other_value, q) = one, other
    if isinstance(value, Var) or isinstance(other_value, Var):
        return False
    return abs(p - q) > TOLERANCE if value == other_value else p + q > 1 + TOLERANCE


CONFLICTS_SHOWN = 3  # for one name: where evidence is weighed, nearly every pair is one


def fixed_variable(survey: LintContext) -> Iterator[Finding]:
    if survey.given.isdisjoint(survey.concluding):
        return
    for fact in survey.program.facts:
        certain = fact.alternatives[0].probability == 1
        if certain and not survey.hints:
            continue
        for atom in dict.fromkeys(literal.atom for literal in fact.literals):
            rules = survey.shared(_by_conclusion).get(atom)
            if rules and not _is_evidence(atom.name, rules, survey):
                # A certain fact is an observation, and so is one beside a base rate.
                mild = certain or not all(rule.conditions for rule in rules)
                yield _fixed(fact, atom, rules, survey)._replace(mild=mild)


def _by_conclusion(survey: LintContext) -> dict[Atom, list[BeliefRule]]:
    names = survey.given & survey.concluding.keys()
    rules = (rule for name in names for rule in survey.concluding[name])
    return grouped(rules, lambda rule: rule.conclusion.atom)


def _is_evidence(name: str, rules: list[BeliefRule], survey: LintContext) -> bool:
    """Whether a fact on the variable can tell about its causes: backwards, or round a cycle."""
    tests = {c for rule in rules for c in rule.conditions if isinstance(c, Literal)}
    causes = {test.atom for test in tests}
    believed = {atom.name for atom in causes if atom.name in survey.concluding}
    # A network that is complete has a base rate, or rules for a cause's other values too.
    if believed and (len(tests) > len(causes) or not all(rule.conditions for rule in rules)):
        return True
    return any(survey.shared(_cycles)[cause] == survey.shared(_cycles)[name] for cause in believed)


def _cycles(survey: LintContext) -> dict[str, int]:
    reads = {
        name: [one for rule in rules for one in survey.names[id(rule)]]
        for name, rules in survey.concluding.items()
    }
    return {name: n for n, names in enumerate(strong_components(reads)) for name in names}


def _fixed(fact: Fact, atom: Atom, rules: list[BeliefRule], survey: LintContext) -> Finding:
    hint, fix = "if it is an observation, pass it with --given", None
    if all(len(p.literals) == 1 and p.probability < 1 for p in fact.alternatives):
        rates = [BeliefRule((), p.probability, p.literals[0]) for p in fact.alternatives]
        text = "\n".join(map(survey.program.show, rates))
        hint = f"for a base rate, write {text}\n{hint}"
        fix = Fix("Make it a base rate", (Edit(fact.span, text),))
    return Finding(
        f"this fact fixes {atom}, so no rule can change it",
        fact.span,
        hint,
        ((rules[0].span, "this rule is disabled"),),
        fix,
    )


def exception_to_certainty(survey: LintContext) -> Iterator[Finding]:
    signatures = survey.signatures
    for rules in survey.concluding.values():
        if len(rules) < 2 or not (certain := [r for r in rules if r.probability in (0, 1)]):
            continue
        chances = {id(rule): chance_of(rule, signatures) for rule in rules}
        ruled = list({chances[id(rule)] for rule in certain})
        if len(ruled) <= FEW:
            rules = [r for r in rules if any(exclusive(chances[id(r)], one) for one in ruled)]
        for rule, others in candidates(rules, certain):
            for other in others:
                if exclusive(chances[id(rule)], chances[id(other)]) and overriding(
                    rule, other, survey.program
                ):
                    yield Finding(
                        "this rule is an exception to one that allows none",
                        rule.span,
                        "give the general rule a probability short of certainty, such as"
                        f" {0.99 if other.probability else 0.01}",
                        ((other.span, "the certain rule"),),
                    )
                    break


def unresolved_conflict(survey: LintContext) -> Iterator[Finding]:
    for rules in survey.concluding.values():
        if len(rules) > 1:
            yield from islice(_conflicts(rules, survey), CONFLICTS_SHOWN)


def _conflicts(rules: list[BeliefRule], survey: LintContext) -> Iterator[Finding]:
    program = survey.program
    for one, other in _opposed(rules, survey):
        longer, shorter = sorted((one, other), key=lambda rule: -len(rule.conditions))
        if covers(longer, shorter, program) or covers(shorter, longer, program):
            continue
        both = overlap(one, one.conclusion.atom, other, other.conclusion.atom, program)
        if both and not settled(both, (one, other), rules, survey):
            text = program.show(evolve(both, probability=0.5))
            first, last = sorted((one, other), key=lambda rule: (rule.span.path, rule.span.line))
            yield Finding(
                "this rule and another disagree where both apply, and neither is more specific",
                last.span,
                f"if they can apply together, add a rule with its own probability:\n{text}",
                ((first.span, "the other rule"),),
                Fix("Add a tie-breaking rule", (line_after(last.span, text),)),
            )


def _opposed(
    rules: list[BeliefRule], survey: LintContext
) -> Iterator[tuple[BeliefRule, BeliefRule]]:
    """Pairs that pull different ways, among the rules that pull hardest."""
    rates = base_rates(rules, survey.signatures)
    weighed = [(chance_of(rule, survey.signatures), rule) for rule in rules if rule.conditions]
    sides = grouped(weighed, lambda pair: side(pair[0], rates))
    pro = sorted(sides.get(1, ()), key=lambda pair: -pair[0][1])[:FEW]
    contra = sorted(sides.get(-1, ()), key=lambda pair: pair[0][1])[:FEW]
    for (chance, one), (against, other) in product(pro, contra):
        if chance[0] == against[0] and not isinstance(chance[0], Var):
            yield one, other
    for at, (chance, one) in enumerate(pro):
        for rival, other in pro[:at]:
            if chance[0] != rival[0] and exclusive(chance, rival):
                yield other, one


def settled(
    both: BeliefRule, pair: tuple[BeliefRule, ...], rules: list[BeliefRule], survey: LintContext
) -> bool:
    """Whether a further rule overrides one of the pair wherever `both` applies."""
    program = survey.program
    read = {c.atom.name for c in both.conditions if isinstance(c, Literal)}
    return any(
        read.issuperset(survey.names[id(rule)])
        and all(rule is not one for one in pair)
        and covers(both, rule, program)
        and any(overriding(rule, one, program) for one in pair)
        for rule in rules
    )


REACH = 16  # consequences followed from one rule's conditions, so that long chains stay cheap


class Link(NamedTuple):
    """Wherever `kind` holds, `wider` certainly does."""

    kind: Literal
    wider: Literal
    span: Span


def missed_exception(survey: LintContext) -> Iterator[Finding]:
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


def _links(survey: LintContext) -> dict[str, list[Link]]:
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
    rules: list[BeliefRule], read: set[str], links: Mapping[str, list[Link]], survey: LintContext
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
    rule: BeliefRule, general: BeliefRule, lacking: list[Condition], why: Span, survey: LintContext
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
