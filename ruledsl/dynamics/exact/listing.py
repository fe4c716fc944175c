"""Whole states as text. Isomorphic states, which differ by a renaming of unnamed objects, merge."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np

from ruledsl.arrays.canonical import CanonicalForms, Hyperedge, TooSymmetric
from ruledsl.arrays.types import Ids
from ruledsl.diagnostics import NOWHERE
from ruledsl.dynamics.exact.factored import JointTable
from ruledsl.dynamics.initial import ABSENT
from ruledsl.dynamics.model import ActionModel
from ruledsl.dynamics.prediction import rounded
from ruledsl.match.constants import FALSE_ID
from ruledsl.syntax.tree import Atom, Literal, Term, Var

Pairs = tuple[tuple[int, int], ...]
"""Atoms with their values."""
Weighted = list[tuple[float, Pairs]]


class StateLister:
    def __init__(self, model: ActionModel, touched: Ids) -> None:
        """`touched` are the atoms that some step may have changed."""
        self._model, self._limits = model, model.program.limits
        start, values = model.start, model.constants.values
        self._unnamed = {values[number]: number for number in model.unnamed.tolist()}
        self._literal = cache(model.symbols.literal)
        self._edge, self._text = cache(self._find_edge), cache(self._find_text)
        percepts = (f for f in model.program.facts if any(p.variables for p in f.alternatives))
        self._origin = next((fact.span for fact in percepts), NOWHERE)
        self._forms = CanonicalForms(self._limits.symmetry)

        # An atom is shown as false if it may have become so, or if a percept says that it is.
        denied = start.atom[start.value == FALSE_ID].tolist() if self._unnamed else []
        self._shown = np.zeros(len(model.atoms), np.bool_)
        self._shown[np.intersect1d(start.atom[start.value != FALSE_ID], touched)] = True
        self._shown[[atom for atom in denied if self._edge(atom, FALSE_ID)[1]]] = True
        self._defaults = model.symbols.defaults

        taken = {*model.program.objects, *model.program.signatures, *self._unnamed}
        taken.update(value for known in model.program.signatures.values() for value in known.values)
        short = {name: str(name)[1:] for name in self._unnamed}
        self._variables: dict[Term, Var] = {
            name: Var(str(name) if text in taken else text) for name, text in short.items()
        }

    def states(self, state: Ids, groups: Sequence[JointTable]) -> list[tuple[float, str]]:
        """The most probable first. `state` has the values of the atoms that are in no group."""
        (sure,) = (state >= 0).nonzero()
        sure = sure[(state[sure] != self._defaults[sure]) | self._shown[sure]]
        partial: Weighted = [(1.0, self._pairs(sure, state[sure]))]
        renamable = [group for group in groups if self._has_unnamed(group)]
        for place, group in enumerate(renamable):
            partial = self._merged(self._product(partial, group), renamable[place + 1 :])
        for group in groups:
            if not self._has_unnamed(group):
                partial = self._product(partial, group)
        texts = ((rounded(probability), self._state_text(pairs)) for probability, pairs in partial)
        return sorted(texts, key=lambda entry: (-round(entry[0], 12), entry[1]))

    def _pairs(self, atoms: Ids, values: Ids) -> Pairs:
        shown = (values != self._defaults[atoms]) | (self._shown[atoms] & (values == FALSE_ID))
        return tuple(zip(atoms[shown].tolist(), values[shown].tolist(), strict=True))

    def _product(self, partial: Weighted, group: JointTable) -> Weighted:
        if len(partial) * len(group.probabilities) > self._limits.states:
            what = f"there are at least {len(partial) * len(group.probabilities):,} states to list"
            advice = "leave out --states, or estimate with --samples 10000"
            raise self._limits.refusal("states", what, group.origin, advice)
        rows = [self._pairs(group.atoms, values) for values in group.values]
        options = list(zip(group.probabilities.tolist(), rows, strict=True))
        return [(p * q, pairs + more) for p, pairs in partial for q, more in options]

    def _has_unnamed(self, group: JointTable) -> bool:
        """Whether the group mentions unnamed objects."""
        if not self._unnamed:
            return False
        mentioned = any(self._edge(atom, FALSE_ID)[1] for atom in group.atoms.tolist())
        return mentioned or bool(np.isin(group.values, self._model.unnamed).any())

    def _merged(self, partial: Weighted, pending: Sequence[JointTable]) -> Weighted:
        """Merges isomorphic partial states, by renamings that also preserve the `pending` groups.

        Merging before those are multiplied in keeps the list short.
        """
        coming = [
            edge for place, group in enumerate(pending) for edge in self._group_edges(group, place)
        ]
        merged: dict[int, tuple[float, Pairs]] = {}
        for probability, pairs in partial:
            edges = (
                self._edge(atom, value) for atom, value in pairs if value != self._defaults[atom]
            )
            form = self._form([*edges, *coming])
            total, example = merged.get(form, (0.0, pairs))
            merged[form] = total + probability, example
        return list(merged.values())

    def _form(self, edges: Iterable[Hyperedge]) -> int:
        try:
            return self._forms.form(edges)
        except TooSymmetric:
            what = "too many renamings of these unnamed objects are needed to tell states apart"
            advice = "name some of the objects"
            raise self._limits.refusal("symmetry", what, self._origin, advice) from None

    def _group_edges(self, group: JointTable, place: int) -> Iterable[Hyperedge]:
        """A pending group as edges on an extra vertex. Objects that are its values stay fixed."""
        number, shape = self._forms.number, (group.values.tobytes(), group.probabilities.tobytes())
        for column, atom in enumerate(group.atoms.tolist()):
            label, objects = self._edge(atom, FALSE_ID)
            yield number((shape, column, label)), (*objects, -1 - place)
        for one in np.intersect1d(group.values, self._model.unnamed).tolist():
            yield number(("fixed", one)), (one,)

    def _find_edge(self, atom: int, value: int) -> Hyperedge:
        literal = self._literal(atom, value)
        named = tuple(None if term in self._unnamed else term for term in literal.terms)
        objects = tuple(self._unnamed[term] for term in literal.terms if term in self._unnamed)
        return self._forms.number((literal.atom.name, named)), objects

    def _find_text(self, atom: int, value: int) -> str:
        literal = self._literal(atom, value)
        *args, given = (self._variables.get(term, term) for term in literal.terms)
        return self._model.program.show(Literal(Atom(literal.atom.name, tuple(args)), "=", given))

    def _state_text(self, pairs: Pairs) -> str:
        opening = ""
        if self._unnamed:
            gone = (pair for pair in pairs if self._literal(*pair).atom.name == ABSENT)
            absent = {one for pair in gone for one in self._edge(*pair)[1]}
            pairs = tuple(pair for pair in pairs if absent.isdisjoint(self._edge(*pair)[1]))
            present = {one for pair in pairs for one in self._edge(*pair)[1]}
            names = [self._variables[n].name for n, one in self._unnamed.items() if one in present]
            opening = f"exists {' '.join(names)}. " if names else ""
        texts = [*self._model.static_texts, *[self._text(*pair) for pair in pairs]]
        return opening + " & ".join(sorted(texts, key=lambda text: text.lstrip("~")))
