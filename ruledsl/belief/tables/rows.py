"""Batch inference: the rows of a table, grouped so that many share one net and one `solve`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from math import prod

import numpy as np
from attrs import evolve

from ruledsl.arrays.keys import Index, distinct, group
from ruledsl.arrays.ragged import Ragged
from ruledsl.arrays.types import Floats, Ids
from ruledsl.belief.cache import InferenceCache
from ruledsl.belief.cases import CaseTable
from ruledsl.belief.infer import answers, solve
from ruledsl.belief.ml.checks import contradictions
from ruledsl.belief.options import DEFAULTS, ML, InferenceOptions, Method
from ruledsl.belief.solution import Solution
from ruledsl.belief.tables import columns
from ruledsl.belief.tables.columns import NameUsage
from ruledsl.belief.tables.decisions import Decided, Verdicts
from ruledsl.data.table import UNKNOWN, Column, Table
from ruledsl.diagnostics import NOWHERE, Diagnostic, RuleError, Span
from ruledsl.program import queries
from ruledsl.program.build import with_facts
from ruledsl.program.logic import is_ground
from ruledsl.program.measurements import concluded_tests, settled_column
from ruledsl.program.model import Program
from ruledsl.syntax.tree import Atom, Definition, Fact, Literal

Cells = Mapping[Atom, Column]

_PAIRINGS = 500_000  # rows times the combinations of values that their logical variables may bind


class TableInference:
    """Beliefs in the queried variables, for each row. Rows that no rule tells apart count once.

    `hypothetical` rows may be impossible, and then give every value the probability 0.
    """

    def __init__(
        self,
        program: Program,
        evidence: Cells,
        count: int,
        queried: Sequence[Atom],
        options: InferenceOptions = DEFAULTS,
        locate: Callable[[int], Span] = lambda row: NOWHERE,
        cache: InferenceCache | None = None,
        hypothetical: bool = False,
    ) -> None:
        self.queried = {atom: program.signatures[atom.name] for atom in queried}
        self._options, self._locate, self._hypothetical = options, locate, hypothetical
        self._cache = cache or InferenceCache()
        self._warnings: dict[tuple[str, Span], Diagnostic] = {}
        usage = NameUsage.of(program)
        evidence = _with_test_columns(program, evidence, queried)
        self.program, cells = _with_defined_columns(program, evidence, count, queried, usage)
        self._usage = usage = usage if self.program is program else NameUsage.of(self.program)
        for atom in cells.keys() - self.queried.keys():
            cells[atom] = columns.coarsened(cells[atom], program.signatures[atom.name], usage)
        self._first, self._kinds = _distinct((column.codes for column in cells.values()), count)
        self._cells = _take(cells, self._first)

    @property
    def kinds(self) -> Ids:
        """Each row's place in the results of `decisions`."""
        return self._kinds

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        """Those that answering has met."""
        return tuple(self._warnings.values())

    def answer(self, probabilities: Floats | None = None) -> dict[Atom, Verdicts]:
        """Every value's interval. `probabilities` may replace the rules'."""
        pieces: dict[Atom, list[tuple[Ids, Verdicts]]] = {atom: [] for atom in self.queried}
        for atom, rows, verdicts in self._verdicts(
            self._cached_solutions, self._options.method, probabilities
        ):
            pieces[atom].append((rows, verdicts))
        kinds = self.kinds
        return {a: Verdicts.gathered(self.queried[a], p, kinds) for a, p in pieces.items()}

    def decisions(self, claims: Mapping[str, Literal]) -> dict[Atom, Decided]:
        """The decisions and the claims' estimates, which take less memory. `kinds` indexes them."""
        decided = {
            atom: Decided(len(self._first), {n: c for n, c in claims.items() if c.atom == atom})
            for atom in self.queried
        }
        for atom, rows, verdicts in self._verdicts(self._solutions(), ML):
            decided[atom].record(rows, verdicts)
        return decided

    @cached_property
    def _cached_solutions(self) -> list[tuple[Ids, Solution]]:
        return list(self._solutions())

    def _solutions(self) -> Iterator[tuple[Ids, Solution]]:
        """The cells that definitions and expressions read, and unchained ones, become facts."""
        program = self.program
        calculated = (one.atom.name for one in program.rule_readings)
        as_facts = self._usage.behind({*program.defined, *calculated}) - program.defined.keys()
        as_facts |= program.unchained & program.concluded
        for members, informed, cells in self._groups(np.arange(len(self._first)), as_facts):
            yield members, self._solve(members, informed, cells)

    def _groups(self, rows: Ids, as_facts: Collection[str]) -> Iterator[tuple[Ids, Program, Cells]]:
        """Rows that can share a net, the program with their facts, and their other cells."""
        cells, program = self._cells, self.program
        # A cell replaces the whole of an uncertain fact, which changes the net.
        replacing = {
            one.atom for fact in program.facts if not _is_certain(fact) for one in fact.literals
        }
        stated = {a: c for a, c in cells.items() if a.name in as_facts or a in replacing}
        keys = (
            c.codes[rows] if a.name in as_facts else c.codes[rows] != UNKNOWN
            for a, c in stated.items()
        )
        first, labels = _distinct(keys, len(rows))
        members = Ragged.of(labels, len(first), rows)
        inputs = {atom: column for atom, column in cells.items() if atom.name not in as_facts}
        bound = [
            c.codes.astype(np.int32) + 1 for a, c in inputs.items() if a.name in self._usage.bound
        ]
        for label, row in enumerate(rows[first].tolist()):
            facts = [
                Fact.certain(Literal(atom, "=", column.values[column.codes[row]]))
                for atom, column in stated.items()
                if column.codes[row] != UNKNOWN
            ]
            informed = with_facts(program, facts) if facts else program
            for chunk in _with_few_values(members[label], bound):
                yield chunk, informed, _take(inputs, chunk)

    def _solve(self, rows: Ids, program: Program, cells: Cells) -> Solution:
        def locate(row: int) -> Span:
            return self._locate(int(self._first[rows[row]]))

        cases = CaseTable(len(rows), cells, locate, self._hypothetical)
        return solve(
            program, list(self.queried), self._options, self._cache.rulebook(program), cases
        )

    def _verdicts(
        self,
        solutions: Iterable[tuple[Ids, Solution]],
        method: Method,
        probabilities: Floats | None = None,
    ) -> Iterator[tuple[Atom, Ids, Verdicts]]:
        """The `method` only decides which rows are marked as exact, and ML saves looking."""
        for members, solution in solutions:
            net = solution.net
            variables = {atom: v for atom in self.queried if (v := net.atoms.find(atom)) > 0}
            values = {v: (net.values(v), net.propositions(v)) for v in variables.values()}
            for atom in self.queried.keys() - variables.keys():
                uncaused = net.program.combine.get(atom.name) == "causes"
                yield atom, members, Verdicts.unreached(self.queried[atom], len(members), uncaused)
            for batch in answers(solution, probabilities):
                self._warn(batch.notes)
                if batch.state.compiled.certain and batch.state.contradicted.any():
                    self._warn(warning for _, warning in contradictions(batch.state))
                rows, spread = members[batch.rows], batch.spread
                if batch.deferred is not None and spread is not None:
                    for place in batch.deferred.nonzero()[0].tolist():
                        yield from self._alone(rows[spread == place], method, probabilities)
                    rows, spread = (array[~batch.deferred[spread]] for array in (rows, spread))
                for atom, variable in variables.items() if len(rows) else ():
                    verdicts = Verdicts.read(batch, variable, *values[variable], method)
                    yield atom, rows, verdicts if spread is None else verdicts.take(spread)

    def _alone(
        self, alike: Ids, method: Method, probabilities: Floats | None
    ) -> Iterator[tuple[Atom, Ids, Verdicts]]:
        """The verdicts on rows that are alike, with their cells as facts, as `--given` has them."""
        ((first, program, _),) = self._groups(alike[:1], {atom.name for atom in self._cells})
        solution = self._solve(first, program, {})
        for atom, _, verdicts in self._verdicts([(first, solution)], method, probabilities):
            yield atom, alike, verdicts.take(np.zeros_like(alike))

    def _warn(self, warnings: Iterable[Diagnostic]) -> None:
        for warning in warnings:
            once = warning.code in ("incomplete-network", "few-samples")  # its place varies by row
            self._warnings.setdefault((warning.code, NOWHERE if once else warning.span), warning)


def infer_rows(
    program: Program, table: Table, queried: Sequence[str], cache: InferenceCache | None = None
) -> tuple[dict[str, Verdicts], tuple[Diagnostic, ...]]:
    """The verdicts on each queried name, and the warnings."""
    atoms = {name: queried_atom(program, name) for name in queried}
    evidence, warnings = columns.evidence(program, table, {atom.name for atom in atoms.values()})
    rows = TableInference(program, evidence, len(table), list(atoms.values()), cache=cache)
    verdicts = rows.answer()
    return {name: verdicts[atom] for name, atom in atoms.items()}, warnings + rows.warnings


def queried_atom(program: Program, text: str) -> Atom:
    """The one variable that a query on a table names."""
    atom = queries.pattern(program, text)
    if not is_ground(atom) or (atom.args and atom.name in program.defined):
        raise _no_column(atom, text)
    return atom


def _no_column(atom: Atom, text: str) -> RuleError:
    hint = "name one variable that rules conclude, with all its arguments"
    message = f"{text} cannot be a column of decisions"
    return RuleError(Diagnostic("usage", message, atom.span, hint))


def decided_atoms(program: Program, query: Sequence[str]) -> dict[str, Atom]:
    """The variables to decide, by the names of their columns."""
    names = sorted(program.concluded)
    concluded = "the rules conclude " + ", ".join(names[:12] + ["..."] * (len(names) > 12))
    if not query:
        hint = f"name one with --query; {concluded}"
        raise RuleError(Diagnostic("usage", "a table needs a variable to decide", hint=hint))
    atoms = [queried_atom(program, text) for text in query]
    for atom in atoms:
        if atom.name not in program.inferred and atom.name not in program.defined:
            message = f"no rule concludes {program.show(atom)}, so it cannot be decided"
            raise RuleError(Diagnostic("usage", message, atom.span, concluded))
    return {program.show(atom) if atom.args else atom.name: atom for atom in atoms}


def _take(cells: Cells, rows: Ids) -> Cells:
    return {atom: evolve(column, codes=column.codes[rows]) for atom, column in cells.items()}


def _distinct(codes: Iterable[Ids], count: int) -> tuple[Ids, Ids]:
    """The first of each set of rows with the same codes, and each row's set."""
    return group([column.astype(np.int32) + 1 for column in codes] or [np.zeros(count, np.int32)])


def _with_test_columns(program: Program, cells: Cells, queried: Collection[Atom]) -> Cells:
    """Adds a column for each concluded test on a column of numbers, unless it is queried."""
    tests = (
        (evolve(atom, name=test), settled_column(test, column))
        for test in concluded_tests(program)
        for atom, column in cells.items()
        if atom.name == test.measured
    )
    return {**{atom: column for atom, column in tests if atom not in queried}, **cells}


def _with_defined_columns(
    program: Program, cells: Cells, count: int, queried: Sequence[Atom], usage: NameUsage
) -> tuple[Program, dict[Atom, Column]]:
    """Turns the defined names without arguments into columns, and drops unused definitions."""
    if not program.defined:
        return program, dict(cells)
    read = {name for concluded in program.concluded for name in usage.reads.get(concluded, ())}
    read = (read | {atom.name for atom in queried}) & program.defined.keys()
    relational = {atom.name for atom in cells if atom.args}
    flat = sorted(
        name
        for name in read
        if not program.signatures[name].arity and relational.isdisjoint(usage.behind([name]))
    )
    if atom := next((a for a in queried if a.name in read and a.name not in flat), None):
        raise _no_column(atom, program.show(atom))
    cells = {**cells, **columns.derived(program, cells, count, flat)}
    kept = usage.behind(read.difference(flat)).difference(flat)
    strata = (tuple(line for line in lines if line.head.name in kept) for lines in program.strata)
    defined = {name: kind for name, kind in program.defined.items() if name in kept}
    calculating = tuple(
        body
        for body in program.calculating
        if not isinstance(body, Definition) or body.head.name in defined
    )
    rest = evolve(
        program, strata=tuple(filter(None, strata)), defined=defined, calculating=calculating
    )
    return rest, cells


def _is_certain(fact: Fact) -> bool:
    first = fact.alternatives[0]
    return len(fact.literals) == 1 and first.probability == 1 and first.literals[0].op == "="


def _with_few_values(rows: Ids, bound: list[Ids]) -> Iterator[Ids]:
    """Splits the rows so that each chunk has few values in the columns that variables bind."""
    pending = [rows[Index([codes[rows] for codes in bound]).order] if bound else rows]
    while pending:
        rows = pending.pop()
        pairings = prod(sorted(len(distinct(codes[rows])) for codes in bound)[-2:])
        if pairings > 100 and pairings * len(rows) > _PAIRINGS:
            pending += np.array_split(rows, 2)
        else:
            yield rows
