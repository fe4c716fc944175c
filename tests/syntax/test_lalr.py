"""The shipped parse tables are fresh, and our driver does what Lark's parser does."""

import os
import subprocess
import sys
from importlib.resources import files

import lark
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ruledsl.diagnostics import Block
from ruledsl.grammar.generate import tables
from ruledsl.syntax.lalr import END, LalrParser, UnexpectedToken, shipped_tables
from ruledsl.syntax.lexer import tokens
from tests.syntax.strategies import statements
from tests.syntax.test_fuzz import damaged
from tests.syntax.test_round_trip import CANONICAL

GRAMMAR, SHIPPED = (
    files("ruledsl.grammar").joinpath(name).read_text("utf-8")
    for name in ("rules.lark", "rules.json")
)
TABLES = shipped_tables()
TERMINALS = {symbol for row in TABLES.states for symbol in row} - {
    production.symbol for production in TABLES.productions
}
LARK = lark.Lark(GRAMMAR, parser="lalr", lexer="basic")
OURS = LalrParser(
    TABLES,
    {
        node: lambda _, children, node=node: lark.Tree(node, list(children))
        for _, _, node, _ in TABLES.productions
    },
)


def test_the_shipped_tables_are_fresh():
    assert tables(GRAMMAR) == SHIPPED, "run `make tables`"


@pytest.mark.parametrize("seed", ["1", "2"])
def test_the_tables_do_not_depend_on_the_hash_seed(seed):
    command = [sys.executable, "-m", "ruledsl.grammar.generate"]
    environment = os.environ | {"PYTHONHASHSEED": seed}
    assert subprocess.check_output(command, env=environment, text=True) == SHIPPED


def test_the_tables_do_not_depend_on_the_order_of_the_rules():
    assert tables("\n\n".join(reversed(GRAMMAR.split("\n\n"))) + "\n") == SHIPPED


def by_lark(found):
    """The tree, or the index of the rejected token and the terminals that would be accepted."""
    parser = LARK.parse_interactive("")
    for index, token in enumerate([*found, lark.Token(END, "")]):
        before = parser.copy()
        try:
            tree = parser.feed_token(token)
        except lark.UnexpectedToken:
            return index, before.accepts()
    return tree


def by_our_driver(found):
    # The driver reads a token's type at index 0, and passes the token on untouched.
    try:
        tree = OURS.parse([(token.type, token) for token in found], None)
    except UnexpectedToken as error:
        prefix = [token.type for token in found[: error.index]]
        return error.index, set(OURS.expected(prefix, TERMINALS))
    for node in tree.iter_subtrees():
        node.children = [c[1] if isinstance(c, tuple) else c for c in node.children]
    return tree


def numbered(types):
    """Tokens that are all different, so that trees are equal only if each is in the same place."""
    return [lark.Token(kind, str(index)) for index, kind in enumerate(types)]


def types_in(text):
    return [token.type for token in tokens(Block("", 1, text))]


@settings(max_examples=200)
@given(statements.map(str) | st.sampled_from(CANONICAL))
def test_the_driver_builds_the_same_tree_as_lark(text):
    found = numbered(types_in(text))
    expected = by_lark(found)
    assert isinstance(expected, lark.Tree)
    assert by_our_driver(found) == expected


@settings(max_examples=300)
@given(damaged().map(types_in) | st.lists(st.sampled_from(sorted(TERMINALS - {END})), max_size=5))
def test_the_driver_rejects_the_same_token_and_expects_the_same_ones_as_lark(types):
    found = numbered(types)
    assert by_our_driver(found) == by_lark(found)


@settings(max_examples=200)
@given(st.data())
def test_the_driver_agrees_with_lark_on_random_walks_through_the_grammar(data):
    types = []
    while len(types) < 25:
        following = data.draw(st.sampled_from(OURS.expected(types, sorted(TERMINALS))))
        if following == END:
            break
        types.append(following)
    found = numbered(types)
    assert by_our_driver(found) == by_lark(found)
