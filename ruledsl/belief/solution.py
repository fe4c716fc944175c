"""What the passes of inference produce, before it is listed for a case or for a table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from attrs import frozen

from ruledsl.arrays.keys import expand_ranges
from ruledsl.arrays.ragged import slices
from ruledsl.arrays.types import Ids, Mask
from ruledsl.belief.ground.net import CAUSES, LIKELIEST, Net
from ruledsl.belief.ml.propagation import Propagation
from ruledsl.belief.ml.updating import MlUpdating
from ruledsl.belief.options import InferenceOptions, Method
from ruledsl.diagnostics import Diagnostic
from ruledsl.match.constants import Constants
from ruledsl.match.patterns import Worlds
from ruledsl.match.relation import Relation
from ruledsl.program.logic import is_ground
from ruledsl.program.measurements import concluded_tests
from ruledsl.program.model import Program
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import TOLERANCE, Atom, Term, Var

PatternsByName = Mapping[str, Sequence[Atom]]


@frozen(eq=False, repr=False)
class Selection:
    """The variables that a query asks for. With no `patterns`, it is all that rules conclude."""

    patterns: PatternsByName
    wanted: Mask
    named: Mask
    """Those that a pattern without logical variables names."""


@frozen(eq=False, repr=False)
class Solution:
    """A net that is ready to be updated, and what is asked of it."""

    selection: Selection
    updating: MlUpdating
    options: InferenceOptions

    @property
    def net(self) -> Net:
        return self.updating.compiled.net


ORIGINS = ("ml", "exact", "fact", "definition", "sampled")
BY_ML, BY_BAYES, BY_FACT, BY_DEFINITION, BY_SAMPLING = range(5)
_AT_ONCE = 1 << 16


@frozen(eq=False, repr=False)
class Answers:
    """The beliefs in some rows of the cases."""

    rows: slice | Ids
    state: Propagation
    network: Ids | None = None
    """If the Bayesian network was solved, how it answered each [variable, row], or else BY_ML."""
    notes: Sequence[Diagnostic] = ()
    priors: Mask | None = None
    """The priors that evidence has reached."""
    spread: Ids | None = None
    """If rows that are alike were solved once, each row's place in the arrays."""
    deferred: Mask | None = None
    """The places with no answer yet, since an approximation depends on what is solved with it."""

    def origin(self, variables: Ids, method: Method) -> Ids:
        """What gave each [variable, row]. A point with certain parents is exact."""
        net, shape = self.state.compiled.net, (len(variables), self.state.lower.shape[1])
        origin = np.full(shape, BY_ML, np.int8)
        if self.network is not None:
            origin = self.network.take(variables, 0)
        pending = origin == BY_ML
        origin[pending & net.source.take(variables)[:, None]] = BY_FACT
        may_be_exact = ~net.source & (method.uses_bayes | (net.way != LIKELIEST))
        pending &= may_be_exact.take(variables)[:, None]
        for piece in slices(0, len(variables), _AT_ONCE) if pending.any() else ():
            exact = pending[piece] & self._is_point(variables[piece])
            places = exact.any(axis=1).nonzero()[0]
            exact = exact[places] & ~self._has_uncertain_parent(variables[piece][places])
            origin[piece][places] = np.where(exact, BY_BAYES, origin[piece][places])
        return origin

    def _is_point(self, variables: Ids) -> Mask:
        net, lower = self.state.compiled.net, self.state.lower
        indicators = net.indicators
        owners, places = expand_ranges(indicators.first[variables], indicators.width[variables])
        vague: Mask = lower.take(2 * places, 0) + lower.take(2 * places + 1, 0) < 1 - TOLERANCE
        if len(places) == len(variables):
            return ~vague
        named = net.named_by_rules[places] & (indicators.value[places] != indicators.unnamed)
        return ~_any_of_each(owners, vague & named[:, None], len(variables))

    def _has_uncertain_parent(self, variables: Ids) -> Mask:
        net, lower = self.state.compiled.net, self.state.lower
        owners, instances = net.concluding.gather(variables)
        readers, tests = net.conditions.gather(instances)
        unsure = np.maximum(lower[tests], lower[tests ^ 1]) < 1 - TOLERANCE
        if len(places := unsure.any(axis=1).nonzero()[0]):
            read = net.variable_of(tests[places])
            known = net.source[read] | (net.concluding.sizes[read] > 0)
            places = places[known & net.live[instances[readers[places]]]]
        return _any_of_each(owners[readers[places]], unsure[places], len(variables))


def _any_of_each(owners: Ids, flags: Mask, count: int) -> Mask:
    flagged = np.zeros((count, flags.shape[1]), np.bool_)
    places, rows = flags.nonzero()
    flagged[owners[places], rows] = True
    return flagged


def select(net: Net, patterns: Sequence[Atom]) -> Selection:
    atoms, asked = net.atoms, by_name(patterns, net.program, net.worlds, net.constants)
    wanted, named = np.zeros((2, len(atoms)), np.bool_)
    if not asked:
        return Selection(asked, (net.concluding.sizes > 0) & ~net.source & ~_uncaused(net), named)
    for name, alike in asked.items():
        if relation := atoms.relations.get(name):
            rows = slice(atoms.offsets[name], atoms.offsets[name] + relation.size)
            wanted[rows] = fitting(relation, alike, net.constants)
        variables = [atoms.find(pattern) for pattern in alike if is_ground(pattern)]
        named[[variable for variable in variables if variable > 0]] = True
    general = {name: alike for name, alike in asked.items() if not all(map(is_ground, alike))}
    for variable, (name, arguments) in enumerate(atoms.keys if general else ()):
        wanted[variable] = any(fits(arguments, pattern) for pattern in general.get(name, ()))
    return Selection(asked, wanted & ~_uncaused(net) | named, named)


def _uncaused(net: Net) -> Mask:
    """The variables that are false only because no live instance concludes them."""
    uncaused: Mask = (net.way == CAUSES) & ~net.source
    if uncaused.any():
        uncaused[net.head[net.live]] = False
    return uncaused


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
        for name in (pattern.name, *concluded_tests(program, pattern.name)):
            asked.setdefault(name, []).append(Atom(name, pattern.args))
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
