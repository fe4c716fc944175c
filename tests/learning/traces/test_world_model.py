import ruledsl
from ruledsl.files.traces import read_trace
from ruledsl.learning.traces.endings import find_endings
from ruledsl.learning.traces.relational.candidates import ActionClause, Candidate
from ruledsl.learning.traces.relational.features import AtomPattern, Holds
from ruledsl.learning.traces.relational.log import Log
from ruledsl.learning.traces.rewards import find_rewards
from ruledsl.learning.traces.search.space import HypothesisSpace
from ruledsl.learning.traces.settings import TraceSettings
from ruledsl.learning.traces.world_model import WorldModel


def test_an_untried_exception_to_a_certain_rule_is_kept():
    changes = [(["Up"], []), (["Wind"], ["Wind", "Up"]), (["Wind", "Up"], ["Wind", "Up"])]
    steps = [{"state": before, "action": "go", "next": after} for before, after in changes]
    trace = read_trace(steps)
    wind, up = (Holds(AtomPattern(name, ())) for name in ("Wind", "Up"))
    down = Holds(up.pattern, sign=False)
    rules = [((), down, 1), ((wind,), down, 0), ((wind,), up, 1)]
    clauses = [ActionClause.of(Candidate(None, body, head), p) for body, head, p in rules]
    space = HypothesisSpace(Log(trace), TraceSettings())
    model = WorldModel(space, trace, {}, {}, find_rewards(space), find_endings(space))
    text = "\n".join(map(str, model.fitted(clauses).lines))
    assert "Wind -*,0-> ~Up" in text.splitlines()
    assert ruledsl.parse(text).score(steps).impossible == 0
