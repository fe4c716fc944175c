"""Building a trace step by step, interning its texts so that each is parsed once."""

from __future__ import annotations

import json
import math
import re
from array import array
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import suppress
from numbers import Integral
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ruledsl.data.assignments import as_texts
from ruledsl.data.trace import NO_FRAME, Trace
from ruledsl.diagnostics import Diagnostic, RuleError, Span
from ruledsl.syntax.constants import FALSE, TRUE, Constant, constant
from ruledsl.syntax.parser import parse_atom, parse_fact
from ruledsl.syntax.tree import TOLERANCE, Atom, Literal

T = TypeVar("T")

State = str | Sequence[str]

EXAMPLE = (
    '{"state": ["on(a, b)", "Color(a) = red"], "action": "pick-up(a)", "next": ["holding(a)"]}'
)
_PHRASE = re.compile(r"[\w-]+(?: [\w-]+)+|-?\d+")  # `go left` and `3` are names, as in a table
_QUOTED_LENGTH = 60
_NUMBERS = int, float, np.integer, np.floating
_LARGEST_REWARD = 1e30


class _ParsedText(NamedTuple):
    """A text's literals, and whether it was an uncertain percept."""

    literals: list[int]
    doubtful: bool


class TraceBuilder:
    def __init__(self, path: str = "", ignored: Container[str] = ()) -> None:
        """The variables of the `ignored` names are left out of the states."""
        self._path, self._line, self._ignored = path, 1, ignored
        self.dropped: set[str] = set()
        """The ignored names that occurred."""
        self._literals: dict[Literal, int] = {}
        self._false_literals: set[int] = set()
        self._atoms: dict[Atom, int] = {}
        self._atom_of: list[int] = []
        self._first_uses: dict[tuple[str, str], tuple[Literal, int]] = {}
        self._literal_of_text: dict[str, int] = {}
        self._parsed_texts: dict[str, _ParsedText] = {}
        self._frames: dict[bytes, int] = {}
        self._last_frame: tuple[State | None, int] = (None, NO_FRAME)
        self._actions: dict[Atom, int] = {}
        self._action_texts: dict[str, int] = {}
        self._object_lists: dict[tuple[Constant, ...], int] = {(): 0}
        self._objects: dict[
            int, tuple[object, int]
        ] = {}  # by episode: the last list, and its number
        self._episodes: dict[object, int] = {}
        self._episode = -1
        self._steps, self._rewards = array("i"), array("d")
        self._unnamed, self._doubtful = False, 0

    def add(self, line: int, step: Mapping[str, Any]) -> None:
        self._line = line
        episode, objects = self._episode_number(step.get("episode")), step.get("objects")
        listed = self._objects.get(episode, (None, 0))
        if objects is not None and objects != listed[0]:
            self._objects[episode] = listed = objects, self._object_list(objects)
        before, taken = self._frame(step["state"], "state"), self._action(step["action"])
        after = NO_FRAME if step.get("next") is None else self._frame(step["next"], "next")
        done = self._done(step.get("done"))
        self._steps.extend((before, taken, after, listed[1], episode, line, done))
        self._rewards.append(self._reward(step.get("reward")))
        self._episode = -1 if done else episode

    def _episode_number(self, label: object) -> int:
        """A step with no label continues the episode above, unless that is done."""
        if label is None and self._episode >= 0:
            return self._episode
        key = object() if label is None else str(label)
        return self._episodes.setdefault(key, len(self._episodes))

    def _reward(self, reward: Any) -> float:
        if reward is None:
            return math.nan
        if not isinstance(reward, _NUMBERS) or not -_LARGEST_REWARD < reward < _LARGEST_REWARD:
            raise self._fault('"reward" must be a number', 'write "reward": -1.5, or leave it out')
        return float(reward)

    def _done(self, done: Any) -> bool:
        if done not in (None, False, True):
            raise self._fault('"done" must be true or false', 'write "done": true, or leave it out')
        return bool(done)

    def finish(self) -> Trace:
        """The steps of each episode are brought together, in their order."""
        true = np.array([literal.value != FALSE for literal in self._literals], bool)
        members = np.frombuffer(b"".join(self._frames), np.int32)
        steps = np.array(self._steps, np.int32).reshape(-1, 7)
        order = np.argsort(steps[:, 4], kind="stable")
        before, taken, after, listed, episodes, lines, done = steps[order].T.copy()
        return Trace(
            tuple(literal for literal in self._literals if literal.value != FALSE),
            np.cumsum([0, *map(len, self._frames)]) // members.itemsize,
            (np.cumsum(true, dtype=np.int32) - 1)[members],
            tuple(self._actions),
            tuple(self._object_lists),
            *(before, taken, after, listed, episodes, lines),
            rewards=np.array(self._rewards)[order],
            done=done.astype(np.bool_),
            path=self._path,
            unnamed=self._unnamed,
            doubtful=self._doubtful,
        )

    def _frame(self, state: State, key: str) -> int:
        if not isinstance(state, str | list | tuple | set | frozenset):
            state = self._assignment(state, key)
        if state == self._last_frame[0]:
            return self._last_frame[1]
        texts = [state] if isinstance(state, str) else state
        try:
            members = set(map(self._literal_of_text.__getitem__, texts))
        except (KeyError, TypeError):
            members = self._read(texts, key)
        if len(self._atoms) < len(self._literals):
            self._check_one_value_each(members, key)
        packed = array(
            "i", sorted(members - self._false_literals if self._false_literals else members)
        )
        frame = self._frames.setdefault(packed.tobytes(), len(self._frames))
        self._last_frame = state if isinstance(state, str) else list(state), frame
        return frame

    def _assignment(self, state: object, key: str) -> list[str]:
        if not isinstance(state, Mapping):
            raise self._fault(f'"{key}" must be a list of texts, or an object of values')
        try:
            texts: list[str] = as_texts(state)
        except ValueError as error:
            hint = 'give each part a name of its own: {"x": 1, "y": 2, "Holding(key)": true}'
            raise self._fault(f'in "{key}", {error}', hint) from None
        return texts

    def _read(self, texts: Sequence[str], key: str) -> set[int]:
        if not all(isinstance(text, str) for text in texts):
            raise self._fault(f'"{key}" must be a list of texts')
        parsed_texts = [
            self._parsed_texts.get(text) or self._parse_text(text, key) for text in texts
        ]
        self._doubtful += any(parsed.doubtful for parsed in parsed_texts)
        return {literal for parsed in parsed_texts for literal in parsed.literals}

    def _parse_text(self, text: str, key: str) -> _ParsedText:
        parsed = _ParsedText([], False)
        if text.strip():
            alternatives = self._parse(parse_fact, text, key).alternatives
            best = max(alternatives, key=lambda percept: percept.probability)
            self._unnamed |= bool(best.variables)
            unlikely = len(alternatives) == 1 and best.probability < 0.5 and not best.variables
            names = {variable: variable.name for variable in best.variables}
            self.dropped.update(x.atom.name for x in best.literals if x.atom.name in self._ignored)
            kept = (each for each in best.literals if each.atom.name not in self._ignored)
            literals = [self._literal(each.bind(names)) for each in kept if not unlikely]
            parsed = _ParsedText(literals, best.probability < 1 - TOLERANCE)
        if len(parsed.literals) == 1 and not parsed.doubtful:
            self._literal_of_text[text] = parsed.literals[0]
        self._parsed_texts[text] = parsed
        return parsed

    def _literal(self, written: Literal) -> int:
        atom, value = Atom(written.atom.name, written.atom.args), written.value
        if written.op == "!=" and value in (TRUE, FALSE):
            value = FALSE if value == TRUE else TRUE
        elif written.op != "=" or written.lag:
            hint = "list what holds, as `on(a, b)` or `Color(a) = red`; the rest is false"
            raise self._fault(f"a state cannot hold {written}", hint)
        literal = Literal(atom, "=", value)
        if literal not in self._literals:
            self._check_use("variable", literal)
            if value == FALSE:
                self._false_literals.add(len(self._literals))
            self._literals[literal] = len(self._literals)
            self._atom_of.append(self._atoms.setdefault(atom, len(self._atoms)))
        return self._literals[literal]

    def _action(self, action: object) -> int:
        text = str(action) if isinstance(action, Integral) else action
        if not isinstance(text, str) or isinstance(action, bool):
            raise self._fault('"action" must be a text or an integer')
        if text not in self._action_texts:
            is_phrase = _PHRASE.fullmatch(text)
            written = Atom(text) if is_phrase else self._parse(parse_atom, text, "action")
            atom = Atom(written.name, written.args)
            self._check_use("action", Literal(atom))
            self._action_texts[text] = self._actions.setdefault(atom, len(self._actions))
        return self._action_texts[text]

    def _object_list(self, objects: Any) -> int:
        listed = isinstance(objects, list | tuple)
        if not listed or not all(type(name) in (str, int, float) for name in objects):
            raise self._fault('"objects" must be a list of names', 'write "objects": ["a", "b"]')
        names = tuple(dict.fromkeys(_object(str(name)) for name in objects))
        return self._object_lists.setdefault(names, len(self._object_lists))

    def _parse(self, parse: Callable[[str, str], T], text: str, key: str) -> T:
        try:
            return parse(text, self._path)
        except RuleError as error:
            cause = error.diagnostics[0]
            shown = text if len(text) <= _QUOTED_LENGTH else text[:_QUOTED_LENGTH] + "..."
            message = f'cannot read `{shown}` in "{key}": {cause.message}'
            raise self._fault(message, cause.hint) from None

    def _check_use(self, kind: str, literal: Literal) -> None:
        """Refuses a name whose arity or kind of value differs from its first use."""
        name = literal.atom.name
        first, line = self._first_uses.setdefault((kind, name), (literal, self._line))
        if len(first.atom.args) != len(literal.atom.args):
            fault = "has two numbers of arguments"
            hint = f"give each {kind} one number of arguments"
        elif (first.value in (TRUE, FALSE)) != (literal.value in (TRUE, FALSE)):
            fault, hint = "is both yes/no and many-valued", "write it the same way on every line"
        else:
            return
        raise self._fault(f"{name} {fault}: {literal} here, and {first} on line {line}", hint)

    def _check_one_value_each(self, members: set[int], key: str) -> None:
        if len(set(map(self._atom_of.__getitem__, members))) == len(members):
            return
        literals, seen = list(self._literals), dict[int, int]()
        for member in sorted(members):
            other = seen.setdefault(self._atom_of[member], member)
            if other != member:
                message = f'"{key}" has both {literals[other]} and {literals[member]}'
                raise self._fault(message, "a variable has one value in a state")

    def _fault(self, message: str, hint: str = f"a step looks like {EXAMPLE}") -> RuleError:
        return RuleError(Diagnostic("trace", message, Span.at(self._path, self._line), hint))


def _object(text: str) -> Constant:
    """An object as `objects` lists it: bare, or in quotes as in a `.rules` file."""
    if len(text) > 1 and text[0] == text[-1] == '"':
        with suppress(ValueError):
            text = json.loads(text)
    return constant(text)
