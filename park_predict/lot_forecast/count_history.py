"""Each lot's number of free spaces over the last weeks, resampled on the local clock."""

import numpy as np

from park_core.arrays import Floats, Indices
from park_core.history import DAY_S, Readings
from park_predict.learning import GrowableArray

HISTORY_DAYS = 56
DAYS_AGO = np.arange(1, HISTORY_DAYS + 1)
STEP_S = 300
DAY_STEPS = DAY_S // STEP_S
BUFFER_DAYS = HISTORY_DAYS + 2
BUFFER_STEPS = BUFFER_DAYS * DAY_STEPS
PAST_DAY_COLUMNS = (np.arange(BUFFER_DAYS)[:, None] - DAYS_AGO) % BUFFER_DAYS * DAY_STEPS  # by day of the buffer
MAX_INTERPOLATED_GAP_S = 4 * 3600
EXTRAPOLATED_STEPS = 2  # before the first reading of a sequence, and after its last
SHARE_RANGE = (-1.0, 2.0)  # wider than [0, 1] for extrapolation; bounds the features after a change of capacity


class CountHistory:
    """A ring buffer of each lot's counts.

    A reading never changes the values before the step of its lot's previous reading. A block of readings can therefore
    be added first, and each reading's past be queried afterwards.
    """

    def __init__(self) -> None:
        # The last column repeats the first, so that every step has its successor in the next column.
        self._counts = GrowableArray(BUFFER_STEPS + 1, fill=np.nan, dtype=np.float32)
        self._last_readings = GrowableArray(2, fill=np.nan)  # local time and count

    def add_readings(self, block: Readings) -> Floats:
        """Record the N readings of `block`, which spans under a day, and interpolate from each lot's previous reading.

        Return the time (N,) in seconds since that reading, or NaN for a lot's first.
        """
        lots = block.series_indices
        counts = self._counts.ensure_capacity(lots)
        previous_s, previous_free = self._replace_last_readings(block).T
        gaps_s = block.local_s - previous_s
        steps = (block.local_s // STEP_S).astype(int)
        for row in np.flatnonzero(gaps_s > MAX_INTERPOLATED_GAP_S):
            first_step = max(int(previous_s[row] // STEP_S) + EXTRAPOLATED_STEPS + 1, steps[row] - BUFFER_STEPS)
            counts[lots[row], np.arange(first_step, steps[row]) % BUFFER_STEPS] = np.nan

        is_linked = (gaps_s > 0) & (gaps_s <= MAX_INTERPOLATED_GAP_S)
        slopes = np.divide(block.free - previous_free, gaps_s, out=np.zeros(len(block)), where=is_linked)
        future_slopes = slopes * (gaps_s >= EXTRAPOLATED_STEPS * STEP_S)  # over a shorter gap it is mostly noise
        first_steps = np.where(is_linked, previous_s // STEP_S, steps - EXTRAPOLATED_STEPS).astype(int) + 1
        step_counts = steps + EXTRAPOLATED_STEPS + 1 - first_steps
        rows = np.arange(len(block)).repeat(step_counts)
        written_steps = np.arange(len(rows)) + (first_steps + step_counts - step_counts.cumsum())[rows]
        offsets_s = written_steps * STEP_S - block.local_s[rows]
        values = block.free[rows] + np.where(offsets_s > 0, future_slopes[rows], slopes[rows]) * offsets_s
        counts[lots[rows], written_steps % BUFFER_STEPS] = values  # of a repeated index, the last value remains
        counts[lots, -1] = counts[lots, 0]
        return np.asarray(gaps_s)

    def interpolate_shares(self, readings: Readings, offsets_s: Floats) -> Floats:
        """Return the free shares (N, T) at `offsets_s` from N added `readings`, or NaN where there was no reading.

        `offsets_s` has shape (N, T) or (T,), and is negative.
        """
        steps, fractions = _locate_steps(readings, offsets_s)
        return self._interpolate_columns(readings, steps[..., None] % BUFFER_STEPS, fractions)[..., 0]

    def interpolate_past_days(self, readings: Readings, offsets_s: Floats) -> Floats:
        """Return the free shares (N, T, days) on each of `DAYS_AGO`, at `offsets_s` of at most ±12 hours."""
        steps, fractions = _locate_steps(readings, offsets_s)
        columns = PAST_DAY_COLUMNS[steps // DAY_STEPS % BUFFER_DAYS]
        columns += steps[..., None] % DAY_STEPS
        return self._interpolate_columns(readings, columns, fractions)

    def _interpolate_columns(self, readings: Readings, columns: Indices, fractions: Floats) -> Floats:
        """Interpolate `fractions` (N, T) of a step after `columns` (N, T, K). This overwrites `columns`."""
        columns += readings.series_indices[:, None, None] * (BUFFER_STEPS + 1)
        counts = self._counts.rows.ravel()
        before = counts.take(columns, mode="clip")  # this mode skips the slow bounds check
        shares = counts[1:].take(columns, mode="clip")
        shares -= before
        shares *= fractions[..., None]
        shares += before
        shares /= readings.capacity.astype(np.float32)[:, None, None]
        return np.asarray(shares.clip(*SHARE_RANGE, out=shares))

    def _replace_last_readings(self, block: Readings) -> Floats:
        """Store each lot's last reading, and return the local time and count (N, 2) that precede each of `block`."""
        lots = block.series_indices
        current = np.column_stack([block.local_s, block.free])
        previous: Floats = self._last_readings.ensure_capacity(lots)[lots]
        order = lots.argsort(kind="stable")
        is_repeated = lots[order[1:]] == lots[order[:-1]]
        previous[order[1:][is_repeated]] = current[order[:-1][is_repeated]]
        self._last_readings.rows[lots] = current
        return previous


def _locate_steps(readings: Readings, offsets_s: Floats) -> tuple[Indices, Floats]:
    """Return the step (N, T) that contains each time, and the fraction (N, T) of it that has passed."""
    positions = (readings.local_s[:, None] + offsets_s) / STEP_S
    steps = np.floor(positions)
    return steps.astype(int), (positions - steps).astype(np.float32)
