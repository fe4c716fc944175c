"""The likeliest joint values of some variables (marginal MAP), and the result of `--joint`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from attrs import evolve, frozen

from ruledsl.arrays.types import Ids
from ruledsl.belief.bayes.construction import faults
from ruledsl.belief.bayes.construction.builder import NetworkBuilder
from ruledsl.belief.bayes.construction.case import UNCERTAIN, GroundCase
from ruledsl.belief.bayes.exact.elimination import TooWide
from ruledsl.belief.bayes.exact.marginal_map import Assignments, best_assignments, best_combinations
from ruledsl.belief.bayes.exact.parts import split
from ruledsl.belief.bayes.posteriors import CasePosteriors
from ruledsl.belief.ground.propositions import natural
from ruledsl.belief.ground.rulebook import Rulebook
from ruledsl.belief.infer import missing_base_rates, solve
from ruledsl.belief.ml.compiled import DIGITS
from ruledsl.belief.options import DEFAULTS, EXACT, InferenceOptions
from ruledsl.belief.solution import Solution, fits
from ruledsl.data.csv_cells import csv_cell
from ruledsl.diagnostics import Diagnostic, RuleError
from ruledsl.display.parts import Chance, Grid, Part
from ruledsl.display.result import Result
from ruledsl.program.logic import is_ground
from ruledsl.program.model import Program
from ruledsl.syntax.constants import FALSE
from ruledsl.syntax.tree import Atom, Literal

JointValues = dict[tuple[Literal, ...], float]
"""Some conjunctions that exclude each other, with their probabilities."""


class JointState(NamedTuple):
    probability: float
    state: str


@frozen(repr=False)
class Joint(Result):
    """The likeliest joint values, the likeliest first. Iterate over it for each `JointState`."""

    states: tuple[JointState, ...]
    warnings: tuple[Diagnostic, ...] = ()

    @classmethod
    def of(cls, program: Program, values: JointValues, notes: Iterable[Diagnostic] = ()) -> Joint:
        states = (
            JointState(float(f"{chance:.{DIGITS}g}"), " & ".join(map(program.show, literals)))
            for literals, chance in values.items()
        )
        return cls(tuple(states), tuple(notes))

    def __iter__(self) -> Iterator[JointState]:
        return iter(self.states)

    def __len__(self) -> int:
        return len(self.states)

    def __getitem__(self, place: int) -> JointState:
        return self.states[place]

    def __repr__(self) -> str:
        return str(self)

    def parts(self) -> Iterable[Part]:
        rows = [(one.state or "(nothing holds)", Chance(one.probability)) for one in self]
        yield Grid(("state", "probability"), rows, labelled=False)

    def to_json(self) -> dict[str, Any]:
        return {"joint": [one._asdict() for one in self]}

    def to_csv(self) -> str:
        return "state,probability\n" + "".join(f"{csv_cell(state)},{p}\n" for p, state in self)


def joint_values(
    program: Program, patterns: Sequence[Atom], count: int, rulebook: Rulebook | None = None
) -> tuple[JointValues, list[Diagnostic]]:
    """That many of the likeliest values of the variables that fit the patterns, and warnings.

    Raises RuleError if a row that bears on them is open.
    """
    solution = solve(program, patterns, InferenceOptions(EXACT), rulebook)
    net, case = solution.net, GroundCase.of(solution.updating.compiled)
    atoms = _queried(solution, patterns)
    posteriors = CasePosteriors(case, solution.selection.wanted, solution.options)
    notes = [*missing_base_rates(evolve(solution, options=DEFAULTS)), *posteriors.answers().notes]
    builder, choices = posteriors.builder, {}
    for atom in atoms:
        variable = net.atoms.find(atom)
        if variable > 0 and (builder.built[variable] or builder.code[variable] != UNCERTAIN):
            choices[atom] = variable, list(_values(atom, case.constants(variable)))
        elif program.combine.get(atom.name) != "causes":
            message = f"no rule or fact gives {program.show(atom)} a probability"
            span = program.signatures[atom.name].span
            raise RuleError(Diagnostic("incomplete-network", message, span, "add its base rate"))
    uncertain = [v for v, _ in choices.values() if builder.code[v] == UNCERTAIN]
    variables, best = _best(builder, uncertain, count)
    joint, codes = {}, builder.code.copy()
    for chosen, chance in zip(best.codes.T, np.exp(best.logs).tolist(), strict=True):
        codes[variables] = chosen
        said = {atom: values[codes[variable]] for atom, (variable, values) in choices.items()}
        literals = (said.get(atom) or [Literal(atom, "=", FALSE)] for atom in atoms)
        joint[tuple(one for conjunction in literals for one in conjunction)] = chance
    return joint, notes


def _queried(solution: Solution, patterns: Sequence[Atom]) -> list[Atom]:
    """The variables of each pattern in turn."""
    net, atoms = solution.net, []
    wanted: list[Any] = [net.atoms.atom(v) for v in solution.selection.wanted.nonzero()[0].tolist()]
    wanted.sort(key=lambda atom: list(map(natural, atom.args)))
    for pattern in patterns:
        if not net.program.defined.keys().isdisjoint((pattern.name, *pattern.args)):
            message = "a defined name is certain, and has no place among joint values"
            raise RuleError(Diagnostic("usage", message, pattern.span, "query it without --joint"))
        if is_ground(pattern):
            atoms.append(pattern)
        else:
            atoms += (a for a in wanted if a.name == pattern.name and fits(a.args, pattern))
    return list(dict.fromkeys(atoms))


def _values(atom: Atom, values: Sequence[Any]) -> Iterator[list[Literal]]:
    """What each value says of the variable. None says that it has none of the others."""
    for value in values:
        if value is None:
            yield [Literal(atom, "!=", other) for other in values if other is not None]
        else:
            yield [Literal(atom, "=", value)]


def _best(builder: NetworkBuilder, variables: list[int], count: int) -> tuple[Ids, Assignments]:
    """The variables in the order of their independent parts, and their best assignments."""
    order, by_part = list[int](), []
    if variables:
        arrays, variable_at = builder.nodes.arrays(), {builder.node.item(v): v for v in variables}
        wanted = np.isin(np.arange(len(arrays.size)), list(variable_at))
        for nodes, batch in split(arrays, wanted, builder.evidence(arrays)):
            places = wanted[nodes[:, 0]].nonzero()[0].tolist()
            for member in range(batch.count if places else 0):
                order += (variable_at[node] for node in nodes[places, member].tolist())
                network = batch.take(np.array([member]))
                try:
                    by_part.append(best_assignments(network, places, count, builder.nodes.limit))
                except TooWide as error:
                    what = f"the joint values around {faults.name(builder.case.net, order[-1])}"
                    raise builder.case.net.program.limits.refusal(
                        "cells",
                        f"{what} need at least {error.cells:,} table entries",
                        faults.place_of(builder.case.net, order[-1]),
                        "query fewer variables",
                    ) from None
    return np.array(order, np.intp), best_combinations(by_part, count)
