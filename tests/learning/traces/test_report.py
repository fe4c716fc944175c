import ruledsl
from ruledsl.files.traces import read_trace
from ruledsl.learning.learned import Learned
from ruledsl.learning.traces.clauses.clause import ActionClause
from ruledsl.learning.traces.relational.candidates import Candidate
from ruledsl.learning.traces.relational.features import AtomPattern, Holds
from ruledsl.learning.traces.relational.log import Log
from ruledsl.learning.traces.report import learned_file
from ruledsl.learning.traces.rewards import find_payoffs
from ruledsl.learning.traces.search.space import HypothesisSpace
from ruledsl.learning.traces.settings import TraceSettings


def test_an_untried_exception_to_a_certain_rule_is_kept():
    changes = [(["Up"], []), (["Wind"], ["Wind", "Up"]), (["Wind", "Up"], ["Wind", "Up"])]
    steps = [{"state": before, "action": "go", "next": after} for before, after in changes]
    trace = read_trace(steps)
    wind, up = (Holds(AtomPattern(name, ())) for name in ("Wind", "Up"))
    down = Holds(up.pattern, sign=False)
    rules = [((), down, 1), ((wind,), down, 0), ((wind,), up, 1)]
    clauses = [ActionClause.of(Candidate(None, body, head), p) for body, head, p in rules]
    space = HypothesisSpace(Log(trace), TraceSettings())
    learned = learned_file(space, trace, clauses, {}, find_payoffs(space), Learned(()))
    text = "\n".join(map(str, learned.lines))
    assert "Wind -*,0-> ~Up" in text.splitlines()
    assert ruledsl.parse(text).score(steps).impossible == 0
