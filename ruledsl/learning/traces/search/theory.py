"""The search for every effect's rules: a quick pass, and a thorough one where that falls short."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from attrs import evolve, field, frozen

from ruledsl.data.trace import Trace
from ruledsl.learning.progress import Progress
from ruledsl.learning.traces.relational.candidates import Candidate
from ruledsl.learning.traces.relational.features import AtomPattern, Holds
from ruledsl.learning.traces.relational.invariants import position_places, whereabouts
from ruledsl.learning.traces.relational.log import Log
from ruledsl.learning.traces.search.correlated import with_shared_terms
from ruledsl.learning.traces.search.examples import EffectExamples
from ruledsl.learning.traces.search.greedy import best_of_restarts, hill_climb
from ruledsl.learning.traces.search.model import EffectModel
from ruledsl.learning.traces.search.plainer import plainest
from ruledsl.learning.traces.search.space import HypothesisSpace
from ruledsl.learning.traces.search.trees import tree_rules
from ruledsl.learning.traces.settings import TraceSettings

_MIN_CHANGES = 10  # of some effect, for base rates alone to be worth writing


@frozen(eq=False)
class Theory:
    """The rules found so far, each for a single effect."""

    space: HypothesisSpace
    models: tuple[EffectModel, ...]
    tree_rules: Mapping[Candidate, float]
    """For the effects that have a decision tree in place of a model."""
    unconditional: tuple[Candidate, ...] = ()
    """Certain rules with an action and no conditions. They prevent the opposite effect."""
    moving: Mapping[str, tuple[int, ...]] = field(factory=dict)
    """The predicates that have rules only for arrivals, each with the places of its position."""

    def variable(self, head: Holds) -> AtomPattern:
        """The variable that an effect sets. The position of a thing that moves is one variable."""
        places = self.moving.get(head.pattern.name)
        return whereabouts(head.pattern, places) if places else self.space.log.variable(head)

    @property
    def trace(self) -> Trace:
        return self.space.log.trace

    @property
    def is_exact(self) -> bool:
        return all(map(_is_final, self.models))

    @property
    def is_unsupported(self) -> bool:
        """Whether no rule is significant, and there are too few changes even for base rates."""
        most = max((len(effect.steps) for effect in self.space.log.effects), default=0)
        return most < _MIN_CHANGES and not any(model.learned for model in self.models)


def quick_search(log: Log, settings: TraceSettings, progress: Progress) -> Theory:
    """Rules about the objects that actions name or lead to. Enough for most planning domains."""
    space = HypothesisSpace(log, settings)
    models: list[EffectModel] = []
    leaves: dict[Candidate, float] = {}
    for done, effect in enumerate(log.effects):
        progress("Spawning rules", done, len(log.effects))
        if rules := tree_rules(space, effect):
            leaves |= rules
        else:
            models.append(hill_climb(EffectExamples(space, effect, False, _certain(models))))
    return Theory(space, tuple(models), leaves)


def quick_search_again(theory: Theory, trace: Trace, progress: Progress) -> Theory:
    """A quick search of an amended trace, whose constants keep their codes."""
    log, settings = theory.space.log, theory.space.settings
    amended = Log(trace, settings.history, log.constants[1:], settings.categorical)
    return quick_search(amended, settings, progress)


def thorough_search(theory: Theory, progress: Progress) -> Theory:
    """Also rules about any object, counts and named objects, for the effects that need them."""
    inexact = dict.fromkeys(m.examples.effect.name for m in theory.models if not _is_final(m))
    moving = {
        name: places for name in inexact if (places := position_places(theory.space.log, name))
    }
    models = [
        m for m in theory.models if m.examples.effect.sign or m.examples.effect.name not in moving
    ]
    known = _certain(filter(_is_final, models))
    unconditional = tuple(r for r in _certain(models) if r.action and not r.body)
    for done, quick in enumerate(models):
        progress("Strengthening rules", done, len(models))
        if not _is_final(quick):
            effect = quick.examples.effect
            examples = EffectExamples(theory.space, effect, True, known, unconditional)
            models[done] = plainest(best_of_restarts(examples, quick))
            known += models[done].rules[1:]
    return evolve(
        theory, models=with_shared_terms(models), unconditional=unconditional, moving=moving
    )


def _certain(models: Iterable[EffectModel]) -> list[Candidate]:
    return [rule for model in models for rule, probability in model.learned if probability == 1]


def _is_final(model: EffectModel) -> bool:
    """Whether the rules explain every change, and none repeats another under a second action."""
    rules = model.rules[1:]
    shared = [(rule.features, rule.head) for rule in rules if not rule.reads_arguments]
    explained = model.is_exact and not model.probabilities[0]
    return explained and len(set(shared)) == len(shared)
