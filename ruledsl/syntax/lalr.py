"""A table-driven LALR(1) shift-reduce parser, memoised on the sequence of token types.

Lark generates the tables ahead of time (`ruledsl.grammar.generate`), because importing it would
take a third of a small command's time. This driver is also several times faster than Lark's: the
statements of a large file have few distinct sequences of token types, and each is parsed once.
"""

import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

from ruledsl import grammar
from ruledsl.syntax.lexer import Token

END = "$END"

_MEMOISED = 4096  # sequences of token types
_token_type = itemgetter(0)

SemanticAction = Callable[[Any, Any], Any]
"""Builds a node from the caller's context and the node's children."""

Reduction = tuple[SemanticAction, Callable[[list[Any]], Any]]
"""A semantic action, and a function that selects its children from the values so far."""


class Production(NamedTuple):
    symbol: str
    length: int
    node: str
    """The name of its semantic action, or "" if its children are passed up as they are."""
    children: list[int | None] | int
    """Indices into the right-hand side: None is an absent optional part, and ~i splices in the
    list at i. A single index means that this one part replaces the production."""


class ParseTables(NamedTuple):
    """State 0 is the start. A state maps a symbol to the next state, or to ~production."""

    states: list[dict[str, int]]
    productions: list[Production]
    accept: int


def shipped_tables() -> ParseTables:
    """The tables of grammar/rules.lark."""
    # importlib.resources takes longer to import than the tables take to load.
    with open(os.path.join(grammar.__path__[0], "rules.json"), "rb") as file:
        data = json.load(file)
    return ParseTables(
        data["states"], [Production(*p) for p in data["productions"]], data["accept"]
    )


class UnexpectedToken(Exception):
    """The grammar rejects the token at `index`, or the end if that is past the last token."""

    def __init__(self, index: int) -> None:
        self.index = index


class LalrParser:
    def __init__(self, tables: ParseTables, actions: Mapping[str, SemanticAction]) -> None:
        self._states, self._productions, self._accept = tables
        self._actions = actions
        self._reductions = lru_cache(_MEMOISED)(self._shift_reduce)

    def parse(self, tokens: Sequence[Token], context: object) -> Any:
        """The value of the start symbol. `context` is passed to every semantic action."""
        reductions, rejected = self._reductions(tuple(map(_token_type, tokens)))
        values: list[Any] = [*tokens, None]
        for action, children in reductions:
            values.append(action(context, children(values)))
        if rejected is not None:
            raise UnexpectedToken(rejected)
        return values[-1]

    def expected(self, prefix: Sequence[str], terminals: Iterable[str]) -> list[str]:
        """Those of the `terminals` that may follow a valid prefix of token types."""

        def advance(stack: list[int], terminal: str) -> bool:
            while (action := self._states[stack[-1]].get(terminal)) is not None and action < 0:
                symbol, length, _, _ = self._productions[~action]
                stack[-length:] = [self._states[stack[-length - 1]][symbol]]
                if stack[-1] == self._accept and terminal == END:
                    return True
            if action is not None:
                stack.append(action)
            return action is not None

        stack = [0]
        for terminal in prefix:
            advance(stack, terminal)
        return [terminal for terminal in terminals if advance(stack.copy(), terminal)]

    def _shift_reduce(self, types: tuple[str, ...]) -> tuple[list[Reduction], int | None]:
        """The reductions in order, and the index of the rejected token if there is one.

        The value stack holds indices into the list that `parse` fills: the tokens, then None, then
        the result of each reduction.
        """
        states, absent = self._states, len(types)
        stack, values, reductions = [0], list[Any](), list[Reduction]()
        for index, terminal in enumerate((*types, END)):
            while (action := states[stack[-1]].get(terminal)) is not None and action < 0:
                symbol, length, node, children = self._productions[~action]
                value = _select(values[-length:], children, absent)
                if node:
                    # With a single index, itemgetter would not return a sequence.
                    keys = value if len(value) > 1 else [slice(value[0], value[0] + 1)]
                    reductions.append((self._actions[node], itemgetter(*keys)))
                    value = absent + len(reductions)
                values[-length:] = [value]
                stack[-length:] = [states[stack[-length - 1]][symbol]]
                if stack[-1] == self._accept and terminal == END:
                    return reductions, None
            if action is None:
                break
            stack.append(action)
            values.append(index)
        return reductions, index


def _select(parts: list[Any], children: list[int | None] | int, absent: int) -> Any:
    """Applies `Production.children` to the values of a right-hand side."""
    if isinstance(children, int):
        return parts[children]
    selected: list[int] = []
    for child in children:
        if child is None or child >= 0:
            selected.append(absent if child is None else parts[child])
        elif selected:
            selected += parts[~child]
        else:
            selected = parts[~child]  # grown in place, so that long lists take linear time
    return selected
