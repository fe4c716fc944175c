"""The magic sets rewriting, for goal-directed grounding of belief rules.

For each name that the query leads back to, a generated definition holds the arguments that are in
demand, and the name's rules are guarded by it. Facts on concluded names are in demand too, since
they may be evidence. The rest is barren: it changes no belief that was asked for. A condition on an
unchained name reads only facts, so it demands nothing.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from attrs import evolve

from ruledsl.arrays.digraph import reachable
from ruledsl.program.logic import logical_variables
from ruledsl.program.model import Program, Signature
from ruledsl.program.signatures import YES_NO
from ruledsl.program.sorts import calculates
from ruledsl.program.stratification import stratify
from ruledsl.syntax.constants import TRUE
from ruledsl.syntax.tree import Atom, BeliefRule, Definition, Demand, Literal, Term, Var, reads


class _Clause(NamedTuple):
    """A rule or a definition, for what it passes on."""

    head: Atom
    read: list[Atom]
    links: list[Literal]
    """Its positive conditions on certain facts, through which a binding reaches other variables."""


def goal_directed(program: Program, goals: Sequence[Atom]) -> Program | None:
    """A program with less to ground and the same beliefs in the goals, or None."""
    derived = program.concluded.union(program.defined)
    if not goals or "the" in program.defined.values():
        return None
    for goal in goals:
        # The values of an open variable are those that any rule mentions, barren or not.
        if goal.name in program.concluded and not program.signatures[goal.name].closed:
            return None
        if goal.name not in derived or (
            goal.args[:1] and all(isinstance(t, Var) for t in goal.args)
        ):
            return None

    certain = _certain_names(program) - (derived - program.unchained)
    lines = [line for stratum in program.strata for line in stratum]
    clauses: dict[str, list[_Clause]] = defaultdict(list)
    bodies: list[BeliefRule | Definition] = [*program.belief_rules, *lines]
    for body in bodies:
        clause = _clause(body, certain, program)
        clauses[clause.head.name].append(clause)

    seeds = [*goals, *_evidence(program)]
    needed = reachable(
        {seed.name for seed in seeds}, lambda name: (a.name for c in clauses[name] for a in c.read)
    )
    ground = (rule for rule in program.belief_rules if not rule.variables)
    seeds += (
        one.atom
        for rule in ground
        if rule.conclusion.atom.name in needed
        for one in reads(rule.conditions)
        if one.atom.name not in program.unchained
    )
    relevant = [clause for name in sorted(needed) for clause in clauses[name]]
    demand = _Adornments(seeds, relevant, derived & needed)

    def guard(head: Atom) -> tuple[Literal, ...]:
        return (Demand(demand.of(head)),) if demand.places[head.name] else ()

    rules = tuple(
        evolve(rule, types=rule.types + guard(rule.conclusion.atom)) if rule.variables else rule
        for rule in program.belief_rules
        if rule.conclusion.atom.name in needed
    )
    magic = list(demand.definitions(seeds, relevant))
    lines = [
        evolve(line, conditions=guard(line.head) + line.conditions)
        for line in lines
        if line.head.name in needed
    ]
    heads = {line.head.name: len(line.head.args) for line in magic}
    return evolve(
        program,
        belief_rules=rules,
        strata=stratify([*magic, *lines], []),
        tables=tuple(table for table in program.tables if table.name in needed | program.unchained),
        signatures={
            **program.signatures,
            **{name: Signature(name, arity, YES_NO, True) for name, arity in heads.items()},
        },
        defined={line.head.name: line.kind for line in (*magic, *lines)},
        concluded=program.concluded & needed,
        types=program.types & (needed | program.unchained),
        calculating=tuple(filter(calculates, rules)),
    )


def _certain_names(program: Program) -> set[str]:
    uncertain = {table.name for table in program.tables if table.probabilities is not None}
    for fact in program.facts:
        first = fact.alternatives[0]
        if len(fact.literals) > 1 or first.probability < 1 or first.literals[0].op != "=":
            uncertain.update(literal.atom.name for literal in fact.literals)
    return program.signatures.keys() - uncertain


def _clause(body: BeliefRule | Definition, certain: set[str], program: Program) -> _Clause:
    if isinstance(body, Definition):
        head, read = body.head, body.reads
    else:
        head, read = body.conclusion.atom, reads(body.types + body.conditions)
    links = [
        one
        for one in read
        if isinstance(one, Literal) and one.op == "=" and one.atom.name in certain
        if one.value == TRUE or not program.signatures[one.atom.name].yes_no
    ]
    demanded = [one.atom for one in read if one.atom.name not in program.unchained]
    return _Clause(head, demanded, links)


def _evidence(program: Program) -> Iterator[Atom]:
    """The concluded variables that facts speak of. A table's stands for all of its name."""
    names = program.concluded - program.unchained
    stated = (literal.atom for fact in program.facts for literal in fact.literals)
    yield from (atom for atom in stated if atom.name in names)
    for table in program.tables:
        if table.name in names:
            yield Atom(table.name, tuple(Var(f"x{k}") for k in range(len(table.arguments))))


class _Adornments:
    """Each derived name has one adornment: the `places` that are bound wherever it is read."""

    def __init__(self, seeds: Sequence[Atom], clauses: Sequence[_Clause], names: Iterable[str]):
        arities = {atom.name: len(atom.args) for atom in (*seeds, *(c.head for c in clauses))}
        self.places = {name: tuple(range(arities[name])) for name in names}
        for seed in seeds:
            self._narrow(seed, set())
        while True:
            before = dict(self.places)
            for clause in clauses:
                bound = self._linked(clause)[1]
                for atom in clause.read:
                    self._narrow(atom, bound)
            if self.places == before:
                break

    def of(self, atom: Atom) -> Atom:
        """The atom that says that this one is in demand. No written name holds a line break."""
        return Atom(f"{atom.name}\nwanted", tuple(atom.args[k] for k in self.places[atom.name]))

    def definitions(
        self, seeds: Iterable[Atom], clauses: Iterable[_Clause]
    ) -> Iterator[Definition]:
        for seed in dict.fromkeys(seeds):
            if self.places.get(seed.name):
                yield Definition(self.of(seed), ())
        for clause in clauses:
            links = self._linked(clause)[0]
            if self.places[clause.head.name]:
                links = [Literal(self.of(clause.head)), *links]
            for head in (self.of(atom) for atom in clause.read if self.places.get(atom.name)):
                body = links[:1] if links and set(head.args) <= {*links[0].terms} else links
                used = logical_variables(term for one in body for term in one.terms)
                yield Definition(head, tuple(body), tuple(v for v in used if v not in head.args))

    def _narrow(self, atom: Atom, bound: set[Term]) -> None:
        if atom.name in self.places:
            known = (k for k in self.places[atom.name] if _is_bound(atom.args[k], bound))
            self.places[atom.name] = tuple(known)

    def _linked(self, clause: _Clause) -> tuple[list[Literal], set[Term]]:
        """Sideways information passing: the links that the demand reaches, and what they bind."""
        bound, links = set(self.of(clause.head).args), list[Literal]()
        while more := [
            one
            for one in clause.links
            if one not in links and any(isinstance(t, Var) and t in bound for t in one.terms)
        ]:
            links += more
            bound.update(term for one in more for term in one.terms)
        return links, bound


def _is_bound(term: Term, bound: set[Term]) -> bool:
    return not isinstance(term, Var) or term in bound
