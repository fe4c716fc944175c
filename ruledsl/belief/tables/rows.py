"""Beliefs and decisions for each row of a table."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from attrs import evolve

from ruledsl.arrays.types import Floats, Ids
from ruledsl.belief.answers import check_method
from ruledsl.belief.ml.contradictions import contradictions
from ruledsl.belief.ml.wiring import wire
from ruledsl.belief.options import InferenceOptions
from ruledsl.belief.tables import columns, sharing
from ruledsl.belief.tables.batches import Batches
from ruledsl.belief.tables.verdicts import Decided, Verdicts
from ruledsl.data.table import Column, Table
from ruledsl.diagnostics import NOWHERE, Diagnostic, RuleError, Span
from ruledsl.program import queries as asking
from ruledsl.program.model import Program
from ruledsl.syntax.tree import Atom, Var

__all__ = ["TableInference", "Verdicts", "infer_rows", "queried_atom"]


class _Part(NamedTuple):
    """Rows that share a net. `variables` are the queried ones that it has."""

    rows: Ids
    batches: Batches
    variables: dict[Atom, int]


class TableInference:
    """Rules and rows, matched once. Rows that no rule can tell apart are worked out once.

    Besides the usual methods, "eager" is exact wherever the network is complete.
    """

    def __init__(
        self,
        program: Program,
        evidence: Mapping[Atom, Column],
        count: int,
        queried: Sequence[Atom],
        method: str | InferenceOptions = "auto",
        independent: bool = False,
        locate: Callable[[int], Span] = lambda row: NOWHERE,
    ) -> None:
        if isinstance(method, InferenceOptions):
            method, independent = method.method.name, method.independent
        check_method("auto" if method == "eager" else method)
        self.queried = {atom: program.signatures[atom.name] for atom in queried}
        self.method, self.independent, self._locate = method, independent, locate
        self._warnings: dict[tuple[str, Span], Diagnostic] = {}
        self._uses = uses = columns.Uses.of(program)
        self.program, evidence = sharing.lifted(program, evidence, count, queried, uses)
        cells = dict(evidence)
        for atom in cells.keys() - self.queried.keys():
            cells[atom] = columns.coarsened(cells[atom], program.signatures[atom.name], uses)
        self._first, self.kinds = sharing.alike((column.codes for column in cells.values()), count)
        self._cells = {a: evolve(c, codes=c.codes[self._first]) for a, c in cells.items()}

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        """Those that answering has met."""
        return tuple(self._warnings.values())

    def answer(self, probabilities: Floats | None = None) -> dict[Atom, Verdicts]:
        """Every value's interval. `probabilities`, one for each belief rule, replace the rules'."""
        pieces: dict[Atom, list[tuple[Ids, Verdicts]]] = {atom: [] for atom in self.queried}
        for part in self._kept_parts:
            for atom, rows, verdicts in self._pieces(part, probabilities):
                pieces[atom].append((rows, verdicts))
        return {a: Verdicts.gathered(self.queried[a], own, self.kinds) for a, own in pieces.items()}

    def decisions(self) -> dict[Atom, Decided]:
        """The decisions alone, which take far less memory. Row `i` is at `kinds[i]` in them."""
        found = {atom: Decided(len(self._first)) for atom in self.queried}
        for part in self._parts():
            for atom, rows, verdicts in self._pieces(part, None):
                found[atom].record(rows, verdicts)
        return found

    @cached_property
    def _kept_parts(self) -> list[_Part]:
        return list(self._parts())

    def _parts(self) -> Iterator[_Part]:
        for rows, net, known in sharing.nets(
            self.program, self._cells, len(self._first), self._uses
        ):
            variables = {atom: own for atom in self.queried if (own := net.atoms.find(atom)) > 0}
            yield _Part(rows, Batches(net, known, len(rows), list(variables.values())), variables)

    def _pieces(
        self, part: _Part, probabilities: Floats | None
    ) -> Iterator[tuple[Atom, Ids, Verdicts]]:
        net = part.batches.net
        wiring = net.wiring if probabilities is None else wire(net, probabilities)
        exact = self._exact(part) if probabilities is None else {}
        values = {own: (net.values(own), net.propositions(own)) for own in part.variables.values()}
        for atom in self.queried.keys() - part.variables.keys():
            yield atom, part.rows, Verdicts.unknown(self.queried[atom], len(part.rows))
        for rows, state in part.batches.states(wiring, self.independent):
            if wiring.certain and not exact and state.contradicted.any():
                self._warn(warning for _, warning in contradictions(net, state))
            for atom, variable in part.variables.items():
                shares = exact[variable][rows] if variable in exact else None
                yield atom, part.rows[rows], Verdicts.read(state, *values[variable], shares)

    def _exact(self, part: _Part) -> Mapping[int, Floats]:
        net, known = part.batches.net, part.batches.known
        backward = ((net.source | net.inputs)[net.head] & ~net.refuted).any()
        if self.method == "ml" or (self.method == "auto" and not backward):
            return {}
        from ruledsl.belief.bayes.method import row_posteriors

        def locate(row: int) -> Span:
            return self._locate(int(self._first[part.rows[row]]))

        queried = list(part.variables.values())
        exact = row_posteriors(net, self.method, known, queried, locate, len(part.rows))
        self._warn(exact.warnings)
        return exact.of

    def _warn(self, warnings: Iterable[Diagnostic]) -> None:
        for warning in warnings:
            self._warnings.setdefault((warning.code, warning.span), warning)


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
    rows = TableInference(program, evidence, len(table), list(atoms.values()), method, independent)
    found = rows.answer()
    return {name: found[atom] for name, atom in atoms.items()}, warnings + rows.warnings
