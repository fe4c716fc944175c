"""Conditional probability tables (CPTs) with intervals in their open rows, many at a time."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np
from attrs import frozen

from ruledsl.arrays.keys import expand_ranges, group
from ruledsl.arrays.ragged import Ragged, sums
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.belief.bayes.construction.case import UNCERTAIN, GroundCase
from ruledsl.belief.combining import WAYS
from ruledsl.belief.ground.net import LIKELIEST, NOISE
from ruledsl.belief.ground.propositions import ALWAYS
from ruledsl.belief.ml.intervals import VariableBatch

POINT = 1e-6  # so that three times 0.3333333 is a whole row


class Families:
    """Variables with their instances that may apply, and the uncertain parents that those read.

    Only `kept` instances count. Conditions on variables with a certain `code` are tested here.
    """

    def __init__(self, case: GroundCase, variables: Ids, kept: Mask, code: Ids) -> None:
        self.case, self.variables = case, variables
        owners, instances = case.compiled.concluding.gather(variables)
        owners, instances = owners[kept[instances]], instances[kept[instances]]
        readers, tests = case.conditions.gather(instances)
        read = case.compiled.variable[tests >> 1]
        certain = code[read] != UNCERTAIN
        alive = np.ones(len(instances), np.bool_)
        alive[readers[certain][~case.holds(tests[certain], code[read[certain]])]] = False
        free = ~certain & alive[readers]
        self.owners, self.instances = owners[alive], instances[alive]
        self.readers: Ids = (alive.cumsum() - 1)[readers[free]]
        """Each uncertain condition's place in `instances`. `tests` are their propositions."""
        self.tests, read = tests[free], read[free]
        first, self.links = group([self.owners[self.readers], read])
        counts = np.bincount(self.owners[self.readers[first]], minlength=len(variables))
        self.parents = Ragged.sized(counts, read[first])
        """`links` index its items, by condition."""

    @cached_property
    def combinations(self) -> Floats:
        """The rows of each one's table."""
        logs = np.log2(self.case.size[self.parents.items])
        rows: Floats = np.exp2(sums(self.parents.owners, logs, len(self.variables)).clip(max=99))
        return rows.round()

    @cached_property
    def counts(self) -> Ids:
        """How many instances of each may apply."""
        return np.bincount(self.owners, minlength=len(self.variables))


@frozen(eq=False)
class Cpts:
    """The rows of some families' tables, end to end. The last parent varies fastest."""

    family: Ids
    """By row."""
    rows: IntervalRows
    reachable: Mask
    """The rows whose parents' values are all possible."""
    covered: Mask
    """The rows in which some instance applies."""

    @property
    def open(self) -> Mask:
        return self.rows.open & self.reachable

    def values(self, case: GroundCase, variables: Ids, among: Mask | bool = True) -> Ids:
        """The value of each entry, `among` these, that can happen. `variables` are by family."""
        row, code, _, upper, _ = self.rows
        possible = among & self.reachable[row] & (upper > 0)
        values: Ids = case.starts[variables[self.family[row[possible]]]] + code[possible]
        return values


class IntervalRows(NamedTuple):
    """Distributions end to end. Entry `i` is for the value `code[i]` in the row `row[i]`."""

    row: Ids
    code: Ids
    lower: Floats
    upper: Floats
    open: Mask


def tabulate(families: Families, possible: Mask) -> Cpts:
    """`possible` is by value."""
    case, parents = families.case, families.parents
    counts = families.combinations.astype(np.intp)
    family, rest = expand_ranges(np.zeros(len(counts), np.intp), counts)
    reachable = np.ones(len(family), np.bool_)
    for back in range(1, parents.sizes.max(initial=0) + 1):
        rows = (parents.sizes[family] >= back).nonzero()[0]
        parent = parents.items[parents.starts[family[rows] + 1] - back]
        rest[rows], codes = np.divmod(rest[rows], case.size[parent])
        reachable[rows] &= possible[case.starts[parent] + codes]
    places, rows = _applying(families)
    rows += (counts.cumsum() - counts)[families.owners[places]]
    covered = np.zeros(len(family), np.bool_)
    covered[rows] = True
    heads, needed = families.variables[family], reachable[rows]
    if (case.way[families.variables] == LIKELIEST).all():
        needed[:] = True  # an export shows these rows. Clues, however, may clash in them.
    table = interval_rows(case, heads, rows[needed], families.instances[places[needed]], reachable)
    return Cpts(family, table, reachable, covered)


def _applying(families: Families) -> tuple[Ids, Ids]:
    """Pairs each instance, by its place, with each row of its table in which it applies."""
    case, parents = families.case, families.parents
    if not len(families.tests):
        return np.arange(len(families.instances)), np.zeros(len(families.instances), np.intp)
    # A slot is an instance with one of its variable's parents, and lists the values that pass.
    counts = parents.sizes[families.owners]
    sizes = case.size[parents.gather(families.owners)[1]]
    first_slot, readers = counts.cumsum() - counts, families.readers
    tested = first_slot[readers] + families.links - parents.starts[families.owners[readers]]
    allowed = _passing_values(case, sizes, tested, families.tests)

    places, rows = np.arange(len(counts)), np.zeros(len(counts), np.intp)
    for position in range(counts.max()):
        more = counts[places] > position
        slots = first_slot[places[more]] + position
        owners, codes = allowed.gather(slots)
        places = np.concatenate((places[~more], places[more][owners]))
        rows = np.concatenate((rows[~more], (rows[more] * sizes[slots])[owners] + codes))
    return places, rows


def _passing_values(case: GroundCase, sizes: Ids, slots: Ids, tests: Ids) -> Ragged:
    """For each slot, with `sizes` values, the codes that pass its tests. `slots` is by test."""
    # Slots share few tests. Each takes the values that pass one of its own, and then the others.
    lead = np.full(len(sizes), ALWAYS)
    lead[slots] = tests
    first, kinds = group([lead, sizes])
    owners, codes = expand_ranges(np.zeros(len(first), np.intp), sizes[first])
    leads = lead[first][owners]
    passing = leads == ALWAYS
    passing[~passing] = case.holds(leads[~passing], codes[~passing])
    shared = Ragged.sized(np.bincount(owners[passing], minlength=len(first)), codes[passing])
    allowed = Ragged.sized(shared.sizes[kinds], shared.gather(kinds)[1])
    if not len(others := (lead[slots] != tests).nonzero()[0]):
        return allowed
    owners, entries = expand_ranges(allowed.starts[slots[others]], allowed.sizes[slots[others]])
    passing = np.ones(len(allowed.items), np.bool_)
    passing[entries[~case.holds(tests[others][owners], allowed.items[entries])]] = False
    return allowed.filtered(passing)


def interval_rows(
    case: GroundCase, heads: Ids, rows: Ids, instances: Ids, needed: Mask | np.bool_ = np.True_
) -> IntervalRows:
    """A row for each of the `heads`, in which the instances paired with that row apply.

    An open row that is not `needed` is closed, with a distribution from within its intervals.
    """
    row, code = expand_ranges(np.zeros(len(heads), np.intp), case.size[heads])
    lower, upper = np.empty((2, len(row)))
    ways = case.way[heads]
    for way in np.bincount(ways).nonzero()[0].tolist():
        chosen = ways == way
        pairs, entries = chosen[rows], chosen[row]
        numbers = (chosen.cumsum() - 1)[rows[pairs]]
        lower[entries], upper[entries] = _ends(case, way, heads[chosen], numbers, instances[pairs])
    if not case.binary[heads].all():
        indicators = case.propositions(heads[row], code) >> 1
        _bound_by_total(row, lower, upper, case.named[indicators], case.unnamed[indicators])
    width = upper - lower
    opened = (np.bincount(row[width > POINT], minlength=len(heads)) > 0) & needed
    points = (lower + upper) / 2
    points[(points < NOISE) & (ways == LIKELIEST)[row]] = 0
    points /= sums(row, points)[row]
    within = opened[row]
    return IntervalRows(
        row, code, np.where(within, lower, points), np.where(within, upper, points), opened
    )


def _ends(
    case: GroundCase, way: int, heads: Ids, rows: Ids, instances: Ids
) -> tuple[Floats, Floats]:
    """The lower and upper ends of each row's values."""
    compiled = case.compiled
    if compiled.corrections and len(heads) > 1 and (heads == heads[0]).all():
        batch = VariableBatch(compiled, heads[:1])  # one variable's rows are cases side by side
        applies = np.zeros((len(batch.instances), len(heads)))
        applies[case.net.positions.take(instances, mode="wrap"), rows] = 1
        rates = compiled.unconditional[batch.instances]
        applies[rates] = applies[rates].max(axis=1, keepdims=True)
    elif compiled.corrections:  # overriders are found by their places among all the instances
        batch, sizes = VariableBatch(compiled, heads), compiled.concluding.sizes[heads]
        applies = np.zeros((len(batch.instances), 1))
        applies[
            (sizes.cumsum() - sizes)[rows] + case.net.positions.take(instances, mode="wrap")
        ] = 1
    else:
        batch, applies = VariableBatch(compiled, heads, (rows, instances)), np.ones((len(rows), 1))
    ends = np.column_stack([end.T.ravel() for end in WAYS[way](batch, applies, case.named)])
    values = np.ones(ends.shape, np.bool_)
    values[:, 1] = case.binary[heads].repeat(compiled.width[heads])
    lower, upper = ends[values], 1 - ends[:, ::-1][values]
    return lower, np.where(upper - lower < NOISE, lower, upper)


def _bound_by_total(row: Ids, lower: Floats, upper: Floats, named: Mask, unnamed: Mask) -> None:
    """Narrows each row's intervals, in place, to what distributions within them can reach."""
    lower[~named | unnamed], upper[~named], upper[unnamed] = 0, 0, 1
    lower /= sums(row, lower).clip(min=1)[row]
    upper /= sums(row, upper).clip(NOISE, 1)[row]
    least, most = sums(row, lower)[row], sums(row, upper)[row]
    lower[:], upper[:] = np.maximum(lower, 1 - most + upper), np.minimum(upper, 1 - least + lower)
    np.maximum(upper, lower, out=upper)
