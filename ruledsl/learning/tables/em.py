"""The expectation step of expectation-maximisation (EM), for blank cells and hidden variables.

A variable and those that its rules read are a family. Each row is completed in every way within
each family, and variable elimination gives the completions their posterior probabilities.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from attrs import evolve

from ruledsl.arrays.keys import group
from ruledsl.arrays.ragged import joined
from ruledsl.arrays.types import Floats, Ids
from ruledsl.belief.bayes import elimination
from ruledsl.belief.bayes.elimination import EliminationOrder, Factor, TooWide
from ruledsl.data.table import UNKNOWN, Column
from ruledsl.limits import Limits
from ruledsl.syntax.tree import Atom

_BLOCK_CELLS = 1_000_000  # a block with larger tables than this is split


class _RowBlock(NamedTuple):
    """Rows that share one elimination. `scopes` has each family's variables that some row lacks."""

    rows: Ids
    scopes: dict[Atom, tuple[int, ...]]
    order: EliminationOrder


class Completions:
    """A table's distinct rows, with the blank cells of the `latent` variables filled in every way.

    `families` has the columns of each variable's family, that variable's included.
    """

    def __init__(
        self,
        cells: Mapping[Atom, Column],
        families: Mapping[Atom, Collection[Atom]],
        latent: Collection[Atom],
        limits: Limits,
    ) -> None:
        self.families, self._latent, self._limits = families, list(latent), limits
        first, labels = group([column.codes.astype(np.int32) + 1 for column in cells.values()])
        self._cells = {atom: column.select(first) for atom, column in cells.items()}
        self._weights = np.bincount(labels)
        self._blank = np.array([self._cells[atom].codes == UNKNOWN for atom in self._latent])
        self._blocks = list(self._split(np.arange(len(first))))
        self._consistent = {
            head: [self._consistent_values(block, head) for block in self._blocks]
            for head in families
        }

    def _split(self, rows: Ids) -> Iterator[_RowBlock]:
        """Halves the rows by their pattern of blanks until the tables are small."""
        pending, held, limit = [rows], 0, self._limits.cells
        while pending:
            rows = pending.pop()
            shares = self._blank[:, rows].mean(axis=1)
            sizes = {k: len(self._cells[self._latent[k]].values) for k in shares.nonzero()[0]}
            scopes = {
                head: tuple(k for k in sizes if self._latent[k] in family)
                for head, family in self.families.items()
            }
            widest = max(math.prod(sizes[k] for k in scope) for scope in scopes.values())
            mixed = ((shares > 0) & (shares < 1)).any()
            try:
                order = elimination.elimination_order(sizes, list(scopes.values()), limit)
                cells = order.cells
            except TooWide as error:
                cells = error.cells
            if mixed and (cells * len(rows) > _BLOCK_CELLS or cells > limit):
                blank = self._blank[abs(shares - 0.5).argmin(), rows]
                pending += rows[blank], rows[~blank]
                continue
            if cells > limit or (held := held + widest * len(rows)) > limit:
                what = "the blank cells and hidden variables can be filled in too many ways"
                advice = "leave out the rows with most blanks, or give a hidden variable a column"
                raise self._limits.refusal("cells", what, advice=advice)
            pieces = np.array_split(rows, min(len(rows), 1 + cells * len(rows) // _BLOCK_CELLS))
            yield from (_RowBlock(piece, scopes, order) for piece in pieces)

    def _consistent_values(self, block: _RowBlock, head: Atom) -> Ids:
        """A mask [*scope, row] of the values that agree with each row's known cells."""
        scope = block.scopes[head]
        mask = np.ones((*(block.order.sizes[k] for k in scope), len(block.rows)), np.bool_)
        for k, values in zip(scope, np.indices(mask.shape, sparse=True), strict=False):
            codes = self._cells[self._latent[k]].codes[block.rows]
            mask &= (codes == values) | (codes == UNKNOWN)
        return mask

    def cells(self, head: Atom) -> dict[Atom, Column]:
        """The family's columns, with a row for each completion."""
        codes: dict[Atom, list[Ids]] = {atom: [] for atom in self.families[head]}
        for block, mask in zip(self._blocks, self._consistent[head], strict=True):
            *values, rows = mask.nonzero()
            filled = dict(zip((self._latent[k] for k in block.scopes[head]), values, strict=True))
            for atom, parts in codes.items():
                parts.append(filled.get(atom, self._cells[atom].codes[block.rows[rows]]))
        return {atom: evolve(self._cells[atom], codes=joined(codes[atom])) for atom in codes}

    def expect(self, likelihoods: Mapping[Atom, Floats]) -> tuple[float, dict[Atom, Floats]]:
        """The log-likelihood, and each completion's expected count.

        `likelihoods` has the probability of each family's variable in each of its completions.
        """
        total, starts = 0.0, dict.fromkeys(self.families, 0)
        counts: dict[Atom, list[Floats]] = {head: [] for head in self.families}
        for number, (rows, scopes, order) in enumerate(self._blocks):
            factors = []
            for head, scope in scopes.items():
                mask, start = self._consistent[head][number], starts[head]
                starts[head] += int(np.count_nonzero(mask))
                logs = np.full(mask.shape, -np.inf)
                logs[mask] = np.log(likelihoods[head][start : starts[head]])
                factors.append(Factor(scope, logs))
            logs, posteriors = elimination.marginals(order, factors, set(scopes.values()) - {()})
            total += float(logs @ self._weights[rows])
            for head, scope in scopes.items():
                expected: Floats = self._weights[rows] * np.asarray(posteriors.get(scope, 1), float)
                counts[head].append(expected[self._consistent[head][number]])
        return total, {head: np.concatenate(parts) for head, parts in counts.items()}
