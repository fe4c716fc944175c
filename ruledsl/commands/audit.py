"""`ruledsl audit`."""

from typing import TYPE_CHECKING

import click

from ruledsl.commands import options
from ruledsl.commands.output import show

if TYPE_CHECKING:
    from ruledsl.api.knowledge import KnowledgeBase


@click.command("audit")
@options.knowledge_base
@click.argument("table")
@options.given
@options.as_json
def command(kb: "KnowledgeBase", table: str, given: tuple[str, ...], as_json: bool) -> None:
    """Each rule's updated probability and its error, with TABLE as the joint distribution.

    \b
    frequency  how often the conclusion holds where the conditions do
    updated    the same after the given evidence, by Jeffrey's rule
    path       the way in which that evidence passes through the rule
    eq. 8 gap  0 if the rule's near end screens its far end from the evidence
    J          the rule's information, in bits
    T, bound   the average error of trusting the rule whatever other rules say, and its ceiling
    misleads   T for the stated probability, where no more specific rule takes over
    """
    show(kb.audit(table, given=given), as_json)
