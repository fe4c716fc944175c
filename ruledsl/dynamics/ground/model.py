"""A program made ready to step: what never changes stays with the matcher, indexed once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, cached_property

import numpy as np
from attrs import evolve

from ruledsl.arrays.types import Ids
from ruledsl.dynamics.core.rules import Rules
from ruledsl.dynamics.core.vocabulary import PRIVATE, Relations, Vocabulary
from ruledsl.dynamics.start import ABSENT, Start, is_certain, stated
from ruledsl.match.matcher import Matcher
from ruledsl.match.relation import Relation, concatenate
from ruledsl.program.model import Program, Signature
from ruledsl.syntax import printer
from ruledsl.syntax.constants import FALSE, TRUE
from ruledsl.syntax.tree import Atom, Condition, Definition, Fact, Literal, Term, Var


def values_of(name: str) -> str:
    """The private relation of the values that a yes/no or counted name may have."""
    return f"{PRIVATE}values of {name}"


class Model:
    """A name is fluent if states hold its values. The others are true in every state alike."""

    def __init__(self, program: Program, fluent: Iterable[str] = ()) -> None:
        self.original = program
        self._doubted_objects = any(
            not is_certain(fact) and any(percept.variables for percept in fact.alternatives)
            for fact in program.facts
        )
        self.program = program = self._extended(program)
        self.vocabulary = Vocabulary(program)
        self.constants, self.atoms = self.vocabulary.constants, self.vocabulary.atoms
        self.rules = Rules(self.vocabulary)
        self.matcher = Matcher(program, self.constants)
        self.fluent = self._fluent(fluent)

        facts: dict[bool, list[Fact]] = {True: [], False: []}
        for fact in program.facts:
            facts[any(one.atom.name in self.fluent for one in fact.literals)].append(fact)
        tables = [(table, self.matcher.table(table)) for table in program.tables]
        moving = ((table, rows.columns) for table, rows in tables if table.name in self.fluent)
        self.start = Start(facts[True], moving, self.vocabulary)
        fixed = ((table.name, rows) for table, rows in tables if table.name not in self.fluent)
        self.static = self._static(facts[False], fixed)
        variables = (v for f in facts[True] for p in f.alternatives for v in p.variables)
        self.unnamed = self.constants.ids(dict.fromkeys(variable.name for variable in variables))
        self.objects = Relation((np.union1d(self.constants.ids(program.objects), self.unnamed),))

    def present(self, terms: Iterable[Term]) -> tuple[Condition, ...]:
        """Conditions that keep logical variables off the objects that a state does not have."""
        variables = (t for t in terms if self._doubted_objects and isinstance(t, Var))
        return tuple(Literal(Atom(ABSENT, (variable,)), "=", FALSE) for variable in variables)

    def remembered(self, age: int) -> Ids:
        """A mask of the atoms that rules may still read in a state of that many steps ago."""
        lagged = zip(self.rules.lags, self.rules.reads, strict=True)
        names = {name for lag, reads in lagged if lag >= age for name in reads}
        return self.atoms.named([ABSENT, *sorted(names | self.matcher.reads(names))])

    def _extended(self, program: Program) -> Program:
        counts = [name for name, kind in program.defined.items() if kind == "count"]
        private = [ABSENT, values_of(TRUE), *map(values_of, counts)]
        signatures = {name: Signature(name, 1, (TRUE, FALSE), True) for name in private}

        def guarded(line: Definition) -> Definition:
            guards = self.present((*line.head.args, *line.variables))
            return evolve(line, conditions=line.conditions + guards)

        strata = tuple(tuple(map(guarded, lines)) for lines in program.strata)
        return evolve(program, signatures={**program.signatures, **signatures}, strata=strata)

    def _fluent(self, also: Iterable[str]) -> set[str]:
        program, rules = self.program, self.rules
        literals = [effect for rule in rules.all for effect in rule.effects]
        literals += (item.effect for item in program.items)
        literals += (c for k in rules.plain for c in rules.conditions[k] if isinstance(c, Literal))
        for fact in program.facts:
            if not is_certain(fact) or len(fact.literals) > 1 or fact.alternatives[0].variables:
                literals += fact.literals
        fluent = {ABSENT, *also, *(literal.atom.name for literal in literals)}
        fluent.update(table.name for table in program.tables if table.probabilities is not None)
        fluent.update(name for name, known in program.signatures.items() if not known.arity)
        for lines in program.strata:
            reads = (
                c.atom.name for line in lines for c in line.conditions if isinstance(c, Literal)
            )
            names = {line.head.name for line in lines}
            if not fluent.isdisjoint([*reads, *names]):
                fluent |= names
        return fluent

    def _static(self, facts: Sequence[Fact], tables: Iterable[tuple[str, Relation]]) -> Relations:
        literals = stated([literal for fact in facts for literal in fact.literals], self.program)
        parts: dict[str, list[Relation]] = defaultdict(list)
        for name, relation in self.matcher.worlds([literals]).relations.items():
            parts[name].append(Relation(relation.columns[1:], relation.size))
        for name, relation in tables:
            parts[name].append(relation)
        return {name: concatenate(relations).distinct() for name, relations in parts.items()}

    @cached_property
    def static_texts(self) -> list[str]:

        return self.texts_of(self.static)

    def texts_of(self, names: Iterable[str]) -> list[str]:
        """What holds of some static names, sorted."""
        values, texts = self.constants.values, list[str]()
        term = cache(lambda number: printer.term(values[number]))
        for name in names:
            relation = self.static[name]
            if self.program.signatures[name].yes_no:
                opening = printer.name(name)
                texts += (f"{opening}({', '.join(map(term, row))})" for row in relation.rows())
            else:
                rows = ([values[number] for number in row] for row in relation.rows())
                literals = (Literal(Atom(name, tuple(row[:-1])), "=", row[-1]) for row in rows)
                texts += map(self.program.show, literals)
        return sorted(texts)
