"""Rules as the learners hand them over."""

from typing import NamedTuple

from attrs import frozen

from ruledsl.learning.tables.columns import Item
from ruledsl.syntax.diagnostics import Diagnostic


class CountedRule(NamedTuple):
    """The conditions hold in `covered` rows of known conclusion, and it holds in `hits` of them."""

    conditions: tuple[Item, ...]
    conclusion: Item
    hits: int
    covered: int
    probability: float


@frozen
class Outcome:
    rules: list[CountedRule]
    remarks: list[str]
    """For the head of the file."""
    notes: list[Diagnostic]
    """For the head of the file, and for the user at once."""
