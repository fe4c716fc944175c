"""Sequential Bayesian updating as an explanation: the prior, then each piece of evidence."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby, pairwise

import numpy as np
from attrs import evolve

from ruledsl.arrays.keys import distinct
from ruledsl.arrays.types import Floats
from ruledsl.belief.bayes.construction import faults
from ruledsl.belief.bayes.construction.case import UNCERTAIN
from ruledsl.belief.bayes.exact.credal import centre, posterior_bounds
from ruledsl.belief.bayes.exact.marginals import bucket_trees
from ruledsl.belief.bayes.exact.network import NetworkBatch
from ruledsl.belief.bayes.posteriors import CasePosteriors
from ruledsl.belief.explain import phrases
from ruledsl.belief.explain.combining import MAX_RULES, Claim, RuleContributions
from ruledsl.belief.explain.phrases import Ends, Premises
from ruledsl.belief.explain.trails import active_trails
from ruledsl.belief.ground.net import CAUSES
from ruledsl.display.parts import Reason, number
from ruledsl.syntax.tree import TOLERANCE

MAX_STEPS = 12  # pieces of evidence that are shown one at a time


class BayesExplainer:
    """Explains an exact posterior. Its methods raise TooWide if a step is past the limit.

    `context` gives the reasons for an instance's certain conditions.
    """

    def __init__(self, posteriors: CasePosteriors, claim: Claim, context: Premises) -> None:
        self.case, self.net, self.builder = posteriors.case, posteriors.case.net, posteriors.builder
        self.claim, self.context, self.lower = claim, context, posteriors.state.lower[:, 0]
        nodes, self.batch = self.builder.network(claim.variable)
        variables = np.isin(self.builder.node, nodes).nonzero()[0]
        places = nodes.searchsorted(self.builder.node[variables])
        self.place: dict[int, int] = dict(zip(variables.tolist(), places.tolist(), strict=True))
        self.evidence: dict[int, list[int]] = defaultdict(list)
        """The places in the network that hold each variable's fact."""
        self.owner = {place: variable for variable, place in self.place.items()}
        """The variable that each place stands for, or is a helper node of."""
        observed = sorted([*self.batch.known, *self.batch.findings])
        for place, source in zip(
            observed, self.builder.evidence_variables(nodes[observed]), strict=True
        ):
            self.evidence[int(source)].append(place)
            self.owner.setdefault(place, int(source))
        for child in reversed(range(len(nodes))):
            for parent in self.batch.parents[child] if child in self.owner else ():
                self.owner.setdefault(parent, self.owner[child])
        instances = self.net.concluding.gather(variables)[1]
        read = distinct(self.net.variable_of(self.net.conditions.gather(instances)[1]))
        certain = (self.builder.code[read] != UNCERTAIN) & self.net.source[read] & (read > 0)
        self._fixed_conditions: list[int] = read[certain & ~np.isin(read, variables)].tolist()
        """The facts that decide which rules apply."""
        self._shown = {claim.variable}

    def reasons(self) -> Iterator[Reason]:
        """The prior, then the evidence, with the piece that has the strongest trail next."""
        absorbed: list[int] = []
        left = dict.fromkeys(self.evidence)
        belief = self._belief(absorbed) if left else self.claim.belief
        if facts := phrases.facts(self.net, self._fixed_conditions):
            yield Reason(f"the rules that apply are those for {facts}")
        yield Reason(f"prior: {phrases.interval(*belief)}", children=self._prior(belief))
        while left and len(absorbed) < MAX_STEPS:
            source, route = self._next(absorbed, left)
            del left[source]
            before, belief = (
                belief,
                self._belief([*absorbed, source]) if left else self.claim.belief,
            )
            yield self._step(source, route, absorbed, before, belief)
            absorbed.append(source)
        if left:
            names = phrases.facts(self.net, list(left))
            yield Reason(f"the rest: {_change(belief, self.claim.belief)}", names)

    def _given(self, absorbed: Collection[int]) -> NetworkBatch:
        places = {place for source in absorbed for place in self.evidence[source]}
        known = {place: codes for place, codes in self.batch.known.items() if place in places}
        findings = {place: root for place, root in self.batch.findings.items() if place in places}
        return evolve(self.batch, known=known, findings=findings)

    def _marginals(self, batch: NetworkBatch, places: list[int]) -> dict[int, Floats]:
        """[end, value] for each of these places."""
        bounds = posterior_bounds(batch, places, self.net.program.limits.cells)
        return {p: np.array([bounds.lower[p][:, 0], bounds.upper[p][:, 0]]) for p in places}

    def _belief(self, absorbed: Collection[int]) -> Ends:
        place, satisfies = self.place[self.claim.variable], self.claim.satisfies
        lower, upper = self._marginals(self._given(absorbed), [place])[place]
        least = max(lower @ satisfies, 1 - upper @ ~satisfies)
        return float(least), float(min(upper @ satisfies, 1 - lower @ ~satisfies))

    def _parents(self, variable: int) -> list[int]:
        instances = self.net.concluding[variable]
        tests = self.net.conditions.gather(instances[self.builder.kept[instances]])[1]
        return [v for v in distinct(self.net.variable_of(tests)).tolist() if v in self.place]

    def _is_free(self, variable: int) -> bool:
        return variable in self.place and self.builder.code.item(variable) == UNCERTAIN

    def _prior(self, belief: Ends) -> tuple[Reason, ...]:
        """The goal's rules, with the prior marginals of their conditions."""
        net, goal, lower = self.net, self.claim.variable, self.lower.copy()
        if self.builder.roots[goal]:
            return (phrases.evidence(net, goal),)
        parents = list(filter(self._is_free, self._parents(goal)))
        places = [self.place[parent] for parent in parents]
        marginals = self._marginals(self._given(()), places) if places else {}
        for parent, (least, most) in zip(parents, marginals.values(), strict=True):
            propositions = self.case.value_propositions(np.array([parent]))[2]
            lower[propositions ^ 1], lower[propositions] = 1 - most, least
        if thresholds := self.case.compiled.thresholds:
            thresholds.add_up(lower[:, None], np.array(parents, np.intp), self.case.compiled.first)

        def premises(instance: int) -> list[Reason]:
            reasons = list(self.context(instance))
            for test in net.conditions[instance].tolist():
                if self._is_free(variable := net.indicators.variable.item(test >> 1)):
                    chance = phrases.interval(lower[test], 1 - lower[test ^ 1])
                    text = f"{net.program.show(net.literal(test))}: {chance} before the evidence"
                    reasons.append(Reason(text, span=faults.place_of(net, variable)))
            return reasons

        prior = self.claim._replace(belief=belief)
        return tuple(RuleContributions(self.case.compiled, lower, prior, premises).reasons())

    def _next(self, absorbed: Sequence[int], left: Collection[int]) -> tuple[int, list[int]]:
        """The next piece of evidence, and the variables from the goal to it. Soft ones go last."""
        hard = [source for source in left if self.evidence[source][0] in self.batch.known]
        ends = {place: source for source in hard or left for place in self.evidence[source]}
        batch = centre(self._given(absorbed))
        free = [place for variable, place in self.place.items() if self._is_free(variable)]
        marginals = {place: marginal[0] for place, marginal in self._marginals(batch, free).items()}
        start = self.place[self.claim.variable]
        for trail in active_trails(batch, start, [*batch.known, *batch.findings], marginals):
            if trail[-1] in ends:
                return ends[trail[-1]], [v for v, _ in groupby(map(self.owner.__getitem__, trail))]
        return next(iter(ends.values())), []

    def _step(
        self, source: int, route: Sequence[int], absorbed: Sequence[int], before: Ends, after: Ends
    ) -> Reason:
        """One update, with its arithmetic and the rules on the trail to the evidence."""
        if np.allclose(after, before, rtol=TOLERANCE, atol=0):
            return phrases.evidence(self.net, source, ": changes nothing so far", "quiet")
        reason = phrases.evidence(self.net, source, f": {_change(before, after)}")
        notes = list(self._trail_text(route))
        places, given = self.evidence[source], self._given(absorbed)
        if places[0] in self.batch.findings:
            notes.append("by Jeffrey's rule")
        elif self._is_split(source) and not self.batch.widths and before[0] > 0:
            ratio = number(after[0] / before[0])
            notes.append(f"it is {ratio} times as likely given {self.claim.text} as overall")
        elif not self.batch.widths and not given.findings and before[0] > 0:
            marginal = self._chance(given, places)
            likelihood, overall = number(after[0] * marginal / before[0]), number(marginal)
            notes.append(
                f"its chance is {likelihood} given {self.claim.text}, and {overall} overall"
            )
            notes.append(f"{number(before[0])} * {likelihood} / {overall} = {number(after[0])}")
        fresh = [variable for variable in reversed(route) if variable not in self._shown]
        rules = [rule for v in fresh[: phrases.SHOWN] for rule in self._rules(v, route)]
        if further := len(fresh[phrases.SHOWN :]):
            rules.append(Reason(f"and the rules of {further:,} more variables", role="quiet"))
        return Reason(reason.text, "\n".join(notes), reason.span, tuple(rules))

    def _is_split(self, source: int) -> bool:
        """Whether other parts of the network hold factors of this fact, as of an absent effect."""
        sources = self.builder.evidence_variables(np.arange(len(self.builder.nodes.size)))
        return int(np.count_nonzero(sources == source)) > len(self.evidence[source])

    def _chance(self, given: NetworkBatch, places: Sequence[int]) -> float:
        """The probability of the evidence at these places."""
        both = evolve(given, known={**given.known, **{p: self.batch.known[p] for p in places}})
        goal, limit = [self.place[self.claim.variable]], self.net.program.limits.cells
        after, before = (
            bucket_trees(batch, goal, limit)[0].marginals(batch).log_evidence.item()
            for batch in (both, given)
        )
        return float(np.exp(after - before))

    def _trail_text(self, route: Sequence[int]) -> Iterator[str]:
        """Such as "along A -> B <- C", and what it means where two arrows meet."""
        if len(route) <= 2:
            return
        names = [faults.name(self.net, variable) for variable in route]
        arrows = [
            "->" if a in self._parents(b) else "<-" if b in self._parents(a) else "--"
            for a, b in pairwise(route)
        ]
        links = [f"{arrow} {name}" for arrow, name in zip(arrows, names[1:], strict=True)]
        links = links if len(links) <= 8 else [*links[:4], "...", *links[-3:]]
        yield " ".join(["along", names[0], *links])
        if (turns := list(pairwise(arrows))).count(("->", "<-")) == 1:
            place = turns.index(("->", "<-")) + 1
            effect, rival = names[place : place + 2]
            yield f"explaining away: it bears on {rival}, which could also account for {effect}"

    def _rules(self, variable: int, route: Collection[int]) -> list[Reason]:
        """The instances that fill a variable's CPT. Of many, those that read the trail."""
        self._shown.add(variable)
        net, code = self.net, self.builder.code[variable]
        every = net.concluding[variable][self.builder.kept[net.concluding[variable]]]
        instances = every
        if len(instances) > MAX_RULES or net.way[variable] == CAUSES:
            self._shown.remove(variable)
            owners, tests = net.conditions.gather(instances)
            reading = distinct(owners[np.isin(net.variable_of(tests), list(route))])
            instances = instances[reading] if len(reading) else instances
        if len(instances) > MAX_RULES and code != UNCERTAIN:
            seen = self.case.propositions(np.array([variable]), code)
            instances = instances[net.conclusion[instances] == seen]
        if not 0 < len(instances) <= MAX_RULES:
            text = f"the {len(every):,} rules for {faults.name(net, variable)}, from here on"
            return [Reason(text, span=faults.place_of(net, variable))] * bool(len(every))
        return [phrases.instance(net, i, children=self.context(i)) for i in instances.tolist()]


def _change(before: Ends, after: Ends) -> str:
    return f"from {phrases.interval(*before)} to {phrases.interval(*after)}"
