"""Posteriors of imported networks, beside pyAgrum's."""

import random
from functools import cache
from pathlib import Path

import pyagrum
import pytest

import ruledsl

NETWORKS = Path(__file__).parents[3] / "benchmarks" / "data" / "networks"

pyagrum.setNumberOfThreads(1)


@cache
def both(path):
    return ruledsl.import_model(path), pyagrum.loadBN(str(path))


@pytest.fixture(params=["asia", "alarm", 1, 2, 3, 4])
def pair(request, tmp_path):
    """One network as rules and in pyAgrum. A number seeds a random one."""
    if isinstance(request.param, str):
        pyagrum.initRandom(1)
        return both(NETWORKS / f"{request.param}.bif")
    pyagrum.initRandom(request.param)
    pyagrum.saveBN(pyagrum.randomBN(n=12, ratio_arc=1.5, domain_size=4), str(tmp_path / "n.bif"))
    return both(tmp_path / "n.bif")


def samples(network, count):
    sampler = pyagrum.BNDatabaseGenerator(network)
    sampler.drawSamples(count)
    names = sampler.varOrderNames()
    return [
        {name: sampler.samplesLabelAt(row, column) for column, name in enumerate(names)}
        for row in range(count)
    ]


def posterior(network, evidence, name):
    engine = pyagrum.LazyPropagation(network)
    engine.setEvidence(evidence)
    return dict(zip(network.variable(name).labels(), engine.posterior(name).tolist(), strict=True))


def said(name, value):
    return f"{name} = {value}"


def test_random_evidence(pair):
    kb, network = pair
    rng = random.Random(0)
    for sample in samples(network, 8):
        evidence = dict(rng.sample(sorted(sample.items()), rng.randint(0, 6)))
        beliefs = kb.infer([said(*item) for item in evidence.items()], method="exact")
        for name in sample.keys() - evidence.keys():
            for value, expected in posterior(network, evidence, name).items():
                belief = beliefs[said(name, value)]
                assert (belief.lower, belief.upper) == pytest.approx((expected,) * 2, abs=1e-6)


def test_auto_is_exact_everywhere_once_evidence_runs_against_an_arrow(pair):
    kb, network = pair
    for sample in samples(network, 3):
        evidence = {name: value for name, value in sample.items() if not network.children(name)}
        given = [said(*item) for item in evidence.items()]
        assert list(kb.infer(given)) == list(kb.infer(given, method="exact"))


def test_one_uncertain_source_mixes_the_posteriors(pair):
    kb, network = pair
    (sample,) = samples(network, 1)
    source = min(name for name in sample if network.parents(name) and name != "either")
    seen, asked = random.Random(1).sample(sorted(sample.keys() - {source, "either"}), 2)
    first, second = network.variable(source).labels()[:2]
    given = [f"0.7: {said(source, first)} | 0.3: {said(source, second)}", said(seen, sample[seen])]
    a, b = (posterior(network, {source: v, seen: sample[seen]}, asked) for v in (first, second))
    beliefs = kb.infer(given, method="exact")
    for value in a:
        expected = 0.7 * a[value] + 0.3 * b[value]
        assert beliefs[said(asked, value)].lower == pytest.approx(expected, abs=1e-6)


def test_probability_left_over_is_shared_by_the_other_values_as_before(pair):
    kb, network = pair
    source = max(
        sorted(name for name in network.names() if network.parents(name)),
        key=lambda n: (network.variable(n).domainSize(), bool(network.children(n))),
    )
    first, *others = network.variable(source).labels()
    beliefs = kb.infer(f"0.7: {said(source, first)}", method="exact")
    for asked in sorted(network.names() - {source})[:8]:
        a, b = (posterior(network, {source: e}, asked) for e in (first, [0] + [1] * len(others)))
        for value in a:
            expected = 0.7 * a[value] + 0.3 * b[value]
            assert beliefs[said(asked, value)].lower == pytest.approx(expected, abs=1e-6)


def test_rows_with_empty_cells(pair):
    kb, network = pair
    rng, rows = random.Random(2), samples(network, 40)
    target = min(rows[0])
    table = {name: [row[name] if rng.random() < 0.5 else "" for row in rows] for name in rows[0]}
    found = kb.infer(data=table, query=target, method="exact")
    for row, lower in enumerate(found[f"{target}.lower"]):
        evidence = {name: cells[row] for name, cells in table.items() if cells[row]}
        evidence.pop(target, None)
        assert lower == pytest.approx(max(posterior(network, evidence, target).values()), abs=1e-6)


def test_the_chest_clinic_needs_no_option():
    kb, _ = both(NETWORKS / "asia.bif")
    belief = kb.infer(["xray = yes", "dysp = yes", "smoke = yes"])["lung = yes"]
    assert (belief.lower, belief.upper) == pytest.approx((0.723714, 0.723714), abs=1e-6)
    assert (belief.method, belief.ignores) == ("exact", ())


def test_a_row_is_answered_as_its_cells_would_be_as_facts():
    kb, network = both(NETWORKS / "asia.bif")
    pyagrum.initRandom(3)
    rng, rows = random.Random(3), samples(network, 120)
    names = sorted(rows[0].keys() - {"dysp"})
    table = {name: [row[name] if rng.random() < 0.4 else "" for row in rows] for name in names}
    found = kb.infer(data=table, query="dysp")
    for row, value in enumerate(found["dysp.decision"]):
        given = [said(name, cells[row]) for name, cells in table.items() if cells[row]]
        if value:
            belief = kb.infer(given, "dysp")[said("dysp", value)]
            own = found["dysp.lower"][row], found["dysp.upper"][row]
            assert own == pytest.approx((belief.lower, belief.upper), abs=1e-6), given
