"""What actions do: `predict` and `simulate`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from attrs import evolve

from ruledsl.api.base import Base, Texts, each
from ruledsl.api.usage import at_least
from ruledsl.program import asking

if TYPE_CHECKING:
    from ruledsl.display.parts import Explanation
    from ruledsl.dynamics.distribution import Distribution, Event
    from ruledsl.dynamics.prediction import Prediction
    from ruledsl.dynamics.simulation import Simulation


class See(str):
    """An observation among the actions: `do=["listen", See("Heard = left"), "listen"]`."""

    __slots__ = ()


class Acting(Base):
    __slots__ = ()

    def start(self) -> Distribution:
        """The first state, to move on one action or observation at a time."""
        from ruledsl.dynamics.distribution import Distribution

        return Distribution.first(self.program)

    def predict(
        self,
        do: Texts = (),
        *,
        see: Texts = (),
        given: Texts = (),
        query: Texts = (),
        states: bool = False,
        samples: int | None = None,
        seed: int = 0,
    ) -> Prediction:
        """The state after the actions `do` and then the observations `see`.

        It is exact, unless `samples` asks for an estimate from that many runs.
        """
        base, events = self._assuming(given), _events([*each(do), *map(See, each(see))])
        if samples is not None:
            from ruledsl.dynamics.estimation import estimate

            at_least(1, samples=samples)
            at_least(0, seed=seed)
            return estimate(base.program, events, each(query), states, samples, seed)
        current, notes = base.start(), {}
        for event in events:
            current = current.then(event)
            notes.update(dict.fromkeys(current.notes))
        prediction = current.prediction(each(query), states)
        return evolve(prediction, notes=tuple(notes | dict.fromkeys(prediction.notes)))

    def predict_trace(
        self, data: Any, *, action: str | None = None, episode: str | None = None
    ) -> Iterator[Prediction]:
        """A prediction for each step of a trace. `action` and `episode` name a table's columns."""
        from ruledsl.dynamics.forecasts import predictions
        from ruledsl.files.traces import read_trace

        yes_no = {name: known.yes_no for name, known in self.program.signatures.items()}
        trace = read_trace(data, action=action, episode=episode, yes_no=yes_no, need_next=False)
        return predictions(self.program, trace)

    def simulate(
        self, steps: int, episodes: int = 1, *, do: Texts = (), given: Texts = (), seed: int = 0
    ) -> Simulation:
        """A sampled trace. The actions `do` are taken in turn; with none, they are random."""
        from ruledsl.dynamics.simulation import Simulation

        at_least(0, steps=steps, episodes=episodes, seed=seed)
        program = self._assuming(given).program
        actions = [asking.action(program, text) for text in each(do)]
        return Simulation(program, steps, episodes, actions, seed)

    def explain_step(self, proposition: str, do: Texts) -> Explanation:
        """The instances that applied or were set aside in each step, and those that failed."""
        return self.start().explain(proposition, _events(each(do)))


def _events(texts: Iterable[str]) -> list[Event]:
    return [("see" if isinstance(text, See) else "do", str(text)) for text in texts]
