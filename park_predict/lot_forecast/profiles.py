"""Long-term statistics of each lot: its typical day, the schedule on which it is read, and its recent errors."""

import numpy as np

from park_core.arrays import Floats, Indices
from park_core.history import DAY_S, Readings, match_day_type
from park_predict.learning import GrowableArray
from park_predict.lot_forecast.count_history import SHARE_RANGE
from park_predict.lot_forecast.similar_days import HORIZONS_S

SMOOTHING_SIGMA_S = 1800


def _build_smoothing_kernel(bin_s: int, offset_s: float) -> Floats:
    """Return the Gaussian weights from the bins of a day (rows), whose data lie `offset_s` late, to those bins."""
    times_s = np.arange(0, DAY_S, bin_s)
    distances_s = (times_s - times_s[:, None] - offset_s + DAY_S / 2) % DAY_S - DAY_S / 2
    return np.asarray(np.exp(-0.5 * (distances_s / SMOOTHING_SIGMA_S) ** 2) + 1e-3)


BIN_S = 900
BIN_COUNT = DAY_S // BIN_S
SMOOTHING_KERNEL = _build_smoothing_kernel(BIN_S, BIN_S / 2)
POLLING_PERIOD_S = 1800
POLLING_DECAY = 0.8  # of a lot's phase statistics, per call of `add_readings`
POLLING_GAIN = 1.15  # corrects the sine of a phase offset, and the dispersion of the mean phase
ERROR_BIN_S = 1800
ERROR_BIN_COUNT = DAY_S // ERROR_BIN_S
ERROR_KERNEL = _build_smoothing_kernel(ERROR_BIN_S, 0).astype(np.float32)
ERROR_TIME_CONSTANT_S = 1.25 * DAY_S
ERROR_LIMIT = 2.0  # in units of the spread
CITY_ROW = 0  # of the error sums; the lots follow


class LotProfiles:
    """Each lot's mean count by weekday and time of day, and the mean phase of its readings in `POLLING_PERIOD_S`."""

    def __init__(self) -> None:
        self._count_sums = GrowableArray(2, BIN_COUNT, 7)  # (reading count, sum of counts), time of day, weekday
        self._phase_sums = GrowableArray(2, dtype=np.complex128)  # reading count, sum of unit phasors

    def add_readings(self, readings: Readings, weekdays: Indices) -> None:
        """Add N `readings`, which were taken on `weekdays` (N,)."""
        lots = readings.series_indices
        bins = (readings.local_s % DAY_S // BIN_S).astype(int)
        count_sums = self._count_sums.ensure_capacity(lots)
        np.add.at(count_sums, (lots, 0, bins, weekdays), 1)
        np.add.at(count_sums, (lots, 1, bins, weekdays), readings.free)
        phase_sums = self._phase_sums.ensure_capacity(lots)
        phase_sums[lots] *= POLLING_DECAY
        np.add.at(phase_sums, (lots, 0), 1)
        np.add.at(phase_sums, (lots, 1), _compute_phasors(readings))

    def compute_typical_shares(self, readings: Readings, offsets_s: Floats, weekday: int) -> Floats:
        """Return the mean free shares (N, T) at `offsets_s` (N, T) from N `readings`, on days similar to `weekday`.

        The mean is kernel-smoothed, so it exists even where readings are too sparse to interpolate. For a lot without
        statistics, it is the share of the reading.
        """
        lots, rows = np.unique(readings.series_indices, return_inverse=True)
        weekday_weights = np.where(match_day_type(weekday), 1.0, 0.05) + 2 * (np.arange(7) == weekday)
        sums = self._count_sums.ensure_capacity(lots)[lots] @ weekday_weights @ SMOOTHING_KERNEL
        typical_counts = sums[:, 1] / np.where(sums[:, 0] > 0, sums[:, 0], np.nan)
        positions = (readings.local_s[:, None] + offsets_s) / BIN_S
        bins = np.floor(positions).astype(int)
        before = typical_counts[rows[:, None], bins % BIN_COUNT]
        after = typical_counts[rows[:, None], (bins + 1) % BIN_COUNT]
        counts = np.where(np.isnan(before), readings.free[:, None], before + (after - before) * (positions - bins))
        return np.asarray((counts / readings.capacity[:, None]).clip(*SHARE_RANGE))

    def estimate_polling_delays_s(self, readings: Readings) -> Floats:
        """Return how much later (N,) each reading is than its lot's mean phase. The next one is expected on time."""
        lots = readings.series_indices
        reading_counts, phasor_sums = self._phase_sums.ensure_capacity(lots)[lots].T
        phase_offsets = (_compute_phasors(readings) * phasor_sums.conj()).imag / (reading_counts.real + 1)
        return np.asarray(phase_offsets * POLLING_GAIN * POLLING_PERIOD_S / (2 * np.pi))


class ErrorProfiles:
    """The baseline's mean error by time of day over the last days, per lot and over all lots.

    It shows a change of the daily pattern, such as later departures before Christmas, from its second day on.
    """

    def __init__(self) -> None:
        self._sums = GrowableArray(ERROR_BIN_COUNT, 2, len(HORIZONS_S), dtype=np.float32)  # (count, sum of errors)
        self._local_s = 0.0

    def add_errors(self, lots: Indices, local_s: Floats, errors: Floats) -> None:
        """Add the `errors` (N, H) of forecasts issued at `local_s` (N,), in units of the spread. NaN is unknown."""
        sums = self._sums.ensure_capacity(lots + 1)
        latest_s = float(local_s.max(initial=self._local_s))
        sums *= np.exp((self._local_s - latest_s) / ERROR_TIME_CONSTANT_S)
        self._local_s = latest_s
        is_known = np.isfinite(errors)
        limited_errors = ERROR_LIMIT * np.tanh(np.where(is_known, errors, 0) / ERROR_LIMIT)
        distinct_lots, rows = np.unique(lots, return_inverse=True)
        increments = np.zeros((len(distinct_lots), ERROR_BIN_COUNT, 2 * len(HORIZONS_S)), np.float32)
        np.add.at(increments, (rows, _get_error_bins(local_s)), np.hstack([is_known, limited_errors], dtype=np.float32))
        smoothed = (ERROR_KERNEL @ increments).reshape(-1, *sums.shape[1:])
        sums[distinct_lots + 1] += smoothed
        sums[CITY_ROW] += smoothed.sum(axis=0)

    def compute_mean_errors(self, readings: Readings) -> tuple[Floats, Floats]:
        """Return the mean errors (N, H) at each reading's time of day, in its lot and in all lots, shrunk toward 0."""
        rows, bins = readings.series_indices + 1, _get_error_bins(readings.local_s)
        sums = self._sums.ensure_capacity(rows)
        lot_sums, city_sums = sums[rows, bins], sums[CITY_ROW, bins]
        return lot_sums[:, 1] / (lot_sums[:, 0] + 1), city_sums[:, 1] / (city_sums[:, 0] + 5)


def _get_error_bins(local_s: Floats) -> Indices:
    return np.asarray((local_s / ERROR_BIN_S).round().astype(int) % ERROR_BIN_COUNT)


def _compute_phasors(readings: Readings) -> np.ndarray:
    """Return the complex unit phasor (N,) of each reading's time in `POLLING_PERIOD_S`."""
    return np.asarray(np.exp(2j * np.pi * (readings.local_s % POLLING_PERIOD_S) / POLLING_PERIOD_S))
