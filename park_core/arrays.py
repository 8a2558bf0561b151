"""Array type aliases and the time unit that all packages share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.floating[Any]]
type Indices = NDArray[np.integer[Any]]
type Mask = NDArray[np.bool_]
type Image = NDArray[Any]  # height x width x 3, BGR; uint8 unless documented otherwise

NS_PER_S = 1_000_000_000  # stamps are integer nanoseconds, since a float64 would round them
