"""A log of steps in memory. Literals, states and actions are each stored once."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from attrs import evolve, frozen

from ruledsl.syntax.constants import Constant
from ruledsl.syntax.diagnostics import Diagnostic, Span
from ruledsl.syntax.tree import Atom, Literal, Var

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Indices = NDArray[np.signedinteger]

NO_FRAME = -1


@frozen(eq=False, repr=False)
class Trace:
    """A frame is a distinct state. Frame `f` holds `members[starts[f]:starts[f + 1]]`."""

    literals: tuple[Literal, ...]
    """Ground, and true somewhere. What is false is not listed."""
    starts: Indices
    members: Indices
    actions: tuple[Atom, ...]
    object_lists: tuple[tuple[Constant, ...], ...]

    # One entry a step:
    before: Indices
    taken: Indices
    after: Indices
    """NO_FRAME where the next state was not logged."""
    listed: Indices
    episodes: Indices
    """Rises at each break in the history."""
    lines: Indices

    path: str = ""
    unnamed: bool = False
    """Whether some frame was an `exists` percept."""
    doubtful: int = 0
    """How many frames were given as alternative percepts."""
    warnings: tuple[Diagnostic, ...] = ()

    def __len__(self) -> int:
        return len(self.before)

    def __repr__(self) -> str:
        return f"<Trace: {len(self)} steps>"

    @property
    def frames(self) -> int:
        return len(self.starts) - 1

    @property
    def arities(self) -> dict[str, int]:
        return {literal.atom.name: len(literal.atom.args) for literal in self.literals}

    @property
    def objects(self) -> tuple[Constant, ...]:
        atoms = (*(literal.atom for literal in self.literals), *self.actions)
        groups = (*(atom.args for atom in atoms), *self.object_lists)
        return tuple(dict.fromkeys(t for terms in groups for t in terms if not isinstance(t, Var)))

    def frame(self, number: int) -> tuple[Literal, ...]:
        members = self.members[self.starts[number] : self.starts[number + 1]]
        return tuple(self.literals[member] for member in members.tolist())

    def gather(self, frames: Indices) -> tuple[Indices, Indices]:
        """Each literal of each of the frames: its frame's place in `frames`, and its own number."""
        starts = self.starts[frames]
        sizes = self.starts[frames + 1] - starts
        shifts = np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
        return np.repeat(np.arange(len(frames)), sizes), self.members[
            shifts + np.arange(len(shifts))
        ]

    def span(self, step: int) -> Span:
        return Span.at(self.path, int(self.lines[step]))

    def select(self, steps: slice | Indices) -> Trace:
        """Those steps alone. The history breaks wherever one is left out."""
        steps = np.arange(len(self))[steps]
        breaks = (np.diff(steps) != 1) | (np.diff(self.episodes[steps]) != 0)
        return evolve(
            self,
            before=self.before[steps],
            taken=self.taken[steps],
            after=self.after[steps],
            listed=self.listed[steps],
            episodes=np.cumsum(np.append(0, breaks), dtype=np.int32)[: len(steps)],
            lines=self.lines[steps],
        )
