"""The K best rules of a table (ITRULE): what the search chooses from, and what it leaves out."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce

import numpy as np

from ruledsl.data.dataset import Dataset
from ruledsl.learning.progress import Progress
from ruledsl.learning.tables.bitsets import Ints, Question, tally
from ruledsl.learning.tables.branch_and_bound import Search, Space
from ruledsl.learning.tables.columns import Feature, Item, Survey, item_bits, listed, most_values
from ruledsl.learning.tables.conditions import spread_cuts
from ruledsl.learning.tables.settings import DEFAULT_CONDITIONS, DEFAULT_TOP, TableSettings
from ruledsl.learning.tables.writing import CountedRule, Outcome
from ruledsl.syntax import printer
from ruledsl.syntax.diagnostics import Diagnostic, Span, plural

_CUTS = 200  # thresholds in all, shared among the numeric columns
_FEWEST_CUTS = 8  # for one column


def best_rules(
    data: Dataset, survey: Survey, settings: TableSettings, progress: Progress
) -> Outcome:
    numeric = [feature for feature in survey.inputs if feature.numbers]
    most_cuts = max(_FEWEST_CUTS, _CUTS // max(1, len(numeric)))
    searched = most_values(data.rows)
    concluded = [survey.target] if survey.target else [f for f in survey.inputs if not f.numbers]
    items, space = _space(data, survey.inputs, concluded, most_cuts, searched)
    bits = data.parts.keep(item_bits, items)

    def count(question: Question) -> Ints:
        return reduce(np.add, bits.map(tally, question))

    longest = settings.max_conditions or DEFAULT_CONDITIONS
    top, budget = settings.top or DEFAULT_TOP, settings.limits.candidates
    search = Search(space, count, top, longest, settings.keep_redundant, budget, progress)
    heads, rates = space.sides[:, 0].tolist(), (space.concluded / space.known).tolist()
    rules = [
        CountedRule(
            tuple(map(items.__getitem__, body)),
            items[heads[head]],
            hits,
            hits + misses,
            _probability(hits, misses, rates[head]),
        )
        for _, _, head, body, hits, misses in search.run()
    ]

    about = f" for {printer.name(survey.target.name)}" if survey.target else ""
    best = "best rule" if len(rules) == 1 else f"best {plural(len(rules), 'rule')}"
    remarks = [
        f"The {best}{about} by J-measure (in bits),"
        f" with at most {plural(longest, 'condition')}, from {plural(data.rows, 'row')}."
    ]
    if thinned := [feature.name for feature in numeric if feature.numbers > most_cuts + 1]:
        remarks.append(f"Thresholds are chosen among {most_cuts} quantiles of {listed(thinned)}.")
    features = {*survey.inputs, *concluded}
    crowded = sorted(
        f.name for f in features if _may_matter(f, searched, concluded, search.floor(1))
    )
    where = Span.at(data.header.path)
    notes = [
        Diagnostic(code, message, where, hint, "warning")
        for code, message, hint in _shortfalls(search, crowded, searched)
    ]
    return Outcome(rules, remarks, notes)


def _shortfalls(
    search: Search, crowded: list[str], searched: int
) -> Iterator[tuple[str, str, str]]:
    """The code, message and hint of each way in which the rules are not all that was asked for."""
    doubt = "so better rules than these may exist"
    if search.cuts:
        length = plural(min(search.cuts), "condition")
        hint = (
            "name a --target, or lower --max-conditions or --top;"
            f" --limit candidates={10 * search.budget} searches longer"
        )
        yield "search-cut", f"the search was cut short at rules with {length}, {doubt}", hint
    if crowded:
        values = f"the {searched:,} commonest values of {listed(crowded)}"
        yield "search-cut", f"the search was cut to {values}, {doubt}", "lower --top"
    if not search.found:
        longest = plural(search.max_conditions, "condition")
        message = f"no rule with at most {longest} makes its conclusion more likely"
        yield "no-rules", message, "raise --max-conditions"


def _space(
    data: Dataset,
    inputs: tuple[Feature, ...],
    concluded: list[Feature],
    most_cuts: int,
    searched: int,
) -> tuple[list[Item], Space]:
    conditions: list[tuple[Item, int, int]] = []  # each with its slot and its count
    for feature in inputs:
        slot = 3 * feature.column
        if feature.numbers:
            below = np.cumsum(feature.counts[: feature.numbers]).tolist()
            for cut in spread_cuts(feature.counts[: feature.numbers], most_cuts):
                under, over = feature.around(cut)
                conditions.append((over, slot + 1, below[-1] - below[cut - 1]))
                conditions.append((under, slot + 2, below[cut - 1]))
        counts = feature.counts.tolist()
        conditions += [(feature.equals(c), slot, counts[c]) for c in feature.categories(searched)]
    places = {item: place for place, (item, _, _) in enumerate(conditions)}

    heads = []
    complete: Item | None = None  # one bitset serves the columns that have no unknown cell
    for feature in concluded:
        counts = feature.counts.tolist()
        known = sum(counts)
        codes = [code for code in feature.categories(searched) if counts[code] < known]
        rows = feature.known()
        if known == data.rows:
            rows = complete = complete or rows
        whole = places.setdefault(rows, len(places))
        for code in codes:
            own = places.setdefault(feature.equals(code), len(places))
            heads.append((own, whole, feature.column, counts[code], known))

    slots, sizes = np.array([row[1:] for row in conditions], np.int64).reshape(-1, 2).T
    table = np.array(heads, np.int64).reshape(-1, 5)
    space = Space(data.rows, slots // 3, slots, sizes, table[:, :2], *table[:, 2:].T.copy())
    return list(places), space


def _probability(hits: int, misses: int, base_rate: float) -> float:
    """The frequency. A rule with no miss gets one more row, at the base rate: it is not certain."""
    return hits / (hits + misses) if misses else (hits + base_rate) / (hits + 1)


def _may_matter(feature: Feature, most: int, concluded: list[Feature], floor: float) -> bool:
    """Whether a value that is too rare to be searched could be part of a rule with J >= floor."""
    counts = feature.counts[feature.numbers :]
    if len(counts) <= most or not concluded:
        return False
    share = min(np.sort(counts)[-most - 1] / min(f.counts.sum() for f in concluded), 1 / np.e)
    return bool(share and -share * np.log2(share) >= floor)
