"""Arithmetic on columns, in floating point with running error analysis.

Each result carries a bound on its rounding error. Results that differ by less are equal, and a
result is stored as the short decimal within its bound, so `0.1 + 0.2` is 0.3. Columns with integers
too long for a float are worked out in fractions.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.data.numbers import NumberArray
from ruledsl.match.constants import Constants
from ruledsl.syntax.constants import WHOLE_FLOATS, Constant, date
from ruledsl.syntax.tree import ORDERINGS, Arithmetic, Clamp, Expression, Reading, Term

UNDEFINED = -1
"""In place of a constant, where an expression has no value."""

T = TypeVar("T")

_ROUNDING = 2.0**-52  # twice the relative error of one operation


class Quantities(NamedTuple):
    """A column of numbers and dates. A date's size is its days since 1970."""

    sizes: NDArray[Any]
    """Floats, or else Fractions. A row that is not `defined` has 0."""
    errors: Floats
    dated: Mask
    defined: Mask

    @property
    def is_long(self) -> bool:
        return self.sizes.dtype != object and bool(abs(self.sizes).max(initial=0) >= WHOLE_FLOATS)

    def take(self, rows: Ids) -> Quantities:
        return Quantities(self.sizes[rows], self.errors[rows], self.dated[rows], self.defined[rows])


class Evaluator:
    """Evaluates expressions over terms. `column` gives each term's constants, row by row."""

    def __init__(self, constants: Constants, column: Callable[[Term], Ids]) -> None:
        self._constants, self._column = constants, column
        self._exact = self._overflowed = False

    def holds(self, left: Expression, op: str, right: Expression) -> Mask:
        """Where a comparison holds. It does not where a side has no value."""
        first, second = self._checked(lambda: (self._value(left), self._value(right)))
        difference = first.sizes - second.sizes
        difference[abs(difference) <= first.errors + second.errors] = 0
        test = ORDERINGS.get(op, np.equal if op == "=" else np.not_equal)
        passing: Mask = test(difference, 0) & (first.dated == second.dated)
        return passing & first.defined & second.defined

    def ids(self, expression: Expression) -> Ids:
        """The expression's values as constants."""
        if isinstance(expression, Arithmetic | Clamp):
            return self._interned(self._checked(lambda: self._value(expression)))
        assert not isinstance(expression, Reading)
        return self._column(expression)

    def aggregated(self, kind: str, expression: Expression, labels: Ids, count: int) -> Ids:
        """The sum, min, max or mean for each of `count` labels, over the rows that have a value."""
        if kind in ("sum", "mean"):
            return self._interned(
                self._checked(lambda: self._total(kind, expression, labels, count))
            )
        ids = self.ids(expression)
        rows = (ids != UNDEFINED).nonzero()[0]
        order = self._constants.order(ids[rows])[ids[rows]] * (1 if kind == "max" else -1)
        best = np.full(count, -np.inf)
        np.fmax.at(best, labels[rows], order)
        rows = rows[order == best[labels[rows]]]
        extremes = np.full(count, UNDEFINED, np.int32)
        extremes[labels[rows]] = ids[rows]
        return extremes

    def _total(self, kind: str, expression: Expression, labels: Ids, count: int) -> Quantities:
        terms = self._value(expression)
        if not (numbers := terms.defined & ~terms.dated).all():
            terms, labels = terms.take(numbers), labels[numbers]
        sizes, counts = np.zeros(count, terms.sizes.dtype), np.bincount(labels, minlength=count)
        np.add.at(sizes, labels, terms.sizes)
        errors, dated = np.zeros(count), np.zeros(count, np.bool_)
        if not self._exact:
            bulk = np.bincount(labels, abs(terms.sizes), count)
            self._overflowed |= bool(bulk.max(initial=0) >= WHOLE_FLOATS)
            errors += np.bincount(labels, terms.errors, count)
            errors += (errors > 0) * counts * bulk * _ROUNDING
        totals = Quantities(
            sizes + _fraction(0) if self._exact else sizes, errors, dated, counts > 0
        )
        if kind == "sum":
            return totals
        divisors = Quantities(counts.astype(sizes.dtype), np.zeros(count), dated, counts > 0)
        return self._apply(totals, "/", divisors)

    def _checked(self, work: Callable[[], T]) -> T:
        """The work's result. If floats could not hold its integers, it is done again exactly."""
        self._exact = self._overflowed = False
        with np.errstate(all="ignore"):
            result = work()
        if self._overflowed:
            self._exact = True
            result = work()
        return result

    def _value(self, expression: Expression) -> Quantities:
        if isinstance(expression, Arithmetic):
            left, right = self._value(expression.left), self._value(expression.right)
            value = self._apply(left, expression.op, right)
        elif isinstance(expression, Clamp):
            inner = self._value(expression.expression)
            halves = 2 * inner.sizes + 1 if self._exact else 2 * (inner.sizes + inner.errors) + 1
            nearest = (halves // 2).clip(expression.low, expression.high)
            value = Quantities(nearest, 0 * inner.errors, inner.dated, inner.defined & ~inner.dated)
        else:
            value = self._read(self.ids(expression))
        self._overflowed |= value.is_long
        return value

    def _read(self, ids: Ids) -> Quantities:
        every_size, every_dated = self._constants.measures(ids)
        sizes, dated = every_size.take(ids), every_dated.take(ids)
        defined = ~np.isnan(sizes)
        sizes[~defined] = 0
        if not self._exact:
            return Quantities(sizes, _rounding(sizes), dated, defined)
        values = map(self._constants.values.__getitem__, ids.tolist())
        pairs = zip(values, sizes.tolist(), strict=True)
        fractions = [
            _fraction(value if isinstance(value, int) else str(size)) for value, size in pairs
        ]
        return Quantities(np.array(fractions, object), np.zeros(len(ids)), dated, defined)

    def _apply(self, left: Quantities, op: str, right: Quantities) -> Quantities:
        a, b, defined = left.sizes, right.sizes, left.defined & right.defined
        dated = left.dated ^ right.dated
        if op in "+-":
            defined &= ~(right.dated & (left.dated if op == "+" else ~left.dated))
            sizes = a + b if op == "+" else a - b
        else:
            defined &= ~left.dated & ~right.dated
            if op == "/":
                defined &= abs(b) > right.errors
                b = np.where(defined, b, 1)
            sizes = a * b if op == "*" else a / b
        sizes[~defined] = 0
        if self._exact:
            return Quantities(sizes + _fraction(0), left.errors, dated, defined)
        if op in "+-":
            errors = left.errors + right.errors
        elif op == "*":
            errors = left.errors * abs(b) + right.errors * abs(a)
        else:
            errors = (left.errors + right.errors * abs(sizes)) / abs(b)
        return Quantities(sizes, errors + _rounding(sizes), dated, defined)

    def _interned(self, quantities: Quantities) -> Ids:
        sizes = quantities.sizes if self._exact else _shortest(quantities.sizes, quantities.errors)
        ids = np.full(len(sizes), UNDEFINED, np.int32)
        for dated in (False, True):
            rows = quantities.defined & (quantities.dated == dated)
            distinct, places = np.unique(sizes[rows], return_inverse=True)
            if dated:
                dates = map(date, distinct.tolist())
                numbers = np.array(
                    [self._constants.id(d) if d else UNDEFINED for d in dates], np.int32
                )
            else:
                numbers = self._constants.ids(_numbers(distinct))
            ids[rows] = numbers[places]
        return ids


def _rounding(sizes: Floats) -> Floats:
    """The error in storing each as a float, which is none for an integer."""
    errors: Floats = np.rint(sizes)
    np.multiply(errors != sizes, _ROUNDING, out=errors)
    errors *= sizes
    return np.abs(errors, out=errors)


def _shortest(sizes: Floats, errors: Floats) -> Floats:
    """Each size rounded to the decimals that its error leaves sure, if that is within the error."""
    with np.errstate(all="ignore"):
        scales = 10.0 ** np.floor(-np.log10(8 * errors)).clip(0, 22)
        rounded = np.rint(sizes * scales) / scales
    return np.where((errors > 0) & (abs(rounded - sizes) <= errors), rounded, sizes)


def _numbers(sizes: NDArray[Any]) -> Sequence[Constant]:
    if sizes.dtype != object:
        return NumberArray(sizes)
    return [int(s) if s % 1 == 0 or abs(s) >= WHOLE_FLOATS else float(s) for s in sizes]


def _fraction(value: int | str) -> Any:
    from fractions import Fraction  # few programs need it

    return Fraction(value)
