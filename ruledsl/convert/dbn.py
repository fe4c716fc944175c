"""The two-slice dynamic Bayesian network (DBN) of a ground action, with tabular or tree CPTs.

`TwoSliceModel` finds the variables that change together, and gets their probabilities by running
the interpreter's step. `TwoSliceNetwork` holds the finished CPTs. `Dbn` prints them, and
`draw_dbn` draws the graph.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from itertools import product
from typing import Any, NamedTuple, TypeVar

import numpy as np
from attrs import frozen

from ruledsl.arrays.digraph import strong_components
from ruledsl.arrays.types import Floats
from ruledsl.belief.bayes.exact.network import ChanceNode, Network
from ruledsl.convert.errors import fault
from ruledsl.convert.picture import Picture, PictureEdge, PictureNode
from ruledsl.diagnostics import Span
from ruledsl.display.parts import Cell, Grid, Part, Reason, Styled, number
from ruledsl.display.result import Result
from ruledsl.dynamics.exact.transitions import Instance, Joint, ReachableValues, Transitions
from ruledsl.program.model import Program
from ruledsl.syntax import printer
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import ActionRule, Atom, Item

NEXT = -1
"""The lag of the second slice."""
NO_VALUE = "(none)"
LARGEST_TABLE = 2**14
"""In entries. Past this, a variable is drawn with an arc from everything that its rules read."""

T = TypeVar("T")
Values = tuple[Constant | None, ...]


class TimedAtom(NamedTuple):
    """A variable, `lag` steps ago."""

    atom: Atom
    lag: int = 0

    def __str__(self) -> str:
        return f"{self.atom}" + {NEXT: "'", 0: ""}.get(self.lag, f"[-{self.lag}]")


@frozen(eq=False)
class TransitionCpt:
    """The CPT of a variable's next value, with an axis for each parent and a last one for itself.

    Parents in the second slice encode correlated effects. A row is NaN if those parents cannot have
    its values.
    """

    atom: Atom
    parents: tuple[TimedAtom, ...]
    table: Floats


class CorrelatedGroup(NamedTuple):
    """Variables whose next values may be correlated, and the variables that those depend on."""

    written: tuple[Atom, ...]
    read: tuple[TimedAtom, ...]
    span: Span


class TwoSliceModel:
    """One ground action's groups of correlated variables. CPTs are computed on demand."""

    def __init__(
        self, program: Program, action: str, reachable: ReachableValues | None = None
    ) -> None:
        self.program, self.action = program, action
        reachable = reachable or ReachableValues(program, [action])
        self._step = Transitions(reachable, action)
        self._values = cache(reachable.values)
        rules: Sequence[ActionRule | Item] = (*program.action_rules, *program.items)
        self.rules = [rules[index] for index in sorted({one.rule for one in self._step.instances})]
        self.groups = _groups(self._step.instances, rules)

    def values(self, atom: Atom) -> Values:
        """A variable's values. One without a `var` line may also have none, written None."""
        closed = self.program.signatures[atom.name].closed
        return self._values(atom) if closed else (*self._values(atom), None)

    def rows(self, group: CorrelatedGroup) -> int:
        return math.prod(len(self.values(timed.atom)) for timed in group.read)

    def entries(self, group: CorrelatedGroup) -> int:
        return self.rows(group) * math.prod(len(self.values(atom)) for atom in group.written)

    def check_size(self) -> None:
        limits = self.program.limits
        for group in self.groups:
            what = (
                f"after {self.action}, {group.written[0]} may depend on {len(group.read)} variables"
            )
            advice = "draw the network with `ruledsl graph --do`, which needs no tables"
            if self.rows(group) > limits.states:
                raise limits.refusal("states", f"{what}: too many states", group.span, advice)
            if self.entries(group) > limits.entries:
                raise limits.refusal("entries", f"{what}: too large a table", group.span, advice)

    def cpts(self, groups: Sequence[CorrelatedGroup]) -> dict[CorrelatedGroup, list[TransitionCpt]]:
        """Each group's CPTs, without irrelevant parents or unchanged variables."""
        cpts: dict[CorrelatedGroup, list[TransitionCpt]] = {group: [] for group in groups}
        for batch in self._batches(groups):
            before = {timed: self.values(timed.atom) for group in batch for timed in group.read}
            for group, outcomes in zip(batch, self.outcomes(batch, before), strict=True):
                cpts[group] += self._by_chain_rule(group, self._joint(group, outcomes))
        return cpts

    def _batches(self, groups: Sequence[CorrelatedGroup]) -> list[list[CorrelatedGroup]]:
        """First-fit packing of the groups that one step can run through all their states together.

        Their tables have one shape, and a variable that two of them read is on the same axis.
        """
        packed: dict[object, list[tuple[dict[TimedAtom, int], list[CorrelatedGroup]]]] = {}
        for group in groups:
            axes = {timed: axis for axis, timed in enumerate(group.read)}
            batches = packed.setdefault(tuple(len(self.values(t.atom)) for t in group.read), [])
            fitting = (b for b in batches if all(b[0].get(t, a) == a for t, a in axes.items()))
            if (batch := next(fitting, None)) is None:
                batches.append(batch := ({}, []))
            batch[0].update(axes)
            batch[1].append(group)
        return [members for batches in packed.values() for _, members in batches]

    def _by_chain_rule(self, group: CorrelatedGroup, joint: Floats) -> Iterator[TransitionCpt]:
        parents = [*group.read, *(TimedAtom(atom, NEXT) for atom in group.written)]
        for place, atom in enumerate(group.written, len(group.read)):
            table = joint.sum(axis=tuple(range(place + 1, joint.ndim)))
            with np.errstate(invalid="ignore"):
                table = (table / table.sum(axis=-1, keepdims=True)).round(12)
            table, relevant = _pruned(table, parents[:place])
            if relevant != [TimedAtom(atom)] or not _is_identity(table):
                yield TransitionCpt(atom, tuple(relevant), table)

    def outcomes(
        self, batch: Sequence[CorrelatedGroup], before: Mapping[TimedAtom, Values]
    ) -> list[list[Joint]]:
        """Each group's distribution of next values, for each combination of the values `before`."""
        given: dict[tuple[Atom, int], Values] = {}
        for group in batch:
            columns = zip(*product(*(before[timed] for timed in group.read)), strict=True)
            given.update(zip(group.read, columns, strict=True))
        return self._step.joints(given, [group.written for group in batch])

    def _joint(self, group: CorrelatedGroup, rows: list[Joint]) -> Floats:
        before = [self.values(timed.atom) for timed in group.read]
        after = [{value: n for n, value in enumerate(self.values(a))} for a in group.written]
        joint = np.zeros((self.rows(group), *map(len, after)))
        for row, outcomes in enumerate(rows):
            for values, chance in outcomes.items():
                joint[row, *map(dict.__getitem__, after, values)] += chance
        return joint.reshape(*map(len, before), *map(len, after))


def _groups(
    instances: Sequence[Instance], rules: Sequence[ActionRule | Item]
) -> list[CorrelatedGroup]:
    """Variables are correlated if one uncertain instance writes them, directly or in a chain."""
    together: dict[Atom, list[Atom]] = defaultdict(list)
    read: dict[Atom, set[TimedAtom]] = defaultdict(set)
    spans = {}
    for instance in instances:
        rule, written = rules[instance.rule], list(instance.writes)
        needed = {TimedAtom(*key) for key in instance.reads}
        for overrider in (instances[index] for index in instance.overriders):
            needed |= {TimedAtom(*key) for key in overrider.reads}
            needed |= set(map(TimedAtom, overrider.writes & instance.writes))
        if isinstance(rule, Item):  # an item is correlated with its rule's effect
            written += (atom for atom, _ in needed if atom.name == rule.effect.atom.name)
        for atom in written:
            read[atom] |= {TimedAtom(atom), *needed}
            spans[atom] = rule.span
            other = atom if isinstance(rule, ActionRule) and rule.certain else written[0]
            together[atom].append(other)
            together[other].append(atom)
    groups = (sorted(atoms, key=str) for atoms in strong_components(together))
    return [
        CorrelatedGroup(
            tuple(atoms), _ordered(m for atom in atoms for m in read[atom]), spans[atoms[0]]
        )
        for atoms in sorted(groups, key=lambda atoms: str(atoms[0]))
    ]


def _ordered(timed_atoms: Iterable[TimedAtom]) -> tuple[TimedAtom, ...]:
    return tuple(sorted(set(timed_atoms), key=lambda timed: (-timed.lag, str(timed.atom))))


def _pruned(table: Floats, parents: Sequence[T]) -> tuple[Floats, list[T]]:
    """A CPT without its irrelevant parents. The last go first, to avoid arcs within a slice."""
    relevant = list(parents)
    for axis in reversed(range(len(parents))):
        highest = np.fmax.reduce(table, axis)
        if not (highest - np.fmin.reduce(table, axis) > 1e-11).any():
            table = highest
            del relevant[axis]
    return table, relevant


def _is_identity(table: Floats) -> bool:
    return bool((table == np.eye(len(table))).all())


class CptSplit(NamedTuple):
    """An inner node of a tree-structured CPT, which shows context-specific independence."""

    parent: int
    """By position among the table's parents."""
    branches: list[tuple[list[int], CptTree]]
    """The parent's values that lead to each subtree."""


CptTree = CptSplit | tuple[float, ...]


def _grow_tree(table: Floats, parents: Sequence[int]) -> CptTree:
    """A CPT as a decision tree, by greedy splits on the parent that leaves fewest distinct rows."""
    table, remaining = _pruned(table, parents)
    if not remaining:
        return tuple(table.tolist())
    axis = min(range(len(remaining)), key=lambda axis: _cost(table, axis))
    parent = remaining.pop(axis)
    branches = [(values, _grow_tree(part, remaining)) for values, part in _split(table, axis)]
    return CptSplit(parent, branches)


def _split(table: Floats, axis: int) -> list[tuple[list[int], Floats]]:
    """The sub-table for each possible value of a parent, with equal ones merged."""
    parts: dict[bytes, tuple[list[int], Floats]] = {}
    for value, part in enumerate(np.moveaxis(table, axis, 0)):
        if not np.isnan(part).all():
            parts.setdefault(part.tobytes(), ([], part))[0].append(value)
    return list(parts.values())


def _cost(table: Floats, axis: int) -> tuple[int, float]:
    """The number of distinct rows after a split, then their entropy to break ties."""
    distinct, entropy = 0, 0.0
    for _, part in _split(table, axis):
        rows = np.ascontiguousarray(part[~np.isnan(part[..., 0])])
        _, counts = np.unique(rows.view(f"V{rows[0].nbytes}"), return_counts=True)
        distinct += len(counts)
        entropy -= float((counts * np.log(counts / len(rows))).sum())
    return distinct, round(entropy, 9)


def _count_leaves(tree: CptTree) -> int:
    if isinstance(tree, CptSplit):
        return sum(_count_leaves(branch) for _, branch in tree.branches)
    return 1


class TwoSliceNetwork:
    """One action's DBN with all its CPTs."""

    def __init__(self, model: TwoSliceModel) -> None:
        model.check_size()
        self.model = model
        self.cpts = [cpt for cpts in model.cpts(model.groups).values() for cpt in cpts]
        self.read = _ordered(
            timed
            for cpt in self.cpts
            for timed in (TimedAtom(cpt.atom), *cpt.parents)
            if timed.lag != NEXT
        )
        changed = {cpt.atom for cpt in self.cpts}
        self.unchanged = [atom for atom, lag in self.read if not lag and atom not in changed]

    @cached_property
    def trees(self) -> list[CptTree]:
        return [_grow_tree(cpt.table, range(len(cpt.parents))) for cpt in self.cpts]

    def sizes(self) -> dict[str, int]:
        """The number of distributions in each form, counting those of unchanged variables."""
        rules = self.model.rules
        unchanged = sum(len(self.model.values(atom)) for atom in self.unchanged)
        return {
            "rules": sum(len(r.outcomes) if isinstance(r, ActionRule) else 1 for r in rules),
            "trees": sum(map(_count_leaves, self.trees)) + unchanged,
            "tables": sum(cpt.table[..., 0].size for cpt in self.cpts) + unchanged,
        }

    def rows(self, cpt: TransitionCpt) -> Iterator[tuple[tuple[Constant | None, ...], list[float]]]:
        """The parents' values and the probabilities, for each row that can occur."""
        keys = product(*(self.model.values(parent.atom) for parent in cpt.parents))
        rows = cpt.table.reshape(-1, cpt.table.shape[-1])
        for key, row, never in zip(keys, rows.tolist(), np.isnan(rows[:, 0]), strict=True):
            if not never:
                yield key, row

    def network(self) -> Network:
        """`X_0` is now and `X_t` is next. The first slice is uniform, so any state can be given."""
        values = self.model.values
        unchanged = [
            TransitionCpt(atom, (TimedAtom(atom),), np.eye(len(values(atom))))
            for atom in self.unchanged
        ]
        places = {timed: place for place, timed in enumerate(self.read)}
        variables = []
        for atom, lag in self.read:
            size = len(values(atom))
            variables.append(
                ChanceNode(_sliced_name(atom, lag), values(atom), (), np.full(size, 1 / size))
            )
        for cpt in (*unchanged, *self.cpts):
            places[TimedAtom(cpt.atom, NEXT)] = len(variables)
            table = np.nan_to_num(cpt.table, nan=1 / cpt.table.shape[-1])
            parents = tuple(places[parent] for parent in cpt.parents)
            variables.append(
                ChanceNode(_sliced_name(cpt.atom, NEXT), values(cpt.atom), parents, table)
            )
        return Network(tuple(variables))


def _sliced_name(atom: Atom, lag: int) -> Atom:
    suffix = {NEXT: "t", 0: "0"}.get(lag, f"lag{lag}")
    return Atom(f"{atom if atom.args else atom.name}_{suffix}")


class Dbn(Result):
    """The two-slice network of each action: its variables' parents, with tables or trees."""

    def __init__(self, program: Program, actions: Sequence[str], trees: bool, origin: Span) -> None:
        models, tables = [], 0
        texts = actions or _ground_actions(program, origin)
        reachable = ReachableValues(program, texts)
        for text in texts:
            models.append(model := TwoSliceModel(program, text, reachable))
            model.check_size()  # so that a refusal comes before any table is computed
            if (tables := tables + len(model.groups)) > program.limits.tables:
                what = "the networks have too many tables"
                raise program.limits.refusal("tables", what, origin, "name an action with --do")
        networks = list(map(TwoSliceNetwork, models))
        changing = [network for network in networks if network.cpts]
        self._networks = networks if actions or not changing else changing
        self._trees = trees

    def parts(self) -> Iterator[Part]:
        for index, network in enumerate(self._networks):
            yield from [""] * bool(index)
            yield Styled(f"Action {network.model.action}", "title")
            for place, cpt in enumerate(network.cpts):
                yield ""
                listed = ", ".join(map(str, cpt.parents)) or "nothing"
                heading = f"{TimedAtom(cpt.atom, NEXT)} depends on {listed}"
                if self._trees:
                    yield _tree_text(heading, network.trees[place], cpt, network.model)
                else:
                    yield from (heading, _grid(network, cpt))
            yield ""
            if network.unchanged:
                yield f"Read but unchanged: {', '.join(map(str, network.unchanged))}"
            line = "Size: {rules} in rules, {trees} leaves in trees, {tables} rows in tables"
            yield line.format(**network.sizes())

    def to_json(self) -> dict[str, Any]:
        return {"actions": [self._json(network) for network in self._networks]}

    def _json(self, network: TwoSliceNetwork) -> dict[str, Any]:
        variables = []
        for cpt, tree in zip(network.cpts, network.trees, strict=True):
            entry: dict[str, Any] = {
                "variable": str(cpt.atom),
                "values": list(network.model.values(cpt.atom)),
                "parents": list(map(str, cpt.parents)),
            }
            if self._trees:
                entry["tree"] = _tree_json(tree, cpt, network.model)
            else:
                entry["table"] = [{"given": list(k), "next": row} for k, row in network.rows(cpt)]
            variables.append(entry)
        return {
            "action": network.model.action,
            "variables": variables,
            "unchanged": list(map(str, network.unchanged)),
            "sizes": network.sizes(),
        }


def _ground_actions(program: Program, origin: Span) -> list[str]:
    """Every action with every choice of objects; or if those are many, each that may apply."""
    if not program.actions:
        hint = "a DBN is made of action rules; belief rules go --to bif"
        raise fault("export", "there is no action to export", origin, hint)
    count = sum(len(program.objects) ** arity for arity in program.actions.values())
    if count > program.limits.cases and all(rule.action for rule in program.action_rules):
        applicable = ReachableValues(program, ()).applicable_actions()
        if 0 < len(applicable) <= program.limits.cases:
            return sorted(map(str, applicable))
    if count > program.limits.cases:
        what = f"there are {count:,} ground actions"
        raise program.limits.refusal("cases", what, origin, "name one with --do")
    if not count:
        hint = "give facts or an `object` line: a DBN has a variable for each ground atom"
        raise fault("export", "the actions have no objects to act on", origin, hint)
    return [
        str(Atom(name, arguments))
        for name, arity in program.actions.items()
        for arguments in product(program.objects, repeat=arity)
    ]


def _value(value: Constant | None) -> str:
    return NO_VALUE if value is None else printer.term(value)


def _headings(cpt: TransitionCpt, model: TwoSliceModel) -> list[str]:
    """The headings of a table's columns. A yes/no variable needs only the first."""
    after = TimedAtom(cpt.atom, NEXT)
    if model.program.signatures[cpt.atom.name].yes_no:
        return [f"P({after})"]
    return [f"P({after} = {_value(value)})" for value in model.values(cpt.atom)]


def _grid(network: TwoSliceNetwork, cpt: TransitionCpt) -> Grid:
    outcomes = _headings(cpt, network.model)
    rows: list[list[Cell]] = [
        [*map(_value, key), *row[: len(outcomes)]] for key, row in network.rows(cpt)
    ]
    return Grid((*map(str, cpt.parents), *outcomes), rows)


def _tree_text(text: str, tree: CptTree, cpt: TransitionCpt, model: TwoSliceModel) -> Reason:
    if not isinstance(tree, CptSplit):
        chances = list(zip(_headings(cpt, model), tree, strict=False))
        shown = (f"{name} = {number(p)}" for name, p in chances if p or len(chances) == 1)
        return Reason(f"{text}: {', '.join(shown)}")
    parent = cpt.parents[tree.parent]
    values = model.values(parent.atom)
    children = (
        _tree_text(
            f"{parent} = {' | '.join(_value(values[v]) for v in indices)}", branch, cpt, model
        )
        for indices, branch in tree.branches
    )
    return Reason(text, children=tuple(children))


def _tree_json(tree: CptTree, cpt: TransitionCpt, model: TwoSliceModel) -> dict[str, Any]:
    if not isinstance(tree, CptSplit):
        return {"next": list(tree)}
    parent = cpt.parents[tree.parent]
    values = model.values(parent.atom)
    branches = [
        {"values": [values[index] for index in indices], **_tree_json(branch, cpt, model)}
        for indices, branch in tree.branches
    ]
    return {"test": str(parent), "branches": branches}


def draw_dbn(model: TwoSliceModel) -> Picture:
    parents = dict(_parents(model))
    read = _ordered(
        m
        for atom, its_parents in parents.items()
        for m in (TimedAtom(atom), *its_parents)
        if m.lag != NEXT
    )
    picture = Picture(title=f"Action {model.action}")
    for timed in read:
        group = f"t - {timed.lag}" if timed.lag else "t"
        picture.nodes[timed] = PictureNode((str(timed.atom),), group=group)
    for atom in (timed.atom for timed in read if not timed.lag):
        after = TimedAtom(atom, NEXT)
        picture.nodes[after] = PictureNode(
            (str(after),), "variable" if atom in parents else "quiet", "t + 1"
        )
        if atom in parents:
            picture.edges += (PictureEdge(parent, after) for parent in parents[atom])
        else:
            picture.edges.append(PictureEdge(TimedAtom(atom), after, dashed=True))
    return picture


def _parents(model: TwoSliceModel) -> Iterator[tuple[Atom, tuple[TimedAtom, ...]]]:
    cpts = model.cpts([group for group in model.groups if model.entries(group) <= LARGEST_TABLE])
    for group in model.groups:
        if group in cpts:
            yield from ((cpt.atom, cpt.parents) for cpt in cpts[group])
        else:
            for place, atom in enumerate(group.written):
                yield atom, (*group.read, *(TimedAtom(a, NEXT) for a in group.written[:place]))
