"""The BIF parser: a Bayesian network's text becomes checked conditional probability tables."""

from __future__ import annotations

import math
import unicodedata
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

import numpy as np
from attrs import frozen
from lark import Token, Tree

from ruledsl.arrays.types import Floats
from ruledsl.convert.errors import fault
from ruledsl.convert.parsing import parse, span_of
from ruledsl.diagnostics import NOWHERE, Block, Diagnostic, Span, did_you_mean
from ruledsl.limits import Limits
from ruledsl.syntax.constants import Constant, constant, spell
from ruledsl.syntax.tree import (
    TOLERANCE,
)


@frozen(eq=False)
class BifVariable:
    name: str
    values: tuple[Constant, ...]
    span: Span = NOWHERE


@frozen(eq=False)
class BifTable:
    """A conditional probability table.

    `rows` has a column for each of the child's values, and a row for each combination of the
    parents' values, with the last parent changing fastest.
    """

    child: BifVariable
    parents: tuple[BifVariable, ...]
    rows: Floats
    span: Span = NOWHERE


_TERMINALS = {
    "WORD": "a name",
    "STRING": "a name",
    "SIZE": "the number of values",
    "NUMBERS": "a probability",
    "_PROPERTY": "`property`",
}
_SYNTAX_HINT = (
    "BIF has `variable A { type discrete [2] { a, b }; }` and `probability (A) { table ...; }`"
)

ROUNDING = 0.005
"""How far each entry of a row may be off: it may have been rounded to two decimals."""
MAX_ROUNDING = 0.05
"""How far the sum of a row may be off, however long the row."""
NOTICEABLE = 1e-4
"""A sum that is further off than this gets a warning."""


class _BifName(NamedTuple):
    text: str
    span: Span


def read(file: Block, limits: Limits) -> tuple[list[BifTable], list[Diagnostic]]:
    """The checked CPTs, in the order of the variables, and the warnings."""
    reader = _BifReader(file, limits)
    tree = parse("bif.lark", file, _TERMINALS, _SYNTAX_HINT)
    for block in tree.children:
        if isinstance(block, Tree) and block.data == "variable":
            reader.declare(*block.children)
    for block in tree.children:
        if isinstance(block, Tree) and block.data == "probability":
            reader.tabulate(*block.children)
    return reader.network(), reader.warnings


class _BifReader:
    def __init__(self, file: Block, limits: Limits) -> None:
        self.file, self.limits = file, limits
        self.variables: dict[str, BifVariable] = {}
        self.cpts: dict[BifVariable, BifTable] = {}
        self.warnings: list[Diagnostic] = []

    def name(self, *words: Token) -> _BifName:
        text = " ".join(word.strip('"') for word in words)
        span = span_of(words[0], self.file)._replace(end=words[-1].end_pos or 0)
        return _BifName(unicodedata.normalize("NFC", text), span)

    def names(self, listed: Tree[Any], single: bool = False) -> list[_BifName]:
        groups: list[Any] = listed.children
        if len(groups) == 1 and not single:
            return [self.name(word) for word in groups[0].children]
        return [self.name(*group.children) for group in groups]

    def declare(self, word: Any, size: Any, listed: Any) -> None:
        name, names = self.name(word), self.names(listed, single=int(size) == 1)
        if name.text in self.variables:
            raise fault("bif", f"{name.text} is declared twice", name.span, "remove one block")
        if len(names) != int(size):
            message = f"{name.text} is said to have {size} values, but {len(names)} are listed"
            raise fault("bif", message, span_of(size, self.file), "put commas between the values")
        values = {}
        for text, span in names:
            if constant(text) in values:
                message = f"{name.text} has the value {spell(constant(text))} twice"
                raise fault("bif", message, span, "rename one; 1 and 1.0 are one value")
            values[constant(text)] = span
        self.variables[name.text] = BifVariable(name.text, tuple(values), name.span)

    def variable(self, name: _BifName) -> BifVariable:
        if name.text not in self.variables:
            hint = did_you_mean(name.text, self.variables, "add a `variable` block for it")
            raise fault("bif", f"{name.text} is not declared", name.span, hint)
        return self.variables[name.text]

    def tabulate(self, word: Any, listed: Any, *entries: Any) -> None:
        name = self.name(word)
        child = self.variable(name)
        parents = tuple(map(self.variable, self.names(listed))) if listed else ()
        if child in self.cpts:
            raise fault("bif", f"{child.name} has two tables", name.span, "remove one")
        if len(set(parents)) < len(parents):
            raise fault("bif", f"{child.name} has a parent twice", name.span, "list each once")
        height = math.prod(len(parent.values) for parent in parents)
        if height * len(child.values) > self.limits.entries:
            raise self.limits.refusal("entries", f"{child.name}'s table is too large", name.span)
        cpt = BifTable(child, parents, np.full((height, len(child.values)), np.nan), name.span)
        for entry in sorted(entries, key=lambda entry: entry.data == "default"):
            self.enter(cpt, entry)
        if len(missing := np.flatnonzero(np.isnan(cpt.rows[:, 0]))):
            message = f"{child.name} has no probabilities{_given(parents, missing[0])}"
            raise fault("bif", message, name.span, "give every row, or a `default` row")
        self.rescale(cpt)
        self.cpts[child] = cpt

    def enter(self, cpt: BifTable, entry: Tree[Any]) -> None:
        parts: list[Any] = entry.children
        rows = cpt.rows
        if entry.data == "default":
            rows[np.isnan(rows[:, 0])] = self.numbers(parts, rows.shape[1])
            return
        if entry.data == "row":
            first = self.index(cpt, parts[0])
            rows, parts = rows[first : first + 1], parts[1:]
        if not np.isnan(rows[:, 0]).all():
            message = f"a row of {cpt.child.name}'s table is given twice"
            raise fault("bif", message, span_of(parts[0], self.file), "remove one")
        # In a `table` entry the variable's own value changes slowest.
        rows.T[:] = self.numbers(parts, rows.size).reshape(rows.T.shape)

    def index(self, cpt: BifTable, listed: Tree[Any]) -> int:
        names = self.names(listed, single=len(cpt.parents) == 1)
        if len(names) != len(cpt.parents):
            message = f"expected {len(cpt.parents)} parents' values, found {len(names)}"
            raise fault("bif", message, names[0].span, "give one value for each parent")
        index = 0
        for parent, (text, span) in zip(cpt.parents, names, strict=True):
            if (value := constant(text)) not in parent.values:
                known = list(map(spell, parent.values))
                hint = did_you_mean(text, known, f"its values are {', '.join(known)}")
                raise fault("bif", f"{text} is not a value of {parent.name}", span, hint)
            index = index * len(parent.values) + parent.values.index(value)
        return index

    def numbers(self, runs: list[Token], count: int) -> Floats:
        span = span_of(runs[0], self.file)
        words = " ".join(runs).replace(",", " ").split()
        if len(words) != count:
            message = f"expected {count} probabilities, found {len(words)}"
            raise fault("bif", message, span, "give one for each value, written like 0.25")
        try:
            numbers = list(map(float, words))
        except ValueError:
            raise fault("bif", "expected numbers", span, "write them like 0.25") from None
        if min(numbers) < 0 or max(numbers) > 1 + NOTICEABLE:
            raise fault("bif", "a probability is from 0 to 1", span, "write 25% as 0.25")
        return np.array(numbers)

    def rescale(self, cpt: BifTable) -> None:
        """Makes rounded rows sum to 1."""
        sums = cpt.rows.sum(axis=1)
        errors = abs(sums - 1)
        worst = int(errors.argmax())
        given = _given(cpt.parents, worst)
        message = f"the probabilities of {cpt.child.name}{given} sum to {sums[worst]:.6g}"
        if errors[worst] > min(ROUNDING * cpt.rows.shape[1], MAX_ROUNDING) + TOLERANCE:
            raise fault("bif", message, cpt.span, "each row must sum to 1, up to rounding")
        if errors[worst] > NOTICEABLE:
            hint = "rounded rows are scaled to sum to 1"
            self.warnings.append(Diagnostic("rounded", message, cpt.span, hint, "warning"))
        rounded = errors > 1e-12
        cpt.rows[rounded] /= sums[rounded, None]

    def network(self) -> list[BifTable]:
        if not self.variables:
            raise fault("bif", "the file declares no variable", Span(self.file, 0, 0), _SYNTAX_HINT)
        for variable in self.variables.values():
            if variable not in self.cpts:
                hint = f"add `probability ({variable.name}) {{ table ...; }}`"
                raise fault("bif", f"{variable.name} has no table", variable.span, hint)
        try:
            TopologicalSorter({f.child: f.parents for f in self.cpts.values()}).prepare()
        except CycleError as error:
            cycle = error.args[1]
            message = "the arcs form a cycle: " + " -> ".join(variable.name for variable in cycle)
            hint = "a Bayesian network has none; remove one of these arcs"
            raise fault("bif", message, self.cpts[cycle[0]].span, hint) from None
        return [self.cpts[variable] for variable in self.variables.values()]


def _given(parents: tuple[BifVariable, ...], row: int) -> str:
    settings = []
    for parent in reversed(parents):
        row, index = divmod(row, len(parent.values))
        settings.append(f"{parent.name} = {spell(parent.values[index])}")
    return " given " + ", ".join(reversed(settings)) if settings else ""
