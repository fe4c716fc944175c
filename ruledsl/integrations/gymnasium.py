"""Rule files as Gymnasium environments, and Gymnasium environments as traces."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from os import PathLike
from typing import Any, SupportsFloat

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.utils import RecordConstructorArgs
from numpy.typing import NDArray

from ruledsl.api.knowledge import KnowledgeBase, load
from ruledsl.api.usage import Texts, each
from ruledsl.dynamics.sample.episode import Episode
from ruledsl.program import queries as asking
from ruledsl.syntax.tree import Atom, Literal

Observation = NDArray[np.int64]
Info = dict[str, Any]


class RuleEnv(gymnasium.Env[Observation, np.int64]):
    """The world that a file's action rules describe, starting from its facts.

    Reaching the conjunction `goal` gives a reward of 1 and ends the episode. The variables named
    in `hidden` are left out of the observations.
    """

    metadata = {"render_modes": ["ansi"], "render_fps": 4}  # noqa: RUF012

    def __init__(
        self,
        rules: KnowledgeBase | str | PathLike[str],
        goal: str | None = None,
        *,
        hidden: Texts = (),
        max_steps: int | None = None,
        render_mode: str | None = None,
    ) -> None:
        program = (rules if isinstance(rules, KnowledgeBase) else load(rules)).program
        names = {asking.pattern(program, name, "<hidden>").name for name in each(hidden)}
        query = None if goal is None else asking.query(program, goal, "<goal>")
        self._episode = episode = Episode(program, query, names)
        self.actions = episode.actions
        """The text of each action's number."""
        self.variables = dict(zip(episode.variables.names, episode.variables.values, strict=True))
        """For each place of an observation, its variable and the value of each code."""
        if not self.actions or not self.variables:
            raise ValueError("no action can change anything that is observed: check the facts")
        self.action_space = spaces.Discrete(len(self.actions))
        self.observation_space = spaces.MultiDiscrete(episode.variables.sizes)
        self.max_steps, self.render_mode, self._steps = max_steps, render_mode, 0

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[Observation, Info]:
        super().reset(seed=seed)
        self._episode.reset(self.np_random)
        self._steps = 0
        return self._episode.observation(), {"action_mask": self.action_masks()}

    def step(self, action: int | np.integer[Any]) -> tuple[Observation, float, bool, bool, Info]:
        if not 0 <= action < len(self.actions):
            raise ValueError(f"the actions are 0 to {len(self.actions) - 1}, not {action}")
        self._episode.step(int(action))
        self._steps += 1
        reached, info = self._episode.at_goal(), {"action_mask": self.action_masks()}
        truncated = self.max_steps is not None and self._steps >= self.max_steps
        return self._episode.observation(), float(reached), reached, truncated, info

    def action_masks(self) -> NDArray[np.int8]:
        """1 for each action to which a rule applies, and for those that no rule names."""
        return self._episode.applying().view(np.int8)

    def describe(self, observation: Observation) -> list[str]:
        """What holds in an observation, as propositions."""
        return self._episode.variables.describe(observation)

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        return "\n".join(self.describe(self._episode.observation()))


class Recorder(gymnasium.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Logs each step as a line of a trace: to the file `path`, or else to the list `steps`.

    `describe` turns an observation into propositions, and `actions` has each action's text.
    Without them, each discrete part of an observation or action is named after its place.
    """

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        path: str | PathLike[str] | None = None,
        *,
        describe: Callable[[Any], Iterable[str]] | None = None,
        actions: Sequence[str] | Callable[[Any], str] | None = None,
    ) -> None:
        # An environment made again from `spec` gets no `path`, so it cannot overwrite this log.
        RecordConstructorArgs.__init__(self, describe=describe, actions=actions)
        super().__init__(env)
        inner = env.unwrapped
        if isinstance(inner, RuleEnv) and env.observation_space is inner.observation_space:
            describe = describe or inner.describe
        if isinstance(inner, RuleEnv) and env.action_space is inner.action_space:
            actions = actions or inner.actions
        naming = _listed(env.action_space, actions) if isinstance(actions, Sequence) else actions
        self._describe = describe or _by_place(env.observation_space)
        self._name = naming or _numbered(env.action_space)
        self.steps: list[Info] = []
        self._file = None if path is None else open(path, "w", encoding="utf-8")  # noqa: SIM115
        self._episode, self._state = -1, list[str]()

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        observation, info = super().reset(seed=seed, options=options)
        self._episode, self._state = self._episode + 1, list(self._describe(observation))
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, Info]:
        result = super().step(action)
        line = {"episode": self._episode, "state": self._state, "action": self._name(action)}
        self._state = list(self._describe(result[0]))
        line |= {"next": self._state, "reward": float(result[1]), "done": bool(result[2])}
        if self._file is None:
            self.steps.append(line)
        else:
            print(json.dumps(line, ensure_ascii=False), file=self._file, flush=True)
        return result

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
        super().close()


def _by_place(space: spaces.Space[Any]) -> Callable[[Any], list[str]]:
    def describe(observation: Any) -> list[str]:
        return [
            str(Literal(Atom(name)) if binary else Literal(Atom(name), "=", value))
            for name, value, binary in _parts(space, observation, "State")
            if value or not binary
        ]

    _check(space, "observations", "describe=lambda observation: [...]")
    return describe


def _listed(space: spaces.Space[Any], names: Sequence[str]) -> Callable[[Any], str]:
    if not isinstance(space, spaces.Discrete) or len(names) != space.n:
        remedy = "give one name for each action of a Discrete space, or actions=lambda action: ..."
        raise ValueError(f"{len(names)} names do not fit the actions {space}: {remedy}")
    start = int(space.start)
    return lambda action: names[int(action) - start]


def _numbered(space: spaces.Space[Any]) -> Callable[[Any], str]:
    _check(space, "actions", "actions=lambda action: ...")
    return lambda action: "_".join(["act", *(str(v) for _, v, _ in _parts(space, action, ""))])


def _parts(space: spaces.Space[Any], value: Any, name: str) -> Iterator[tuple[str, int, bool]]:
    """Each number in a value: its name, itself, and whether it is a yes or a no."""
    if isinstance(space, spaces.Dict):
        for key, part in space.items():
            yield from _parts(part, value[key], key if name == "State" else f"{name}_{key}")
    elif isinstance(space, spaces.Tuple):
        for place, part in enumerate(space):
            yield from _parts(part, value[place], f"{name}_{place}")
    else:
        for places, number in np.ndenumerate(np.asarray(value)):
            text = "_".join([name, *map(str, places)])
            yield text, int(number), isinstance(space, spaces.MultiBinary)


def _check(space: spaces.Space[Any], what: str, remedy: str) -> None:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for part in space.values() if isinstance(space, spaces.Dict) else space:
            _check(part, what, remedy)
    elif space.dtype is None or space.dtype.kind not in "biu":
        raise ValueError(f"the {what} are not discrete: {space}; name them with {remedy}")
