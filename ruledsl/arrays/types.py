"""Names for the kinds of array that the engines pass around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Ids = NDArray[Any]
"""Integers that number something: rows, constants, atoms or vertices."""
Mask = NDArray[np.bool_]
Floats = NDArray[np.float64]

EMPTY: Ids = np.empty(0, np.int32)
