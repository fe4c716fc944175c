"""Rounding learned probabilities and thresholds to numbers that are short to write."""

import math
from collections.abc import Sequence
from decimal import Context, Decimal, localcontext

from ruledsl.syntax.constants import Constant, constant, spell

DECIMALS = 4


def rounded(probability: float, decimals: int = DECIMALS) -> float:
    """Rounds to `decimals`, or to more near 0 and 1, so that it never becomes certain."""
    return round(float(probability), _places(probability, decimals))


def rounded_together(probabilities: Sequence[float], decimals: int = DECIMALS) -> list[float]:
    """Rounds the probabilities of exclusive outcomes. The largest absorbs the rounding error.

    The results never sum to more than 1, and sum to 1 if the probabilities did.
    """
    shares = [rounded(probability, decimals) for probability in probabilities]
    if math.fsum(shares) > 1 or math.isclose(math.fsum(probabilities), 1):
        largest = shares.index(max(shares))
        shares[largest] = round(shares[largest] + 1 - math.fsum(shares), 12)
    return shares


def nudged(probability: float, steps: int) -> float:
    """A rounded probability, moved by `steps` units of its last decimal."""
    return round(probability + steps * 10.0 ** -_places(probability, DECIMALS), 15)


def decisive(rates: list[float], first: int) -> list[float]:
    """Rounded base rates, with any tie broken for the class `first`."""
    while rivals := [c for c, rate in enumerate(rates) if c != first and rate >= rates[first]]:
        step = nudged(rates[first], 1) - rates[first]
        rates[first], rates[rivals[0]] = (
            round(x, 15) for x in (rates[first] + step, rates[rivals[0]] - step)
        )
    return rates


def _places(probability: float, decimals: int) -> int:
    """Enough decimals for two significant digits of the distance to 0 or 1."""
    distance = min(probability, 1 - probability)
    return max(decimals, 1 - math.floor(math.log10(distance))) if distance > 0 else 0


def short_date(below: str, above: str) -> str:
    """The start of the longest period, a year, month, day or hour, in (below, above]."""
    starts = (f"{above[:4]}-01-01", f"{above[:7]}-01", above[:10], f"{above[:13]}:00:00", above)
    return next(start for start in starts if below < start <= above)


def short_number(below: Constant, above: Constant) -> Constant:
    """The number with the fewest digits in the interval (below, above], near its middle."""
    low, high = Decimal(spell(below)), Decimal(spell(above))
    place = max(low.adjusted(), high.adjusted()) + 1
    finest = min(int(low.as_tuple().exponent), int(high.as_tuple().exponent))
    with localcontext(Context(prec=place - finest + 3)):
        middle = (low + high) / 2
        for exponent in range(place, finest - 1, -1):
            step = Decimal(1).scaleb(exponent)
            nearest = middle.quantize(step)
            for number in (nearest, nearest + step):
                value = constant(f"{number + 0:f}")
                if low < Decimal(spell(value)) <= high:
                    return value
    return above
