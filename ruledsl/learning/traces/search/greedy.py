"""Greedy hill climbing over the rule sets of one effect, to shorten their description length.

Each round prunes, and then tries the operators in turn until one helps: add a rule, exchange a
condition, add a pair of conditions.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from attrs import evolve, frozen

from ruledsl.arrays.bitsets import from_integer
from ruledsl.learning.traces.relational.candidates import Candidate
from ruledsl.learning.traces.relational.features import (
    Body,
    Count,
    EachMatch,
    Feature,
    Holds,
    Named,
    NumericTest,
    count_in,
)
from ruledsl.learning.traces.search.beam import ConditionSearch
from ruledsl.learning.traces.search.covering import exact_rules
from ruledsl.learning.traces.search.examples import EffectExamples
from ruledsl.learning.traces.search.model import EffectModel, fit_model
from ruledsl.learning.traces.search.space import HeadView
from ruledsl.learning.traces.settings import MAX_RULES

_RETAINED_GAIN = 0.9  # the share of its gain that a move must keep to be made after a better one
_MIN_VIEW_GAIN = 4.0  # nats that an indirect head must promise to be searched
_MIN_GAIN = 1e-6  # less than this is rounding error


@frozen
class Refinement:
    """A move of the hill climb."""

    added: tuple[Candidate, ...] = ()
    removed: tuple[Candidate, ...] = ()


def hill_climb(examples: EffectExamples, start: Iterable[Candidate] = ()) -> EffectModel:
    """The best rules found from `start`."""
    return _HillClimb(examples).run(start)


def best_of_restarts(examples: EffectExamples, quick: EffectModel) -> EffectModel:
    """The best climb from no rules, the quick search's, causes, ground rules and exact rules."""
    model = _restarted(hill_climb(examples), [r for r in quick.rules[1:] if examples.view(r)])
    causes = _HillClimb(examples).independent_causes(model)
    if any(rule.is_repeated and rule not in model.rules for rule in causes):
        model = min(model, hill_climb(examples, causes), key=lambda m: m.description_length)
    alike = any(map(_follows_relation, model.rules)) or not any(map(_is_ground, model.rules))
    if not alike and (views := examples.ground_views()):
        model = _restarted(model, _HillClimb(examples, views).run((), rival=model).rules)
    return _or_exact(model)


def _restarted(model: EffectModel, start: Sequence[Candidate]) -> EffectModel:
    """The climb from `start` if that is already shorter than the model, and else the model."""
    shorter = fit_model(model.examples, start).description_length < model.description_length
    return hill_climb(model.examples, start) if shorter else model


def _is_outrun(model: EffectModel, rival: EffectModel) -> bool:
    """Whether it has spent twice as much on rules as its rival, and is still the longer."""
    ours, theirs = (m.description_length + m.log_likelihood for m in (model, rival))
    return ours > 2 * theirs and model.description_length > rival.description_length


def _or_exact(model: EffectModel) -> EffectModel:
    """The model or, if that is shorter when both are tested as a whole, rules that never fail."""
    examples = model.examples
    best = fit_model(examples, model.rules, as_whole=True)
    for start in (model, fit_model(examples, ())):
        if (rules := exact_rules(start, model.rules)) is None:
            break
        exact = _HillClimb(examples, as_whole=True).prune(fit_model(examples, rules, as_whole=True))
        if exact.is_exact and exact.description_length < best.description_length - _MIN_GAIN:
            best = exact
    return best


def _follows_relation(rule: Candidate) -> bool:
    """Whether it reaches the changed atom from another object."""
    return any(support.given for support in rule.head.pattern.supports)


def _is_ground(rule: Candidate) -> bool:
    """Whether it names an object or counts over the whole world, as if objects were not alike."""
    counts = (count_in(feature) for feature in rule.body)
    named = any(isinstance(term, Named) for feature in rule.body for term in feature.given)
    return named or any(counted and not counted.given for counted in counts)


class _HillClimb:
    def __init__(
        self,
        examples: EffectExamples,
        views: Sequence[HeadView] = (),
        as_whole: bool = False,
    ) -> None:
        self._examples, self._as_whole = examples, as_whole
        self._views, self._views_were_given = views or examples.views, bool(views)
        self._fitted: dict[frozenset[Candidate], EffectModel] = {}

    def run(self, start: Iterable[Candidate], rival: EffectModel | None = None) -> EffectModel:
        model = fit_model(self._examples, start)
        if not self._examples.thorough:
            model = self._improve(model, self._certain_borrowings())
        for _ in range(MAX_RULES):
            model = self.prune(model)
            self._fitted.clear()
            if (
                len(model.rules) > MAX_RULES
                or model.is_exact
                or (rival and _is_outrun(model, rival))
            ):
                break
            operators = self._additions, self._exchanges, self._pair_additions
            improved = (self._improve(model, operator(model)) for operator in operators)
            better = next((other for other in improved if other is not model), None)
            if better is None:
                break
            model = better
        return self.prune(model)

    def independent_causes(self, model: EffectModel) -> Sequence[Candidate]:
        """The rules without their counts, and with one chance for each thing counted that pays.

        A noisy-OR of several kinds of neighbour is many moves from the thresholds that mimic it.
        """
        examples, bases, causes = self._examples, [], []
        for rule, probability in model.learned:
            counts = [feature for feature in rule.body if count_in(feature)]
            if not counts:
                bases.append(rule)
            elif probability and (view := examples.view(rule)):
                bases.append(base := rule.minus([*counts, *rule.supports]))
                causes += [Refinement((base.plus([EachMatch(c)]),)) for c in view.counts]
        model = fit_model(examples, bases)
        while (better := self._improve(model, causes)) is not model:
            model = better
        return model.rules[1:]

    def _apply(self, move: Refinement, model: EffectModel) -> EffectModel:
        rules = (*(rule for rule in model.rules if rule not in move.removed), *move.added)
        key = frozenset((self._examples.default, *rules))
        if key not in self._fitted:
            self._fitted[key] = fit_model(self._examples, rules, self._as_whole, model)
        return self._fitted[key]

    def _gain(self, move: Refinement, model: EffectModel) -> float:
        return model.description_length - self._apply(move, model).description_length

    def _improve(self, model: EffectModel, moves: Iterable[Refinement]) -> EffectModel:
        """Makes the best move, and then the others that keep most of their gain."""
        gains = {move: self._gain(move, model) for move in dict.fromkeys(moves)}
        start = model
        for move in sorted(gains, key=lambda move: -gains[move]):
            if gains[move] <= _MIN_GAIN:
                break
            applicable = all(rule in model.rules for rule in move.removed)
            if applicable and (
                model is start or self._gain(move, model) > _RETAINED_GAIN * gains[move]
            ):
                model = self._apply(move, model)
        return model

    def prune(self, model: EffectModel) -> EffectModel:
        while (pruned := self._improve(model, _generalisations(model))) is not model:
            model = pruned
        return model

    def _borrowings(self) -> Iterator[Candidate]:
        """Rules with the bodies of other effects' rules."""
        for view in self._views:
            types = self._examples.type_guards(view.head)
            for body in self._examples.borrowable.get(view, ()):
                yield Candidate.of(view.action, (*types, *body), view.head)

    def _certain_borrowings(self) -> Iterator[Refinement]:
        """Those that never fail. They often spare a quick search any look at the features."""
        for rule in self._borrowings():
            cover = self._examples.cover(rule).bits
            if cover and not cover & ~self._examples.happened_bits:
                yield Refinement((rule,))

    def _additions(self, model: EffectModel) -> Iterator[Refinement]:
        """New rules: borrowed ones, and specialisations of the model's."""
        for rule in self._borrowings():
            yield from _insertions(model, rule, None)
        best = 0.0
        for parent, rule, search in sorted(self._seeds(model), key=lambda s: -s[2].upper_bound):
            if search.upper_bound < best / 2:
                break  # the best move will change what is left to explain there
            rules = [rule.plus(body) for body in _bodies(search)]
            if rule not in model.rules and search.gain > self._examples.space.critical:
                rules.insert(0, rule)  # an action may change a rate with no further condition
            for move in (move for new in rules for move in _insertions(model, new, parent)):
                best = max(best, self._gain(move, model))
                yield move

    def _exchanges(self, model: EffectModel) -> Iterator[Refinement]:
        """Replaces one condition of a rule by what a search would choose now."""
        for rule in model.rules[1:]:
            view, rest = self._examples.view(rule), self._apply(Refinement((), (rule,)), model)
            for feature in _optional(model, rule):
                shorter = rule.minus([feature, *rule.supports])
                if view is not None and (search := _search(rest, view, shorter, None)):
                    for body in _bodies(search):
                        yield from _insertions(model, shorter.plus(body), rule)

    def _pair_additions(self, model: EffectModel) -> Iterator[Refinement]:
        """Rules on two conditions that matter only together: one, or both halves of an XOR."""
        for parent, rule, search in self._seeds(model):
            quadrants = [rule.plus(body) for body in search.pairs()]
            for quadrant in quadrants:
                yield from _insertions(model, quadrant, parent)
            for diagonal in zip(quadrants[:2], quadrants[:1:-1], strict=False):
                yield from (Refinement(diagonal), Refinement(diagonal, (parent,)))

    def _seeds(self, model: EffectModel) -> Iterator[tuple[Candidate, Candidate, ConditionSearch]]:
        """Each rule, its form under each view's head, and a search of where it is active."""
        for number, parent in enumerate(model.rules):
            is_default = number == 0
            for view in self._views:
                body = parent.body_for(view.action, view.head)
                if body is None:
                    continue
                if is_default and view.head != parent.head and not self._examples.thorough:
                    body = ()  # a deictic head needs no type guards, which slow the search
                rule = Candidate.of(view.action, body, view.head)
                search = _search(model, view, rule, None if is_default else model.active[number])
                wanted = self._views_were_given or view.is_direct or rule == parent
                if search and (wanted or search.gain > _MIN_VIEW_GAIN):
                    yield parent, rule, search


def _generalisations(model: EffectModel) -> Iterator[Refinement]:
    """Drops a rule, a condition with the supports that only it needs, or an action."""
    examples = model.examples
    for rule in model.rules[1:]:
        yield Refinement((), (rule,))
        if examples.view(rule) is None:
            continue
        for feature in _optional(model, rule):
            yield Refinement((rule.minus([feature, *rule.supports]),), (rule,))
        general = evolve(rule, action=None)
        if rule.action is not None and examples.view(general) and not rule.reads_arguments:
            yield from _insertions(model, general, rule)


def _optional(model: EffectModel, rule: Candidate) -> list[Feature]:
    """The conditions that are neither supports nor type guards."""
    types = model.examples.type_guards(rule.head)
    return [f for f in rule.body if f not in rule.supports and f not in types]


def _insertions(
    model: EffectModel, rule: Candidate, parent: Candidate | None
) -> Iterator[Refinement]:
    """A new rule may join the others, or replace its parent."""
    yield Refinement((rule,))
    if parent is not None and parent != model.examples.default:
        yield Refinement((rule,), (parent,))


def _search(
    model: EffectModel, view: HeadView, rule: Candidate, active: int | None
) -> ConditionSearch | None:
    """A search of the rule's uncertain rows, or None if they leave nothing to explain."""
    examples, scope = model.examples, view.scope
    places = examples.places(view)[scope.sampled]
    expected = model.predicted[places]
    among = (places >= 0) & (expected < 1) & scope.sample.where(rule.body)
    if active is not None:
        among &= from_integer(active, examples.size)[places]
    unchanged = not (view.happened[scope.sampled] & among).any()
    if unchanged and expected[among].sum() < examples.space.critical:
        return None
    return ConditionSearch(view, among, expected, model.rules[1:])


def _bodies(search: ConditionSearch) -> Iterator[Body]:
    """The best conjunctions, each also with one instance a match where it asks for some match."""
    view = search.view
    for body in search.conjunctions():
        yield body
        for place, feature in enumerate(body if view.thorough else ()):
            counted = _existential_count(feature)
            if counted and view.scope.sample.count(counted).max() > 1:
                yield (*body[:place], EachMatch(counted), *body[place + 1 :])


def _existential_count(feature: Feature) -> Count | None:
    if isinstance(feature, Holds) and feature.sign and feature.pattern.blanks:
        return Count(feature.pattern)
    return count_in(feature) if isinstance(feature, NumericTest) and feature.op == ">=" else None
