"""The inputs of the lot model's network, per reading."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from park_core.arrays import Floats, Indices, Mask
from park_core.history import DAY_S, SATURDAY, Readings
from park_core.site_calendar import SiteCalendar
from park_predict.learning import FeatureSchema
from park_predict.lot_forecast.city_sums import CitySums
from park_predict.lot_forecast.count_history import DAYS_AGO, CountHistory
from park_predict.lot_forecast.profiles import ErrorProfiles, LotProfiles
from park_predict.lot_forecast.similar_days import (
    COMBINED,
    HORIZONS_MIN,
    LAGS,
    LAGS_MIN,
    NOW,
    OBSERVED_NAMES,
    OFFSETS_S,
    SHARE_SCALE,
    WEIGHTING_NAMES,
    SimilarDayEstimate,
    SimilarDayEstimator,
    compute_calendar_weights,
)

LOT_ID_COUNT = 32  # width of the one-hot lot id; further lots reuse its columns
CITY_TIME_CONSTANTS_S = (600.0, 5400.0)
CITY_TIME_NAMES = OBSERVED_NAMES[:3]
CITY_SPREAD_COLUMNS = [HORIZONS_MIN.index(minutes) for minutes in (120, 30, 60)]  # the scale of each of those times
REFERENCE_HORIZON = HORIZONS_MIN.index(60)  # its spread scales the features that belong to no horizon
SAME_WEEKDAY = WEIGHTING_NAMES.index("same_weekday")
LEVEL_EFFECT_NAMES = ("departures by taken", "arrivals by free", "arrivals by taken")

FEATURES = FeatureSchema(
    {
        "weighted_change_offset": [f"{name}, {minutes}" for name in WEIGHTING_NAMES for minutes in HORIZONS_MIN],
        "change": HORIZONS_MIN,
        "median_change_offset": HORIZONS_MIN,
        "regression_change_offset": HORIZONS_MIN,
        "typical_change_offset": HORIZONS_MIN,
        "deviation": HORIZONS_MIN,
        "sampling_error": HORIZONS_MIN,
        "expected_free_share": HORIZONS_MIN,
        "expected_taken_share": HORIZONS_MIN,
        "log_spread": HORIZONS_MIN,
        "log_support": HORIZONS_MIN,
        "level_effect": [f"{name}, {minutes}" for name in LEVEL_EFFECT_NAMES for minutes in HORIZONS_MIN],
        "lot_mean_error": HORIZONS_MIN,
        "city_mean_error": HORIZONS_MIN,
        "mismatch": [f"{name}, {time}" for name in WEIGHTING_NAMES for time in OBSERVED_NAMES],
        "past_change": LAGS_MIN,
        "free_share": (),
        "is_past_change_missing": LAGS_MIN,
        "city_mismatch": [f"{memory_s:g} s, {time}" for memory_s in CITY_TIME_CONSTANTS_S for time in CITY_TIME_NAMES],
        "time_of_day_sin": (),
        "time_of_day_cos": (),
        "is_weekend": (),
        "weekday": range(7),
        "lot_id": range(LOT_ID_COUNT),
    }
)


@dataclass(frozen=True, eq=False)
class BaselineForecast:
    """The similar-day forecast from N readings at H horizons, in shares of the capacity, and the network's inputs."""

    expected_share: Floats  # (N, H)
    spread: Floats  # (N, H)
    features: Floats  # (N, len(FEATURES))
    gaps_s: Floats  # (N,): the time since the lot's previous reading, or NaN


class LotFeatures:
    """Accumulates the lots' history, and computes `FEATURES` from it."""

    def __init__(self, calendar: SiteCalendar) -> None:
        self._calendar = calendar
        self._describe_day = lru_cache(2)(self._compute_day_weights)
        self._history = CountHistory()
        self._profiles = LotProfiles()
        self._error_profiles = ErrorProfiles()
        self._estimator = SimilarDayEstimator()
        self._city_sums = CitySums(np.repeat(CITY_TIME_CONSTANTS_S, 1 + len(CITY_TIME_NAMES)))

    def update_profiles(self, readings: Readings, lots: Indices, local_s: Floats, errors: Floats) -> None:
        """Update the long-term statistics, which `compute_features` only reads.

        `errors` (N, H) are those of the baseline forecasts for `lots` at `local_s` (N,), in units of the spread.
        """
        days, rows = np.unique(readings.local_s // DAY_S, return_inverse=True)
        self._profiles.add_readings(readings, self._get_weekdays(days.astype(int))[rows])
        self._error_profiles.add_errors(lots, local_s, errors)

    def compute_features(self, block: Readings) -> BaselineForecast:
        """Add `block`, whole snapshots of one day, to the history. Return the baseline forecast of each reading."""
        gaps_s = self._history.add_readings(block)
        weekday, calendar_weights = self._describe_day(int(block.local_s[0] // DAY_S))
        offsets_s = OFFSETS_S - self._profiles.estimate_polling_delays_s(block)[:, None]
        offsets_s[:, NOW] = 0
        past_changes = self._history.interpolate_shares(block, offsets_s[:, LAGS]) - block.share[:, None]
        typical_day = self._profiles.compute_typical_shares(block, offsets_s, weekday)
        past_days = self._history.interpolate_past_days(block, offsets_s)
        days = np.concatenate([past_days, typical_day[..., None]], axis=2, dtype=np.float32)
        estimate = self._estimator.estimate_changes(block, past_changes, days, calendar_weights)

        share = block.share[:, None].astype(np.float32)
        day_angles = 2 * np.pi * (block.local_s % DAY_S) / DAY_S
        values = _compute_scaled_features(estimate, share, past_changes)
        values["log_spread"] = np.log(estimate.spread / SHARE_SCALE)
        values["log_support"] = np.log(estimate.support + 0.01) / 3
        values["lot_mean_error"], city_mean_error = self._error_profiles.compute_mean_errors(block)
        values["city_mean_error"] = 2 * city_mean_error
        values["free_share"] = 2 * block.share - 1
        values["is_past_change_missing"] = np.isnan(past_changes)
        values["city_mismatch"] = self._update_city_mismatch(block, estimate, np.isfinite(past_changes[:, 0]))
        values["time_of_day_sin"] = np.sin(day_angles)
        values["time_of_day_cos"] = np.cos(day_angles)
        values["is_weekend"] = weekday >= SATURDAY
        values["weekday"] = np.eye(7)[weekday] / 2
        values["lot_id"] = block.series_indices[:, None] % LOT_ID_COUNT == np.arange(LOT_ID_COUNT)
        features = FEATURES.stack_features(values, (len(block),), np.float32)
        return BaselineForecast(share + estimate.change, estimate.spread, features, gaps_s)

    def _compute_day_weights(self, day: int) -> tuple[int, Floats]:
        """Return the effective weekday of the local date `day`, and the calendar weights of its reference days."""
        weekday = self._calendar.get_effective_weekday(day)
        return weekday, compute_calendar_weights(weekday, self._get_weekdays(day - DAYS_AGO))

    def _get_weekdays(self, days: Indices) -> Indices:
        return np.array([self._calendar.get_effective_weekday(day) for day in days.tolist()])

    def _update_city_mismatch(self, block: Readings, estimate: SimilarDayEstimate, has_recent_change: Mask) -> Floats:
        """Return the recent mean over all lots of the mismatch with their similar days, as of each reading."""
        mismatches = estimate.mismatches[:, COMBINED, : len(CITY_TIME_NAMES)] / estimate.spread[:, CITY_SPREAD_COLUMNS]
        values = np.column_stack([has_recent_change, np.tanh(mismatches)])
        sums = self._city_sums.add_values(block.time_s, np.tile(values, len(CITY_TIME_CONSTANTS_S)))
        sums = sums.reshape(len(block), len(CITY_TIME_CONSTANTS_S), -1)
        return (2 * sums[..., 1:] / (sums[..., :1] + 5)).reshape(len(block), -1)


def _compute_scaled_features(estimate: SimilarDayEstimate, share: Floats, past_changes: Floats) -> dict[str, ArrayLike]:
    """Return the features that are shares of the capacity, divided by the spread and compressed."""
    change = estimate.change
    by_horizon = {
        "weighted_change_offset": estimate.weighted_changes.transpose(1, 0, 2) - change,
        "level_effect": _compute_level_effects(estimate, share),
        "change": change / 3,
        "median_change_offset": estimate.median_change - change,
        "regression_change_offset": estimate.regression_change - change,
        "typical_change_offset": estimate.typical_change - change,
        "deviation": estimate.deviation,
        "sampling_error": estimate.sampling_error,
        "expected_free_share": (share + change) / 4,
        "expected_taken_share": (1 - share - change) / 4,
    }
    values = {name: np.arcsinh(shares / estimate.spread) for name, shares in by_horizon.items()}
    for name in ("weighted_change_offset", "level_effect"):  # (variants, N, H) to (N, variants * H)
        values[name] = values[name].transpose(1, 0, 2).reshape(len(change), -1)
    reference_spread = estimate.spread[:, REFERENCE_HORIZON, None]
    values["mismatch"] = np.arcsinh(estimate.mismatches.reshape(len(change), -1) / reference_spread)
    values["past_change"] = np.arcsinh(np.nan_to_num(past_changes) / 3 / reference_spread)
    return dict(values)


def _compute_level_effects(estimate: SimilarDayEstimate, share: Floats) -> Floats:
    """Return how the usual change (3, N, H) would differ today if flows were proportional to the free or taken share.

    `share` (N, 1) is today's free share. The order is that of `LEVEL_EFFECT_NAMES`.
    """
    mismatch = estimate.mismatches[:, SAME_WEEKDAY, NOW, None]
    usual_share = (share + mismatch).clip(0, 1)
    usual_change = estimate.weighted_changes[:, SAME_WEEKDAY]
    departures, arrivals = usual_change.clip(min=0), usual_change.clip(max=0)
    by_taken, by_free = mismatch / (1.1 - usual_share), mismatch / (0.1 + usual_share)
    return np.stack([departures * by_taken, arrivals * by_free, arrivals * by_taken])
