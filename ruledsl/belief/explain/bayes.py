"""Sequential Bayesian updating as an explanation: the prior, then each piece of evidence."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from ruledsl.arrays.digraph import distances
from ruledsl.arrays.keys import distinct
from ruledsl.arrays.types import Mask
from ruledsl.belief.bayes import faults
from ruledsl.belief.bayes.marginals import (
    NetworkEvidence,
    SoftFinding,
    posterior_marginals,
)
from ruledsl.belief.bayes.part_network import PartNetwork
from ruledsl.belief.bayes.parts import Parts, Shapes
from ruledsl.belief.explain import phrases
from ruledsl.belief.ml.compiled import CompiledNet
from ruledsl.display.parts import Reason, number
from ruledsl.syntax.tree import TOLERANCE

MAX_STEPS = 12  # pieces of evidence that are shown one at a time
MAX_RULES = 8  # rules of one CPT that are listed

Observation = int | SoftFinding
"""Hard evidence, as the observed node's place in the network, or soft evidence."""


class BayesExplainer:
    """Explains one variable's posterior.

    `context` gives the reasons for an instance's conditions on facts and definitions.
    """

    def __init__(
        self, compiled: CompiledNet, variable: int, context: Callable[[int], Sequence[Reason]]
    ) -> None:
        net = compiled.net
        self.net, self.context = net, context
        self.parts = parts = Parts.of(compiled, {})
        self.model = PartNetwork(Shapes(parts), parts.members[parts.label.item(variable)][None, :])
        self.evidence, self.goal = self.model.evidence, self.model.place[variable]
        self.variables = list(self.model.place)
        """The net's variable at each place in the Bayesian network."""
        instances = net.concluding.gather(np.array(self.variables))[1]
        read = distinct(net.variable_of(net.conditions.gather(instances)[1]))
        self.fixed_conditions: list[int] = read[parts.fixed[read] & (read > 0)].tolist()
        """The variables, known for certain, that decide which rules apply."""
        self._toward_goal = self._shortest_paths()
        self._shown: set[int] = set()

    def posterior(self) -> list[float]:
        variable = self.variables[self.goal]
        return list(self.model.posteriors([variable], np.arange(1))[1][variable][0])

    def reasons(self, claim: str, satisfies: Mask) -> list[Reason]:
        """The prior and the updates of a claim. `satisfies` marks the values that make it true."""
        nearness = {place: rank for rank, place in enumerate(self._toward_goal)}
        priorless = {self.model.place[variable] for variable in self.model.priorless}
        items: list[Observation] = [*self.evidence.known, *self.evidence.findings]
        absorbed = [item for item in items if priorless.intersection(_places(item))]
        items = [item for item in items if not priorless.intersection(_places(item))]
        items.sort(
            key=lambda i: (isinstance(i, SoftFinding), nearness.get(_places(i)[0], len(nearness)))
        )

        belief = self._belief(absorbed, satisfies)
        facts = [phrases.evidence(self.net, v).text for v in self.fixed_conditions[: faults.SHOWN]]
        under = faults.listed(facts, len(self.fixed_conditions))
        detail = f"by the rules that apply given {under}" if facts else ""
        found = [Reason(f"prior: {number(belief)}", detail, children=self._prior(absorbed))]
        for item in items[:MAX_STEPS]:
            before, belief = belief, self._belief([*absorbed, item], satisfies)
            found.append(self._step(claim, item, absorbed, before, belief))
            absorbed.append(item)
        if rest := items[MAX_STEPS:]:
            names = faults.listed([phrases.evidence(self.net, self._source(i)).text for i in rest])
            after = self._belief([*absorbed, *rest], satisfies)
            found.append(Reason(f"the rest: from {number(belief)} to {number(after)}", names))
        return found

    def _source(self, item: Observation) -> int:
        return self.variables[_places(item)[0]]

    def _marginal(self, absorbed: Sequence[Observation], place: int) -> np.ndarray:
        known = {item: self.evidence.known[item] for item in absorbed if isinstance(item, int)}
        evidence = NetworkEvidence(
            1, known, [item for item in absorbed if isinstance(item, SoftFinding)]
        )
        limit = self.net.program.limits.cells
        return np.asarray(
            posterior_marginals(self.model.network, evidence, [place], limit).of[place][0]
        )

    def _belief(self, absorbed: Sequence[Observation], satisfies: Mask) -> float:
        marginal = self._marginal(absorbed, self.goal)
        return float(marginal @ satisfies[: len(marginal)])

    def _prior(self, absorbed: Sequence[Observation]) -> tuple[Reason, ...]:
        """The goal's CPT and the prior marginals of its parents."""

        def parent(place: int) -> Reason:
            variable = self.variables[place]
            if variable in self.model.priorless:
                return phrases.evidence(self.net, variable, ": a fact")
            marginal = self._marginal(absorbed, place)
            named = 1 if len(marginal) == 2 else len(marginal)
            said = [
                f"{faults.saying(self.net, variable, c)}: {number(marginal[c])}"
                for c in range(named)
            ]
            return Reason(faults.listed(said), span=faults.place_of(self.net, variable))

        parents = self.model.network.variables[self.goal].parents
        return (*self._table(self.goal), *phrases.abridged(parents, parent, "parents"))

    def _step(
        self,
        claim: str,
        item: Observation,
        absorbed: Sequence[Observation],
        before: float,
        after: float,
    ) -> Reason:
        """One update, with its arithmetic and the rules on the path from the evidence."""
        source = self._source(item)
        if abs(after - before) <= TOLERANCE * before:
            return phrases.evidence(self.net, source, ": changes nothing so far", "quiet")
        reason = phrases.evidence(self.net, source, f": from {number(before)} to {number(after)}")
        route = [_places(item)[0]]
        while self._toward_goal.get(route[-1], route[-1]) != route[-1]:
            route.append(self._toward_goal[route[-1]])
        notes = [self._path_text(route[::-1])] * (len(route) > 2)
        if isinstance(item, SoftFinding):
            notes.append("by Jeffrey's rule")
        elif not any(isinstance(earlier, SoftFinding) for earlier in absorbed):
            marginal = float(self._marginal(absorbed, item)[self.evidence.known[item][0]])
            likelihood, overall = number(after * marginal / before), number(marginal)
            notes.append(f"its chance is {likelihood} given {claim}, and {overall} overall")
            notes.append(f"{number(before)} * {likelihood} / {overall} = {number(after)}")
        fresh = [place for place in route if place not in self._shown]
        tables = [rule for place in fresh[: phrases.SHOWN] for rule in self._table(place)]
        if further := len(fresh[phrases.SHOWN :]):
            tables.append(Reason(f"and the rules of {further:,} more variables", role="quiet"))
        return Reason(reason.text, "\n".join(notes), reason.span, tuple(tables))

    def _path_text(self, route: Sequence[int]) -> str:
        """Such as "along A -> B <- C". Places are in topological order, which gives the arrows."""
        names = [faults.name(self.net, self.variables[place]) for place in route]
        arrows = ["->" if a < b else "<-" for a, b in pairwise(route)]
        links = [f"{arrow} {name}" for arrow, name in zip(arrows, names[1:], strict=True)]
        links = links if len(links) <= 8 else [*links[:4], "...", *links[-3:]]
        return " ".join(["along", names[0], *links])

    def _table(self, place: int) -> list[Reason]:
        """The instances that fill a variable's CPT, or only their location if they are many."""
        self._shown.add(place)
        net, variable = self.net, self.variables[place]
        instances = net.concluding[variable][net.live[net.concluding[variable]]]
        if len(instances) > MAX_RULES and place in self.evidence.known:
            seen = net.propositions(variable)[self.evidence.known[place][0]]
            matching = instances[net.conclusion[instances] == seen]
            instances = matching if 0 < len(matching) <= MAX_RULES else instances
        if len(instances) > MAX_RULES:
            text = f"the {len(instances):,} rules for {faults.name(net, variable)}, from here on"
            return [Reason(text, span=faults.place_of(net, variable))]
        return [phrases.instance(net, i, children=self.context(i)) for i in instances.tolist()]

    def _shortest_paths(self) -> dict[int, int]:
        """For each place, nearest first, the next one on a shortest undirected path to the goal."""
        neighbours = [list(variable.parents) for variable in self.model.network.variables]
        for child, variable in enumerate(self.model.network.variables):
            for parent in variable.parents:
                neighbours[parent].append(child)
        nearest_first = distances([self.goal], neighbours.__getitem__)
        rank = {place: n for n, place in enumerate(nearest_first)}
        return {place: min([place, *neighbours[place]], key=rank.__getitem__) for place in rank}


def _places(item: Observation) -> tuple[int, ...]:
    return item.variables if isinstance(item, SoftFinding) else (item,)
