"""`ruledsl fmt` and the style."""

import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ruledsl.syntax.formatter import format_text
from ruledsl.syntax.highlighting import passages, words
from ruledsl.syntax.parser import parse
from ruledsl.syntax.printer import show
from tests.syntax.strategies import statements

GAPS = [" ", " ", " ", "  ", "\t", "\n ", " # a\n  ", "\n# b\n\n   #c  \n\t"]
ENDS = ["\n", "\n\n\n", " # d\n", "\n  # e\n", '\n\n#\n# "f\n']


def comments(text):
    found = (word for block in passages(text) for word in words(block))
    return [token.text.rstrip() for role, token in found if role == "comment"]


@st.composite
def untidy_files(draw):
    rng, text = draw(st.randoms(use_true_random=True)), ""
    for statement in draw(st.lists(statements, min_size=1, max_size=3)):
        (block,) = passages(show(statement, names=()))
        first, *others = (block.text[token.start : token.end] for _, token in words(block))
        text += first + "".join(rng.choice(GAPS) + other for other in others) + rng.choice(ENDS)
    return text


@settings(max_examples=200)
@given(untidy_files(), st.sampled_from([20, 100]))
def test_formatting_keeps_tree_and_comments_and_is_done_in_one_pass(text, line_length):
    tidy = format_text(text, line_length=line_length)
    assert parse(tidy).statements == parse(text).statements != ()
    assert comments(tidy) == comments(text)
    assert format_text(tidy, line_length=line_length) == tidy


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", ""),
        ("\n\n# only  \n\n\n", "# only\n"),
        ("∀ x,y. P( x )∧R(x,y) → ¬Q(y)", "forall x y. P(x) & R(x, y) -> ~Q(y)\n"),
        ("A,B=true -.50->C\n\n\n\n-a , 1->\n  D", "A & B -0.5-> C\n\n-a-> D\n"),
        ("A # 1\nLong -> B # 2\n\nC # 3", "A          # 1\nLong -> B  # 2\n\nC  # 3\n"),
        (
            "A # why\n & B\n# next\n -> C # so",
            "A         # why\n    & B\n    # next\n    -> C  # so\n",
        ),
        ('Bill != "Ship"\nShip = "a b"', 'Bill != "Ship"\nShip = "a b"\n'),
    ],
)
def test_style(before, after):
    assert format_text(before) == after


def test_long_statements_are_wrapped():
    text = (
        "forall x. Clear(x) & Light(x) & Near(x) & Dry(x)"
        " -grab(x)-> 0.8: Holding(x) & ~OnTable(x) & ~Clear(x) | 0.1: Broken(x)\n"
        "var Colour: red | green | blue | yellow | orange"
    )
    assert format_text(text, line_length=45).splitlines() == [
        "forall x. Clear(x) & Light(x) & Near(x)",
        "    & Dry(x)",
        "    -grab(x)-> 0.8: Holding(x) & ~OnTable(x)",
        "        & ~Clear(x)",
        "    | 0.1: Broken(x)",
        "var Colour: red | green | blue | yellow",
        "    | orange",
    ]


def test_files_are_rewritten_with_their_mode_and_line_ends(run, write):
    path, tidy = write("kb/a.rules", "A,B\r\n"), write("kb/b.rules", "A\n")
    path.chmod(0o640)
    untouched = tidy.stat().st_ino
    assert run("fmt", "kb").exit_code == 0
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"A & B\r\n", 0o640)
    assert tidy.stat().st_ino == untouched
    assert run("fmt", "--check").exit_code == 0


def test_check_and_diff_change_nothing(run, write):
    path = write("a.rules", "A,B")
    checked, compared = run("fmt", "--check", path), run("fmt", "--diff", path)
    assert (checked.exit_code, checked.stdout) == (1, "would reformat a.rules\n")
    assert compared.exit_code == 1
    assert compared.stdout.endswith("-A,B\n\\ No newline at end of file\n+A & B\n")
    assert path.read_text() == "A,B"


def test_a_file_with_a_syntax_error_is_left_and_the_others_are_done(run, write):
    broken, table, other = (
        write("a.rules", "A,B\nC ->\n"),
        write("t.csv", "a,b"),
        write("b.rules", "A,B"),
    )
    done = run("fmt", broken, table, other)
    assert done.exit_code == 1 and "a.rules:2:5" in done.stderr
    assert [path.read_text() for path in (broken, table, other)] == [
        "A,B\nC ->\n",
        "a,b",
        "A & B\n",
    ]


def test_standard_input_and_line_length(run, write):
    write("ruledsl.toml", "line-length = 20")
    assert (
        run("fmt", "-", input="Fever & Cough -0.9-> Flu").stdout
        == "Fever & Cough\n    -0.9-> Flu\n"
    )


@pytest.mark.parametrize("command", [["fmt"], ["lint", "--fix"]])
def test_a_full_disk_leaves_the_old_file(run, write, monkeypatch, command):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    path = write("a.rules", "A,A -> B\n")
    monkeypatch.setattr(os, "fsync", full)
    done = run(*command, path)
    assert done.exit_code == 1 and "No space left" in done.stderr
    assert (path.read_text(), os.listdir()) == ("A,A -> B\n", ["a.rules"])
