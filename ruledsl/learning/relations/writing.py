"""Writing the chosen clauses as a rule file, with their counts in comments."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from attrs import evolve

from ruledsl.learning.relations.clauses import LINK, PathClause
from ruledsl.learning.relations.graph import ANY, DESTINATION, SOURCE
from ruledsl.learning.relations.selection import ChosenRule
from ruledsl.learning.rounding import rounded, rounded_together
from ruledsl.program.model import Program
from ruledsl.syntax.constants import FALSE
from ruledsl.syntax.tree import (
    BLANK,
    Atom,
    BeliefRule,
    Combine,
    Literal,
    Statement,
    Term,
    Unchained,
    Var,
    VarDeclaration,
)


def lines(
    chosen: Sequence[ChosenRule], program: Program, causes: bool
) -> Iterator[Statement | str]:
    """Declarations, then the rules. As `causes`, they are grouped by what they conclude."""
    concluded = {one.target.name for one in chosen}
    rules = [_rule(one, concluded) for one in _with_whole_base_rates(chosen)]
    negated = {
        one.atom.name
        for rule in rules
        for one in rule.conditions
        if isinstance(one, Literal) and (one.op, one.value) == ("=", FALSE)
        if BLANK not in one.terms and one.atom.name not in program.defined
    }
    names = sorted(concluded | negated)
    yield ""
    for signature in (program.signatures[name] for name in names):
        rates = (one.target.conclusion.value for one in chosen if _is_rate(one, signature.name))
        values = tuple(value for value in rates if not isinstance(value, Var))
        if len(values) > 1 and not signature.closed:
            yield VarDeclaration(Atom(signature.name, (BLANK,)), values)
    if causes and (yes_no := [Atom(name) for name in names if program.signatures[name].yes_no]):
        yield Combine(tuple(yes_no), "causes")
    yield Unchained(tuple(map(Atom, names)))
    last = None
    for rule in rules:
        if last is None or (causes and rule.conclusion.atom.name != last):
            yield ""
        last = rule.conclusion.atom.name
        yield rule


def _is_rate(rule: ChosenRule, name: str) -> bool:
    return rule.clause is None and rule.target.name == name


def _with_whole_base_rates(chosen: Sequence[ChosenRule]) -> list[ChosenRule]:
    """Rounds the probabilities. The base rates of a variable's values sum to 1."""
    rules = [one._replace(probability=rounded(one.probability, 3)) for one in chosen]
    for name in {one.target.name for one in chosen if not one.target.yes_no}:
        places = [place for place, one in enumerate(chosen) if _is_rate(one, name)]
        shares = [chosen[place].target.size / chosen[place].target.population for place in places]
        for place, share in zip(places, rounded_together(shares) if shares else (), strict=True):
            rules[place] = rules[place]._replace(probability=share)
    return rules


def _rule(chosen: ChosenRule, concluded: set[str]) -> BeliefRule:
    target, graph = chosen.target, chosen.target.graph
    clause = chosen.clause or PathClause(())
    terms: list[Term] = [Var(name) for name in "xyzw"[: target.width(clause)]]
    for place, node in enumerate(clause.constants):
        if node != ANY:
            terms[place] = graph.constants.values[node]
    arguments = (terms[0], terms[-1])[: target.arity]

    body = [
        graph.labels[label].literal.bind({SOURCE: terms[place], DESTINATION: terms[place + 1]})
        for place, label in enumerate(clause.steps)
    ]
    for place, feature, negated in sorted(clause.conditions, key=lambda one: (one.negated, one)):
        if place == LINK:
            literal = graph.labels[feature].literal.bind({SOURCE: terms[0], DESTINATION: terms[-1]})
        else:
            literal = graph.properties[feature].literal.bind({SOURCE: terms[place]})
        body.append(literal.negated() if negated else literal)

    right, covered = chosen.counts.right, chosen.counts.right + chosen.counts.wrong
    comment, types = f"J={abs(chosen.j):.6f}  {right} of {covered}", []
    if chosen.clause is None:
        comment = f"base rate: {right} of {covered}"
        if target.type_property != ANY:
            types = [graph.properties[target.type_property].literal.bind({SOURCE: terms[0]})]
    variables = tuple(term for term in terms if isinstance(term, Var))
    return BeliefRule(
        tuple(body),
        chosen.probability,
        evolve(target.conclusion, atom=Atom(target.name, arguments)),
        variables,
        distinct=len(variables) > 1,
        types=tuple(one for one in types if one.atom.name not in concluded),
        comment=comment,
    )
