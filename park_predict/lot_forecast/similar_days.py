"""The baseline forecast of a lot: a weighted average of what followed this time of day on similar past days.

Shapes use N readings, D reference days (the past days, then the typical day), W weightings and H horizons. Values are
shares of the capacity, in single precision.
"""

from dataclasses import dataclass

import numpy as np

from park_core.arrays import Floats, Indices, Mask
from park_core.history import SATURDAY, Readings
from park_predict.lot_forecast.city_sums import CitySums
from park_predict.lot_forecast.count_history import DAYS_AGO, HISTORY_DAYS

HORIZONS_MIN, LAGS_MIN = (15, 30, 60, 90, 120), (30, 60, 150)
HORIZONS_S, LAGS_S = np.array(HORIZONS_MIN) * 60.0, np.array(LAGS_MIN) * 60.0
MAX_HORIZON_S = float(HORIZONS_S[-1])

# The time axis: now, each lag before now, and each horizon after now.
OFFSETS_S = np.concatenate([[0], -LAGS_S, HORIZONS_S])
NOW = 0
LAGS = slice(1, 1 + len(LAGS_S))
FIRST_LAG = LAGS.start
OBSERVED = slice(0, LAGS.stop)
FUTURE = slice(LAGS.stop, None)
OBSERVED_NAMES = ("now", *(f"-{minutes} min" for minutes in LAGS_MIN))
OBSERVED_IMPORTANCE = np.array([0.25, 2.0, 1.0, 0.3], np.float32)

WEIGHTING_NAMES = ("same_weekday", "recent", "similar", "similar_across_lots", "last_week", "combined")
COMBINED = WEIGHTING_NAMES.index("combined")
# By weighting: the exponents of a day's similarity in this lot, and in all lots
SIMILARITY_EXPONENTS = np.array([[0, 0], [0.5, 0], [5, 0], [1, 5], [0, 0], [2, 2]], np.float32)
CROSS_LOT_TIME_CONSTANT_S = 600.0
DAY_COUNT = HISTORY_DAYS + 1
TYPICAL_DAY_WEIGHT = 0.02
SHARE_SCALE = 0.02  # a typical forecast error
MIN_SPREAD = 0.004
MEDIAN_ITERATIONS = 2
MEDIAN_SMOOTHING = 0.004  # days that are this near the median have about equal weight
RIDGE_PENALTY = 0.015**2


@dataclass(frozen=True, eq=False)
class SimilarDayEstimate:
    """Estimates of the change in the free share after each reading. Fields have shape (N, H) unless stated."""

    change: Floats  # the mean of the median, the weighted mean and the regression
    spread: Floats  # the expected scale of the error of `change`
    median_change: Floats
    regression_change: Floats
    typical_change: Floats
    weighted_changes: Floats  # (N, W, H)
    mismatches: Floats  # (N, W, observed times): the weighted reference days minus today
    deviation: Floats  # the weighted mean absolute deviation of the reference days
    sampling_error: Floats  # large while there are few reference days
    support: Floats  # the sum of the weights of the reference days


class SimilarDayEstimator:
    """Weights the reference days by calendar, and by their similarity to today in one lot and in all lots."""

    def __init__(self) -> None:
        self._distance_sums = CitySums(np.full(2 * DAY_COUNT, CROSS_LOT_TIME_CONSTANT_S))

    def estimate_changes(
        self, block: Readings, past_changes: Floats, days: Floats, calendar_weights: Floats
    ) -> SimilarDayEstimate:
        """Return the estimate for the readings of `block`.

        `past_changes` (N, lags) is today's share at each lag minus the current share. `days` (N, times, D) holds the
        shares at `OFFSETS_S`, and is overwritten. Both have NaN for unknown values. `calendar_weights` is (W, D).
        """
        typical_change = days[:, FUTURE, -1] - days[:, NOW, None, -1]
        # The observed times become each day's mismatch with today, and the future ones its changes.
        days[:, NOW + 1 :] -= days[:, NOW, None].copy()
        days[:, OBSERVED] -= np.column_stack([block.share, past_changes]).astype(np.float32)[..., None]
        is_missing: Mask = np.isnan(days)
        np.putmask(days, is_missing, 0)
        known = (~is_missing).astype(np.float32)

        weights = self._compute_similarities(block, days[:, OBSERVED], known[:, OBSERVED])
        weights *= calendar_weights
        support = weights @ known.transpose(0, 2, 1) + 1e-20
        means = weights @ days.transpose(0, 2, 1) / support  # (N, W, times)
        combined_mean = means[:, COMBINED]
        future_weights = weights[:, COMBINED, None] * known[:, FUTURE]
        median_change, deviation = _estimate_median(days[:, FUTURE], future_weights, combined_mean[:, FUTURE])
        sampling_error = MIN_SPREAD + SHARE_SCALE / np.einsum("nhd->nh", known[:, FUTURE])
        sampling_error *= np.sqrt(HORIZONS_S / 1800)

        days -= combined_mean[..., None]
        days *= known
        regression_weights = future_weights[:, 0] / support[:, COMBINED, FUTURE.start, None]
        regression_change = _regress_changes(days, regression_weights, combined_mean[:, OBSERVED])
        regression_change += combined_mean[:, FUTURE]
        change = (median_change + combined_mean[:, FUTURE] + regression_change) / 3
        return SimilarDayEstimate(
            change=change,
            spread=deviation + sampling_error + 0.1 * abs(change) + 0.3 * abs(combined_mean[:, FIRST_LAG, None]),
            median_change=median_change,
            regression_change=regression_change,
            typical_change=typical_change,
            weighted_changes=means[..., FUTURE],
            mismatches=means[..., OBSERVED],
            deviation=deviation,
            sampling_error=sampling_error,
            support=support[:, COMBINED, FUTURE],
        )

    def _compute_similarities(self, block: Readings, mismatches: Floats, known: Floats) -> Floats:
        """Return weights (N, W, D) of at most 1, from the `mismatches` (N, observed times, D) that are `known`."""
        distances = np.sqrt(OBSERVED_IMPORTANCE @ mismatches**2 / (OBSERVED_IMPORTANCE @ known + 1e-9))
        sums = self._distance_sums.add_values(block.time_s, np.hstack([distances, known[:, NOW]]))
        cross_lot_distances = (sums[:, :DAY_COUNT] + 0.1) / (sums[:, DAY_COUNT:] + 1)
        log_distances = np.log(1 + np.stack([distances, cross_lot_distances], axis=1) / SHARE_SCALE)
        log_distances -= log_distances.min(axis=2, keepdims=True)
        return np.asarray(np.exp(-SIMILARITY_EXPONENTS @ log_distances))


def compute_calendar_weights(weekday: int, past_weekdays: Indices) -> Floats:
    """Return the weights (W, D) by recency and weekday. `past_weekdays` are those of `DAYS_AGO`."""
    same_weekday = past_weekdays == weekday
    same_day_type = (past_weekdays >= SATURDAY) == (weekday >= SATURDAY)
    weights: dict[str, Floats] = {
        "same_weekday": (same_weekday + 0.01 * same_day_type + 0.001) * np.exp(-DAYS_AGO / 28),
        "recent": (same_day_type + 0.01) * np.exp(-DAYS_AGO / 4),
        "similar": np.exp(-DAYS_AGO / 40),
        "similar_across_lots": (2 * same_weekday + same_day_type + 0.3) * np.exp(-DAYS_AGO / 10),
        "last_week": same_weekday * ((DAYS_AGO <= 14) * 0.3 + (DAYS_AGO <= 7) * 0.7) + 1e-3,
        "combined": (4 * same_weekday + same_day_type + 0.15) * np.exp(-DAYS_AGO / 25),
    }
    return np.array([[*weights[name], TYPICAL_DAY_WEIGHT] for name in WEIGHTING_NAMES], np.float32)


def _regress_changes(centred_days: Floats, weights: Floats, mean_mismatch: Floats) -> Floats:
    """Return the correction (N, H) for today's offset from the mean day, by weighted ridge regression over the days."""
    moments = (centred_days[:, OBSERVED] * weights[:, None]) @ centred_days.transpose(0, 2, 1)
    covariance = moments[..., OBSERVED] + RIDGE_PENALTY * np.eye(OBSERVED.stop, dtype=np.float32)
    coefficients = np.linalg.solve(covariance, -mean_mismatch[..., None])
    return np.asarray((coefficients.transpose(0, 2, 1) @ moments[..., FUTURE])[:, 0])


def _estimate_median(values: Floats, weights: Floats, mean: Floats) -> tuple[Floats, Floats]:
    """Return a smoothed weighted median (N, H) of `values` (N, H, D), and the mean absolute deviation (N, H).

    Iteratively reweighted least squares from the `mean` is several times faster than sorting.
    """
    median = mean
    for _ in range(MEDIAN_ITERATIONS):
        deviations = abs(values - median[..., None])
        robust_weights = weights / (deviations + MEDIAN_SMOOTHING)
        median = _average_days(values, robust_weights)
    return median, _average_days(deviations, weights)


def _average_days(values: Floats, weights: Floats) -> Floats:
    return np.asarray(np.einsum("nhd,nhd->nh", values, weights) / np.einsum("nhd->nh", weights))
