"""Rule files as Gymnasium environments, Gymnasium environments as traces, and policies in them."""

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

from ruledsl.api.arguments import Texts, each
from ruledsl.api.knowledge import KnowledgeBase
from ruledsl.api.loading import load
from ruledsl.api.policy import Policy
from ruledsl.dynamics.grounding import ActionGrounder
from ruledsl.dynamics.model import ActionModel
from ruledsl.dynamics.sample.episode import Episode, StateVariables
from ruledsl.dynamics.state_space import StateSpace
from ruledsl.plan.observations import ObservedVariables
from ruledsl.program import queries as asking
from ruledsl.syntax.parser import parse_atom
from ruledsl.syntax.tree import Atom, Literal

Observation = NDArray[np.int64]
Info = dict[str, Any]


class RuleEnv(gymnasium.Env[Observation, np.int64]):
    """The world that a file's action rules describe, starting from its facts.

    A step pays the `reward` lines, or without them 1 for reaching the goal. An episode ends where
    `goal` or `done` holds; the conjunction `goal` replaces the file's. Observations show the
    `observable` variables, or else all of them, but never those named in `hidden`.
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
        space = StateSpace(ActionGrounder(ActionModel(program)))
        self._episode = Episode(space, query)
        self._variables = variables = (
            ObservedVariables(space, names)
            if program.observable
            else StateVariables(space.model, space.reachable, names)
        )
        self.actions = self._episode.actions
        """The text of each action's number."""
        self.variables = dict(zip(variables.names, variables.values, strict=True))
        """For each place of an observation, its variable and the value of each code."""
        unlisted = program.signatures.keys() - program.observable
        self.hidden = names | (unlisted if program.observable else program.concluded)
        """The names that observations leave out."""
        if not self.actions or not self.variables:
            sensors = ", and name the sensors in an observable line" * bool(program.concluded)
            raise ValueError(
                f"no action can change anything that is observed: check the facts{sensors}"
            )
        self.action_space = spaces.Discrete(len(self.actions))
        self.observation_space = spaces.MultiDiscrete(variables.sizes)
        self.max_steps, self.render_mode, self._steps = max_steps, render_mode, 0
        self._observe(np.random.default_rng(0))

    def _observe(self, rng: np.random.Generator) -> Observation:
        variables, state = self._variables, self._episode.state
        if isinstance(variables, ObservedVariables):
            self._seen = variables.draw(state, rng)
        else:
            self._seen = variables.codes(state)
        return self._seen.copy()

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[Observation, Info]:
        super().reset(seed=seed)
        self._episode.reset(self.np_random)
        self._steps = 0
        return self._observe(self.np_random), {"action_mask": self.action_masks()}

    def step(self, action: int | np.integer[Any]) -> tuple[Observation, float, bool, bool, Info]:
        if not 0 <= action < len(self.actions):
            raise ValueError(f"the actions are 0 to {len(self.actions) - 1}, not {action}")
        reward = self._episode.step(int(action))
        self._steps += 1
        info = {"action_mask": self.action_masks()}
        truncated = self.max_steps is not None and self._steps >= self.max_steps
        return self._observe(self.np_random), reward, self._episode.over, truncated, info

    def action_masks(self) -> NDArray[np.int8]:
        """1 for each action to which a rule applies, and for those that no rule names."""
        return self._episode.applying().view(np.int8)

    def describe(self, observation: Observation) -> list[str]:
        """What holds in an observation, as propositions."""
        return self._variables.describe(observation)

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        return "\n".join(self.describe(self._seen))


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
        self._describe, self._name = _naming(env, describe, actions)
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


def play(
    policy: Policy,
    env: gymnasium.Env[Any, Any],
    episodes: int = 1,
    *,
    describe: Callable[[Any], Iterable[str]] | None = None,
    actions: Sequence[str] | Callable[[Any], str] | None = None,
    max_steps: int = 10_000,
    seed: int | None = None,
) -> list[float]:
    """Follows a policy in an environment, and gives the return of each episode.

    `describe` and `actions` name observations and actions, as they do for `Recorder`.
    """
    inner = env.unwrapped
    if isinstance(inner, RuleEnv) and not describe and (unseen := policy.observes & inner.hidden):
        raise ValueError(
            f"the policy acts on {', '.join(sorted(unseen))}, which the environment does not show;"
            " give both the same observable line"
        )
    describe, name = _naming(env, describe, actions)
    named = {str(parse_atom(name(one), "<actions>")): one for one in _every(env.action_space)}
    returns = []
    for episode in range(episodes):
        observation, _ = env.reset(seed=None if episode else seed)
        agent, total = policy.agent(), 0.0
        for _ in range(max_steps):
            if (action := agent.act(describe(observation))) not in named:
                raise ValueError(f"the environment has no action {action}; name it with actions=")
            observation, reward, terminated, truncated, _ = env.step(named[action])
            total += float(reward)
            if terminated or truncated:
                break
        returns.append(total)
    return returns


def _every(space: spaces.Space[Any]) -> Iterable[Any]:
    if isinstance(space, spaces.Discrete):
        return range(space.start, space.start + space.n)
    if isinstance(space, spaces.MultiDiscrete):
        codes = np.ndindex(*space.nvec.ravel())
        return (np.reshape(code, space.shape) + space.start for code in codes)
    raise ValueError(f"a policy needs Discrete or MultiDiscrete actions, not {space}")


def _naming(
    env: gymnasium.Env[Any, Any],
    describe: Callable[[Any], Iterable[str]] | None,
    actions: Sequence[str] | Callable[[Any], str] | None,
) -> tuple[Callable[[Any], Iterable[str]], Callable[[Any], str]]:
    """Functions that name the environment's observations and its actions."""
    inner = env.unwrapped
    if isinstance(inner, RuleEnv) and env.observation_space is inner.observation_space:
        describe = describe or inner.describe
    if isinstance(inner, RuleEnv) and env.action_space is inner.action_space:
        actions = actions or inner.actions
    naming = _listed(env.action_space, actions) if isinstance(actions, Sequence) else actions
    return describe or _by_place(env.observation_space), naming or _numbered(env.action_space)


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
