"""Effects that are not independent get a rule of exclusive outcomes, which overrides their own."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import combinations, permutations

import numpy as np

from ruledsl.arrays.digraph import strong_components
from ruledsl.arrays.keys import group
from ruledsl.learning.traces.bits import some
from ruledsl.learning.traces.candidates.terms import Free, Holds, Rule, closed
from ruledsl.learning.traces.clauses.findings import Clause, Findings, Sites, frees_of
from ruledsl.learning.traces.clauses.joining import Lane, cells, joint
from ruledsl.learning.traces.statistics import dependent_states

_TESTED_ROWS = 30_000

_Pair = frozenset[Rule]


def uncertain_clauses(sites: Sites, findings: Findings, sure: Sequence[Rule]) -> list[Clause]:
    """What is found to be dependent under any action is so under each one too."""
    places = dict.fromkeys((rule.action, frees_of(rule.head)) for rule in findings)
    linked: set[_Pair] = set()
    clauses: list[Clause] = []
    replaced: set[Rule] = set()
    for action, frees in sorted(places, key=lambda place: place[0] is not None):
        site = _Site(sites, findings, sure, action, frees)
        linked |= site.dependent_pairs(len(places))
        for lanes in site.components(linked):
            own, superseded = site.join(lanes, linked)
            clauses += own
            replaced |= superseded
    return [Clause.of(rule, p) for rule, p in findings.items() if rule not in replaced] + clauses


class _Site:
    """The effects of one action that have the same free terms, side by side."""

    def __init__(
        self,
        sites: Sites,
        findings: Findings,
        sure: Sequence[Rule],
        action: str | None,
        frees: tuple[Free, ...],
    ) -> None:
        self.sites, self.log, self.findings, self.action = sites, sites.log, findings, action
        own = (r for r in findings if r.action in (None, action) and frees_of(r.head) == frees)
        heads = list(dict.fromkeys(rule.head for rule in own))
        self.rows = sites.rows(action, heads)
        self.lanes = [self._lane(head, sure) for head in heads if len(heads) > 1]

    def _lane(self, head: Holds, sure: Sequence[Rule]) -> Lane:
        alike = [rule for rule in self.findings if rule.head.sign == head.sign]
        aimed = ((rule, rule.aimed(self.action, head)) for rule in alike)
        bodies = {r: closed((*head.pattern.supports, *b)) for r, b in aimed if b is not None}
        applying = {rule: self.rows.chances(body) for rule, body in bodies.items()}
        active = dict(applying)
        for rule, other in permutations(bodies, 2):
            if other.overrides(rule):
                active[rule] = active[rule] * (applying[other] == 0)
        # Under any action, the rows that a named action's rule speaks of are left to that action.
        named = [rule for rule in alike if rule.action is not None and self.action is None]
        held = self.sites.claimed([*sure, *named], self.action, head, self.rows)
        first, states = group([held.view(np.int8), *active.values()])
        rules = [[r for r in bodies if active[r][row]] for row in first.tolist()]
        live = np.array([any(map(self.findings.get, own)) for own in rules]) & ~held[first]
        repeated = np.any([column[first] > 1 for column in active.values()], axis=0)
        could, did = self.rows.outcomes(head)
        return Lane(head, bodies, could & live[states], did, states, rules, live, repeated)

    def dependent_pairs(self, sites: int) -> set[_Pair]:
        """Values of one variable exclude each other. Any other pair is tested, state by state."""
        rows = some(np.arange(self.rows.size), _TESTED_ROWS)
        codes = {x: np.where(x.could, 2 * x.states + x.did, -1)[rows] for x in self.lanes}
        needed = self.sites.shop.evidence + math.log(max(sites * math.comb(len(codes), 2), 1)) + 1
        pairs: set[_Pair] = set()
        for a, b in combinations(self.lanes, 2):
            if self.log.variable(a.head) != self.log.variable(b.head):
                states = dependent_states(codes[a], codes[b], needed)
            else:
                states = _shared_states(a, b) if a.head.sign == b.head.sign else []
            pairs |= {frozenset((self._leader(a, s), self._leader(b, t))) for s, t in states}
        return {pair for pair in pairs if any(rule.action == self.action for rule in pair)}

    def _leader(self, lane: Lane, state: int) -> Rule:
        return max(lane.rules[state], key=self.findings.__getitem__)

    def components(self, linked: set[_Pair]) -> Iterator[list[Lane]]:
        rules = [set(lane.bodies) for lane in self.lanes]
        everywhere = {rule for own in rules for rule in own}
        links: dict[int, set[int]] = {place: set() for place in range(len(rules))}
        for pair in (pair for pair in linked if pair <= everywhere):
            members = [place for place, own in enumerate(rules) if own & pair]
            for place in members:
                links[place].update(members)
        for component in sorted(map(sorted, strong_components(links))):
            if len(component) > 1:
                yield [self.lanes[place] for place in component]

    def join(self, lanes: list[Lane], linked: set[_Pair]) -> tuple[list[Clause], set[Rule]]:
        """The joint rules, and the rules that they leave with nothing to do.

        Wherever a joint rule applies, a more specific rule for one effect would set it aside
        whole. So each cell within a dependent pair's conditions gets a joint rule of its own.
        """
        bodies = {rule: body for lane in lanes for rule, body in lane.bodies.items()}
        roots = {
            frozenset(feature for rule in pair for feature in bodies[rule])
            for pair in linked
            if all(rule in bodies for rule in pair)
        }
        heads = [lane.head for lane in lanes]
        clauses: list[Clause] = []
        absorbed: set[Rule] = set()
        needed: set[Rule] = set()
        equalled: set[Rule] = set()
        for cell in cells(lanes):
            own = {rule for rule in cell.rules if rule.action == self.action}
            wanted = own and any(root <= set(cell.body) for root in roots)
            made = joint(self.log, self.action, lanes, cell) if wanted else []
            clauses += made
            if any(clause.body == cell.body for clause in made):
                absorbed |= {rule for rule in own if self.findings[rule]}
                equalled |= {rule for rule in own if rule.conditions == set(cell.body)}
            elif any(lane.could[cell.rows].any() for lane in lanes):
                needed |= own
        needed |= {rule for rule in absorbed if self._acts_apart(rule, lanes)}
        return clauses, {rule for rule in equalled | (absorbed - needed) if rule.head in heads}

    def _acts_apart(self, rule: Rule, lanes: list[Lane]) -> bool:
        """Whether it may meet a rule whose chances come from other objects, in no cell."""
        others = (other for lane in lanes for other in lane.bodies)
        return any(other.is_repeated != rule.is_repeated for other in others)


def _shared_states(a: Lane, b: Lane) -> list[list[int]]:
    first = group([a.states, b.states])[0]
    pairs = np.array([a.states[first], b.states[first]])
    return list(pairs[:, a.live[pairs[0]] & b.live[pairs[1]]].T.tolist())
