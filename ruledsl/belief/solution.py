"""What the passes of inference produce, before it is listed for a case or for a table."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from attrs import evolve, field, frozen

from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.belief.ml.updating import MlUpdating
from ruledsl.belief.net import Net
from ruledsl.diagnostics import Diagnostic
from ruledsl.match.constants import Constants
from ruledsl.match.patterns import Worlds
from ruledsl.match.relation import Relation
from ruledsl.program.logic import is_ground
from ruledsl.program.model import Program
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import Atom, Term, Var

PatternsByName = Mapping[str, Sequence[Atom]]


@frozen(eq=False)
class Selection:
    """The variables that a query asks for. With no `patterns`, it is all that rules conclude."""

    patterns: PatternsByName
    wanted: Mask
    named: Mask
    """Those that a pattern without logical variables names."""


@frozen(eq=False)
class Posteriors:
    """What Bayes' rule found."""

    of: dict[int, Floats] = field(factory=dict)
    """A variable's probabilities [row, value], which are NaN in rows where ML updating stands."""
    notes: list[Diagnostic] = field(factory=list)
    """The errors that kept Bayes' rule from answering, and hints."""
    deferred: Ids | None = None
    """By row, -1; or if the shared net cannot answer it, the first row that must get its answer."""

    @property
    def gaps(self) -> list[Diagnostic]:
        return [note for note in self.notes if note.severity == "error"]

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        """The notes, with each error as a warning that ML updating's intervals stand."""
        effect = ", so evidence against the arrows is ignored"
        return tuple(
            evolve(note, message=note.message + effect, severity="warning")
            if note.severity == "error"
            else note
            for note in self.notes
        )


@frozen(eq=False)
class Solution:
    selection: Selection
    updating: MlUpdating
    posteriors: Posteriors

    @property
    def net(self) -> Net:
        return self.updating.compiled.net

    def unresolved(self, found: Iterable[tuple[int, Diagnostic]]) -> Iterator[Diagnostic]:
        """The contradictions of ML updating, except where Bayes' rule has answered."""
        for variable, warning in found:
            if self.posteriors.of.keys().isdisjoint(
                [variable, *self.net.parents(variable).tolist()]
            ):
                yield warning


def select(net: Net, patterns: Sequence[Atom]) -> Selection:
    atoms, asked = net.atoms, by_name(patterns, net.program, net.worlds, net.constants)
    wanted, named = np.zeros((2, len(atoms)), np.bool_)
    if not asked:
        return Selection(asked, (net.concluding.sizes > 0) & ~net.source, named)
    for name, alike in asked.items():
        if relation := atoms.relations.get(name):
            rows = slice(atoms.offsets[name], atoms.offsets[name] + relation.size)
            wanted[rows] = fitting(relation, alike, net.constants)
        variables = [atoms.find(pattern) for pattern in alike if is_ground(pattern)]
        named[[variable for variable in variables if variable > 0]] = True
    general = {name: alike for name, alike in asked.items() if not all(map(is_ground, alike))}
    for variable, (name, arguments) in enumerate(atoms.keys if general else ()):
        wanted[variable] = any(fits(arguments, pattern) for pattern in general.get(name, ()))
    return Selection(asked, wanted | named, named)


def by_name(
    patterns: Sequence[Atom], program: Program, world: Worlds, constants: Constants
) -> PatternsByName:
    """The distinct patterns, with each deictic name replaced by its object if it has one."""

    def resolved(term: Term) -> Term:
        if isinstance(term, str) and program.defined.get(term) == "the":
            for (number,) in world.relations[term].rows():
                return constants.values[number]
        return term

    asked: dict[str, list[Atom]] = {}
    for pattern in dict.fromkeys(Atom(p.name, tuple(map(resolved, p.args))) for p in patterns):
        asked.setdefault(pattern.name, []).append(pattern)
    return asked


def fitting(relation: Relation, patterns: Sequence[Atom], constants: Constants) -> Mask:
    """The rows that start with the arguments of one of the patterns."""
    wanted = np.zeros(relation.size, np.bool_)
    for pattern in patterns:
        fits = np.ones(relation.size, np.bool_)
        for term, column in zip(pattern.args, relation.columns, strict=False):
            if not isinstance(term, Var):
                fits &= column == constants.id(term)
        wanted |= fits
    return wanted


def fits(arguments: Sequence[Constant], pattern: Atom) -> bool:
    pairs = zip(pattern.args, arguments, strict=True)
    return all(isinstance(term, Var) or term == argument for term, argument in pairs)
