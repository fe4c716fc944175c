"""The result of `predict`, and the marginals that it is made from."""

from __future__ import annotations

import typing
from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import sqrt
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from attrs import field, frozen

from ruledsl.arrays.types import Floats, Ids
from ruledsl.diagnostics import Diagnostic, RuleError
from ruledsl.display.parts import Cell, Chance, Grid, Part, Reason, Styled, number
from ruledsl.display.result import Result
from ruledsl.dynamics.initial import ABSENT
from ruledsl.dynamics.model import ActionModel
from ruledsl.program import queries
from ruledsl.program.model import Program
from ruledsl.syntax.constants import FALSE
from ruledsl.syntax.tree import ORDERINGS, TOLERANCE, Var

if TYPE_CHECKING:
    import pandas as pd

Event = tuple[typing.Literal["do", "see"], str]
"""An action or an observation, with its text."""


class StateMarginals(NamedTuple):
    """The probability of each value of each atom, as parallel arrays."""

    atom: Ids
    value: Ids
    probability: Floats

    @staticmethod
    def of(
        state: Ids, uncertain: Ids, atom: Ids, value: Ids, probability: Floats
    ) -> StateMarginals:
        """The state's values as certain, but the given rows for the `uncertain` atoms."""
        certain = np.ones(len(state), np.bool_)
        certain[uncertain] = False
        (sure,) = certain.nonzero()
        return StateMarginals(
            np.concatenate((sure, atom)),
            np.concatenate((state[sure], value)),
            np.concatenate((np.ones(len(sure)), probability)),
        )

    def stated(self, model: ActionModel) -> StateMarginals:
        """Without default values, values of probability 0 and internal atoms."""
        rows = (self.value != model.symbols.defaults[self.atom]) & (self.probability > 0)
        rows &= ~model.atoms.named([ABSENT])[self.atom]
        return StateMarginals(*(column[rows] for column in self))

    def propositions(self, model: ActionModel) -> dict[str, float]:
        rows = zip(*(column.tolist() for column in self.stated(model)), strict=True)
        chances = dict.fromkeys(model.static_texts, 1.0)
        chances.update((model.symbols.text(atom, value), rounded(p)) for atom, value, p in rows)
        return {text: chances[text] for text in sorted(chances)}


def rounded(probability: float) -> float:
    """The probability without its last digits, which are rounding error."""
    return probability if probability == 1 else min(float(f"{probability:.14g}"), 1.0)


@frozen(repr=False)
class Prediction(Result):
    _program: Program = field(eq=False)
    marginals: Mapping[str, float]
    """Each proposition with a probability above 0."""
    states: Sequence[tuple[float, str]] | None = None
    queries: Mapping[str, float] = field(factory=dict)
    before: Mapping[str, float] = field(factory=dict)
    """The marginals of the state that it started from."""
    notes: Sequence[Reason] = ()
    """Each action to which no rule applied, and the conditions that failed."""
    samples: int | None = None
    """For an estimate, the number of runs that fitted the observations."""
    warnings: Sequence[Diagnostic] = ()

    def __iter__(self) -> Iterator[str]:
        return iter(self.marginals)

    def __getitem__(self, proposition: str) -> float:
        """The probability of a query that was asked, or of any `=` or `!=`, listed or not."""
        for listed in (self.queries, self.marginals):
            if proposition in listed:
                return listed[proposition]
        program = self._program
        literal = queries.proposition(program, proposition)
        deictic = not program.defined.keys().isdisjoint(literal.terms)
        derived = literal.atom.name in program.defined or literal.atom.name in program.concluded
        derived |= literal.op in ORDERINGS or deictic
        if derived or isinstance(literal.value, Var):
            hint = "pass it as a query" if derived else f"name a value: {literal.atom} = VALUE"
            raise RuleError(Diagnostic("usage", "this is not a marginal", literal.span, hint))
        yes_no = program.signatures[literal.atom.name].yes_no
        if literal.op == "!=" or (yes_no and literal.value == FALSE):
            return rounded(1 - self.marginals.get(program.show(literal.negated()), 0.0))
        return self.marginals.get(program.show(literal), 0.0)

    def to_frame(self) -> pd.DataFrame:
        """The states or the queries, if they were asked for; and otherwise the marginals."""
        import pandas as pd

        if self.states is not None:
            frame = pd.DataFrame(self.states, columns=["probability", "state"]).iloc[:, ::-1]
        elif self.queries:
            frame = pd.DataFrame(self.queries.items(), columns=["query", "probability"])
        else:
            texts = sorted({*self.marginals, *self.before})
            rows = [(t, self.marginals.get(t, 0.0), self.before.get(t, 0.0)) for t in texts]
            frame = pd.DataFrame(rows, columns=["proposition", "probability", "before"])
        if self.samples:
            return frame.assign(standard_error=frame["probability"].map(self.standard_error))
        return frame

    def standard_error(self, probability: float) -> float:
        """Of an estimated probability; 0 for an exact one."""
        return sqrt(probability * (1 - probability) / self.samples) if self.samples else 0.0

    def to_json(self) -> dict[str, Any]:
        answer: dict[str, Any] = {"marginals": dict(self.marginals)}
        if self.states is not None:
            answer["states"] = [{"probability": p, "state": state} for p, state in self.states]
        if self.queries:
            answer["queries"] = dict(self.queries)
        if self.notes:
            answer["notes"] = ["; ".join(r.text for r in note.walk()) for note in self.notes]
        if self.samples:
            answer["samples"] = self.samples
            answer["standard_errors"] = {
                key: {text: self.standard_error(p) for text, p in answer[key].items()}
                for key in ("marginals", "queries")
                if key in answer
            }
            for state in answer.get("states", ()):
                state["standard_error"] = self.standard_error(state["probability"])
        return answer

    def parts(self) -> Iterable[Part]:
        yield from self.notes
        if self.queries:
            yield self._grid("query", self.queries.items())
        if self.states is not None:
            yield from (
                f"{number(p)}{self._margin(p)}: {s or '(nothing holds)'}" for p, s in self.states
            )
        if not self.queries and self.states is None:
            yield from self._marginals()
        if self.samples:
            yield Styled(f"estimated from {self.samples:,} samples, ± one standard error", "quiet")

    def _marginals(self) -> Iterator[Part]:
        """The table of marginals. Those that changed come first, with their earlier figures."""
        now, before = self.marginals, self.before
        texts = sorted(now.keys() | before.keys()) if before.keys() - now.keys() else now
        moved = {t: abs(now.get(t, 0) - before.get(t, 0)) > TOLERANCE for t in texts}
        order = sorted(moved, key=moved.__getitem__, reverse=True)
        grid = self._grid("proposition", ((text, now.get(text, 0.0)) for text in order))
        notes = (f"was {number(before.get(text, 0))}" if moved[text] else "" for text in order)
        rows = [(*row, Styled(note, "quiet")) for row, note in zip(grid.rows, notes, strict=True)]
        yield Grid((*grid.header, "change"), rows, labelled=False) if rows else "nothing holds"

    def _grid(self, title: str, entries: Iterable[tuple[str, float]]) -> Grid:
        rows: list[tuple[Cell, ...]] = [
            (text, Chance(p), self._margin(p).strip()) if self.samples else (text, Chance(p))
            for text, p in entries
        ]
        header = (title, "probability", "standard error")[: 3 if self.samples else 2]
        return Grid(header, rows, labelled=False)

    def _margin(self, probability: float) -> str:
        return f" ± {self.standard_error(probability):.2g}" if self.samples else ""

    def __repr__(self) -> str:
        return f"<Prediction: {len(self.marginals)} propositions>"
