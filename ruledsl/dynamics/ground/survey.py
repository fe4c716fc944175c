"""What may hold in some states, as the matcher's relations, with the definitions grounded."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ruledsl.arrays.keys import group
from ruledsl.arrays.ragged import Grouping, joined
from ruledsl.arrays.types import EMPTY, Ids
from ruledsl.dynamics.core.conditions import Bodies
from ruledsl.dynamics.core.templates import Matches, Templates
from ruledsl.dynamics.core.vocabulary import Relations
from ruledsl.dynamics.ground.clauses import Clause, Head, closure
from ruledsl.dynamics.ground.model import Model, values_of
from ruledsl.dynamics.ground.net import Derivation, Gates
from ruledsl.match.constants import FALSE_ID, TRUE_ID
from ruledsl.match.definitions import Stratum
from ruledsl.match.relation import Relation
from ruledsl.match.worlds import Worlds
from ruledsl.syntax.constants import TRUE
from ruledsl.syntax.tree import Definition, Literal, Var


class Possible(NamedTuple):
    """Each value that an atom has in some state, and the atoms on which the states differ."""

    atom: Ids
    value: Ids
    unsure: Ids


class Layer:
    """A stratum of definitions, to derive outright or to ground."""

    def __init__(self, model: Model, lines: Sequence[Definition]) -> None:
        self._model, self.kind = model, lines[0].kind
        self.exact = Stratum(lines, model.program, model.constants)
        self.names = list(self.exact.arities)
        self.clauses: list[tuple[Clause, Sequence[Head]]] = []
        heads = []
        for line in lines:
            own = (term for term in line.head.args if isinstance(term, Var))
            variables = tuple(dict.fromkeys([*own, *line.variables]))
            value = line.variables[:1] if line.kind == "the" else ()
            clause = Clause(model, line.conditions, variables, line.span)
            self.clauses.append((clause, [(line.head.name, (*line.head.args, *value))]))
            heads.append(([Literal(line.head, "=", value[0] if value else TRUE)], variables))
        self._heads = Templates(heads, model.atoms)
        self._bodies = Templates(((c.residual, c.variables) for c, _ in self.clauses), model.atoms)

    def ground(self, relations: Relations) -> Gates:
        """Adds what may hold of the defined names to `relations`."""
        model = self._model
        recursive = not self.exact.reads.isdisjoint(self.names)
        if recursive:
            relations.update(closure(model, self.clauses, relations))
        worlds = Worlds(1, relations, model.objects)
        clauses = enumerate(clause for clause, _ in self.clauses)
        matches = Matches.of([(k, c.variables, c.match(worlds)) for k, c in clauses])
        _, _, atoms, values = self._heads.bind(matches)
        first, labels = group([atoms])
        if self.kind == "count":
            numbers = model.constants.ids(range(np.bincount(labels).max(initial=0) + 1))
            relations[values_of(self.names[0])] = Relation((numbers,))
        elif not recursive:
            rows, _ = group([atoms, values])
            relations.update(model.vocabulary.relations(atoms[rows], values[rows], self.names))
        bodies = Bodies(self._bodies, matches)
        groups = Grouping(labels, len(first))
        return Gates(self.kind, recursive, bodies, atoms[first], labels, groups, values)


class Surveyor:
    def __init__(self, model: Model) -> None:
        self._model = model
        self.layers = [Layer(model, lines) for lines in model.program.strata]
        truths = Relation((np.array([TRUE_ID, FALSE_ID], np.int32),))
        self._static = {**model.static, values_of(TRUE): truths}

    def survey(self, possible: Possible, names: set[str]) -> tuple[Relations, Derivation]:
        """The relations that reading these names needs, and how to derive them in each state."""
        model, vocabulary = self._model, self._model.vocabulary
        names = names | model.matcher.reads(names)
        rows = (possible.value != vocabulary.blanks[possible.atom]).nonzero()[0]
        fluent = vocabulary.relations(possible.atom[rows], possible.value[rows], names)
        relations = self._static | fluent
        worlds = Worlds(1, relations, model.objects)
        layers = [layer for layer in self.layers if not names.isdisjoint(layer.names)]
        kinds = np.unique(model.atoms.kinds[possible.unsure]) if layers else EMPTY
        unsure = {model.atoms.names[kind] for kind in kinds.tolist()}
        settled, gates = [], []
        for layer in layers:
            if not unsure.isdisjoint(layer.exact.reads):
                gates.append(layer.ground(relations))
                unsure.update(layer.names)
                continue
            relations.update(layer.exact.derive(worlds))
            for name in filter(model.fluent.__contains__, layer.names):
                settled.append(vocabulary.rows(name, relations[name]))
                if layer.kind == "count":
                    numbers = np.union1d(settled[-1][1], model.constants.ids([0]))
                    relations[values_of(name)] = Relation((numbers,))
        atoms, values = (joined(part[column] for part in settled) for column in (0, 1))
        return relations, Derivation(atoms, values, gates)
