"""The base class of results, which renders their parts as text, HTML or a data frame."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from attrs import frozen

if TYPE_CHECKING:
    import pandas as pd

    from ruledsl.display.parts import Part, Reason


class Result:
    """A subclass defines `parts`, and gets every rendering from them."""

    __slots__ = ()

    def parts(self) -> Iterable[Part]:
        return ()

    def text(self, styled: bool = False) -> Iterator[str]:
        """Pieces of whole lines; `styled` adds colours and bars for a terminal."""
        from ruledsl.display.text import draw

        return draw(self.parts(), styled)

    def to_frame(self) -> pd.DataFrame:
        """The result's first table as a pandas data frame."""
        from ruledsl.display.frames import frame

        return frame(self.parts())

    def __str__(self) -> str:
        return "".join(self.text()).rstrip("\n")

    def _repr_html_(self) -> str:
        from ruledsl.display import html
        from ruledsl.display.parts import Styled

        # A notebook has no other place for what the command line shows on standard error.
        notes = (Styled(str(one), "warning") for one in getattr(self, "warnings", ()))
        return html.draw([*notes, *self.parts()])

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


@frozen
class Explanation(Result):
    """Trees of reasons for a belief or a state, or for its absence."""

    reasons: tuple[Reason, ...]

    def parts(self) -> Iterable[Part]:
        return self.reasons
