"""`ruledsl fit`."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

import click

from ruledsl.commands import options
from ruledsl.commands.data_options import checking_usage, table_as_trace
from ruledsl.commands.output import progress, spare_inputs, warn, write
from ruledsl.files.rules import with_line_ends_of

if TYPE_CHECKING:
    from ruledsl.api.knowledge import KnowledgeBase


@click.command("fit")
@options.knowledge_base
@click.argument("data")
@table_as_trace
@options.output
def command(
    kb: KnowledgeBase, data: str, action: str | None, episode: str | None, output: str | None
) -> None:
    """Re-estimate the rules' probabilities from a table or a trace, by maximum likelihood.

    Comments and layout are kept. -o may name KB itself.
    """
    spare_inputs(output, [data])
    with checking_usage(), progress() as report:
        fitted = kb.fit(data, action=action, episode=episode, progress=report)
    warn(fitted.warnings)
    text = fitted.to_text(os.path.dirname(output)) if output and output != "-" else fitted.to_text()
    write(with_line_ends_of(kb.path, text), output)
