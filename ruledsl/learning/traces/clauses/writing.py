"""Clauses as syntax: logical variables get names, and descriptions become definitions."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain, count

import numpy as np
from attrs import evolve

from ruledsl.learning.traces.candidates.log import Log
from ruledsl.learning.traces.candidates.terms import (
    NEXT,
    Argument,
    Bound,
    Count,
    Feature,
    Holds,
    Named,
    Pattern,
    Reached,
    Same,
    Term,
    needs,
)
from ruledsl.learning.traces.clauses.findings import Clause, frees_of
from ruledsl.learning.traces.clauses.sentences import Sentence
from ruledsl.syntax.constants import FALSE
from ruledsl.syntax.tree import ActionRule, Atom, Definition, Literal, Outcome, Var

_Shape = tuple[str, tuple[bool, ...], int]


def names_in(log: Log) -> set[str]:
    return {*log.facts, *(constant for constant in log.constants if isinstance(constant, str))}


def fresh(stem: str, taken: set[str]) -> str:
    """A name that was not taken, and now is."""
    names = chain([stem], (f"{stem}-{number}" for number in count(2)))
    name = next(name for name in names if name not in taken)
    taken.add(name)
    return name


class Writer:
    """Says the same thing in the same words in every rule, since overriding goes by the text."""

    def __init__(self, log: Log, clauses: Sequence[Clause]) -> None:
        self.log, self.clauses = log, clauses
        self.taken = names_in(log)
        self._definitions: dict[Definition, str] = {}
        features = [feature for clause in clauses for feature in clause.body]
        self._deictic = _singled_out(log) - _compared(features)
        self._summed_up = {shape for clause in clauses for shape in self._one_chance(clause)}
        self._numbers = {
            Sentence(self).description(f.quantity)[0]
            for f in features
            if isinstance(f, Bound) and isinstance(f.quantity, Count)
            if f.number != 1 or f.op not in (">=", "<")
        }

    @property
    def definitions(self) -> list[Definition]:
        return [evolve(d, head=Atom(name, d.head.args)) for d, name in self._definitions.items()]

    def rule(self, clause: Clause) -> ActionRule:
        sentence, action = Sentence(self, clause.body), None
        if clause.action is not None:
            places = range(self.log.arities[clause.action])
            action = Atom(clause.action, tuple(sentence.term(Argument(place)) for place in places))
        for free in frees_of(clause.heads[0]):
            sentence.term(free)
        if clause.certain and not any(other.overrides(clause) for other in self.clauses):
            summed_up, idle = [], [f for f in clause.body if self._is_idle_type(f, clause)]
        else:
            holding = (feature for feature in clause.body if isinstance(feature, Holds))
            summed_up, idle = [f for f in holding if _shape(f.pattern) in self._summed_up], []
        conditions = sentence.conditions(clause.heads, summed_up, idle)
        outcomes = [Outcome(p, tuple(map(sentence.literal, own))) for p, own in clause.outcomes]
        return ActionRule(conditions, action, tuple(outcomes), sentence.variables)

    def _one_chance(self, clause: Clause) -> list[_Shape]:
        """What several objects may fit, where a chance for each is not what the rule means."""
        asked = set(clause.body) - set(needs((*clause.body, *clause.heads)))
        patterns = (f.pattern for f in asked if isinstance(f, Holds) and f.sign)
        ranging = frees_of(clause.heads[0])
        return [
            _shape(pattern)
            for pattern in patterns
            if pattern.blanks and not (clause.certain or pattern.lag)
            if _has_many(self.log, pattern) or (ranging and not pattern.given)
        ]

    def _is_idle_type(self, feature: Feature, clause: Clause) -> bool:
        """Whether it reaches an object by its type, which another condition finds anyway."""
        if not isinstance(feature, Holds) or not feature.sign or feature.pattern.terms != (None,):
            return False
        name, (blank,) = feature.pattern.name, feature.pattern.blanks
        return name not in self.log.fluents and self.log.implies_type(clause.body, blank, name)

    def the(self, term: Term) -> str | None:
        if not isinstance(term, Reached) or term not in self._deictic:
            return None
        body = (Literal(Atom(term.pattern.name, (Var("x"),))),)
        return self._name(Definition(Atom(""), body, (Var("x"),), "the"), "the")

    def define(self, counted: Count) -> tuple[str, tuple[Term, ...], bool]:
        definition, given = Sentence(self).description(counted)
        if definition in self._numbers:
            return self._name(evolve(definition, kind="count"), "count"), given, True
        return self._name(definition, "some"), given, False

    def _name(self, definition: Definition, prefix: str) -> str:
        if definition not in self._definitions:
            literals = (c for c in definition.conditions if isinstance(c, Literal))
            words = dict.fromkeys("not-" * (c.value == FALSE) + c.atom.name for c in literals)
            self._definitions[definition] = fresh("-".join([prefix, *words]), self.taken)
        return self._definitions[definition]


def _singled_out(log: Log) -> set[Term]:
    """Terms such as "the one that is fixated": a property that passes from object to object."""
    found: set[Term] = set()
    for name in log.fluents:
        facts, pattern = log.facts[name], Pattern(name, (None,))
        if facts.arity == facts.width == 1 and not _has_many(log, pattern):
            before, after = (facts.has(log.frames[lag], ()) for lag in (0, NEXT))
            if before.mean() > 0.5 and after[before].all():
                found.update(pattern.blanks)
    return found


def _compared(features: Sequence[Feature]) -> set[Term]:
    """The terms of comparisons that could be left with no logical variable on either side."""
    pairs = (feature.given for feature in features if isinstance(feature, Same))
    return {t for pair in pairs if all(isinstance(t, Reached | Named) for t in pair) for t in pair}


def _has_many(log: Log, pattern: Pattern) -> bool:
    """Whether some frame has two atoms that differ only in the pattern's blanks."""
    places = (place + 1 for place, term in enumerate(pattern.terms) if term is not None)
    labels = log.facts[pattern.name].rows.index((0, *places)).groups()[1]
    return bool(np.bincount(labels).max() > 1)


def _shape(pattern: Pattern) -> _Shape:
    return pattern.name, tuple(term is None for term in pattern.terms), pattern.lag
