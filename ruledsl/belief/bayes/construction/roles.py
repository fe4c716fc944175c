"""The roles of facts and variables in the network: priors, backward evidence and seeds."""

from __future__ import annotations

import numpy as np
from attrs import evolve, frozen

from ruledsl.arrays.types import Ids, Mask
from ruledsl.belief.bayes.construction import faults
from ruledsl.belief.bayes.construction.case import UNCERTAIN, GroundCase
from ruledsl.belief.bayes.construction.cpt import Families, tabulate
from ruledsl.belief.combining import overridden, strengths
from ruledsl.belief.ground.net import CAUSES, EVIDENCE, LIKELIEST, DependencyGraph
from ruledsl.belief.ml.intervals import VariableBatch
from ruledsl.belief.screening import has_uncovered_row, recursive, surely_two_valued
from ruledsl.diagnostics import RuleError

MOST_ROWS = 1 << 14  # of a table that is listed in full only to see whether it is open
_PROBES = 12


@frozen(eq=False, repr=False)
class Roles:
    """Arrays by variable, but for `kept`. An uncertain source that is not `observed` is a root."""

    code: Ids
    """The value of each certain variable, or UNCERTAIN."""
    observed: Mask
    """The backward evidence."""
    kept: Mask
    """The instances that make the variables' rows."""
    needs_cause: Mask
    """The observed causes that stay in their cycles, since they may not cause themselves."""

    def graph(self, case: GroundCase) -> DependencyGraph:
        """The case's graph with only these instances live."""
        return evolve(case.graph, refuted=~self.kept, all_live=True)


def assign_roles(case: GroundCase, backward: bool) -> Roles:
    """Without `backward`, no fact is evidence. Raises RuleError for a cycle with no meaning."""
    graph, live = case.graph, case.graph.live
    code = case.certain_codes(case.stated, graph.source)
    code[(case.way == CAUSES) & ~graph.source & ~case.concluded] = 1
    prior = (code == UNCERTAIN) & ~graph.heads(live & ~case.compiled.unconditional)
    stated = graph.source & case.concluded & ~prior & ~case.tiled(case.net.unchained) & backward
    observed, kept = stated & (case.way != LIKELIEST), live.copy()
    if (candidates := stated & ~observed).any():
        observed |= _likeliest_evidence(case, code, candidates, kept)
    kept &= (observed | ~graph.source)[graph.head]
    roles = Roles(code, observed, kept, observed & (case.way == CAUSES) & (code == 0))
    _check_cycles(case, roles)
    return roles


def _likeliest_evidence(case: GroundCase, code: Ids, candidates: Mask, kept: Mask) -> Mask:
    """The facts with an uncertain parent that they do not lead to, seeds aside.

    The instances that read what one of them leads to are taken out of `kept`.
    """
    graph, spreading = case.graph, case.tiled(recursive(case.net))
    uncertain = code == UNCERTAIN
    two_valued = uncertain & (case.way == LIKELIEST) & surely_two_valued(case.compiled, graph)
    asked = candidates & spreading
    candidates = candidates & ~has_uncovered_row(
        graph, case.conditions.items, kept, two_valued, asked
    )
    places = ((kept & candidates[graph.head])[graph.readers]).nonzero()[0]
    readers, read = graph.readers[places], graph.read[places]
    observed = np.zeros(len(case), np.bool_)
    if not uncertain[read].any():
        return observed
    looped = graph.component[read] == graph.component[graph.head[readers]]
    observed[graph.head[readers[uncertain[read] & ~looped]]] = True
    kept[readers[looped]] = False
    if len(variables := (observed & spreading).nonzero()[0]):
        observed[variables] = ~has_open_row(case, variables, kept, code, _stated_values(case))
    return observed


def _stated_values(case: GroundCase) -> Mask:
    """By value, those that the facts do not rule out."""
    propositions = case.value_propositions(np.arange(len(case)))[2]
    uncaused = case.way[case.compiled.variable[propositions >> 1]] == CAUSES
    possible: Mask = ((case.stated[propositions ^ 1] < 1) | uncaused) & case.named[
        propositions >> 1
    ]
    return possible


def has_open_row(case: GroundCase, variables: Ids, kept: Mask, code: Ids, possible: Mask) -> Mask:
    """Whether each variable has one. Of a long table, only some rows are tried."""
    short = Families(case, variables, kept, code).combinations <= MOST_ROWS
    opened = np.zeros(len(variables), np.bool_)
    if short.any():
        cpts = tabulate(Families(case, variables[short], kept, code), possible)
        opened[short.nonzero()[0][cpts.family[cpts.open]]] = True
    opened[~short] = probe(case, variables[~short], kept, code, possible)
    return opened


def probe(case: GroundCase, variables: Ids, kept: Mask, code: Ids, possible: Mask) -> Mask:
    """Whether an open row turns up among each variable's first, its last, and some between."""
    opened, code = np.zeros(len(variables), np.bool_), code.copy()
    parents = Families(case, variables, kept, code).parents.items
    owners, values = case.values(parents)
    owners, values = owners[possible[values]], values[possible[values]]
    counts, rng = np.bincount(owners, minlength=len(parents)), np.random.default_rng(0)
    for trial in range(_PROBES):
        if opened.all():
            break
        picks = (counts - 1) * trial if trial < 2 else rng.integers(counts)
        code[parents] = values[counts.cumsum() - counts + picks] - case.starts[parents]
        opened |= tabulate(Families(case, variables, kept, code), possible).open
    return opened


def contradicted(families: Families, code: Ids) -> Mask:
    """Whether a certain rule, whose conditions are certain, denies each variable's `code`."""
    case, compiled = families.case, families.case.compiled
    owners, instances, variables = families.owners, families.instances, families.variables
    heads, chance = variables[owners], compiled.chance[instances]
    denying = np.where(compiled.place[instances] == code[heads], chance <= 0, chance >= 1)
    denying &= code[heads] != UNCERTAIN
    denying[families.readers] = False
    causes, inhibits = case.way[heads] == CAUSES, compiled.negated[instances]
    inhibited = np.bincount(owners, inhibits, len(variables))[owners] > 0
    denying &= ~causes | (strengths(compiled, instances) >= 1) & (inhibits | ~inhibited)
    if denying.any() and compiled.corrections:
        batch = VariableBatch(compiled, variables)
        alive = np.isin(batch.instances, instances)
        denying &= causes | ~overridden(batch, alive[:, None])[alive, 0]
    return np.bincount(owners[denying], minlength=len(variables)) > 0


def _check_cycles(case: GroundCase, roles: Roles) -> None:
    """Only `likeliest` rules, or causes that negate nothing, may run in a cycle.

    A certain fact breaks any other, and is then taken out of `needs_cause`.
    """
    if not case.way.any():
        return
    way, heads, read = case.way, case.graph.head[case.graph.readers], case.graph.read
    negated = (case.conditions.items & 1 == 1) | case.compiled.negated[case.graph.readers]
    wrong = (way[heads] != way[read]) | (way[heads] == EVIDENCE) | negated & (way[heads] == CAUSES)
    while True:
        open_ended = ((roles.code == UNCERTAIN) | roles.needs_cause)[read]
        graph = evolve(roles.graph(case), read=read * open_ended)
        wrong &= roles.kept[graph.readers] & open_ended & (roles.observed | ~graph.source)[read]
        if (
            not wrong.any()
            or not (wrong := wrong & (graph.component[heads] == graph.component[read])).any()
        ):
            return
        members = np.isin(graph.component, graph.component[heads[wrong]])
        if not roles.needs_cause[members].any():
            place = int(wrong.argmax())
            cycle = (graph.component == graph.component[heads[place]]).nonzero()[0]
            raise RuleError(faults.meaningless_cycle(case, graph.readers.item(place), cycle))
        roles.needs_cause[members] = False
