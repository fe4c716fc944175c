"""Definitions in PPDDL. Few planners read `:derived`, so a small one is written out in place."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ruledsl.convert.ppddl.effects import Effect, When, inside
from ruledsl.convert.ppddl.encoding import Encoding, instantiate, parameters_for
from ruledsl.convert.ppddl.formulas import (
    And,
    Exists,
    Formula,
    Or,
    all_of,
    any_of,
    equal,
    exists,
    fresh,
    negate,
)
from ruledsl.syntax.constants import TRUE
from ruledsl.syntax.tree import Atom, Definition, Literal, Term, Var

LARGEST_IN_PLACE = 40
"""Conditions, with those of the definitions that it writes out in turn."""


class Derived:
    """A count's predicate holds of what it counts, and a deictic name's of its one object."""

    def __init__(self, encoding: Encoding) -> None:
        self.encoding = encoding
        self.lines: dict[str, list[Definition]] = defaultdict(list)
        self.in_place: dict[str, int] = {}
        for stratum in encoding.program.strata:
            for line in stratum:
                self.lines[line.head.name].append(line)
            own = {line.head.name for line in stratum}
            conditions = [condition for line in stratum for condition in line.conditions]
            read = [c.atom.name if isinstance(c, Literal) else None for c in conditions]
            size = sum(1 + self.in_place.get(name or "", 0) * self._copies(name) for name in read)
            if own.isdisjoint(read) and size <= LARGEST_IN_PLACE:
                self.in_place[own.pop()] = size

    def _copies(self, name: str | None) -> int:
        """A count or a deictic name repeats its body."""
        return 1 if self.encoding.program.defined.get(name or "") == "exists" else 4

    def axioms(self) -> Iterator[tuple[Atom, Formula]]:
        for name, lines in self.lines.items():
            if name not in self.in_place:
                names: set[str] = set()
                arity = self.encoding.arity(name)
                head = Atom(name, parameters_for(list(map(_places, lines)), arity, names))
                yield head, self.body(head, names)

    def body(self, atom: Atom, names: set[str]) -> Formula:
        """`names` are the variables' names in use."""
        lines = self.lines[atom.name]
        body = any_of([self._line(line, atom.args, names) for line in lines])
        if lines[0].kind != "the":
            return body
        other = Var(fresh("other", names))
        another = all_of([self._line(lines[0], [other], names), negate(equal(other, atom.args[0]))])
        return all_of([body, negate(exists([other], another))])

    def _line(self, line: Definition, arguments: Sequence[Term], names: set[str]) -> Formula:
        variables = [t for t in (*line.head.args, *line.variables) if isinstance(t, Var)]
        renamed, hidden, fits = instantiate(variables, _places(line), arguments, names)
        conditions = [condition.bind(renamed) for condition in line.conditions]
        body = self.encoding.conjunction(conditions, renamed.values(), names)
        return exists(hidden, all_of([fits, self.written_out(body, names)]))

    def written_out(self, formula: Formula, names: set[str]) -> Formula:
        match formula:
            case And(parts):
                return all_of([self.written_out(part, names) for part in parts])
            case Or(parts):
                return any_of([self.written_out(part, names) for part in parts])
            case Exists(variables, body, negated):
                inner = exists(variables, self.written_out(body, names))
                return negate(inner) if negated else inner
            case Literal(atom, _, value) if atom.name in self.in_place:
                return self.body(atom, names) if value == TRUE else negate(self.body(atom, names))
        return formula

    def written_out_in(self, effect: Effect, names: set[str]) -> Effect:
        if isinstance(effect, When):
            effect = When(self.written_out(effect.condition, names), effect.effect)
        return inside(effect, lambda part: self.written_out_in(part, names))


def _places(line: Definition) -> tuple[Term, ...]:
    return (*line.head.args, *(() if line.kind == "exists" else line.variables))
