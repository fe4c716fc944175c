import numpy as np
import pytest

import ruledsl
from ruledsl.dynamics.likelihood.hmm import ItemHmm
from ruledsl.dynamics.likelihood.replay import Replay
from ruledsl.files.traces import read_trace

RULES = """\
item Works := -pull-> Lit
0.6: Works
Works -pull,0.9-> Lit
~Works -pull,0.2-> Lit
-kick,0.3-> ~Works
-mend,0.7-> Works
-dim-> ~Lit
"""


@pytest.mark.parametrize("seed", range(3))
def test_one_items_forward_algorithm_agrees_with_the_general_one(seed):
    kb = ruledsl.parse(RULES)
    lines = [
        line | {key: [text for text in line[key] if text != "Works"] for key in ("state", "next")}
        for line in kb.simulate(40, 3, seed=seed)
    ]
    trials = [k for k, line in enumerate(lines) if line["action"] == "pull" and not line["state"]]
    succeeded = np.array([bool(lines[k]["next"]) for k in trials])
    hmm = ItemHmm(np.array([line["episode"] for line in lines]), np.array(trials), succeeded, 40)
    kinds = np.array([{"kick": 1, "mend": 2}.get(line["action"], 0) for line in lines])
    rates = np.array([[0, 0.3, 0], [0, 0, 0.7]])

    replay = Replay(kb.program, read_trace(lines))
    found = hmm.log_likelihood(*np.array([[0.6], [0.9], [0.2]]), kinds, rates[..., None])
    assert found.tolist() == pytest.approx([replay.log_likelihood().sum()], abs=1e-6)
    expected = [chance for step in range(len(lines)) for chance in replay.hidden(step).values()]
    assert hmm.marginals(0.6, kinds, rates).tolist() == pytest.approx(expected)
