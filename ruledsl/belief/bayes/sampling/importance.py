"""Importance sampling by adaptive likelihood weighting, with 64 worlds to a word.

It reads the rules' instances and no tables, so neither treewidth nor parents limit it. What leads
to the evidence may come from a better proposal instead.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ruledsl.arrays.bitsets import Bits, pack, popcount, unpack, words_for
from ruledsl.arrays.keys import fingerprint, group, marked, run_starts, set_fingerprints
from ruledsl.arrays.ragged import Grouping, Ragged, fold, joined
from ruledsl.arrays.sampling import CategoricalSampler, bernoulli_bits
from ruledsl.arrays.types import EMPTY, Floats, Ids, Mask
from ruledsl.belief.bayes.construction.builder import NetworkBuilder
from ruledsl.belief.bayes.construction.case import UNCERTAIN
from ruledsl.belief.bayes.construction.cpt import POINT, Families, interval_rows, tabulate
from ruledsl.belief.bayes.construction.stated import Alternatives, alternatives, is_whole
from ruledsl.belief.bayes.exact import jeffrey
from ruledsl.belief.bayes.sampling.confidence import FEWEST, MOST, USUAL, kish, wilson
from ruledsl.belief.combining import strengths
from ruledsl.belief.ground.net import CAUSES
from ruledsl.belief.ground.propositions import YES_NO
from ruledsl.syntax.tree import TOLERANCE

_WORK = 4e9  # samples times instances, of those that are drawn as bits
_ROW_COST = 25  # an instance of any other variable costs as much as this many
_WORDS_AT_ONCE = 22_000_000
_PIECE = 1 << 16  # words
_NODE_WORDS = 100  # a node of a proposal takes the time and memory of this many instances
_ADAPTATIONS = 30
HEALTHY = FEWEST / USUAL  # weighted samples that are worth a lesser share may hide a heavy tail


class OpenRowSampled(Exception):
    """A sample has met an open row of this variable, from which nothing can be drawn."""

    def __init__(self, variable: int) -> None:
        self.variable = variable


class Estimates(NamedTuple):
    """By value of the `variables`: its confidence interval, and the samples that it is worth."""

    variables: Ids
    lower: Floats
    upper: Floats
    effective: Floats


class Upstream(NamedTuple):
    """The ancestors of the evidence, and how to draw some worlds of them.

    `draw` gives their codes, and factors of the log-weights. Each factor is of one of the `owners`.
    """

    variables: Ids
    owners: Ids
    draw: Callable[[slice, np.random.Generator], tuple[Ids, Floats]]


class CauseArrays:
    """Causes that are drawn as bits, sorted by variable."""

    def __init__(self, families: Families, cyclic: bool) -> None:
        compiled, count = families.case.compiled, len(families.instances)
        self.variables, self.owners = families.variables, families.owners
        self.chance = strengths(compiled, families.instances)
        self.inhibits = compiled.negated[families.instances]
        self.tests = Ragged.of(families.readers, count, families.tests)
        self.indicators = compiled.first[self.variables]
        self.read, self.cyclic = (self.tests.items >> 1).astype(np.intp), cyclic


class ImportanceSampler:
    """Draws worlds parents first. Evidence is not drawn: it weighs them by its probability."""

    def __init__(
        self,
        builder: NetworkBuilder,
        variables: Mask,
        part: Ids,
        seed: int,
        upstream: Upstream | None,
    ) -> None:
        case = self.case = builder.case
        self.code, self.fitted, self.seed = builder.code, builder.fitted, seed
        self.variables = (variables & (self.code == UNCERTAIN)).nonzero()[0]
        chosen = variables.nonzero()[0]
        self.weighed = bool((builder.observed | builder.fitted)[chosen].any())
        self.part = np.zeros(len(case), np.intp)
        if self.weighed:
            self.part[chosen] = group([part[chosen]])[1]
        self.findings = list(alternatives(case, chosen[builder.fitted[chosen]]))
        self.upstream = upstream
        if self.upstream:
            variables = variables & ~marked(self.upstream.variables, len(case))
            chosen = variables.nonzero()[0]
        self.even = chosen[(builder.roots & builder.fitted)[chosen]]
        priors = chosen[(builder.roots & ~builder.fitted)[chosen]]
        yes_no = case.tiled(case.net.indicators.domain == YES_NO)[priors] & is_whole(case, priors)
        coins, chances = [priors[yes_no]], [case.stated[2 * case.compiled.first[priors[yes_no]]]]
        self.priors = [fact.with_rest() for fact in alternatives(case, priors[~yes_no])]

        self.steps: list[CauseArrays | Families] = []
        self.size = self.work = len(chosen) + 1
        for acyclic, cyclic in builder.schedule(variables).levels:
            if self.weighed:
                roots, chance = _yes_no_roots(builder, acyclic)
                coins, chances, acyclic = (
                    [*coins, roots],
                    [*chances, chance],
                    np.setdiff1d(acyclic, roots),
                )
            as_bits = (case.way[acyclic] == CAUSES) & (self.code[acyclic] == UNCERTAIN)
            rest = acyclic[~as_bits]
            for _, piece in Grouping(case.compiled.concluding.sizes[rest].cumsum() // 500, 0, rest):
                self.steps.append(Families(case, piece, builder.kept, self.code))
                self.work += _ROW_COST * (len(self.steps[-1].owners) + len(piece))
            for families, looped in ((acyclic[as_bits], False), (cyclic, True)):
                if len(families):
                    self.steps.append(CauseArrays(builder.cycle_families(families), looped))
                    self.size += len(self.steps[-1].owners)
        if self.upstream:
            self.size += _NODE_WORDS * len(self.upstream.owners)
        self.work += self.size
        self.coins, self.chances = joined(coins), np.concatenate(chances)
        """The yes/no variables with no uncertain parent, and their probabilities."""
        self.proposal = self.chances
        self.affordable = int(np.clip(_WORK / self.work, FEWEST, MOST))

    def _batches(self, count: int) -> tuple[int, int]:
        """How many batches give that many worlds, and the words of each."""
        words = min(max(_WORDS_AT_ONCE // self.size, 1), words_for(min(count, FEWEST)))
        batches = -(-words_for(count) // words)
        return batches, words if self.weighed else -(-words_for(count) // batches)

    def if_healthy(self, count: int) -> Estimates | None:
        """The estimates from that many worlds, unless their weights are too uneven to trust."""
        batches, words = self._batches(count)
        drawn: list[tuple[Floats, list[Mask]]] = []
        for end in sorted({1, batches}):  # one batch may show it
            drawn += [self._weigh(number, words) for number in range(len(drawn), end)]
            weights = self._weights(drawn, count)
            if kish(weights).min() < HEALTHY * weights.shape[1]:
                return None
        return self._counted(weights, batches, words)

    def estimates(self, samples: int | None) -> Estimates:
        """By default, evidence gets further samples while they are worth few and time allows."""
        count = samples or min(self.affordable, USUAL)
        (batches, words), weights = self._batches(count), np.ones((1, count))
        if self.weighed:
            drawn = [self._weigh(number, words) for number in range(batches)]
            weights = self._weights(drawn, count)
            while not samples and 2 * count <= self.affordable and kish(weights).min() < FEWEST:
                drawn += [self._weigh(number, words) for number in range(batches, 2 * batches)]
                batches, count = 2 * batches, 2 * count
                weights = self._weights(drawn, count)
        return self._counted(weights, batches, words)

    def _counted(self, weights: Floats, batches: int, words: int) -> Estimates:
        """Draws the worlds that have these weights, which are not kept, and counts each value."""
        owners, _, propositions = self.case.value_propositions(self.variables)
        parts = self.part[self.variables[owners]]
        first, second = np.zeros((2, len(owners)))
        for number in range(batches):
            self._draw(number, words)
            chunk = weights[:, 64 * words * number : 64 * words * (number + 1)]
            for start in range(0, len(owners), step := max(_PIECE // words, 1)):
                piece = slice(start, start + step)
                bits = self._bits(propositions[piece])
                if self.weighed:
                    weighted = unpack(bits, chunk.shape[1]) * chunk[parts[piece]]
                    first[piece] += weighted.sum(axis=1)
                    second[piece] += np.einsum("vs,vs->v", weighted, weighted)
                else:
                    first[piece] += popcount(bits & pack(np.arange(64 * words) < chunk.shape[1]))
        total = weights.sum(axis=1)[parts].clip(1e-300)
        share, effective = first / total, kish(weights)[parts]
        if self.weighed:  # the delta method's variance, where it is the greater
            squares = (weights**2).sum(axis=1)[parts]
            spread = (second * (1 - 2 * share) + squares * share**2).clip(0)
            noisy = spread * effective > (share * (1 - share) + 1e-12) * total**2
            effective[noisy] = ((share * (1 - share)) * total**2)[noisy] / spread[noisy]
        return Estimates(self.variables, *wilson(share, effective), effective)

    def adapt(self) -> None:
        """The cross-entropy method: draws the roots as unlikely evidence would have them."""
        parts, words = self.part[self.coins], self._batches(FEWEST)[1]
        # A rare value never gets rarer, so that no explanation of the evidence is lost.
        bounds = np.minimum(self.chances, 0.05), np.maximum(self.chances, 0.95)
        for number in range(_ADAPTATIONS if 0 < len(parts) * words <= _PIECE * 4 else 0):
            self._draw(MOST + number, words)  # no later batch has this number
            logs = self.log_weights
            if (kish(_relative(logs)) > HEALTHY * logs.shape[1]).all():
                return
            # Tempering keeps a few heavy samples from deciding everything.
            for _ in range(30):
                if not (heavy := kish(_relative(logs)) < 0.1 * np.isfinite(logs).sum(axis=1)).any():
                    break
                logs[heavy] *= 0.7
            weights, old = _relative(logs), self.proposal
            true = unpack(self.holds[self.case.compiled.first[self.coins]], logs.shape[1])
            shares = (true * weights[parts]).sum(axis=1) / weights.sum(axis=1)[parts].clip(1e-300)
            clear = (shares - old) ** 2 * kish(weights)[parts] > 2 * old * (1 - old)
            moved = ((old + shares) / 2).clip(*bounds)
            self.proposal = np.where(clear, moved, old)

    def _weigh(self, number: int, words: int) -> tuple[Floats, list[Mask]]:
        """A batch's log-weights by part, and where each finding's alternatives hold."""
        self._draw(number, words)
        return self.log_weights, [self._holding(fact, 64 * words) for fact in self.findings]

    def _holding(self, fact: Alternatives, count: int) -> Mask:
        holding = np.ones((len(fact.probabilities), count), np.bool_)
        for variable, allows in zip(fact.variables, fact.allows, strict=True):
            propositions = self.case.value_propositions(np.array([variable]))[2]
            holding &= allows[:, unpack(self._bits(propositions), count).argmax(axis=0)]
        return np.vstack([holding, ~holding.any(axis=0)]) if fact.rest else holding

    def _weights(self, drawn: list[tuple[Floats, list[Mask]]], count: int) -> Floats:
        logs = np.hstack([draw for draw, _ in drawn])[:, :count]
        weights = _relative(logs)
        findings = defaultdict(list)
        for place, fact in enumerate(self.findings):
            holding = np.hstack([draw[place] for _, draw in drawn])[:, :count]
            stated = np.append(fact.probabilities, fact.rest)[: len(holding)]
            findings[self.part[fact.variables[0]]].append((holding, stated))
        for part, draw in findings.items():
            weights[part] = _fitted(weights[part], draw)
        return weights

    def _draw(self, number: int, words: int) -> None:
        case, count = self.case, 64 * words
        self.rng = rng = np.random.Generator(np.random.SFC64([self.seed, number]))
        self.holds: Bits = np.zeros((len(case.compiled.variable), words), np.uint64)
        self.log_weights = np.zeros((self.part.max() + 1, count))
        self.holds[case.compiled.first[self.coins]] = bits = bernoulli_bits(
            self.proposal, words, rng
        )
        if len(moved := (self.proposal != self.chances).nonzero()[0]):
            p, q = self.chances[moved, None], self.proposal[moved, None]
            ratios = np.where(unpack(bits[moved], count), np.log(p / q), np.log((1 - p) / (1 - q)))
            self.log_weights += fold(
                np.add, self.part[self.coins[moved]], ratios, len(self.log_weights)
            )
        if upstream := self.upstream:
            codes, logs = upstream.draw(slice(number * count, (number + 1) * count), rng)
            drawn = self.code[upstream.variables] == UNCERTAIN
            self._set(upstream.variables[drawn], codes[drawn])
            self.log_weights += fold(
                np.add, self.part[upstream.owners], logs, len(self.log_weights)
            )
            self._exclude_denied(upstream.variables, count)
        self._set(self.even, rng.integers(case.size[self.even, None], size=(len(self.even), count)))
        for fact in self.priors:
            chosen = CategoricalSampler([fact.probabilities.tolist()]).draw(
                np.zeros(count, int), rng
            )
            for variable, allows in zip(fact.variables, fact.allows, strict=True):
                if (allows.sum(axis=1) > 1).any():
                    raise OpenRowSampled(variable)
                self._set(np.array([variable]), allows.argmax(axis=1)[None, chosen])
        for step in self.steps:
            if isinstance(step, CauseArrays):
                self._draw_causes(step, words)
            else:
                self._draw_rows(step, count)

    def _bits(self, propositions: Ids) -> Bits:
        bits: Bits = self.holds.take(propositions >> 1, 0)
        if (negated := propositions & 1 == 1).any():
            np.invert(bits, out=bits, where=negated[:, None])
        return bits

    def _all_hold(self, tests: Ragged, places: Ids, bits: Bits) -> Bits:
        """Clears, in place, the worlds in which one of each instance's conditions fails."""
        sizes, starts = tests.sizes[places], tests.starts[places]
        for position in range(sizes.max(initial=0)):
            more: Mask | slice = slice(None) if sizes.min() > position else sizes > position
            bits[more] &= self._bits(tests.items[starts[more] + position])
        return bits

    def _set(self, variables: Ids, codes: Ids) -> None:
        """Sets the variables' indicators, tests included, from codes [variable, world]."""
        case = self.case
        copies, originals = np.divmod(variables, len(case.net.atoms))
        owners, indicators = case.net.indicators.of.gather(originals)
        indicators = indicators + copies[owners] * (len(self.holds) // case.copies)
        holding = case.holds(2 * indicators.repeat(codes.shape[1]), codes[owners].ravel())
        self.holds[indicators] = pack(holding.reshape(len(owners), codes.shape[1]))

    def _draw_causes(self, causes: CauseArrays, words: int) -> None:
        """Spreads from the causes that succeed until nothing changes: the least fixed point."""
        coins, count = bernoulli_bits(causes.chance, words, self.rng), len(causes.variables)
        allowed = np.full((count, words), ~np.uint64(0))

        def successes(places: Ids) -> Iterator[tuple[Ids, Bits]]:
            for start in range(0, len(places), step := _PIECE // words):
                piece = places[start : start + step]
                fired = self._all_hold(causes.tests, piece, coins.take(piece, 0))
                starts = run_starts(causes.owners[piece]).nonzero()[0]
                yield causes.owners[piece[starts]], np.bitwise_or.reduceat(fired, starts)

        for owners, bits in successes(causes.inhibits.nonzero()[0]):
            allowed[owners] &= ~bits
        due = (~causes.inhibits).nonzero()[0]
        while len(due):
            changed = np.zeros(len(self.holds), np.bool_)
            for owners, bits in successes(due):
                indicators = causes.indicators[owners]
                fresh = bits & allowed[owners] & ~self.holds[indicators]
                self.holds[indicators] |= fresh
                changed[indicators[fresh.any(axis=1)]] = True
            reading = causes.tests.owners[changed.take(causes.read)] if causes.cyclic else EMPTY
            due = reading[run_starts(reading)]
        for place in (self.code[causes.variables] != UNCERTAIN).nonzero()[0].tolist():
            caused = unpack(self.holds[causes.indicators[place]], 64 * words)
            self.log_weights[self.part[causes.variables[place]], ~caused] = -np.inf

    def _draw_rows(self, families: Families, count: int) -> None:
        """Draws from each world's row, or weighs by it. Equal rows are worked out once."""
        case, variables, instances = self.case, families.variables, families.instances
        tests = Ragged.of(families.readers, len(instances), families.tests)
        everywhere = np.full((len(instances), count // 64), ~np.uint64(0))
        applying = self._all_hold(tests, np.arange(len(instances)), everywhere)
        places, worlds = unpack(applying, count).nonzero()
        cells = families.owners[places] * count + worlds
        keys = set_fingerprints(cells, fingerprint(instances)[places], len(variables) * count)
        keys += fingerprint(~variables).repeat(count)
        _, first, row = np.unique(keys, return_index=True, return_inverse=True)
        listed, heads = first[row[cells]] == cells, variables[first // count]
        rows = interval_rows(case, heads, row[cells[listed]], instances[places[listed]])
        starts, code = case.size[heads].cumsum() - case.size[heads], self.code[heads]
        matters = (code[rows.row] == UNCERTAIN) | (code[rows.row] == rows.code)
        opened = np.bincount(rows.row, matters & (rows.upper - rows.lower > POINT)) > 0
        row, seen = row.reshape(-1, count), self.code[variables] != UNCERTAIN
        if (met := opened[row] & np.isfinite(self.log_weights[self.part[variables]])).any():
            raise OpenRowSampled(variables.item(met.any(axis=1).argmax()))

        with np.errstate(divide="ignore"):
            likelihoods = np.log(rows.lower[starts + code.clip(0)])
        for variable, entries in zip(variables[seen].tolist(), row[seen], strict=True):
            self.log_weights[self.part[variable]] += likelihoods[entries]
        if not seen.all():
            sampler = CategoricalSampler(
                [entries.tolist() for entries in np.split(rows.upper, starts[1:])]
            )
            drawn = sampler.draw(row[~seen].ravel(), self.rng).reshape(-1, count)
            self._set(variables[~seen], drawn - starts[row[~seen]])
        self._exclude_denied(variables, count)

    def _exclude_denied(self, variables: Ids, count: int) -> None:
        """Drops the worlds with a value to which an uncertain fact gives nothing."""
        case = self.case
        for variable in variables[self.fitted[variables]].tolist():
            propositions = case.value_propositions(np.array([variable]))[2]
            denied = propositions[case.stated[propositions ^ 1] >= 1 - TOLERANCE]
            excluded = unpack(self._bits(denied), count).any(axis=0)
            self.log_weights[self.part[variable], excluded] = -np.inf


def _yes_no_roots(builder: NetworkBuilder, variables: Ids) -> tuple[Ids, Floats]:
    """Those of the variables that are yes/no and have one closed row, with its probability."""
    case = builder.case
    yes_no = case.net.indicators.domain.take(variables, mode="wrap") == YES_NO
    variables = variables[yes_no & ~builder.observed[variables]]
    variables = variables[Families(case, variables, builder.kept, builder.code).parents.sizes == 0]
    cpts = tabulate(Families(case, variables, builder.kept, builder.code), builder.possible)
    return variables[~cpts.open], cpts.rows.lower[::2][~cpts.open]


def _relative(logs: Floats) -> Floats:
    """Each row's weights, with the greatest as 1."""
    weights: Floats = np.exp(logs - logs.max(axis=1, keepdims=True).clip(np.finfo(float).min))
    return weights


def _fitted(weights: Floats, findings: list[tuple[Mask, Floats]]) -> Floats:
    """Jeffrey's rule on samples. Each finding has [alternative, world] and its probabilities."""
    cuts = np.cumsum([len(stated) for _, stated in findings])[:-1]

    def reweighted(logs: Floats) -> tuple[Floats, list[Floats]]:
        pairs = zip(findings, np.split(np.exp(logs), cuts), strict=True)
        factors = [holding * factor for (holding, _), factor in pairs]
        return weights * np.prod([factor.sum(axis=0) for factor in factors], axis=0), factors

    def weigh(logs: Floats) -> tuple[Floats, Floats]:
        fitted, factors = reweighted(logs)
        shares = np.concatenate(
            [factor / factor.sum(axis=0).clip(1e-300) @ fitted for factor in factors]
        )
        return np.log(fitted.sum(keepdims=True)), shares[:, None] / fitted.sum()

    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        logs, holds = jeffrey.reweigh(weigh, np.concatenate([s for _, s in findings])[:, None])
    return reweighted(logs)[0] * holds
