"""Why a defined atom holds: a proof that never leans on itself."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from ruledsl.belief.explain.lookup import Lookup
from ruledsl.syntax.constants import TRUE
from ruledsl.syntax.tree import Atom, Definition, Literal, Substitution

EXAMINED = 20_000  # ways to prove an atom that one search may look at


class Way(NamedTuple):
    line: Definition
    binding: Substitution


class Proofs:
    def __init__(self, lookup: Lookup) -> None:
        self.lookup = lookup
        strata = lookup.program.strata
        self._stratum = {line.head.name: n for n, lines in enumerate(strata) for line in lines}
        self._proved: dict[Atom, Way] = {}

    def ways(self, atom: Atom) -> Iterator[Way]:
        """Every line and binding under which the body holds."""
        for line, given in self.lookup.defining(atom):
            found = self.lookup.matches(line.conditions, given, line.variables)
            yield from (Way(line, binding) for binding in found)

    def proof(self, goal: Atom) -> Way | None:
        """A way whose recursive conditions were proved before it; None if the search is too long.

        The search is by breadth, so that the proof is short.
        """
        waiting: dict[Atom, list[tuple[Atom, Way, set[Atom]]]] = defaultdict(list)
        queue, budget = deque([goal]), EXAMINED
        while queue and budget and goal not in self._proved:
            atom = queue.popleft()
            for way in islice(self.ways(atom), budget):
                budget -= 1
                needs = [need for need in self._recursive(way) if need not in self._proved]
                if not needs:
                    self._settle(atom, way, waiting)
                    break
                queue += (need for need in needs if need not in waiting and need != goal)
                unproved = set(needs)
                for need in needs:
                    waiting[need].append((atom, way, unproved))
        return self._proved.get(goal)

    def _recursive(self, way: Way) -> dict[Atom, None]:
        own = self._stratum[way.line.head.name]
        return dict.fromkeys(
            condition.atom.bind(way.binding)
            for condition in way.line.conditions
            if isinstance(condition, Literal)
            and condition.value == TRUE
            and self._stratum.get(condition.atom.name) == own
        )

    def _settle(
        self, atom: Atom, way: Way, waiting: dict[Atom, list[tuple[Atom, Way, set[Atom]]]]
    ) -> None:
        ready = [(atom, way)]
        for atom, way in ready:
            if atom not in self._proved:
                self._proved[atom] = way
                for head, own, unproved in waiting.get(atom, ()):
                    unproved.discard(atom)
                    ready += [(head, own)] * (not unproved)
