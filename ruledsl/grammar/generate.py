"""LALR(1) table generation: has Lark compile rules.lark, and prints the tables as JSON.

Lark's numbering depends on its version and on the hash seed. Rules and states are renumbered
canonically, so the output depends on the grammar alone. `ruledsl.syntax.lalr` describes the format.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from importlib.resources import files
from typing import Any

from lark import Lark, Tree
from lark.grammar import Rule


def tables(grammar: str) -> str:
    """The JSON text of a grammar's tables, with a line for each production and each state."""
    lark = Lark(grammar, parser="lalr", lexer="basic")
    parser: Any = lark.parse_interactive("").parser_state.parse_conf

    def name(symbol: str) -> str:
        return _canonical_name(symbol, lark.rules)

    rules = sorted(
        lark.rules, key=lambda rule: [name(s.name) for s in (rule.origin, *rule.expansion)]
    )
    rows = {
        state: dict(sorted((name(symbol), target) for symbol, (_, target) in row.items()))
        for state, row in parser.states.items()
    }
    states = _breadth_first(parser.start_state, rows)
    actions: dict[object, int] = {state: number for number, state in enumerate(states)}
    actions |= {rule: ~number for number, rule in enumerate(rules)}
    productions = [
        (name(rule.origin.name), len(rule.expansion), *_node(rule, parser.callbacks[rule]))
        for rule in rules
    ]
    table = [{symbol: actions[target] for symbol, target in rows[s].items()} for s in states]
    return (
        f'{{"accept": {actions[parser.end_state]},\n'
        f'"productions": {_lines(productions)},\n'
        f'"states": {_lines(table)}}}\n'
    )


def _canonical_name(symbol: str, rules: Sequence[Rule]) -> str:
    """Lark numbers the symbols that it adds for `*` and `+`. Each is named by what it repeats."""
    expansions = [[s.name for s in rule.expansion] for rule in rules if rule.origin.name == symbol]
    if not (expansions and symbol.startswith("__")):
        return str(symbol)
    repeated = (
        " ".join(_canonical_name(part, rules) for part in expansion)
        for expansion in expansions
        if symbol not in expansion
    )
    return f"({' | '.join(sorted(repeated))})+"


def _breadth_first(start: int, rows: Mapping[int, Mapping[str, int | Rule]]) -> list[int]:
    states = [start]
    for state in states:
        for target in rows[state].values():
            if isinstance(target, int) and target not in states:
                states.append(target)
    return states


def _node(rule: Rule, callback: Callable[[list[Any]], Any]) -> tuple[str, Any]:
    """The node that a rule builds and its children, found by running Lark's callback on indices."""
    indices = [
        Tree("", [~index]) if symbol.name.startswith("_") else index
        for index, symbol in enumerate(rule.expansion)
    ]
    built = callback(indices)
    if not isinstance(built, Tree):
        return "", built
    return "" if built.data.startswith("_") else str(built.data), built.children


def _lines(items: Sequence[object]) -> str:
    return "[\n" + ",\n".join(map(json.dumps, items)) + "\n]"


if __name__ == "__main__":
    print(tables(files("ruledsl.grammar").joinpath("rules.lark").read_text("utf-8")), end="")
