"""A Bayesian network, as BIF has it."""

from attrs import frozen
from numpy import float64
from numpy.typing import NDArray

from ruledsl.syntax.constants import Constant
from ruledsl.syntax.diagnostics import NOWHERE, Span


@frozen(eq=False)
class Variable:
    name: str
    values: tuple[Constant, ...]
    span: Span = NOWHERE


@frozen(eq=False)
class Family:
    """A variable with its parents. `rows` has a row for each combination of their values, in
    which the last parent changes fastest, and a column for each of the variable's values."""

    child: Variable
    parents: tuple[Variable, ...]
    rows: NDArray[float64]
    span: Span = NOWHERE
