"""Forecasts of the probability that a slot is free."""

from park_predict.slot_forecast.forecaster import SlotForecaster
from park_predict.slot_forecast.model import SlotModel
from park_predict.slot_forecast.spells import MAX_READING_GAP_S

__all__ = ["MAX_READING_GAP_S", "SlotForecaster", "SlotModel"]
