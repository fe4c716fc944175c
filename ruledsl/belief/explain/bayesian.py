"""How Bayes' rule gave a probability: the prior, and what each piece of evidence did to it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from ruledsl.arrays.keys import distinct
from ruledsl.belief.bayes import bayes, faults
from ruledsl.belief.bayes.bayes import Evidence, Finding
from ruledsl.belief.bayes.job import fixed_in
from ruledsl.belief.bayes.model import Model
from ruledsl.belief.bayes.network import Flags
from ruledsl.belief.bayes.parts import Parts
from ruledsl.belief.bayes.shapes import Shapes
from ruledsl.belief.explain import phrases
from ruledsl.belief.ground.net import Net
from ruledsl.display.parts import Reason, number
from ruledsl.syntax.tree import TOLERANCE

STEPS = 12  # pieces of evidence that are taken in one at a time
RULES = 8  # of one table that are spelt out

Item = int | Finding
"""A certain source's place in the network, or an uncertain fact."""


class Updating:
    """`context` gives the reasons for an instance's conditions on facts and definitions."""

    def __init__(self, net: Net, variable: int, context: Callable[[int], Sequence[Reason]]) -> None:
        self.net, self.context = net, context
        self.parts = parts = Parts(net, fixed_in(net, {}))
        self.model = Model(Shapes(parts), parts.members[parts.label.item(variable)][None, :])
        self.evidence, self.goal = self.model.evidence, self.model.place[variable]
        self.variables = list(self.model.place)
        """By place in the network."""
        instances = net.concluding.gather(np.array(self.variables))[1]
        read = distinct(net.variable_of(net.conditions.gather(instances)[1]))
        self.circumstances: list[int] = read[parts.fixed[read] & (read > 0)].tolist()
        """The certain variables that choose the rules in force."""
        self._toward_goal = self._routes()
        self._shown: set[int] = set()

    def posterior(self) -> list[float]:
        variable = self.variables[self.goal]
        return list(self.model.posteriors([variable], np.arange(1))[1][variable][0])

    def reasons(self, claim: str, passing: Flags) -> list[Reason]:
        """For the claim that holds of the `passing` values."""
        nearness = {place: rank for rank, place in enumerate(self._toward_goal)}
        priorless = {self.model.place[variable] for variable in self.model.priorless}
        items: list[Item] = [*self.evidence.known, *self.evidence.findings]
        taken = [item for item in items if priorless.intersection(_places(item))]
        items = [item for item in items if not priorless.intersection(_places(item))]
        items.sort(
            key=lambda i: (isinstance(i, Finding), nearness.get(_places(i)[0], len(nearness)))
        )

        belief = self._belief(taken, passing)
        facts = [phrases.evidence(self.net, v).text for v in self.circumstances[: faults.SHOWN]]
        under = faults.listed(facts, len(self.circumstances))
        detail = f"by the rules that apply given {under}" if facts else ""
        found = [Reason(f"prior: {number(belief)}", detail, children=self._prior(taken))]
        for item in items[:STEPS]:
            before, belief = belief, self._belief([*taken, item], passing)
            found.append(self._step(claim, item, taken, before, belief))
            taken.append(item)
        if rest := items[STEPS:]:
            names = faults.listed([phrases.evidence(self.net, self._source(i)).text for i in rest])
            after = self._belief([*taken, *rest], passing)
            found.append(Reason(f"the rest: from {number(belief)} to {number(after)}", names))
        return found

    def _source(self, item: Item) -> int:
        return self.variables[_places(item)[0]]

    def _marginal(self, taken: Sequence[Item], place: int) -> np.ndarray:
        known = {item: self.evidence.known[item] for item in taken if isinstance(item, int)}
        evidence = Evidence(1, known, [item for item in taken if isinstance(item, Finding)])
        limit = self.net.program.limits.cells
        return np.asarray(bayes.update(self.model.network, evidence, [place], limit).of[place][0])

    def _belief(self, taken: Sequence[Item], passing: Flags) -> float:
        marginal = self._marginal(taken, self.goal)
        return float(marginal @ passing[: len(marginal)])

    def _prior(self, taken: Sequence[Item]) -> tuple[Reason, ...]:
        def parent(place: int) -> Reason:
            variable = self.variables[place]
            if variable in self.model.priorless:
                return phrases.evidence(self.net, variable, ": a fact")
            marginal = self._marginal(taken, place)
            named = 1 if len(marginal) == 2 else len(marginal)
            said = [
                f"{faults.saying(self.net, variable, c)}: {number(marginal[c])}"
                for c in range(named)
            ]
            return Reason(faults.listed(said), span=faults.place_of(self.net, variable))

        parents = self.model.network.variables[self.goal].parents
        return (*self._table(self.goal), *phrases.some(parents, parent, "parents"))

    def _step(
        self, claim: str, item: Item, taken: Sequence[Item], before: float, after: float
    ) -> Reason:
        source = self._source(item)
        if abs(after - before) <= TOLERANCE * before:
            return phrases.evidence(self.net, source, ": changes nothing so far", "quiet")
        reason = phrases.evidence(self.net, source, f": from {number(before)} to {number(after)}")
        route = [_places(item)[0]]
        while self._toward_goal.get(route[-1], route[-1]) != route[-1]:
            route.append(self._toward_goal[route[-1]])
        notes = [self._along(route[::-1])] * (len(route) > 2)
        if isinstance(item, Finding):
            notes.append("by Jeffrey's rule")
        elif not any(isinstance(earlier, Finding) for earlier in taken):
            anyway = float(self._marginal(taken, item)[self.evidence.known[item][0]])
            if_so, anyhow = number(after * anyway / before), number(anyway)
            notes.append(f"its chance is {if_so} given {claim}, and {anyhow} overall")
            notes.append(f"{number(before)} * {if_so} / {anyhow} = {number(after)}")
        fresh = [place for place in route if place not in self._shown]
        tables = [rule for place in fresh[: phrases.SHOWN] for rule in self._table(place)]
        if further := len(fresh[phrases.SHOWN :]):
            tables.append(Reason(f"and the rules of {further:,} more variables", role="quiet"))
        return Reason(reason.text, "\n".join(notes), reason.span, tuple(tables))

    def _along(self, route: Sequence[int]) -> str:
        """Such as "along A -> B <- C". Parents come before their children."""
        names = [faults.name(self.net, self.variables[place]) for place in route]
        arrows = ["->" if a < b else "<-" for a, b in pairwise(route)]
        links = [f"{arrow} {name}" for arrow, name in zip(arrows, names[1:], strict=True)]
        links = links if len(links) <= 8 else [*links[:4], "...", *links[-3:]]
        return " ".join(["along", names[0], *links])

    def _table(self, place: int) -> list[Reason]:
        """The instances that fill a variable's table. A long table is only pointed at."""
        self._shown.add(place)
        net, variable = self.net, self.variables[place]
        own = net.concluding[variable][net.live[net.concluding[variable]]]
        if len(own) > RULES and place in self.evidence.known:
            seen = net.propositions(variable)[self.evidence.known[place][0]]
            telling = own[net.conclusion[own] == seen]
            own = telling if 0 < len(telling) <= RULES else own
        if len(own) > RULES:
            text = f"the {len(own):,} rules for {faults.name(net, variable)}, from here on"
            return [Reason(text, span=faults.place_of(net, variable))]
        return [phrases.instance(net, i, children=self.context(i)) for i in own.tolist()]

    def _routes(self) -> dict[int, int]:
        """For each place, nearest first, its neighbour on a shortest way to the goal."""
        neighbours = [list(variable.parents) for variable in self.model.network.variables]
        for child, variable in enumerate(self.model.network.variables):
            for parent in variable.parents:
                neighbours[parent].append(child)
        toward, queue = {self.goal: self.goal}, [self.goal]
        for place in queue:
            fresh = [other for other in neighbours[place] if other not in toward]
            toward.update(dict.fromkeys(fresh, place))
            queue += fresh
        return toward


def _places(item: Item) -> tuple[int, ...]:
    return item.variables if isinstance(item, Finding) else (item,)
