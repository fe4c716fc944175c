"""Spawning, strengthening and pruning the rules of one effect.

A move is kept if it raises the log-likelihood by more than the price of what it adds. Prices are
set so that this is a likelihood-ratio test, corrected for the number of moves that were on offer.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from attrs import evolve, frozen

from ruledsl.learning.traces.bits import from_integer
from ruledsl.learning.traces.candidates.terms import (
    Body,
    Bound,
    Count,
    Each,
    Feature,
    Holds,
    Named,
    Rule,
    counted,
    is_impersonal,
    opposite,
)
from ruledsl.learning.traces.candidates.views import View
from ruledsl.learning.traces.growing.examples import Examples, Model
from ruledsl.learning.traces.growing.search import Search

_MOST_RULES = 40
_ROUNDS = {False: 10, True: 40}  # in a quick search, and in a thorough one
_HINT = 4.0  # the gain in nats that makes a far-fetched view worth a search
_SLACK = 1e-6


@frozen
class Move:
    added: tuple[Rule, ...] = ()
    removed: tuple[Rule, ...] = ()

    def on(self, model: Model) -> Model:
        kept = (rule for rule in model.rules if rule not in self.removed)
        return model.examples.assess((*kept, *self.added))


def grow(examples: Examples, start: Iterable[Rule] = (), views: Sequence[View] = ()) -> Model:
    """Rules in the `views`, or in all of the examples' own."""
    model = examples.assess(start)
    if not examples.thorough:
        model = _advance(model, _sure_reuses(model))
    grower = _Grower(examples, views or examples.views)
    proposers: list[Callable[[Model], Iterable[Move]]] = [grower.additions, grower.revisions]
    for _ in range(_ROUNDS[examples.thorough]):
        model = _prune(model)
        examples.forget()
        if len(model.rules) > _MOST_RULES or (model.exact and _is_plain(model)):
            break
        for propose in (*proposers, grower.pairs):
            better = _advance(model, propose(model))
            if better is not model:
                break
        else:
            break
        model = better
    return _prune(model)


def regrow(quick: Model) -> Model:
    """A thorough search from scratch, from the quick rules, and atom by atom: the best of them."""
    examples = Examples(quick.examples.shop, quick.examples.effect, thorough=True)
    model = grow(examples)
    rivals = [[rule for rule in quick.rules[1:] if examples.view(rule)]]
    if any(map(_singles_out, model.rules)) and (views := examples.ground_views()):
        rivals.append(list(grow(examples, (), views).rules))
    for rules in rivals:
        if examples.assess(rules).score > model.score:
            model = grow(examples, rules)
    return model


def _singles_out(rule: Rule) -> bool:
    """Whether it names an object, or counts without regard to the atom: signs of a ground world."""
    counts = (counted(feature) for feature in rule.body)
    named = any(isinstance(term, Named) for feature in rule.body for term in feature.given)
    return named or any(count and not count.link.given for count in counts)


def _is_plain(model: Model) -> bool:
    """Whether the search was a quick one, and no two rules compete to say the same thing."""
    if model.examples.thorough:
        return False
    return len({(rule.action, rule.head) for rule in model.rules[1:]}) == len(model.rules) - 1


def _advance(model: Model, moves: Iterable[Move]) -> Model:
    """Makes the best move, and then those that it has left nearly as good as they were."""
    gains = {move: move.on(model).score - model.score for move in dict.fromkeys(moves)}
    start = model
    for move in sorted(gains, key=lambda move: -gains[move]):
        if gains[move] <= _SLACK:
            break
        if all(rule in model.rules for rule in move.removed):
            moved = move.on(model)
            if model is start or moved.score - model.score > _kept_share(model) * gains[move]:
                model = moved
    return model


def _kept_share(model: Model) -> float:
    return 0.9 if model.examples.thorough else 0.6


def _prune(model: Model) -> Model:
    while (pruned := _advance(model, _cuts(model))) is not model:
        model = pruned
    return model


def _cuts(model: Model) -> Iterator[Move]:
    """Dropping a rule, a condition or an action, or turning an exception into a condition."""
    for rule, probability in zip(model.rules[1:], model.probabilities[1:], strict=True):
        yield Move((), (rule,))
        view = model.examples.view(rule)
        if view is not None:
            for feature in _optional(model, rule):
                for shorter in _without(rule, feature):
                    yield Move((shorter,), (rule,))
                if not probability and (other := opposite(feature)):
                    parent = rule.minus([feature])
                    yield Move((parent.plus([other]),), (rule, parent))
            for body in model.examples.familiar(view):
                if rule.conditions > frozenset(body):
                    types = set(rule.body) - set(_optional(model, rule)) - rule.needed
                    yield from _placings(model, rule.minus(set(body) - types), rule)
            general = evolve(rule, action=None)
            if rule.action is not None and model.examples.view(general) and is_impersonal(rule):
                yield from _placings(model, general, rule)


def _optional(model: Model, rule: Rule) -> list[Feature]:
    background = model.examples.background
    types = background.body if rule.head == background.head else ()
    return [feature for feature in rule.body if feature not in (*rule.needed, *types)]


def _without(rule: Rule, feature: Feature) -> Iterator[Rule]:
    """The rule less the condition, with and without those that only reached its terms."""
    shorter = rule.minus([feature])
    yield shorter.minus(rule.needed)
    yield shorter


def _placings(model: Model, rule: Rule, parent: Rule | None) -> Iterator[Move]:
    """A new rule may join the others, or replace its parent or all those that it takes in."""
    examples = model.examples
    yield Move((rule,))
    if parent is not None and parent != examples.background:
        yield Move((rule,), (parent,))
    cover = examples.cover(rule)[0]
    if inside := tuple(r for r in model.rules[1:] if not examples.cover(r)[0] & ~cover):
        yield Move((rule,), inside)


def _reuses(examples: Examples, views: Sequence[View]) -> Iterator[Rule]:
    for view in views:
        types = examples.background.body if view.head == examples.background.head else ()
        for body in examples.familiar(view):
            yield Rule.of(view.action, (*types, *body), view.head)


def _sure_reuses(model: Model) -> Iterator[Move]:
    examples = model.examples
    for rule in _reuses(examples, examples.views):
        cover = examples.cover(rule)[0]
        if cover and not cover & ~examples.happened:
            yield Move((rule,))


class _Grower:
    def __init__(self, examples: Examples, views: Sequence[View]) -> None:
        self.examples, self.views = examples, views

    def additions(self, model: Model) -> Iterator[Move]:
        for rule in _reuses(self.examples, self.views):
            yield from _placings(model, rule, None)
            view = self.examples.view(rule)
            if view and view.scope.rows.roots and rule.action and len(model.rules) == 1:
                search = self._search(model, view, rule, None)
                for body in search.conjunctions() if search else ():
                    yield Move((rule.plus(body),))
        best = 0.0
        for parent, rule, search in sorted(self._openings(model), key=lambda o: -o[2].ceiling):
            if search.ceiling < best / 2:
                break  # the best move will change what is left to explain there
            rules = [rule.plus(body) for body in _with_chances(search.view, search.conjunctions())]
            if rule not in model.rules and search.gain() > self.examples.shop.evidence:
                rules.insert(0, rule)
            for move in (move for own in rules for move in _placings(model, own, parent)):
                best = max(best, move.on(model).score - model.score)
                yield move

    def pairs(self, model: Model) -> Iterator[Move]:
        for parent, rule, search in self._openings(model):
            cells = [rule.plus(body) for body in search.pairs()]
            for cell in cells:
                yield from _placings(model, cell, parent)
            for diagonal in zip(cells[:2], cells[:1:-1], strict=False):
                yield from (Move(diagonal), Move(diagonal, (parent,)))

    def revisions(self, model: Model) -> Iterator[Move]:
        """Exchanging one condition of a rule for whatever would now be chosen."""
        for rule in model.rules[1:]:
            view, rest = self.examples.view(rule), Move((), (rule,)).on(model)
            for feature in _optional(model, rule):
                shorter = next(_without(rule, feature))
                if view is not None and (search := self._search(rest, view, shorter, None)):
                    for body in _with_chances(view, search.conjunctions()):
                        yield from _placings(model, shorter.plus(body), rule)

    def _openings(self, model: Model) -> Iterator[tuple[Rule, Rule, Search]]:
        """Each rule as each view would say it, and a search of the rows where it has its say."""
        for number, parent in enumerate(model.rules):
            for view in self.views:
                body = parent.aimed(view.action, view.head)
                if body is not None:
                    if not number and view.head != parent.head and not self.examples.thorough:
                        body = ()
                    rule = Rule.of(view.action, body, view.head)
                    active = model.active[number] if number else None
                    search = self._search(model, view, rule, active)
                    chosen = self.views is not self.examples.views or view.is_obvious
                    if search and (chosen or rule == parent or search.gain() > _HINT):
                        yield parent, rule, search

    def _search(self, model: Model, view: View, rule: Rule, active: int | None) -> Search | None:
        places = self.examples.places(view)[view.scope.chosen]
        expected = model.predicted[places]
        among = (places >= 0) & (expected < 1) & view.scope.sample.where(rule.body)
        if active is not None:
            among &= from_integer(active, self.examples.size)[places]
        changes = np.count_nonzero(view.did[view.scope.chosen] & among)
        if not changes and expected[among].sum() < self.examples.shop.evidence:
            return None
        return Search(view, among, expected, model.rules[1:])


def _with_chances(view: View, bodies: list[Body]) -> Iterator[Body]:
    """The bodies, and each again with one chance for every object where it asks for some."""
    for body in bodies:
        yield body
        for place, feature in enumerate(body):
            count = _asked_for(feature)
            if count and view.thorough and view.scope.sample.count(count).max() > 1:
                yield (*body[:place], Each(count), *body[place + 1 :])


def _asked_for(feature: Feature) -> Count | None:
    if isinstance(feature, Holds) and feature.sign and feature.pattern.blanks:
        return Count(feature.pattern)
    return counted(feature) if isinstance(feature, Bound) and feature.op == ">=" else None
