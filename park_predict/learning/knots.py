"""Piecewise linear functions that are given by their values at knots."""

import numpy as np
from numpy.typing import ArrayLike

from park_core.arrays import Floats


def compute_knot_weights(positions: Floats, knots: ArrayLike) -> Floats:
    """Return the weight (..., K) of each of K ascending `knots` in a linear interpolation at `positions` (...).

    Outside the knots, the nearest one has all the weight.
    """
    knot_positions = np.asarray(knots, float)
    return np.stack([np.interp(positions, knot_positions, basis) for basis in np.eye(len(knot_positions))], axis=-1)
