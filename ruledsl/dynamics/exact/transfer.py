"""Carrying a distribution over to a changed program."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from ruledsl.arrays.types import Ids
from ruledsl.dynamics.core.history import History
from ruledsl.dynamics.exact.diagrams import Diagrams
from ruledsl.dynamics.exact.factored import Factored
from ruledsl.dynamics.ground.model import Model
from ruledsl.program.model import Program
from ruledsl.syntax.tree import Atom


def carried_names(old: Model, program: Program) -> set[str]:
    """The fluent names that are the same kind of variable in the new program, or unknown to it."""

    def kind(known: Program, name: str) -> object:
        signature = known.signatures.get(name) or old.program.signatures[name]
        return signature.arity, signature.yes_no, name in known.defined

    names = old.fluent.difference(old.program.defined)
    return {name for name in names if kind(program, name) == kind(old.program, name)}


def transfer(factored: Factored, model: Model, replaced: Iterable[Atom]) -> Factored:
    """The `replaced` variables, and those that are new, start as the new model's facts say.

    Where the old rules kept no past of a variable, it equals the present.
    """
    old, source = factored.model, factored.compact
    names = sorted(carried_names(old, model.original) & model.program.signatures.keys())
    (known,) = old.atoms.named(names).nonzero()
    atoms = {number: old.atoms.atom(number) for number in known.tolist()}
    atoms = {k: a for k, a in atoms.items() if len(a.args) == old.program.signatures[a.name].arity}
    known, places = np.array(list(atoms), np.intp), model.atoms.of(list(atoms.values()))
    kept = ~np.isin(places, model.atoms.of(list(replaced)))
    known, places = known[kept], places[kept]

    history = source.history.map(old.vocabulary.padded)
    past = (np.where(old.remembered(k), s, history.now) for k, s in enumerate(history.past, 1))
    rows = np.stack([history.now, *past])[:, known]
    diagrams, number = Diagrams(model.program.limits), model.constants.ids(old.constants.values)
    copies = diagrams.adopt(source.diagrams, [*rows.ravel().tolist(), *source.evidence], number)
    pinned, first = len(diagrams.shares), Factored.first(model)
    start = np.array(diagrams.adopt(first.diagrams, first.history.now.tolist()), np.int32)

    def state(row: Ids) -> Ids:
        values = start.copy()
        values[places] = row
        return values

    now, *earlier = map(state, np.array(copies[: rows.size], np.int32).reshape(rows.shape))
    history = History(now, tuple(earlier))
    return Factored(model, diagrams, history, copies[rows.size :], source.age, pinned)
