"""Answering `infer` for one case: which variables to list, and by which method."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from weakref import WeakValueDictionary

import numpy as np

from ruledsl.arrays.types import Floats, Mask
from ruledsl.belief import listing
from ruledsl.belief.beliefs import Beliefs, Ignored
from ruledsl.belief.ground.building import foldable, ground
from ruledsl.belief.ground.closure import closure
from ruledsl.belief.ground.grounding import Grounding
from ruledsl.belief.ground.net import Net
from ruledsl.belief.listing import FACT, ML, Section
from ruledsl.belief.ml.ignored import ignored
from ruledsl.belief.ml.updating import Updated, update
from ruledsl.diagnostics import Diagnostic, RuleError
from ruledsl.match.constants import TRUE_ID, Constants
from ruledsl.match.patterns import Worlds
from ruledsl.match.relation import Relation
from ruledsl.program.model import Program
from ruledsl.syntax.tree import TOLERANCE, Atom

Asked = Mapping[str, Sequence[Atom]]
"""The patterns of a query, by name."""

_solutions: WeakValueDictionary[tuple[int, bool], Solution] = WeakValueDictionary()


def infer(
    program: Program, patterns: Sequence[Atom] = (), method: str = "auto", independent: bool = False
) -> Beliefs:
    """The beliefs that fit the patterns; with none, those in all that rules conclude.

    While an earlier answer for the same program is in use, its work is not done again.
    """
    check_method(method)
    key = id(program), independent
    solution = _solutions[key] = _solutions.get(key) or Solution(program, independent)
    return solution.answer(patterns, method)


def check_method(method: str) -> None:
    if method not in ("auto", "ml", "exact"):
        raise RuleError(
            Diagnostic("usage", f"there is no method {method}", hint="choose auto, ml or exact")
        )


class Solution:
    def __init__(self, program: Program, independent: bool, fold: bool = True) -> None:
        self.program, self.independent = program, independent
        self.folded = foldable(program) if fold and program.tables else set()

    @cached_property
    def closure(self) -> Grounding | None:
        return closure(self.program)

    @cached_property
    def updated(self) -> Updated:
        return update(ground(self.program, folded=self.folded), self.independent, explained=False)

    @cached_property
    def net(self) -> Net:
        """The net with a variable for every fact."""
        return ground(self.program) if self.folded else self.updated.net

    def answer(self, patterns: Sequence[Atom], method: str) -> Beliefs:
        asked: dict[str, list[Atom]] = defaultdict(list)
        for pattern in dict.fromkeys(map(self._resolved, patterns)):
            asked[pattern.name].append(pattern)
        if not self.folded.isdisjoint(asked):
            return Solution(self.program, self.independent, fold=False).answer(patterns, method)
        derived = all(n in self.program.concluded or n in self.program.defined for n in asked)
        if method != "exact" and derived and (grounding := self.closure):
            constants = grounding.constants
            found = [*_certain(grounding, asked), *self._defined(grounding.world, constants, asked)]
            return Beliefs(self, method, self._completed(found, constants, asked), constants)

        updated, net = self.updated, self.updated.net
        wanted, named = self._wanted(asked)
        doubtful = wanted & ~self._certain_variables()
        ignoring = ignored(net, doubtful)
        exact, warnings = self._exact(method, bool(ignoring), wanted if asked else None)
        warnings += tuple(
            one for variable, one in updated.contradictions if not self._settled(variable, exact)
        )
        found = [*listing.sections(updated, wanted, named, exact)]
        found += self._defined(net.worlds, net.constants, asked)
        found = self._completed(found, net.constants, asked)
        return Beliefs(
            self,
            method,
            found,
            net.constants,
            net.atoms.keys,
            Ignored(net, ignoring) if ignoring else None,
            warnings,
        )

    def _resolved(self, pattern: Atom) -> Atom:
        """The pattern with each deictic name replaced by its object, if it has one."""
        arguments = list(pattern.args)
        for place, term in enumerate(arguments):
            if isinstance(term, str) and self.program.defined.get(term) == "the":
                net = self.updated.net
                for (one,) in net.worlds.relations[term].rows():
                    arguments[place] = net.constants.values[one]
        return Atom(pattern.name, tuple(arguments))

    def _wanted(self, asked: Asked) -> tuple[Mask, Mask]:
        """The variables to list, and those among them that were asked for by name."""
        net, atoms = self.updated.net, self.updated.net.atoms
        wanted, named = np.zeros((2, len(atoms)), np.bool_)
        if not asked:
            return (net.concluding.sizes > 0) & ~net.source, named
        for name, patterns in asked.items():
            if relation := atoms.relations.get(name):
                rows = slice(atoms.offsets[name], atoms.offsets[name] + relation.size)
                wanted[rows] = listing.fitting(relation, patterns, net.constants)
            variables = [atoms.find(pattern) for pattern in patterns if listing.is_ground(pattern)]
            named[[variable for variable in variables if variable > 0]] = True
        vague = {n: ps for n, ps in asked.items() if not all(map(listing.is_ground, ps))}
        for variable, (name, arguments) in enumerate(atoms.keys if vague else ()):
            wanted[variable] = any(
                listing.fits(arguments, pattern) for pattern in vague.get(name, ())
            )
        return wanted | named, named

    def _certain_variables(self) -> Mask:
        """Those that certain rules have settled, so that no evidence could move them."""
        updated, cells = self.updated, self.updated.net.cells
        certain = np.zeros(len(cells.domain), np.bool_)
        if updated.state.wiring.certain:
            sure = (updated.lower[: 2 * cells.value_count] >= 1 - TOLERANCE).nonzero()[0]
            variables = cells.variable[sure >> 1]
            certain[variables[(sure % 2 == 0) | cells.binary[variables]]] = True
        return certain

    def _exact(
        self, method: str, ignoring: bool, wanted: Mask | None
    ) -> tuple[Mapping[int, Floats], tuple[Diagnostic, ...]]:
        net = self.updated.net
        if method == "ml" or (method == "auto" and not net.source[net.head].any()):
            return {}, ()
        if method == "auto" and not (ignoring or self._follows_ignoring(wanted)):
            from ruledsl.belief.bayes.advice import advice

            return {}, tuple(advice(net, wanted))
        from ruledsl.belief.bayes.method import posteriors

        exact = posteriors(net, method, None if wanted is None else wanted.nonzero()[0])
        return exact.of, tuple(exact.warnings)

    def _follows_ignoring(self, wanted: Mask | None) -> bool:
        """Whether a variable not asked for ignores evidence, which may bear on the others."""
        return wanted is not None and bool(
            ignored(self.updated.net, ~wanted & ~self._certain_variables())
        )

    def _settled(self, variable: int, exact: Mapping[int, Floats]) -> bool:
        """Whether Bayes' rule has answered where ML updating saw a contradiction."""
        near = (variable, *self.updated.net.parents(variable).tolist())
        return any(one in exact for one in near)

    def _defined(self, world: Worlds, constants: Constants, asked: Asked) -> Iterator[Section]:
        for name, patterns in asked.items():
            if name in self.program.defined:
                yield listing.defined(self.program, world, constants, patterns)

    def _completed(self, found: list[Section], constants: Constants, asked: Asked) -> list[Section]:
        """The sections in order, with those for atoms that were asked for but never reached."""
        by_name = {section.name: section for section in found}
        plain = self.updated.net.atoms.plain if None in by_name else {}
        for atom in (a for patterns in asked.values() for a in patterns if listing.is_ground(a)):
            own = by_name.get(atom.name)
            rows = Relation(own.arguments, len(own)) if own else Relation((), 0)
            if (atom.name, atom.args) not in plain and not listing.fitting(
                rows, [atom], constants
            ).any():
                found.append(listing.unreached(self.program, constants, atom))
        return sorted(filter(len, found), key=lambda section: section.name or "")


def _certain(grounding: Grounding, asked: Asked) -> Iterator[Section]:
    constants = grounding.constants
    for name in grounding.program.concluded.intersection(asked or grounding.program.concluded):
        relation, stated = grounding.variables(name), grounding.evidence.stated(name).arguments.size
        wanted = listing.fitting(relation, asked[name], constants) if asked else None
        rows = np.arange(stated, relation.size) if wanted is None else wanted.nonzero()[0]
        rows = rows[listing.in_order(relation.take(rows), constants)]
        method = np.where(rows < stated, np.int8(FACT), np.int8(ML))
        yield Section.alike(name, relation.take(rows), TRUE_ID, (1.0, 1.0), method)
