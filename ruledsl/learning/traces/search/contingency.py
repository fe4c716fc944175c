"""Contingency tables of one effect's examples, by partition refinement on bitsets."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ruledsl.arrays.types import Floats, Ids
from ruledsl.learning.traces.search.examples import EffectExamples, ExampleCover


class _Cell(NamedTuple):
    bits: int
    hits: int
    """The examples in which the effect happened."""
    size: int


class ContingencyTable(NamedTuple):
    """The examples in cells, within which each of some rules has equally many instances."""

    examples: EffectExamples
    cells: Sequence[_Cell]
    instances: Mapping[ExampleCover, Ids]
    """For each rule, by cell."""

    @staticmethod
    def of(examples: EffectExamples) -> ContingencyTable:
        whole = _Cell((1 << examples.size) - 1, examples.happened_bits.bit_count(), examples.size)
        return ContingencyTable(examples, [whole], {})

    def split_by(self, covers: Iterable[ExampleCover]) -> ContingencyTable:
        table = self
        for cover in covers:
            table = table if cover in table.instances else table._split(cover)
        return table

    def _split(self, cover: ExampleCover) -> ContingencyTable:
        cells, numbers, parents = list(self.cells), [0] * len(self.cells), list[int]()
        for place, (bits, hits, size) in enumerate(self.cells):
            if not (covered := bits & cover.bits):
                continue
            for number, level in cover.by_instances:
                inside = covered & level if len(cover.by_instances) > 1 else covered
                if inside == bits:
                    numbers[place] = number
                    break
                if inside:
                    changes = (inside & self.examples.happened_bits).bit_count() if hits else 0
                    cells.append(part := _Cell(inside, changes, inside.bit_count()))
                    numbers.append(number)
                    parents.append(place)
                    bits, hits, size = bits ^ inside, hits - part.hits, size - part.size
            cells[place] = _Cell(bits, hits, size)
        origins = np.array([*range(len(self.cells)), *parents])
        instances = {rule: old[origins] for rule, old in self.instances.items()}
        return ContingencyTable(self.examples, cells, instances | {cover: np.array(numbers)})

    def counts(
        self, covers: Sequence[ExampleCover], silenced: Iterable[tuple[int, int]]
    ) -> tuple[Floats, Floats, Floats]:
        """By cell: each rule's active instances, the changes, and the examples.

        A last cell has the unlisted examples, to which only the first rule applies.
        """
        instances = np.zeros((len(covers), len(self.cells) + 1))
        instances[:, :-1] = [self.instances[cover] for cover in covers]
        instances[0, -1] = 1
        idle = instances == 0
        for specific, general in silenced:
            instances[general] *= idle[specific]
        counts = [*(cell[1:] for cell in self.cells), self.examples.unlisted]
        hits, sizes = np.array(counts, np.float64).T
        return instances.T, hits, sizes
