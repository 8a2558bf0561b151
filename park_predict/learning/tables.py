"""Tables with a row per slot, zone or lot, which grow as new ones appear."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from park_core.arrays import Floats, Indices


class KeyIndexer(dict[object, int]):
    """Assigns consecutive indices, from zero, to keys on their first lookup."""

    def __missing__(self, key: object) -> int:
        return self.setdefault(key, len(self))


class GrowableArray:
    """An array `rows` of shape (row count, *shape), whose new rows are set to `fill`."""

    def __init__(self, *shape: int, fill: float = 0.0, dtype: DTypeLike = np.float64) -> None:
        self.rows: NDArray[Any] = np.full((0, *shape), fill, dtype)
        self._fill = fill

    def ensure_capacity(self, row_indices: Indices) -> NDArray[Any]:
        """Grow the array until it contains `row_indices`, and return all of it."""
        missing_count = int(row_indices.max(initial=-1)) + 1 - len(self.rows)
        if missing_count > 0:
            shape = (max(missing_count, len(self.rows) // 2), *self.rows.shape[1:])
            self.rows = np.concatenate([self.rows, np.full(shape, self._fill, self.rows.dtype)])
        return self.rows


class DecayingSums:
    """Exponentially decaying sums of `quantity_count` quantities per row, for each of `time_constants_s`."""

    def __init__(self, time_constants_s: tuple[float, ...], quantity_count: int) -> None:
        self._time_constants_s = np.array(time_constants_s)
        self._sums = GrowableArray(len(time_constants_s), quantity_count)
        self._stamps_s = GrowableArray()

    def add_values(self, row_indices: Indices, time_s: float, values: Floats) -> Floats:
        """Add `values` (N, quantities) to the rows `row_indices` (N,), which may repeat.

        Return the sums of those rows, (N, time constants, quantities).
        """
        sums = self._sums.ensure_capacity(row_indices)
        stamps_s = self._stamps_s.ensure_capacity(row_indices)
        previous_s = stamps_s[row_indices]
        elapsed_s = np.abs(time_s - previous_s)
        exponents = -elapsed_s[:, None] / self._time_constants_s
        sums[row_indices] *= np.exp(exponents)[..., None]
        stamps_s[row_indices] = time_s
        np.add.at(sums, row_indices, values[:, None])
        row_sums = sums[row_indices]
        return np.asarray(row_sums)
