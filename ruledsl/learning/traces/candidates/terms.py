"""What candidate rules are made of.

A term is named by how it is reached, as in "the place where the player is", so the same term
means the same thing in every rule. Logical variables get their names only when rules are written.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from attrs import evolve, frozen

from ruledsl.syntax.tree import passes

NEXT = -1
"""The lag of the state after the step."""

Number = int | float


@frozen(cache_hash=True)
class Argument:
    """An argument of the action."""

    place: int


@frozen(cache_hash=True)
class Free:
    """An argument of the changed atom that nothing else names: any object that fits."""

    place: int


@frozen(cache_hash=True)
class Named:
    """A constant, by its code in the log."""

    code: int


@frozen(cache_hash=True)
class Reached:
    """What fills a blank of a pattern."""

    pattern: Pattern
    place: int


Term = Argument | Free | Named | Reached


@frozen(cache_hash=True)
class Pattern:
    """An atom with blanks (None). A many-valued variable has its value as a last term."""

    name: str
    terms: tuple[Term | None, ...]
    lag: int = 0

    @cached_property
    def given(self) -> tuple[Term, ...]:
        return tuple(term for term in self.terms if term is not None)

    @cached_property
    def blanks(self) -> tuple[Reached, ...]:
        return tuple(Reached(self, place) for place, term in enumerate(self.terms) if term is None)

    @cached_property
    def supports(self) -> tuple[Holds, ...]:
        return supports(self.given)


@frozen(cache_hash=True)
class Count:
    """How many ways of filling the link's blanks pass the filters."""

    link: Pattern
    filters: tuple[Feature, ...] = ()

    @cached_property
    def given(self) -> tuple[Term, ...]:
        """The terms that come from outside."""
        return tuple(
            dict.fromkeys(t for part in self.parts for t in part.given if not self.owns(t))
        )

    @cached_property
    def parts(self) -> Body:
        """The link, the filters, and what reaches their terms from the link."""
        inner = (f for f in closed(self.filters) if any(map(self.owns, f.given)))
        return Holds(self.link), *inner

    def owns(self, term: Term) -> bool:
        return Holds(self.link) in supports([term])


@frozen(cache_hash=True)
class Holds:
    """Some true atom fits the pattern, or none does."""

    pattern: Pattern
    sign: bool = True

    @property
    def given(self) -> tuple[Term, ...]:
        return self.pattern.given


@frozen(cache_hash=True)
class Same:
    left: Term
    right: Term
    sign: bool = True

    @property
    def given(self) -> tuple[Term, ...]:
        return self.left, self.right


@frozen(cache_hash=True)
class Bound:
    quantity: Term | Count
    op: str
    number: Number

    @property
    def given(self) -> tuple[Term, ...]:
        return self.quantity.given if isinstance(self.quantity, Count) else (self.quantity,)


@frozen(cache_hash=True)
class Each:
    """Every one of the things counted is a chance of its own."""

    count: Count

    @property
    def given(self) -> tuple[Term, ...]:
        return self.count.given


Feature = Holds | Same | Bound | Each
Body = tuple[Feature, ...]
Renaming = Mapping[Term, Term]


@frozen(cache_hash=True)
class Rule:
    """One effect and its conditions, which include those that reach its terms."""

    action: str | None
    body: Body
    head: Holds

    @staticmethod
    def of(action: str | None, features: Iterable[Feature], head: Holds) -> Rule:
        return Rule(action, closed((*head.pattern.supports, *features)), head)

    @cached_property
    def conditions(self) -> frozenset[Feature]:
        return frozenset(self.body)

    @cached_property
    def needed(self) -> frozenset[Feature]:
        """The conditions that reach a term of the effect or of another condition."""
        return frozenset(needs((self.head, *self.body)))

    @property
    def is_repeated(self) -> bool:
        """Whether it may have several chances at one atom."""
        return any(isinstance(feature, Each) for feature in self.body)

    @property
    def unmet(self) -> Holds:
        """That the effect does not hold yet."""
        return evolve(self.head, sign=not self.head.sign)

    def plus(self, features: Iterable[Feature]) -> Rule:
        return Rule.of(self.action, (*self.body, *features), self.head)

    def minus(self, features: Iterable[Feature]) -> Rule:
        dropped = set(features)
        return Rule.of(self.action, (f for f in self.body if f not in dropped), self.head)

    def aimed(self, action: str | None, head: Holds) -> Body | None:
        """The body as a rule with this action and effect would say it, if it is a special case."""
        if self.action not in (None, action) or self.head.pattern.name != head.pattern.name:
            return None
        if self.head.pattern == head.pattern:
            return self.body
        renaming: dict[Term, Term] = {}
        for own, other in zip(self.head.pattern.given, head.pattern.given, strict=True):
            if renaming.setdefault(own, other if isinstance(own, Free) else own) != other:
                return None
        return renamed(self.body, renaming)

    def covers(self, other: Rule) -> bool:
        """Whether this rule says all that the other does, of the same variable."""
        body = other.aimed(self.action, self.head)
        return body is not None and all(
            wanted in self.conditions or any(implies(own, wanted) for own in self.body)
            for wanted in body
        )

    def overrides(self, other: Rule) -> bool:
        return self.covers(other) and not other.covers(self)


def supports(terms: Iterable[Term]) -> tuple[Holds, ...]:
    """The conditions that reach the terms, each after those that it needs."""
    patterns = (term.pattern for term in terms if isinstance(term, Reached))
    return tuple(dict.fromkeys(h for p in patterns for h in (*p.supports, Holds(p))))


def needs(features: Iterable[Feature]) -> tuple[Holds, ...]:
    """The conditions that reach the features' terms."""
    return supports(term for feature in features for term in feature.given)


def closed(features: Iterable[Feature]) -> Body:
    """The features and their supports, without repeats."""
    return tuple(dict.fromkeys(f for own in features for f in (*supports(own.given), own)))


def implies(known: Feature, wanted: Feature) -> bool:
    match known, wanted:
        case Bound(quantity, op, number), Bound() if quantity == wanted.quantity:
            alike = op == "=" or op[0] == wanted.op[0] != "!"
            return alike and passes(number, wanted.op, wanted.number)
    return False


def opposite(feature: Feature) -> Feature | None:
    """The feature's negation, if a rule can say it. A definition cannot read the past."""
    match feature:
        case Holds(pattern) if pattern.lag and pattern.blanks:
            return None
        case Holds() | Same():
            return evolve(feature, sign=not feature.sign)
        case Bound(quantity, op, number):
            return Bound(quantity, {">=": "<", "<": ">=", "=": "!=", "!=": "="}[op], number)
    return None


def both_ways(feature: Feature) -> list[Feature]:
    other = opposite(feature)
    return [feature] if other is None else [feature, other]


def rename(feature: Feature, renaming: Renaming) -> Feature:
    def term(old: Term) -> Term:
        if old in renaming or not isinstance(old, Reached):
            return renaming.get(old, old)
        return Reached(pattern(old.pattern), old.place)

    def pattern(old: Pattern) -> Pattern:
        return Pattern(old.name, tuple(t and term(t) for t in old.terms), old.lag)

    def count(old: Count) -> Count:
        return Count(pattern(old.link), tuple(rename(part, renaming) for part in old.filters))

    match feature:
        case Holds(old, sign):
            return Holds(pattern(old), sign)
        case Same(left, right, sign):
            return Same(term(left), term(right), sign)
        case Bound(quantity, op, n):
            return Bound(count(quantity) if isinstance(quantity, Count) else term(quantity), op, n)
        case Each(old):
            return Each(count(old))


def renamed(body: Body, renaming: Renaming) -> Body:
    """The features under the renaming, less those that have become plainly true."""
    features = (rename(feature, renaming) for feature in body)
    return tuple(feature for feature in features if not _plainly_true(feature))


def _plainly_true(feature: Feature) -> bool:
    match feature:
        case Same(left, right, True):
            return left == right
        case Same(Named(left_code), Named(right_code), False):
            return left_code != right_code
    return False


def counted(feature: Feature) -> Count | None:
    quantity = feature.quantity if isinstance(feature, Bound) else None
    if isinstance(feature, Each):
        return feature.count
    return quantity if isinstance(quantity, Count) else None


def patterns_in(feature: Feature) -> Iterator[Pattern]:
    """Every pattern that a feature reads."""
    for part in closed([feature]):
        if isinstance(part, Holds):
            yield part.pattern
        elif count := counted(part):
            for inner in (Holds(count.link), *count.filters):
                yield from patterns_in(inner)


def is_impersonal(rule: Rule) -> bool:
    """Whether the rule has no use for its action's arguments."""
    return not any(isinstance(t, Argument) for part in (rule.head, *rule.body) for t in part.given)
