"""Belief rules that a fact disables, or that disagree with each other."""

from collections.abc import Iterator
from itertools import islice, product

from attrs import evolve

from ruledsl.arrays.digraph import strong_components
from ruledsl.lint.chances import base_rates, chance_of, exclusive, side
from ruledsl.lint.findings import Finding, Fix, line_after
from ruledsl.lint.pairs import FEW, candidates, covers, overlap, overriding
from ruledsl.lint.survey import Survey, grouped
from ruledsl.syntax.edits import Edit
from ruledsl.syntax.tree import Atom, BeliefRule, Fact, Literal, Var

CONFLICTS_SHOWN = 3  # for one name: where evidence is weighed, nearly every pair is one


def fixed_variable(survey: Survey) -> Iterator[Finding]:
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


def _by_conclusion(survey: Survey) -> dict[Atom, list[BeliefRule]]:
    names = survey.given & survey.concluding.keys()
    rules = (rule for name in names for rule in survey.concluding[name])
    return grouped(rules, lambda rule: rule.conclusion.atom)


def _is_evidence(name: str, rules: list[BeliefRule], survey: Survey) -> bool:
    """Whether a fact on the variable can tell about its causes: backwards, or round a cycle."""
    tests = {c for rule in rules for c in rule.conditions if isinstance(c, Literal)}
    causes = {test.atom for test in tests}
    believed = {atom.name for atom in causes if atom.name in survey.concluding}
    # A network that is complete has a base rate, or rules for a cause's other values too.
    if believed and (len(tests) > len(causes) or not all(rule.conditions for rule in rules)):
        return True
    return any(survey.shared(_cycles)[cause] == survey.shared(_cycles)[name] for cause in believed)


def _cycles(survey: Survey) -> dict[str, int]:
    reads = {
        name: [one for rule in rules for one in survey.names[id(rule)]]
        for name, rules in survey.concluding.items()
    }
    return {name: n for n, names in enumerate(strong_components(reads)) for name in names}


def _fixed(fact: Fact, atom: Atom, rules: list[BeliefRule], survey: Survey) -> Finding:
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


def exception_to_certainty(survey: Survey) -> Iterator[Finding]:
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


def unresolved_conflict(survey: Survey) -> Iterator[Finding]:
    for rules in survey.concluding.values():
        if len(rules) > 1:
            yield from islice(_conflicts(rules, survey), CONFLICTS_SHOWN)


def _conflicts(rules: list[BeliefRule], survey: Survey) -> Iterator[Finding]:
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


def _opposed(rules: list[BeliefRule], survey: Survey) -> Iterator[tuple[BeliefRule, BeliefRule]]:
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
    both: BeliefRule, pair: tuple[BeliefRule, ...], rules: list[BeliefRule], survey: Survey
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
