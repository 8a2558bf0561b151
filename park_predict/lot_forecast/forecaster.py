"""Forecasts for named lots, from a stream of counts."""

from dataclasses import dataclass, replace

import numpy as np

from park_core.arrays import Floats
from park_core.history import History, LotCount, Readings, get_utc_offset_s, validate_lot_count
from park_predict.learning import KeyIndexer, TrainingQueue
from park_predict.lot_forecast.model import LotModel, interpolate_quantiles, split_into_blocks
from park_predict.lot_forecast.similar_days import HORIZONS_S

READINGS_PER_BATCH = 250
HISTORY_STEP_S = 900  # a loaded history is downsampled to this step
MIN_COUNT_INTERVAL_S = 60.0


@dataclass(frozen=True, eq=False)
class LotForecast:
    """The forecast that follows from `count`."""

    count: LotCount
    horizons_s: Floats  # (H,), from the count's time
    free: Floats  # (H, 3): the 10%, 50% and 90% quantiles of the number of free spaces


class LotForecaster:
    """Queues counts for a `LotModel`, and returns a forecast for each. An empty `time_zone` is the system's."""

    def __init__(self, time_zone: str = "", holiday_region: str = "") -> None:
        self._model = LotModel(holiday_region=holiday_region)
        self._time_zone = time_zone
        self._lot_indices = KeyIndexer()
        self._latest_counts: dict[int, LotCount] = {}  # by lot index
        self._forecasts: list[LotForecast] = []
        self._training_queue = TrainingQueue(self._train_and_forecast, READINGS_PER_BATCH, split_into_blocks)

    def has_lot(self, name: str) -> bool:
        """Return whether a loaded history or an accepted count has the lot `name`."""
        return name in self._lot_indices

    def load_history(self, history: History) -> None:
        """Queue a history of lots for training. It yields no forecasts."""
        lot_indices = np.array([self._lot_indices[name] for name in history.names], int)
        readings = replace(history.readings, series_indices=lot_indices[history.readings.series_indices])
        self._training_queue.enqueue_readings(readings.merge_steps(HISTORY_STEP_S))

    def add_count(self, count: LotCount) -> bool:
        """Queue `count` and return True, unless it is less than `MIN_COUNT_INTERVAL_S` after the lot's last count.

        Raise `InputError` if `count` is invalid.
        """
        validate_lot_count(count)
        lot_index = self._lot_indices[count.lot]
        latest_count = self._latest_counts.get(lot_index)
        if latest_count and count.time_s < latest_count.time_s + MIN_COUNT_INTERVAL_S:
            return False
        self._latest_counts[lot_index] = count
        local_s = count.time_s + get_utc_offset_s(count.time_s, self._time_zone)
        columns = np.array([[count.time_s], [local_s], [count.free], [count.capacity]], float)
        self._training_queue.enqueue_readings(Readings.from_lot_counts(np.array([lot_index]), *columns))
        return True

    def pop_forecasts(self) -> list[LotForecast]:
        """Train on one batch of the queue, and return the forecasts for the counts in it."""
        self._training_queue.process_batch()
        forecasts = self._forecasts
        self._forecasts = []
        return forecasts

    def _train_and_forecast(self, block: Readings) -> None:
        quantiles = self._model.add_readings(block)
        count = self._latest_counts.get(int(block.series_indices[0]))
        if count and count.time_s == block.time_s[0]:
            shares = interpolate_quantiles(quantiles[:1], HORIZONS_S)[0]
            self._forecasts.append(LotForecast(count, HORIZONS_S, shares * count.capacity))
