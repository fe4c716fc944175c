"""A factored distribution over states: each variable's value is an MDD over independent choices.

Variables that share no choice are independent, and are never multiplied out.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ruledsl.arrays.bitsets import from_integer, to_integer
from ruledsl.arrays.keys import distinct
from ruledsl.arrays.ragged import joined
from ruledsl.arrays.types import Floats, Ids
from ruledsl.diagnostics import Span
from ruledsl.dynamics.circuit import StepCircuit
from ruledsl.dynamics.exact.logic import DiagramLogic, conjunction
from ruledsl.dynamics.exact.mdd import SPACING, Diagrams, too_many, variable_order
from ruledsl.dynamics.exact.outcomes import next_state
from ruledsl.dynamics.exact.tabulation import Tabulation
from ruledsl.dynamics.grounding import PossibleValues
from ruledsl.dynamics.model import ActionModel
from ruledsl.dynamics.step import History, Resolution
from ruledsl.match.constants import TRUE_ID
from ruledsl.program.model import Program
from ruledsl.syntax.tree import Atom

Links = Iterable[tuple[Ids, Ids, Ids]]

_NODES_A_LINK = 6  # allowed on top of the limit, so that a large but simple world is not refused


class JointTable(NamedTuple):
    """The joint distribution of some dependent atoms, with a row of values for each state."""

    atoms: Ids
    values: Ids
    probabilities: Floats
    origin: Span


def joint_states(state: Ids, tables: Iterable[JointTable]) -> tuple[Ids, Floats]:
    """The product of independent tables: a copy of `state` for each row, and its probability."""
    rows, probabilities = state[None], np.ones(1)
    for table in tables:
        rows, count = rows.repeat(len(table.values), axis=0), len(rows)
        rows[:, table.atoms] = np.tile(table.values, (count, 1))
        probabilities = np.outer(probabilities, table.probabilities).ravel()
    return rows, probabilities


class FactoredDistribution:
    """The states in `history`, conditioned on the Boolean diagrams in `evidence`.

    Only a compact distribution has `pinned`. Its first `pinned` choices must keep their order.
    Each of the others stands for a whole table, and may be reordered freely.
    """

    def __init__(
        self,
        model: ActionModel,
        diagrams: Diagrams,
        history: History,
        evidence: Sequence[int] = (),
        age: int = 0,
        pinned: int | None = None,
    ) -> None:
        self.model, self.diagrams, self.history, self.evidence = model, diagrams, history, evidence
        self.age, self._pinned = age, pinned
        """The number of steps since every group was a table."""

    @staticmethod
    def first(model: ActionModel) -> FactoredDistribution:
        start, diagrams = model.start, Diagrams(model.program.limits)
        values = start.certain()
        (rows,) = (start.choice >= 0).nonzero()
        rows = rows[np.argsort(model.atoms.firsts[start.atom[rows]], kind="stable")]
        masks: dict[tuple[int, int], dict[int, int]] = defaultdict(lambda: defaultdict(int))
        entries = (column[rows].tolist() for column in (start.choice, start.atom, start.value))
        for choice, atom, value, place in zip(
            *entries, start.alternative[rows].tolist(), strict=True
        ):
            masks[choice, atom][value] |= 1 << place
        numbers: dict[int, int] = {}
        for (choice, atom), by_value in masks.items():
            probabilities = start.choices[choice]
            if choice not in numbers:
                numbers[choice] = diagrams.choice(probabilities, start.origins[choice])
            if rest := (1 << len(probabilities)) - 1 - sum(by_value.values()):
                by_value[int(values[atom])] |= rest
            values[atom] = diagrams.node(numbers[choice], by_value)
        return FactoredDistribution(model, diagrams, History(values), pinned=0)

    @staticmethod
    def known(model: ActionModel, columns: History) -> FactoredDistribution:
        """The point distribution on the state of a sampler that has one world."""
        return FactoredDistribution(
            model, Diagrams(model.program.limits), columns.map(lambda s: s[:, 0])
        )

    @property
    def certain(self) -> bool:
        return all(state.min(initial=0) >= 0 for state in self.history.all)

    @property
    def compact(self) -> FactoredDistribution:
        """The same distribution, with each group of dependent variables as one choice if cheap."""
        return self._compacted if self._pinned is None else self

    @cached_property
    def _compacted(self) -> FactoredDistribution:
        places = joined(
            state[np.argsort(self._keys(state), kind="stable")] for state in self.history.all
        )
        roots = _first_occurrences(places[places < 0])
        every = joined([roots, np.array(self.evidence, np.int32)])
        tables = Tabulation(self.diagrams, every, len(self.evidence), thorough=False).tables()
        fresh, renewed = Diagrams(self.diagrams.limits), np.full(len(every), TRUE_ID, np.int32)
        left = joined(table.columns for table in tables if table.values is None)
        renewed[left] = fresh.adopt(self.diagrams, every[left].tolist())
        pinned, known = len(fresh.probabilities), ColumnMasks()
        for columns, values, probabilities, newest in tables:
            if values is not None:
                choice = fresh.choice(probabilities, self.diagrams.origins[newest])
                renewed[columns] = [fresh.node(choice, known[c.tobytes()]) for c in values.T]
        replacement = np.zeros(len(self.diagrams.edges) + 1, np.int32)
        replacement[every] = renewed
        history = self.history.map(lambda s: np.where(s < 0, replacement[np.minimum(s, 0)], s))
        evidence = [truth for truth in renewed[len(roots) :].tolist() if truth < 0]
        return FactoredDistribution(
            self.model, fresh, history, evidence, self.age * bool(pinned), pinned
        )

    def _keys(self, state: Ids) -> Ids:
        return self.model.atoms.firsts[: len(state)]

    def tables(self, state: Ids) -> list[JointTable]:
        """A joint table for each independent group of the state's uncertain values."""
        (atoms,) = (state < 0).nonzero()
        roots = joined([state[atoms], np.array(self.evidence, np.int32)])
        groups = []
        for table in Tabulation(self.diagrams, roots, len(self.evidence), thorough=True).tables():
            origin = self.diagrams.origins[table.newest]
            if table.values is None:
                raise too_many(self.diagrams.limits, origin)
            is_atom = table.columns < len(atoms)
            groups.append(
                JointTable(
                    atoms[table.columns[is_atom]],
                    table.values[:, is_atom],
                    table.probabilities,
                    origin,
                )
            )
        return groups

    def after(
        self, logic: DiagramLogic, circuit: StepCircuit, resolution: Resolution, joint: bool
    ) -> FactoredDistribution:
        """The distribution after a resolved step. `logic` is a workspace of this distribution."""
        model, history = self.model, self.history.map(self.model.symbols.padded)
        after = next_state(logic, model, circuit, resolution, history.now, joint)
        # Forget the past values that no rule reads, since they would only add dependencies.
        past = tuple(
            np.where(model.lagged_atoms(age), state, model.symbols.defaults)
            for age, state in enumerate(history.all[: model.rules.lags[-1]], 1)
        )
        return FactoredDistribution(
            model, logic.diagrams, History(after, past), self.evidence, self.age + 1
        )

    def possible(self, lag: int) -> PossibleValues:
        state = self.history.ago(self.model.rules.lags[lag])
        (sure,), (uncertain,) = (state >= 0).nonzero(), (state < 0).nonzero()
        leaves: dict[int, set[int]] = {}
        for node in self.diagrams.reachable(roots := state[uncertain].tolist()):
            leaves[node] = below = set[int]()
            for child, _ in self.diagrams.edges[~node]:
                below.update(leaves[child] if child < 0 else (child,))
        atoms = uncertain.repeat([len(leaves[root]) for root in roots]) if roots else uncertain
        values = np.array([leaf for root in roots for leaf in leaves[root]], np.int32)
        return PossibleValues(joined([sure, atoms]), joined([state[sure], values]), uncertain)

    def workspace(self, links: Links) -> tuple[DiagramLogic, list[Ids]]:
        """A copy of the diagrams, reordered to suit a circuit's links; and each lag's state."""
        model, diagrams, pinned = self.model, self.diagrams, self._pinned
        assert pinned is not None
        states = [model.symbols.padded(self.history.ago(lag)) for lag in model.rules.lags]
        links = list(links)
        levels = self._levels(states, links, pinned) if diagrams.probabilities else []
        size = sum(len(owner) + int(owner.max(initial=0)) + 1 for owner, _, _ in links)
        work = diagrams.limits.states + _NODES_A_LINK * size * (self.age + 1)
        return DiagramLogic(diagrams.fork(levels, work), model.constants), states

    def _levels(self, states: list[Ids], links: Links, pinned: int) -> list[int]:
        """A variable order in which the choices that one conjunction reads are close together."""
        model, diagrams = self.model, self.diagrams
        count, tops = len(diagrams.probabilities), np.array([-1, *diagrams.choices[::-1]])
        vertices = tops[np.minimum(np.stack(states), 0)]
        defined = model.atoms.named(model.program.defined).nonzero()[0]
        vertices[:, defined] = count + np.arange(len(defined))
        owners, found, size = [], [], 0
        for owner, atom, lag in links:
            free = vertices[lag, atom] >= pinned
            owners.append(owner[free] + size)
            found.append(vertices[lag, atom][free])
            size += len(owner) + owner.max(initial=0) + 1
        order = np.array(variable_order(count, joined(owners), joined(found)), np.intp)
        order = np.append(np.arange(pinned), order[order >= pinned])
        levels: list[int] = (np.argsort(order) << SPACING).tolist()
        return levels

    def chances(self, diagrams: Diagrams, roots: Sequence[int]) -> Iterator[dict[int, float]]:
        """The probability of each value of each root, given the evidence."""
        if not self.evidence:
            known = diagrams.leaf_probabilities(roots)
            return (known[root] if root < 0 else {root: 1.0} for root in roots)
        labels = diagrams.components(diagrams.reachable([*roots, *self.evidence])).tolist()
        truths = defaultdict(list)
        for truth in self.evidence:
            truths[labels[diagrams.choices[~truth]]].append(truth)
        seen = {label: diagrams.fold(conjunction, group) for label, group in truths.items()}
        givens = (
            seen.get(labels[diagrams.choices[~r]], TRUE_ID) if r < 0 else TRUE_ID for r in roots
        )
        joint = [diagrams.apply(_observed, *pair) for pair in zip(givens, roots, strict=True)]
        known = diagrams.leaf_probabilities(joint)
        return (_rescaled(known[root]) if root < 0 else {root: 1.0} for root in joint)

    def truth_probabilities(self, diagrams: Diagrams, truths: Sequence[int]) -> list[float]:
        return [chances.get(TRUE_ID, 0.0) for chances in self.chances(diagrams, truths)]

    def sample(self, rng: np.random.Generator, count: int = 1) -> History:
        """Draws states and their past, given the evidence, as the history of that many worlds."""
        diagrams, drawn = self.diagrams, dict[int, Ids]()

        def draw(weights: Floats, size: int) -> Ids:
            return rng.choice(len(weights), size, p=weights / weights.sum())

        def follow(root: int, likelihoods: dict[int, dict[int, float]] | None = None) -> Ids:
            """Each world's leaf. With `likelihoods`, it draws the choices so that this is true."""
            leaves, arriving = np.full(count, root, np.int32), {root: [np.arange(count)]}
            for node in reversed(diagrams.reachable([root])):
                if not len(worlds := joined(arriving.pop(node, ()))):
                    continue
                choice, edges = diagrams.choices[~node], diagrams.edges[~node]
                weights = np.array(diagrams.probabilities[choice])
                if choice not in drawn:
                    drawn[choice] = draw(weights, count)
                taken = [(child, from_integer(mask, len(weights))) for child, mask in edges]
                if likelihoods:
                    for child, alternatives in taken:
                        chance = likelihoods[child][TRUE_ID] if child < 0 else child == TRUE_ID
                        weights[alternatives] *= chance
                    drawn[choice][worlds] = draw(weights, len(worlds))
                for child, alternatives in taken:
                    leaves[following := worlds[alternatives[drawn[choice][worlds]]]] = child
                    arriving.setdefault(child, []).append(following)
            return leaves

        def in_worlds(state: Ids) -> Ids:
            values = state[:, None].repeat(count, axis=1)
            for atom in (state < 0).nonzero()[0].tolist():
                values[atom] = follow(state.item(atom))
            return values

        if self.evidence:
            diagrams = diagrams.fork(diagrams.levels, diagrams.limits.states)
            seen = diagrams.fold(conjunction, self.evidence)
            follow(seen, diagrams.leaf_probabilities([seen]))
        return self.history.map(in_worlds)


_RULED_OUT = 2**31  # a leaf that is no constant's number


def _observed(truth: int, value: int) -> int | None:
    return None if truth < 0 else value if truth == TRUE_ID else _RULED_OUT


def _rescaled(chances: dict[int, float]) -> dict[int, float]:
    kept = {value: chance for value, chance in chances.items() if value != _RULED_OUT}
    total = sum(kept.values())
    return {value: chance / total for value, chance in kept.items()}


def _first_occurrences(numbers: Ids) -> Ids:
    """The distinct numbers, in the order in which they first occur."""
    return numbers[np.sort(np.unique(numbers, return_index=True)[1])]


class ColumnMasks(dict[bytes, dict[int, int]]):
    """A memo from a column's bytes to the mask of the rows with each value."""

    def __missing__(self, cells: bytes) -> dict[int, int]:
        column = np.frombuffer(cells, np.int32)
        self[cells] = {value: to_integer(column == value) for value in distinct(column).tolist()}
        return self[cells]


def carried_names(old: ActionModel, program: Program) -> set[str]:
    """The fluent names that are the same kind of variable in the new program, or unknown to it."""

    def kind(known: Program, name: str) -> object:
        signature = known.signatures.get(name) or old.program.signatures[name]
        return signature.arity, signature.yes_no, name in known.defined

    names = old.fluent.difference(old.program.defined)
    return {name for name in names if kind(program, name) == kind(old.program, name)}


def transfer(
    factored: FactoredDistribution, model: ActionModel, replaced: Iterable[Atom]
) -> FactoredDistribution:
    """The distribution, carried over to the model of an edited program.

    New variables and the `replaced` ones start as the new facts say. Where the old rules kept no
    past of a variable, it equals the present.
    """
    old, source = factored.model, factored.compact
    names = sorted(carried_names(old, model.original) & model.program.signatures.keys())
    (known,) = old.atoms.named(names).nonzero()
    atoms = {number: old.atoms.atom(number) for number in known.tolist()}
    atoms = {k: a for k, a in atoms.items() if len(a.args) == old.program.signatures[a.name].arity}
    known, places = np.array(list(atoms), np.intp), model.atoms.of(list(atoms.values()))
    kept = ~np.isin(places, model.atoms.of(list(replaced)))
    known, places = known[kept], places[kept]

    history = source.history.map(old.symbols.padded)
    past = (np.where(old.lagged_atoms(k), s, history.now) for k, s in enumerate(history.past, 1))
    rows = np.stack([history.now, *past])[:, known]
    diagrams, number = Diagrams(model.program.limits), model.constants.ids(old.constants.values)
    copies = diagrams.adopt(source.diagrams, [*rows.ravel().tolist(), *source.evidence], number)
    pinned, first = len(diagrams.probabilities), FactoredDistribution.first(model)
    start = np.array(diagrams.adopt(first.diagrams, first.history.now.tolist()), np.int32)

    def state(row: Ids) -> Ids:
        values = start.copy()
        values[places] = row
        return values

    now, *earlier = map(state, np.array(copies[: rows.size], np.int32).reshape(rows.shape))
    history = History(now, tuple(earlier))
    return FactoredDistribution(model, diagrams, history, copies[rows.size :], source.age, pinned)
