"""A discrete Bayesian network: each variable with its conditional probability table."""

from collections.abc import Iterable

from attrs import frozen

from ruledsl.arrays.digraph import reachable
from ruledsl.arrays.types import Floats
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import Atom


@frozen(eq=False)
class ChanceNode:
    """`table` has an axis for each parent, in order, and a last one for `values`.

    The value None stands for all the values that no statement names.
    """

    atom: Atom
    values: tuple[Constant | None, ...]
    parents: tuple[int, ...]
    table: Floats


@frozen(eq=False)
class Network:
    """Variables refer to each other by position. Parents come before their children."""

    variables: tuple[ChanceNode, ...]

    def ancestry(self, variables: Iterable[int]) -> list[int]:
        """These variables and their ancestors, parents first."""
        return sorted(reachable(variables, lambda variable: self.variables[variable].parents))
