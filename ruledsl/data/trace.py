"""A trace: a log of (state, action, next state) steps, with each distinct part interned."""

from __future__ import annotations

import numpy as np
from attrs import evolve, frozen

from ruledsl.arrays.keys import expand_ranges
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.diagnostics import Diagnostic, Span
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import Atom, Literal, Var

NO_FRAME = -1


@frozen(eq=False, repr=False)
class Trace:
    """A frame is a distinct state. Frames are a ragged array (CSR) of indices in `literals`."""

    literals: tuple[Literal, ...]
    """The ground literals that hold in some frame. False atoms are not listed."""
    starts: Ids
    members: Ids
    actions: tuple[Atom, ...]
    object_lists: tuple[tuple[Constant, ...], ...]

    # These have one entry for each step:
    before: Ids
    """The frame before the step."""
    taken: Ids
    """An index in `actions`."""
    after: Ids
    """The frame after the step, or NO_FRAME if it was not logged."""
    listed: Ids
    """An index in `object_lists`."""
    episodes: Ids
    """The episode number, which increases at each break in the history."""
    lines: Ids
    rewards: Floats
    """NaN where none was logged."""
    done: Mask
    """Whether the state after the step ends its episode."""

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

    def gather(self, frames: Ids) -> tuple[Ids, Ids]:
        """The literals of these frames, as (position in `frames`, index in `literals`) arrays."""
        starts = self.starts[frames]
        owners, places = expand_ranges(starts, self.starts[frames + 1] - starts)
        return owners, self.members[places]

    def span(self, step: int) -> Span:
        return Span.at(self.path, int(self.lines[step]))

    def select(self, steps: slice | Ids) -> Trace:
        """Only these steps. A new episode starts after each gap."""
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
            rewards=self.rewards[steps],
            done=self.done[steps],
        )
