"""Name mangling, for formats that allow fewer identifiers than rules do."""

import re
import unicodedata
from collections.abc import Iterable

from ruledsl.syntax import printer
from ruledsl.syntax.constants import Constant, spell


class NameMangler:
    """Gives each constant a unique legal name: its spelling, or else an ASCII approximation."""

    def __init__(self, legal: str, reserved: Iterable[str] = (), ignore_case: bool = False) -> None:
        self._legal = re.compile(legal)
        self._fold = str.lower if ignore_case else str
        self._taken = set(reserved)
        self._repeats: dict[str, int] = {}
        self.given: dict[Constant, str] = {}

    def __getitem__(self, constant: Constant) -> str:
        if constant not in self.given:
            self.given[constant] = self.unused(self._legalised(spell(constant)))
        return self.given[constant]

    def unused(self, stem: str) -> str:
        """An unused name: `stem`, numbered if need be."""
        name = stem
        while self._fold(name) in self._taken:
            self._repeats[stem] = self._repeats.get(stem, 1) + 1
            name = f"{stem}_{self._repeats[stem]}"
        self._taken.add(self._fold(name))
        return name

    def prefer(self, constants: Iterable[Constant]) -> None:
        """Assigns these names now, starting with those that need no change."""
        for constant in sorted(
            constants, key=lambda constant: not self._legal.fullmatch(spell(constant))
        ):
            self[constant]

    def notes(self) -> list[str]:
        """A line for each constant whose name was changed."""
        changed = (
            (name, constant) for constant, name in self.given.items() if name != spell(constant)
        )
        return [f"{name} stands for {printer.term(constant)}" for name, constant in changed]

    def _legalised(self, text: str) -> str:
        if self._legal.fullmatch(text):
            return text
        letters = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
        name = "_".join(re.findall("[A-Za-z0-9]+", re.sub("^-", "minus", letters)))
        return name if name[:1].isalpha() else f"n{name}"
