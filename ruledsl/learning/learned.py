"""What every learner returns: the lines of a rule file, and warnings."""

from attrs import frozen

from ruledsl.diagnostics import Diagnostic
from ruledsl.syntax.tree import Statement


@frozen
class Learned:
    lines: tuple[Statement | str, ...]
    """A string is a comment, and an empty string a blank line."""
    notes: tuple[Diagnostic, ...] = ()
