"""Names for the usual kinds of array."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Flags = NDArray[np.bool_]
Rows = NDArray[np.intp]
"""Places in an array, or codes that number things from 0."""
