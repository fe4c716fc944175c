"""A prediction for each step of a trace."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from itertools import islice

import numpy as np
from attrs import evolve

from ruledsl.data.trace import Trace
from ruledsl.dynamics.prediction import Prediction, tidy
from ruledsl.dynamics.replay import Replay
from ruledsl.match.constants import TRUE_ID
from ruledsl.program.model import Program

_NOISE = 1e-14  # what subtracting the chances of change leaves of a value that cannot stay


def predictions(program: Program, trace: Trace) -> Iterator[Prediction]:
    """Each uses its step's state and action, and the earlier steps of its episode."""
    replay = Replay(program, trace)
    return _each(replay, trace)


def _each(replay: Replay, trace: Trace) -> Iterator[Prediction]:
    forecast, vocabulary = replay.forecast(), replay.vocabulary
    text, blanks = cache(vocabulary.text), vocabulary.blanks.tolist()
    program = evolve(vocabulary.program, objects=(*vocabulary.program.objects, *trace.objects))
    likely, warnings = forecast.probability > 0, trace.warnings
    counts = np.bincount(forecast.step[likely], minlength=len(trace))
    changes = zip(
        *(
            column[likely].tolist()
            for column in (forecast.atom, forecast.value, forecast.probability)
        ),
        strict=True,
    )
    for batch in replay.frames.batches(trace.before):
        world, atoms, values = replay.frames.rows(trace.before[batch])
        held = zip(atoms.tolist(), map(text, atoms.tolist(), values.tolist()), strict=True)
        sizes = np.bincount(world, minlength=batch.stop - batch.start).tolist()
        for step, (size, count) in enumerate(
            zip(sizes, counts[batch].tolist(), strict=True), batch.start
        ):
            present = dict(islice(held, size))
            before = dict.fromkeys(present.values(), 1.0)
            marginals = before.copy()
            before |= {text(item, TRUE_ID): tidy(p) for item, p in replay.hidden(step).items()}
            for atom, value, probability in islice(changes, count):
                if value != blanks[atom]:
                    marginals[text(atom, value)] = tidy(probability)
                if atom in present:
                    left = marginals.pop(present[atom], 0.0) - probability
                    if left > _NOISE:
                        marginals[present[atom]] = round(left, 14)
            yield Prediction(program, marginals, before=before, warnings=warnings)
            warnings = ()
