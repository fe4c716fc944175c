"""Runs the LALR automaton that Lark makes of a grammar.

Importing Lark and building the automaton take longer than all the rest of a small `lint`. So the
automaton is kept as plain data beside the package's bytecode, and is trusted no further than that.
"""

import marshal
import os
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from importlib import import_module
from operator import itemgetter
from typing import Any

from ruledsl.syntax.lexer import Token

END = "$END"
LAYOUT = 1  # of the kept tables: raise it when _build_tables changes

_SHAPES = 4096
_kind = itemgetter(0)

Step = tuple[Callable[[Any], Any], Callable[[list[Any]], Any]]
"""A method of the builder, and what takes its children from the values so far."""

Picks = list[int | None]
"""A node's children by their place in its rule: None for one left out, ~place for several."""


class Rejected(Exception):
    """The token at `index`, or the end, fits nowhere."""

    def __init__(self, index: int) -> None:
        self.index = index


class Automaton:
    """Statements whose tokens are of the same kinds are built by the same steps, found once."""

    def __init__(self, grammar: str, builder: object) -> None:
        """`builder` has a method for each rule of the grammar, which takes the rule's children."""
        self._start, self._end, self._actions, self._rules = _tables(grammar)
        self._builder = builder
        self._recipe = lru_cache(_SHAPES)(self._run)

    def parse(self, tokens: Sequence[Token]) -> Any:
        steps, rejected = self._recipe(tuple(map(_kind, tokens)))
        values: list[Any] = [*tokens, None]
        for make, children in steps:
            values.append(make(children(values)))
        if rejected is not None:
            raise Rejected(rejected)
        return values[-1]

    def followers(self, kinds: Sequence[str], candidates: Iterable[str]) -> list[str]:
        """Those of the candidate terminals that may come after tokens of these kinds."""

        def advance(states: list[int], kind: str) -> bool:
            while (action := self._actions[states[-1]].get(kind)) is not None and action < 0:
                symbol, size, _, _ = self._rules[~action]
                states[-size:] = [self._actions[states[-size - 1]][symbol]]
                if states[-1] == self._end and kind == END:
                    return True
            states.append(action)
            return action is not None

        states = [self._start]
        for kind in kinds:
            advance(states, kind)
        return [kind for kind in candidates if advance(states.copy(), kind)]

    def _run(self, kinds: tuple[str, ...]) -> tuple[list[Step], int | None]:
        """The steps, and the place of the token that stopped them, if one did.

        A value is known by its place: the tokens come first, then None, then each step's result.
        """
        actions, absent = self._actions, len(kinds)
        states, places, steps = [self._start], list[Any](), list[Step]()
        for index, kind in enumerate((*kinds, END)):
            while (action := actions[states[-1]].get(kind)) is not None and action < 0:
                symbol, size, node, picks = self._rules[~action]
                made = _picked(places[-size:], picks, absent)
                if node:
                    several = made if len(made) > 1 else [slice(made[0], made[0] + 1)]
                    steps.append((getattr(self._builder, node), itemgetter(*several)))
                    made = absent + len(steps)
                places[-size:] = [made]
                states[-size:] = [actions[states[-size - 1]][symbol]]
                if states[-1] == self._end and kind == END:
                    return steps, None
            if action is None:
                break
            states.append(action)
            places.append(index)
        return steps, index


def _picked(parts: list[Any], picks: Picks | int, absent: int) -> Any:
    """A rule's children, or the one part that stands for the rule."""
    if isinstance(picks, int):
        return parts[picks]
    children: list[int] = []
    for pick in picks:
        if pick is None or pick >= 0:
            children.append(absent if pick is None else parts[pick])
        elif children:
            children += parts[~pick]
        else:
            children = parts[~pick]  # grown in place, so that long lists take linear time
    return children


def _tables(grammar: str) -> Any:
    folder = import_module("ruledsl.grammar").__path__[0]
    with open(os.path.join(folder, grammar), "rb") as file:
        source = file.read()
    kept = os.path.join(folder, "__pycache__", f"{grammar}.{zlib.crc32(source, LAYOUT):x}.tables")
    with suppress(OSError, EOFError, ValueError), open(kept, "rb") as file:
        return marshal.loads(file.read())
    tables = _build_tables(source.decode())
    with suppress(OSError):  # a read-only install builds them each time
        os.makedirs(os.path.dirname(kept), exist_ok=True)
        with open(f"{kept}.{os.getpid()}", "wb") as draft:
            marshal.dump(tables, draft)
        os.replace(draft.name, kept)
    return tables


def _build_tables(source: str) -> Any:
    """An action is a state to go to, or ~rule to reduce by."""
    from lark import Lark, Tree

    lark = Lark(source, parser="lalr", lexer="basic")
    automaton: Any = lark.parse_interactive("").parser_state.parse_conf
    numbers = {rule: ~number for number, rule in enumerate(lark.rules)}
    actions = [
        {str(symbol): numbers.get(target, target) for symbol, (_, target) in row.items()}
        for _, row in sorted(automaton.states.items())
    ]
    rules = []
    for rule in lark.rules:
        # Lark's own callback, given places for parts, shows which it keeps and in what order.
        places = [
            Tree("", [~place]) if symbol.name.startswith("_") else place
            for place, symbol in enumerate(rule.expansion)
        ]
        shape = automaton.callbacks[rule](places)
        if isinstance(shape, Tree):
            node, picks = "" if shape.data.startswith("_") else str(shape.data), shape.children
        else:
            node, picks = "", shape
        rules.append((str(rule.origin.name), len(rule.expansion), node, picks))
    return automaton.start_state, automaton.end_state, actions, rules
