"""A view is one way of naming the atom that an effect changes, with the conditions on offer."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
from attrs import frozen

from ruledsl.arrays.types import Mask
from ruledsl.learning.traces.bits import Floats, Words, pack, some
from ruledsl.learning.traces.candidates.counts import Counter
from ruledsl.learning.traces.candidates.log import Effect, Log
from ruledsl.learning.traces.candidates.patterns import Namer
from ruledsl.learning.traces.candidates.rows import Rows
from ruledsl.learning.traces.candidates.scopes import SUPPORT, Scope, support_price, surcharge
from ruledsl.learning.traces.candidates.terms import (
    Argument,
    Count,
    Feature,
    Free,
    Holds,
    Named,
    Pattern,
    Rule,
    Same,
    counted,
    patterns_in,
    supports,
)
from ruledsl.learning.traces.candidates.thresholds import bounds
from ruledsl.learning.traces.settings import TraceSettings
from ruledsl.learning.traces.statistics import evidence_needed

_HEADS = 6  # of one effect and action, beside those that reach for nothing


@frozen(eq=False)
class Menu:
    """Features, their rows in a scope's sample, and what each costs beyond the common price."""

    features: list[Feature]
    words: Words
    extras: Floats

    @staticmethod
    def of(rows: Rows, features: Iterable[Feature]) -> Menu:
        """Of features that hold in the same rows, only the cheapest is kept."""
        priced = [(_extra(rows.log, feature), feature) for feature in features]
        kept: dict[bytes, tuple[float, Feature]] = {}
        for entry in sorted(priced, key=lambda entry: entry[0]):
            kept.setdefault(rows.words(entry[1]).tobytes(), entry)
        for constant in (rows.everything, rows.everything & np.uint64(0)):
            kept.pop(constant.tobytes(), None)
        words = np.frombuffer(b"".join(kept), np.uint64).reshape(len(kept), len(rows.everything))
        return Menu([f for _, f in kept.values()], words, np.array([x for x, _ in kept.values()]))

    def __add__(self, other: Menu) -> Menu:
        words, extras = np.vstack([self.words, other.words]), np.append(self.extras, other.extras)
        return Menu(self.features + other.features, words, extras)

    def only(self, wanted: Sequence[bool]) -> Menu:
        rows = np.flatnonzero(wanted)
        return Menu([self.features[row] for row in rows], self.words[rows], self.extras[rows])


def _extra(log: Log, feature: Feature) -> float:
    return surcharge(log, feature) + sum(support_price(log, f) for f in supports(feature.given))


class Workshop:
    """What the searches for all the effects of one log share."""

    def __init__(self, log: Log, settings: TraceSettings) -> None:
        self.log, self.settings = log, settings
        self.evidence = evidence_needed(settings.significance)
        self.actions: list[str | None] = list(log.arities)
        self.known: dict[Rule, None] = {}
        """Rules found so far. An action's other effects are likely to share their conditions."""
        self.holding: list[Rule] = []
        """Certain rules with no conditions. What they set cannot be undone in the same step."""
        self._scopes: dict[str | None, Scope] = {}
        self._menus: dict[tuple[Scope, bool], Menu] = {}
        self._counters: dict[Scope, Counter] = {}

    def scope(self, action: str | None) -> Scope:
        """A row for each step with that action."""
        if action not in self._scopes:
            steps = self.log.steps_of(action)
            self._scopes[action] = Scope(Rows(self.log, steps), action, self.log.changing[steps])
        return self._scopes[action]

    def menu(self, scope: Scope, thorough: bool) -> Menu:
        if (scope, thorough) not in self._menus:
            self._menus[scope, thorough] = Menu.of(scope.sample, scope.features(thorough))
        return self._menus[scope, thorough]

    def counter(self, scope: Scope) -> Counter:
        if scope not in self._counters:
            self._counters[scope] = Counter(scope)
        return self._counters[scope]

    def release(self) -> None:
        """Forgets the scopes that served one effect alone."""
        self._menus = {key: menu for key, menu in self._menus.items() if not key[0].rows.roots}
        self._counters = {key: c for key, c in self._counters.items() if not key.rows.roots}

    def is_near(self, name: str, feature: Feature) -> bool:
        near = (self.settings.near or {}).get(name)
        return near is None or all(p.name in (name, *near) for p in patterns_in(feature))


class View:
    """A `thorough` view also offers counts, and conditions that name particular objects."""

    def __init__(self, shop: Workshop, scope: Scope, head: Holds, thorough: bool) -> None:
        self.shop, self.scope, self.head, self.thorough = shop, scope, head, thorough
        self.action = scope.action
        self.could, self.did = scope.rows.outcomes(head)

    @property
    def is_obvious(self) -> bool:
        """Whether the atom is any at all under any action, or is named by the action itself."""
        terms = self.head.given[: self.shop.log.facts[self.head.pattern.name].arity]
        kind = Free if self.action is None or len(self.shop.actions) == 1 else Argument
        return all(isinstance(term, kind | Argument) for term in terms)

    @cached_property
    def counts(self) -> list[Count]:
        if not self.thorough:
            return []
        menu, did = self.shop.menu(self.scope, False), pack(self.did[self.scope.chosen])
        always = ~(did & ~menu.words).any(axis=1) & (menu.extras < SUPPORT)
        necessary = [menu.features[place] for place in np.flatnonzero(always)]
        enough = np.bitwise_count(did).sum() >= 20  # for what always held to be no accident
        counts = self.shop.counter(self.scope).telling(self.head, necessary if enough else [])
        return [c for c in counts if self._allows(Holds(c.link), *c.filters)]

    @cached_property
    def menu(self) -> Menu:
        menu = self.shop.menu(self.scope, self.thorough)
        sample, facts = self.scope.sample, self.shop.log.facts[self.head.pattern.name]
        own: list[Feature] = [test for count in self.counts for test in bounds(sample, count)]
        if facts.valued and isinstance(value := self.head.pattern.terms[-1], Free):
            own += [Same(value, Named(code)) for code in np.unique(sample.value(value)).tolist()]
        if own:
            menu += Menu.of(sample, own)
        if self.shop.settings.near:
            menu = menu.only([self._allows(feature) for feature in menu.features])
        return menu

    def _allows(self, *features: Feature) -> bool:
        return all(self.shop.is_near(self.head.pattern.name, feature) for feature in features)

    @cached_property
    def price(self) -> float:
        """What a condition must gain beside its extra: a weighted Bonferroni correction.

        A test and its opposite are one, and all the counts together weigh as much as a few more.
        """
        plain = [not counted(feature) for feature in self.menu.features]
        tests = np.exp(-self.menu.extras[plain]).sum() / 2 + 2 * bool(self.counts)
        return self.shop.evidence + math.log(max(tests, 1))

    @cached_property
    def count_price(self) -> float:
        return self.price + math.log(max(self.shop.counter(self.scope).tried, 1))

    def price_of(self, feature: Feature) -> float:
        price = self.count_price if counted(feature) else self.price
        return price + surcharge(self.shop.log, feature)

    @property
    def recount(self) -> float:
        """The price of another test on a count that a rule already uses: few were on offer."""
        return self.shop.evidence + 1


def aimed_views(shop: Workshop, effect: Effect, action: str | None, thorough: bool) -> list[View]:
    """The views whose atom is named by the action's arguments and the terms reached from them."""
    log = shop.log
    own = np.flatnonzero(log.takes(action, effect.steps))
    if not len(own):
        return []
    scope = shop.scope(action)
    own = some(own, 2000)
    rows, columns = Rows(log, effect.steps[own]), [column[own] for column in effect.columns]
    namer = Namer(rows, scope.terms if columns else ())
    named: dict[Pattern, Mask] = {}
    for pattern in namer.spelling(log.facts[effect.name], np.arange(len(own)), columns)[:500]:
        if all(shop.is_near(effect.name, support) for support in pattern.supports):
            pairs = zip(map(rows.value, pattern.given), columns, strict=True)
            named[pattern] = np.all([np.ones(len(own)), *(a == b for a, b in pairs)], axis=0)
    heads = _widest(named)
    return [View(shop, scope, Holds(pattern, effect.sign), thorough) for pattern in heads]


def _widest(named: dict[Pattern, Mask]) -> list[Pattern]:
    """Patterns that between them name the changes, then others that no one of those outdoes."""
    left = sorted(named, key=lambda pattern: len(pattern.supports))
    kept: list[Pattern] = []
    covered: Mask = np.zeros(1, np.bool_)

    def merit(pattern: Pattern) -> tuple[int, int]:
        return int((named[pattern] & ~covered).sum()), int(named[pattern].sum())

    while left:
        best = max(left, key=merit)
        kept.append(best)
        covered = covered | named[best]
        full = sum(bool(pattern.supports) for pattern in kept) >= _HEADS
        left = [p for p in left if (named[p] & ~named[best]).any() and not (full and p.supports)]
    return kept
