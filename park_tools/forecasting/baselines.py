"""Baseline forecasts. Each returns the free share (N, H) for the N readings from the local time `start_s` on."""

import numpy as np
import pandas as pd
from scipy.optimize import least_squares

from park_core.arrays import Floats
from park_core.history import DAY_S, HOUR_S, Readings
from park_predict.slot_forecast import MAX_READING_GAP_S

WEEK_S = 7 * DAY_S
PATTERN_STEP_S = 1800


def predict_persistence(readings: Readings, horizons_s: Floats, start_s: float) -> Floats:
    """Predict the current share at every horizon."""
    return readings.share[readings.local_s >= start_s, None].repeat(len(horizons_s), axis=1)


def predict_weekly_pattern(readings: Readings, horizons_s: Floats, start_s: float) -> Floats:
    """Predict the series' mean at that half hour of the week before `start_s`, or else the current share."""
    training = readings[readings.local_s < start_s]
    test = readings[readings.local_s >= start_s]
    means = pd.Series(training.share).groupby(_compute_pattern_keys(training, 0)).mean()
    shares = np.column_stack([means.reindex(_compute_pattern_keys(test, horizon_s)) for horizon_s in horizons_s])
    return np.where(np.isnan(shares), test.share[:, None], shares)


def predict_markov_chain(readings: Readings, horizons_s: Floats, start_s: float) -> Floats:
    """Predict with a two-state continuous-time Markov chain, fitted to consecutive readings before `start_s`."""
    training = readings[readings.local_s < start_s]
    table = pd.DataFrame({"time_s": training.time_s, "share": training.share})
    previous = table.groupby(training.series_indices).shift()
    gaps_s = training.time_s - previous.time_s.to_numpy()
    is_linked = gaps_s <= MAX_READING_GAP_S
    previous_shares, next_shares = previous.share.to_numpy()[is_linked], training.share[is_linked]

    def compute_residuals(parameters: Floats) -> Floats:
        residuals = _propagate_share(parameters, previous_shares, gaps_s[is_linked]) - next_shares
        return np.append(residuals, 0)  # least_squares needs at least one residual

    fit = least_squares(compute_residuals, (0.5, 1), bounds=(0, (1, np.inf)))
    return _propagate_share(fit.x, readings.share[readings.local_s >= start_s, None], horizons_s)


def _compute_pattern_keys(readings: Readings, horizon_s: float) -> Floats:
    """Return a number (N,) that identifies the series and the half hour of the week, `horizon_s` after each reading."""
    time_of_week_s = ((readings.local_s + horizon_s) / PATTERN_STEP_S).round() * PATTERN_STEP_S % WEEK_S
    return np.asarray(readings.series_indices * WEEK_S + time_of_week_s)


def _propagate_share(parameters: Floats, share: Floats, elapsed_s: Floats) -> Floats:
    stationary_share, rate_per_h = parameters
    decay = np.exp(-rate_per_h * elapsed_s / HOUR_S)
    return np.asarray(stationary_share + (share - stationary_share) * decay)
