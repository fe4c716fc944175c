"""The result of `infer` for one case."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from attrs import evolve, frozen

from ruledsl.arrays.types import Ids
from ruledsl.belief import printing
from ruledsl.belief.listing import BY_BAYES, BY_DEFINITION, BY_ML, ORIGINS, ListedBeliefs
from ruledsl.belief.ml.checks import MOST_IGNORED, IgnoredEvidence
from ruledsl.belief.ml.compiled import DIGITS
from ruledsl.belief.ml.updating import Updated
from ruledsl.belief.net import Net
from ruledsl.belief.options import InferenceOptions
from ruledsl.belief.printing import LinePiece
from ruledsl.belief.propositions import AtomKey
from ruledsl.diagnostics import Diagnostic, RuleError
from ruledsl.display.parts import Grid, Interval, Part, Styled, plain
from ruledsl.display.result import Result
from ruledsl.display.text import WIDEST_ALIGNED, bar, paint
from ruledsl.match.constants import Constants
from ruledsl.program import queries as asking
from ruledsl.program.model import Program
from ruledsl.syntax.constants import FALSE
from ruledsl.syntax.tree import ORDERINGS, TOLERANCE, Atom, Literal, Var

_IGNORED_SHOWN = 3  # the facts that a note names


class Belief(NamedTuple):
    """`method` is "ml" or "exact"; or "fact" or "definition", if no belief rule gave it."""

    proposition: str
    lower: float
    upper: float
    conflict: bool = False
    ignores: tuple[str, ...] = ()
    method: str = "ml"

    @property
    def note(self) -> str:
        return _note(self.conflict, self.method, self.ignores)

    def __str__(self) -> str:
        return (
            f"{self.proposition}  {plain(Interval(self.lower, self.upper))}  {self.note}".rstrip()
        )


def _note(conflict: bool, method: str, ignores: Sequence[str]) -> str:
    notes = ["conflict"] * conflict + [method] * (method != ORIGINS[BY_ML])
    if ignores:
        more = "more" if ignores[-1] == "..." else f"{len(ignores) - _IGNORED_SHOWN} more"
        notes.append(
            "ignores "
            + ", ".join(ignores[:_IGNORED_SHOWN])
            + f" and {more}" * (len(ignores) > _IGNORED_SHOWN)
        )
    return "; ".join(notes)


class CaseSolver(Protocol):
    """Where `Beliefs` looks up what it does not list."""

    program: Program

    @property
    def net(self) -> Net: ...

    @property
    def updated(self) -> Updated: ...

    def beliefs(self, patterns: Sequence[Atom], options: InferenceOptions) -> Beliefs: ...


class IgnoredFacts:
    """The evidence that each variable ignores, as text. A list that is cut short ends in "..."."""

    def __init__(self, net: Net, sources: IgnoredEvidence) -> None:
        self.net, self.sources = net, sources
        self._texts: dict[int, str] = {}

    def of(self, variable: int) -> tuple[str, ...]:
        sources = self.sources.of(variable)
        return (
            *sorted(map(self._text, sources[:MOST_IGNORED])),
            *["..."] * (len(sources) > MOST_IGNORED),
        )

    def _text(self, source: int) -> str:
        if source not in self._texts:
            net, atom = self.net, self.net.atoms.atom(source)
            value = net.certain[source]
            said = atom if value < 0 else Literal(atom, "=", net.constants.values[value])
            self._texts[source] = net.program.show(said)
        return self._texts[source]


@frozen(eq=False, repr=False, slots=False)
class Beliefs(Result):
    """Iterate over it for each listed `Belief`, or look any up: `beliefs["Flies(tweety)"]`."""

    _inference: CaseSolver
    _options: InferenceOptions
    _sections: Sequence[ListedBeliefs]
    _constants: Constants
    _keys: Sequence[AtomKey] = ()
    _ignored: IgnoredFacts | None = None
    warnings: tuple[Diagnostic, ...] = ()
    gaps: Sequence[Diagnostic] = ()
    """What kept Bayes' rule from answering. `warnings` reports these too."""

    @property
    def net(self) -> Net:
        return self._inference.net

    def __len__(self) -> int:
        return sum(map(len, self._sections))

    def __repr__(self) -> str:
        return str(self) if 0 < len(self) <= 50 else f"<Beliefs: {len(self):,} propositions>"

    def __iter__(self) -> Iterator[Belief]:
        for section in self._sections:
            lower, upper, conflict, method, ignoring = (c.tolist() for c in self._figures(section))
            texts, ignores = (
                printing.texts(self._propositions(section)),
                map(self._ignores, ignoring),
            )
            yield from map(
                Belief, texts, lower, upper, conflict, ignores, (ORIGINS[m] for m in method)
            )

    def __contains__(self, proposition: str) -> bool:
        return proposition in self._listed

    def __getitem__(self, proposition: str) -> Belief:
        """The belief in any proposition with `=` or `!=`, listed or not."""
        if len(self) < 100_000 and proposition in self._listed:
            return self._listed[proposition]
        program = self._inference.program
        literal = asking.proposition(program, proposition)
        if isinstance(literal.value, Var) or literal.op in ORDERINGS:
            hint = f"name one value, as in {program.show(literal.atom)} = VALUE"
            raise RuleError(Diagnostic("usage", "this is not one proposition", literal.span, hint))
        yes_no = program.signatures[literal.atom.name].yes_no
        opposite = literal.op == "!=" or (yes_no and literal.value == FALSE)
        listed = self._inference.beliefs([literal.atom], self._options)._listed
        equality = literal.negated() if opposite else literal
        found = listed.get(program.show(equality)) or self._unlisted(equality, [*listed.values()])
        lower, upper = (1 - found.upper, 1 - found.lower) if opposite else found[1:3]
        return Belief(program.show(literal), round(lower, DIGITS), round(upper, DIGITS), *found[3:])

    def _unlisted(self, equality: Literal, others: Sequence[Belief]) -> Belief:
        """The belief in a value that nothing declares or concludes."""
        like = others[0] if others else Belief("", 0, 1)
        if ORIGINS.index(like.method) in (BY_BAYES, BY_DEFINITION):
            upper = max(0.0, 1 - sum(other.lower for other in others))
        else:
            upper = 1 - self._inference.updated.lower_of(evolve(equality, op="!="))
        return like._replace(lower=0.0, upper=upper, conflict=False)

    def get(self, proposition: str) -> Belief | None:
        """The belief, if it is listed under exactly this text."""
        return self._listed.get(proposition)

    @cached_property
    def _listed(self) -> dict[str, Belief]:
        return {belief.proposition: belief for belief in self}

    @property
    def conflicts(self) -> Beliefs:
        found = [section.take(section.conflict.nonzero()[0]) for section in self._sections]
        return evolve(self, sections=list(filter(len, found)), warnings=())

    def moved(self, earlier: Beliefs) -> list[tuple[Belief | None, Belief | None]]:
        """(before, after) for each belief that differs. What has become a fact is left out."""
        before, changes = earlier._listed, list[tuple[Belief | None, Belief | None]]()
        for text, now in self._listed.items():
            old = before.get(text)
            if not old or old.conflict != now.conflict or _distance(old, now) > TOLERANCE:
                changes.append((old, now))
        if gone := [old for text, old in before.items() if text not in self._listed]:
            program = self._inference.program
            stated = {program.show(one.atom) for fact in program.facts for one in fact.literals}
            changes += (
                (old, None)
                for old in gone
                if stated.isdisjoint((old.proposition, old.proposition.rpartition(" = ")[0]))
            )
        return changes

    def to_json(self) -> dict[str, Any]:
        return {"beliefs": [b._asdict() | {"ignores": list(b.ignores)} for b in self]}

    def json_text(self) -> Iterator[str]:
        """`to_json` as pieces of text, which is far quicker for many beliefs."""

        def ending(lower: float, upper: float, conflict: bool, method: int, ignoring: int) -> str:
            ignores = json.dumps(self._ignores(ignoring), ensure_ascii=False) if ignoring else "[]"
            return (
                f'", "lower": {lower}, "upper": {upper}, "conflict": {str(conflict).lower()},'
                f' "ignores": {ignores}, "method": "{ORIGINS[method]}"}}'
            )

        yield '{"beliefs": ['
        skipped = len(", ")
        for section in self._sections:
            first, *rest = (
                piece.changed(printing.escaped) for piece in self._propositions(section)
            )
            first = first.changed(', {"proposition": "'.__add__)
            for text in printing.lines(
                [first, *rest, printing.endings(self._figures(section), ending)]
            ):
                yield text[skipped:]
                skipped = 0
        yield "]}\n"

    def parts(self) -> Iterable[Part]:
        rows = [
            (
                b.proposition,
                Interval(b.lower, b.upper),
                Styled(b.note, _role(b.conflict, b.ignores)),
            )
            for b in self
        ]
        yield Grid(("proposition", "belief", "note"), rows, labelled=False)
        if not rows:
            yield Styled("Nothing follows. `explain` tells what a proposition lacks.", "quiet")

    def text(self, styled: bool = False) -> Iterator[str]:
        if len(self) <= 1000:
            yield from super().text(styled)
            return

        def ending(lower: float, upper: float, conflict: bool, method: int, ignoring: int) -> str:
            text, ignores = plain(Interval(lower, upper)), self._ignores(ignoring)
            if note := _note(conflict, ORIGINS[method], ignores):
                text = f"{text:<16}  " + paint(
                    note, _role(conflict, ignores) if styled else "plain"
                )
            return f"{bar(lower, upper)} {text}\n" if styled else text + "\n"

        pieces = [self._propositions(section) for section in self._sections]
        widths = [sum(map(LinePiece.widths, columns), np.zeros(1, np.int32)) for columns in pieces]
        room = max(int(sizes.max(initial=0, where=sizes <= WIDEST_ALIGNED)) for sizes in widths)
        gaps = np.array([" " * (size + 2) for size in range(room + 1)], object)
        for section, columns, sizes in zip(self._sections, pieces, widths, strict=True):
            shown = printing.as_shown(section.lower), printing.as_shown(section.upper)
            figures = (*shown, section.conflict, section.origin, self._ignoring(section))
            gap = LinePiece(gaps, (room - sizes).clip(0))
            yield from printing.lines([*columns, gap, printing.endings(figures, ending)])

    def _propositions(self, section: ListedBeliefs) -> list[LinePiece]:
        names = self._inference.program.signatures
        return printing.propositions(section, self._keys, self._constants, names)

    def _figures(self, section: ListedBeliefs) -> tuple[Ids, ...]:
        ends = (end.round(DIGITS).clip(0, 1) + 0 for end in (section.lower, section.upper))
        return (*ends, section.conflict, section.origin, self._ignoring(section))

    def _ignoring(self, section: ListedBeliefs) -> Ids:
        """Each row's variable if it ignores evidence, and otherwise 0."""
        if not self._ignored:
            return np.broadcast_to(0, len(section))
        ignoring = (self._ignored.sources.ignoring[section.variables]) & (
            section.origin != BY_BAYES
        )
        return np.where(ignoring, section.variables, 0)

    def _ignores(self, variable: int) -> tuple[str, ...]:
        return self._ignored.of(variable) if variable and self._ignored else ()


def _role(conflict: bool, ignores: Sequence[str]) -> Any:
    return "warning" if conflict or ignores else "quiet"


def _distance(one: Belief, other: Belief) -> float:
    return max(abs(one.lower - other.lower), abs(one.upper - other.upper))
