"""Bit packing: a state as a row of 64-bit words, with a field for each atom that can vary."""

from __future__ import annotations

import numpy as np

from ruledsl.arrays.keys import Index, group
from ruledsl.arrays.ragged import Ragged, joined
from ruledsl.arrays.types import Ids
from ruledsl.dynamics.model import ActionModel
from ruledsl.dynamics.step import History

_BITS = 63  # of a word, whose sign stays clear


class StatePacking:
    """A row has `words` words for the present, and as many for each past state that rules read.

    A field holds a *code*: the place of the atom's value among its `values`.
    """

    def __init__(self, model: ActionModel, atom: Ids, value: Ids, fixed: Ids) -> None:
        """Each `atom` may have its `value`, or its default. The rest have their `fixed` values."""
        self._model, self._fixed = model, fixed
        atom, value = joined([atom, atom]), joined([value, model.symbols.defaults[atom]])
        rows, _ = group([atom, value])
        first, field = group([atom[rows]])
        self.atoms = atom[rows][first]
        self.values = Ragged.sized(np.bincount(field), value[rows])
        self._pairs = Index([atom[rows], value[rows]])

        widths = [(size - 1).bit_length() for size in self.values.sizes.tolist()]
        offsets, end = [], 0
        for width in widths:
            if end % _BITS + width > _BITS:
                end += -end % _BITS
            offsets.append(end)
            end += width
        self.word, self.shift = np.divmod(np.array(offsets, np.int64), _BITS)
        self.mask = (1 << np.array(widths, np.int64)) - 1
        self.words = end // _BITS + 1

        ages = range(1, model.rules.lags[-1] + 1)
        read = [model.lagged_atoms(age)[self.atoms] for age in ages]
        while read and not read[-1].any():
            read.pop()
        self._remembered = joined(self._gathered((self.mask * kept)[:, None])[0] for kept in read)
        self.width = self.words * (len(read) + 1)

    def fields(self, atoms: Ids) -> Ids:
        """The field of each of these atoms, or -1."""
        return Index([self.atoms]).find([atoms])

    def pairs(self, atom: Ids, value: Ids) -> Ids:
        """The place of each atom's value in `values.items`, or -1."""
        return self._pairs.find([atom, value])

    def placed(self, atom: Ids, value: Ids) -> tuple[Ids, Ids]:
        """For each atom, its word and the bits that its value has there."""
        pairs = self.pairs(atom, value)
        field = self.values.owners[pairs]
        return self.word[field], (pairs - self.values.starts[field]) << self.shift[field]

    def pack(self, history: History) -> Ids | None:
        """A row for each column of the history, or None if some state cannot be packed."""
        blocks, fixed = [], self._model.symbols.padded(self._fixed)
        for age in range(self.width // self.words):
            state = self._model.symbols.padded(history.ago(age))
            values = state[self.atoms]
            pairs = self.pairs(self.atoms.repeat(state.shape[1]), values.ravel())
            others = np.delete(state != fixed[:, None], self.atoms, axis=0)
            if pairs.min(initial=0) < 0 or (not age and others.any()):
                return None
            blocks.append(
                self._gathered(pairs.reshape(values.shape) - self.values.starts[:-1, None])
            )
        rows = np.hstack(blocks)
        rows[:, self.words :] &= self._remembered
        return rows

    def _gathered(self, codes: Ids) -> Ids:
        words = np.zeros((self.words, codes.shape[1]), np.int64)
        np.add.at(words, self.word, codes << self.shift[:, None])
        return np.ascontiguousarray(words.T)

    def following(self, before: Ids, now: Ids) -> Ids:
        """The rows whose present is `now`, one step after `before`.

        They forget what no rule reads, so that states are equal if their futures are.
        """
        if self.width == self.words:
            return now
        return np.hstack([now, before[:, : -self.words] & self._remembered])

    def unpack(self, rows: Ids, age: int = 0) -> Ids:
        """A column of values for each row's state of that age, or its oldest."""
        start = min(age * self.words, rows.shape[1] - self.words)
        codes = rows.T[start : start + self.words].take(self.word, axis=0)
        codes >>= self.shift[:, None]
        codes &= self.mask[:, None]
        codes += self.values.starts[:-1, None]
        values = self._model.symbols.padded(self._fixed)[:, None].repeat(len(rows), axis=1)
        values[self.atoms] = self.values.items.take(codes)
        return values

    def lagged(self, rows: Ids) -> list[Ids]:
        """The values at each lag in use."""
        return [self.unpack(rows, lag) for lag in self._model.rules.lags]
