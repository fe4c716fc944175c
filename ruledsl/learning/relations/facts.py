"""The facts that a program states or loads, as one relation for each name."""

from __future__ import annotations

import numpy as np

from ruledsl.arrays.types import Mask
from ruledsl.belief.ground.facts import COMPOUND, FactBase
from ruledsl.diagnostics import Diagnostic, RuleError
from ruledsl.match.constants import Constants
from ruledsl.match.matcher import Matcher
from ruledsl.match.relation import Relation
from ruledsl.program.model import Program
from ruledsl.program.signatures import arity_clash

_FACTS_A_NEGATIVE = 10


def negatives_suffice(true: int, false: int) -> bool:
    """Whether stated negative facts are enough to judge rules by, with the rest left unknown."""
    return false > 0 and false * _FACTS_A_NEGATIVE >= true


class StatedFacts:
    """An uncertain fact counts as its likelier value. A fact with alternatives is left out."""

    def __init__(self, program: Program, constants: Constants | None = None) -> None:
        self.program, self.matcher = program, Matcher(program, constants)
        self.constants = self.matcher.constants
        self.base = FactBase(self.matcher)
        self.objects = self.constants.ids((*program.objects, *sorted(program.unnamed)))
        self.true: dict[str, Relation] = {}
        """The arguments of a yes/no name's true atoms; for another name, arguments and value."""
        self.false: dict[str, Relation] = {}
        """The arguments of a yes/no name's atoms that are stated to be false."""
        for name in sorted({*self.base.written, *self.base.tables}):
            stated = self.base.stated(name)
            simple = stated.values != COMPOUND
            if program.signatures[name].yes_no:
                self.true[name] = stated.arguments.take(simple & (stated.chances > 0.5))
                self.false[name] = stated.arguments.take(simple & (stated.chances < 0.5))
            else:
                self.true[name] = Relation((*stated.arguments.columns, stated.values)).take(simple)

    def __len__(self) -> int:
        return sum(rows.size for rows in (*self.true.values(), *self.false.values()))

    def states(self, name: str, rows: Relation) -> Mask:
        """For each row of a name, whether a fact speaks of its variable."""
        spoken = np.zeros(rows.size, np.bool_)
        for stated in (side[name] for side in (self.true, self.false) if name in side):
            spoken |= stated.find(rows.columns[: self.program.signatures[name].arity]) >= 0
        return spoken

    def without(self, name: str, rows: Relation) -> Relation:
        """The rows of a name of whose variables no fact speaks."""
        return rows.take(~self.states(name, rows))


def require_same_shape(program: Program, data: Program) -> None:
    """Refuses data that give a name other arguments, or another kind of value."""
    for name in sorted(program.signatures.keys() & data.signatures.keys()):
        ours, theirs = program.signatures[name], data.signatures[name]
        if ours.arity != theirs.arity:
            raise RuleError(arity_clash(name, theirs.arity, theirs.span, ours.arity, ours.span))
        if ours.yes_no != theirs.yes_no:
            message = f"{name} is yes/no in one file, and has other values in the other"
            related = ((ours.span, "its use in the rule file"),)
            raise RuleError(Diagnostic("unknown-value", message, theirs.span, related=related))
