"""The time budget of an anytime search, and whether more of it is worth spending."""

from math import isfinite
from time import monotonic

from ruledsl.diagnostics import Diagnostic, LimitError

_PATIENCE = 0.2  # the share of the time for which a search goes on, whatever its progress


class Deadline:
    def __init__(self, seconds: float) -> None:
        self.seconds, self._start = seconds, monotonic()
        self._marks: list[tuple[float, float]] = []

    @property
    def spent(self) -> float:
        return monotonic() - self._start

    @property
    def left(self) -> float:
        return self.seconds - self.spent

    def refusal(self, what: str) -> LimitError:
        message = f"{what}; the {self.seconds:g} seconds are up"
        return LimitError(Diagnostic("limit", message, hint="allow more with --seconds"))

    @property
    def patient(self) -> bool:
        """Whether it is too early to give up."""
        return self.spent < _PATIENCE * self.seconds

    def out_of_reach(self, gap: float, progress: float) -> bool:
        """Whether the gap would outlast the time, if `progress` rose as in the latest half."""
        now = self.spent
        earlier = [(then, was) for then, was in self._marks if then <= now / 2] or self._marks[:1]
        self._marks.append((now, progress))
        if not earlier or self.patient or not isfinite(gap):
            return False
        then, was = earlier[-1]
        return (progress - was) * self.left < gap * (now - then)
