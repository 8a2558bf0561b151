"""The lot model: blocks of readings, outcomes, and public holidays."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from park_core.history import DAY_S, History, LotCount, Readings
from park_core.site_calendar import SUNDAY, SiteCalendar, validate_holiday_region
from park_predict.lot_forecast import CountHistory, LotForecaster, LotModel, split_into_blocks
from park_predict.lot_forecast.features import FEATURES, BaselineForecast
from park_predict.lot_forecast.model import BLOCK_SIZE
from park_predict.lot_forecast.pending import PendingForecasts
from park_predict.lot_forecast.similar_days import HORIZONS_S
from park_tools.forecasting.backtest import backtest

START_S = pd.Timestamp("2025-04-07").timestamp()  # a Monday, 11 days before Good Friday


def build_readings(lots, time_s, free, capacity=100.0):
    time_s = np.asarray(time_s, float)
    return Readings.from_lot_counts(np.asarray(lots), time_s, time_s, np.asarray(free, float), time_s * 0 + capacity)


def compute_daily_cycle(time_s):
    return np.exp(-(((time_s % DAY_S / 3600 - 13) / 3) ** 2))


def simulate_irregular_readings(seed):
    """Return readings with gaps from a second to 70 days, lots that come and go, and a clock that is set back."""
    random = np.random.default_rng(seed)
    gaps_s = random.choice([1, 200, 1800, 5 * 3600, 70 * DAY_S], 120, p=[0.1, 0.2, 0.64, 0.05, 0.01])
    snapshots, lots = np.nonzero(random.random((len(gaps_s), 5)) < 0.7)
    time_s = START_S + gaps_s.cumsum()[snapshots]
    readings = build_readings(lots, time_s, 90 - 70 * compute_daily_cycle(time_s) + random.uniform(-9, 9, len(lots)))
    return replace(readings, local_s=time_s - 3600 * (snapshots > 60))


@pytest.mark.parametrize("seed", range(3))
def test_blocks_give_the_same_forecasts_as_single_snapshots(seed):
    readings = simulate_irregular_readings(seed)
    block_forecasts = np.concatenate(list(map(LotModel().add_readings, split_into_blocks(readings))))
    snapshot_forecasts = np.concatenate(list(map(LotModel().add_readings, readings.group_by_time())))
    assert block_forecasts == pytest.approx(snapshot_forecasts, abs=1e-9)
    assert (np.diff(block_forecasts, axis=2) >= 0).all()


def test_the_live_forecaster_equals_the_backtest():
    time_s = START_S + np.arange(120) * 900.0
    readings = build_readings(np.arange(120) % 2, time_s, (90 - 70 * compute_daily_cycle(time_s)).round())
    forecaster = LotForecaster("UTC")
    live_forecasts = []
    for lot, count_s, free in zip(readings.series_indices, time_s, readings.free, strict=True):
        forecaster.add_count(LotCount(f"lot {lot}", count_s, free, 100))
        live_forecasts += [forecast.free for forecast in forecaster.pop_forecasts()]
    expected = 100 * backtest(History(readings, ["lot 0", "lot 1"], [""], False, []), HORIZONS_S, 0)
    assert np.array(live_forecasts) == pytest.approx(expected, abs=1e-7)


def test_blocks_are_bounded_and_hold_whole_snapshots():
    readings = build_readings(np.tile(np.arange(100), 60), START_S + np.arange(60).repeat(100) * 60, np.zeros(6000))
    lengths = [len(block) for block in split_into_blocks(readings)]
    assert sum(lengths) == len(readings)
    assert all(length % 100 == 0 and length < BLOCK_SIZE + 100 for length in lengths)
    assert not list(split_into_blocks(readings[:0]))


def test_the_history_interpolates_across_the_end_of_its_ring_buffer():
    history = CountHistory()
    readings = build_readings(
        np.zeros(60 * 24, int), START_S + 130 + np.arange(60 * 24) * 3600, np.arange(60 * 24), 2000
    )
    offsets_s = np.array([-3700.0, -800.0])
    for block in split_into_blocks(readings):
        history.add_readings(block)
        if block.free[0] >= 48:
            expected = (block.free[:, None] + offsets_s / 3600) / 2000
            assert history.interpolate_shares(block, offsets_s) == pytest.approx(expected, abs=1e-6)
            yesterday = history.interpolate_past_days(block, offsets_s)[..., 0]
            assert yesterday == pytest.approx(expected - 24 / 2000, abs=1e-6)


def test_an_outcome_is_a_near_reading_or_is_interpolated_within_its_lot():
    readings = build_readings([0, 1, 0, 0, 1], START_S + np.array([0, 0, 30, 63, 400]) * 60, [10, 99, 20, 50, 99])
    zeros = np.zeros((5, len(HORIZONS_S)))
    pending = PendingForecasts()
    pending.add_forecasts(
        readings, BaselineForecast(zeros, zeros, np.zeros((5, len(FEATURES))), np.full(5, np.nan)), zeros, zeros
    )
    outcomes = pending.pop_outcomes(START_S + 401 * 60)
    expected = np.array([[0.15, 0.2, 0.5, np.nan, np.nan], [np.nan] * 5])
    assert outcomes.shares[:2] == pytest.approx(expected, nan_ok=True)
    assert len(pending.pop_outcomes(START_S + DAY_S).readings) == 5 - len(outcomes.readings)


def test_a_public_holiday_is_forecast_as_a_sunday():
    time_s = START_S + np.arange(12 * 48) * 1800.0
    days = (time_s - START_S) // DAY_S
    is_working_day = ~np.isin(days, (5, 6, 11))
    readings = build_readings(np.zeros(len(days), int), time_s, 90 - 70 * compute_daily_cycle(time_s) * is_working_day)
    errors = {}
    for region in ("", "DE-BY"):
        history = History(readings, ["lot"], [""], False, [], region)
        errors[region] = abs(backtest(history, np.array([7200.0]), START_S + 11 * DAY_S)[:, 0, 1] - 0.9).mean()
    assert errors["DE-BY"] < errors[""] / 2


def test_holidays_depend_on_the_subdivision():
    epiphany = int(pd.Timestamp("2025-01-06").timestamp() // DAY_S)
    weekdays = [SiteCalendar(region).get_effective_weekday(epiphany) for region in ("", "DE", "de-by")]
    assert weekdays == [0, 0, SUNDAY]


@pytest.mark.parametrize("region", ["XX", "Germany", "utils", "DE-XX", "-BY", "ÄÖ"])
def test_an_unknown_holiday_region_is_refused(region):
    with pytest.raises(ValueError, match=f"'{region}' has no known"):
        validate_holiday_region(region)
