"""ITRULE (Smyth and Goodman): the K best rules of a table by J-measure."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ruledsl.data.dataset import Dataset
from ruledsl.diagnostics import Diagnostic, Span, plural
from ruledsl.learning.progress import Progress
from ruledsl.learning.rounding import decisive, rounded, rounded_together
from ruledsl.learning.tables.columns import ColumnProfile, TableProfile, listed, most_values
from ruledsl.learning.tables.conditions import ColumnCondition, condition_bits, quantile_cuts
from ruledsl.learning.tables.counting import SupportCounter
from ruledsl.learning.tables.settings import DEFAULT_CONDITIONS, DEFAULT_TOP, TableSettings
from ruledsl.learning.tables.top_rules.apriori import Apriori
from ruledsl.learning.tables.top_rules.branch_and_bound import BranchAndBound
from ruledsl.learning.tables.top_rules.ranking import RankedRule, RuleLattice, TopKSearch
from ruledsl.learning.tables.writing import CountedRule, FoundRules, base_rates
from ruledsl.syntax import printer

_CUTS = 200  # thresholds in all, shared among the numeric columns
_FEWEST_CUTS = 8  # for one column


def top_rules(
    data: Dataset,
    profile: TableProfile,
    settings: TableSettings,
    counter: SupportCounter,
    progress: Progress,
) -> FoundRules:
    """The passes: list the conditions, make their bitsets, search, and report what was skipped."""
    items, space = _search_space(data, profile)
    method: Callable[..., Apriori | BranchAndBound]
    if data.baskets is not None:
        method = partial(Apriori, baskets=data.baskets)
    else:
        bitsets = data.parts.keep(condition_bits, items)
        method = partial(BranchAndBound, count=partial(counter.count, bitsets, data.rows))
    search = method(
        space=space,
        top=settings.top or DEFAULT_TOP,
        max_conditions=settings.max_conditions or DEFAULT_CONDITIONS,
        keep_redundant=settings.keep_redundant,
        budget=settings.limits.candidates,
        progress=progress,
    )
    rules = _counted_rules(search.run(), items, space)
    features = profile.by_column
    concluded = [profile.target.column] if profile.target else {r.conclusion.column for r in rules}
    rates = [
        rate
        for column in sorted(concluded)
        for rate in _base_rates(features[column], bool(profile.target))
    ]
    remarks, warnings = _remarks(search, profile), _warnings(search, data, profile)
    return FoundRules([*rates, *rules], list(remarks), list(warnings))


def _base_rates(feature: ColumnProfile, target: bool) -> list[CountedRule]:
    """The plain frequencies. A target's tie is broken, so that every row is decided."""
    codes = feature.counts.nonzero()[0].tolist()
    rates = rounded_together((feature.counts[codes] / feature.counts.sum()).tolist())
    if target:
        rates = decisive(rates, codes.index(feature.commonest))
    return base_rates(
        feature, dict(zip(codes, rates, strict=True)), feature.counts, "base rate: {}"
    )


def _concluded(profile: TableProfile) -> list[ColumnProfile]:
    """The columns that rules may conclude: the target, or else every categorical column."""
    return [profile.target] if profile.target else [f for f in profile.inputs if not f.numbers]


def _cuts_per_column(profile: TableProfile) -> int:
    numeric = sum(1 for feature in profile.inputs if feature.numbers)
    return max(_FEWEST_CUTS, _CUTS // max(1, numeric))


def _search_space(
    data: Dataset, profile: TableProfile
) -> tuple[list[ColumnCondition], RuleLattice]:
    """The conditions that need a bitset, and the search space that refers to them by index."""
    most_cuts, searched = _cuts_per_column(profile), most_values(data.rows)
    conditions: list[tuple[ColumnCondition, int, int]] = []  # each with its slot and its count
    for feature in profile.inputs:
        slot = 3 * feature.column  # one each for `=`, `>=` and `<`
        if feature.numbers:
            below = np.cumsum(feature.counts[: feature.numbers])
            for cut in quantile_cuts(feature.counts[: feature.numbers], most_cuts):
                under, over = feature.around(cut)
                conditions.append((over, slot + 1, below[-1] - below[cut - 1]))
                conditions.append((under, slot + 2, below[cut - 1]))
        counts = feature.counts
        conditions += [(feature.equals(c), slot, counts[c]) for c in feature.categories(searched)]
    indices = {item: index for index, (item, _, _) in enumerate(conditions)}

    heads = []
    complete: ColumnCondition | None = None  # shared by all columns with no unknown cell
    for feature in _concluded(profile):
        counts = feature.counts.tolist()
        known = sum(counts)
        codes = [code for code in feature.categories(searched) if counts[code] < known]
        rows = feature.known()
        if known == data.rows:
            rows = complete = complete or rows
        known_item = indices.setdefault(rows, len(indices))
        for code in codes:
            head = indices.setdefault(feature.equals(code), len(indices))
            heads.append((head, known_item, feature.column, counts[code], known))

    slots, sizes = np.array([row[1:] for row in conditions], np.int64).reshape(-1, 2).T
    table = np.array(heads, np.int64).reshape(-1, 5)
    space = RuleLattice(data.rows, slots // 3, slots, sizes, table[:, :2], *table[:, 2:].T.copy())
    return list(indices), space


def _counted_rules(
    ranked: list[RankedRule], items: list[ColumnCondition], space: RuleLattice
) -> list[CountedRule]:
    heads, rates = space.masks[:, 0].tolist(), (space.concluded / space.known).tolist()
    return [
        CountedRule(
            tuple(map(items.__getitem__, body)),
            items[heads[head]],
            rounded(_probability(hits, misses, rates[head])),
            f"J={-minus_j:.6f}  {hits} of {hits + misses} rows",
        )
        for minus_j, _, head, body, hits, misses in ranked
    ]


def _probability(hits: int, misses: int, base_rate: float) -> float:
    """The relative frequency. With no miss it is an m-estimate (m = 1), to stay below 1."""
    return hits / (hits + misses) if misses else (hits + base_rate) / (hits + 1)


def _remarks(search: TopKSearch, profile: TableProfile) -> Iterator[str]:
    about = f" for {printer.name(profile.target.name)}" if profile.target else ""
    best = (
        "best rule" if len(search.ranking) == 1 else f"best {plural(len(search.ranking), 'rule')}"
    )
    longest, rows = plural(search.max_conditions, "condition"), plural(search.space.rows, "row")
    yield f"The {best}{about} by J-measure (in bits), with at most {longest}, from {rows}."
    most_cuts = _cuts_per_column(profile)
    if thinned := [feature.name for feature in profile.inputs if feature.numbers > most_cuts + 1]:
        yield f"Thresholds are chosen among {most_cuts} quantiles of {listed(thinned)}."


def _warnings(search: TopKSearch, data: Dataset, profile: TableProfile) -> Iterator[Diagnostic]:
    """One warning for each way in which the result may fall short of the exact top K."""

    def warning(code: str, message: str, hint: str) -> Diagnostic:
        return Diagnostic(code, message, Span.at(data.header.path), hint, "warning")

    doubt = "so better rules than these may exist"
    if search.truncated:
        length = plural(min(search.truncated), "condition")
        hint = (
            "name a --target, or lower --max-conditions or --top;"
            f" --limit candidates={10 * search.budget} searches longer"
        )
        message = f"the search was cut short at rules with {length}, {doubt}"
        yield warning("search-cut", message, hint)
    searched, concluded, min_j = most_values(data.rows), _concluded(profile), search.min_j(1)
    features = profile.by_column.values()
    if crowded := sorted(f.name for f in features if _may_matter(f, searched, concluded, min_j)):
        values = f"the {searched:,} commonest values of {listed(crowded)}"
        yield warning("search-cut", f"the search was cut to {values}, {doubt}", "lower --top")
    if not search.ranking:
        longest = plural(search.max_conditions, "condition")
        message = f"no rule with at most {longest} makes its conclusion more likely"
        yield warning("no-rules", message, "raise --max-conditions")


def _may_matter(
    feature: ColumnProfile, most: int, concluded: list[ColumnProfile], min_j: float
) -> bool:
    """Whether a value too rare to be searched could be part of a rule with J >= `min_j`."""
    counts = feature.counts[feature.numbers :]
    if len(counts) <= most or not concluded:
        return False
    share = min(np.sort(counts)[-most - 1] / min(f.counts.sum() for f in concluded), 1 / math.e)
    return bool(share and -share * np.log2(share) >= min_j)
