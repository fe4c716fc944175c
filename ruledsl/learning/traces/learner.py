"""Learning probabilistic relational action rules from a trace: the passes, in order."""

from __future__ import annotations

from ruledsl.data.trace import Trace
from ruledsl.learning.learned import Learned
from ruledsl.learning.progress import Progress, quiet
from ruledsl.learning.traces.alignment import align_objects
from ruledsl.learning.traces.clauses.assembly import assemble
from ruledsl.learning.traces.items import find_items, with_items
from ruledsl.learning.traces.noise import denoise
from ruledsl.learning.traces.relational.log import Log
from ruledsl.learning.traces.report import learned_file, preamble, too_small
from ruledsl.learning.traces.rewards import find_payoffs
from ruledsl.learning.traces.search.theory import quick_search, quick_search_again, thorough_search
from ruledsl.learning.traces.settings import TraceSettings


def learn(
    trace: Trace, settings: TraceSettings | None = None, progress: Progress | None = None
) -> Learned:
    settings, progress = settings or TraceSettings(), progress or quiet
    if not len(trace):
        return too_small(trace, preamble(trace, settings))
    matched = settings.match_objects or trace.unnamed
    identified = align_objects(trace, settings.history > 0, progress) if matched else trace
    log = Log(identified, settings.history, categorical=settings.categorical)
    theory = quick_search(log, settings, progress)
    theory, miss_rate = denoise(theory, progress)
    theory = thorough_search(theory, progress)
    heading = preamble(trace, settings, matched, miss_rate)
    payoffs = find_payoffs(theory.space)
    if theory.is_unsupported and not payoffs.amounts:
        return too_small(trace, heading)
    observed, items = theory.trace, find_items(theory)
    if items:
        theory = quick_search_again(theory, with_items(observed, items), progress)
        theory = thorough_search(theory, progress)
    progress("Fitting probabilities", 0, 1)
    return learned_file(theory.space, observed, assemble(theory), items, payoffs, heading)
