"""Scores our forecast and the baselines on one history."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from park_core.arrays import Floats, Mask
from park_core.errors import InputError
from park_core.history import DAY_S, HOUR_S, History, Readings
from park_tools.forecasting.backtest import backtest
from park_tools.forecasting.baselines import predict_markov_chain, predict_persistence, predict_weekly_pattern
from park_tools.forecasting.scoring import compute_lot_metrics, compute_slot_metrics, find_future_shares

type Method = Callable[[Readings, Floats, float], Floats]

OUR_METHOD = "ours"
FIRST_STAY_HOUR, LAST_STAY_HOUR = 8, 18  # bay sensors record stays only by day
BASELINES: dict[str, Method] = {
    "persistence": predict_persistence,
    "weekly pattern": predict_weekly_pattern,
    "Markov chain": predict_markov_chain,
}


def compare_methods(
    history: History,
    horizons_s: Floats,
    start_s: float,
    methods: dict[str, Method],
    kept_share: float,
    plot_directory: Path | None,
) -> Iterator[dict[str, object]]:
    """Yield a record of metrics per horizon and method, for the readings from the local time `start_s` on.

    The methods are given a random `kept_share` of the readings. The ground truth comes from all readings.
    """
    if plot_directory:
        from park_tools.forecasting import plots

        plots.check_plot_paths(plot_directory)
    all_truth = _find_ground_truth(history.readings, horizons_s)
    readings, is_kept = subsample_readings(history.readings, kept_share, seed=0)
    is_tested = readings.local_s >= start_s
    cases, truth = readings[is_tested], all_truth[is_kept][is_tested]
    for horizon_s, horizon_truth in zip(horizons_s, truth.T, strict=True):
        if np.isnan(horizon_truth).all():
            raise InputError(f"no reading from --from on has another {horizon_s / 60:g} minutes later")
    training_changes: Floats = (all_truth - history.readings.share[:, None])[history.readings.local_s < start_s]
    quantiles = backtest(replace(history, readings=readings), horizons_s, start_s)
    forecasts = {OUR_METHOD: quantiles[..., 1]}
    for name, method in methods.items():
        forecasts[name] = method(readings, horizons_s, start_s)
    for column, horizon_s in enumerate(horizons_s):
        is_known = np.isfinite(truth[:, column])
        true_shares = truth[is_known, column]
        for name, forecast in forecasts.items():
            with np.errstate(all="ignore"):  # an undefined metric is NaN
                if history.of_slots:
                    metrics = compute_slot_metrics(
                        cases[is_known], history.names, forecast[is_known, column], true_shares
                    )
                else:
                    metrics = compute_lot_metrics(forecast[is_known, column], true_shares, training_changes[:, column])
            if name == OUR_METHOD and not history.of_slots:
                low, _, high = quantiles[is_known, column].T
                metrics["interval_coverage"] = float(((low <= true_shares) & (true_shares <= high)).mean())
            rounded = {key: round(float(value), 5) if np.isfinite(value) else None for key, value in metrics.items()}
            yield {"method": name, "horizon_min": horizon_s / 60, "cases": len(true_shares), **rounded}
    if plot_directory:
        plots.plot_forecasts(plot_directory, history.names, cases, horizons_s, quantiles, truth)
        plots.plot_calibration(plot_directory, horizons_s, forecasts, truth)


def subsample_readings(readings: Readings, kept_share: float, seed: int) -> tuple[Readings, Mask]:
    """Return a random `kept_share` of the N `readings`, and their mask (N,)."""
    is_kept = np.random.default_rng(seed).random(len(readings)) < kept_share
    if kept_share < 1:  # `since_s` would leak information from the dropped readings
        readings = replace(readings, since_s=np.full(len(readings), np.nan))
    return readings[is_kept], is_kept


def _find_ground_truth(readings: Readings, horizons_s: Floats) -> Floats:
    """Return the free share (N, H) at each horizon after each reading, or NaN where it is not scored."""
    truth = np.column_stack([find_future_shares(readings, horizon_s) for horizon_s in horizons_s])
    if np.isfinite(readings.since_s).any():  # the readings were sampled from stays
        hours = readings.local_s[:, None] % DAY_S / HOUR_S
        truth[(hours < FIRST_STAY_HOUR) | (hours + horizons_s / HOUR_S > LAST_STAY_HOUR + 1e-6)] = np.nan
    return truth
