"""The latest forecast of a history, as JSON records and as a table."""

from dataclasses import replace
from typing import Any

import numpy as np
from rich.console import Console
from rich.table import Table

from park_core.errors import InputError
from park_core.history import History, Readings
from park_io.history import format_times
from park_tools.forecasting.backtest import compute_latest_forecast

MAX_TABLE_WIDTH = 100_000  # so that rich neither wraps nor truncates a row

type Record = dict[str, Any]


def build_forecast_records(history: History, horizons_min: list[float], at_s: float | None) -> list[Record]:
    """Return a record per slot or lot, sorted by id, from the readings up to the local time `at_s` (default: all)."""
    if at_s is None:
        at_s = _find_last_event_s(history.readings)
    readings = history.readings[history.readings.local_s <= at_s]
    if not len(readings):
        raise InputError(f"--at is before the first reading, at {format_times(history.readings.local_s[:1])[0]}")
    now_s = at_s + readings.time_s[-1] - readings.local_s[-1]
    horizons_s = 60 * np.array(horizons_min)
    last_readings, quantiles = compute_latest_forecast(replace(history, readings=readings), horizons_s, now_s)
    read_times = format_times(last_readings.local_s)
    issued_times = format_times(np.full(len(last_readings), at_s)) if history.of_slots else read_times
    records = []
    for row, series_index in enumerate(last_readings.series_indices):
        record: Record = {
            "id": history.names[series_index],
            "read": read_times[row],
            "issued": issued_times[row],
            "horizons_min": horizons_min,
        }
        if history.of_slots:
            record["state"] = "vacant" if last_readings.free[row] else "occupied"
            record["probability_free"] = quantiles[row, :, 1].round(4).tolist()
        else:
            low, free, high = (quantiles[row].T * last_readings.capacity[row]).round(1).tolist()
            record["free_now"] = round(last_readings.free[row], 1)
            record["capacity"] = round(last_readings.capacity[row], 1)
            record |= {"free": free, "low": low, "high": high}
        records.append(record)
    return sorted(records, key=lambda record: record["id"].zfill(12) if history.of_slots else record["id"])


def print_forecast_table(records: list[Record]) -> None:
    """Print `records` to standard output, one row each."""
    horizon_headings = [f"in {minutes:g} min" for minutes in records[0]["horizons_min"]]
    table = Table("id", "last read", "then", *horizon_headings, box=None, pad_edge=False)
    for record in records:
        table.add_row(record["id"], record["read"], *_format_forecast(record))
    Console(width=MAX_TABLE_WIDTH, markup=False, emoji=False, highlight=False).print(table)


def _format_forecast(record: Record) -> list[str]:
    if "state" in record:
        return [record["state"], *(f"{probability:.0%} free" for probability in record["probability_free"])]
    intervals = zip(record["free"], record["low"], record["high"], strict=True)
    cells = [f"{free:.0f} ({low:.0f} to {high:.0f})" for free, low, high in intervals]
    return [f"{record['free_now']:.0f} free", *cells]


def _find_last_event_s(readings: Readings) -> float:
    """Return the local time of the last reading with new data. Stays are sampled beyond their last event."""
    event_times_s = np.where(np.isnan(readings.since_s), readings.time_s, readings.since_s)
    return float(readings.local_s[np.searchsorted(readings.time_s, event_times_s.max())])
