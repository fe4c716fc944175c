"""`infer` with `data`, for each row of a table: reading its parts, and the decisions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
from attrs import evolve, field, frozen

from ruledsl.api import arguments
from ruledsl.api.letter_case import read_for_program
from ruledsl.arrays.types import Ids
from ruledsl.belief.cache import InferenceCache
from ruledsl.belief.options import InferenceOptions
from ruledsl.belief.tables import columns
from ruledsl.belief.tables.decisions import Decided
from ruledsl.belief.tables.rows import TableInference, decided_atoms
from ruledsl.belief.tables.threshold import DecisionThreshold
from ruledsl.data.cells import truth
from ruledsl.data.partitions import Partitions, Workers
from ruledsl.data.table import UNKNOWN, Column
from ruledsl.diagnostics import Diagnostic, RuleError, Span
from ruledsl.display.parts import Grid, Part, Styled
from ruledsl.display.result import Result
from ruledsl.files.sheet import Sheet, joined
from ruledsl.files.tables import TableSource, open_sheets
from ruledsl.program import queries
from ruledsl.program.model import Program
from ruledsl.program.signatures import unknown
from ruledsl.syntax.constants import FALSE, TRUE, Constant, spell
from ruledsl.syntax.parser import parse_literal
from ruledsl.syntax.tree import BLANK, Atom, ConcludedTest, Literal, Var

if TYPE_CHECKING:
    import pandas as pd

_SHOWN = 20
_REPEATS = 3  # warnings of one kind on one name, where each part of a table brings other values


class DecidedSheet(NamedTuple):
    sheet: Sheet
    added: list[Column]
    warnings: tuple[Diagnostic, ...]

    def best(self, name: str, top: int) -> tuple[DecidedSheet, Ids]:
        """The `top` rows by this added column, and their indices. Ties keep their order."""
        column = next(column for column in self.added if column.name == name)
        rows = np.argsort(-np.array([*column.values, -1], float)[column.codes], stable=True)[:top]
        added = [column.select(rows) for column in self.added]
        return DecidedSheet(self.sheet.select(rows), added, self.warnings), rows


@frozen(eq=False)
class DecisionJob:
    """What is asked of each part of a table. It may be sent to another machine."""

    program: Program
    queried: Mapping[str, Atom]
    claims: Mapping[str, Literal]
    """The values that the queries name, by the names of their columns."""
    options: InferenceOptions
    thresholds: Mapping[Atom, DecisionThreshold] = field(factory=dict)
    cache: InferenceCache = field(factory=InferenceCache)

    @classmethod
    def of(
        cls,
        program: Program,
        query: Sequence[str],
        options: InferenceOptions,
        threshold: float | str | None = None,
    ) -> DecisionJob:
        read = [_read_query(program, text) for text in query]
        atoms = decided_atoms(program, [text for text, _ in read])
        claims, thresholds = {k: v for _, claim in read for k, v in claim.items()}, {}
        if given := arguments.threshold(threshold):
            for atom in atoms.values():
                # It is for the value that the query names, and shows that value's estimate.
                named = [c.value for c in claims.values() if c.atom == atom and c.op == "="]
                value = cast(Constant, named[0]) if named and given.value is None else given.value
                thresholds[atom] = chosen = evolve(given, value=value).on(program, atom.name)
                if chosen.value is not None and chosen.value not in named:
                    claim = Literal(atom, "=", chosen.value)
                    claims[_column_name(program, claim, chosen.value)] = claim
        return cls(program, atoms, claims, options, thresholds)

    def decisions(
        self, data: TableSource, workers: Workers | None = None, top: int | None = None
    ) -> Decisions:
        """Every row; or the `top` rows by the estimate of the one value that the query names."""
        rows: Ids | slice = slice(None)
        if top is None:
            parts = list(self._sheets(data, workers).map(_decided, self))
        else:
            best, rows = self._ranked(data, workers, top)
            parts = [best]
        warnings = _said_once(parts)
        yes_no = {
            f"{name}.decision": self.program.signatures[atom.name].yes_no
            for name, atom in self.queried.items()
        }
        return Decisions(parts, warnings, yes_no, data, rows)

    def _ranked(
        self, data: TableSource, workers: Workers | None, top: int
    ) -> tuple[DecidedSheet, Ids]:
        """The best of each part's best rows, and their indices in the table."""
        if len(self.claims) != 1:
            hint = 'as in --query "Churn = yes"'
            raise arguments.OptionError("--top ranks rows by one value that the query names", hint)
        (name,) = self.claims
        parts, indices, sizes = zip(
            *self._sheets(data, workers).map(_best, self, name, top), strict=True
        )
        sheet = joined([part.sheet for part in parts], parts[0].sheet.path)
        added = list(map(_stacked, zip(*(part.added for part in parts), strict=True)))
        best, rows = DecidedSheet(sheet, added, _said_once(parts)).best(name, top)
        firsts = np.cumsum([0, *sizes[:-1]])
        return best, np.concatenate(list(map(np.add, indices, firsts)))[rows]

    def _sheets(self, data: TableSource, workers: Workers | None) -> Partitions[Sheet]:
        """Blank rows are kept, so that the results line up with the input."""
        return open_sheets(data, workers, self.program.reading, keep_blank=True)

    def csv(
        self, data: TableSource, workers: Workers | None = None, top: int | None = None
    ) -> Iterator[tuple[bytes, list[Diagnostic]]]:
        """The output part by part, each with the warnings that are new."""
        if top is not None:
            best, _ = self._ranked(data, workers, top)
            yield best.sheet.to_csv(best.added), list(best.warnings)
            return
        new_only = _NewWarnings()
        for content, warnings in self._sheets(data, workers).map(_csv, self):
            yield content, new_only(warnings)


def _read_query(program: Program, text: str) -> tuple[str, dict[str, Literal]]:
    """The query as a pattern, and the value that it names, if any, under its column's name.

    The value of a yes/no variable may be spelt as the table's cells are.
    """
    if known := program.signatures.get(text):
        is_test = isinstance(known.name, ConcludedTest) and not known.arity
        return text, {text: Literal(Atom(known.name))} if is_test else {}
    written = parse_literal(text, "--query", blanks=True)
    signature, value = program.signatures.get(written.atom.name), written.value
    meant = None if isinstance(value, Var) or written.span == written.atom.span else truth(value)
    if signature and signature.yes_no and meant:
        text = f"{program.show(written.atom)} {written.op} {meant}"
    claim = queries.valued_pattern(program, text)
    if isinstance(value, Var) or claim.value == BLANK:
        return text, {}
    atom, values = claim.atom, program.signatures[claim.atom.name].values
    if atom.name in program.inferred and isinstance(value, str) and claim.value not in values:
        raise RuleError(unknown("value", value, written.span, values))
    tested = isinstance(atom.name, ConcludedTest)
    return text, {program.show(claim) if tested else _column_name(program, claim, value): claim}


def _column_name(program: Program, claim: Literal, spelt: Constant) -> str:
    atom = claim.atom
    return f"{program.show(atom) if atom.args else atom.name}{claim.op}{spell(spelt)}"


class _NewWarnings:
    """Lets through only the warnings that earlier parts of the table have not given."""

    def __init__(self) -> None:
        self._said: set[str] = set()
        self._kinds: Counter[tuple[str, str]] = Counter()

    def __call__(self, warnings: Iterable[Diagnostic]) -> list[Diagnostic]:
        news = [warning for warning in warnings if str(warning) not in self._said]
        self._said.update(map(str, news))
        self._kinds.update((warning.code, str(warning.span)) for warning in news)
        return [one for one in news if self._kinds[one.code, str(one.span)] <= _REPEATS]


def _said_once(parts: Iterable[DecidedSheet]) -> tuple[Diagnostic, ...]:
    new_only = _NewWarnings()
    return tuple(warning for part in parts for warning in new_only(part.warnings))


def _stacked(columns: Sequence[Column]) -> Column:
    """One column with the rows of several."""
    values: list[Constant] = []
    codes = []
    for column in columns:
        codes.append(np.where(column.codes == UNKNOWN, UNKNOWN, column.codes + len(values)))
        values += column.values
    return Column(columns[0].name, tuple(values), np.concatenate(codes))


def _best(sheet: Sheet, job: DecisionJob, name: str, top: int) -> tuple[DecidedSheet, Ids, int]:
    return *_decided(sheet, job).best(name, top), len(sheet)


def _decided(sheet: Sheet, job: DecisionJob) -> DecidedSheet:
    program, atoms = job.program, list(job.queried.values())
    names = {atom.name for atom in atoms}
    table, notes = read_for_program(program, sheet, atoms)
    evidence, warnings = columns.evidence(program, table, names, sheet.names)
    rows = TableInference(
        program, evidence, len(sheet), atoms, job.options, sheet.locate, job.cache
    )
    by_atom, kinds = (
        _thresholded(rows, job) if job.thresholds else (rows.decisions(job.claims), rows.kinds)
    )
    added = [
        column
        for name, atom in job.queried.items()
        for column in by_atom[atom].columns(name, kinds)
    ]
    if sheet.blank:
        blank = np.isin(np.arange(len(sheet)), sheet.blank)
        added = [evolve(c, codes=np.where(blank, UNKNOWN, c.codes)) for c in added]
    for column in added:
        if column.name in sheet.names:
            message = f"the table already has a column {column.name}"
            raise RuleError(
                Diagnostic("column-exists", message, Span.at(sheet.path), "rename or drop it")
            )
    return DecidedSheet(sheet, added, notes + warnings + rows.warnings)


def _thresholded(rows: TableInference, job: DecisionJob) -> tuple[dict[Atom, Decided], Ids]:
    by_atom, every = {}, np.arange(len(rows.kinds))
    for atom, verdicts in rows.answer().items():
        by_atom[atom] = Decided(len(every), {n: c for n, c in job.claims.items() if c.atom == atom})
        by_atom[atom].record(every, job.thresholds[atom].apply(verdicts))
    return by_atom, every


def _csv(sheet: Sheet, job: DecisionJob) -> tuple[bytes, tuple[Diagnostic, ...]]:
    decided = _decided(sheet, job)
    return sheet.to_csv(decided.added, header=sheet.first), decided.warnings


@frozen(eq=False, repr=False)
class Decisions(Result):
    """The table's columns, then NAME.decision, NAME.lower and NAME.upper for each queried name.

    A query that names a value, `Risk = high`, adds that value's estimate as `Risk=high`.
    `decisions["Risk.decision"]` is one column as a list, with None where nothing is known.
    """

    _parts: Sequence[DecidedSheet]
    warnings: tuple[Diagnostic, ...]
    _decisions: Mapping[str, bool]
    """The columns of decisions, and whether each is of a yes/no variable."""
    _data: Any
    _rows: Ids | slice
    """Which rows of `_data` these are."""

    def __len__(self) -> int:
        return sum(len(part.sheet) for part in self._parts)

    def __repr__(self) -> str:
        return f"<Decisions: {len(self):,} rows>"

    @property
    def names(self) -> tuple[str, ...]:
        return (*self._parts[0].sheet.names, *(column.name for column in self._parts[0].added))

    def __getitem__(self, name: str) -> list[Any]:
        if name not in self.names:
            raise KeyError(name)
        return [cell for part in self._parts for cell in self._cells(part, name)]

    def _cells(self, part: DecidedSheet, name: str, rows: slice = slice(None)) -> list[Any]:
        added = [column for column in part.added if column.name == name]
        (column,) = added or part.sheet.table(columns=[name], ignored=[name]).columns
        values: list[Any] = list(column.values)
        if self._decisions.get(name):
            values = [{TRUE: True, FALSE: False}[value] for value in values]
        return list(np.array([*values, None], object)[column.codes[rows]].tolist())

    def to_csv(self) -> str:
        """What the command line writes."""
        return b"".join(p.sheet.to_csv(p.added, header=p.sheet.first) for p in self._parts).decode()

    def to_frame(self) -> pd.DataFrame:
        """A pandas data frame. If the input was one, it keeps its index and its types."""
        import pandas as pd

        data = self._data.iloc[self._rows] if isinstance(self._data, pd.DataFrame) else None
        names = self.names[0 if data is None else len(self._parts[0].sheet.names) :]
        frame = pd.DataFrame(
            {name: self[name] for name in names}, None if data is None else data.index
        )
        figures = [c.name for c in self._parts[0].added if c.name not in self._decisions]
        frame = frame.astype(dict.fromkeys(figures, float))
        return frame if data is None else pd.concat([data, frame], axis=1)

    def parts(self) -> Iterable[Part]:
        cells = [self._cells(self._parts[0], name, slice(_SHOWN)) for name in self.names]
        rows = [["" if cell is None else cell for cell in row] for row in zip(*cells, strict=True)]
        yield Grid(self.names, rows)
        if len(self) > len(rows):
            yield Styled(f"... and {len(self) - len(rows):,} more rows", "quiet")
