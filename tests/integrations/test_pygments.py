from hypothesis import given
from hypothesis import strategies as st
from pygments import token
from pygments.lexers import get_lexer_by_name, get_lexer_for_filename

from ruledsl.integrations.pygments import RulesLexer
from ruledsl.syntax.highlighting import passages, words


def roles(text):
    found = (word for block in passages(text) for word in words(block))
    return [(t.text, role) for role, t in found if role not in ("operator", "punctuation")]


def test_a_word_has_the_role_that_the_parser_gives_it():
    assert roles("# a\nforall x. count(x, b) & T > -5 -load(x),0.7-> C = red # b") == [
        ("# a", "comment"),
        *[("forall", "keyword"), ("x", "logical"), ("count", "variable"), ("x", "logical")],
        *[("b", "object"), ("T", "variable"), ("5", "number"), ("load", "action")],
        *[("x", "logical"), ("0.7", "number"), ("C", "variable"), ("red", "value")],
        ("# b", "comment"),
    ]
    assert [
        role for _, role in roles('var C(_): r | g\naction a, b\nload F from "f.csv"\n2nd')
    ] == [
        *("keyword", "variable", "logical", "value", "value", "keyword", "action", "action"),
        *("keyword", "variable", "keyword", "path", "error"),
    ]


def test_pygments_finds_the_lexer():
    assert (
        type(get_lexer_by_name("ruledsl")) is type(get_lexer_for_filename("a.rules")) is RulesLexer
    )
    assert (token.Name.Function, "go") in RulesLexer().get_tokens("A -go-> B")


@given(st.text(alphabet='Ax0é\u0301 \t\r\n#"\\()-.>&:=∀😀\x0c', max_size=40))
def test_no_text_is_lost(text):
    assert "".join(value for _, _, value in RulesLexer().get_tokens_unprocessed(text)) == text
