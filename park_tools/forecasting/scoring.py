"""Metrics for forecasts of slots and of lots. `forecast` and `truth` are free shares of shape (N,)."""

import numpy as np
import pandas as pd

from park_core.arrays import Floats
from park_core.history import Readings

CALIBRATION_BIN_COUNT = 10


def find_future_shares(readings: Readings, horizon_s: float) -> Floats:
    """Return the free share (N,) of each reading's series `horizon_s` later, or NaN if there is no reading then.

    The tolerance is a third of the median interval between readings, and at most half the horizon.
    """
    table = pd.DataFrame({"series": readings.series_indices, "time_s": readings.time_s})
    tolerance_s = np.fmin(table.groupby("series").time_s.diff().median() / 3, horizon_s / 2)
    future = table.assign(time_s=table.time_s - horizon_s, share=readings.share)
    matches = pd.merge_asof(table, future, on="time_s", by="series", direction="nearest", tolerance=tolerance_s)
    return np.asarray(matches.share.to_numpy())


def compute_calibration_bins(forecast: Floats, truth: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the number of cases, the sum of the forecasts and the sum of the truth in each probability bin."""
    bins = (np.ceil(forecast * CALIBRATION_BIN_COUNT) - 1).clip(0).astype(int)
    counts, forecast_sums, truth_sums = (
        np.bincount(bins, weights, CALIBRATION_BIN_COUNT).astype(float) for weights in (None, forecast, truth)
    )
    return counts, forecast_sums, truth_sums


def compute_slot_metrics(cases: Readings, names: list[str], forecast: Floats, truth: Floats) -> dict[str, float]:
    """Return the metrics of slot forecasts from the readings `cases`. The positive class is `free`.

    `wasted_choices` is how often the best-rated of a zone's two or more vacant slots is occupied at the horizon.
    """
    _, forecast_sums, truth_sums = compute_calibration_bins(forecast, truth)
    is_predicted_free, is_free = forecast > 0.5, truth > 0.5
    true_positive_count = (is_predicted_free & is_free).sum()
    table = pd.DataFrame(
        {"zone": cases.zone_indices, "time": cases.time_s, "id": np.array(names)[cases.series_indices]}
    )
    vacant = table.assign(forecast=forecast, truth=truth)[cases.free > 0.5]
    candidates = vacant[vacant.duplicated(["zone", "time"], keep=False)]
    choices = candidates.sort_values(["forecast", "id"], ascending=[False, True]).drop_duplicates(["zone", "time"])
    return {
        "brier": float(((forecast - truth) ** 2).mean()),
        "calibration_error": float(abs(forecast_sums - truth_sums).sum() / len(truth)),
        "accuracy": float((is_predicted_free == is_free).mean()),
        "precision": float(true_positive_count / is_predicted_free.sum()),
        "recall": float(true_positive_count / is_free.sum()),
        "wasted_choices": float(1 - choices.truth.mean()),
    }


def compute_lot_metrics(forecast: Floats, truth: Floats, training_changes: Floats) -> dict[str, float]:
    """Return the metrics of lot forecasts. MAPE excludes full lots.

    `training_changes` (M,) are the errors of persistence before the test period, or NaN. They scale MASE.
    """
    errors: Floats = abs(forecast - truth)
    mean_squared_error = (errors**2).mean()
    return {
        "mae_points": float(100 * errors.mean()),
        "rmse_points": float(100 * mean_squared_error**0.5),
        "mape_percent": float(100 * pd.Series(errors[truth > 0] / truth[truth > 0]).mean()),
        "rrse": float((mean_squared_error / truth.var()) ** 0.5),
        "mase": float(errors.mean() / pd.Series(training_changes).abs().mean()),
    }
