"""Converts stays to each slot's state every five minutes."""

import numpy as np
import pandas as pd

from park_core.arrays import Floats
from park_core.errors import InputError
from park_core.history import DAY_S

STEP_S = 300
MIN_END_OF_DAY_S = 18 * 3600
MAX_GAP_S = 31 * DAY_S  # a longer time without any arrival is a gap in the recording
MAX_READINGS = 10_000_000


def convert_stays_to_readings(stays: pd.DataFrame) -> pd.DataFrame:
    """Return readings with the columns `series`, `zone`, `time_s`, `local_s`, `free`, `capacity` and `since_s`.

    `stays` has `series`, `zone`, the arrival's `time_s` and `local_s`, and `departure_s`, which is infinite for a
    vehicle that is still parked. A slot is sampled from its first arrival on.
    """
    stays = stays.sort_values("time_s", kind="stable")
    arrival_s, departure_s = stays.time_s.to_numpy(), stays.departure_s.to_numpy()
    utc_offsets_s = stays.local_s.to_numpy() - arrival_s
    periods = _find_recording_periods(arrival_s, utc_offsets_s, departure_s)
    step_ranges = [(np.ceil(start_s / STEP_S), np.ceil(end_s / STEP_S) + 1) for start_s, end_s in periods]
    sample_s = np.concatenate([np.arange(*step_range) for step_range in step_ranges]) * STEP_S
    sample_local_s = sample_s + utc_offsets_s[np.searchsorted(arrival_s, sample_s, "right") - 1]
    rows_by_slot = list(stays.groupby("series", sort=False).indices.values())
    first_rows = np.array([rows[0] for rows in rows_by_slot])
    first_steps = np.searchsorted(sample_s, arrival_s[first_rows])
    step_counts = len(sample_s) - first_steps
    if step_counts.sum() > MAX_READINGS:
        raise InputError(
            f"its stays of {len(rows_by_slot)} slots over {len(sample_s) * STEP_S / DAY_S:.0f} days make "
            f"{step_counts.sum():,} readings; the limit is {MAX_READINGS:,}"
        )
    free_parts, since_parts = [], []
    for rows, first_step in zip(rows_by_slot, first_steps, strict=True):
        times_s = sample_s[first_step:]
        latest_stays = np.searchsorted(arrival_s[rows], times_s, "right") - 1
        vacated_s = np.maximum.accumulate(departure_s[rows])[latest_stays]  # stays may overlap
        is_free = vacated_s <= times_s
        free_parts.append(is_free)
        since_parts.append(np.where(is_free, vacated_s, arrival_s[rows][latest_stays]))
    columns = {
        "series": stays.series.to_numpy()[first_rows].repeat(step_counts),
        "zone": stays.zone.to_numpy()[first_rows].repeat(step_counts),
        "time_s": np.concatenate([sample_s[step:] for step in first_steps]),
        "local_s": np.concatenate([sample_local_s[step:] for step in first_steps]),
        "free": np.concatenate(free_parts, dtype=float),
        "capacity": 1.0,
        "since_s": np.concatenate(since_parts),
    }
    return pd.DataFrame(columns, copy=False)


def _find_recording_periods(arrival_s: Floats, utc_offsets_s: Floats, departure_s: Floats) -> list[tuple[float, float]]:
    """Return the start and end of each period. It ends with the last event on its last arrival's day, or at 18:00."""
    last_rows = np.flatnonzero(np.diff(arrival_s, append=np.inf) > MAX_GAP_S).tolist()
    periods = []
    for first_row, last_row in zip([0, *(row + 1 for row in last_rows)], last_rows, strict=False):
        midnight_s = arrival_s[last_row] - (arrival_s[last_row] + utc_offsets_s[last_row]) % DAY_S
        last_departure_s = departure_s[departure_s < midnight_s + DAY_S].max(initial=-np.inf)
        periods.append(
            (arrival_s[first_row], max(midnight_s + MIN_END_OF_DAY_S, arrival_s[last_row], last_departure_s))
        )
    return periods
