"""Writes clauses, rewards and endings, choosing which descriptions become definitions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache

from attrs import evolve

from ruledsl.dynamics.rewards import DONE
from ruledsl.learning.traces.relational.candidates import ActionClause
from ruledsl.learning.traces.relational.features import (
    NEXT,
    AtomPattern,
    Body,
    Count,
    EachMatch,
    Equal,
    Feature,
    Holds,
    Named,
    NumericTest,
    Reference,
    Term,
    supports_of,
)
from ruledsl.learning.traces.relational.log import Log
from ruledsl.learning.traces.relational.translation import Glossary, Translator
from ruledsl.learning.traces.rewards import RewardTerm
from ruledsl.learning.traces.search.space import HypothesisSpace
from ruledsl.program.logic import matched_terms, simplified
from ruledsl.syntax.constants import constant
from ruledsl.syntax.tree import (
    ActionRule,
    Arithmetic,
    Atom,
    Definition,
    Expression,
    Literal,
    Reward,
    Var,
)

_DEICTIC_SHARE = 0.5  # of the frames must have an object for a `the` definition to name it

_Shape = tuple[str, tuple[bool, ...], int]
"""A pattern's name, the places of its blanks, and its lag."""


class ClauseWriter:
    """Words each condition alike in all the `clauses`, since overriding compares their text."""

    def __init__(
        self, space: HypothesisSpace, clauses: Sequence[ActionClause], others: Sequence[Body]
    ) -> None:
        """`others` are the bodies of the file's rewards and endings."""
        self._log, self._specificity, self._clauses = space.log, space.specificity, clauses
        self._argument_type = cache(space.log.argument_type)
        features = [feature for body in (*(c.body for c in clauses), *others) for feature in body]
        numeric = [
            f.quantity
            for f in features
            if isinstance(f, NumericTest) and isinstance(f.quantity, Count)
            if f.number != 1 or f.op not in (">=", "<")
        ]
        self.glossary = Glossary(space.log, _deictic(space.log) - _compared(features), numeric)
        self._existential = {shape for clause in clauses for shape in self._ambiguous(clause)}

    def rule(self, clause: ActionClause) -> ActionRule:
        quantified = [f for f in clause.body if isinstance(f, Holds) and f.pattern.blanks]
        existential = [f for f in quantified if _shape(f.pattern) in self._existential]
        omitted = [f for f in quantified if clause.is_certain and self._is_implied_type(f, clause)]
        if clause.is_certain and (existential or omitted):
            if any(other.overrides(clause, self._specificity) for other in self._clauses):
                omitted = []
            else:
                existential = []
        translator = Translator(self.glossary, clause.body)
        rule = translator.rule(clause.action, clause.outcomes, existential, omitted)
        rule = evolve(rule, conditions=simplified(rule.conditions))
        return evolve(rule, types=(*rule.types, *self._argument_types(rule)))

    def _argument_types(self, rule: ActionRule) -> Iterator[Literal]:
        """Keeps an argument that no condition binds to the kind of object that the log shows."""
        if rule.action is None:
            return
        bound = matched_terms(rule)
        for place, term in enumerate(rule.action.args):
            if isinstance(term, Var) and term not in bound:
                bound.add(term)
                if kind := self._argument_type(rule.action.name, place):
                    yield Literal(Atom(kind, (term,)))

    def reward(self, term: RewardTerm, amount: float) -> Reward:
        """A test that several objects may pass goes through a definition, so that it pays once."""
        tests = (test for test in term.tests if isinstance(test, Holds))
        repeated = [t for t in tests if t.pattern.blanks and self._log.has_many(t.pattern)]
        links = (f.count.link for f in term.body if isinstance(f, EachMatch))
        valued = [Holds(link) for link in links if self._log.has_blank_value(link)]
        translator = Translator(self.glossary, term.body)
        read = [factor for factor in term.factors if isinstance(factor, Reference)]
        action, conditions = translator.trigger(term.action, (), repeated, valued, read)
        paid: Expression = constant(str(amount))
        if numbers := list(map(translator.number, term.factors)):
            if len(numbers) == 2 and amount < 0:
                paid, numbers = constant(str(-amount)), numbers[::-1]
            factor = Arithmetic(numbers[0], "-", numbers[1]) if numbers[1:] else numbers[0]
            paid = factor if paid == 1 else Arithmetic(paid, "*", factor)
        return Reward(paid, action, simplified(conditions), translator.variables)

    def ending(self, body: Body) -> Definition:
        translator = Translator(self.glossary, body)
        conditions = simplified(translator.trigger(None)[1])
        return Definition(Atom(DONE), conditions, translator.variables)

    def _ambiguous(self, clause: ActionClause) -> list[_Shape]:
        """The patterns that several objects may fit, each of which would be one more chance."""
        tests = set(clause.body) - set(supports_of((*clause.body, *clause.heads)))
        patterns = (f.pattern for f in tests if isinstance(f, Holds) and f.sign)
        return [
            _shape(pattern)
            for pattern in patterns
            if pattern.blanks and not (clause.is_certain or pattern.lag)
            if self._log.has_many(pattern) or (clause.heads[0].frees and not pattern.given)
        ]

    def _is_implied_type(self, feature: Holds, clause: ActionClause) -> bool:
        """Whether it finds an object by its type, which another condition finds anyway."""
        if not feature.sign or feature.pattern.terms != (None,):
            return False
        name, (blank,) = feature.pattern.name, feature.pattern.blanks
        return name not in self._log.fluents and self._log.implies_type(clause.body, blank, name)


def _deictic(log: Log) -> set[Term]:
    """References such as "the fixated one", to a property that passes from object to object."""
    references: set[Term] = set()
    for name in log.fluents:
        facts, pattern = log.facts[name], AtomPattern(name, (None,))
        if facts.arity == facts.width == 1 and not log.has_many(pattern):
            before, after = (facts.has(log.frames[lag], ()) for lag in (0, NEXT))
            if before.mean() > _DEICTIC_SHARE and after[before].all():
                references.update(pattern.blanks)
    return references


def _compared(features: Sequence[Feature]) -> set[Term]:
    """The terms that stay logical variables, because a comparison needs one on either side."""
    pairs = (feature.given for feature in features if isinstance(feature, Equal))
    return {
        t for pair in pairs if all(isinstance(t, Reference | Named) for t in pair) for t in pair
    }


def _shape(pattern: AtomPattern) -> _Shape:
    return pattern.name, tuple(term is None for term in pattern.terms), pattern.lag
