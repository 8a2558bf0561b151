"""Runs the nodes' models through a history in time order, so that no forecast depends on a later reading."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from park_core.arrays import Floats, Mask
from park_core.errors import InputError
from park_core.history import History, Readings, find_last_rows
from park_predict.lot_forecast import MAX_HORIZON_S, LotModel, interpolate_quantiles, split_into_blocks
from park_tools.console import show_progress

if TYPE_CHECKING:
    from park_predict.slot_forecast import SlotModel

STEP_S = 300  # of downsampled readings and of zone counts
PROGRESS_STEPS = 1000
MAX_LOTS = 5000  # the model holds about 150 kB per lot
MAX_SLOTS = 100_000  # and about 5 kB per slot

type Model = SlotModel | LotModel


def backtest(history: History, horizons_s: Floats, start_s: float) -> Floats:
    """Return the forecast free share (N, H, 3) for the N readings from the local time `start_s` on.

    The last axis holds the 10%, 50% and 90% quantiles. For slots, all three are the probability of being free.
    """
    model = _create_model(history, horizons_s)
    forecasts = np.empty((np.count_nonzero(history.readings.local_s >= start_s), len(horizons_s), 3))
    row_count = 0
    for block in iterate_blocks(model, _downsample_warm_up(history.readings, start_s)):
        block_forecasts = _forecast_block(model, block, block.local_s >= start_s, horizons_s)
        forecasts[row_count : row_count + len(block_forecasts)] = block_forecasts
        row_count += len(block_forecasts)
    return forecasts[:row_count]


def compute_latest_forecast(history: History, horizons_s: Floats, now_s: float) -> tuple[Readings, Floats]:
    """Return the last reading of each of the N series, and its forecast (N, H, 3) as in `backtest`.

    A slot's horizons are measured from the Unix time `now_s`, and a lot's from its last reading.
    """
    model = _create_model(history, horizons_s)
    readings = history.readings
    training_readings = _downsample_warm_up(readings, readings.local_s[-1] - MAX_HORIZON_S)
    last_readings = readings[find_last_rows(readings.series_indices)]
    if not isinstance(model, LotModel):
        train_model(model, training_readings)
        return last_readings, _predict_slots(model, last_readings, (now_s - last_readings.time_s)[:, None] + horizons_s)
    forecasts = np.empty((len(history.names), len(horizons_s), 3))
    for block in iterate_blocks(model, training_readings):
        forecasts[block.series_indices] = interpolate_quantiles(model.add_readings(block), horizons_s)
    return last_readings, forecasts[last_readings.series_indices]


def iterate_blocks(model: Model, readings: Readings) -> Iterator[Readings]:
    """Yield `readings` in the blocks that `model.add_readings` takes, and show the progress."""
    blocks = split_into_blocks(readings) if isinstance(model, LotModel) else readings.group_by_time()
    # The matrices are small. More BLAS threads gain nothing, and their spin-waits are very slow on a loaded machine.
    with threadpool_limits(1, "blas"), show_progress("Learning", PROGRESS_STEPS) as advance:
        row_count = step_count = 0
        for block in blocks:
            yield block
            row_count += len(block)
            while step_count < row_count * PROGRESS_STEPS // len(readings):
                step_count += 1
                advance()


def train_model(model: Model, readings: Readings) -> None:
    """Train `model` on all of `readings`."""
    for block in iterate_blocks(model, readings):
        model.add_readings(block)


def aggregate_by_zone(history: History) -> History:
    """Convert a slot history to a count per zone, for each `STEP_S` in which one of the zone's slots was read."""
    readings = history.readings
    table = pd.DataFrame({"slot": readings.series_indices, "zone": readings.zone_indices, "free": readings.free})
    previous_free = table.groupby("slot").free.shift()
    free = (table.free - previous_free.fillna(0)).groupby(table.zone).cumsum().to_numpy(float)
    capacity = previous_free.isna().groupby(table.zone).cumsum().to_numpy(float)
    steps = np.ceil(readings.time_s / STEP_S).astype(int)
    time_s = steps * float(STEP_S)
    local_s = time_s + readings.local_s - readings.time_s
    counts = Readings.from_lot_counts(readings.zone_indices, time_s, local_s, free, capacity)
    last_rows = find_last_rows(steps * len(history.zone_names) + readings.zone_indices)
    names = [name or "all" for name in history.zone_names]
    return replace(history, readings=counts[np.sort(last_rows)], names=names, zone_names=[""], of_slots=False)


def _downsample_warm_up(readings: Readings, start_s: float) -> Readings:
    """Merge the readings before the local time `start_s` into steps, if there are over two snapshots per step."""
    times_s = np.unique(readings.time_s[readings.local_s < start_s])
    step_count = len(np.unique(times_s // STEP_S))
    return readings.merge_steps(STEP_S, start_s) if len(times_s) > 2 * step_count else readings


def _create_model(history: History, horizons_s: Floats) -> Model:
    kind, limit = ("slots", MAX_SLOTS) if history.of_slots else ("lots", MAX_LOTS)
    if len(history.names) > limit:
        raise InputError(f"the history has {len(history.names)} {kind}; the limit is {limit}")
    if not np.isfinite(horizons_s).all():
        raise InputError("a horizon is not finite; expected a number of minutes")
    if history.of_slots:
        from park_predict.slot_forecast import SlotModel  # it imports SciPy, which is slow

        return SlotModel(holiday_region=history.holiday_region)
    if horizons_s.max() > MAX_HORIZON_S:
        raise InputError(
            f"the horizon is {horizons_s.max() / 60:g} minutes; lots are forecast up to {MAX_HORIZON_S / 60:g} minutes"
        )
    return LotModel(holiday_region=history.holiday_region)


def _forecast_block(model: Model, block: Readings, is_requested: Mask, horizons_s: Floats) -> Floats:
    """Add `block` to `model`, and return the forecasts (N, H, 3) from its N requested readings."""
    if isinstance(model, LotModel):
        return interpolate_quantiles(model.add_readings(block)[is_requested], horizons_s)
    model.add_readings(block)
    requested = block[is_requested]
    return _predict_slots(model, requested, np.tile(horizons_s, (len(requested), 1)))


def _predict_slots(model: "SlotModel", last_readings: Readings, elapsed_s: Floats) -> Floats:
    probabilities = model.predict_free_probability(last_readings.series_indices, last_readings.free, elapsed_s)
    return probabilities[..., None].repeat(3, axis=2)
