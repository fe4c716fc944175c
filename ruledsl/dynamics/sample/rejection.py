"""Rejection sampling: an estimated prediction, for problems past the limits of the exact one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ruledsl.arrays.keys import distinct_rows, group, union
from ruledsl.arrays.types import EMPTY, Ids, Mask
from ruledsl.diagnostics import NOWHERE, Diagnostic, RuleError
from ruledsl.dynamics.exact.factored import FactoredDistribution, JointTable
from ruledsl.dynamics.exact.filtering import marginals
from ruledsl.dynamics.exact.listing import StateLister
from ruledsl.dynamics.grounding import ActionGrounder
from ruledsl.dynamics.model import ActionModel
from ruledsl.dynamics.prediction import Event, Prediction, StateMarginals
from ruledsl.dynamics.sample.sampler import ForwardSampler, batch_size
from ruledsl.program import queries
from ruledsl.program.model import Program
from ruledsl.syntax.tree import Atom, Query

_PILOT_WORLDS = 64  # worlds of the first batch, which shows how large the others may be


def estimate(
    program: Program,
    events: Sequence[Event],
    texts: Sequence[str],
    states: bool,
    samples: int,
    seed: int,
) -> Prediction:
    """Runs that contradict an observation are rejected, so the rest are independent samples."""
    program.limits.check_steps(samples * max(1, len(events)))
    steps = [
        queries.action(program, text) if kind == "do" else queries.observation(program, text)
        for kind, text in events
    ]
    asked = {text: queries.query(program, text) for text in texts}
    runs = _Runs(ActionGrounder(ActionModel(program)), asked, states)
    rng = np.random.default_rng(seed)
    size = _PILOT_WORLDS
    while samples:
        samples -= (size := min(size, samples))
        runs.add(ForwardSampler.first(runs.model, size, rng), steps)
        size = batch_size(runs.model, runs.largest)
    return runs.prediction(steps)


class _Runs:
    """Counts over the accepted runs."""

    def __init__(self, grounder: ActionGrounder, asked: dict[str, Query], states: bool) -> None:
        self._grounder, self.model, self._queries = grounder, grounder.model, asked
        self.largest = 0
        """The size of the largest circuit so far."""
        self._accepted = self._furthest = 0
        self._values: Counter[tuple[int, int]] = Counter()
        self._holding: Counter[str] = Counter()
        self._states: list[Ids] | None = [] if states else None
        self._touched = EMPTY

    def add(self, sampler: ForwardSampler, steps: Sequence[Atom | Query]) -> None:
        grounder = self._grounder
        for place, step in enumerate(steps):
            self._furthest = max(self._furthest, place)
            if isinstance(step, Atom):
                circuit = grounder.ground_action(step, sampler.possible)
                before = sampler.states()[0]
                sampler.act(circuit, step)
                self.largest = max(self.largest, circuit.size)
                changed = (sampler.history.now != before).any(axis=1).nonzero()[0]
                self._touched = union(self._touched, changed)
            elif (fits := self._holds(sampler, step)).any():
                sampler = sampler.keep(fits)
            else:
                return
        for text, query in self._queries.items():
            self._holding[text] += int(self._holds(sampler, query).sum())
        state = sampler.states()[0]
        atom, world = (state != self.model.symbols.defaults[:, None]).nonzero()
        first, labels = group([atom, value := state[atom, world]])
        pairs = zip(atom[first].tolist(), value[first].tolist(), strict=True)
        self._values.update(dict(zip(pairs, np.bincount(labels).tolist(), strict=True)))
        self._accepted += state.shape[1]
        if self._states is not None:
            self._states.append(state)

    def _holds(self, sampler: ForwardSampler, query: Query) -> Mask:
        """The worlds in which a conjunction holds. A sensor's reading is drawn afresh."""
        if not self.model.senses(query):
            return sampler.holds(self._grounder.ground_query(query, sampler.possible))
        from ruledsl.dynamics.sensors import SensorModel  # most files have no belief rules

        literals, logic = queries.ground_literals(query), sampler.logic
        sensors = SensorModel(self._grounder, sampler.possible, {x.atom.name for x in literals})
        holds = logic.unpack(sensors.circuit.hold(logic, sampler.states()))
        return sampler.rng.random(logic.worlds) < sensors.likelihoods(literals, holds)

    def prediction(self, steps: Sequence[Atom | Query]) -> Prediction:
        model, accepted = self.model, self._accepted
        if not accepted:
            message = "no sample fits this observation"
            hint = "it is impossible, or so unlikely that it needs more --samples"
            span = steps[self._furthest].span
            raise RuleError(Diagnostic("impossible-observation", message, span, hint))
        atom, value = np.array(list(self._values), np.intp).reshape(-1, 2).T
        counted = StateMarginals(atom, value, np.array(list(self._values.values())) / accepted)
        answers = {text: self._holding[text] / accepted for text in self._queries}
        before = marginals(FactoredDistribution.first(model)).propositions(model)
        return Prediction(
            model.original,
            counted.propositions(model),
            self._listed(),
            answers,
            before,
            (),
            accepted,
        )

    def _listed(self) -> list[tuple[float, str]] | None:
        if self._states is None:
            return None
        states = np.hstack([self.model.symbols.padded(state) for state in self._states])
        varied = (states != states[:, :1]).any(axis=1)
        first, labels = distinct_rows(states[varied].T)
        values, probabilities = states[varied][:, first].T, np.bincount(labels) / len(labels)
        joint = JointTable(varied.nonzero()[0], values, probabilities, NOWHERE)
        lister = StateLister(self.model, self._touched)
        return lister.states(np.where(varied, -1, states[:, 0]), [joint])
