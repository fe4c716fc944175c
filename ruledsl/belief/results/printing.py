"""Listed propositions as text, dictionary-encoded so that each distinct piece is spelt once."""

from __future__ import annotations

import json
from collections.abc import Callable, Container, Sequence
from typing import Any

import numpy as np

from ruledsl.arrays.keys import distinct, factorise, group
from ruledsl.arrays.lines import LinePiece
from ruledsl.arrays.types import Floats, Ids
from ruledsl.belief.ground.propositions import AtomKey
from ruledsl.belief.results.listing import ListedBeliefs
from ruledsl.diagnostics import width
from ruledsl.match.constants import TRUE_ID, Constants
from ruledsl.syntax import printer
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import Atom, ConcludedTest, Literal

_SAMPLED = 16  # one figure in this many shows whether many are distinct


def widths(piece: LinePiece) -> Ids:
    """The columns that the piece takes up on each line."""
    texts = piece.texts.tolist()
    measure = len if "".join(texts).isascii() else width
    return np.fromiter(map(measure, texts), np.int32, len(texts))[piece.codes]


def propositions(
    section: ListedBeliefs, keys: Sequence[AtomKey], constants: Constants, names: Container[str]
) -> list[LinePiece]:
    """The section's propositions. A value spelt like one of the `names` keeps its quotes."""
    known, pieces = constants.values, []
    name, test = _spelt(section.name or "")
    if section.name is None:
        pieces.append(LinePiece.of(section.variables, lambda variable: atom_text(keys[variable])))
    elif not section.arguments:
        text = name + test if section.name in names else section.name
        pieces.append(LinePiece.of(np.zeros(len(section), int), lambda _: text))
    for place, column in enumerate(section.arguments):
        before = ", " if place else name + "("
        after = f"){test}" * (place + 1 == len(section.arguments))
        pieces.append(LinePiece.of(column, _between(before, after, known)))
    if (section.values != TRUE_ID).any():

        def value(number: int) -> str:
            literal = printer.show(Literal(Atom("V"), "=", known[number]), names)
            return " = false" if literal == "~V" else literal.removeprefix("V")

        pieces.append(LinePiece.of(section.values, value))
    return pieces


def arity(section: ListedBeliefs, keys: Sequence[AtomKey]) -> int:
    """The most arguments that a proposition of the section has."""
    if section.name is not None:
        return len(section.arguments)
    return max(len(keys[variable][1]) for variable in section.variables.tolist())


def parts(
    section: ListedBeliefs,
    keys: Sequence[AtomKey],
    constants: Constants,
    count: int,
    cell: Callable[[Constant | None], Any],
) -> list[LinePiece]:
    """The `cell` of each name, of `count` arguments (None past the last), and of each value."""

    def coded(column: Ids) -> LinePiece:
        return LinePiece.of(column, lambda number: cell(constants.values[number]))

    def fixed(part: Constant | None) -> LinePiece:
        return LinePiece.of(np.broadcast_to(0, len(section)), lambda _: cell(part))

    def of_key(place: int) -> LinePiece:
        return LinePiece.of(
            section.variables, lambda v: cell((keys[v][0], *keys[v][1], *[None] * count)[place])
        )

    if section.name is None:
        return [*map(of_key, range(count + 1)), coded(section.values)]
    missing = [fixed(None)] * (count - len(section.arguments))
    return [fixed(section.name), *map(coded, section.arguments), *missing, coded(section.values)]


def csv_quoted(pieces: Sequence[LinePiece]) -> list[LinePiece]:
    """The pieces of a proposition as one CSV field. It starts with a name, so is no formula."""
    if not any(mark in "".join(piece.texts.tolist()) for piece in pieces for mark in ',"'):
        return list(pieces)
    quote = LinePiece.of(np.broadcast_to(0, len(pieces[0].codes)), lambda _: '"')
    return [
        quote,
        *(piece.changed(lambda text: text.replace('"', '""')) for piece in pieces),
        quote,
    ]


def _between(before: str, after: str, known: Sequence[Any]) -> Callable[[int], str]:
    return lambda number: f"{before}{printer.term(known[number])}{after}"


def atom_text(key: AtomKey) -> str:
    (name, test), arguments = _spelt(key[0]), ", ".join(map(printer.term, key[1]))
    return f"{name}({arguments}){test}" if arguments else name + test


def _spelt(name: str) -> tuple[str, str]:
    """What stands before an atom's arguments, and after them."""
    if isinstance(name, ConcludedTest):
        return printer.name(name.measured), name.removeprefix(name.measured)
    return printer.name(name), ""


def escaped(text: str) -> str:
    """The text as it stands inside a JSON string."""
    return json.dumps(text, ensure_ascii=False)[1:-1] if '"' in text else text


def endings(columns: Sequence[Ids], spell: Callable[..., str]) -> LinePiece:
    """`spell(*row)` for each row of the columns, worked out once for each distinct row."""
    varied = [c for c in columns if c.strides != (0,) and (c != c[0]).any()]
    codes = [factorise(c)[1] if c.dtype == float else c.astype(np.int32) for c in varied]
    first, labels = group(codes) if codes else ([0], np.zeros(len(columns[0]), np.int8))
    rows = zip(*(column[first].tolist() for column in columns), strict=True)
    return LinePiece(np.array([spell(*row) for row in rows], object), labels)


def as_shown(figures: Floats) -> Floats:
    """The figures rounded to the four digits that are shown, so that fewer are distinct."""
    if figures.strides == (0,) or len(distinct(figures[::_SAMPLED])) < 1000:
        return figures
    unit = 10 ** (np.floor(np.log10(figures.clip(1e-12))) - 3)
    digits = figures / unit
    clear = (figures > 1e-6) & (figures < 0.9999) & (np.abs(digits % 1 - 0.5) > 0.01)
    return np.where(clear, digits.round() * unit, figures)
