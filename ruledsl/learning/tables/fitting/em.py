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
from ruledsl.arrays.ragged import joined, sums
from ruledsl.arrays.types import Floats, Ids
from ruledsl.belief.bayes.exact import elimination
from ruledsl.belief.bayes.exact.elimination import EliminationOrder, Factor, TooWide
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
        self._weights = np.bincount(labels).astype(float)
        self._blank = np.array([self._cells[atom].codes == UNKNOWN for atom in self._latent])
        self._blocks = list(self._split(np.arange(len(first))))
        self._filled: dict[Atom, list[dict[Atom, Ids]]] = {head: [] for head in families}
        self._places = [
            {head: self._fill(block, head) for head in families} for block in self._blocks
        ]

    def _split(self, rows: Ids) -> Iterator[_RowBlock]:
        """Halves the rows by their pattern of blanks until the tables are small."""
        pending, stored, limit = [rows], 0, self._limits.cells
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
            if cells > limit or (stored := stored + widest * len(rows)) > limit:
                what = "the blank cells and hidden variables can be filled in too many ways"
                advice = "leave out the rows with most blanks, or give a hidden variable a column"
                raise self._limits.refusal("cells", what, advice=advice)
            pieces = np.array_split(rows, min(len(rows), 1 + cells * len(rows) // _BLOCK_CELLS))
            yield from (_RowBlock(piece, scopes, order) for piece in pieces)

    def _fill(self, block: _RowBlock, head: Atom) -> Ids:
        """Adds the completions of a family's distinct cells in a block.

        The result [*scope, row] numbers them from 1, with 0 for values that a row's cells deny. Its
        last axis has length 1 if the rows are all alike.
        """
        codes = {atom: self._cells[atom].codes[block.rows] for atom in self.families[head]}
        first, kinds = group([column.astype(np.int32) + 1 for column in codes.values()])
        scope = [self._latent[k] for k in block.scopes[head]]
        mask = np.ones((*(len(self._cells[atom].values) for atom in scope), len(first)), np.bool_)
        for atom, values in zip(scope, np.indices(mask.shape, sparse=True), strict=False):
            mask &= (codes[atom][first] == values) | (codes[atom][first] == UNKNOWN)
        *filled, rows = mask.nonzero()
        earlier = sum(len(part[head]) for part in self._filled[head])
        known = {atom: column[first[rows]] for atom, column in codes.items()}
        self._filled[head].append(known | dict(zip(scope, filled, strict=True)))
        places: Ids = (earlier + mask.cumsum().reshape(mask.shape)) * mask
        return places.take(kinds, axis=-1) if len(first) > 1 else places

    def cells(self, head: Atom) -> dict[Atom, Column]:
        """The family's columns, with a row for each completion."""
        return {
            atom: evolve(self._cells[atom], codes=joined(part[atom] for part in self._filled[head]))
            for atom in self.families[head]
        }

    def expect(self, likelihoods: Mapping[Atom, Floats]) -> tuple[float, dict[Atom, Floats]]:
        """The log-likelihood, and each completion's expected count.

        `likelihoods` has the probability of each family's variable in each of its completions.
        """
        logs = {head: np.append(-np.inf, np.log(each)) for head, each in likelihoods.items()}
        total, counts = 0.0, {head: np.zeros(len(each)) for head, each in logs.items()}
        for (rows, scopes, order), places in zip(self._blocks, self._places, strict=True):
            factors = [Factor(scopes[head], logs[head].take(places[head])) for head in scopes]
            totals, posteriors = elimination.marginals(order, factors, set(scopes.values()) - {()})
            weights = self._weights[rows]
            total += float(np.sum(totals * weights))
            for head, scope in scopes.items():
                posterior = posteriors.get(scope, np.ones(1))
                posterior = np.broadcast_to(posterior, (*posterior.shape[:-1], len(rows)))
                alike = places[head].shape[-1] == 1
                expected = posterior @ weights if alike else posterior * weights
                counts[head] += sums(places[head].ravel(), expected.ravel(), len(counts[head]))
        return total, {head: each[1:] for head, each in counts.items()}
