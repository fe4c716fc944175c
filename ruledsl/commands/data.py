"""The commands that read data: `learn`, `fit` and `score`."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import click

from ruledsl.files.rules import with_line_ends_of
from ruledsl.shell import options
from ruledsl.shell.output import save_plot, show, spare_inputs, warn, write
from ruledsl.shell.status import progress

if TYPE_CHECKING:
    from ruledsl.api.knowledge import KnowledgeBase


@click.command()
@click.argument("data", metavar="TABLE|FACTS|TRACE")
@options.learning
@options.output
@click.option("--json", "as_json", is_flag=True, help="With --cv: write its figures as JSON.")
@options.limit
@options.reading
def learn(data: str, output: str | None, as_json: bool, **settings: Any) -> None:
    """Learn belief rules from a table or from facts, or action rules from a trace.

    With --target alone, a small set of rules that predicts that column; with --combine evidence,
    a scorecard. With --top, or with neither, the best rules by J-measure (20 by default).
    From the facts that a .rules file states or loads, first-order rules that predict its relations.
    """
    from ruledsl.api.learn import CrossValidatedBase
    from ruledsl.api.learn import learn as learn_rules

    if as_json and not settings["cv"]:
        raise click.UsageError("--json needs --cv: the rules themselves are written as a rule file")
    spare_inputs(output, [data, *filter(None, [settings["near"]])])
    with options.usage_errors(), progress() as report:
        kb = learn_rules(data, **settings, progress=report)
    warn(kb.warnings)
    saving = output not in (None, "-")
    if saving or not as_json:
        write(kb.to_text(), output)
    if isinstance(kb, CrossValidatedBase) and (saving or as_json):
        show(kb.held_out, as_json)


@click.command()
@options.knowledge_base
@click.argument("data")
@options.trace_columns
@options.output
def fit(kb: KnowledgeBase, data: str, output: str | None, **columns: Any) -> None:
    """Re-estimate the rules' probabilities from a table, facts or a trace, by maximum likelihood.

    Comments and layout are kept. -o may name KB itself.
    """
    spare_inputs(output, [data])
    with options.usage_errors(), progress() as report:
        fitted = kb.fit(data, **columns, progress=report)
    warn(fitted.warnings)
    text = fitted.to_text(os.path.dirname(output)) if output and output != "-" else fitted.to_text()
    write(with_line_ends_of(kb.path, text), output)


@click.command()
@options.knowledge_base
@click.argument("data")
@options.scoring
@options.as_json
def score(kb: KnowledgeBase, data: str, as_json: bool, plot: str | None, **settings: Any) -> None:
    """How well belief rules predict a table's column or held-out facts, or action rules a trace."""
    with options.usage_errors():
        result = kb.score(data, **settings)
        if plot:
            save_plot(result, plot, [data, kb.path])
    show(result, as_json)
