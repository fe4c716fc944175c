"""Translation of features to the syntax tree.

Terms become logical variables, and counts and negated existentials become definitions.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import chain, count

from attrs import evolve

from ruledsl.learning.traces.relational.features import (
    Argument,
    Body,
    Count,
    EachMatch,
    Equal,
    Feature,
    Holds,
    Named,
    NumericComparison,
    NumericTest,
    Reference,
    Term,
    count_in,
    supports,
    with_supports,
)
from ruledsl.learning.traces.relational.log import Log
from ruledsl.program.logic import mirrored
from ruledsl.syntax import tree
from ruledsl.syntax.constants import FALSE, TRUE
from ruledsl.syntax.tree import (
    ActionRule,
    Arithmetic,
    Atom,
    Calculation,
    Comparison,
    Condition,
    Definition,
    Expression,
    Literal,
    Outcome,
    Reading,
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
                preferred, other = sorted(map(self._root, feature.given), key=self._preference)
                if preferred != other:
                    self._parents[other] = preferred

    def rule(
        self,
        action: str | None,
        outcomes: Sequence[WeightedEffects],
        existential: Sequence[Feature] = (),
        omitted: Sequence[Feature] = (),
    ) -> ActionRule:
        """The `existential` conditions go through a definition, which makes them one instance."""
        heads = [head for _, effects in outcomes for head in effects]
        atom, conditions = self.trigger(action, heads, existential, omitted)
        written = tuple(Outcome(p, tuple(map(self._effect, effects))) for p, effects in outcomes)
        guards = (f for f in self._body if isinstance(f, Holds) and self._log.is_guard(f, heads))
        types = tuple(t for t in map(self._literal, guards) if isinstance(t.atom.args[0], Var))
        conditions = tuple(condition for condition in conditions if condition not in types)
        return ActionRule(conditions, atom, written, self.variables, types=types)

    def trigger(
        self,
        action: str | None,
        heads: Sequence[Holds] = (),
        existential: Sequence[Feature] = (),
        omitted: Sequence[Feature] = (),
        amounts: Sequence[Reference] = (),
    ) -> tuple[Atom | None, tuple[Condition, ...]]:
        """The action and the conditions of a statement that has these heads or amounts."""
        atom = None
        if action is not None:
            arguments = map(Argument, range(self._log.arities[action]))
            atom = Atom(action, tuple(map(self._term, arguments)))
        for free in heads[0].frees if heads else ():
            self._term(free)
        parts = with_supports(part for feature in self._body for part in _inlined(feature))
        links = (Holds(f.count.link) for f in self._body if isinstance(f, EachMatch))
        binding = self._binding([*parts, *heads], links)
        read = [*amounts, *(term for part in (*parts, *heads) for term in self._read(part))]
        conditions: list[Condition] = []
        for feature in _without_reads(parts, read, binding):
            if not isinstance(feature, Holds) or not feature.pattern.blanks:
                conditions += self._test(feature)
            elif feature not in omitted:
                conditions += self._quantified(feature, feature in binding, feature in existential)
        return atom, tuple(dict.fromkeys([*conditions, *self._sums()]))

    def definition(self, counted: Count) -> tuple[Definition, tuple[Term, ...]]:
        """A count as a nameless definition, and the terms that its head stands for."""
        given = tuple(term for term in counted.given if not isinstance(term, Named))
        self._names = {term: next(self._letters) for term in given}
        conditions: list[Condition] = []
        binding = self._binding(counted.parts, [Holds(counted.link)])
        read = (term for part in counted.parts for term in self._read(part))
        for feature in _without_reads(counted.parts, read, binding):
            if isinstance(feature, Holds) and feature.pattern.blanks:
                conditions.append(self._binder(feature))
            else:
                conditions += self._test(feature)
        head = Atom("", self.variables[: len(given)])
        return Definition(
            head, tuple(dict.fromkeys(conditions)), self.variables[len(given) :]
        ), given

    def _preference(self, term: Term) -> int:
        """Of equal terms, a constant is written first, then a `the` name, then a variable."""
        return 0 if isinstance(term, Named) else 1 if self._glossary.the(term) else 2

    def _root(self, term: Term) -> Term:
        while term in self._parents:
            term = self._parents[term]
        return term

    @property
    def variables(self) -> tuple[Var, ...]:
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

    def _effect(self, head: Holds) -> Literal:
        if not (read := self._read(head)):
            return self._literal(head)
        variable = Atom(head.pattern.name, tuple(map(self._term, head.given[:-1])))
        return Calculation.of(variable, self._sum(read[0]))

    def reading(self, value: Reference) -> Reading:
        variable = value.pattern
        return Reading(Atom(variable.name, tuple(map(self._term, variable.given))), variable.lag)

    def number(self, term: Term) -> Expression:
        """A variable's value, or an argument of the action."""
        return self.reading(term) if isinstance(term, Reference) else self._term(term)

    def _sum(self, value: Reference) -> Arithmetic:
        sign = "+" if value.increment > 0 else "-"
        return Arithmetic(self.reading(value), sign, abs(value.increment))

    def _sums(self) -> Iterator[Comparison]:
        """Binds the logical variables that stand for incremented values."""
        for term, name in list(self._names.items()):
            if isinstance(term, Reference) and term.increment:
                yield Comparison(name, "=", self._sum(term))

    def _read(self, feature: Feature) -> list[Reference]:
        """The values that are written as their variable, as in `Level >= 3` or `Level + 1`."""
        references = (term for term in feature.given if isinstance(term, Reference))
        values = [term for term in references if self._log.reads_value(term.pattern)]
        if isinstance(feature, Holds):
            return [v for v in values if v.increment and v.pattern.name == feature.pattern.name]
        numeric = isinstance(feature, NumericTest | NumericComparison) and not count_in(feature)
        return [value for value in values if numeric and not value.increment]

    def _binding(self, parts: Iterable[Feature], links: Iterable[Holds]) -> set[Feature]:
        """The conditions whose blanks need a logical variable."""
        terms = (term for part in parts for term in part.given if term not in self._read(part))
        return {*supports(terms), *links}

    def _quantified(self, feature: Holds, binds: bool, existential: bool) -> Iterator[Condition]:
        """The conditions for a pattern with blanks."""
        if existential or not feature.sign:
            yield self._count_test(Count(feature.pattern), ">=" if feature.sign else "<", 1)
        elif not binds and not self._log.always_holds(feature.pattern):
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
            case Holds(_, sign) if read := self._read(feature):
                yield self._at_range_end(read[0], sign)
            case Holds():
                yield self._literal(feature)
            case NumericComparison(left, op, right):
                yield self._comparison(left, op, right, self._read(feature))
            case Equal(left, right, False):
                terms = self._term(left), self._term(right)
                first, second = terms if isinstance(terms[0], Var) else terms[::-1]
                yield Comparison(first, "!=", second)
            case NumericTest(quantity, op, number):
                if isinstance(quantity, Count):
                    yield self._count_test(quantity, op, number)
                elif read := self._read(feature):
                    variable = self.reading(read[0])
                    yield Literal(variable.atom, op, number, variable.lag)
                else:
                    yield Comparison(self._term(quantity), op, number)

    def _at_range_end(self, value: Reference, sign: bool) -> Literal:
        """The condition that the increment changes nothing or, with a false `sign`, something."""
        quantity, atom = self._log.quantities[value.pattern.name], self.reading(value).atom
        end, op = (quantity.high, "<") if value.increment > 0 else (quantity.low, ">")
        return Literal(atom, "=" if sign else op, end)

    def _comparison(self, left: Term, op: str, right: Term, read: list[Reference]) -> Condition:
        readings: dict[Term, Reading] = {value: self.reading(value) for value in read}
        first, second = (readings.get(term) or self._term(term) for term in (left, right))
        if isinstance(first, Reading) == isinstance(second, Reading):
            return Comparison(first, op, second)
        written = Comparison(first, op, second)
        written = written if isinstance(first, Reading) else mirrored(written)
        assert isinstance(written.left, Reading) and not isinstance(written.right, tree.Node)
        return Literal(written.left.atom, written.op, written.right, written.left.lag)

    def _count_test(self, counted: Count, op: str, number: float) -> Literal:
        name, given, is_number = self._glossary.define(counted)
        atom = Atom(name, tuple(map(self._term, given)))
        if is_number:
            return Literal(atom, op, number)
        return Literal(atom, "=", TRUE if op == ">=" else FALSE)


def _without_reads(parts: Body, read: Iterable[Reference], binding: set[Feature]) -> list[Feature]:
    """Drops `Level = x` where only `Level >= 3` needed it."""
    reads = {Holds(value.pattern) for value in read}
    return [part for part in parts if part in binding or part not in reads]


def _inlined(feature: Feature) -> Body:
    return feature.count.parts if isinstance(feature, EachMatch) else (feature,)
