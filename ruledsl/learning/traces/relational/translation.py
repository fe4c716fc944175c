"""Translation of features to the syntax tree.

Terms become logical variables, and counts and negated existentials become definitions.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import chain, count

from attrs import evolve

from ruledsl.learning.traces.relational.features import (
    Argument,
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
    with_supports,
)
from ruledsl.learning.traces.relational.log import Log
from ruledsl.syntax import tree
from ruledsl.syntax.constants import FALSE, TRUE
from ruledsl.syntax.tree import (
    ActionRule,
    Atom,
    Comparison,
    Condition,
    Definition,
    Literal,
    Outcome,
    Var,
)

Effects = tuple[Holds, ...]
WeightedEffects = tuple[float, Effects]
"""One outcome of a rule: its probability and its effects."""


def fresh_name(stem: str, taken: Container[str]) -> str:
    names = chain([stem], (f"{stem}-{number}" for number in count(2)))
    return next(name for name in names if name not in taken)


class Glossary:
    """The definitions that the rules of one file share.

    Overriding compares the text of rules, so a description must have one name in all of them.
    """

    def __init__(
        self, log: Log, deictic: Container[Term] = (), numeric: Iterable[Count] | None = None
    ) -> None:
        """`deictic` terms get `the` definitions. Counts outside `numeric` get `exists` ones."""
        self.log, self._deictic = log, deictic
        self.taken = log.names
        self._names: dict[Definition, str] = {}
        self._counts: dict[Count, tuple[str, tuple[Term, ...], bool]] = {}
        self._numeric = (
            None if numeric is None else {Translator(self).definition(c)[0] for c in numeric}
        )

    @property
    def definitions(self) -> list[Definition]:
        return [evolve(d, head=Atom(name, d.head.args)) for d, name in self._names.items()]

    def the(self, term: Term) -> str | None:
        """The name of the term's `the` definition, if it has one."""
        if not isinstance(term, Reference) or term not in self._deictic:
            return None
        body = (Literal(Atom(term.pattern.name, (Var("x"),))),)
        return self._name(Definition(Atom(""), body, (Var("x"),), "the"), "the")

    def define(self, counted: Count) -> tuple[str, tuple[Term, ...], bool]:
        """The name of a count's definition, its arguments, and whether its value is a number."""
        if counted not in self._counts:
            definition, given = Translator(self).definition(counted)
            is_number = self._numeric is None or definition in self._numeric
            if is_number:
                definition = evolve(definition, kind="count")
            name = self._name(definition, "count" if is_number else "some")
            self._counts[counted] = name, given, is_number
        return self._counts[counted]

    def _name(self, definition: Definition, prefix: str) -> str:
        if definition not in self._names:
            literals = (c for c in definition.conditions if isinstance(c, Literal))
            words = dict.fromkeys("not-" * (c.value == FALSE) + c.atom.name for c in literals)
            self._names[definition] = fresh_name("-".join([prefix, *words]), self.taken)
            self.taken.add(self._names[definition])
        return self._names[definition]


class Translator:
    """Writes one statement. Terms that its body equates get the same name."""

    def __init__(self, glossary: Glossary, body: Body = ()) -> None:
        self._glossary, self._log, self._body = glossary, glossary.log, body
        self._names: dict[Term, tree.Term] = {}
        letters = chain("xyzuvw", (f"x{number}" for number in count(2)))
        self._letters = (Var(name) for name in letters if name not in glossary.taken)
        self._parents: dict[Term, Term] = {}  # a union-find forest of equal terms
        for feature in body:
            if isinstance(feature, Equal) and feature.sign:
                kept, other = sorted(map(self._root, feature.given), key=self._preference)
                if kept != other:
                    self._parents[other] = kept

    def rule(
        self,
        action: str | None,
        outcomes: Sequence[WeightedEffects],
        existential: Sequence[Feature] = (),
        omitted: Sequence[Feature] = (),
    ) -> ActionRule:
        """The `existential` conditions go through a definition, which makes them one instance."""
        heads = [head for _, effects in outcomes for head in effects]
        atom = None
        if action is not None:
            arguments = map(Argument, range(self._log.arities[action]))
            atom = Atom(action, tuple(map(self._term, arguments)))
        for free in heads[0].frees:
            self._term(free)
        parts = with_supports(part for feature in self._body for part in _inlined(feature))
        links = (Holds(f.count.link) for f in self._body if isinstance(f, EachMatch))
        binding = self._binding([*parts, *heads], links)
        conditions: list[Condition] = []
        for feature in self._without_value_reads(parts, binding):
            if not isinstance(feature, Holds) or not feature.pattern.blanks:
                conditions += self._test(feature)
            elif feature not in omitted:
                conditions += self._quantified(feature, feature in binding, feature in existential)
        written = (Outcome(p, tuple(map(self._literal, effects))) for p, effects in outcomes)
        return ActionRule(tuple(dict.fromkeys(conditions)), atom, tuple(written), self._variables)

    def definition(self, counted: Count) -> tuple[Definition, tuple[Term, ...]]:
        """A count as a nameless definition, and the terms that its head stands for."""
        given = tuple(term for term in counted.given if not isinstance(term, Named))
        self._names = {term: next(self._letters) for term in given}
        conditions: list[Condition] = []
        binding = self._binding(counted.parts, [Holds(counted.link)])
        for feature in self._without_value_reads(counted.parts, binding):
            if isinstance(feature, Holds) and feature.pattern.blanks:
                conditions.append(self._binder(feature))
            else:
                conditions += self._test(feature)
        head = Atom("", self._variables[: len(given)])
        return Definition(head, tuple(conditions), self._variables[len(given) :]), given

    def _preference(self, term: Term) -> int:
        """Of equal terms, a constant is written first, then a `the` name, then a variable."""
        return 0 if isinstance(term, Named) else 1 if self._glossary.the(term) else 2

    def _root(self, term: Term) -> Term:
        while term in self._parents:
            term = self._parents[term]
        return term

    @property
    def _variables(self) -> tuple[Var, ...]:
        return tuple(name for name in self._names.values() if isinstance(name, Var))

    def _term(self, term: Term) -> tree.Term:
        term = self._root(term)
        if isinstance(term, Named):
            return self._log.constants[term.code]
        if term not in self._names:
            self._names[term] = self._glossary.the(term) or next(self._letters)
        return self._names[term]

    def _literal(self, holds: Holds) -> Literal:
        pattern = holds.pattern
        terms = [self._term(t or Reference(pattern, k)) for k, t in enumerate(pattern.terms)]
        if self._log.facts[pattern.name].valued:
            op, value = "=" if holds.sign else "!=", terms.pop()
        else:
            op, value = "=", TRUE if holds.sign else FALSE
        return Literal(Atom(pattern.name, tuple(terms)), op, value, pattern.lag)

    def _tested_variable(self, feature: Feature) -> AtomPattern | None:
        """The variable whose value a numeric test reads, as in `Level(x) >= 3`."""
        if isinstance(feature, NumericTest) and isinstance(term := feature.quantity, Reference):
            return term.pattern if self._log.reads_value(term.pattern) else None
        return None

    def _binding(self, parts: Iterable[Feature], links: Iterable[Holds]) -> set[Feature]:
        """The conditions whose blanks need a logical variable."""
        return {*supports_of(part for part in parts if not self._tested_variable(part)), *links}

    def _without_value_reads(self, parts: Body, binding: set[Feature]) -> list[Feature]:
        """Drops `Level = x` where only `Level >= 3` needed it."""
        reads = {Holds(pattern) for part in parts if (pattern := self._tested_variable(part))}
        return [part for part in parts if part in binding or part not in reads]

    def _quantified(self, feature: Holds, binds: bool, existential: bool) -> Iterator[Condition]:
        """The conditions for a pattern with blanks."""
        if existential or not feature.sign:
            yield self._count_test(Count(feature.pattern), ">=" if feature.sign else "<", 1)
        elif not binds:
            yield self._binder(feature)
        if binds and not self._glossary.the(feature.pattern.blanks[0]):
            yield self._binder(feature)

    def _binder(self, feature: Holds) -> Literal:
        """The literal with a logical variable in each blank."""
        for blank in feature.pattern.blanks:
            if self._root(blank) == blank and blank not in self._names:
                self._names[blank] = next(self._letters)
        return self._literal(feature)

    def _test(self, feature: Feature) -> Iterator[Condition]:
        match feature:
            case Holds():
                yield self._literal(feature)
            case Equal(left, right, False):
                terms = self._term(left), self._term(right)
                first, second = terms if isinstance(terms[0], Var) else terms[::-1]
                yield Comparison(first, "!=", second)
            case NumericTest(quantity, op, number):
                if isinstance(quantity, Count):
                    yield self._count_test(quantity, op, number)
                elif variable := self._tested_variable(feature):
                    atom = Atom(variable.name, tuple(map(self._term, variable.given)))
                    yield Literal(atom, op, number, variable.lag)
                else:
                    yield Comparison(self._term(quantity), op, number)

    def _count_test(self, counted: Count, op: str, number: float) -> Literal:
        name, given, is_number = self._glossary.define(counted)
        atom = Atom(name, tuple(map(self._term, given)))
        if is_number:
            return Literal(atom, op, number)
        return Literal(atom, "=", TRUE if op == ">=" else FALSE)


def _inlined(feature: Feature) -> Body:
    return feature.count.parts if isinstance(feature, EachMatch) else (feature,)
