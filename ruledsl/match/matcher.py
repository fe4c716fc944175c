"""The matcher of one program: it compiles patterns, builds worlds and derives definitions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from ruledsl.diagnostics import NOWHERE, Span
from ruledsl.match.constants import Constants
from ruledsl.match.definitions import Stratum
from ruledsl.match.patterns import GoalBuilder, Pattern, Worlds
from ruledsl.match.query import WORLD, WORLDS, ConjunctiveQuery, Scan
from ruledsl.match.relation import Relation
from ruledsl.program.model import FactTable, Program
from ruledsl.syntax.constants import FALSE, TRUE, Constant
from ruledsl.syntax.tree import Atom, Condition, Literal, Var


class Matcher:
    def __init__(self, program: Program, constants: Constants | None = None) -> None:
        self.program = program
        self.constants = Constants() if constants is None else constants
        self._strata = [Stratum(lines, program, self.constants) for lines in program.strata]

    def pattern(
        self,
        conditions: Iterable[Condition],
        variables: Iterable[Var] = (),
        action: Atom | None = None,
        span: Span = NOWHERE,
        given: Iterable[Var] = (),
    ) -> Pattern:
        """Plans a conjunction. Past the limit on instances, the refusal points at `span`.

        A seed binds the `given` variables, to objects or not.
        """
        builder = GoalBuilder(self.program, self.constants)
        builder.matched.update(builder.slots(given))
        if action is not None:
            builder.action(action)
        for condition in conditions:
            builder.condition(condition)
        goals = [*builder.finish(variables), Scan(WORLDS, (WORLD,))]
        return Pattern(ConjunctiveQuery(goals, self.constants, self.program.limits, span))

    def derive(self, worlds: Worlds, names: Iterable[str] | None = None) -> Worlds:
        """The worlds with every defined relation, or with those that `names` need."""
        strata = self._strata if names is None else self._needed(set(names))
        if not strata:
            return worlds
        relations = dict(worlds.relations)
        worlds = Worlds(worlds.count, relations, worlds.objects, worlds.past)
        for stratum in strata:
            relations.update(stratum.derive(worlds))
        return worlds

    def reads(self, names: Iterable[str]) -> set[str]:
        """The names that the definitions of `names` read, however indirectly."""
        return {name for stratum in self._needed(set(names)) for name in stratum.reads}

    def _needed(self, names: set[str]) -> list[Stratum]:
        needed = []
        for stratum in reversed(self._strata):
            if not names.isdisjoint(stratum.arities):
                needed.append(stratum)
                names |= stratum.reads
        return needed[::-1]

    def table(self, table: FactTable) -> Relation:
        """The arguments of a `load` line's facts, row for row, and then any values."""
        encoded = self.constants.encoded
        columns = (encoded(c.values, key=c is not table.values)[c.codes] for c in table.columns)
        return Relation(tuple(columns))

    def worlds(
        self,
        states: Sequence[Iterable[Literal]],
        objects: Sequence[Iterable[Constant]] | None = None,
    ) -> Worlds:
        """A world for each state of ground `=` literals, with any further `objects` in it."""
        number = self.constants.id
        named = [number(name) for name in self.program.objects]
        rows: dict[str, dict[tuple[int, ...], None]] = defaultdict(dict)
        members: list[tuple[int, int]] = []
        for world, state in enumerate(states):
            present = {*named, *map(number, objects[world] if objects else ())}
            for literal in state:
                *arguments, value = (number(t) for t in literal.terms if not isinstance(t, Var))
                present.update(arguments)
                signature = self.program.signatures.get(literal.atom.name)
                if not (signature.yes_no if signature else literal.value in (TRUE, FALSE)):
                    rows[literal.atom.name][world, *arguments, value] = None
                elif literal.value == TRUE:
                    rows[literal.atom.name][world, *arguments] = None
            members += ((world, member) for member in sorted(present))
        relations = {n: Relation.of(list(r), len(next(iter(r)))) for n, r in rows.items()}
        return Worlds(len(states), relations, Relation.of(members, 2))
