"""The trace learner's options and limits, and the reader of `--near` files."""

from __future__ import annotations

from collections.abc import Mapping

from attrs import frozen

from ruledsl.diagnostics import Diagnostic, RuleError
from ruledsl.syntax.lexer import blocks, tokens
from ruledsl.syntax.parser import parse_atom

MAX_RULES = 40
"""The searches stop at so many rules for one effect, or lines for rewards or endings."""
MAX_CONDITIONS = 6
"""One search for a conjunction adds at most so many conditions."""


@frozen
class TraceSettings:
    significance: float = 0.01
    """The chance of finding any rule in a log that has none."""
    history: int = 0
    """How many steps back a condition may look."""
    near: Mapping[str, tuple[str, ...]] | None = None
    """For a variable's name, the only other names that its rules may read."""
    match_objects: bool = False
    """Whether objects' names mean nothing from one frame to the next."""
    categorical: bool = False
    """Whether numbers are only labels."""


def parse_near(text: str, path: str) -> dict[str, tuple[str, ...]]:
    """Reads lines such as `Lamp: Switch, Fuse`."""
    near: dict[str, tuple[str, ...]] = {}
    for block in blocks(text, path):
        line = tokens(block, statement=False)
        for place, token in enumerate(line):
            expected = ("COLON",) if place == 1 else ("COMMA",) if place % 2 else ("NAME", "STRING")
            if token.type not in expected or len(line) == 1:
                hint = "write a variable, a colon and its neighbours: `Lamp: Switch, Fuse`"
                message = f"cannot read `{token.text}` here"
                raise RuleError(Diagnostic("near", message, token.span, hint))
        if line:
            name, *neighbours = (parse_atom(token.text, path).name for token in line[::2])
            near[name] = (*near.get(name, ()), *neighbours)
    return near
