"""The same steps with other frames."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
from attrs import evolve

from ruledsl.arrays.types import Ids
from ruledsl.data.trace import Trace
from ruledsl.syntax.tree import Literal


def restated(trace: Trace, steps: Iterable[tuple[Ids, Ids]], literals: Sequence[Literal]) -> Trace:
    """`steps` has the ascending numbers of each step's literals, before it and after it."""
    numbers: dict[bytes, int] = {}
    frames = [
        numbers.setdefault(members.astype(np.int32).tobytes(), len(numbers))
        for step in steps
        for members in step
    ]
    before, after = np.array(frames, np.int32).reshape(-1, 2).T.copy()
    starts = np.cumsum([0, *(len(frame) // 4 for frame in numbers)])
    members = np.frombuffer(b"".join(numbers), np.int32)
    return evolve(
        trace, literals=tuple(literals), starts=starts, members=members, before=before, after=after
    )


def members_of(trace: Trace, frame: int) -> Ids:
    return trace.members[trace.starts[frame] : trace.starts[frame + 1]]
