"""The passes of `predict`: forward filtering through a sequence of actions and observations."""

from __future__ import annotations

from collections.abc import Sequence

from attrs import evolve

from ruledsl.display.parts import Reason
from ruledsl.dynamics.cache import ActionCache
from ruledsl.dynamics.distribution import Distribution
from ruledsl.dynamics.prediction import Event, Prediction
from ruledsl.program.model import Program


def predict(
    program: Program,
    events: Sequence[Event],
    queries: Sequence[str] = (),
    states: bool = False,
    samples: int | None = None,
    seed: int = 0,
    cache: ActionCache | None = None,
) -> Prediction:
    """The state after the events: exact, or estimated from `samples` runs."""
    if samples is not None:
        from ruledsl.dynamics.sample.rejection import estimate

        return estimate(program, events, queries, states, samples, seed)
    # 1. Compile the rules, unless an earlier call has, and turn the facts into decision diagrams.
    with (cache or ActionCache()).borrowed(program) as grounder:
        current = Distribution.of(grounder)
        notes: list[Reason] = []
        for event in events:
            # 2. Ground an action, resolve its step and draw; or condition on an observation.
            current = current.then(event)
            notes += current.notes
        # 3. Read off the marginals, the queries and the states.
        prediction = current.prediction(queries, states)
    return evolve(prediction, notes=tuple(dict.fromkeys([*notes, *prediction.notes])))
