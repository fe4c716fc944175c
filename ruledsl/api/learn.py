"""`learn`: checks the options, reads the data and calls one of the learners."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from attrs import evolve, field, frozen

from ruledsl.api import arguments
from ruledsl.api.arguments import Texts, each
from ruledsl.api.data_kinds import is_rule_source, stated_in
from ruledsl.api.knowledge import KnowledgeBase
from ruledsl.api.loading import from_statements
from ruledsl.data.options import DEFAULT_READING, ReadOptions
from ruledsl.data.trace_columns import TraceColumns
from ruledsl.files.rules import read_text
from ruledsl.learning.progress import Progress, quiet
from ruledsl.learning.tables.settings import TableSettings
from ruledsl.limits import Limits

if TYPE_CHECKING:
    from ruledsl.belief.tables.threshold import DecisionThreshold
    from ruledsl.data.partitions import Workers
    from ruledsl.learning.relations.learner import RelationSettings
    from ruledsl.learning.tables.scoring import TableScore


@frozen(eq=False, repr=False)
class CrossValidatedBase(KnowledgeBase):
    """Rules learned from all the rows, with the learner's cross-validated score."""

    held_out: TableScore = field(kw_only=True)


def learn(
    data: Any,
    *,
    target: str | None = None,
    top: int | None = None,
    combine: str | None = None,
    max_rules: int | None = None,
    max_conditions: int | None = None,
    weight: str | None = None,
    baskets: bool = False,
    order: str | None = None,
    item: str | None = None,
    categorical: bool = False,
    keep_unknown: bool = False,
    keep_redundant: bool = False,
    ignore: Texts = (),
    keep: Texts = (),
    cv: int | None = None,
    seed: int | None = None,
    threshold: float | str | None = None,
    workers: Workers | None = None,
    action: str | None = None,
    episode: str | None = None,
    time: str | None = None,
    reward: str | None = None,
    done: str | None = None,
    history: int | None = None,
    significance: float | None = None,
    near: str | os.PathLike[str] | Mapping[str, tuple[str, ...]] | None = None,
    match_objects: bool = False,
    like: KnowledgeBase | None = None,
    limits: Limits | None = None,
    reading: ReadOptions = DEFAULT_READING,
    progress: Progress | None = None,
) -> KnowledgeBase:
    """Belief rules from a table (a path or a data frame), or action rules from a trace.

    From a `.rules` file, a knowledge base or triples, first-order rules that predict the facts.
    For a table, `target` alone gives a small set of rules that predicts that column, and `top`
    gives exactly the best rules by J-measure. `combine="evidence"` gives a scorecard. With `cv`,
    the result also has `held_out` figures. With `baskets`, the data may be a list of lists.
    With `like`, a column that is a yes/no variable of that base is read as one.
    The options are those of `ruledsl learn`. The learner's notes are in `warnings`.
    """
    from ruledsl.files.traces import is_trace

    ignore, keep = each(ignore), each(keep)
    columns = TraceColumns(action, episode, time, reward, done, ignore, keep)
    if is_rule_source(data) or (not baskets and _holds_triples(data, target, order)):
        from ruledsl.learning.relations import learner as relations

        arguments.refuse_for_facts(
            weight=weight,
            baskets=baskets,
            order=order,
            item=item,
            keep=keep,
            cv=cv,
            categorical=categorical,
            keep_unknown=keep_unknown,
            threshold=threshold,
            keep_redundant=keep_redundant,
            seed=seed,
            scheduler=workers,
            near=near,
            history=history,
            significance=significance,
            match_objects=match_objects,
            action=action,
            episode=episode,
            time=time,
            reward=reward,
            done=done,
        )
        wanted = relations.RelationSettings(target, top, max_rules, max_conditions, ignore)
        _check_relations(wanted, combine)
        found = relations.learn(*stated_in(data, limits, reading), wanted, progress or quiet)
        return from_statements(found.lines, limits=limits, warnings=found.notes)
    if baskets or not is_trace(data, columns):
        arguments.refuse_for_table(
            history=history,
            significance=significance,
            near=near,
            match_objects=match_objects,
        )
        settings = TableSettings(
            target,
            top,
            max_conditions,
            categorical,
            keep_redundant,
            ignore,
            keep,
            limits or Limits(),
            combine=combine,
            max_rules=max_rules,
            weight=weight,
            baskets=baskets or order is not None or item is not None,
        )
        arguments.table_settings(settings)
        _check_validation(settings, cv, seed, threshold)
        if settings.baskets:
            arguments.refuse({"weight": weight, "action": action}, "is not for baskets")
            data = _baskets(data, order, item, reading, settings, cv)
        elif like:
            data = _with_yes_no_columns(data, like, reading)
        return _from_table(
            data,
            settings,
            keep_unknown,
            cv,
            seed or 0,
            workers,
            progress or quiet,
            reading,
            arguments.threshold(threshold),
        ).with_reading(reading)

    from ruledsl.files.traces import read_trace
    from ruledsl.learning.traces import learner
    from ruledsl.learning.traces import settings as tracing

    arguments.refuse_for_trace(
        target=target,
        top=top,
        max_conditions=max_conditions,
        keep_unknown=keep_unknown,
        keep_redundant=keep_redundant,
        combine=combine,
        max_rules=max_rules,
        weight=weight,
        order=order,
        item=item,
        threshold=threshold,
        cv=cv,
        seed=seed,
        scheduler=workers,
    )
    arguments.at_least(0, history=history)
    if significance is None:
        significance = tracing.TraceSettings().significance
    if not 0 < significance < 1:
        raise arguments.OptionError(f"--significance must be between 0 and 1, not {significance}")
    if isinstance(near, str | os.PathLike):
        near = tracing.parse_near(read_text(near), os.fspath(near))
    trace = read_trace(data, columns, reading=reading)
    learned = learner.learn(
        trace,
        tracing.TraceSettings(significance, history or 0, near, match_objects, categorical),
        progress,
    )
    notes = dict.fromkeys((*trace.warnings, *learned.notes))
    return from_statements(learned.lines, limits=limits, warnings=notes).with_reading(reading)


def _holds_triples(data: Any, *columns: str | None) -> bool:
    """Whether a table's header says that it is a knowledge graph, and no option names a column."""
    from ruledsl.files.fact_tables import TRIPLE_HEADINGS, has_triple_header

    named = {column.casefold() for column in columns if column}
    return named.isdisjoint(TRIPLE_HEADINGS) and has_triple_header(data)


def _check_relations(settings: RelationSettings, combine: str | None) -> None:
    top, most = settings.top, settings.max_rules
    arguments.at_least(1, top=top, max_rules=most, max_conditions=settings.max_conditions)
    if top is not None:
        arguments.refuse({"max_rules": most, "combine": combine}, "does not go with --top")
    if combine not in (None, "causes"):
        raise arguments.OptionError(f"rules from relations combine as causes, not as {combine}")
    if settings.target in settings.ignore:
        raise arguments.OptionError(f"--ignore names the --target, {settings.target}")


def _check_validation(
    settings: TableSettings, cv: int | None, seed: int | None, threshold: float | str | None
) -> None:
    arguments.at_least(2, cv=cv)
    arguments.at_least(0, seed=seed)
    if settings.target is None:
        arguments.refuse({"cv": cv}, "needs a --target to predict")
    if cv is None:
        arguments.refuse({"seed": seed}, "needs --cv", "learning itself draws nothing at random")
        hint = "rules hold probabilities; give it to `infer --data` or `score`, which decide"
        arguments.refuse({"threshold": threshold}, "needs --cv", hint)


def _baskets(
    data: Any,
    order: str | None,
    item: str | None,
    reading: ReadOptions,
    settings: TableSettings,
    folds: int | None,
) -> Any:
    from ruledsl.files.baskets import read_baskets, read_pairs
    from ruledsl.learning.tables.top_rules.apriori import suits_apriori

    if order is None and item is None:
        baskets = read_baskets(data, reading)
    elif order is None or item is None or order == item:
        raise arguments.OptionError(
            "--order and --item go together, and name two different columns"
        )
    else:
        baskets = read_pairs(data, order, item, reading)
    sparse = folds is None and suits_apriori(baskets, settings)
    return baskets.sparse() if sparse else baskets.dense()


def _with_yes_no_columns(data: Any, base: KnowledgeBase, reading: ReadOptions) -> Any:
    """A table's `yes` and `1` become true where the base has a yes/no variable of that name."""
    from ruledsl.data.cells import as_yes_no
    from ruledsl.files.tables import read_table

    names = {name for name, signature in base.program.signatures.items() if signature.yes_no}
    if not names:
        return data
    table = read_table(data, reading)
    columns = ((as_yes_no(c) if c.name in names else None) or c for c in table.columns)
    return evolve(table, columns=tuple(columns))


def _from_table(
    source: Any,
    settings: TableSettings,
    keep_unknown: bool,
    folds: int | None,
    seed: int,
    workers: Workers | None,
    progress: Progress,
    reading: ReadOptions,
    threshold: DecisionThreshold | None,
) -> KnowledgeBase:
    from ruledsl.files.tables import read_dataset
    from ruledsl.learning.tables import learner
    from ruledsl.learning.tables.columns import with_truths_merged

    data = with_truths_merged(read_dataset(source, workers, keep_unknown, reading, settings.ignore))
    learned = learner.learn(data, settings, progress)
    if folds is None:
        return from_statements(learned.lines, limits=settings.limits, warnings=learned.notes)

    from ruledsl.learning.tables.validation import cross_validate

    held_out = cross_validate(
        data,
        settings,
        folds,
        seed,
        lambda lines: from_statements(lines).program,
        progress,
        threshold,
    )
    lines = (*learned.lines, "", *str(held_out).splitlines())
    kb = from_statements(lines, limits=settings.limits)
    return CrossValidatedBase(kb.program, kb.source, kb.path, learned.notes, held_out=held_out)
