"""Gibbs sampling, in many independent chains of which each gives one world.

A variable's row depends on one sum over its parents: the row's number in a table, the logarithm of
a noisy-OR's failure, or log-odds. So a step costs the same however many parents its children have.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ruledsl.arrays.types import Floats, Ids
from ruledsl.belief.bayes.construction.builder import NetworkBuilder
from ruledsl.belief.bayes.construction.case import UNCERTAIN
from ruledsl.belief.bayes.construction.chains import overriders_among
from ruledsl.belief.bayes.construction.cpt import Families, tabulate
from ruledsl.belief.bayes.construction.roles import MOST_ROWS
from ruledsl.belief.bayes.construction.stated import is_whole
from ruledsl.belief.combining import strengths
from ruledsl.belief.ground.net import CAUSES, EVIDENCE

_WORK = 200_000  # sweeps times arrows
_FIRST_CHECK, _MOST_SWEEPS = 4, 512
_MEMORY = 0.05  # the correlation with its earlier values below which a chain has mixed
_TINIEST = 1e-200  # stands for 0, so that a chain can leave an impossible world


class AdditiveRow(NamedTuple):
    """`probability` takes each chain's sum, which is `start` and one addend for each parent."""

    start: float
    addends: dict[int, Floats]
    probability: Callable[[Floats, Ids], Floats]


def gibbs(builder: NetworkBuilder, variables: Ids, count: int, seed: int) -> Ids | None:
    """Codes [variable, chain] for variables with all their ancestors, none in a cycle.

    None if a row is open or no sum, if a fact ties priors together, or if the chains do not mix in
    the time allowed.
    """
    if not is_whole(builder.case, variables[(builder.roots & ~builder.fitted)[variables]]).all():
        return None
    rows, arrows = {}, 0
    for variable in variables.tolist():
        if not (row := _row(builder, variable)):
            return None
        rows[variable], arrows = row, arrows + 1 + len(row.addends)
        if _FIRST_CHECK * arrows > _WORK:
            return None
    chains, earlier = _Chains(builder, rows, count, np.random.default_rng(seed)), None
    for sweep in range(1, min(_WORK // arrows, _MOST_SWEEPS) + 1):
        chains.sweep()
        if sweep & (sweep - 1) == 0 and 2 * sweep >= _FIRST_CHECK:
            codes = np.array(list(chains.codes.values()))
            if earlier is not None and chains.possible and _have_mixed(earlier, codes):
                return codes
            earlier = codes
    return None


class _Chains:
    """They start from uniform draws, which are more dispersed than any posterior."""

    def __init__(
        self,
        builder: NetworkBuilder,
        rows: dict[int, AdditiveRow],
        count: int,
        rng: np.random.Generator,
    ) -> None:
        self.rows, self.rng = rows, rng
        self.sizes = {v: builder.case.size.item(v) for v in rows if builder.code[v] == UNCERTAIN}
        self.codes: dict[int, Ids] = {v: np.full(count, builder.code[v], np.intp) for v in rows}
        self.codes |= {v: rng.integers(size, size=count) for v, size in self.sizes.items()}
        self.children: dict[int, list[int]] = defaultdict(list)
        self.sums = {variable: np.full(count, row.start) for variable, row in rows.items()}
        for variable, row in rows.items():
            for parent, addends in row.addends.items():
                self.children[parent].append(variable)
                self.sums[variable] += addends[self.codes[parent]]
        self.logs = {v: self._logs(v, self.sums[v], self.codes[v]) for v in rows}

    def _logs(self, variable: int, sums: Floats, codes: Ids) -> Floats:
        return np.log(np.maximum(self.rows[variable].probability(sums, codes), _TINIEST))

    @property
    def possible(self) -> bool:
        return all(logs.min() > np.log(2 * _TINIEST) for logs in self.logs.values())

    def sweep(self) -> None:
        """Offers each variable another value, and takes it by Barker's rule."""
        for variable in self.rng.permutation(list(self.sizes)).tolist():
            old, size = self.codes[variable], self.sizes[variable]
            new = 1 - old if size == 2 else (old + self.rng.integers(1, size, len(old))) % size
            offered = {variable: (self.sums[variable], new)}
            for child in self.children[variable]:
                addends = self.rows[child].addends[variable]
                offered[child] = self.sums[child] + addends[new] - addends[old], self.codes[child]
            logs = {member: self._logs(member, *state) for member, state in offered.items()}
            gain = sum(logs[member] - self.logs[member] for member in offered)
            moving = np.flatnonzero(gain > self.rng.logistic(size=len(old)))
            old[moving] = new[moving]
            for member, (sums, _) in offered.items():
                self.sums[member][moving] = sums[moving]
                self.logs[member][moving] = logs[member][moving]


def _have_mixed(earlier: Ids, later: Ids) -> bool:
    """Whether every value has forgotten the earlier states, and its share has stopped drifting."""
    count = later.shape[1]
    for code in range(max(later.max(), 1)):
        before, after = earlier == code, later == code
        old, new = before.mean(axis=1), after.mean(axis=1)
        variance = (old * (1 - old) + new * (1 - new)) / 2
        noise = 4 * np.sqrt(2 * variance / count) + 1 / count
        covariance = (before & after).mean(axis=1) - old * new
        allowed = (_MEMORY + 3.5 / np.sqrt(count)) * variance + 3 / count
        if (covariance > allowed).any() or (abs(new - old) > noise).any():
            return False
    return True


def _row(builder: NetworkBuilder, variable: int) -> AdditiveRow | None:
    case, variables = builder.case, np.array([variable])
    size = case.size.item(variable)
    if builder.roots[variable]:
        stated = case.stated[case.value_propositions(variables)[2]]
        prior = np.ones(size) if builder.fitted[variable] else stated
        return AdditiveRow(0.0, {}, lambda _, codes: prior[codes])
    families = Families(case, variables, builder.kept, builder.code)
    parents = families.parents.items
    if families.combinations[0] > MOST_ROWS:
        return _long_row(families)
    cpts = tabulate(families, builder.possible)
    strides = size * int(families.combinations[0]) // case.size[parents].cumprod()
    addends = [np.arange(case.size[p]) * float(s) for p, s in zip(parents, strides, strict=True)]
    table = cpts.rows.lower

    def entries(sums: Floats, codes: Ids) -> Floats:
        return table.take(sums.astype(np.intp) + codes)

    return (
        None
        if cpts.open.any()
        else AdditiveRow(0.0, dict(zip(parents.tolist(), addends, strict=True)), entries)
    )


def _long_row(families: Families) -> AdditiveRow | None:
    """That of causes, or of clues to a two-valued variable, which each read one parent."""
    case, instances, variable = families.case, families.instances, families.variables.item()
    compiled, way = case.compiled, case.way[variable]
    rates = compiled.unconditional[instances]
    if way == CAUSES and not compiled.negated[instances].any():
        weights = np.log((1 - strengths(compiled, instances)).clip(1e-30))
        start, probability = 0.0, _noisy_or
    elif way == EVIDENCE and case.binary[variable] and not compiled.extreme[instances].any():
        if any(overriders_among(case, dict.fromkeys(instances[~rates].tolist(), ())).values()):
            return None
        chances = compiled.chance[instances]
        start, probability = float(_logit(chances[rates].mean(keepdims=True))[0]), _logistic
        weights = (_logit(chances) - start) * ~rates
    else:
        return None
    addends = {parent: np.zeros(case.size[parent]) for parent in families.parents.items.tolist()}
    for place, weight in enumerate(weights.tolist()):
        tests = families.tests[families.readers == place]
        if len(read := set(compiled.variable[tests >> 1].tolist())) > 1:
            return None
        start += weight * (not read)
        for parent in read:
            codes = np.arange(case.size[parent])
            holding = [case.holds(np.full(len(codes), test), codes) for test in tests]
            addends[parent] += weight * np.all(holding, axis=0)
    return AdditiveRow(start, addends, probability)


def _noisy_or(sums: Floats, codes: Ids) -> Floats:
    failure = np.exp(sums)
    return np.where(codes, failure, 1 - failure)


def _logistic(sums: Floats, codes: Ids) -> Floats:
    chances: Floats = 1 / (1 + np.exp(np.where(codes, sums, -sums).clip(max=700)))
    return chances


def _logit(chances: Floats) -> Floats:
    return np.asarray(np.log(chances / (1 - chances)))
