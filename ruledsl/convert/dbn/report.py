"""Two-slice networks for people, as JSON, and as one network for other programs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from ruledsl.belief.bayes.network import Network, Variable
from ruledsl.convert.dbn.slices import NEXT, Change, Moment, Slices, ordered
from ruledsl.convert.dbn.trees import Fork, Tree, grow, leaves
from ruledsl.convert.source import fault
from ruledsl.display.parts import Cell, Grid, Part, Reason, Result, Styled, number
from ruledsl.program.model import Program
from ruledsl.syntax import printer
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.diagnostics import Span
from ruledsl.syntax.tree import ActionRule, Atom

NO_VALUE = "(none)"


class Tables:
    """One action's network, with every table worked out."""

    def __init__(self, slices: Slices) -> None:
        slices.check_size()
        self.slices = slices
        self.changes = [change for group in slices.groups for change in slices.changes(group)]
        self.read = ordered(
            moment
            for change in self.changes
            for moment in (Moment(change.atom), *change.parents)
            if moment.lag != NEXT
        )
        changed = {change.atom for change in self.changes}
        self.kept = [atom for atom, lag in self.read if not lag and atom not in changed]

    @cached_property
    def trees(self) -> list[Tree]:
        return [grow(change.table) for change in self.changes]

    def sizes(self) -> dict[str, int]:
        """How many distributions each form spells out. A network must also say what is kept."""
        rules = self.slices.rules
        kept = sum(len(self.slices.values(atom)) for atom in self.kept)
        return {
            "rules": sum(len(r.outcomes) if isinstance(r, ActionRule) else 1 for r in rules),
            "trees": sum(map(leaves, self.trees)) + kept,
            "tables": sum(change.table[..., 0].size for change in self.changes) + kept,
        }

    def rows(self, change: Change) -> Iterator[tuple[tuple[Constant | None, ...], list[float]]]:
        """The parents' values and the probabilities, for each row that can occur."""
        keys = product(*(self.slices.values(parent.atom) for parent in change.parents))
        rows = change.table.reshape(-1, change.table.shape[-1])
        for key, row, never in zip(keys, rows.tolist(), np.isnan(rows[:, 0]), strict=True):
            if not never:
                yield key, row

    def network(self) -> Network:
        """`X_0` is now and `X_t` is next. The first slice is uniform, so any state can be given."""
        values = self.slices.values
        kept = [Change(atom, (Moment(atom),), np.eye(len(values(atom)))) for atom in self.kept]
        places = {moment: place for place, moment in enumerate(self.read)}
        variables = []
        for atom, lag in self.read:
            size = len(values(atom))
            variables.append(Variable(_timed(atom, lag), values(atom), (), np.full(size, 1 / size)))
        for change in (*kept, *self.changes):
            places[Moment(change.atom, NEXT)] = len(variables)
            table = np.nan_to_num(change.table, nan=1 / change.table.shape[-1])
            parents = tuple(places[parent] for parent in change.parents)
            variables.append(
                Variable(_timed(change.atom, NEXT), values(change.atom), parents, table)
            )
        return Network(tuple(variables))


def _timed(atom: Atom, lag: int) -> Atom:
    suffix = {NEXT: "t", 0: "0"}.get(lag, f"lag{lag}")
    return Atom(f"{atom if atom.args else atom.name}_{suffix}")


class Dbn(Result):
    """The two-slice network of each action: its variables' parents, with tables or trees."""

    def __init__(self, program: Program, actions: Sequence[str], trees: bool, origin: Span) -> None:
        networks = [Tables(Slices(program, text)) for text in actions or _all(program, origin)]
        changing = [network for network in networks if network.changes]
        self._networks = networks if actions or not changing else changing
        self._trees = trees

    def parts(self) -> Iterator[Part]:
        for index, network in enumerate(self._networks):
            yield from [""] * bool(index)
            yield Styled(f"Action {network.slices.action}", "title")
            for place, change in enumerate(network.changes):
                yield ""
                listed = ", ".join(map(str, change.parents)) or "nothing"
                heading = f"{Moment(change.atom, NEXT)} depends on {listed}"
                if self._trees:
                    yield _reason(heading, network.trees[place], change, network.slices)
                else:
                    yield from (heading, _grid(network, change))
            yield ""
            if network.kept:
                yield f"Read but unchanged: {', '.join(map(str, network.kept))}"
            sizes = network.sizes()
            yield "Size: {rules} in rules, {trees} leaves in trees, {tables} rows in tables".format(
                **sizes
            )

    def to_json(self) -> dict[str, Any]:
        return {"actions": [self._json(network) for network in self._networks]}

    def _json(self, network: Tables) -> dict[str, Any]:
        variables = []
        for change, tree in zip(network.changes, network.trees, strict=True):
            entry: dict[str, Any] = {
                "variable": str(change.atom),
                "values": list(network.slices.values(change.atom)),
                "parents": list(map(str, change.parents)),
            }
            if self._trees:
                entry["tree"] = _tree_json(tree, change, network.slices)
            else:
                entry["table"] = [
                    {"given": list(k), "next": row} for k, row in network.rows(change)
                ]
            variables.append(entry)
        return {
            "action": network.slices.action,
            "variables": variables,
            "unchanged": list(map(str, network.kept)),
            "sizes": network.sizes(),
        }


def _all(program: Program, origin: Span) -> list[str]:
    """Every action, with every choice of objects."""
    if not program.actions:
        hint = "a DBN is made of action rules; belief rules go --to bif"
        raise fault("export", "there is no action to export", origin, hint)
    count = sum(len(program.objects) ** arity for arity in program.actions.values())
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


def _outcomes(change: Change, slices: Slices) -> list[str]:
    """The headings of a table's columns. A yes/no variable needs only the first."""
    own = Moment(change.atom, NEXT)
    if slices.program.signatures[change.atom.name].yes_no:
        return [f"P({own})"]
    return [f"P({own} = {_value(value)})" for value in slices.values(change.atom)]


def _grid(network: Tables, change: Change) -> Grid:
    outcomes = _outcomes(change, network.slices)
    rows: list[list[Cell]] = [
        [*map(_value, key), *row[: len(outcomes)]] for key, row in network.rows(change)
    ]
    return Grid((*map(str, change.parents), *outcomes), rows)


def _reason(text: str, tree: Tree, change: Change, slices: Slices) -> Reason:
    if not isinstance(tree, Fork):
        chances = list(zip(_outcomes(change, slices), tree, strict=False))
        told = (f"{name} = {number(p)}" for name, p in chances if p or len(chances) == 1)
        return Reason(f"{text}: {', '.join(told)}")
    parent = change.parents[tree.parent]
    values = slices.values(parent.atom)
    children = (
        _reason(f"{parent} = {' | '.join(_value(values[v]) for v in own)}", branch, change, slices)
        for own, branch in tree.branches
    )
    return Reason(text, children=tuple(children))


def _tree_json(tree: Tree, change: Change, slices: Slices) -> dict[str, Any]:
    if not isinstance(tree, Fork):
        return {"next": list(tree)}
    parent = change.parents[tree.parent]
    values = slices.values(parent.atom)
    branches = [
        {"values": [values[index] for index in own], **_tree_json(branch, change, slices)}
        for own, branch in tree.branches
    ]
    return {"test": str(parent), "branches": branches}
