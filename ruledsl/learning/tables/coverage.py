"""Rule coverage and row likelihoods: what fitting and scoring ask of the interpreter."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from attrs import evolve

from ruledsl.belief.options import ML_ONLY
from ruledsl.belief.tables.columns import holds
from ruledsl.belief.tables.rows import TableInference
from ruledsl.data.cells import truth
from ruledsl.data.table import Column, Table
from ruledsl.diagnostics import Diagnostic, RuleError, Span, did_you_mean
from ruledsl.learning.tables.columns import find_column, listed
from ruledsl.program.model import Program, Signature
from ruledsl.syntax import printer
from ruledsl.syntax.constants import FALSE, TRUE, spell
from ruledsl.syntax.tree import Atom, BeliefRule, Literal, Var

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from ruledsl.belief.tables.decisions import Verdicts

_PROBE = "\0applies"  # no file can hold this name


def support(
    program: Program, rule: BeliefRule, cells: Mapping[Atom, Column], size: int
) -> NDArray[np.bool_] | NDArray[np.float64]:
    """For each row, whether the rule's conditions hold.

    If they must be inferred from other rules, the result is a lower bound on their probability.
    """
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
    """Infers the conclusion of an added certain rule that has the same conditions."""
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
    verdicts = TableInference(probing, cells, size, [probe], ML_ONLY).answer()[probe]
    return verdicts.lower[:, verdicts.values.index(TRUE)]


def observed_column(
    program: Program, table: Table, name: str
) -> tuple[Column, tuple[Diagnostic, ...]]:
    """A concluded column, spelt as the rules spell it, and a warning about values that they lack.

    Unlike in evidence, such values are kept: they count as rows that the rules get wrong.
    """
    column, signature = table.columns[find_column(table, name)], program.signatures[name]
    if signature.yes_no:
        column = evolve(column, values=tuple(truth(value) or value for value in column.values))
    unseen = [v for v in column.values if signature.closed and v not in signature.values]
    if not unseen:
        return column, ()
    shown = listed(map(spell, unseen))
    message = f"column {printer.name(name)} holds {shown}, which the rules make impossible"
    known = [spell(value) for value in signature.values]
    hint = did_you_mean(spell(unseen[0]), known, f"its values are {listed(known)}")
    return column, (Diagnostic("unseen-value", message, signature.span, hint, "warning"),)


def likelihoods(verdicts: Verdicts, column: Column) -> NDArray[np.float64]:
    """For each row, the probability given to its observed value; 0 if its cell is unknown."""
    places = {value: place for place, value in enumerate(verdicts.values)}
    unnamed = places.get(None, -1)
    observed = np.array([*(places.get(value, unnamed) for value in column.values), -1])[
        column.codes
    ]
    return np.where(observed >= 0, verdicts.shares[np.arange(len(observed)), observed], 0)


def concluded_columns(program: Program, table: Table) -> list[str]:
    """The names of the table's columns that rules conclude. It is an error if there is none."""
    names = [column.name for column in table.columns if column.name in program.concluded]
    if names := [name for name in names if not program.signatures[name].arity]:
        return names
    plain = sorted(name for name in program.concluded if not program.signatures[name].arity)
    if plain:
        guesses = (did_you_mean(name, (column.name for column in table.columns)) for name in plain)
        hint = "; ".join([f"they conclude {listed(plain)}", *filter(None, guesses)][:2])
    elif program.action_rules:
        hint = "action rules need a trace; a table is one if --action names its column of actions"
    else:
        hint = "a column is a variable without arguments, as in `Age > 60 -0.4-> Risk = high`"
    message = "no belief rule concludes a column of this table"
    raise RuleError(Diagnostic("missing-column", message, Span.at(table.path), hint))
