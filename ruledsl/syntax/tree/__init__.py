"""The abstract syntax tree. Nodes are frozen, and equality ignores their source spans.

Each node's `pieces` is its concrete syntax, which `str` and `printer.show` join into a line.
"""

from ruledsl.syntax.tree.conditions import *  # noqa: F403
from ruledsl.syntax.tree.statements import *  # noqa: F403
