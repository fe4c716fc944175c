"""Learning probabilistic relational action rules from a trace: the passes, in order."""

from __future__ import annotations

from itertools import chain

from ruledsl.data.trace import NO_FRAME, Trace
from ruledsl.learning.learned import Learned
from ruledsl.learning.progress import Progress, quiet
from ruledsl.learning.traces.alignment import align_objects
from ruledsl.learning.traces.clauses.assembly import assemble
from ruledsl.learning.traces.clauses.moves import scattered
from ruledsl.learning.traces.endings import find_endings, is_an_effect, with_done
from ruledsl.learning.traces.items import find_items, with_items
from ruledsl.learning.traces.noise import denoise
from ruledsl.learning.traces.one_hot import with_whole_groups
from ruledsl.learning.traces.relational.log import Log
from ruledsl.learning.traces.report import learned_file, preamble, too_small
from ruledsl.learning.traces.rewards import find_rewards
from ruledsl.learning.traces.search.space import HypothesisSpace
from ruledsl.learning.traces.search.theory import Theory, quick_search, thorough_search, with_trees
from ruledsl.learning.traces.settings import TraceSettings
from ruledsl.learning.traces.world_model import WorldModel


def learn(
    trace: Trace, settings: TraceSettings | None = None, progress: Progress | None = None
) -> Learned:
    settings, progress = settings or TraceSettings(), progress or quiet
    if (trace.after == NO_FRAME).any():
        trace = with_done(trace)
    if not len(trace):
        return too_small(trace, preamble(trace, settings))
    matched = settings.match_objects or trace.unnamed
    logged = align_objects(trace, settings.history > 0, progress) if matched else trace
    space = HypothesisSpace(Log(logged, settings.history, (), settings.categorical), settings)
    endings = find_endings(space)
    if is_an_effect(space, endings):
        space = space.of_trace(logged := with_done(logged))
    theory, miss_rate = denoise(quick_search(space, progress), progress)
    theory = thorough_search(theory, progress)
    if theory.space.log.trace is not trace:
        endings = find_endings(theory.space)
    heading = preamble(trace, settings, matched, miss_rate)
    rewards = find_rewards(theory.space)
    if theory.is_unsupported and not rewards.amounts:
        return too_small(logged, heading)
    mended, items = theory.trace, find_items(theory)
    if items:
        space = theory.space.of_trace(with_items(mended, items))
        hidden = thorough_search(quick_search(space, progress), progress)
        theory, items = (hidden, items) if hidden.reads(items) else (theory, {})
    progress("Fitting probabilities", 0, 1)
    model = _checked(theory, WorldModel(theory.space, mended, {}, items, rewards, endings))
    return learned_file(model, logged, heading)


def _checked(theory: Theory, model: WorldModel, apart: frozenset[str] = frozenset()) -> WorldModel:
    """The model with the theory's clauses, repaired where they fail a check.

    A predicate at fault is first kept `apart` from others, since overriding sets a joint rule aside
    whole. If it still fails, or could put a thing in two places, it gets a decision tree.
    """
    clauses = assemble(theory, apart)
    mended = with_trees(theory, set(scattered(theory, clauses)))
    if mended is theory:
        model = model.fitted(clauses)
        faulty = model.unproduced()
        joint = (clause.names for clause in model.clauses if len(clause.names) > 1)
        if entangled := faulty.intersection(chain.from_iterable(joint)) - apart:
            return _checked(theory, model, apart | entangled)
        mended = with_whole_groups(with_trees(theory, faulty), model)
    return model if mended is theory else _checked(mended, model, apart)
