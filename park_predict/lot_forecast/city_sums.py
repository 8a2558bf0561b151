"""Sums over the recent readings of all lots, through which one lot's forecast uses the others."""

import numpy as np

from park_core.arrays import Floats


class CitySums:
    """Exponentially decaying sums of Q quantities, each with its own entry of `time_constants_s` (Q,)."""

    def __init__(self, time_constants_s: Floats) -> None:
        self._time_constants_s = time_constants_s
        self._sums = np.zeros(len(time_constants_s))
        self._time_s = 0.0

    def add_values(self, time_s: Floats, values: Floats) -> Floats:
        """Add `values` (N, Q) at the ascending times `time_s` (N,).

        Return for each row the sums (N, Q) as of its time, which include the other rows with that time.
        """
        times_s, first_rows, row_counts = np.unique(time_s, return_index=True, return_counts=True)
        elapsed_s = np.abs(times_s - np.append(self._time_s, times_s[:-1]))
        decays = np.exp(-elapsed_s[:, None] / self._time_constants_s)
        sums = np.add.reduceat(values, first_rows, dtype=float)
        for snapshot_sums, decay in zip(sums, decays, strict=True):
            snapshot_sums += decay * self._sums
            self._sums = snapshot_sums
        self._time_s = float(times_s[-1])
        return sums.astype(np.float32).repeat(row_counts, axis=0)
