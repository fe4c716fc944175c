"""The pretty-printer: nodes as text that parses back to an equal tree.

Each node of `tree` lays out its parts, and this module decides how names and values are spelt.
"""

from __future__ import annotations

import json
from collections.abc import Container, Iterable
from typing import NamedTuple, Protocol

from ruledsl.syntax.constants import Constant, instant, spell
from ruledsl.syntax.lexer import is_name, is_subtraction


def quote(text: str) -> str:
    escaped = json.dumps(text, ensure_ascii=False)
    if escaped.isprintable():
        return escaped
    return "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in escaped)


def name(text: str) -> str:
    return text if is_name(text) and text != "_" else quote(text)


def term(value: Constant) -> str:
    if not isinstance(value, str):
        return spell(value)
    return value if len(value) == 10 and instant(value) is not None else name(value)


def probability(value: float) -> str:
    return repr(float(value) + 0).removesuffix(".0").replace("e-0", "e-")  # + 0 turns -0 into 0


class Quoting(NamedTuple):
    """Which constants need quotes although they are valid names."""

    variable_names: Container[str] = ()
    """A value spelt like one of these would be taken for a reference to that variable."""
    keep_quotes: bool = True
    """Whether a value that was written in quotes keeps them."""
    scope: frozenset[str] = frozenset()
    """The names of the logical variables in scope."""

    def within(self, names: Iterable[str]) -> Quoting:
        """With more logical variables in scope."""
        return Quoting(self.variable_names, self.keep_quotes, self.scope.union(names))

    def is_shadowed(self, text: str) -> bool:
        """Whether a bare name would be read as a logical variable, or as arithmetic on one."""
        return bool(self.scope) and (text in self.scope or is_subtraction(text, self.scope))


AS_WRITTEN = Quoting()


class Printable(Protocol):
    def pieces(self, quoting: Quoting) -> list[str]:
        """The text, split at each space where a line may break."""


def show(node: Printable, names: Container[str] | None = None) -> str:
    """A node on one line.

    A value is quoted if it is among the variables' `names`; without those, if it was written so.
    """
    return " ".join(node.pieces(AS_WRITTEN if names is None else Quoting(names, False)))


def prefixed(prefix: str, pieces: list[str]) -> list[str]:
    """Puts a prefix before the first piece, with no line break allowed between them."""
    return [f"{prefix} {pieces[0]}", *pieces[1:]] if pieces else [prefix]


def choice(alternatives: Iterable[list[str]]) -> list[str]:
    """The pieces of `a | b | c`."""
    first, *others = alternatives
    return [*first, *(piece for other in others for piece in prefixed("|", other))]
