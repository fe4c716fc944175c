"""The propositions that one case's answer lists, as sorted columns."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import cast

import numpy as np
from attrs import evolve, frozen

from ruledsl.arrays.keys import Index, expand_ranges, present
from ruledsl.arrays.ragged import joined, sums
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.belief.ground.forward_chaining import ForwardChaining
from ruledsl.belief.ground.propositions import OPEN, YES_NO, AtomKey, natural
from ruledsl.belief.ml.intervals import estimates
from ruledsl.belief.ml.updating import Updated
from ruledsl.belief.options import Method
from ruledsl.belief.solution import (
    BY_BAYES,
    BY_DEFINITION,
    BY_FACT,
    BY_ML,
    Answers,
    PatternsByName,
    Solution,
    by_name,
    fitting,
)
from ruledsl.match.constants import TRUE_ID, Constants
from ruledsl.match.patterns import Worlds
from ruledsl.match.relation import Relation
from ruledsl.program.logic import is_ground
from ruledsl.program.model import Program
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import TOTALS, Atom


@frozen(eq=False, repr=False)
class ListedBeliefs:
    """Propositions `name(arguments) = value`. Without a name, `variables` are plain atoms.

    The name of a conjunction is its text.
    """

    name: str | None
    arguments: tuple[Ids, ...]
    variables: Ids
    values: Ids
    lower: Floats
    upper: Floats
    estimate: Floats
    conflict: Mask
    origin: Ids

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Ids) -> ListedBeliefs:
        columns: list[Ids] = [self.variables, self.values, self.lower, self.upper]
        columns += self.estimate, self.conflict, self.origin
        arguments = tuple(column[rows] for column in self.arguments)
        return ListedBeliefs(self.name, arguments, *(column[rows] for column in columns))

    @classmethod
    def uniform(
        cls,
        name: str,
        arguments: Relation,
        values: Ids | int,
        ends: tuple[float, float],
        origin: Ids | int,
        estimate: float | None = None,
    ) -> ListedBeliefs:
        """Propositions that all have the same interval, on variables that are in no net."""
        columns = 0, values, *ends, sum(ends) / 2 if estimate is None else estimate, False, origin
        return cls(name, arguments.columns, *(np.broadcast_to(c, arguments.size) for c in columns))


def list_answers(solution: Solution, answers: Answers) -> list[ListedBeliefs]:
    net, selection, method = solution.net, solution.selection, solution.options.method
    wanted = selection.wanted
    if answers.priors is not None:
        wanted = wanted | answers.priors

    origins = np.zeros(len(wanted), np.int8)
    origins[wanted] = answers.origin(wanted.nonzero()[0], method)[:, 0]
    sections = _of_net(Updated(net, answers.state), wanted, selection.named, origins)
    return _completed(
        sections, selection.patterns, net.program, net.worlds, net.constants, net.atoms.plain
    )


def list_closure(
    closure: ForwardChaining, patterns: Sequence[Atom], method: Method
) -> list[ListedBeliefs]:
    """The results of plain Datalog, all of which are certain."""
    program, constants, sections = closure.program, closure.constants, []
    asked = by_name(patterns, program, closure.world, constants)
    for name in program.concluded.intersection(asked or program.concluded):
        relation, stated = closure.variables(name), closure.facts.stated(name).arguments.size
        wanted = fitting(relation, asked[name], constants) if asked else None
        rows = np.arange(stated, relation.size) if wanted is None else wanted.nonzero()[0]
        rows = rows[in_order(relation.take(rows), constants)]
        origin = np.where(
            rows < stated, np.int8(BY_FACT), np.int8(BY_BAYES if method.uses_bayes else BY_ML)
        )
        sections.append(
            ListedBeliefs.uniform(name, relation.take(rows), TRUE_ID, (1.0, 1.0), origin)
        )
    return _completed(sections, asked, program, closure.world, constants, ())


def _completed(
    listed: Iterable[ListedBeliefs],
    asked: PatternsByName,
    program: Program,
    world: Worlds,
    constants: Constants,
    plain: Collection[AtomKey],
) -> list[ListedBeliefs]:
    """Adds the defined atoms and the unreached ones that were asked for, and sorts by name."""
    defined = (patterns for name, patterns in asked.items() if name in program.defined)
    sections = [*listed, *(_defined(program, world, constants, patterns) for patterns in defined)]
    rows = {section.name: Relation(section.arguments, len(section)) for section in sections}
    for atom in (a for patterns in asked.values() for a in patterns if is_ground(a)):
        reached = fitting(rows.get(atom.name, Relation((), 0)), [atom], constants).any()
        if not reached and (atom.name, atom.args) not in plain:
            sections.append(_unreached(program, constants, atom))
    return sorted(filter(len, sections), key=lambda section: section.name or "")


def _ranks(column: Ids, constants: Constants) -> Ids:
    """Each constant's place in the natural order of those in the column."""
    used = present(column).tolist()
    value = constants.values.__getitem__
    texts = [number for number in used if isinstance(value(number), str)]
    numbers = [number for number in used if not isinstance(value(number), str)]
    ranks = np.zeros(len(constants), np.int32)
    ranks[sorted(numbers, key=value) + sorted(texts, key=value)] = np.arange(len(used))
    return ranks[column]


def in_order(relation: Relation, constants: Constants) -> Ids:
    """The relation's rows, sorted for reading."""
    if relation.size < 2:
        return np.arange(relation.size)
    return Index([_ranks(column, constants) for column in relation.columns]).order


def _of_net(updated: Updated, wanted: Mask, named: Mask, origins: Ids) -> Iterator[ListedBeliefs]:
    """The wanted variables' values. One that is wholly unknown is left out, unless `named`."""
    atoms, constants = updated.net.atoms, updated.net.constants
    plain = wanted[: len(atoms.keys)].nonzero()[0].tolist()
    plain.sort(key=lambda v: (atoms.keys[v][0], *map(natural, atoms.keys[v][1])))
    yield _values(updated, np.array(plain, np.intp), named, origins)
    for name, relation in atoms.relations.items():
        offset = atoms.offsets[name]
        if (chosen := wanted[offset : offset + relation.size]).any():
            order = in_order(relation.take(chosen), constants)
            rows = order if chosen.all() else chosen.nonzero()[0][order]
            section = _values(updated, np.add(rows, offset, dtype=np.int32), named, origins)
            arguments = relation.take(section.variables - offset)
            yield evolve(section, name=name, arguments=arguments.columns)


def _values(updated: Updated, variables: Ids, named: Mask, origins: Ids) -> ListedBeliefs:
    indicators = updated.net.indicators
    listed: Mask | np.bool_ = np.True_
    if yes_no := (indicators.domain[variables] == YES_NO).all():
        propositions = 2 * indicators.first[variables]
        values = np.broadcast_to(TRUE_ID, len(variables))
    else:
        variables, values, listed = _all_values(updated, variables)
        propositions = indicators.equalities(variables, values)
    lower, upper = updated.lower[propositions], updated.lower[propositions ^ 1]
    np.subtract(1, upper, out=upper)
    conflict = updated.state.conflict[:, 0][propositions >> 1]
    origin = origins[variables]
    estimate = lower + upper
    estimate /= 2
    if not yes_no:
        totals = (sums(variables, ends)[variables] for ends in (lower, upper - lower))
        estimate = estimates(lower, upper - lower, *totals)
    section = ListedBeliefs(None, (), variables, values, lower, upper, estimate, conflict, origin)
    if (informative := ((lower > 0) | (upper < 1) | conflict) & listed).all():
        return section
    shown = named.copy()
    shown[variables[informative]] = True
    return section.take((listed & shown[variables]).nonzero()[0])


def _all_values(updated: Updated, variables: Ids) -> tuple[Ids, Ids, Mask]:
    """Each variable with each of its values. Those declared, concluded or stated are listed."""
    net, indicators = updated.net, updated.net.indicators
    domain = indicators.domain[variables]
    closed, declared = indicators.domains.gather(domain)
    opened, candidates = expand_ranges(
        indicators.first[variables], indicators.width[variables] * (domain == OPEN)
    )
    concluded = np.zeros(len(indicators), np.bool_)
    concluded[net.conclusion >> 1] = True
    listed = concluded[candidates] | (updated.lower[2 * candidates] > 0)
    listed |= net.source[indicators.variable[candidates]] & ~(
        net.certain[indicators.variable[candidates]] >= 0
    )
    listed &= indicators.value[candidates] != indicators.unnamed
    listed = np.concatenate(((domain[closed] != YES_NO) | (declared == TRUE_ID), listed))
    owners, values = joined([closed, opened]), indicators.value[candidates]
    order = Index([owners, joined([np.arange(len(closed)), _ranks(values, net.constants)])]).order
    return variables[owners[order]], joined([declared, values])[order], listed[order]


def _defined(
    program: Program, world: Worlds, constants: Constants, patterns: Sequence[Atom]
) -> ListedBeliefs:
    """The atoms of one defined name that fit the patterns and hold."""
    name = patterns[0].name
    relation = world.relations[name]
    relation = relation.take(fitting(relation, patterns, constants))
    relation = relation.take(in_order(relation, constants))
    if program.defined[name] == "exists":
        return ListedBeliefs.uniform(name, relation, TRUE_ID, (1.0, 1.0), BY_DEFINITION)
    arguments = Relation(relation.columns[:-1], relation.size)
    return ListedBeliefs.uniform(name, arguments, relation.columns[-1], (1.0, 1.0), BY_DEFINITION)


def _unreached(program: Program, constants: Constants, atom: Atom) -> ListedBeliefs:
    """An atom that was asked for by name, but that no rule, fact or definition reaches."""
    signature, kind = program.signatures[atom.name], program.defined.get(atom.name)
    values = (0,) if kind in TOTALS else signature.values[: 1 if signature.yes_no else None]
    row = constants.ids(cast(tuple[Constant, ...], atom.args)).tolist()
    ends = (1.0, 1.0) if kind in TOTALS else (0.0, 0.0) if kind == "exists" else (0.0, 1.0)
    arguments = Relation.of([row] * len(values), len(row))
    if program.combine.get(atom.name) == "causes":
        return ListedBeliefs.uniform(atom.name, arguments, TRUE_ID, (0.0, 0.0), BY_BAYES)
    origin = BY_DEFINITION if kind else BY_ML
    estimate = None if kind else 1 / (len(signature.values) + (not signature.closed))
    return ListedBeliefs.uniform(
        atom.name, arguments, constants.ids(values), ends, origin, estimate
    )
