"""`load` lines: tables as facts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, combinations, filterfalse

import numpy as np
from attrs import evolve, frozen

from ruledsl.arrays.keys import Index
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.data.cells import first_text, is_searchable, is_truth_word, search, truth
from ruledsl.data.table import UNKNOWN, Column, Table
from ruledsl.diagnostics import Diagnostic, RuleError, Span
from ruledsl.program.facts import variables_of
from ruledsl.program.includes import Readers
from ruledsl.program.model import FactTable, Signature
from ruledsl.program.signatures import YES_NO, arity_clash, unknown
from ruledsl.program.sorts import Sorts, sort_of
from ruledsl.syntax import printer
from ruledsl.syntax.constants import TRUE, Constant, spell
from ruledsl.syntax.tree import TOLERANCE, Atom, Fact, Literal, Load, Percept, Term, passes


def fact_tables(load: Load, readers: Readers) -> list[FactTable]:
    """The facts of a `load` line, with a table for each name."""
    table = readers.table(load)

    def refuse(column: Column, faulty: Mask, problem: str, hint: str) -> None:
        if faulty.any():
            span = readers.locate(load, table, int(faulty.argmax()))
            message = f"column {table.columns.index(column) + 1} {problem}"
            raise _row_fault(load, span, message, hint)

    for column in table.columns:
        refuse(column, column.codes == UNKNOWN, "has an unknown cell", "a fact needs all its cells")
    if load.name is None:
        return _by_relation(load, table)
    chances = _probability_column(table)
    arguments = tuple(column for column in table.columns if column is not chances)
    if chances is None:
        return [FactTable(load.name, arguments, None, load.span)]
    values = [v if passes(v, ">=", 0) and passes(v, "<=", 1) else np.nan for v in chances.values]
    probabilities = np.array(values, float)[chances.codes]
    refuse(chances, np.isnan(probabilities), "is not a probability", "write a number from 0 to 1")
    return [FactTable(load.name, arguments, probabilities, load.span)]


def _by_relation(load: Load, triples: Table) -> list[FactTable]:
    if len(triples.columns) != 3:
        message = f"load * reads three columns, and this table has {len(triples.columns)}"
        hint = "each row is a subject, a relation and an object"
        raise RuleError(Diagnostic("load", message, load.span, hint))
    subjects, relations, objects = triples.columns
    order = np.argsort(relations.codes, kind="stable")
    counts = np.bincount(relations.codes, minlength=len(relations.values))
    return [
        FactTable(spell(name), (_part(subjects, rows), _part(objects, rows)), None, load.span)
        for name, rows in zip(relations.values, np.split(order, counts.cumsum()), strict=False)
        if len(rows)
    ]


def _part(column: Column, rows: Ids) -> Column:
    """Some rows of a column, with only their own values in the dictionary."""
    used, codes = np.unique(column.codes[rows], return_inverse=True)
    return Column(column.name, tuple(map(column.values.__getitem__, used.tolist())), codes)


def objects_by_id(load: Load, readers: Readers) -> tuple[FactTable, list[Attribute]]:
    """A table with one object a row: the facts of its type, and its other columns."""
    table = readers.table(load)
    columns = {column.name: column for column in table.columns}
    listed = load.columns or [(name, name) for name in columns if name != load.key]
    for heading in (str(load.key), *(heading for heading, _ in listed)):
        if heading not in columns:
            raise RuleError(unknown("column", heading, load.span, columns))
    ids = columns[str(load.key)]
    if len(ids.values) < len(ids.codes):
        faulty = np.ones(len(ids.codes), np.bool_)
        faulty[np.unique(ids.codes, return_index=True)[1]] = False
        row = int((faulty | (ids.codes == UNKNOWN)).argmax())
        problem = "no id" if ids.codes[row] == UNKNOWN else "the id of an earlier row"
        hint = "with by, each row is one object; without it, each row is one fact"
        span = readers.locate(load, table, row)
        raise _row_fault(load, span, f"this row has {problem}", hint)
    locate = partial(readers.locate, load, table)
    attributes = [Attribute(name, load, ids, columns[heading], locate) for heading, name in listed]
    return FactTable(str(load.name), (ids,), None, load.span), attributes


@frozen(eq=False)
class Attribute:
    """A column of a table that is loaded by id. The rules' use of it settles what its cells are."""

    name: str
    load: Load
    ids: Column
    cells: Column
    locate: Callable[[int], Span]

    def facts(self, signatures: dict[str, Signature]) -> FactTable:
        """Its facts. If nothing else names the variable, it is added to `signatures`."""
        name, span, cells = self.name, self.load.span, self.cells
        if name not in signatures:
            words = all(isinstance(value, str) and is_truth_word(value) for value in cells.values)
            signatures[name] = Signature(name, 1, YES_NO if words else (), words, span)
        known = signatures[name]
        if known.arity != 1:
            clash = arity_clash(name, 1, span, known.arity, known.span)
            hint = f"a column is a variable of each row, such as {printer.name(name)}(x)"
            raise RuleError(evolve(clash, hint=hint))
        if known.closed:
            fits = truth if known.yes_no else known.value_set.__contains__
            for value in filterfalse(fits, cells.values):
                wanted = "yes or no" if known.yes_no else "a value that its var line lists"
                message = f"the cell of {printer.name(cells.name)} in this row is not {wanted}"
                hint = "correct the cell, or leave it empty"
                if known.yes_no and not any(map(truth, cells.values)):
                    atom = f"{printer.name(name)}(x)"
                    hint = f"test its value; {atom} = _ says that it has one, and {atom} != _ none"
                raise _row_fault(self.load, self._place(value), message, hint)
        table = FactTable(name, (self.ids,), None, span, cells)
        if known.yes_no:
            truths = np.array([*(truth(value) == TRUE for value in cells.values), 0], float)
            table = FactTable(name, (self.ids,), truths[cells.codes], span)
        filled = cells.codes != UNKNOWN
        return table if filled.all() else table.select(filled)

    def sorts(self) -> Sorts:
        values = self.cells.values
        examples = {sort_of(value): value for value in (*values[:1], *values[first_text(values) :])}
        return {sort: partial(self._place, value) for sort, value in examples.items()}

    def _place(self, value: Constant) -> Span:
        """The first row that has a value. Its text is left out, since it may be private."""
        span = self.locate(int((self.cells.codes == self.cells.values.index(value)).argmax()))
        return Span.at(span.path, span.line)


def attribute_facts(
    attributes: Sequence[Attribute], signatures: dict[str, Signature], faults: list[Diagnostic]
) -> list[FactTable]:
    """The facts of each column. Those that nothing else names are added to `signatures`."""
    used = {attribute.name for attribute in attributes if attribute.name in signatures}
    tables = []
    for attribute in attributes:
        try:
            tables.append(attribute.facts(signatures))
        except RuleError as error:
            faults += error.diagnostics
    if not faults:
        faults += _column_clashes(attributes, tables, used)
    return tables


def _row_fault(load: Load, row: Span, message: str, hint: str) -> RuleError:
    return RuleError(Diagnostic("load", message, row, hint, related=((load.span, "loaded here"),)))


def _probability_column(table: Table) -> Column | None:
    return next((c for c in table.columns if c.name.casefold() == "probability"), None)


def with_objects(named: Iterable[Constant], tables: Iterable[FactTable]) -> tuple[Constant, ...]:
    """The named objects and the tables', without repeats. The longest column's come last."""
    columns = (column.values for table in tables for column in table.arguments)
    *others, longest = sorted(columns, key=len) or [()]
    known = dict.fromkeys(chain(named, *others))
    few = 4 * len(known) < len(longest) and is_searchable(longest)
    if few and (search(longest, list(known)) < 0).all():
        return (*known, *longest)
    return (*known, *filterfalse(known.__contains__, longest))


def _column_clashes(
    attributes: Sequence[Attribute], tables: Sequence[FactTable], used: Container[str]
) -> Iterator[Diagnostic]:
    """A fault for each two `load ... by` lines whose tables disagree on an id's cells.

    `tables` has the facts of each attribute, and `used` the names that the rule files mention.
    """
    by_name: dict[str, list[tuple[Load, FactTable]]] = defaultdict(list)
    for attribute, table in zip(attributes, tables, strict=True):
        by_name[attribute.name].append((attribute.load, table))
    clashing: dict[tuple[Load, Load], list[str]] = defaultdict(list)
    for name, columns in by_name.items():
        for (first, one), (second, other) in combinations(columns, 2):
            if _disagreement([one, other]):
                clashing[first, second].append(name)
    for (first, second), names in clashing.items():
        shown = ", ".join(map(printer.name, names))
        message = f"two tables have the same ids, and disagree on {shown}"
        hint = "correct the cells, or list the columns to read from each: by id: debt, since"
        if first.name != second.name:
            line = _renaming(second, first, attributes, used)
            hint = "for different things, keep their columns apart, and use any new names in the"
            hint += f" rules:\n{line}"
        related = ((first.span, "the other table"),)
        yield Diagnostic("two-facts", message, second.span, hint, related=related)


def _renaming(
    load: Load, other: Load, attributes: Sequence[Attribute], used: Container[str]
) -> Load:
    """The line that reads only the `used` columns, and renames those that the other table has."""
    taken = {attribute.name for attribute in attributes if attribute.load is other}
    columns = [attribute for attribute in attributes if attribute.load is load]
    pairs = (
        (column.cells.name, f"{load.name}-{column.name}" if column.name in taken else column.name)
        for column in [column for column in columns if column.name in used] or columns
    )
    return evolve(load, columns=tuple(pairs))


def clashes(tables: Sequence[FactTable], facts: Iterable[Fact]) -> list[Diagnostic]:
    """The faults where rows, or a row and a written fact, say different things of one variable."""
    faults = []
    for name in dict.fromkeys(t.name for t in tables if t.probabilities is not None or t.values):
        same_name = [table for table in tables if table.name == name]
        if len(same_name) > 1 or not same_name[0].values:
            faults += _row_clashes(same_name)
    written = {literal.atom: fact for fact in facts for literal in fact.literals}
    for table in tables:
        for row in np.flatnonzero(_stated_rows(table, written.values())):
            args = tuple(column.values[column.codes[row]] for column in table.arguments)
            value = table.values.values[table.values.codes[row]] if table.values else TRUE
            literal = Literal(Atom(table.name, args), "=", value)
            fact = written[literal.atom]
            chance = 1.0 if table.probabilities is None else float(table.probabilities[row])
            denial = Percept(1 - chance, (literal.negated(),))
            if fact.alternatives not in ((Percept(chance, (literal,)),), (denial,)):
                message = f"two different facts speak of {literal.atom}"
                related = ((table.span, "this table has the other"),)
                faults.append(
                    Diagnostic("two-facts", message, fact.span, "keep one", related=related)
                )
    return faults


def _disagreement(tables: Sequence[FactTable]) -> list[int]:
    """Two rows, counted through the tables, that differ on one variable, if there are any."""
    shared_codes = [column.codes for column in tables[0].arguments] if len(tables) == 1 else []
    keys = Index(shared_codes).keys if shared_codes else _keys(tables, [])
    if valued := [evolve(table, arguments=(table.values,)) for table in tables if table.values]:
        said: Floats | Ids = _keys(valued, [])
    else:
        said = np.concatenate([_probabilities(table) for table in tables])
    order = np.argsort(keys, kind="stable")
    differs = (np.diff(keys[order]) == 0) & (abs(np.diff(said[order])) > TOLERANCE)
    return order[differs.argmax() :][:2].tolist() if differs.any() else []


def _row_clashes(tables: Sequence[FactTable]) -> list[Diagnostic]:
    if not (rows := _disagreement(tables)):
        return []
    starts = np.cumsum([0, *(len(_probabilities(table)) for table in tables)])
    first, second = (starts.searchsorted(rows, "right") - 1).tolist()
    span, related = tables[second].span, ((tables[first].span, "the other table"),)
    if first == second:
        row = rows[1] - starts[second] + 1
        message = f"row {row} of this table repeats a fact, with another probability"
        return [Diagnostic("two-facts", message, span, "keep one of the rows")]
    message = f"two tables disagree on {printer.name(tables[0].name)}"
    hint = "correct the rows, or load the tables under different names"
    return [Diagnostic("two-facts", message, span, hint, related=related)]


def without_rows(table: FactTable, facts: Iterable[Fact]) -> FactTable:
    """The table less the rows that the facts speak of."""
    keep = ~_stated_rows(table, facts)
    return table if keep.all() else table.select(keep)


def _probabilities(table: FactTable) -> Floats:
    if table.probabilities is not None:
        return table.probabilities
    return np.broadcast_to(1.0, len(table.arguments[0].codes))


def _stated_rows(table: FactTable, facts: Iterable[Fact]) -> Mask:
    rows = len(_probabilities(table))
    atoms = [atom.args for fact in facts for atom in variables_of(fact) if atom.name == table.name]
    if not atoms:
        return np.zeros(rows, bool)
    keys = _keys([table], atoms)
    return np.isin(keys[:rows], keys[rows:])


def _keys(tables: Sequence[FactTable], extra: Sequence[tuple[Term, ...]]) -> Ids:
    """A number for each row of the tables and each extra row, equal where the rows are."""
    columns = []
    for place in range(len(tables[0].arguments)):
        numbers: dict[Term, int] = {}
        parts = [
            np.array([numbers.setdefault(v, len(numbers)) for v in column.values], np.int64)[
                column.codes
            ]
            for column in (table.arguments[place] for table in tables)
        ]
        parts.append(
            np.array([numbers.setdefault(row[place], len(numbers)) for row in extra], np.int64)
        )
        columns.append(np.concatenate(parts))
    rows = sum(len(_probabilities(table)) for table in tables) + len(extra)
    return Index(columns).keys if columns else np.zeros(rows, np.int64)
