"""Forecasts that await their outcome, and the readings that will provide it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from park_core.arrays import Floats, Indices, Mask
from park_core.history import HOUR_S, Readings
from park_predict.learning import GrowableArray
from park_predict.lot_forecast.count_history import MAX_INTERPOLATED_GAP_S
from park_predict.lot_forecast.features import FEATURES, BaselineForecast
from park_predict.lot_forecast.similar_days import HORIZONS_S, MAX_HORIZON_S

EXAMPLE_INTERVAL_S = 600  # a lot gives at most one training example in each such interval of the clock
SNAP_TOLERANCES_S = np.minimum(HORIZONS_S / 4, EXAMPLE_INTERVAL_S)  # a reading this near a horizon is its outcome
MAX_OUTCOME_OFFSET_S = 1200  # an outcome is interpolated only if a reading is this near
OUTCOME_TIMEOUT_S = 6 * HOUR_S  # after which a forecast stops waiting for its lot's next reading

KEY_FIELDS = [("lot", np.int64), ("time_s", np.float64), ("local_s", np.float64)]
READING_DTYPE = np.dtype([*KEY_FIELDS, ("free", np.float64), ("capacity", np.float64)])
FORECAST_DTYPE = np.dtype(
    [
        *KEY_FIELDS,
        ("features", np.float32, len(FEATURES)),
        *((name, np.float32, len(HORIZONS_S)) for name in ("expected_share", "spread", "low", "high")),
    ]
)

type Records = NDArray[np.void]


@dataclass(frozen=True, eq=False)
class Outcomes:
    """What `PendingForecasts.pop_outcomes` releases. Neither table is in time order."""

    readings: Readings  # all of them, including those that gave no training example
    forecasts: Records  # (N,) of `FORECAST_DTYPE`
    shares: Floats  # (N, H): the free share at each horizon after each forecast, or NaN if it was not measured


class PendingForecasts:
    """Holds readings and their forecasts until the longest horizon has passed."""

    def __init__(self) -> None:
        self._readings = _RecordBuffer(READING_DTYPE)
        self._forecasts = _RecordBuffer(FORECAST_DTYPE)
        self._last_time_s = GrowableArray()  # by lot

    def add_forecasts(self, block: Readings, baseline: BaselineForecast, low: Floats, high: Floats) -> None:
        """Store the N readings of `block`, with their `baseline` and their intervals from `low` to `high` (N, H)."""
        lots = block.series_indices
        self._last_time_s.ensure_capacity(lots)[lots] = block.time_s
        keys = (lots, block.time_s, block.local_s)
        self._readings.append_columns(*keys, block.free, block.capacity)
        is_example = ~(baseline.gaps_s <= block.local_s % EXAMPLE_INTERVAL_S)  # true for a gap of NaN
        columns = (*keys, baseline.features, baseline.expected_share, baseline.spread, low, high)
        self._forecasts.append_columns(*(column[is_example] for column in columns))

    def pop_outcomes(self, now_s: float) -> Outcomes:
        """Remove and return the readings and forecasts whose outcomes are final at the Unix time `now_s`."""
        forecasts = self._forecasts.pop_records(self._find_final(self._forecasts.records, now_s))
        shares = _measure_outcomes(self._readings.records, forecasts)
        records = self._readings.pop_records(self._find_final(self._readings.records, now_s))
        readings = Readings.from_lot_counts(
            *(records[name] for name in ("lot", "time_s", "local_s", "free", "capacity"))
        )
        return Outcomes(readings, forecasts, shares)

    def _find_final(self, records: Records, now_s: float) -> Mask:
        has_outcome = self._last_time_s.rows[records["lot"]] >= records["time_s"] + MAX_HORIZON_S
        return np.asarray(has_outcome | (now_s > records["time_s"] + OUTCOME_TIMEOUT_S))


class _RecordBuffer:
    """A growing list of records, in one array."""

    def __init__(self, dtype: np.dtype[np.void]) -> None:
        self._array = GrowableArray(dtype=dtype)
        self._count = 0

    @property
    def records(self) -> Records:
        """A view of all records."""
        return self._array.rows[: self._count]

    def append_columns(self, *columns: Floats | Indices) -> None:
        """Append records, given as one array per field."""
        start = self._count
        self._count += len(columns[0])
        records = self._array.ensure_capacity(np.array([self._count]))[start : self._count]
        for name, column in zip(records.dtype.names or (), columns, strict=True):
            records[name] = column

    def pop_records(self, is_removed: Mask) -> Records:
        """Remove and return the records that `is_removed` selects."""
        removed, kept = self.records.compress(is_removed), self.records.compress(~is_removed)
        self._count = len(kept)
        self.records[:] = kept
        return removed


def _measure_outcomes(readings: Records, forecasts: Records) -> Floats:
    """Return the free share (N, H) at each horizon after `forecasts`, from `readings`, which include their own."""
    keys = readings["lot"] + 1j * readings["time_s"]  # complex numbers sort by their real part first
    order = keys.argsort()
    lots, time_s = readings["lot"][order], readings["time_s"][order]
    shares = (readings["free"] / readings["capacity"])[order]
    outcome_s = forecasts["time_s"][:, None] + HORIZONS_S
    before = np.searchsorted(keys[order], forecasts["lot"][:, None] + 1j * outcome_s, "right") - 1
    after = np.minimum(before + 1, len(order) - 1)
    has_after = (after > before) & (lots[after] == lots[before])
    before_s = outcome_s - time_s[before]
    after_s = np.where(has_after, time_s[after] - outcome_s, np.inf)
    nearest_s = np.minimum(before_s, after_s)
    is_snapped = nearest_s < SNAP_TOLERANCES_S
    is_interpolated = (nearest_s < MAX_OUTCOME_OFFSET_S) & (before_s + after_s <= MAX_INTERPOLATED_GAP_S)
    fractions = np.select([is_snapped, is_interpolated], [after_s < before_s, before_s / (before_s + after_s)], np.nan)
    return np.asarray(shares[before] + (shares[after] - shares[before]) * fractions)
