"""The engine against the brute-force reference, on seeded random programs."""

import re
from itertools import product
from math import exp, sqrt
from random import Random

import numpy as np
import pytest

import ruledsl
from ruledsl.api.acting import See
from ruledsl.dynamics.exact import outcomes, tabulation
from ruledsl.dynamics.likelihood.replay import Replay
from ruledsl.dynamics.sample import simulation
from ruledsl.files.traces import read_trace
from ruledsl.program import queries
from tests.dynamics.generate import case
from tests.dynamics.reference import Reference, mixed


def close(expected):
    return pytest.approx(expected, abs=1e-9)


def likely(marginals):
    return {text: share for text, share in marginals.items() if share > 1e-12}


def check_prediction(seed, shapes=None):
    made = case(seed, shapes=shapes)
    kb = ruledsl.parse(made.text)
    reference, query = Reference(kb.program), queries.query(kb.program, made.query)
    worlds, events = reference.first(), []
    for action in made.actions:
        seen = reference.where(worlds, query)
        if seed % 3 == len(events) and (total := sum(seen.values())):
            worlds = {world: share / total for world, share in seen.items()}
            events.append(See(made.query))
        if len(worlds) > 40 and events:
            break
        worlds = reference.do(worlds, queries.action(kb.program, action))
        events.append(action)
    found = kb.predict(events, query=made.query, states=True)
    assert likely(found.marginals) == close(likely(reference.marginals(worlds))), made
    assert found.queries[made.query] == close(sum(reference.where(worlds, query).values())), made
    assert [share for share, _ in found.states] == close(reference.states(worlds)), made


@pytest.mark.parametrize("seed", range(120))
def test_predictions_match_the_reference(seed):
    check_prediction(seed)


@pytest.mark.parametrize("seed", range(200, 240))
def test_groups_that_are_never_tabulated_give_the_same(seed, monkeypatch):
    for name in ("_SPARE_CELLS", "_CELLS_A_NODE", "_GROWTH"):
        monkeypatch.setattr(tabulation, name, 0)
    check_prediction(seed)


@pytest.mark.parametrize("seed", range(300, 340))
def test_summarised_races_give_the_same(seed, monkeypatch):
    monkeypatch.setattr(outcomes, "MAX_EXPANDED", 1 + seed % 2)
    check_prediction(seed, ["K({}) = {value}", "Pos = {}", "P({})"])


@pytest.mark.parametrize("seed", range(30))
def test_order_and_renaming_change_nothing(seed):
    made = case(seed, percepts=False)
    swaps = {"x": "y", "y": "x", "o1": "o2", "o2": "o1", "P": "Q", "Q": "P", "u": "v", "v": "u"}

    def renamed(text):
        return re.sub(r"\w+", lambda word: swaps.get(word[0], word[0]), text)

    shuffled = made._replace(statements=Random(seed).sample(made.statements, len(made.statements)))
    found = ruledsl.parse(renamed(shuffled.text)).predict(map(renamed, made.actions)).marginals
    expected = ruledsl.parse(made.text).predict(made.actions).marginals
    assert {renamed(text): share for text, share in found.items()} == close(expected)


def assert_frequencies(found, exact, runs):
    for key in found.keys() | exact.keys():
        p = exact.get(key, 0)
        margin = 5 * sqrt(p * (1 - p) / runs) + (3 / runs if 0 < p < 1 else 1e-9)
        assert found.get(key, 0) == pytest.approx(p, abs=margin), key


@pytest.mark.parametrize("seed", range(40))
def test_sampled_frequencies_match_the_exact_distribution(seed):
    made, runs = case(seed), 2000
    kb = ruledsl.parse(made.text)
    exact = kb.predict(made.actions, query=made.query)
    estimate = kb.predict(made.actions, query=made.query, samples=runs, seed=seed)
    assert_frequencies(estimate.marginals, exact.marginals, runs)
    assert_frequencies(estimate.queries, exact.queries, runs)
    steps = len(made.actions)
    last = list(kb.simulate(steps, runs, do=made.actions, seed=seed))[steps - 1 :: steps]
    counted = mixed((text, 1 / runs) for line in last for text in line["next"])
    assert_frequencies(counted, exact.marginals, runs)


def check_replay(kb, lines, hide):
    """Filters the reference's worlds on the logged states, and compares every step."""
    reference = Reference(kb.program)

    def shown(texts):
        return sorted(text for text in texts if not (hide and text == "W"))

    def fitting(worlds, texts):
        return {w: p for w, p in worlds.items() if shown(reference.texts(w[1][0])) == shown(texts)}

    logged = [line | {key: shown(line[key]) for key in ("state", "next")} for line in lines]
    likelihoods = Replay(kb.program, read_trace(logged)).log_likelihood()
    worlds, episode = {}, None
    for line, predicted, likelihood in zip(
        lines, kb.predict_trace(logged), likelihoods, strict=True
    ):
        if line["episode"] != episode:
            worlds, episode = fitting(reference.first(), line["state"]), line["episode"]
        total = sum(worlds.values())
        worlds = {world: share / total for world, share in worlds.items()}
        worlds = reference.do(worlds, queries.action(kb.program, line["action"]))
        assert likely(predicted.marginals) == close(likely(reference.marginals(worlds)))
        worlds = fitting(worlds, line["next"])
        assert exp(likelihood) == close(sum(worlds.values())) and worlds


@pytest.mark.parametrize("seed", range(60))
def test_simulated_traces_replay_as_the_reference_says(seed, monkeypatch):
    made = case(seed, percepts=False)
    kb = ruledsl.parse(made.text)
    if seed % 4 == 0:  # too little room to ground once, so each step is matched afresh
        monkeypatch.setattr(simulation, "_GROUND_ONCE", 0.3)
    lines = list(kb.simulate(5, 1 + seed % 3, seed=seed))
    listed = any("W" in line["state"] + line["next"] for line in lines)
    check_replay(kb, lines, hide=bool(kb.program.items) and (seed % 2 or not listed))


@pytest.mark.parametrize("seed", range(25))
def test_expected_draws_are_the_likelihoods_slopes(seed):
    kb = ruledsl.parse(case(seed, percepts=False).text)
    hidden = {item.name for item in kb.program.items}
    lines = [
        line
        | {key: [text for text in line[key] if text not in hidden] for key in ("state", "next")}
        for line in kb.simulate(6, 8, seed=seed)
    ]
    replay = Replay(kb.program, read_trace(lines))
    given, counts, starts = replay.rules.probabilities, replay.expectation()[1], replay.rules.starts
    for rule in range(len(kb.program.action_rules)):
        slots = [slot for slot in range(starts[rule], starts[rule + 1]) if given[slot] > 0]
        if len(slots) > 1:
            first, last, nudge = slots[0], slots[-1], np.zeros(len(given))
            nudge[[first, last]] = 1e-6, -1e-6
            up, down = (replay.log_likelihood(given + s * nudge).sum() for s in (1, -1))
            slope = counts[first] / given[first] - counts[last] / given[last]
            assert (up - down) / 2e-6 == pytest.approx(slope, abs=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_any_transition_table_can_be_written_as_rules(seed):
    random = np.random.default_rng(seed)
    states = [
        " & ".join(sign + name for sign, name in zip(signs, "ABC", strict=True))
        for signs in product(["", "~"], repeat=3)
    ]
    table = random.dirichlet([0.5] * 8, size=8)
    kb = ruledsl.parse(
        "\n".join(
            f"{state} -a-> " + " | ".join(f"{p}: {to}" for p, to in zip(row, states, strict=True))
            for state, row in zip(states, table.tolist(), strict=True)
        )
    )
    for steps in (1, 3):
        for state, row in zip(states, np.linalg.matrix_power(table, steps), strict=True):
            found = kb.predict(["a"] * steps, given=state, query=states).queries
            assert list(found.values()) == close(row.tolist())
