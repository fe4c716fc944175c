"""Beliefs and decisions for each row of a table."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from math import prod
from typing import NamedTuple

import numpy as np
from attrs import evolve, frozen

from ruledsl.belief import columns
from ruledsl.belief.answers import check_method
from ruledsl.belief.batches import Batches
from ruledsl.belief.building import ground
from ruledsl.belief.contradictions import contradictions
from ruledsl.belief.decision import UNDECIDED, decide
from ruledsl.belief.listing import natural
from ruledsl.belief.lists import Floats, Lists, distinct
from ruledsl.belief.net import Net
from ruledsl.belief.settling import State
from ruledsl.belief.wiring import wire
from ruledsl.data.table import Column, Table
from ruledsl.match.index import Ids, Index, Mask, group
from ruledsl.program import asking
from ruledsl.program.build import with_facts
from ruledsl.program.model import Program
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.diagnostics import NOWHERE, Diagnostic, RuleError, Span
from ruledsl.syntax.tree import Atom, Fact, Literal, Percept, Var

_PAIRINGS = 500_000  # rows times the combinations of values that their logical variables may bind


@frozen(eq=False)
class Verdicts:
    """One variable's arrays [row, value], and by row. A last value None is all the unnamed ones."""

    values: tuple[Constant | None, ...]
    lower: Floats
    upper: Floats
    shares: Floats
    decision: Ids
    conflict: Mask
    exact: Mask


class Decided(NamedTuple):
    """By row: the decision, as an index into `values` or -1, and its interval, or NaN."""

    values: list[Constant]
    decision: Ids
    lower: Floats
    upper: Floats


class _Part(NamedTuple):
    rows: Ids
    batches: Batches
    queried: list[int]


class Rows:
    """Rules and rows, matched once. Rows that no rule can tell apart are worked out once.

    Besides the usual methods, "eager" is exact wherever the network is complete.
    """

    def __init__(
        self,
        program: Program,
        evidence: Mapping[Atom, Column],
        count: int,
        queried: Sequence[Atom],
        method: str = "auto",
        independent: bool = False,
        locate: Callable[[int], Span] = lambda row: NOWHERE,
    ) -> None:
        check_method("auto" if method == "eager" else method)
        self.queried, self.method, self.independent = (
            list(dict.fromkeys(queried)),
            method,
            independent,
        )
        self._locate = locate
        self._warnings: dict[tuple[str, Span], Diagnostic] = {}
        self._uses = uses = columns.Uses.of(program)
        self.program, evidence = _lifted(program, evidence, count, self.queried, uses)
        signatures = program.signatures
        coarse = {
            atom: column
            if atom in queried
            else columns.coarsened(column, signatures[atom.name], uses)
            for atom, column in evidence.items()
        }
        codes = [column.codes.astype(np.int32) + 1 for column in coarse.values()]
        self._first, self._labels = group(codes or [np.zeros(count, np.int32)])
        self._evidence = {a: evolve(c, codes=c.codes[self._first]) for a, c in coarse.items()}
        self._parts: list[_Part] | None = None

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        """Those that answering has met."""
        return tuple(self._warnings.values())

    def answer(self, probabilities: Floats | None = None) -> dict[Atom, Verdicts]:
        """Every value's interval. `probabilities`, one for each belief rule, replace the rules'."""
        if self._parts is None:
            self._parts = list(self._split())
        pieces = [piece for part in self._parts for piece in self._pieces(part, probabilities)]
        return {
            atom: self._gathered(atom, [(rows, own[i]) for rows, own in pieces])
            for i, atom in enumerate(self.queried)
        }

    def decisions(self) -> dict[Atom, Decided]:
        """The decisions alone, in memory that does not grow with the number of values."""
        count = len(self._first)
        places: list[dict[Constant | None, int]] = [{} for _ in self.queried]
        decision = np.full((len(self.queried), count), UNDECIDED, np.int32)
        lower, upper = np.full((2, len(self.queried), count), np.nan)
        for part in self._split():
            for rows, found in self._pieces(part, None):
                for i, own in enumerate(found):
                    made = (own.decision >= 0).nonzero()[0]
                    chosen, codes = own.decision[made], np.zeros(len(own.values), np.int32)
                    for place in np.bincount(chosen).nonzero()[0].tolist():
                        codes[place] = places[i].setdefault(own.values[place], len(places[i]))
                    decision[i, rows[made]] = codes[chosen]
                    lower[i, rows[made]] = own.lower[made, chosen]
                    upper[i, rows[made]] = own.upper[made, chosen]
        return {
            atom: Decided(
                [v for v in places[i] if v is not None],
                *(a[i][self._labels] for a in (decision, lower, upper)),
            )
            for i, atom in enumerate(self.queried)
        }

    def _split(self) -> Iterator[_Part]:
        """Rows that can share a net, with that net."""
        program, evidence = self.program, self._evidence
        # A definition or a many-sided fact changes with the cells, which only a fresh net can show.
        read = self._uses.behind(program.defined) - program.defined.keys()
        entangled = {one.atom for f in program.facts if not _is_sharp(f) for one in f.literals}
        stated = [atom for atom in evidence if atom.name in read or atom in entangled]
        codes = [evidence[atom].codes.astype(np.int32) + 1 for atom in stated]
        first, labels = group(codes or [np.zeros(len(self._first), np.int32)])
        members = Lists.of(labels, len(first))
        free = {atom: column for atom, column in evidence.items() if atom not in stated}
        for label, row in enumerate(first.tolist()):
            cells = ((atom, evidence[atom].values, evidence[atom].codes[row]) for atom in stated)
            facts = [
                Fact((Percept(1.0, (Literal(a, "=", values[c]),)),))
                for a, values, c in cells
                if c >= 0
            ]
            own = with_facts(program, facts) if facts else program
            for rows in self._narrowed(members[label], free):
                yield self._part(own, free, rows)

    def _narrowed(self, rows: Ids, free: Mapping[Atom, Column]) -> Iterator[Ids]:
        """The rows in groups with few values in the columns that logical variables bind."""
        bound = [
            c.codes.astype(np.int32) + 1 for a, c in free.items() if a.name in self._uses.bound
        ]
        pending = [rows[Index([codes[rows] for codes in bound]).order] if bound else rows]
        while pending:
            rows = pending.pop()
            sizes = sorted(len(distinct(codes[rows])) for codes in bound)
            if (
                len(rows) > 32
                and prod(sizes[-2:]) > 100
                and prod(sizes[-2:]) * len(rows) > _PAIRINGS
            ):
                pending += np.array_split(rows, 2)
            else:
                yield rows

    def _part(self, program: Program, free: Mapping[Atom, Column], rows: Ids) -> _Part:
        codes = {atom: column.codes[rows] for atom, column in free.items()}
        used = {a: np.bincount(own[own >= 0]).nonzero()[0].tolist() for a, own in codes.items()}
        net = ground(
            program, {a: [free[a].values[c] for c in own] for a, own in used.items() if own}
        )
        known = {}
        for atom in (atom for atom, own in used.items() if own):
            variable = net.atoms.find(atom)
            place = {value: code for code, value in enumerate(net.values(variable))}
            places = np.full(len(free[atom].values) + 1, -1, np.int32)
            places[used[atom]] = [place.get(free[atom].values[code], -1) for code in used[atom]]
            known[variable] = places[codes[atom]]
        queried = [net.atoms.find(atom) for atom in self.queried]
        return _Part(rows, Batches(net, known, len(rows), [v for v in queried if v > 0]), queried)

    def _pieces(
        self, part: _Part, probabilities: Floats | None
    ) -> Iterator[tuple[Ids, list[Verdicts]]]:
        net = part.batches.net
        wiring = net.wiring if probabilities is None else wire(net, probabilities)
        exact = self._exact(part) if probabilities is None else {}
        own = {v: (net.values(v), net.propositions(v)) for v in part.queried if v > 0}
        for rows, state in part.batches.states(wiring, self.independent):
            if wiring.certain and not exact and state.contradicted.any():
                for _, warning in contradictions(net, state):
                    self._warnings.setdefault((warning.code, warning.span), warning)
            found = [
                _verdicts(state, *own[v], exact[v][rows] if v in exact else None)
                if v in own
                else self._unknown(atom, rows.stop - rows.start)
                for atom, v in zip(self.queried, part.queried, strict=True)
            ]
            yield part.rows[rows], found

    def _exact(self, part: _Part) -> Mapping[int, Floats]:
        net: Net = part.batches.net
        backward = ((net.source | net.inputs)[net.head] & ~net.refuted).any()
        if self.method == "ml" or (self.method == "auto" and not backward):
            return {}
        from ruledsl.belief.exact.method import row_posteriors

        def locate(row: int) -> Span:
            return self._locate(int(self._first[part.rows[row]]))

        queried = [variable for variable in part.queried if variable > 0]
        exact = row_posteriors(
            net, self.method, part.batches.known, queried, locate, len(part.rows)
        )
        for warning in exact.warnings:
            self._warnings.setdefault((warning.code, warning.span), warning)
        return exact.of

    def _unknown(self, atom: Atom, count: int) -> Verdicts:
        signature = self.program.signatures[atom.name]
        values = signature.values if signature.closed else (None,)
        return _decided(values, np.zeros((count, len(values))), np.ones((count, len(values))))

    def _gathered(self, atom: Atom, pieces: list[tuple[Ids, Verdicts]]) -> Verdicts:
        """The pieces as one, for all the rows. A value that a piece lacks was unnamed there."""
        values = self._unknown(atom, 0).values
        if values == (None,):
            named = {v for _, piece in pieces for v in piece.values if v is not None}
            values = (*sorted(named, key=natural), None)
        place, count = {value: code for code, value in enumerate(values)}, len(self._first)
        lower, upper, shares = np.zeros((3, count, len(values)))
        decision, (conflict, exact) = np.zeros(count, np.intp), np.zeros((2, count), np.bool_)
        for rows, piece in pieces:
            codes = np.array([place[value] for value in piece.values])
            cells = np.ix_(rows, codes)
            if len(codes) < len(values):
                upper[rows] = piece.upper[:, -1:]
            lower[cells], upper[cells], shares[cells] = piece.lower, piece.upper, piece.shares
            decision[rows] = np.append(codes, UNDECIDED)[piece.decision]
            conflict[rows], exact[rows] = piece.conflict, piece.exact
        arrays: list[Ids] = [lower, upper, shares, decision, conflict, exact]
        return Verdicts(values, *(array[self._labels] for array in arrays))


def _is_sharp(fact: Fact) -> bool:
    first = fact.alternatives[0]
    return len(fact.literals) == 1 and first.probability == 1 and first.literals[0].op == "="


def _verdicts(
    state: State, values: tuple[Constant | None, ...], propositions: Ids, exact: Floats | None
) -> Verdicts:
    lower, upper = state.lower[propositions].T, (1 - state.lower[propositions ^ 1]).T
    conflict = state.conflict[propositions >> 1].any(axis=0)
    if exact is None:
        return evolve(_decided(values, lower, upper), conflict=conflict)
    answered = ~np.isnan(exact[:, 0])
    lower, upper = (np.where(answered[:, None], exact, ends) for ends in (lower, upper))
    return evolve(_decided(values, lower, upper), conflict=conflict & ~answered, exact=answered)


def _decided(values: tuple[Constant | None, ...], lower: Floats, upper: Floats) -> Verdicts:
    shares, decision = decide(lower, upper, len(values) - (values[-1] is None))
    none = np.zeros(len(lower), np.bool_)
    return Verdicts(values, lower, upper, shares, decision, none, none)


def _lifted(
    program: Program,
    evidence: Mapping[Atom, Column],
    count: int,
    queried: Sequence[Atom],
    uses: columns.Uses,
) -> tuple[Program, dict[Atom, Column]]:
    """Defined names without arguments become columns, and unused definitions are dropped."""
    if not program.defined:
        return program, dict(evidence)
    read = {name for own in program.concluded for name in uses.reads.get(own, ())}
    read = (read | {atom.name for atom in queried}) & program.defined.keys()
    lifted = sorted(name for name in read if not program.signatures[name].arity)
    further = columns.derived(program, evidence, count, lifted)
    kept = uses.behind(read.difference(lifted)).difference(lifted)
    strata = (tuple(line for line in lines if line.head.name in kept) for lines in program.strata)
    defined = {name: kind for name, kind in program.defined.items() if name in kept}
    return evolve(program, strata=tuple(filter(None, strata)), defined=defined), {
        **evidence,
        **further,
    }


def queried_atom(program: Program, text: str) -> Atom:
    """The one variable that a query on a table names."""
    atom = asking.pattern(program, text)
    if any(isinstance(term, Var) for term in atom.args) or (
        atom.args and atom.name in program.defined
    ):
        hint = "name one variable that rules conclude, with all its arguments"
        raise RuleError(
            Diagnostic("usage", f"{text} cannot be a column of decisions", atom.span, hint)
        )
    return atom


def infer_rows(
    program: Program,
    table: Table,
    queried: Sequence[str],
    method: str = "auto",
    independent: bool = False,
) -> tuple[dict[str, Verdicts], tuple[Diagnostic, ...]]:
    """The verdicts on each queried name, and the warnings."""
    atoms = {name: queried_atom(program, name) for name in queried}
    evidence, warnings = columns.evidence(program, table, {atom.name for atom in atoms.values()})
    rows = Rows(program, evidence, len(table), list(atoms.values()), method, independent)
    found = rows.answer()
    return {name: found[atom] for name, atom in atoms.items()}, warnings + rows.warnings
