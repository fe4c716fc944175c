"""Simulated traces: batches of episodes are sampled together, and written one after another."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache, partial
from itertools import islice, repeat
from typing import Any, NamedTuple

import numpy as np
from attrs import evolve, frozen

from ruledsl.arrays.keys import distinct, group, sort_order
from ruledsl.arrays.ragged import joined
from ruledsl.arrays.types import Ids
from ruledsl.diagnostics import Diagnostic, LimitError
from ruledsl.display.parts import Part
from ruledsl.display.result import Result
from ruledsl.dynamics.actions import ActionSpace, RandomPolicy
from ruledsl.dynamics.circuit import StepCircuit
from ruledsl.dynamics.grounding import INSTANCE_COST, ActionGrounder, Possibilities
from ruledsl.dynamics.initial import ABSENT
from ruledsl.dynamics.model import ActionModel
from ruledsl.dynamics.rewards import DONE, GOAL, Endings, RewardFunction, flag
from ruledsl.dynamics.sample.sampler import ForwardSampler, batch_size
from ruledsl.program.model import Program
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import Atom, Term

_GROUND_ONCE = 10_000  # a rule's instances, per episode, up to which grounding once pays off
_REGROUNDED_BATCH = 16  # episodes in a batch, if each step is grounded afresh
_BUFFER = 2**28  # the most atoms times steps that a batch may hold before it is written
_BLOCK = 512  # steps of a lone episode between writes

OptionalKeys = tuple[tuple[str, Any], ...]
Step = tuple[int, Any, str, Any, OptionalKeys]
"""The episode, the state, the action, the next state, and the optional keys of its line."""


Gather = Callable[[list[str]], Callable[[list[str]], Any]]
"""Given the static facts' texts, a function that makes a state from the fluent ones' texts."""


def _listed(static: list[str]) -> Callable[[list[str]], list[str]]:
    return static.__add__


def _joined(static: list[str]) -> Callable[[list[str]], str]:
    always = [", ".join(static)] if static else []
    return lambda fluent: ", ".join(always + fluent)


@frozen(repr=False)
class Simulation(Result):
    """A trace that is drawn as it is read, the same each time. It yields a dict for each step."""

    program: Program
    steps: int
    episodes: int
    do: Sequence[Atom]
    """Taken in turn, over and over. With none, actions are drawn at random."""
    seed: int
    warnings: Sequence[Diagnostic] = ()

    def __len__(self) -> int:
        return self.steps * self.episodes

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for episode, state, action, following, optional in self._run(str, _listed):
            line = {"episode": episode, "state": [*state], "action": action, "next": [*following]}
            yield line | {key: [*value] if key == "objects" else value for key, value in optional}

    def lines(self) -> Iterator[str]:
        """The trace as JSON Lines."""
        quoted = partial(json.dumps, ensure_ascii=False)

        @lru_cache(1024)  # most steps have one of a few rewards and endings
        def more(optional: OptionalKeys) -> str:
            return "".join(f', "{key}": {quoted(value)}' for key, value in optional)

        for episode, state, action, following, optional in self._run(quoted, _joined):
            yield (
                f'{{"episode": {episode}, "state": [{state}], "action": {action},'
                f' "next": [{following}]{more(optional)}}}\n'
            )

    def parts(self) -> Iterator[Part]:
        return (line.rstrip("\n") for line in self.lines())

    def __repr__(self) -> str:
        return f"<Simulation: {self.episodes} episodes of {self.steps} steps>"

    def _run(self, encode: Callable[[str], str], gather: Gather) -> Iterator[Step]:
        rng = np.random.default_rng(self.seed)
        try:
            most = min(
                self.program.limits.instances,
                INSTANCE_COST * _GROUND_ONCE * min(self.episodes + 1, 16),
            )
            simulator = _Simulator(self.program, self.do, rng, most)
        except LimitError:
            simulator = _Simulator(self.program, self.do, rng, None)
        model = simulator.grounder.model
        size = min(simulator.batch, max(_BUFFER // max(self.steps * (len(model.atoms) + 16), 1), 1))
        writer = _TraceWriter(model, encode, gather)
        for first in range(0, self.episodes, size):
            sampler = ForwardSampler.first(model, min(size, self.episodes - first), rng)
            writer.open(first, sampler.history.now)
            block = _BLOCK if sampler.logic.worlds == 1 else max(self.steps, 1)
            for start in range(0, self.steps, block):
                steps = range(start, min(start + block, self.steps))
                yield from writer.write([simulator.step(sampler, number) for number in steps])


class _StepRecord(NamedTuple):
    """One step of a batch: each world's action, and the changes."""

    actions: Ids
    world: Ids
    atom: Ids
    value: Ids
    optional: dict[str, Any]
    """Each world's `reward` and `done`, if the program has them."""


class _Simulator:
    """Steps a batch by the given actions or by a random policy.

    It grounds the rules once for all reachable states, within the limit `most` on instances. If
    `most` is None, it grounds them afresh for each step's states.
    """

    def __init__(
        self, program: Program, do: Sequence[Atom], rng: np.random.Generator, most: int | None
    ) -> None:
        limits = evolve(program.limits, instances=most or program.limits.instances)
        self.grounder = grounder = ActionGrounder(ActionModel(evolve(program, limits=limits)), do)
        self._do, self._policy = do, None if do else RandomPolicy(grounder, rng)
        self._circuits: dict[Atom | None, StepCircuit] = {}
        self._action_space: ActionSpace | None = None
        self._scoring: tuple[Endings, RewardFunction] | None = None
        self._ending = any(flag(program, name) for name in (GOAL, DONE))
        self._scored = self._ending or bool(program.rewards)
        self.batch = _REGROUNDED_BATCH
        if most:
            reachable = grounder.reachable()
            if self._scored:
                self._scoring = self._ground_scoring(lambda _: reachable)
            self._circuits = {
                a: grounder.ground_action(a, lambda _: reachable) for a in dict.fromkeys(do)
            }
            if not do:
                self._circuits[None] = grounder.ground_all_actions(lambda _: reachable)
                self._action_space = ActionSpace(grounder, self._circuits[None])
            self.batch = batch_size(
                grounder.model, max(circuit.size for circuit in self._circuits.values())
            )

    def step(self, sampler: ForwardSampler, number: int) -> _StepRecord:
        grounder, logic = self.grounder, sampler.logic
        if self._policy is None:
            action = self._do[number % len(self._do)]
            circuit = self._circuits.get(action) or grounder.ground_action(action, sampler.possible)
            before = sampler.states()[0]
            actions = sampler.act(circuit, action)
        else:
            circuit = self._circuits.get(None) or grounder.ground_all_actions(sampler.possible)
            action_space = self._action_space or ActionSpace(grounder, circuit)
            states = sampler.states()
            before, holds = states[0], circuit.conditions.hold(logic, states)
            actions = self._policy.choose(action_space, action_space.applying(logic, holds))
            sampler.step(circuit, holds & action_space.taken(logic, action_space.places(actions)))
        after = sampler.history.now
        (changed,) = (after != before).ravel().nonzero()
        atom, world = np.divmod(changed, logic.worlds)
        optional = self._score(sampler, actions) if self._scored else {}
        return _StepRecord(actions, world, atom, after.take(changed), optional)

    def _ground_scoring(self, possible: Possibilities) -> tuple[Endings, RewardFunction]:
        return Endings(self.grounder, possible), RewardFunction(self.grounder, possible)

    def _score(self, sampler: ForwardSampler, actions: Ids) -> dict[str, Any]:
        endings, rewards = self._scoring or self._ground_scoring(sampler.possible)
        logic, states = sampler.logic, sampler.states()
        reached, over = endings.test(logic, states)
        optional: dict[str, Any] = {}
        if self.grounder.model.program.rewards:
            optional["reward"] = rewards.paid(logic, states, actions, reached)
        return optional | ({"done": over} if self._ending else {})


def listed_objects(model: ActionModel) -> list[Constant]:
    """All the objects, if a first state may leave some unmentioned; and otherwise none."""
    start = model.start
    sure = (start.choice < 0) & (start.value != model.symbols.defaults[start.atom])
    shown = {term for atom in start.atom[sure].tolist() for term in model.atoms.atom(atom).args}
    for name, relation in model.static.items():
        columns = relation.columns[: model.program.signatures[name].arity]
        shown.update(model.constants.values[k] for k in distinct(joined(columns)).tolist())
    objects = [model.constants.values[k] for k in model.objects.columns[0].tolist()]
    return [] if shown.issuperset(objects) else objects


class _TraceWriter:
    """Keeps each episode's state as texts, and updates only those that a step changes."""

    def __init__(self, model: ActionModel, encode: Callable[[str], str], gather: Gather) -> None:
        self._model, self._encode = model, encode
        self._gather = gather(list(map(encode, model.static_texts)))
        self._action = cache(lambda action: encode(model.symbols.actions.text(action)))
        self._text = cache(self._encoded)
        self._first = 0
        self._states: list[dict[int, str]] = []
        self._objects: list[list[Constant] | None] = []

        self._all = listed_objects(model)

    def _encoded(self, atom: int, value: int) -> str:
        symbols, atoms = self._model.symbols, self._model.atoms
        unsaid = value == symbols.defaults[atom] or atoms.names[atoms.kinds[atom]] == ABSENT
        return "" if unsaid else self._encode(symbols.text(atom, value))

    def _texts(self, atom: Ids, value: Ids) -> list[str]:
        first, labels = group([atom, value])
        distinct = list(map(self._text, atom[first].tolist(), value[first].tolist()))
        texts: list[str] = np.array(distinct, object)[labels].tolist()
        return texts

    def open(self, first: int, state: Ids) -> None:
        """Starts an episode for each column."""
        model, worlds = self._model, range(state.shape[1])
        self._first, self._states = first, [{} for _ in worlds]
        atom, world = (state != model.symbols.defaults[:, None]).nonzero()
        absent: list[set[Term]] = [set() for _ in worlds]
        texts = self._texts(atom, state[atom, world])
        for episode, number, text in zip(world.tolist(), atom.tolist(), texts, strict=True):
            if text:
                self._states[episode][number] = text
            else:
                absent[episode].update(model.atoms.atom(number).args)
        self._objects = [[name for name in self._all if name not in gone] for gone in absent]

    def write(self, records: Sequence[_StepRecord]) -> Iterator[Step]:
        steps, gather = len(records), self._gather
        *columns, scores = zip(*records, strict=True)
        actions, world, atom, value = map(np.concatenate, columns)
        extras = {key: np.array([one[key] for one in scores]).T.tolist() for key in scores[0]}
        line = world * steps + np.arange(steps).repeat([len(record.world) for record in records])
        order = sort_order(line, len(actions))
        changes = zip(atom[order].tolist(), self._texts(atom[order], value[order]), strict=True)
        counts = np.bincount(line, minlength=len(actions)).reshape(-1, steps)
        for place, taken in enumerate(actions.reshape(steps, -1).T):
            texts, objects = self._states[place], self._objects[place]
            self._objects[place] = None
            state = gather(sorted(texts.values()))
            keys = (zip(repeat(key), column[place]) for key, column in extras.items())
            scored = zip(*keys, strict=True) if extras else repeat((), steps)
            for action, count, optional in zip(
                taken.tolist(), counts[place].tolist(), scored, strict=True
            ):
                following = state
                if count:
                    for number, text in islice(changes, count):
                        if text:
                            texts[number] = text
                        else:
                            del texts[number]
                    following = gather(sorted(texts.values()))
                if objects:
                    optional = ("objects", tuple(objects)), *optional
                yield self._first + place, state, self._action(action), following, optional
                state, objects = following, None
