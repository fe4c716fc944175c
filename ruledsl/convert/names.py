"""Names for a format that allows fewer than rules do."""

import re
import unicodedata
from collections.abc import Iterable

from ruledsl.syntax import printer
from ruledsl.syntax.constants import Constant, spell


class Names:
    """Gives each thing its own name: the one that it has, or else a close one in ASCII."""

    def __init__(self, legal: str, reserved: Iterable[str] = (), ignore_case: bool = False) -> None:
        self._legal = re.compile(legal)
        self._fold = str.lower if ignore_case else str
        self._taken = set(reserved)
        self._repeats: dict[str, int] = {}
        self.given: dict[Constant, str] = {}

    def __getitem__(self, thing: Constant) -> str:
        if thing not in self.given:
            self.given[thing] = self.spare(self._close(spell(thing)))
        return self.given[thing]

    def spare(self, stem: str) -> str:
        """A name that nothing has yet: `stem`, numbered if need be."""
        name = stem
        while self._fold(name) in self._taken:
            self._repeats[stem] = self._repeats.get(stem, 1) + 1
            name = f"{stem}_{self._repeats[stem]}"
        self._taken.add(self._fold(name))
        return name

    def prefer(self, things: Iterable[Constant]) -> None:
        """Names these now, starting with those that can keep their names."""
        for thing in sorted(things, key=lambda thing: not self._legal.fullmatch(spell(thing))):
            self[thing]

    def notes(self) -> list[str]:
        """A line for each thing whose name has changed."""
        changed = ((name, thing) for thing, name in self.given.items() if name != spell(thing))
        return [f"{name} stands for {printer.term(thing)}" for name, thing in changed]

    def _close(self, text: str) -> str:
        if self._legal.fullmatch(text):
            return text
        letters = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
        name = "_".join(re.findall("[A-Za-z0-9]+", re.sub("^-", "minus", letters)))
        return name if name[:1].isalpha() else f"n{name}"
