"""Effects that are not independent get a rule of exclusive outcomes, which overrides their own."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
from attrs import frozen

from ruledsl.learning.traces.bits import some
from ruledsl.learning.traces.findings import Clause, Findings, Sites, frees_of
from ruledsl.learning.traces.outcomes import Mixture, mixture
from ruledsl.learning.traces.rows import Rows
from ruledsl.learning.traces.statistics import contrast
from ruledsl.learning.traces.terms import Body, Each, Feature, Free, Holds, Rule, closed
from ruledsl.match.index import Ids, Mask, group
from ruledsl.program.components import strong_components

_TESTED_ROWS = 30_000
_FEWEST_ROWS = 5

_Pair = frozenset[Rule]


@frozen(eq=False)
class _Lane:
    """One effect in every row of a site."""

    head: Holds
    could: Mask
    did: Mask
    states: Ids
    """Rows in one state have the same rules, with as many chances."""
    rules: list[dict[Rule, Body]]
    """By state: the rules that have a say, with their conditions as they read here."""
    live: Mask
    """By state: whether the effect has a chance, and no certain rule decides it."""
    chances: Ids
    """By state: the most chances that any of those rules has."""


def uncertain_clauses(sites: Sites, findings: Findings, sure: Sequence[Rule]) -> list[Clause]:
    places = dict.fromkeys((rule.action, frees_of(rule.head)) for rule in findings)
    linked: set[_Pair] = set()
    joint: list[Clause] = []
    replaced: set[Rule] = set()
    for action, frees in sorted(places, key=lambda place: place[0] is not None):
        site = _Site(sites, findings, sure, action, frees)
        linked |= site.dependent_pairs(len(places))
        for lanes in site.components(linked):
            clauses, superseded = site.join(lanes, linked)
            joint += clauses
            replaced |= superseded
    return [Clause.of(rule, p) for rule, p in findings.items() if rule not in replaced] + joint


class _Site:
    def __init__(
        self,
        sites: Sites,
        findings: Findings,
        sure: Sequence[Rule],
        action: str | None,
        frees: tuple[Free, ...],
    ) -> None:
        self.sites, self.findings, self.action = sites, findings, action
        own = (r for r in findings if r.action in (None, action) and frees_of(r.head) == frees)
        heads = list(dict.fromkeys(rule.head for rule in own))
        self.rows = sites.rows(action, heads)
        self.lanes = [self._lane(head, sure, self.rows) for head in heads if len(heads) > 1]

    def _lane(self, head: Holds, sure: Sequence[Rule], rows: Rows) -> _Lane:
        aimed = ((r, r.aimed(self.action, head)) for r in self.findings if r.head.sign == head.sign)
        bodies = {r: closed((*head.pattern.supports, *b)) for r, b in aimed if b is not None}
        applying = {rule: rows.chances(body) for rule, body in bodies.items()}
        active = dict(applying)
        for rule in bodies:
            for other in bodies:
                if other.overrides(rule):
                    active[rule] = active[rule] * (applying[other] == 0)
        held = self.sites.held(sure, self.action, head, rows)
        first, states = group([held.view(np.int8), *active.values()])
        rules = [{r: bodies[r] for r in bodies if active[r][row]} for row in first.tolist()]
        live = np.array([any(self.findings[rule] for rule in own) for own in rules]) & ~held[first]
        chances = np.max([column[first] for column in active.values()], axis=0)
        return _Lane(head, *rows.outcomes(head), states, rules, live, chances)

    def dependent_pairs(self, sites: int) -> set[_Pair]:
        """Values of one variable exclude each other. Any other pair is tested, state by state."""
        rows = some(np.arange(self.rows.size), _TESTED_ROWS)
        codes = [
            np.where(x.could & x.live[x.states], 2 * x.states + x.did, -1)[rows] for x in self.lanes
        ]
        tests = sites * math.comb(len(self.lanes), 2)
        pairs: set[_Pair] = set()
        for (a, ours), (b, theirs) in combinations(zip(self.lanes, codes, strict=True), 2):
            if self.sites.variable(a.head) == self.sites.variable(b.head):
                if a.head.sign == b.head.sign:
                    both = group([a.states, b.states])[0]
                    for s, t in zip(a.states[both], b.states[both], strict=True):
                        if a.live[s] and b.live[t]:
                            pairs.add(frozenset((self._leader(a, s), self._leader(b, t))))
                continue
            shape = len(a.rules), 2, len(b.rules), 2
            cells = (ours * 2 * shape[2] + theirs)[(ours >= 0) & (theirs >= 0)]
            table = np.bincount(cells, minlength=math.prod(shape)).reshape(shape).swapaxes(1, 2)
            hits, size = table[..., 1].sum(axis=2), table.sum(axis=(2, 3))
            whole = np.array([hits, size, hits], np.float64)
            within = table[:, :, 1].sum(axis=2)
            part = np.array([table[:, :, 1, 1], within, within * hits / np.maximum(size, 1)])
            needed = self.sites.shop.evidence + math.log(tests * max(np.count_nonzero(size), 1)) + 1
            for s, t in np.argwhere(contrast(part, whole) > needed).tolist():
                pairs.add(frozenset((self._leader(a, s), self._leader(b, t))))
        return {pair for pair in pairs if any(rule.action == self.action for rule in pair)}

    def _leader(self, lane: _Lane, state: int) -> Rule:
        return max(lane.rules[state], key=self.findings.__getitem__)

    def components(self, linked: set[_Pair]) -> Iterator[list[_Lane]]:
        rules = [{rule for own in lane.rules for rule in own} for lane in self.lanes]
        links: dict[int, list[int]] = {place: [] for place in range(len(self.lanes))}
        for pair in linked:
            members = [place for place, own in enumerate(rules) if own & pair]
            if pair <= set().union(*(rules[place] for place in members)):
                for place in members:
                    links[place] = sorted({*links[place], *members})
        for component in strong_components(links):
            if len(component) > 1:
                yield [self.lanes[place] for place in sorted(component)]

    def join(self, lanes: list[_Lane], linked: set[_Pair]) -> tuple[list[Clause], set[Rule]]:
        """A rule for each combination of the lanes' rules that needs one, and those it replaces."""
        cells = self._cells(lanes)
        roots = [body for body, (rules, _) in cells.items() if any(p <= rules for p in linked)]
        roots += [frozenset(b) for b in self._inherited(lanes, linked)]
        clauses: list[Clause] = []
        replaced: set[Rule] = set()
        kept: set[Rule] = set()
        for conditions, (rules, rows) in cells.items():
            made: list[Clause] = []
            own = {rule for rule in rules if rule.action == self.action}
            if own and len(rows) >= _FEWEST_ROWS and any(root <= conditions for root in roots):
                made = self._clauses(lanes, rows)
            whole = any(frozenset(clause.body) == conditions for clause in made)
            heads = [lane.head for lane in lanes]
            if whole:
                replaced |= {r for r in own if r.conditions == conditions and r.head in heads}
            if not whole and any(lane.could[rows].any() for lane in lanes):
                kept |= own
            clauses += made
        return clauses, replaced | {
            r
            for c in cells.values()
            for r in c[0]
            if r.action == self.action and r.head in heads and r not in kept and self.findings[r]
        }

    def _inherited(self, lanes: list[_Lane], linked: set[_Pair]) -> Iterator[Body]:
        """The conditions under which a joint rule for any action applies."""
        bodies = {rule: body for lane in lanes for own in lane.rules for rule, body in own.items()}
        for pair in linked:
            if all(rule in bodies for rule in pair):
                yield tuple(feature for rule in pair for feature in bodies[rule])

    def _cells(self, lanes: list[_Lane]) -> dict[frozenset[Feature], tuple[set[Rule], Ids]]:
        first, labels = group([lane.states for lane in lanes])
        cells: dict[frozenset[Feature], tuple[set[Rule], list[int]]] = {}
        for label, row in enumerate(first.tolist()):
            bodies = {r: b for lane in lanes for r, b in lane.rules[lane.states[row]].items()}
            if len({f for body in bodies.values() for f in _each(body)}) <= 1 and bodies:
                if len({bool(_each(body)) for body in bodies.values()}) == 1:
                    key = (frozenset(f for body in bodies.values() for f in body),)
                    rules, own = cells.setdefault(key[0], (set(), []))
                    rules.update(bodies)
                    own.append(label)
        return {
            key: (rules, np.flatnonzero(np.isin(labels, own)))
            for key, (rules, own) in cells.items()
        }

    def _clauses(self, lanes: list[_Lane], rows: Ids) -> list[Clause]:
        """One for the cell, or if the outcomes turn on what already holds, one for each case."""
        body = closed(f for x in lanes for b in x.rules[x.states[rows[0]]].values() for f in b)
        rows = rows[np.all([lane.chances[lane.states[rows]] <= 1 for lane in lanes], axis=0)]
        could = np.array([(x.could & x.live[x.states])[rows] for x in lanes]).T
        could, rows = could[could.any(axis=1)], rows[could.any(axis=1)]
        if not len(rows):
            return []
        did = np.array([lane.did[rows] for lane in lanes]).T & could
        shared = mixture(could, did)
        first, cases = group(could.T.view(np.int8))
        apart = [mixture(could[cases == k], did[cases == k]) for k in range(min(len(first), 16))]
        if len(first) > 16 or shared is None or not _is_better(apart, shared):
            return [] if shared is None else [self._clause(lanes, rows, body, shared)]
        clauses = []
        for case, (row, own) in enumerate(zip(first.tolist(), apart, strict=True)):
            live = [
                (x, can)
                for x, can in zip(lanes, could[row], strict=True)
                if x.live[x.states[rows[row]]]
            ]
            state = [Holds(x.head.pattern, x.head.sign != can) for x, can in live]
            if own is not None:
                clauses.append(
                    self._clause(lanes, rows[cases == case], closed((*body, *state)), own)
                )
        return clauses

    def _clause(self, lanes: list[_Lane], rows: Ids, body: Body, found: Mixture) -> Clause:
        outcomes = [
            (chance, tuple(lane.head for lane, has in zip(lanes, effects, strict=True) if has))
            for chance, effects in zip(found.probabilities.tolist(), found.effects, strict=True)
            if effects.any()
        ]
        made = {self.sites.variable(head) for _, heads in outcomes for head in heads}
        stopped = tuple(
            lane.head
            for lane in lanes
            if lane.could[rows].any() and self.sites.variable(lane.head) not in made
        )
        outcomes += [(0.0, stopped)] * bool(stopped)
        return Clause(self.action, body, tuple((min(p, 0.9999), heads) for p, heads in outcomes))


def _each(body: Body) -> list[Feature]:
    return [feature for feature in body if isinstance(feature, Each)]


def _is_better(apart: Sequence[Mixture | None], shared: Mixture) -> bool:
    if any(own is None for own in apart):
        return False
    gain = sum(own.likelihood for own in apart if own) - shared.likelihood
    return gain > 8 + 1.5 * sum(len(own.probabilities) for own in apart if own)
