"""A lot's free share up to two hours ahead, with an 80% prediction interval.

The baseline forecast is a weighted average of similar past days. A network predicts the 10%, 50% and 90% quantiles of
the baseline's error. The model trains only at the start of each period of six hours, on the outcomes known by then.
Within a period, a block of many readings is therefore one array operation, with the same result as one at a time.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from park_core.arrays import Floats, Indices
from park_core.history import DAY_S, Readings
from park_core.site_calendar import SiteCalendar
from park_predict.learning import PRIOR_DIRECTORY, GrowableArray, OnlineLearner, Task, compute_knot_weights, load_prior
from park_predict.lot_forecast.features import FEATURES, BaselineForecast, LotFeatures
from park_predict.lot_forecast.pending import Outcomes, PendingForecasts
from park_predict.lot_forecast.similar_days import HORIZONS_MIN, HORIZONS_S, SHARE_SCALE

TRAINING_PERIOD_S = DAY_S // 4  # on the local clock; it divides a day, so that a block has one date
BLOCK_SIZE = 512  # in readings; a block is longer only by the rest of its last snapshot
QUANTILES = np.array([0.1, 0.5, 0.9], np.float32)
QUANTILE_OFFSETS = np.array([-1, 0, 1], np.float32)  # added to the network's outputs, in units of the spread
QUANTILE_LOSS_WEIGHTS = np.array([0.5, 2, 0.5], np.float32)
LOSS_SMOOTHING = 0.6  # width of the quadratic part of the pinball loss, in units of the spread
MAX_EXAMPLE_WEIGHT = 10.0
TARGET_COVERAGE = 0.8
WIDTH_GAIN = 2.0  # change of a log interval width per period, per unit of coverage error
LOT_PSEUDOCOUNT, SHARED_PSEUDOCOUNT = 100, 100  # in outcomes; they shrink the coverage error of a small sample
KNOTS_S = np.concatenate([[0], HORIZONS_S])


def split_into_blocks(readings: Readings) -> Iterator[Readings]:
    """Split `readings` for `LotModel.add_readings`: into whole snapshots of one period, in which local time rises."""
    first_rows = np.flatnonzero(np.diff(readings.time_s, prepend=-np.inf))
    local_s = readings.local_s[first_rows]
    is_start = np.diff(local_s // TRAINING_PERIOD_S, prepend=np.nan) != 0
    is_start |= np.diff(local_s, prepend=np.inf) <= 0
    run_start_rows = np.maximum.accumulate(first_rows * is_start)
    is_start |= np.diff((first_rows - run_start_rows) // BLOCK_SIZE, prepend=0) != 0
    return (readings[start:end] for start, end in pairwise([*first_rows[is_start].tolist(), len(readings)]))


def interpolate_quantiles(quantiles: Floats, horizons_s: Floats) -> Floats:
    """Interpolate the result (N, knots, 3) of `LotModel.add_readings` at `horizons_s` (T,), as (N, T, 3)."""
    return np.asarray(compute_knot_weights(horizons_s, KNOTS_S) @ quantiles)


def _compute_pinball_gradient(outputs: Floats, targets: Floats) -> Floats:
    horizon_count = len(HORIZONS_S)
    baseline_errors, example_weights = targets[:, None, :horizon_count], targets[:, None, horizon_count:]
    slopes = outputs.reshape(len(outputs), len(QUANTILES), -1) + QUANTILE_OFFSETS[:, None] - baseline_errors
    slopes = (slopes / LOSS_SMOOTHING + 0.5).clip(0, 1) - QUANTILES[:, None]
    return np.asarray(slopes * example_weights * QUANTILE_LOSS_WEIGHTS[:, None]).reshape(outputs.shape)


class LotModel:
    """Forecasts the free share of lots, and trains online. The default `learner` starts from the shipped prior.

    `holiday_region` is as in `SiteCalendar`.
    """

    PRIOR_PATH = PRIOR_DIRECTORY / "lots.npy"
    TASK = Task(
        features=FEATURES,
        hidden_sizes=(96,),
        output_names=tuple(
            f"quantile[{quantile:g}, {minutes} min]" for quantile in QUANTILES for minutes in HORIZONS_MIN
        ),
        target_names=tuple(
            f"{name}[{minutes} min]" for name in ("baseline_error", "weight") for minutes in HORIZONS_MIN
        ),
        compute_gradient=_compute_pinball_gradient,
        replay_capacity=1 << 16,
        replay_ratio=6,
        recent_share=0.5,
        learning_rate=4e-3,
        prior_regularisation=8e-3,
        prior_decay_steps=400,
        averaging_rate=0.04,
    )

    def __init__(self, learner: OnlineLearner | None = None, holiday_region: str = "") -> None:
        self.learner = learner or OnlineLearner(self.TASK, load_prior(self.PRIOR_PATH, self.TASK))
        self._features = LotFeatures(SiteCalendar(holiday_region))
        self._pending = PendingForecasts()
        self._period: int | None = None
        self._log_widths = GrowableArray()  # by lot
        self._shared_log_widths = np.zeros(len(HORIZONS_S))

    def add_readings(self, block: Readings) -> Floats:
        """Add the N readings of a `block` from `split_into_blocks`. No forecast depends on a later reading.

        Return the 10%, 50% and 90% quantiles (N, knots, 3) of the free share, at `KNOTS_S` after each reading.
        """
        block = replace(block, local_s=block.local_s[np.searchsorted(block.time_s, block.time_s)])  # one per snapshot
        period = int(block.local_s[0] // TRAINING_PERIOD_S)
        if self._period not in (period, period + 1):  # a late count does not reopen the previous period
            self._period = period
            self._train_on_outcomes(self._pending.pop_outcomes(float(block.time_s[0])))
        baseline = self._features.compute_features(block)
        quantiles = self._predict_quantiles(block, baseline)
        self._pending.add_forecasts(block, baseline, quantiles[:, 1:, 0], quantiles[:, 1:, 2])
        return quantiles

    def _predict_quantiles(self, block: Readings, baseline: BaselineForecast) -> Floats:
        lots = block.series_indices
        # In single precision, the rounding of a matrix product visibly depends on the number of rows.
        outputs = self.learner.predict_outputs(baseline.features.astype(float))
        low, median, high = outputs.reshape(len(block), len(QUANTILES), -1).transpose(1, 0, 2)
        widths = np.exp(self._log_widths.ensure_capacity(lots)[lots, None] + self._shared_log_widths)
        low = median + (low + QUANTILE_OFFSETS[0] - median).clip(max=0) * widths
        high = median + (high + QUANTILE_OFFSETS[2] - median).clip(min=0) * widths
        errors = np.stack([low, median, high], axis=2)
        quantiles = np.empty((len(block), len(KNOTS_S), len(QUANTILES)))
        quantiles[:, 0] = block.share[:, None]
        quantiles[:, 1:] = (baseline.expected_share[..., None] + baseline.spread[..., None] * errors).clip(0, 1)
        return quantiles

    def _train_on_outcomes(self, outcomes: Outcomes) -> None:
        if not len(outcomes.readings):
            return
        forecasts = outcomes.forecasts
        errors = (outcomes.shares - forecasts["expected_share"]) / forecasts["spread"]
        self._features.update_profiles(outcomes.readings, forecasts["lot"], forecasts["local_s"], errors)
        is_measured = np.isfinite(errors)
        is_outside = (outcomes.shares < forecasts["low"] - 1e-6) | (outcomes.shares > forecasts["high"] + 1e-6)
        self._adapt_interval_widths(forecasts["lot"], is_measured * (is_outside - (1 - TARGET_COVERAGE)))
        # With these weights, the loss is in shares of the capacity.
        weights = is_measured * (forecasts["spread"] / SHARE_SCALE).clip(max=MAX_EXAMPLE_WEIGHT)
        targets = np.hstack([np.where(is_measured, errors, 0), weights])
        has_target = is_measured.any(axis=1)
        self.learner.add_examples(forecasts["features"][has_target], targets[has_target])

    def _adapt_interval_widths(self, lots: Indices, coverage_errors: Floats) -> None:
        """Widen the intervals of the lots and horizons whose coverage is below `TARGET_COVERAGE`; narrow the others.

        `coverage_errors` (N, H) is positive for an outcome outside its interval, and 0 for an unmeasured one.
        """
        is_measured = coverage_errors != 0
        log_widths = self._log_widths.rows
        error_sums = np.bincount(lots, coverage_errors.sum(axis=1), len(log_widths))
        outcome_counts = np.bincount(lots, is_measured.sum(axis=1), len(log_widths))
        log_widths[:] = (log_widths + WIDTH_GAIN * error_sums / (outcome_counts + LOT_PSEUDOCOUNT)).clip(-1.5, 1.5)
        shared_steps = WIDTH_GAIN * coverage_errors.sum(axis=0) / (is_measured.sum(axis=0) + SHARED_PSEUDOCOUNT)
        self._shared_log_widths = (self._shared_log_widths + shared_steps).clip(-1, 1)
