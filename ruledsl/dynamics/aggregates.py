"""Sums, minima, maxima and means over uncertain bindings, as a monoid of partial aggregates.

Decision diagrams fold them two at a time, so they are exact fractions and independent of the order.
"""

from __future__ import annotations

from collections.abc import Iterable
from fractions import Fraction
from functools import reduce

from ruledsl.diagnostics import Span
from ruledsl.dynamics.symbols import NO_VALUE
from ruledsl.limits import Limits
from ruledsl.match.constants import Constants
from ruledsl.syntax.constants import instant

NOTHING = 0
"""The aggregate of no values."""


class Partials:
    """Numbers the partial aggregates of one kind.

    Each is a size, and a count (for a mean) or the constant of that size (for a min or max).
    """

    def __init__(self, kind: str, constants: Constants) -> None:
        self._kind, self._constants = kind, constants
        self._parts = [(Fraction(), 0)]
        self._numbers = {self._parts[NOTHING]: NOTHING}

    def of(self, constant: int) -> int:
        """The aggregate of one value."""
        value, extreme = self._constants.values[constant], self._kind in ("min", "max")
        size = value if not isinstance(value, str) else instant(value) if extreme else None
        if size is None:
            return NOTHING
        return self._number(Fraction(str(size)), constant if extreme else int(self._kind == "mean"))

    def add(self, a: int, b: int) -> int | None:
        """An operation for `Diagrams.apply`: None unless both are leaves, or one is NOTHING."""
        if NOTHING in (a, b):
            return a or b
        return self._join(a, b) if min(a, b) > 0 else None

    def value(self, partial: int) -> int:
        size, extra = self._parts[partial]
        if self._kind != "sum" and partial == NOTHING:
            return NO_VALUE
        if self._kind in ("min", "max"):
            return extra
        size /= extra or 1
        return self._constants.id(int(size) if size.denominator == 1 else float(size))

    def of_all(self, constants: Iterable[int]) -> int:
        return self.value(reduce(self._join, map(self.of, constants), NOTHING))

    def possible(self, bindings: Iterable[Iterable[int]], limits: Limits, span: Span) -> set[int]:
        """The values that may result if each binding adds one of its constants, or none."""
        reached = {NOTHING}
        for constants in bindings:
            reached |= {self._join(a, b) for b in set(map(self.of, constants)) for a in reached}
            if len(reached) > limits.states:
                what = f"this {self._kind} may have over {len(reached):,} values"
                raise limits.refusal("states", what, span, "compare it with a number directly")
        return set(map(self.value, reached)) - {NO_VALUE}

    def _join(self, a: int, b: int) -> int:
        if NOTHING in (a, b):
            return a or b
        if self._kind in ("min", "max"):
            return (min if self._kind == "min" else max)(a, b, key=self._parts.__getitem__)
        (first, count), (second, more) = self._parts[a], self._parts[b]
        return self._number(first + second, count + more)

    def _number(self, size: Fraction, extra: int) -> int:
        number = self._numbers.setdefault((size, extra), len(self._parts))
        if number == len(self._parts):
            self._parts.append((size, extra))
        return number
