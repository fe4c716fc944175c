"""Candidate rules, ordered by the interpreter's specificity (theta-subsumption)."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property

from attrs import evolve, frozen

from ruledsl.learning.traces.relational.features import (
    Argument,
    AtomPattern,
    Body,
    EachMatch,
    Feature,
    Free,
    Holds,
    Named,
    Term,
    increment_of,
    replace_terms,
    supports_of,
    with_supports,
)
from ruledsl.learning.traces.relational.log import Log
from ruledsl.learning.traces.relational.translation import Glossary, Translator
from ruledsl.program.specificity import covers
from ruledsl.syntax.tree import ActionRule, Atom, Literal, Outcome


@frozen(cache_hash=True)
class Candidate:
    """A point of the search space: an action (None for any), a set of features and one effect."""

    action: str | None
    body: Body
    """Includes the supports of its terms and of the head's."""
    head: Holds

    @staticmethod
    def of(action: str | None, features: Iterable[Feature], head: Holds) -> Candidate:
        return Candidate(action, with_supports((*head.pattern.supports, *features)), head)

    @cached_property
    def features(self) -> frozenset[Feature]:
        return frozenset(self.body)

    @cached_property
    def supports(self) -> frozenset[Feature]:
        """The features that bind a term of the head or of another feature."""
        return frozenset(supports_of((self.head, *self.body)))

    @property
    def is_repeated(self) -> bool:
        """Whether several of its instances may change one atom."""
        return any(isinstance(feature, EachMatch) for feature in self.body)

    @property
    def reads_arguments(self) -> bool:
        terms = (term for part in (self.head, *self.body) for term in part.given)
        return any(isinstance(term, Argument) for term in terms)

    @property
    def unmet(self) -> Holds:
        """The condition that the effect does not hold yet."""
        return Holds(self.head.pattern, not self.head.sign)

    def plus(self, features: Iterable[Feature]) -> Candidate:
        return Candidate.of(self.action, (*self.body, *features), self.head)

    def minus(self, features: Iterable[Feature]) -> Candidate:
        dropped = set(features)
        return Candidate.of(self.action, (f for f in self.body if f not in dropped), self.head)

    def bind(self, free: Free, term: Term) -> Candidate:
        head, *body = replace_terms((self.head, *self.body), {free: term})
        assert isinstance(head, Holds)
        return Candidate.of(self.action, body, head)

    def body_for(self, action: str | None, head: Holds) -> Body | None:
        """The body with its free variables bound to the terms of `head`.

        None unless the action and that head are a special case of the candidate's.
        """
        if self.action not in (None, action) or self.head.pattern.name != head.pattern.name:
            return None
        if self.head.pattern == head.pattern:
            return self.body
        bindings: dict[Term, Term] = {}
        for term, target in zip(self.head.given, head.given, strict=True):
            if bindings.setdefault(term, target if isinstance(term, Free) else term) != target:
                return None
        return replace_terms(self.body, bindings)


class Specificity:
    """Translates candidates to action rules and asks the interpreter about them, once each."""

    def __init__(self, log: Log) -> None:
        self._log, self._glossary = log, Glossary(log)
        self._rules: dict[Candidate, ActionRule] = {}
        self._covers: dict[tuple[Candidate, Candidate], bool] = {}

    def _rule(self, candidate: Candidate) -> ActionRule:
        if candidate not in self._rules:
            body, outcomes = candidate.body, [(1.0, (candidate.head,))]
            existential = [f for f in body if isinstance(f, Holds) and self._may_repeat(f.pattern)]
            translator = Translator(self._glossary, body)
            rule = translator.rule(candidate.action, outcomes, existential)
            # The values of a variable are separate effects until they are joined as outcomes, so
            # the value is compared as one more argument.
            (effect,) = rule.effects
            if self._log.facts[effect.atom.name].valued:
                increment = increment_of(candidate.head.given[-1])
                value = f"{increment:+}" if increment else effect.value
                subject = Literal(Atom(effect.atom.name, (*effect.atom.args, value)))
                rule = evolve(rule, outcomes=(Outcome(1.0, (subject,)),))
            self._rules[candidate] = rule
        return self._rules[candidate]

    def _may_repeat(self, pattern: AtomPattern) -> bool:
        return bool(pattern.blanks) and not pattern.lag and self._log.has_many(pattern)

    def covers(self, specific: Candidate, general: Candidate) -> bool:
        """Whether `specific` is at least as specific as `general`, whatever their signs."""
        if not _are_rivals(specific, general):
            return False
        pair = specific, general
        if pair not in self._covers:
            self._covers[pair] = covers(self._rule(specific), self._rule(general))
        return self._covers[pair]

    def is_more_specific(self, specific: Candidate, general: Candidate) -> bool:
        return self.covers(specific, general) and not self.covers(general, specific)

    def overrides(self, specific: Candidate, general: Candidate) -> bool:
        """Rules of opposite signs never claim a variable in the same step, so neither overrides."""
        return specific.head.sign == general.head.sign and self.is_more_specific(specific, general)


def _are_rivals(specific: Candidate, general: Candidate) -> bool:
    """Whether their actions and heads are compatible, which spares most pairs a full test."""
    ours, theirs = specific.head.pattern, general.head.pattern
    if general.action not in (None, specific.action) or ours.name != theirs.name:
        return False
    return not any(
        isinstance(a, Named) and isinstance(b, Named) and a != b
        for a, b in zip(ours.terms, theirs.terms, strict=True)
    )
