"""What ML updating has to report: contradictions of certain rules, and evidence that it ignores."""

from __future__ import annotations

from collections import Counter

import numpy as np
from attrs import evolve, frozen

from ruledsl.arrays.graphs import adjacency, strong_component_labels
from ruledsl.arrays.keys import distinct, fingerprint, marked, set_fingerprints
from ruledsl.arrays.ragged import Ragged, joined
from ruledsl.arrays.types import Ids, Mask
from ruledsl.belief.ground.net import Net
from ruledsl.belief.ml.intervals import VariableBatch
from ruledsl.belief.ml.propagation import Propagation
from ruledsl.diagnostics import Diagnostic
from ruledsl.match.relation import GrowingRelation
from ruledsl.program.signatures import contradiction_hint
from ruledsl.syntax.tree import TOLERANCE

_EXAMINED = 200  # variables, since two rules may clash on a million of them


def contradictions(state: Propagation) -> list[tuple[int, Diagnostic]]:
    """One warning for each set of clashing lines, with the first variable on which they clash."""
    net = state.compiled.net
    flagged = np.flatnonzero(state.contradicted.any(axis=1))
    variables = distinct(state.compiled.variable[flagged])
    # Variables that the same rules conclude tend to clash alike, so a few of each kind will do.
    owners, instances = net.concluding.gather(variables)
    counted = state.support[instances].any(axis=1)
    kinds = set_fingerprints(
        owners[counted], fingerprint(net.rule[instances[counted]]), len(variables)
    )
    firsts = np.sort(np.unique(kinds, return_index=True)[1])
    chosen = distinct(np.concatenate((firsts[:_EXAMINED], np.arange(len(variables))[:_EXAMINED])))
    warnings: dict[object, tuple[int, Diagnostic]] = {}
    repeats: Counter[object] = Counter()
    for variable in variables[chosen].tolist():
        warning = _warning(net, state, variable)
        lines = frozenset(
            (s.path, s.line) for s in (warning.span, *(s for s, _ in warning.related))
        )
        warnings.setdefault(lines, (variable, warning))
        repeats[lines] += 1
    return [
        (variable, evolve(one, message=one.message + ", and others alike" * (repeats[lines] > 1)))
        for lines, (variable, one) in warnings.items()
    ]


def _warning(net: Net, state: Propagation, variable: int) -> Diagnostic:
    compiled, program = state.compiled, net.program
    first = compiled.first[variable]
    row = int(state.contradicted[first : first + compiled.width[variable]].any(axis=0).argmax())
    batch = VariableBatch(compiled, np.array([variable]))
    combination = state.combination(batch, slice(row, row + 1))
    chance = compiled.chance[batch.instances]
    terms = np.where(chance > 0.5, combination.equal[:, 0], combination.unequal[:, 0])
    terms *= np.abs(chance - 0.5) >= 0.5 - TOLERANCE

    strongest: dict[tuple[int, bool], int] = {}
    for place in np.argsort(-terms, kind="stable")[: (terms > TOLERANCE).sum()].tolist():
        strongest.setdefault((batch.indicator[place], chance[place] > 0.5), batch.instances[place])
    assert combination.certain
    crossed = combination.certain.crossed.any()
    stated = state.lower[2 * batch.indicators, row] >= 1 - TOLERANCE
    clashing = [
        i for (indicator, sure), i in strongest.items() if crossed or sure != stated[indicator]
    ]
    rules = [program.belief_rules[net.rule[instance]] for instance in clashing[:5]]
    conclusions = [
        program.show(rule.conclusion.bind(net.substitution(instance)))
        + ("" if rule.probability > 0.5 else " probability 0")
        for rule, instance in zip(rules, clashing, strict=False)
    ]
    related = [
        (rule.span, f"this gives {text}") for rule, text in zip(rules, conclusions, strict=True)
    ]
    atom = program.show(net.atoms.atom(variable))
    if crossed:
        message = f"certain rules contradict each other on {atom}"
        hint = contradiction_hint(program.signatures[net.atoms.atom(variable).name])
    else:
        given = state.given is not None and state.given[variable, row]
        message = f"a certain rule contradicts what {'a row' if given else 'a fact'} says of {atom}"
        hint = "the fact stands; if the rule has exceptions, give it a probability below 1"
        if not given:
            related.append((net.sources.fact(variable).span, "the fact"))
    span = related[0][0] if related else program.belief_rules[net.rule[batch.instances[0]]].span
    return Diagnostic("contradiction", message, span, hint, "warning", tuple(related[1:]))


MOST_IGNORED = 100
"""The sources listed for a variable. Without a bound, a long chain would take quadratic time."""


@frozen(eq=False, repr=False)
class IgnoredEvidence:
    """The sources that variables lead to, with no way back. `sources` is by `component`."""

    ignoring: Mask
    component: Ids
    sources: Ragged

    def of(self, variable: int) -> list[int]:
        sources: list[int] = self.sources[self.component[variable]][: MOST_IGNORED + 1].tolist()
        return sources


def ignored_evidence(net: Net, wanted: Mask) -> IgnoredEvidence | None:
    """The sources that each wanted variable ignores, or None if none ignores any."""
    if not wanted.any() or not net.source[net.head].any():
        return None
    tails, heads = net.graph.links
    free = ~net.source[tails]
    last = free & net.source[heads]
    inner = free ^ last
    if not last.any():
        return None
    # A source leads back to a variable that leads to it exactly if they share a strong component.
    count, component = len(net.atoms), net.graph.component
    entering = free & marked(component[heads[last]], count)[component][heads]
    if not (entering & (component[tails] != component[heads])).any():
        return None
    label = strong_component_labels(Ragged.of(tails[inner], count, heads[inner]))
    upward = adjacency(label[heads[inner]], label[tails[inner]], count)
    entries = Ragged.of(heads[last], count, label[tails[last]])
    enclosing = np.zeros(count, np.intp)
    enclosing[label] = component

    labels, ignored = [], []
    listed = np.zeros(count, np.intp)
    sources, size = distinct(heads[last]), 64
    while len(sources):
        batch, sources = sources[:size], sources[size:]
        starts, reached = _reach(*entries.gather(batch), upward, listed <= MOST_IGNORED, len(batch))
        one_way = enclosing[reached] != component[batch[starts]]
        labels.append(reached[one_way])
        ignored.append(batch[starts[one_way]])
        np.add.at(listed, labels[-1], 1)
        size *= 2 if len(starts) < 500_000 else 1
    ignoring = wanted & ~net.source & (listed[label] > 0)
    if not ignoring.any():
        return None
    return IgnoredEvidence(ignoring, label, Ragged.of(joined(labels), count, joined(ignored)))


def _reach(starts: Ids, nodes: Ids, links: Ragged, passable: Mask, count: int) -> tuple[Ids, ...]:
    """Breadth-first search from `count` starts at once. Returns each (start, node reached)."""
    pairs = GrowingRelation([count, len(links)])
    while len(nodes):
        known, wanted = pairs.size, passable[nodes]
        pairs.add((starts[wanted], nodes[wanted]), int(wanted.sum()))
        starts, nodes = pairs.rows(known).columns
        owners, nodes = links.gather(nodes)
        starts = starts[owners]
    return pairs.rows().columns
