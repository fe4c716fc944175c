"""Memoised grounding, for many predictions in a small world that differ only in their facts.

A circuit is right in every state whose values it was grounded for. So each is grounded for all the
values seen so far, and is grounded again only when a state has a new one.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from ruledsl.arrays.types import Ids
from ruledsl.diagnostics import LimitError
from ruledsl.dynamics.circuit import ConditionCircuit, StepCircuit
from ruledsl.dynamics.grounding import ActionGrounder, Possibilities, PossibleValues
from ruledsl.dynamics.model import ActionModel
from ruledsl.program.model import Program
from ruledsl.syntax.tree import AGGREGATES, Atom, Query

_MOST_SYMBOLS = 4096  # atoms and constants, past which compiling is a small part of a prediction
_MOST_VALUES = 256  # that one circuit is grounded for
_MOST_UNCERTAIN = 12  # atoms; with more, idle instances could spoil the diagrams' variable order
_MOST_LITERALS = 2048  # of a circuit that is worth keeping
_MOST_CIRCUITS = 2048

Circuit = TypeVar("Circuit", StepCircuit, ConditionCircuit)
Assignments = frozenset[tuple[int, int]]
"""Atoms, each with a value other than its default."""


class MemoisedGrounder(ActionGrounder):
    """It changes in place, so only one prediction at a time may use it."""

    def __init__(self, model: ActionModel) -> None:
        super().__init__(model)
        self._circuits: dict[Atom | Query, tuple[Assignments, Any] | None] = {}
        """None marks a circuit that grew too large."""
        self._seen: Assignments = frozenset()
        self._memoising = False

    @property
    def small(self) -> bool:
        return len(self.model.atoms) + len(self.model.constants) <= _MOST_SYMBOLS

    def set_facts(self, program: Program) -> None:
        """Moves on to another program that the model `fits`."""
        background = self.model.background
        self.model.set_facts(program)
        if not (same := self.model.background == background):
            self._circuits.clear()
            vars(self).pop("domains", None)
        # The possible values of a sum multiply with those of its terms.
        summing = any(kind in AGGREGATES and kind != "count" for kind in program.defined.values())
        self._memoising = same and not summing

    def ground_action(self, action: Atom, possible: Possibilities) -> StepCircuit:
        return self._memoised(super().ground_action, action, possible)

    def ground_query(self, query: Query, possible: Possibilities) -> ConditionCircuit:
        return self._memoised(super().ground_query, query, possible)

    def _memoised(
        self,
        ground: Callable[[Any, Possibilities], Circuit],
        key: Atom | Query,
        possible: Possibilities,
    ) -> Circuit:
        entry = self._circuits.get(key, (frozenset(), None))
        if not self._memoising or not entry or (values := self._assignments(possible)) is None:
            return ground(key, possible)
        circuit: Circuit | None = entry[1]
        if circuit and values <= entry[0]:
            return circuit
        if len(self._circuits) >= _MOST_CIRCUITS:
            self._circuits.clear()
        seen = self._seen | values
        self._seen = seen = seen if len(seen) <= _MOST_VALUES else values
        atom, value = np.array(sorted(seen), np.int32).reshape(-1, 2).T
        self._circuits[key] = None
        with suppress(LimitError):
            circuit = ground(key, lambda _: PossibleValues(atom, value, self._fluents))
            if circuit.size <= _MOST_LITERALS:
                self._circuits[key] = seen, circuit
                return circuit
        return ground(key, possible)

    def _assignments(self, possible: Possibilities) -> Assignments | None:
        """What may hold at any lag, unless that is too much or too uncertain."""
        pairs: list[tuple[int, int]] = []
        for atom, value, uncertain in map(possible, range(len(self.model.rules.lags))):
            stated = value != self.model.symbols.defaults[atom]
            pairs += zip(atom[stated].tolist(), value[stated].tolist(), strict=True)
            if len(uncertain) > _MOST_UNCERTAIN or len(pairs) > _MOST_VALUES:
                return None
        return frozenset(pairs)

    @cached_property
    def _fluents(self) -> Ids:
        """An atom of each fluent name, which marks that name as uncertain."""
        return self.model.atoms.of([Atom(name) for name in sorted(self.model.fluent)])
