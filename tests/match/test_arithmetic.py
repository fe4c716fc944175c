"""Expressions and aggregates against a plain reference, which works in fractions."""

import operator
import random
from fractions import Fraction

import pytest

import ruledsl
from ruledsl.match import constants

OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
TESTS = {"=": operator.eq, "!=": operator.ne, "<": operator.lt, ">=": operator.ge}
NUMBERS = ["0", "1", "2", "-3", "0.1", "0.2", "0.3", "1.5", "1000.1", "1000"]
LONG = ["9007199254740993", "9007199254740992", "1" + "0" * 30]
OBJECTS = [f"o{number}" for number in range(12)]


def expression(rng, depth):
    """Its text, and its value as a function of one object's cells."""
    if not depth or rng.random() < 0.25:
        leaf = rng.choice(["a", "b", "c", rng.choice(NUMBERS)])
        if leaf in "abc":
            return f"{leaf}(x)", lambda cells: cells.get(leaf)
        return leaf, lambda cells: Fraction(leaf)
    (left, first), (right, second) = expression(rng, depth - 1), expression(rng, depth - 1)
    op = rng.choice("+-*/")

    def value(cells):
        a, b = first(cells), second(cells)
        return None if None in (a, b) or (op == "/" and not b) else OPERATIONS[op](a, b)

    return f"({left} {op} {right})", value


def table(rng, numbers):
    texts = {o: {n: rng.choice(numbers) for n in "abc" if rng.random() < 0.9} for o in OBJECTS}
    facts = [f"{n}({o}) = {text}" for o, cells in texts.items() for n, text in cells.items()]
    facts += (f"T({o})" for o in OBJECTS)
    return "\n".join(facts), {o: {n: Fraction(t) for n, t in texts[o].items()} for o in OBJECTS}


def listed(text, query):
    return [belief.proposition for belief in ruledsl.parse(text).infer(query=[query])]


def values(text, query):
    return {p.split(" = ")[0]: Fraction(p.split(" = ")[1]) for p in listed(text, query)}


@pytest.mark.parametrize("seed", range(120))
def test_comparisons(seed):
    rng = random.Random(seed)
    facts, rows = table(rng, NUMBERS + LONG * (seed % 4 == 0))
    (left, first), (right, second) = expression(rng, 2), expression(rng, 1)
    op = rng.choice(list(TESTS))
    pairs = {o: (first(cells), second(cells)) for o, cells in rows.items()}
    holding = {f"H({o})" for o, pair in pairs.items() if None not in pair and TESTS[op](*pair)}
    rule = f"forall x: T. {left} * 1 {op} {right} -> H(x)"
    assert set(listed(f"{facts}\n{rule}", "H")) == holding


@pytest.mark.parametrize("kind", ["sum", "min", "max", "mean"])
@pytest.mark.parametrize("seed", range(15))
def test_aggregates(kind, seed):
    rng = random.Random(seed)
    facts, rows = table(rng, NUMBERS + LONG * (seed % 5 == 0))
    text, value = expression(rng, 1)
    links = {(rng.choice("pqr"), rng.choice(OBJECTS)) for _ in range(14)}
    facts += "".join(f"\nIn({g}, {o})" for g, o in sorted(links))
    reduce = {"sum": sum, "min": min, "max": max, "mean": lambda xs: sum(xs) / len(xs)}[kind]
    terms = {g: [value(rows[o]) for h, o in links if h == g] for g in "pqr"}
    terms = {g: [term for term in found if term is not None] for g, found in terms.items()}
    right = {f"S({g})": reduce(found) for g, found in terms.items() if found}
    got = values(f"{facts}\ndefine S(g) := {kind} x. {text} where In(g, x)", "S")
    assert got == pytest.approx(right, rel=1e-12)
    if kind == "sum" and "/" not in text and seed % 5:
        assert got == right  # decimals add up exactly


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("2025-03-01 - 2025-01-31", "29"),
        ("2024-02-28 + 2", "2024-03-01"),
        ("2024-02-28 + 0.5", '"2024-02-28 12:00:00"'),
        ('"2025-01-02 06:00" - 2025-01-01T00:00', "1.25"),
        ("1000.1 - 1000", "0.1"),
        ("1 / 3 * 3", "1"),
        ("99999999999 * 99999999999", "9999999999800000000001"),
        ("-(2 - 5) * -2", "-6"),
    ],
)
def test_values(text, value):
    assert listed(f"define V := {text}", "V") == [f"V = {value}"]


def test_dates_are_ordered_as_instants_and_never_against_numbers():
    facts = 'At(a, 2025-01-01) & At(b, "2025-01-01 00:00") & At(c, 2024-12-31) & At(d, 30000)\n'
    assert listed(facts + "forall x t. At(x, t) & t >= 2025-01-01 -> H(x)", "H") == ["H(a)", "H(b)"]
    assert listed(facts + "forall x t. At(x, t) & t = 2025-01-01 -> H(x)", "H") == ["H(a)"]
    assert listed(facts + "forall x t. At(x, t) & t > 5 -> H(x)", "H") == ["H(d)"]
    assert listed(facts + "define Last := max t. t where At(_, t) & t < 2025-01-01", "Last") == [
        "Last = 2024-12-31"
    ]


def test_a_bound_on_an_uncertain_number_among_constants_not_yet_measured(monkeypatch):
    monkeypatch.setattr(constants, "_FEW", 0)
    kb = ruledsl.parse(
        "forall x. Size(x) > 3 -> Big(x)\n0.6: Size(a) = 5 | 0.4: Size(a) = 2\nSize(b) = 1"
    )
    assert kb.infer()["Big(a)"].lower == pytest.approx(0.6)
