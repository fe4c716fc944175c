"""A program compiled for stepping: its rules, static and fluent names, and initial distribution."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property

from attrs import evolve

from ruledsl.arrays.keys import union
from ruledsl.arrays.types import Ids
from ruledsl.dynamics.initial import ABSENT, InitialDistribution, is_certain, stated
from ruledsl.dynamics.rules import ActionRules
from ruledsl.dynamics.symbols import PRIVATE, Relations, Symbols
from ruledsl.match.matcher import Matcher
from ruledsl.match.relation import Relation, concatenate
from ruledsl.program.facts import speaking_of
from ruledsl.program.model import Program, Signature, same_kinds
from ruledsl.syntax import printer
from ruledsl.syntax.constants import FALSE, TRUE
from ruledsl.syntax.tree import (
    AGGREGATES,
    Atom,
    Condition,
    Definition,
    Fact,
    Literal,
    Query,
    Term,
    Var,
    is_generated,
    reads,
)


def values_of(name: str) -> str:
    """The name of the internal relation that lists the values of a yes/no or aggregated name."""
    return f"{PRIVATE}values of {name}"


def _uncertain_names(program: Program) -> Iterator[str]:
    """The names whose facts do not simply give one variable one value."""
    for fact in program.facts:
        first = fact.alternatives[0]
        if len(first.literals) > 1 or first.variables or not is_certain(fact):
            yield from (literal.atom.name for literal in fact.literals)
    yield from (table.name for table in program.tables if table.probabilities is not None)


class ActionModel:
    """States hold the values of *fluent* names. *Static* ones are relations, indexed once."""

    def __init__(
        self, program: Program, fluent: Iterable[str] = (), rules: ActionRules | None = None
    ) -> None:
        """`rules` are the program's, if they are already compiled."""
        self._uncertain_objects = any(
            not is_certain(fact) and any(percept.variables for percept in fact.alternatives)
            for fact in program.facts
        )
        self.original, self.program = program, self._extended(program)
        self.symbols = Symbols(self.program)
        self.constants, self.atoms = self.symbols.constants, self.symbols.atoms
        self.rules = rules.over(self.symbols) if rules else ActionRules(self.symbols)
        self.matcher = Matcher(self.program, self.constants)
        self.changing = {effect.atom.name for rule in self.rules.all for effect in rule.effects}
        self.changing.update(item.name for item in program.items)
        """The names that a step may change."""
        self.fluent = self._fluent({*fluent, *_uncertain_names(program)})
        self.background: object = None
        """Compares equal for as long as the objects and the static facts stay the same."""
        self._read_facts()

    def fits(self, program: Program) -> bool:
        """Whether the program differs only in facts, which need no further name to be fluent."""
        old = self.original
        return (
            self.rules.fits(program)
            and program.strata is old.strata
            and not (program.unnamed or old.unnamed)
            and program.signatures.keys() == old.signatures.keys()
            and same_kinds(program.signatures, old.signatures)
            and self.fluent.issuperset(_uncertain_names(program))
        )

    def set_facts(self, program: Program) -> None:
        """Takes the facts of a program that it `fits`. The symbols keep their numbers."""
        signatures = {**self.program.signatures, **program.signatures}
        self.original, self.program = program, evolve(program, signatures=signatures)
        self._read_facts()

    def _read_facts(self) -> None:
        program = self.program
        places = speaking_of(program.facts, self.fluent)
        fluent = [program.facts[place] for place in sorted(places)]
        static = [fact for place, fact in enumerate(program.facts) if place not in places]
        tables = [(table, self.matcher.table(table)) for table in program.tables]
        fluent_tables = (
            (table, rows.columns) for table, rows in tables if table.name in self.fluent
        )
        self.start = InitialDistribution(fluent, fluent_tables, self.symbols)
        fixed = [(table, rows) for table, rows in tables if table.name not in self.fluent]
        background = static, [table for table, _ in fixed], program.objects
        if background == self.background:
            return
        self.background = background
        self.static = self._static(static, ((table.name, rows) for table, rows in fixed))
        vars(self).pop("static_texts", None)
        variables = (v for f in fluent for p in f.alternatives for v in p.variables)
        self.unnamed = self.constants.ids(dict.fromkeys(variable.name for variable in variables))
        self.objects = Relation((union(self.constants.ids(program.objects), self.unnamed),))

    def existence_guards(self, terms: Iterable[Term]) -> tuple[Condition, ...]:
        """Conditions that keep logical variables from binding to objects that are absent."""
        variables = (t for t in terms if self._uncertain_objects and isinstance(t, Var))
        return tuple(
            Literal(Atom(ABSENT, (v,)), "=", FALSE) for v in variables if not is_generated(v)
        )

    def senses(self, query: Query) -> bool:
        """Whether a conjunction reads a sensor: a name that belief rules conclude."""
        return any(one.atom.name in self.program.concluded for one in reads(query.conditions))

    def lagged_atoms(self, age: int) -> Ids:
        """A mask of the atoms that rules may still read in a state `age` steps old."""
        lagged = zip(self.rules.lags, self.rules.reads, strict=True)
        names = {name for lag, read in lagged if lag >= age for name in read}
        rewarded = reads(c for reward in self.program.rewards for c in reward.conditions)
        names.update(one.atom.name for one in rewarded if one.lag > age)
        return self.atoms.named([ABSENT, *sorted(names | self.matcher.reads(names))])

    def _extended(self, program: Program) -> Program:
        """The program with the internal names, and definitions that skip absent objects."""
        counts = [name for name, kind in program.defined.items() if kind in AGGREGATES]
        private = [ABSENT, values_of(TRUE), *map(values_of, counts)]
        signatures = {name: Signature(name, 1, (TRUE, FALSE), True) for name in private}

        def guarded(line: Definition) -> Definition:
            guards = self.existence_guards((*line.head.args, *line.variables))
            return evolve(line, conditions=line.conditions + guards)

        strata = tuple(tuple(map(guarded, lines)) for lines in program.strata)
        return evolve(program, signatures={**program.signatures, **signatures}, strata=strata)

    def _fluent(self, also: Iterable[str]) -> set[str]:
        """Those names, and the ones that change, are read without matching, or depend on such."""
        program, rules = self.program, self.rules
        literals = [effect for rule in rules.all for effect in rule.effects]
        literals += (item.effect for item in program.items)
        literals += (c for k in rules.plain for c in rules.conditions[k] if isinstance(c, Literal))
        fluent = {ABSENT, *also, *(literal.atom.name for literal in literals)}
        fluent.update(name for name, known in program.signatures.items() if not known.arity)
        for lines in program.strata:
            read = (one.atom.name for line in lines for one in line.reads)
            names = {line.head.name for line in lines}
            if not fluent.isdisjoint([*read, *names]):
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
        """The facts of these static names, as sorted text."""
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
