"""The three ways to combine rules whose conditions are certain: ML updating, noisy-OR, naive Bayes.

Each gives a batch of variables their rows, from `applies[instance, case]`, which is 0 or 1.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ruledsl.arrays.ragged import fold, slices, sums
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.belief.ground.net import CAUSES, EVIDENCE, LIKELIEST, Net
from ruledsl.belief.ml.compiled import CompiledNet
from ruledsl.belief.ml.intervals import IntervalCombination, VariableBatch
from ruledsl.belief.ml.propagation import Propagation
from ruledsl.diagnostics import Diagnostic, RuleError
from ruledsl.syntax.tree import TOLERANCE, Combine


class RowEnds(NamedTuple):
    """The lower ends for and against each of a batch's indicators, as [indicator, case]."""

    lower: Floats
    against: Floats


def likeliest(batch: VariableBatch, applies: Floats, named: Mask) -> RowEnds:
    combination = IntervalCombination(batch, applies)
    return RowEnds(combination.lower, 1 - combination.upper)


def noisy_or(batch: VariableBatch, applies: Floats, named: Mask) -> RowEnds:
    """True if a cause succeeds and no inhibitor does."""
    inhibits = batch.compiled.negated[batch.instances]
    failure = np.log(np.maximum(1 - strengths(batch.compiled, batch.instances), _TINIEST))
    failure[failure <= np.log(_TINIEST)] = _NEVER
    logs = fold(np.add, 2 * batch.owners + inhibits, applies * failure[:, None], 2 * batch.count)
    uncaused, free = logs[::2], logs[1::2]
    return RowEnds(-np.expm1(uncaused) * np.exp(free), np.exp(uncaused + free) - np.expm1(free))


def strengths(compiled: CompiledNet, instances: Ids) -> Floats:
    """The probabilities of the instances' rules."""
    chance = compiled.chance[instances]
    return np.where(compiled.negated[instances], 1 - chance, chance)


_AT_ONCE = 1 << 16  # variables times rows
_TINIEST = 1e-300
_NEVER = -1e6  # the logarithm of 0, kept finite so that it can be multiplied by 0


def naive_bayes(batch: VariableBatch, applies: Floats, named: Mask) -> RowEnds:
    """The base rates times each clue's likelihood ratio, rescaled.

    `named` marks the indicators that are values in this case. With no base rate and no clue that
    applies, a variable stays unknown.
    """
    compiled, count = batch.compiled, len(batch.indicators)
    widths = compiled.width[batch.variables]
    holders, binary = np.arange(batch.count).repeat(widths), _is_binary(batch)
    rates = compiled.unconditional[batch.instances]
    base, based = _base_rates(batch, holders, rates & (applies[:, 0] > 0), named[batch.indicators])
    clues = applies * ~rates[:, None]
    if compiled.corrections:
        clues *= ~overridden(batch, applies > 0)
    rate, chance = base[batch.indicator], compiled.chance[batch.instances]
    if len(unusable := ((rate <= 0) | (rate >= 1)).nonzero()[0]):
        if len(needed := unusable[applies[unusable].any(axis=1)]):
            raise RuleError(_no_base_rate(batch, needed.item(0)))
        rate = np.where((rate <= 0) | (rate >= 1), 0.5, rate)

    def log_product(ratios: Floats) -> Floats:
        logs = np.log(np.where(ratios > 0, ratios, 1))
        return fold(np.add, batch.indicator, clues * logs[:, None], count)

    def zeros(excluding: Mask) -> Floats:
        return fold(np.add, batch.indicator[excluding], clues[excluding], count)

    # A value's weight is taken relative to one that no clue speaks of.
    with np.errstate(divide="ignore"):
        logs = np.log(base)[:, None] + log_product(chance / rate)
        logs -= log_product((1 - chance) / (1 - rate))
        second = np.log((1 - sums(holders, base, batch.count)).clip(0) * binary)[:, None]
    if compiled.certain:
        sure = zeros(chance >= 1)
        all_sure = fold(np.add, holders, sure, batch.count)
        logs[(zeros(chance <= 0) > 0) | (all_sure[holders] > sure)] = -np.inf
        second = np.where(all_sure > 0, -np.inf, second)
    peak = np.maximum(fold(np.maximum, holders, logs, batch.count, -np.inf), second)
    peak[~based] = 0
    if np.isinf(peak).any():
        raise RuleError(_no_weight(batch, int(np.isinf(peak).any(axis=1).argmax())))
    weights, rest = np.exp(logs - peak[holders]), np.exp(second - peak)
    total = (fold(np.add, holders, weights, batch.count) + rest).clip(_TINIEST)[holders]
    against = np.where(binary[holders, None], rest[holders], total - weights) / total
    return RowEnds(weights / total, against * based[holders, None])


def _is_binary(batch: VariableBatch) -> Mask:
    return batch.compiled.net.indicators.binary.take(batch.variables, mode="wrap")


def _base_rates(
    batch: VariableBatch, holders: Ids, rates: Mask, named: Mask
) -> tuple[Floats, Mask]:
    """Each indicator's base rate, and whether each variable has one."""
    indicators, count = batch.indicator[rates], len(batch.indicators)
    stated = np.bincount(indicators, minlength=count)
    base = sums(indicators, batch.compiled.chance[batch.instances[rates]], count) / stated.clip(1)
    based, sharing = np.bincount(holders, stated, batch.count) > 0, (stated == 0) & named
    rest = 1 - sums(holders, base, batch.count)
    share = rest * based * (rest > TOLERANCE) / sums(holders, sharing * 1.0, batch.count).clip(1)
    return np.where(sharing, share[holders], base), based


def overridden(batch: VariableBatch, applies: Mask) -> Mask:
    """Whether an overrider applies. The batch must have all of its variables' instances."""
    net, overrides = batch.compiled.net, batch.compiled.overrides
    originals, position = batch.instances % len(net.head), net.positions
    owners, overriders = overrides.overriders.gather(originals)
    places = owners + position[overriders] - position[originals[owners]]
    beaten = np.zeros(applies.shape, np.bool_)
    if len(owners):
        starts = np.flatnonzero(np.diff(owners, prepend=-1))
        beaten[owners[starts]] = np.logical_or.reduceat(applies[places], starts)
    for instances, ranks in overrides.chains:
        offsets = position[instances] - position[instances[0]]
        places = (originals == instances[0]).nonzero()[0][:, None] + offsets
        top = (applies[places] * ranks[:, None]).max(axis=1, keepdims=True, initial=0)
        beaten[places] |= ranks[:, None] < top
    return beaten


WAYS: dict[int, Callable[[VariableBatch, Floats, Mask], RowEnds]] = {
    LIKELIEST: likeliest,
    CAUSES: noisy_or,
    EVIDENCE: naive_bayes,
}


def settle_combined(state: Propagation, variables: Ids) -> None:
    """Gives variables whose parents are certain their rows, which are then their beliefs."""
    compiled, net = state.compiled, state.compiled.net
    step = max(_AT_ONCE // state.lower.shape[1], 1)
    for way in (CAUSES, EVIDENCE):
        chosen = variables[net.way[variables] == way]
        for piece in slices(0, len(chosen), step):
            batch = VariableBatch(compiled, chosen[piece])
            ends = WAYS[way](batch, state.count(batch.instances), net.named_by_rules)
            state.lower[2 * batch.indicators], state.lower[2 * batch.indicators + 1] = ends
    state.derived[variables] = True
    if compiled.thresholds:
        compiled.thresholds.add_up(state.lower, variables, compiled.first)


def _combine_line(net: Net, variable: int) -> tuple[str, Combine]:
    atom = net.atoms.atom(variable % len(net.atoms))
    lines = (line for line in net.program.statements if isinstance(line, Combine))
    return net.program.show(atom), next(c for c in lines if atom.name in {n.name for n in c.names})


def _no_base_rate(batch: VariableBatch, place: int) -> Diagnostic:
    net = batch.compiled.net
    name, line = _combine_line(net, batch.variables.item(batch.owners[place]))
    instance = batch.instances.item(place) % len(net.head)
    rule = net.program.belief_rules[net.rule[instance]]
    message = f"evidence on {name} needs a base rate above 0 and below 1 to start from"
    value = net.program.show(net.literal(net.conclusion.item(instance) & ~1))
    hint = f"say how likely it is with no clue, as in -0.1-> {value}"
    related = ((rule.span, "this rule is weighed against it"),)
    return Diagnostic("missing-base-rate", message, line.span, hint, related=related)


def _no_weight(batch: VariableBatch, place: int) -> Diagnostic:
    net, instances = batch.compiled.net, batch.instances[batch.owners == place]
    name, line = _combine_line(net, batch.variables.item(place))
    certain = instances[batch.compiled.extreme[instances]] % len(net.head)
    spans = dict.fromkeys(net.program.belief_rules[rule].span for rule in net.rule[certain[:5]])
    message = f"certain rules leave no value of {name} any weight"
    hint = (
        "give one a probability between 0 and 1, or write an exception with the conditions of both"
    )
    related = tuple((span, "a certain rule") for span in spans)
    return Diagnostic("contradiction", message, line.span, hint, related=related)
