"""Relational features over deictic references (Pasula, Zettlemoyer and Kaelbling).

A term is identified by the path that reaches it, as in "the place where the player is". So a
feature means the same in every rule, and is evaluated once for the whole search. What a rule made
of features means is left to the language: see `translation`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import chain

from attrs import evolve, frozen

NEXT = -1
"""The lag of the state after the step."""

_NEGATED = {">=": "<", "<": ">=", "=": "!=", "!=": "=", ">": "<=", "<=": ">"}


@frozen(cache_hash=True)
class Argument:
    """An argument of the action."""

    place: int


@frozen(cache_hash=True)
class Free:
    """A free variable: an argument of the changed atom that ranges over all objects."""

    place: int


@frozen(cache_hash=True)
class Named:
    """A constant, by its code in the log."""

    code: int


@frozen(cache_hash=True)
class Reference:
    """A deictic reference: the object that fills one blank of a pattern."""

    pattern: AtomPattern
    place: int
    increment: int = 0
    """Added to a quantity's value, up to the ends of its range."""


Term = Argument | Free | Named | Reference


@frozen(cache_hash=True)
class AtomPattern:
    """An atom with blanks (None). A many-valued variable has its value as the last term."""

    name: str
    terms: tuple[Term | None, ...]
    lag: int = 0

    @cached_property
    def given(self) -> tuple[Term, ...]:
        return tuple(term for term in self.terms if term is not None)

    @cached_property
    def blanks(self) -> tuple[Reference, ...]:
        return tuple(Reference(self, k) for k, term in enumerate(self.terms) if term is None)

    @cached_property
    def supports(self) -> tuple[Holds, ...]:
        return supports(self.given)

    @cached_property
    def path(self) -> tuple[Holds, ...]:
        """The conditions that bind its blanks: its supports, and then itself."""
        return *self.supports, Holds(self)

    def filled(self, terms: Iterable[Term]) -> AtomPattern:
        """The pattern with these terms in its blanks."""
        fillers = iter(terms)
        return AtomPattern(self.name, tuple(t or next(fillers) for t in self.terms), self.lag)


@frozen(cache_hash=True)
class Count:
    """An aggregate: how many ways of filling the link's blanks pass the filters."""

    link: AtomPattern
    filters: tuple[Feature, ...] = ()

    @cached_property
    def given(self) -> tuple[Term, ...]:
        """The terms that are bound outside the count."""
        terms = (term for part in self.parts for term in part.given)
        return tuple(dict.fromkeys(term for term in terms if not self.binds(term)))

    @cached_property
    def parts(self) -> Body:
        """The link, the filters, and the supports that lead from the link to the filters' terms."""
        inner = (f for f in with_supports(self.filters) if any(map(self.binds, f.given)))
        return Holds(self.link), *inner

    @cached_property
    def size(self) -> int:
        """How many conditions it takes to write."""
        return len(with_supports(self.parts))

    def binds(self, term: Term) -> bool:
        return isinstance(term, Reference) and self.link.path[-1] in term.pattern.path


@frozen(cache_hash=True)
class Holds:
    """Some true atom fits the pattern; with a false `sign`, none does. Also used for an effect."""

    pattern: AtomPattern
    sign: bool = True

    @property
    def given(self) -> tuple[Term, ...]:
        return self.pattern.given

    @cached_property
    def frees(self) -> tuple[Free, ...]:
        """Its free variables, in the order of their places."""
        frees = {term for term in self.given if isinstance(term, Free)}
        return tuple(sorted(frees, key=lambda free: free.place))


@frozen(cache_hash=True)
class Equal:
    """Two terms name the same object; with a false `sign`, different ones."""

    left: Term
    right: Term
    sign: bool = True

    @property
    def given(self) -> tuple[Term, ...]:
        return self.left, self.right


@frozen(cache_hash=True)
class NumericTest:
    """`quantity op number`, where `op` is `>=`, `<`, `=` or `!=`."""

    quantity: Term | Count
    op: str
    number: int | float

    @property
    def given(self) -> tuple[Term, ...]:
        return self.quantity.given if isinstance(self.quantity, Count) else (self.quantity,)


@frozen(cache_hash=True)
class NumericComparison:
    """`left op right`, between two terms that name numbers."""

    left: Term
    op: str
    right: Term

    @property
    def given(self) -> tuple[Term, ...]:
        return self.left, self.right


@frozen(cache_hash=True)
class EachMatch:
    """Gives a rule one instance, and so one independent chance, for each thing counted."""

    count: Count

    @property
    def given(self) -> tuple[Term, ...]:
        return self.count.given


Feature = Holds | Equal | NumericTest | NumericComparison | EachMatch
Body = tuple[Feature, ...]


def supports(terms: Iterable[Term]) -> tuple[Holds, ...]:
    """The conditions that bind the references among the terms, each after those that it needs."""
    paths = [term.pattern.path for term in terms if isinstance(term, Reference)]
    return paths[0] if len(paths) == 1 else tuple(dict.fromkeys(chain.from_iterable(paths)))


def supports_of(features: Iterable[Feature]) -> tuple[Holds, ...]:
    return supports(term for feature in features for term in feature.given)


def with_supports(features: Iterable[Feature]) -> Body:
    """The features, each after its supports, without repeats."""
    return tuple(dict.fromkeys(f for last in features for f in (*supports(last.given), last)))


def opposite(feature: Feature) -> Feature | None:
    """The complementary feature, or None if a rule could not state it."""
    match feature:
        case Holds(pattern) if pattern.lag and pattern.blanks:
            return None  # it would need a definition, and those cannot read the past
        case Holds(pattern, sign):
            return Holds(pattern, not sign)
        case Equal():
            return evolve(feature, sign=not feature.sign)
        case NumericTest() | NumericComparison():
            return evolve(feature, op=_NEGATED[feature.op])
    return None


def is_positive(feature: Feature) -> bool:
    """True of just one of a feature and its opposite."""
    if isinstance(feature, NumericTest | NumericComparison):
        return feature.op in (">=", ">", "=")
    return isinstance(feature, Holds | Equal) and feature.sign


def with_opposite(feature: Feature) -> list[Feature]:
    other = opposite(feature)
    return [feature] if other is None else [feature, other]


def replace_terms(body: Iterable[Feature], replacements: Mapping[Term, Term]) -> Body:
    """The features with terms replaced, less the equalities that this makes trivial."""

    def term(old: Term) -> Term:
        if old in replacements or not isinstance(old, Reference):
            return replacements.get(old, old)
        return evolve(old, pattern=pattern(old.pattern))

    def pattern(old: AtomPattern) -> AtomPattern:
        return AtomPattern(old.name, tuple(t and term(t) for t in old.terms), old.lag)

    def aggregate(old: Count) -> Count:
        return Count(pattern(old.link), tuple(map(feature, old.filters)))

    def feature(old: Feature) -> Feature:
        match old:
            case Holds():
                return Holds(pattern(old.pattern), old.sign)
            case Equal(left, right, sign):
                return Equal(term(left), term(right), sign)
            case NumericTest(quantity, op, number):
                new = aggregate(quantity) if isinstance(quantity, Count) else term(quantity)
                return NumericTest(new, op, number)
            case NumericComparison(left, op, right):
                return NumericComparison(term(left), op, term(right))
            case EachMatch():
                return EachMatch(aggregate(old.count))

    return tuple(new for new in map(feature, body) if not _is_trivial(new))


def _is_trivial(feature: Feature) -> bool:
    match feature:
        case Equal(left, right, True):
            return left == right
        case Equal(Named() as left, Named() as right, False):
            return left != right
    return False


def increment_of(term: Term | None) -> int:
    return term.increment if isinstance(term, Reference) else 0


def count_in(feature: Feature) -> Count | None:
    if isinstance(feature, EachMatch):
        return feature.count
    if isinstance(feature, NumericTest) and isinstance(feature.quantity, Count):
        return feature.quantity
    return None


def patterns_in(feature: Feature) -> Iterator[AtomPattern]:
    """Every pattern that a feature reads."""
    for part in with_supports([feature]):
        if isinstance(part, Holds):
            yield part.pattern
        elif count := count_in(part):
            for inner in (Holds(count.link), *count.filters):
                yield from patterns_in(inner)
