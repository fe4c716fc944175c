"""Candidate rules, ordered by the interpreter's specificity (theta-subsumption)."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from itertools import product

from attrs import evolve, frozen

from ruledsl.learning.traces.relational.features import (
    Argument,
    AtomPattern,
    Body,
    EachMatch,
    Equal,
    Feature,
    Free,
    Holds,
    Named,
    Term,
    increment_of,
    patterns_in,
    replace_terms,
    supports,
    supports_of,
    with_supports,
)
from ruledsl.learning.traces.relational.log import Log
from ruledsl.learning.traces.relational.translation import (
    Effects,
    Glossary,
    Translator,
    WeightedEffects,
)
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

    @cached_property
    def reads(self) -> frozenset[str]:
        """The predicates in its conditions."""
        return frozenset(pattern.name for feature in self.body for pattern in patterns_in(feature))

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

    def without_equalities(self) -> Candidate:
        """Replaces a free variable x by t wherever the body says that x = t."""
        for feature in self.body:
            if isinstance(feature, Equal) and feature.sign:
                for free, term in ((feature.right, feature.left), (feature.left, feature.right)):
                    path = (t for support in supports([term]) for t in support.given)
                    if isinstance(free, Free) and free not in path:
                        return self.bind(free, term).without_equalities()
        return self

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


@frozen
class ActionClause:
    """A rule with any number of exclusive outcomes."""

    action: str | None
    body: Body
    outcomes: tuple[WeightedEffects, ...]

    @staticmethod
    def of(rule: Candidate, probability: float) -> ActionClause:
        return ActionClause(rule.action, rule.body, ((probability, (rule.head,)),))

    @cached_property
    def heads(self) -> Effects:
        return tuple(dict.fromkeys(head for _, heads in self.outcomes for head in heads))

    @property
    def names(self) -> set[str]:
        """The predicates that it changes."""
        return {head.pattern.name for head in self.heads}

    @cached_property
    def rules(self) -> list[Candidate]:
        """One for each of its effects."""
        return [Candidate(self.action, self.body, head) for head in self.heads]

    @property
    def trigger(self) -> tuple[str | None, frozenset[Feature]]:
        return self.action, frozenset(self.body)

    @property
    def is_zero(self) -> bool:
        """Whether it changes nothing, and can only override other rules."""
        return not any(probability for probability, _ in self.outcomes)

    @property
    def is_certain(self) -> bool:
        return self.outcomes[0][0] == 1 and len(self.outcomes) == 1

    @property
    def only_keeps(self) -> bool:
        """Whether its effects already hold, so that it can only stop other rules undoing them."""
        return self.is_certain and all(head in self.body for head in self.heads)

    def without_equalities(self) -> ActionClause:
        """Replaces a free variable x by t wherever the body says that x = t."""
        rules = [rule.without_equalities() for rule in self.rules]
        heads = {old: rule.head for old, rule in zip(self.heads, rules, strict=True)}
        outcomes = tuple((p, tuple(heads[old] for old in effects)) for p, effects in self.outcomes)
        return ActionClause(self.action, rules[0].body, outcomes)

    def overrides(self, other: ActionClause, specificity: Specificity) -> bool:
        if other.action not in (None, self.action):
            return False
        return any(specificity.overrides(a, b) for a, b in product(self.rules, other.rules))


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
        if not _are_rivals(specific, general) or self._reads_more(general, specific):
            return False
        pair = specific, general
        if pair not in self._covers:
            self._covers[pair] = covers(self._rule(specific), self._rule(general))
        return self._covers[pair]

    def _reads_more(self, general: Candidate, specific: Candidate) -> bool:
        """Whether it tests a yes/no predicate, of which the other's conditions can say nothing."""
        return any(not self._log.facts[name].valued for name in general.reads - specific.reads)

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
