"""`load` lines: tables as facts."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
from attrs import evolve

from ruledsl.arrays.keys import Index
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.data.table import UNKNOWN, Column, Table
from ruledsl.diagnostics import Diagnostic, RuleError
from ruledsl.program.facts import variables_of
from ruledsl.program.includes import Readers
from ruledsl.program.model import FactTable
from ruledsl.syntax.constants import spell
from ruledsl.syntax.tree import TOLERANCE, Atom, Fact, Literal, Load, Percept, Term, passes


def fact_tables(load: Load, readers: Readers) -> list[FactTable]:
    """The facts of a `load` line, with a table for each name."""
    table = readers.table(load)

    def refuse(column: Column, faulty: Mask, problem: str, hint: str) -> None:
        if faulty.any():
            span = readers.locate(table, int(faulty.argmax()))
            message = f"column {table.columns.index(column) + 1} {problem}"
            raise RuleError(
                Diagnostic("load", message, span, hint, related=((load.span, "loaded here"),))
            )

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


def _probability_column(table: Table) -> Column | None:
    return next((c for c in table.columns if c.name.casefold() == "probability"), None)


def clashes(tables: Sequence[FactTable], facts: Iterable[Fact]) -> list[Diagnostic]:
    """The faults where rows, or a row and a written fact, give one variable two probabilities."""
    faults = []
    for name in dict.fromkeys(t.name for t in tables if t.probabilities is not None):
        same_name = [table for table in tables if table.name == name]
        keys, chances = (
            _keys(same_name, []),
            np.concatenate([_probabilities(table) for table in same_name]),
        )
        order = np.argsort(keys, kind="stable")
        differs = (np.diff(keys[order]) == 0) & (abs(np.diff(chances[order])) > TOLERANCE)
        if differs.any():
            repeat = int(order[differs.argmax() + 1])
            for table in same_name:
                if 0 <= repeat < len(_probabilities(table)):
                    message = (
                        f"row {repeat + 1} of this table repeats a fact, with another probability"
                    )
                    faults.append(
                        Diagnostic("two-facts", message, table.span, "keep one of the rows")
                    )
                repeat -= len(_probabilities(table))
    written = {literal.atom: fact for fact in facts for literal in fact.literals}
    for table in tables:
        for row in np.flatnonzero(_stated_rows(table, written.values())):
            args = tuple(column.values[column.codes[row]] for column in table.arguments)
            literal = Literal(Atom(table.name, args))
            fact = written[literal.atom]
            chance = 1.0 if table.probabilities is None else float(table.probabilities[row])
            if fact != Fact((Percept(chance, (literal,)),)):
                message = f"two different facts speak of {literal}"
                related = ((table.span, "this table has the other"),)
                faults.append(
                    Diagnostic("two-facts", message, fact.span, "keep one", related=related)
                )
    return faults


def without_rows(table: FactTable, facts: Iterable[Fact]) -> FactTable:
    """The table less the rows that the facts speak of."""
    keep = ~_stated_rows(table, facts)
    if keep.all():
        return table
    arguments = tuple(evolve(column, codes=column.codes[keep]) for column in table.arguments)
    chances = None if table.probabilities is None else table.probabilities[keep]
    return evolve(table, arguments=arguments, probabilities=chances)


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
