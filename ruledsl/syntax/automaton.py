"""Runs the LALR automaton that Lark makes of a grammar.

Importing Lark and building the automaton take longer than all the rest of a small `lint`. So the
automaton is kept as plain data beside the package's bytecode, and is trusted no further than that.
"""

import marshal
import os
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from importlib import import_module
from operator import itemgetter
from typing import Any

from ruledsl.syntax.lexer import Token

END = "$END"
LAYOUT = 1  # of the kept tables: raise it when _build_tables changes

Build = Callable[[Any], Any]

Picks = list[int | None]
"""A node's children by their place in its rule: None for one left out, ~place for several."""


class Rejected(Exception):
    """The token at `index`, or the end, fits nowhere."""

    def __init__(self, index: int) -> None:
        self.index = index


class Automaton:
    def __init__(self, grammar: str, builder: object) -> None:
        """`builder` has a method for each rule of the grammar, which takes the rule's children."""
        self._start, self._end, self._actions, rules = _tables(grammar)
        self._rules = [
            (symbol, size, _reducer(picks, size, getattr(builder, node) if node else None))
            for symbol, size, node, picks in rules
        ]

    def parse(self, tokens: Sequence[Token]) -> Any:
        actions, rules = self._actions, self._rules
        state, states, values = self._start, list[int](), list[Any]()
        for index, kind in enumerate([*map(itemgetter(0), tokens), END]):
            while (action := actions[state].get(kind)) is not None and action < 0:
                symbol, size, build = rules[~action]
                if size > 1:
                    values[-size:] = (build(values[-size:]),)
                    del states[1 - size :]
                elif build:
                    values[-1] = build(values[-1:])
                state = actions[states[-1]][symbol]
                if state == self._end and kind == END:
                    return values[0]
            if action is None:
                break
            states.append(state)
            values.append(tokens[index])
            state = action
        raise Rejected(index)

    def followers(self, kinds: Sequence[str], candidates: Iterable[str]) -> list[str]:
        """Those of the candidate terminals that may come after tokens of these kinds."""

        def advance(states: list[int], kind: str) -> bool:
            while (action := self._actions[states[-1]].get(kind)) is not None and action < 0:
                symbol, size, _ = self._rules[~action]
                states[-size:] = [self._actions[states[-size - 1]][symbol]]
                if states[-1] == self._end and kind == END:
                    return True
            states.append(action)
            return action is not None

        states = [self._start]
        for kind in kinds:
            advance(states, kind)
        return [kind for kind in candidates if advance(states.copy(), kind)]


def _reducer(picks: Picks | int, size: int, make: Build | None) -> Any:
    """The function from a rule's parts to its value, or None if that is its one part."""
    if isinstance(picks, int):
        return itemgetter(picks) if size > 1 else None
    if picks == [*range(size)]:
        return make or list

    def gather(parts: list[Any]) -> Any:
        children: list[Any] = []
        for pick in picks:
            if pick is None or pick >= 0:
                children.append(None if pick is None else parts[pick])
            elif children:
                children += parts[~pick]
            else:
                children = parts[~pick]  # grown in place, so that long lists take linear time
        return make(children) if make else children

    return gather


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
