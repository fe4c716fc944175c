import pytest

import ruledsl
from tests.dynamics.helpers import FAILS, SPREADS, answer, each


@pytest.mark.parametrize(
    ("text", "steps", "proposition", "expected"),
    [
        (FAILS.format("") + each("Up({})", 2000), 1, "Up(m7)", 0.9),
        (
            FAILS.format("") + each("Up({})", 100) + "forall x. -a,0.3-> Up(x)",
            20,
            "Up(m7)",
            0.75 + 0.25 * 0.6**20,
        ),
        (
            FAILS.format("S & ") + "0.5: S\n" + each("0.8: Up({})", 300),
            3,
            "Up(m7)",
            0.4 + 0.4 * 0.9**3,
        ),
        ("forall x. C(x) -a,0.001-> E\n" + each("0.5: C({})", 1500), 1, "E", 1 - 0.9995**1500),
        (
            "forall x. S & C(x) & D(x) -a,0.01-> E\n"
            + each("0.5: C({})", 200)
            + each("0.5: D({})", 200)
            + "0.5: S",
            1,
            "E",
            0.5 * (1 - 0.9975**200),
        ),
        (
            "define N := count x. C(x)\nN >= 2 -a-> E\n" + each("0.01: C({})", 300),
            1,
            "E",
            1 - 0.99**300 - 3 * 0.99**299,
        ),
        (
            "forall x. C(x) -a,0.01-> W = x\n" + each("C({})", 500),
            1,
            "W = m7",
            (1 - 0.99**500) / 500,
        ),
        (
            "forall x. C(x) -a,0.1-> W = x\n" + each("0.5: C({})", 60),
            1,
            "W = m7",
            (1 - 0.95**60) / 60,
        ),
    ],
    ids=[
        "effects",
        "machines",
        "one cause",
        "causes",
        "pairs of causes",
        "count",
        "race",
        "unsure race",
    ],
)
def test_large_worlds_need_no_joint_states(text, steps, proposition, expected):
    found = ruledsl.parse(text, limits=ruledsl.Limits(states=5000)).predict(["a"] * steps)
    assert found.marginals[proposition] == pytest.approx(expected, rel=1e-10)


def test_an_observation_reaches_a_shared_cause():
    kb = ruledsl.parse(FAILS.format("S & ") + "0.5: S\n" + each("Up({})", 100))
    found = kb.predict("a", see="Up(m1) & Up(m2)", query="exists x. ~Up(x)")
    storm = 0.81 / 1.81
    assert found.marginals["Up(m3)"] == pytest.approx(1 - 0.1 * storm)
    assert found.queries["exists x. ~Up(x)"] == pytest.approx(storm * (1 - 0.9**98))


def test_past_the_limit_the_refusal_names_a_rule_and_samples_answer(run, write):
    path = write("ring.rules", SPREADS + each("Up({0}) & L({0}, {1})", 30))
    options = ["predict", path, *["--do", "a"] * 12, "--limit", "states=2000", "--json"]
    refused = run(*options)
    assert refused.exit_code == 1 and "--samples" in refused.stderr
    assert refused.stderr.startswith(("ring.rules:1:", "ring.rules:2:", "ring.rules:3:"))
    estimate = answer(run(*options, "--samples", 400))
    share, error = (
        estimate["marginals"]["Up(m0)"],
        estimate["standard_errors"]["marginals"]["Up(m0)"],
    )
    assert estimate["samples"] == 400 and error == pytest.approx((share * (1 - share) / 400) ** 0.5)


@pytest.mark.parametrize("variables", ["a b c", "a b c d e"])
def test_a_cross_product_is_refused(variables):
    rule = f"forall {variables}. -go,0.5-> R({variables.replace(' ', ', ')})\n"
    kb = ruledsl.parse(rule + each("O({})", 100), limits=ruledsl.Limits(instances=4 * 10**6))
    for job in (lambda: kb.predict("go"), lambda: list(kb.simulate(1))):
        with pytest.raises(ruledsl.LimitError, match=r"(?s)<text>:1:1.*--limit instances="):
            job()
