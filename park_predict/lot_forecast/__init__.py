"""Forecasts of the number of free spaces in a lot."""

from park_predict.lot_forecast.count_history import CountHistory
from park_predict.lot_forecast.forecaster import LotForecast, LotForecaster
from park_predict.lot_forecast.model import LotModel, interpolate_quantiles, split_into_blocks
from park_predict.lot_forecast.similar_days import MAX_HORIZON_S

__all__ = [
    "MAX_HORIZON_S",
    "CountHistory",
    "LotForecast",
    "LotForecaster",
    "LotModel",
    "interpolate_quantiles",
    "split_into_blocks",
]
