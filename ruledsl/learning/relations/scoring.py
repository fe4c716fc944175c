"""Link prediction scores: filtered mean reciprocal rank (MRR), Hits@k and calibration.

The interpreter gives the probabilities, so any belief rules can be scored.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce
from operator import add
from typing import TYPE_CHECKING, Any

import numpy as np
from attrs import evolve, frozen

from ruledsl.arrays.keys import distinct
from ruledsl.arrays.ragged import joined
from ruledsl.arrays.types import EMPTY, Floats, Ids
from ruledsl.belief.infer import infer
from ruledsl.belief.options import InferenceOptions
from ruledsl.diagnostics import Diagnostic, RuleError, Span, did_you_mean, plural
from ruledsl.display.parts import Cell, Grid, Part, Styled
from ruledsl.display.plots import Curve, roc_and_calibration
from ruledsl.display.result import Result
from ruledsl.learning.metrics import Forecasts
from ruledsl.learning.relations.facts import StatedFacts, negatives_suffice, require_same_shape
from ruledsl.match.constants import TRUE_ID, Constants
from ruledsl.match.relation import Relation, concatenate
from ruledsl.program.model import Program
from ruledsl.syntax.tree import BLANK, Atom

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TIE = 12  # decimals to which equal probabilities agree


@frozen(eq=False)
class RankedFacts:
    """The held-out facts of one name. A fact has a rank for each argument, or for its value."""

    name: str
    facts: int
    ranks: Floats
    forecasts: Forecasts
    auc: float | None = None
    """The area under the ROC curve, if false facts were held out too."""

    @property
    def mrr(self) -> float:
        return float((1 / self.ranks).mean())

    def hits(self, within: int) -> float:
        return float((self.ranks <= within).mean())

    def figures(self) -> dict[str, Any]:
        hits = {f"hits_at_{within}": self.hits(within) for within in (1, 10)}
        error = self.forecasts.calibration_error
        return {"facts": self.facts, "mrr": self.mrr, **hits, "calibration_error": error}


@frozen(eq=False, repr=False)
class RelationScore(Result):
    relations: tuple[RankedFacts, ...]
    warnings: tuple[Diagnostic, ...] = ()

    @property
    def total(self) -> RankedFacts:
        parts = self.relations
        forecasts = reduce(add, (part.forecasts for part in parts))
        ranks = joined(part.ranks for part in parts)
        return RankedFacts("all", sum(part.facts for part in parts), ranks, forecasts)

    @property
    def mrr(self) -> float:
        return self.total.mrr

    def hits(self, within: int) -> float:
        """The share of ranks that are no worse than `within`."""
        return self.total.hits(within)

    @property
    def calibration_error(self) -> float | None:
        return self.total.forecasts.calibration_error

    def __repr__(self) -> str:
        return f"<RelationScore: MRR {self.mrr:.4f} on {plural(self.total.facts, 'fact')}>"

    def parts(self) -> Iterable[Part]:
        yield Styled(f"Filtered ranks of {plural(self.total.facts, 'held-out fact')}", "title")
        listed = (*self.relations, self.total) if len(self.relations) > 1 else self.relations
        rows = [(one.name, *map(_cell, one.figures().values())) for one in listed]
        yield Grid(("relation", "facts", "MRR", "Hits@1", "Hits@10", "calibration error"), rows)
        for one in (one for one in self.relations if one.auc is not None):
            yield f"Against its false facts, {one.name} has an AUC of {one.auc:.4f}."
        if bins := [tuple(map(_cell, one.values())) for one in self._calibration()]:
            yield ""
            yield Styled("Calibration", "title")
            yield Grid(("predicted", "observed", "atoms"), bins)

    def _calibration(self) -> list[dict[str, float]]:
        curve = zip(*(a.tolist() for a in self.total.forecasts.calibration_curve()), strict=True)
        return [{"predicted": p, "observed": rate, "atoms": round(n)} for p, rate, n in curve]

    def plot(self) -> Figure:
        """The ROC and calibration curves of the concluded atoms, as a matplotlib figure."""
        every = self.total.forecasts
        roc = [Curve("all", *every.roc_curve())] if every.has_both_outcomes else []
        curve = Curve("all", *every.calibration_curve()[:2])
        return roc_and_calibration(plural(self.total.facts, "held-out fact"), roc, [curve])

    def to_json(self) -> dict[str, Any]:
        relations = {one.name: one.figures() | {"auc": one.auc} for one in self.relations}
        return {**self.total.figures(), "calibration": self._calibration(), "relations": relations}


def _cell(figure: float | None) -> Cell:
    return "-" if figure is None else figure if isinstance(figure, int) else f"{figure:.4f}"


def score(
    program: Program,
    held_out: Program,
    known: Sequence[Program],
    path: str,
    target: str | None,
    options: InferenceOptions,
) -> RelationScore:
    """Ranks the `held_out` facts. Those of the program and of the `known` are no rivals."""
    constants = Constants()
    stated, new, *others = (StatedFacts(one, constants) for one in (program, held_out, *known))
    for other in (held_out, *known):
        require_same_shape(program, other)
    _require_facts(stated, new, path, target)
    objects = len(distinct(joined(one.objects for one in (stated, new, *others))))
    scored, repeated = [], 0
    for name in [target] if target else new.true:
        if not held_out.signatures[name].arity:
            continue
        true = stated.without(name, new.true[name])
        repeated += new.true[name].size - true.size
        if true.size:
            false = stated.without(name, new.false.get(name, true.take(EMPTY)))
            answers = [one.true[name] for one in (stated, new, *others) if name in one.true]
            rows, chances = _predictions(program, name, options, constants, len(true.columns))
            yes_no = name in new.false
            ranks = _ranks(true, concatenate(answers).distinct(), rows, chances, objects, yes_no)
            labelled = yes_no and negatives_suffice(true.size, false.size)
            if not yes_no:
                judged = true.find(rows.columns[:-1]) >= 0
            elif labelled:
                both = concatenate([true, false])
                rows, chances = both, np.append(chances, 0)[rows.find(both.columns)]
                judged = np.ones(both.size, np.bool_)
            else:
                judged = ~np.any([one.states(name, rows) for one in (stated, *others)], axis=0)
            outcomes = true.find(rows.columns) >= 0
            judged |= outcomes
            forecasts = Forecasts.of(chances[judged], outcomes[judged])
            scored.append(
                RankedFacts(name, true.size, ranks, forecasts, forecasts.auc if labelled else None)
            )
    if not scored:
        message = "no fact with arguments here is new to the rule file, so there is nothing to rank"
        hint = "score against facts that were held out of the file"
        raise RuleError(Diagnostic("no-facts", message, Span.at(path), hint))
    message = f"left out {plural(repeated, 'fact')} that the rule file already states"
    note = Diagnostic("stated-facts", message, Span.at(path), severity="warning")
    return RelationScore(tuple(scored), (note,) if repeated else ())


def _require_facts(stated: StatedFacts, new: StatedFacts, path: str, target: str | None) -> None:
    if not len(stated):
        message = "the rule file states no facts for its rules to reason from"
        hint = "score a file that includes both the rules and the facts that they were learned from"
        raise RuleError(Diagnostic("no-facts", message, stated.program.belief_rules[0].span, hint))
    if target is not None and target not in new.true:
        hint = did_you_mean(target, new.true)
        raise RuleError(Diagnostic("unfit-target", f"no fact names {target}", Span.at(path), hint))
    if stated.program.concluded.isdisjoint([target] if target else new.true):
        message = f"no rule concludes {target or 'any name that these facts state'}"
        hint = "held-out facts are a .rules file, or a table of subject, relation and object"
        raise RuleError(Diagnostic("unfit-target", message, Span.at(path), hint))


def _predictions(
    program: Program, name: str, options: InferenceOptions, constants: Constants, width: int
) -> tuple[Relation, Floats]:
    """The rows of a name that have a probability above 0, and their estimates."""
    parts, chances = [Relation((EMPTY,) * width)], [np.empty(0)]
    if name in program.concluded:
        if program.concluded <= program.unchained:  # then no other rule bears on this name
            rules = (rule for rule in program.belief_rules if rule.conclusion.atom.name == name)
            program = evolve(program, belief_rules=tuple(rules))
        signature = program.signatures[name]
        beliefs = infer(program, [Atom(name, (BLANK,) * signature.arity)], options)
        sections, spelt = beliefs.columns()
        numbers = constants.ids(spelt)
        for one in sections:
            columns = one.arguments if signature.yes_no else (*one.arguments, one.values)
            believed = (one.estimate > 0) & ((one.values == TRUE_ID) | (not signature.yes_no))
            parts.append(Relation(tuple(numbers[column[believed]] for column in columns)))
            chances.append(one.estimate[believed].round(_TIE))
    return concatenate(parts), np.concatenate(chances)


def _ranks(
    facts: Relation, answers: Relation, rows: Relation, chances: Floats, objects: int, yes_no: bool
) -> Floats:
    """Each fact's rank among the rows that differ in one place, and are not known `answers`.

    Ties take their mean rank.
    """
    levels, heights = np.unique(np.append(chances, 0), return_inverse=True)
    level = heights[rows.find(facts.columns)]
    rivals = answers.find(rows.columns) < 0
    rows, heights = rows.take(rivals), heights[:-1][rivals]
    width, ranks = len(facts.columns), []
    if not yes_no:
        objects = len(distinct(np.append(answers.columns[-1], rows.columns[-1])))
    for place in range(width) if yes_no else [width - 1]:
        asked, offered, answered = _questions(place, facts, rows, answers)
        keys = np.sort(offered * len(levels) + heights)
        first, low, high, end = (
            keys.searchsorted(asked * len(levels) + height)
            for height in (0, level, level + 1, len(levels))
        )
        unlisted = objects - np.bincount(answered)[asked] - (end - first)
        ranks.append(1 + end - high + np.where(level > 0, high - low, unlisted) / 2)
    return np.concatenate(ranks)


def _questions(place: int, *relations: Relation) -> list[Ids]:
    """Numbers the rows of the relations by all their columns but one."""
    every = concatenate(relations)
    rest = (*every.columns[:place], *every.columns[place + 1 :], np.zeros(every.size, np.int32))
    numbers = Relation(rest).index(tuple(range(len(rest)))).groups()[1].astype(np.int64)
    return np.split(numbers, np.cumsum([one.size for one in relations])[:-1])
