"""Sequential Bayesian updating as an explanation: the prior, then each piece of evidence."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
from attrs import evolve

from ruledsl.arrays.digraph import distances
from ruledsl.arrays.keys import distinct
from ruledsl.arrays.types import Floats, Mask
from ruledsl.belief.bayes import faults
from ruledsl.belief.bayes.case import UNCERTAIN
from ruledsl.belief.bayes.credal import posterior_bounds
from ruledsl.belief.bayes.posteriors import CasePosteriors
from ruledsl.belief.explain import phrases
from ruledsl.display.parts import Reason, number
from ruledsl.syntax.tree import TOLERANCE

MAX_STEPS = 12  # pieces of evidence that are shown one at a time
MAX_RULES = 8  # rules of one CPT that are listed

Ends = tuple[float, float]


class BayesExplainer:
    """Explains the posterior of a variable that has been answered exactly.

    `context` gives the reasons for an instance's conditions on facts and definitions.
    """

    def __init__(
        self, posteriors: CasePosteriors, variable: int, context: Callable[[int], Sequence[Reason]]
    ) -> None:
        self.case, self.net, self.builder = posteriors.case, posteriors.case.net, posteriors.builder
        self.goal, self.context = variable, context
        nodes, self.batch = self.builder.network(variable)
        self.place = {node: place for place, node in enumerate(nodes.tolist())}
        held = sorted([*self.batch.known, *self.batch.findings])
        self.evidence = dict(
            zip(held, self.builder.evidence_variables(nodes[held]).tolist(), strict=True)
        )
        """The variable whose fact each place of the network holds."""
        variables = np.isin(self.builder.node, nodes).nonzero()[0]
        self.variables: list[int] = variables.tolist()
        instances = self.net.concluding.gather(variables)[1]
        read = distinct(self.net.variable_of(self.net.conditions.gather(instances)[1]))
        certain = (self.builder.code[read] != UNCERTAIN) & self.net.source[read] & (read > 0)
        self.fixed_conditions: list[int] = read[certain & ~np.isin(read, variables)].tolist()
        """The facts that decide which rules apply."""
        self._toward_goal = self._shortest_paths()
        self._shown: set[int] = set()

    def reasons(self, claim: str, satisfies: Mask) -> list[Reason]:
        """The prior and the updates of a claim. `satisfies` marks the codes that make it true."""
        nearness = {variable: rank for rank, variable in enumerate(self._toward_goal)}
        items = sorted(
            self.evidence,
            key=lambda i: (i in self.batch.findings, nearness.get(self.evidence[i], len(nearness))),
        )
        belief = self.belief([], satisfies)
        facts = [phrases.evidence(self.net, v).text for v in self.fixed_conditions[: faults.SHOWN]]
        under = faults.listed(facts, len(self.fixed_conditions))
        detail = f"by the rules that apply given {under}" if facts else ""
        found = [Reason(f"prior: {_text(belief)}", detail, children=self._prior())]
        for count, item in enumerate(items[:MAX_STEPS]):
            before, belief = belief, self.belief(items[: count + 1], satisfies)
            found.append(self._step(claim, item, items[:count], before, belief))
        if rest := items[MAX_STEPS:]:
            names = faults.listed([phrases.evidence(self.net, self.evidence[i]).text for i in rest])
            after = self.belief(items, satisfies)
            found.append(Reason(f"the rest: from {_text(belief)} to {_text(after)}", names))
        return found

    def _marginal(self, absorbed: Sequence[int], place: int) -> tuple[Floats, Floats]:
        known = {item: codes for item, codes in self.batch.known.items() if item in absorbed}
        findings = {item: root for item, root in self.batch.findings.items() if item in absorbed}
        batch = evolve(self.batch, known=known, findings=findings)
        bounds = posterior_bounds(batch, [place], self.net.program.limits.cells)
        return bounds.lower[place][:, 0], bounds.upper[place][:, 0]

    def belief(self, absorbed: Sequence[int], satisfies: Mask) -> Ends:
        lower, upper = self._marginal(absorbed, self.place[self.builder.node[self.goal]])
        least = max(lower @ satisfies, 1 - upper @ ~satisfies)
        return float(least), float(min(upper @ satisfies, 1 - lower @ ~satisfies))

    def _parents(self, variable: int) -> list[int]:
        instances = self.net.concluding[variable]
        tests = self.net.conditions.gather(instances[self.builder.kept[instances]])[1]
        read = distinct(self.net.variable_of(tests))
        parents: list[int] = read[self.builder.code[read] == UNCERTAIN].tolist()
        return [parent for parent in parents if self.builder.node[parent] in self.place]

    def _prior(self) -> tuple[Reason, ...]:
        """The goal's CPT and the prior marginals of its parents."""

        def parent(variable: int) -> Reason:
            if self.builder.roots[variable]:
                return phrases.evidence(self.net, variable, ": a fact")
            ends = list(
                zip(*self._marginal([], self.place[self.builder.node[variable]]), strict=True)
            )
            said = [
                f"{faults.saying(self.case, variable, code)}: {_text(own)}"
                for code, own in enumerate(ends[: 1 if len(ends) == 2 else None])
            ]
            return Reason(faults.listed(said), span=faults.place_of(self.net, variable))

        if self.builder.roots[self.goal]:
            return (parent(self.goal),)
        parents = phrases.abridged(self._parents(self.goal), parent, "parents")
        return (*self._table(self.goal), *parents)

    def _step(
        self, claim: str, item: int, absorbed: Sequence[int], before: Ends, after: Ends
    ) -> Reason:
        """One update, with its arithmetic and the rules on the path from the evidence."""
        source, findings = self.evidence[item], self.batch.findings
        if np.allclose(after, before, rtol=TOLERANCE, atol=0):
            return phrases.evidence(self.net, source, ": changes nothing so far", "quiet")
        reason = phrases.evidence(self.net, source, f": from {_text(before)} to {_text(after)}")
        route = [source]
        while self._toward_goal.get(route[-1], route[-1]) != route[-1]:
            route.append(self._toward_goal[route[-1]])
        notes = [self._path_text(route[::-1])] * (len(route) > 2)
        if item in findings:
            notes.append("by Jeffrey's rule")
        elif not self.batch.widths and findings.keys().isdisjoint(absorbed):
            marginal = float(self._marginal(absorbed, item)[0][self.batch.known[item][0]])
            likelihood, overall = number(after[0] * marginal / before[0]), number(marginal)
            notes.append(f"its chance is {likelihood} given {claim}, and {overall} overall")
            notes.append(f"{_text(before)} * {likelihood} / {overall} = {_text(after)}")
        fresh = [variable for variable in route if variable not in self._shown]
        tables = [rule for variable in fresh[: phrases.SHOWN] for rule in self._table(variable)]
        if further := len(fresh[phrases.SHOWN :]):
            tables.append(Reason(f"and the rules of {further:,} more variables", role="quiet"))
        return Reason(reason.text, "\n".join(notes), reason.span, tuple(tables))

    def _path_text(self, route: Sequence[int]) -> str:
        """Such as "along A -> B <- C"."""
        names = [faults.name(self.net, variable) for variable in route]
        arrows = ["->" if a in self._parents(b) else "<-" for a, b in pairwise(route)]
        links = [f"{arrow} {name}" for arrow, name in zip(arrows, names[1:], strict=True)]
        links = links if len(links) <= 8 else [*links[:4], "...", *links[-3:]]
        return " ".join(["along", names[0], *links])

    def _table(self, variable: int) -> list[Reason]:
        """The instances that fill a variable's CPT, or only their location if they are many."""
        self._shown.add(variable)
        net, code = self.net, self.builder.code[variable]
        instances = net.concluding[variable][self.builder.kept[net.concluding[variable]]]
        if len(instances) > MAX_RULES and code != UNCERTAIN:
            seen = self.case.propositions(np.array([variable]), code)
            matching = instances[net.conclusion[instances] == seen]
            instances = matching if 0 < len(matching) <= MAX_RULES else instances
        if len(instances) > MAX_RULES:
            text = f"the {len(instances):,} rules for {faults.name(net, variable)}, from here on"
            return [Reason(text, span=faults.place_of(net, variable))]
        return [phrases.instance(net, i, children=self.context(i)) for i in instances.tolist()]

    def _shortest_paths(self) -> dict[int, int]:
        """For each variable, nearest first, the next on a shortest undirected path to the goal."""
        neighbours: dict[int, list[int]] = defaultdict(list)
        for child in self.variables:
            for parent in self._parents(child):
                neighbours[child].append(parent)
                neighbours[parent].append(child)
        nearest_first = distances([self.goal], neighbours.__getitem__)
        rank = {variable: n for n, variable in enumerate(nearest_first)}
        return {v: min([v, *neighbours[v]], key=rank.__getitem__) for v in rank}


def _text(ends: Ends) -> str:
    return phrases.interval(*ends)
