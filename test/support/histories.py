"""Builds history files, and lists their readings."""

import pandas as pd

from park_io.history import format_times

CLEAN = "time,lot,free,capacity\n2024-05-13 08:00,North,1200.5,2000\n2024-05-13 14:30,North,80,2000\n"


BERLIN = {"time_zone": "Europe/Berlin"}


def list_rows(history):
    readings = history.readings
    names = [history.names[index] for index in readings.series_indices]
    return list(zip(names, format_times(readings.local_s), readings.free.round(6), readings.capacity, strict=True))


def build_csv(header, *rows, rows_per_time=1):
    """Return a CSV text whose first column is a time that advances by 30 minutes every `rows_per_time` rows."""
    times = pd.date_range("2024-05-13 08:00", periods=len(rows), freq="30min").repeat(rows_per_time)
    return "\n".join([f"time,{header}", *(f"{time},{row}" for time, row in zip(times, rows, strict=False))]) + "\n"


def get_free_counts(history):
    counts = {}
    for name, _, free, _ in list_rows(history):
        counts.setdefault(name, []).append(free)
    return counts
