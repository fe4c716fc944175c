"""The result of `infer` for one case."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, cast

import numpy as np
from attrs import evolve, frozen

from ruledsl.arrays.keys import distinct
from ruledsl.arrays.lines import LinePiece, lines, texts
from ruledsl.arrays.ragged import joined
from ruledsl.arrays.types import Floats, Ids
from ruledsl.belief.ground.net import NOISE, Net
from ruledsl.belief.ground.propositions import AtomKey
from ruledsl.belief.ml.checks import MOST_IGNORED, IgnoredEvidence
from ruledsl.belief.ml.compiled import DIGITS
from ruledsl.belief.ml.updating import Updated
from ruledsl.belief.options import InferenceOptions
from ruledsl.belief.results import printing
from ruledsl.belief.results.listing import ListedBeliefs
from ruledsl.belief.solution import BY_BAYES, BY_DEFINITION, BY_ML, BY_SAMPLING, ORIGINS
from ruledsl.diagnostics import Diagnostic, RuleError
from ruledsl.display.colours import paint
from ruledsl.display.parts import RARE, Grid, Interval, Part, Styled, brief, plain
from ruledsl.display.result import Result
from ruledsl.display.text import WIDEST_ALIGNED, bar
from ruledsl.match.constants import Constants
from ruledsl.program import queries as asking
from ruledsl.program.measurements import with_settled_tests
from ruledsl.program.model import Program
from ruledsl.syntax.constants import FALSE, Constant, spell
from ruledsl.syntax.tree import BLANK, ORDERINGS, Atom, Literal, Var, passes

if TYPE_CHECKING:
    import pandas as pd

_FIGURES = ("lower", "upper", "estimate", "conflict", "ignores", "method")
_IGNORED_SHOWN = 3  # the facts that a note names


class Belief(NamedTuple):
    """`method` is "ml", "exact" or "sampled"; or if no rule gave it, "fact" or "definition"."""

    proposition: str
    lower: float
    upper: float
    conflict: bool = False
    ignores: tuple[str, ...] = ()
    method: str = "ml"
    estimate: float = 0.5
    """One number within the interval, by which beliefs can be ranked."""

    @property
    def note(self) -> str:
        return _note(self.conflict, self.method, self.ignores)

    @property
    def caveat(self) -> str:
        """The note, without saying that the belief is exact."""
        return _note(self.conflict, self.method, self.ignores, say_exact=False)

    def __str__(self) -> str:
        return (
            f"{self.proposition}  {plain(Interval(self.lower, self.upper))}  {self.note}".rstrip()
        )


def _note(conflict: bool, method: str, ignores: Sequence[str], say_exact: bool = True) -> str:
    unsaid = method == ORIGINS[BY_ML] or (method == ORIGINS[BY_BAYES] and not say_exact)
    notes = ["conflict"] * conflict + [method] * (not unsaid)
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

    def beliefs(self, patterns: Sequence[Atom], options: InferenceOptions) -> Beliefs: ...


class NetSolver(CaseSolver, Protocol):
    """A solver with one net. The beliefs of any other are `networked`."""

    @property
    def net(self) -> Net: ...

    @property
    def updated(self) -> Updated: ...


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
            fact = atom if value < 0 else Literal(atom, "=", net.constants.values[value])
            self._texts[source] = net.program.show(fact)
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
    _networked: bool = False
    """Whether a network was solved. If not, an exact belief is a rule's own, and gets no note."""
    _order: Ids | None = None
    """If the beliefs are ranked, their order, as places among the rows of all the sections."""
    _unnamed: Mapping[Atom, float] | None = None
    """For a solver with no net, the upper end of each variable's unnamed values."""

    @property
    def net(self) -> Net:
        return cast(NetSolver, self._inference).net

    def __len__(self) -> int:
        return sum(map(len, self._sections))

    def __repr__(self) -> str:
        return str(self) if 0 < len(self) <= 50 else f"<Beliefs: {len(self):,} propositions>"

    def __iter__(self) -> Iterator[Belief]:
        beliefs = chain.from_iterable(map(self._beliefs, self._sections))
        return beliefs if self._order is None else map([*beliefs].__getitem__, self._order.tolist())

    def _beliefs(self, section: ListedBeliefs) -> Iterator[Belief]:
        lower, upper, estimate, conflict, method, ignoring = (
            column.tolist() for column in self._figures(section)
        )
        propositions, ignores = texts(self._propositions(section)), map(self._ignores, ignoring)
        methods = map(ORIGINS.__getitem__, method)
        return map(Belief, propositions, lower, upper, conflict, ignores, methods, estimate)

    def columns(self) -> tuple[Sequence[ListedBeliefs], Sequence[Constant]]:
        """The beliefs as arrays, and the constants that their numbers stand for."""
        return self._sections, self._constants.values

    def top(self, count: int, query: Iterable[str] = ()) -> Beliefs:
        """The likeliest beliefs, highest estimate first. Ties keep their order.

        Where `query` names a value, as in `Risk(_) = high`, a name's other values are left out.
        """
        if count < 0:
            raise RuleError(Diagnostic("usage", "top must not be negative"))
        claims = (asking.valued_pattern(self._inference.program, text) for text in query)
        sections = self.passing(claims)._sections
        scores = -joined(_rounded(section.estimate, section) for section in sections)
        chosen = np.arange(len(scores))
        if count < len(scores):
            cut = np.partition(scores, count)[count]
            better = (scores < cut).nonzero()[0]
            chosen = np.sort(joined([better, (scores == cut).nonzero()[0][: count - len(better)]]))
        starts = np.cumsum([0, *map(len, sections)])
        rows = np.split(chosen, chosen.searchsorted(starts[1:]))
        kept = (
            s.take(places - start) for s, places, start in zip(sections, rows, starts, strict=False)
        )
        order = np.argsort(scores[chosen], kind="stable")
        return evolve(self, sections=list(filter(len, kept)), order=order)

    def passing(self, claims: Iterable[Literal]) -> Beliefs:
        """Without the values that fail what is claimed of their names."""
        values = defaultdict(list)
        for claim in claims:
            values[claim.atom.name].append(claim)
        sections = (self._with_values(section, values) for section in self._sections)
        return evolve(self, sections=list(filter(len, sections)), order=None)

    def extended(self, sections: Iterable[ListedBeliefs], alone: bool = False) -> Beliefs:
        """With these beliefs at the end, or `alone`, in place of those listed."""
        return evolve(self, sections=[*(() if alone else self._sections), *sections])

    def _with_values(
        self, section: ListedBeliefs, asked: Mapping[str, Sequence[Literal]]
    ) -> ListedBeliefs:
        """The section's rows whose values pass what is asked of their names."""
        signatures, known = self._inference.program.signatures, self._constants.values
        kept = np.ones(len(section), np.bool_)
        for name, tests in asked.items():
            named = not signatures[name].yes_no and all(test.value != BLANK for test in tests)
            if named and section.name in (name, None):
                passing = [
                    value
                    for value in distinct(section.values).tolist()
                    if any(passes(known[value], t.op, cast(Constant, t.value)) for t in tests)
                ]
                section_names = section.name or [
                    self._keys[v][0] for v in section.variables.tolist()
                ]
                kept &= np.isin(section.values, passing) | (np.array(section_names) != name)
        return section if kept.all() else section.take(kept.nonzero()[0])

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
        asked = self._inference.beliefs([literal.atom], self._options)
        listed, unnamed = asked._listed, (asked._unnamed or {}).get(literal.atom)
        equality = literal.negated() if opposite else literal
        belief = listed.get(program.show(equality)) or self._unlisted(equality, [*asked], unnamed)
        lower, upper, estimate = belief.lower, belief.upper, belief.estimate
        if opposite:
            lower, upper, estimate = (round(1 - p, DIGITS) for p in (upper, lower, estimate))
        return Belief(program.show(literal), lower, upper, *belief[3:6], estimate)

    def _unlisted(self, equality: Literal, others: Sequence[Belief], upper: float | None) -> Belief:
        """The belief in a value that nothing declares or concludes. `upper` may be known."""
        like = others[0] if others else Belief("", 0, 1)
        exact = ORIGINS.index(like.method) in (BY_BAYES, BY_DEFINITION)
        if upper is None and (self._networked or exact):
            upper = max(0.0, 1 - sum(other.lower for other in others))
        elif upper is None:
            upper = 1 - cast(NetSolver, self._inference).updated.lower_of(evolve(equality, op="!="))
        estimate = min(upper, max(0.0, 1 - sum(other.estimate for other in others)))
        estimate = estimate if others else upper / 2
        upper, estimate = round(upper, DIGITS), round(estimate, DIGITS)
        return like._replace(lower=0.0, upper=upper, conflict=False, estimate=estimate)

    def get(self, proposition: str) -> Belief | None:
        """The belief, if it is listed under exactly this text."""
        return self._listed.get(proposition)

    @cached_property
    def _listed(self) -> dict[str, Belief]:
        return {belief.proposition: belief for belief in self}

    @property
    def conflicts(self) -> Beliefs:
        conflicting = [section.take(section.conflict.nonzero()[0]) for section in self._sections]
        return evolve(self, sections=list(filter(len, conflicting)), warnings=(), order=None)

    def moved(self, earlier: Beliefs) -> list[tuple[Belief | None, Belief | None]]:
        """(before, after) for each belief that differs. What has become a fact is left out.

        The greatest changes come first.
        """
        before, changes = earlier._listed, list[tuple[Belief | None, Belief | None]]()
        for text, now in self._listed.items():
            old = before.get(text)
            if not old or old.conflict != now.conflict or _change(old, now) > 0:
                changes.append((old, now))
        if gone := [old for text, old in before.items() if text not in self._listed]:
            program = with_settled_tests(self._inference.program)
            stated = {program.show(one.atom) for fact in program.facts for one in fact.literals}
            changes += (
                (old, None)
                for old in gone
                if stated.isdisjoint((old.proposition, old.proposition.rpartition(" = ")[0]))
            )
        unknown = Belief("", 0, 1)
        return sorted(changes, key=lambda pair: -_change(pair[0] or unknown, pair[1] or unknown))

    def to_json(self) -> dict[str, Any]:
        return {"beliefs": [b._asdict() | {"ignores": list(b.ignores)} for b in self]}

    def json_text(self) -> Iterator[str]:
        """`to_json` as pieces of text, which is far quicker for many beliefs."""

        def ending(
            lower: float, upper: float, estimate: float, conflict: bool, method: int, ignoring: int
        ) -> str:
            ignores = json.dumps(self._ignores(ignoring), ensure_ascii=False) if ignoring else "[]"
            return (
                f'", "lower": {lower}, "upper": {upper}, "conflict": {str(conflict).lower()},'
                f' "ignores": {ignores}, "method": "{ORIGINS[method]}", "estimate": {estimate}}}'
            )

        def line(section: ListedBeliefs) -> list[LinePiece]:
            first, *rest = (p.changed(printing.escaped) for p in self._propositions(section))
            first = first.changed(', {"proposition": "'.__add__)
            return [first, *rest, printing.endings(self._figures(section), ending)]

        yield '{"beliefs": ['
        for place, text in enumerate(self._lines(map(line, self._sections))):
            yield text if place else text.removeprefix(", ")
        yield "]}\n"

    def to_csv(self) -> str:
        """A row for each belief, with its name, arguments and value in columns too."""
        return "".join(self.csv_text())

    def csv_text(self) -> Iterator[str]:
        """`to_csv` as pieces of text."""
        from ruledsl.data.csv_cells import csv_cell

        def ending(
            lower: float, upper: float, estimate: float, conflict: bool, method: int, ignoring: int
        ) -> str:
            figures = ",".join(f"{figure:.{DIGITS}g}" for figure in (lower, upper, estimate))
            ignores = csv_cell("; ".join(self._ignores(ignoring)))
            return f",{figures},{str(conflict).lower()},{ignores},{ORIGINS[method]}\n"

        def line(section: ListedBeliefs) -> list[LinePiece]:
            parts = self._parts(section, lambda x: "," if x is None else "," + csv_cell(spell(x)))
            proposition = printing.csv_quoted(self._propositions(section))
            return [*proposition, *parts, printing.endings(self._figures(section), ending)]

        yield ",".join(("proposition", *self._part_names, *_FIGURES)) + "\n"
        yield from self._lines(map(line, self._sections))

    def to_frame(self) -> pd.DataFrame:
        """A pandas data frame with the columns of `to_csv`, and each belief's `note`."""
        import pandas as pd

        beliefs = list(self)
        frame = pd.DataFrame(beliefs, columns=Belief._fields)
        frame["ignores"], frame["note"] = frame["ignores"].map("; ".join), [b.note for b in beliefs]
        parts = [self._parts(section, lambda part: part) for section in self._sections]
        for place, name in enumerate(self._part_names):
            cells = joined(
                part_columns[place].texts[part_columns[place].codes] for part_columns in parts
            )
            frame[name] = (cells if self._order is None else cells[self._order]).tolist()
        return frame[["proposition", *self._part_names, *_FIGURES, "note"]]

    @cached_property
    def _part_names(self) -> tuple[str, ...]:
        """The columns that a proposition is split into."""
        arities = (printing.arity(section, self._keys) for section in self._sections)
        return "name", *(f"argument{n + 1}" for n in range(max(arities, default=0))), "value"

    def _parts(
        self, section: ListedBeliefs, cell: Callable[[Constant | None], Any]
    ) -> list[LinePiece]:
        return printing.parts(section, self._keys, self._constants, len(self._part_names) - 2, cell)

    def _lines(self, sections: Iterable[Sequence[LinePiece]]) -> Iterator[str]:
        """The lines of all the sections, in the beliefs' order."""
        if self._order is None:
            return chain.from_iterable(map(lines, sections))
        whole = np.array([text for pieces in sections for text in texts(pieces)], object)
        return lines([LinePiece(whole, self._order)])

    def parts(self) -> Iterable[Part]:
        rows = [
            (
                b.proposition,
                Interval(b.lower, b.upper),
                Styled(b.note if self._networked else b.caveat, _role(b.conflict, b.ignores)),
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
            text = (brief if styled else plain)(Interval(lower, upper))
            ignores = self._ignores(ignoring)
            if note := _note(conflict, ORIGINS[method], ignores, self._networked):
                text = f"{text:<16}  " + paint(
                    note, _role(conflict, ignores) if styled else "plain"
                )
            return f"{bar(lower, upper)} {text}\n" if styled else text + "\n"

        pieces = [self._propositions(section) for section in self._sections]
        widths = [sum(map(printing.widths, columns), np.zeros(1, np.int32)) for columns in pieces]
        room = max(int(sizes.max(initial=0, where=sizes <= WIDEST_ALIGNED)) for sizes in widths)
        gaps = np.array([" " * (size + 2) for size in range(room + 1)], object)

        def line(section: ListedBeliefs, columns: list[LinePiece], sizes: Ids) -> list[LinePiece]:
            shown = (
                printing.as_shown(_rounded(e, section)) for e in (section.lower, section.upper)
            )
            figures = (*shown, section.conflict, section.origin, self._ignoring(section))
            gap = LinePiece(gaps, (room - sizes).clip(0))
            return [*columns, gap, printing.endings(figures, ending)]

        yield from self._lines(map(line, self._sections, pieces, widths))

    def _propositions(self, section: ListedBeliefs) -> list[LinePiece]:
        names = self._inference.program.signatures
        return printing.propositions(section, self._keys, self._constants, names)

    def _figures(self, section: ListedBeliefs) -> tuple[Ids, ...]:
        figures = section.lower, section.upper, section.estimate
        rounded = (_rounded(figure, section) for figure in figures)
        return (*rounded, section.conflict, section.origin, self._ignoring(section))

    def _ignoring(self, section: ListedBeliefs) -> Ids:
        """Each row's variable if it ignores evidence, and otherwise 0."""
        if not self._ignored:
            return np.broadcast_to(0, len(section))
        ignoring = (self._ignored.sources.ignoring[section.variables]) & ~np.isin(
            section.origin, (BY_BAYES, BY_SAMPLING)
        )
        return np.where(ignoring, section.variables, 0)

    def _ignores(self, variable: int) -> tuple[str, ...]:
        return self._ignored.of(variable) if variable and self._ignored else ()


def _role(conflict: bool, ignores: Sequence[str]) -> Any:
    return "warning" if conflict or ignores else "quiet"


def _change(one: Belief, other: Belief) -> float:
    """How far the end that moved more has moved, without rounding error."""
    return round(max(abs(one.lower - other.lower), abs(one.upper - other.upper)), 9)


def _rounded(figures: Floats, section: ListedBeliefs) -> Floats:
    """Without rounding error. A rare event that Bayes' rule gave keeps six significant digits."""
    rounded: Floats = figures.round(DIGITS).clip(0, 1) + 0
    # An upper end is 1 less a probability near 1, so only the lower end has those digits.
    lower = section.lower
    rare = (lower > 0) & (lower < RARE) & (section.origin == BY_BAYES)
    rare &= section.upper - lower < NOISE
    rounded[rare] = [float(f"{figure:.6g}") for figure in lower[rare].tolist()]
    return rounded
