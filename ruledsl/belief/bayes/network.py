"""A complete network: each variable's probabilities for every combination of its parents."""

from collections.abc import Iterable

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import Atom

Floats = NDArray[np.float64]
Codes = NDArray[np.signedinteger]
Flags = NDArray[np.bool_]


@frozen(eq=False)
class Variable:
    """`table` has an axis for each parent, in order, and a last one for `values`.

    The value None stands for all the values that no statement names.
    """

    atom: Atom
    values: tuple[Constant | None, ...]
    parents: tuple[int, ...]
    table: Floats


@frozen(eq=False)
class Network:
    """Variables know each other by position. Parents come before their children."""

    variables: tuple[Variable, ...]

    def ancestry(self, variables: Iterable[int]) -> list[int]:
        """These variables and all that lead to them, parents first."""
        found = set(variables)
        pending = list(found)
        while pending:
            fresh = set(self.variables[pending.pop()].parents) - found
            found |= fresh
            pending += fresh
        return sorted(found)
