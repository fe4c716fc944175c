"""Each variable's probabilities, as propositions or as facts."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from ruledsl.arrays.ragged import Grouping
from ruledsl.arrays.types import Floats, Ids
from ruledsl.dynamics.ground.model import Model
from ruledsl.dynamics.prediction import tidy
from ruledsl.dynamics.start import ABSENT
from ruledsl.syntax.constants import FALSE
from ruledsl.syntax.tree import Atom, Fact, Literal, Percept, Var

_UNSTATED = 100_000  # atoms that are told to belief rules as false, for one condition


class Marginals(NamedTuple):
    atom: Ids
    value: Ids
    probability: Floats

    @staticmethod
    def of(state: Ids, unsure: Ids, atom: Ids, value: Ids, probability: Floats) -> Marginals:
        """The state's values, but the given rows in place of those of the `unsure` atoms."""
        sure = np.delete(np.arange(len(state)), unsure)
        return Marginals(
            np.append(sure, atom),
            np.append(state[sure], value),
            np.append(np.ones(len(sure)), probability),
        )

    def stated(self, model: Model) -> Marginals:
        """Without what a state leaves unsaid."""
        kept = (self.value != model.vocabulary.blanks[self.atom]) & (self.probability > 0)
        kept &= ~model.atoms.named([ABSENT])[self.atom]
        return Marginals(*(column[kept] for column in self))

    def propositions(self, model: Model) -> dict[str, float]:
        rows = zip(*(column.tolist() for column in self.stated(model)), strict=True)
        found = dict.fromkeys(model.static_texts, 1.0)
        found.update((model.vocabulary.text(atom, value), tidy(p)) for atom, value, p in rows)
        return {text: found[text] for text in sorted(found)}

    def facts(self, model: Model) -> list[Fact]:
        """A fact for each fluent variable that has a value, or that is false and is of interest."""
        atom, value, probability = self.stated(model)
        facts = {}
        for number, rows in Grouping(atom, 0):
            pairs = zip(value[rows].tolist(), probability[rows].tolist(), strict=True)
            percepts = (Percept(tidy(p), (model.vocabulary.literal(number, v),)) for v, p in pairs)
            facts[model.atoms.atom(number)] = Fact(tuple(percepts))
        for unstated in _of_interest(model):
            if model.program.signatures[unstated.name].yes_no and unstated not in facts:
                facts[unstated] = Fact((Percept(1.0, (Literal(unstated, "=", FALSE),)),))
        return list(facts.values())


def _of_interest(model: Model) -> Iterator[Atom]:
    """The fluent variables that facts speak of, and the changing ones that belief rules read."""
    program = model.program
    given = (model.atoms.atom(atom) for atom in np.unique(model.start.atom).tolist())
    yield from (atom for atom in given if atom.name != ABSENT)
    changed = {effect.atom.name for rule in program.action_rules for effect in rule.effects}
    changed.update(item.name for item in program.items)
    objects = [model.constants.values[number] for number in model.objects.columns[0].tolist()]
    conditions = (c for rule in program.belief_rules for c in rule.conditions)
    for atom in dict.fromkeys(c.atom for c in conditions if isinstance(c, Literal)):
        if atom.name in changed:
            places = product(*(objects if isinstance(t, Var) else [t] for t in atom.args))
            yield from (Atom(atom.name, args) for args in islice(places, _UNSTATED))
