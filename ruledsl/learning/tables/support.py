"""A program's rules beside a table's rows: where each applies, and what each row's value got."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from attrs import evolve

from ruledsl.belief.tables.columns import holds
from ruledsl.belief.tables.rows import Rows
from ruledsl.data.cells import truth
from ruledsl.data.table import Column, Table
from ruledsl.learning.tables.columns import find_column, listed
from ruledsl.program.model import Program, Signature
from ruledsl.syntax import printer
from ruledsl.syntax.constants import FALSE, TRUE, spell
from ruledsl.syntax.diagnostics import Diagnostic, did_you_mean
from ruledsl.syntax.tree import Atom, BeliefRule, Literal, Var

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from ruledsl.belief.tables.rows import Verdicts

_PROBE = "\0applies"  # no file can hold this name


def support(
    program: Program, rule: BeliefRule, cells: Mapping[Atom, Column], size: int
) -> NDArray[np.bool_] | NDArray[np.float64]:
    """By row: whether the conditions hold, or a lower bound where they must be inferred."""
    passing = np.ones(size, np.bool_)
    for condition in rule.conditions:
        if not (isinstance(condition, Literal) and condition.atom in cells) or isinstance(
            condition.value, Var
        ):
            return _inferred_support(program, rule, cells, size)
        passing &= holds(cells[condition.atom], condition.op, condition.value)
    return passing


def _inferred_support(
    program: Program, rule: BeliefRule, cells: Mapping[Atom, Column], size: int
) -> NDArray[np.float64]:
    """Asks the interpreter, through a certain rule with the same conditions."""
    probe = Atom(_PROBE)
    probing = evolve(
        program,
        belief_rules=(
            *program.belief_rules,
            evolve(rule, probability=1, conclusion=Literal(probe)),
        ),
        signatures={**program.signatures, _PROBE: Signature(_PROBE, 0, (TRUE, FALSE), True)},
        concluded=program.concluded | {_PROBE},
    )
    verdicts = Rows(probing, cells, size, [probe], "ml").answer()[probe]
    return verdicts.lower[:, verdicts.values.index(TRUE)]


def outcomes(program: Program, table: Table, name: str) -> tuple[Column, tuple[Diagnostic, ...]]:
    """A concluded column in the rules' spelling, and a warning if it has values that they lack.

    Unlike evidence, such a value stays: it is a row that the rules get wrong.
    """
    column, signature = table.columns[find_column(table, name)], program.signatures[name]
    if signature.yes_no:
        column = evolve(column, values=tuple(truth(value) or value for value in column.values))
    strange = [v for v in column.values if signature.closed and v not in signature.values]
    if not strange:
        return column, ()
    shown = listed(map(spell, strange))
    message = f"column {printer.name(name)} holds {shown}, which the rules make impossible"
    known = [spell(value) for value in signature.values]
    hint = did_you_mean(spell(strange[0]), known, f"its values are {listed(known)}")
    return column, (Diagnostic("unseen-value", message, signature.span, hint, "warning"),)


def chances(verdicts: Verdicts, column: Column) -> NDArray[np.float64]:
    """The probability that each row's own value was given; 0 where its cell is unknown."""
    places = {value: place for place, value in enumerate(verdicts.values)}
    unnamed = places.get(None, -1)
    own = np.array([*(places.get(value, unnamed) for value in column.values), -1])[column.codes]
    return np.where(own >= 0, verdicts.shares[np.arange(len(own)), own], 0)
