"""Converts a column of readings to numbers of free spaces: units, capacities, and placeholders for missing values."""

import numpy as np
import pandas as pd

from park_core.arrays import Floats, Indices, Mask
from park_core.errors import InputError
from park_core.history import MAX_CAPACITY
from park_io.history.cells import BOOLEAN_WORDS, STATE_WORDS, Column
from park_io.history.headings import PERCENT_WORDS, Meaning, Priority, Unit, normalise_text

SENTINELS = (-1, -9, -99, -999, -9999, -32768, 99, 255, 999, 8888, 9999, 32767, 65535, 99999, 999999)
LARGE_SENTINELS = tuple(value for value in SENTINELS if value >= 999)
CAPACITY_SENTINELS = (9999, 65535, 99999, 999999)
MAX_FRACTION = 1.2  # counters drift, so a fraction of the capacity can exceed 1
DRIFT_MARGIN = 0.02  # a counter within this share of its capacity of a bound can drift past the bound

FAULT_WORDS = {
    *("nodata", "offline", "error", "fault", "faulty", "failure", "failed", "invalid", "stale", "missing"),
    *("defect", "defective", "disconnected", "nosignal", "outofservice", "outoforder", "maintenance", "timeout"),
}
UNKNOWN_WORDS = {"unknown", "na", "none", "null", "unavailable", "notavailable"}
NORMAL_WORDS = {"", "open", "opened", "closed", "ok", "normal", "online", "active", "valid", "almostfull", *STATE_WORDS}
VALID_FLAGS = {"valid", "isvalid", "online", "isonline", "ok", "connected", "operational", "dataavailable"}
FAULT_FLAGS = {*FAULT_WORDS, "isoffline", "isstale", "haserror"}


def find_full_scale(
    column: Column, numbers: Floats, unit: Unit, unit_column: Column | None, notes: list[str]
) -> Floats:
    """Return the value (N,) that stands for the whole capacity in each cell: 100, 1, or NaN for a count."""
    has_percent_sign = column.map_cells(lambda text: "%" in text or "\uff05" in text, bool)
    if unit_column is not None:
        has_percent_sign |= unit_column.map_cells(lambda text: bool(PERCENT_WORDS.search(text.lower())), bool)
    plain = numbers[~has_percent_sign & np.isfinite(numbers) & ~np.isin(numbers, SENTINELS)]
    resembles_fraction = bool((plain % 1 != 0).any() and plain.max() <= MAX_FRACTION)
    if unit is Unit.UNSTATED and column.is_mostly(lambda text: "%" in text):
        unit = Unit.PERCENT
    elif unit is Unit.UNSTATED and resembles_fraction:
        notes.append(f"'{column.heading}' has only values from 0 to 1, which are read as fractions of the capacity")
        unit = Unit.FRACTION
    elif unit is Unit.RATIO:
        unit = Unit.FRACTION if plain.max(initial=0) <= MAX_FRACTION else Unit.PERCENT
    full_scale = {Unit.PERCENT: 100.0, Unit.FRACTION: 1.0}.get(unit, np.nan)
    return np.asarray(np.where(has_percent_sign, 100.0, full_scale))


def check_unit(column: Column, meaning: Meaning, numbers: Floats, capacity: Floats, full_scale: Floats) -> None:
    """Raise `InputError` if `numbers` (N,) contradict the unit that was inferred for them."""
    is_valid = np.isfinite(numbers) & ~np.isin(numbers, SENTINELS)
    if (meaning.priority is Priority.EXPLICIT and meaning.unit is not Unit.UNSTATED) or not is_valid.any():
        return
    values, role = numbers[is_valid], meaning.role or "value"
    has_percent_cells = any("%" in text for text in column.sample)
    if (full_scale == 100).all() and not has_percent_cells and values.max() <= 1 and (values % 1 != 0).any():
        problem, units = "is headed as a percentage, but has only values from 0 to 1", ("percent", "fraction")
    elif np.isnan(full_scale).all() and values.max() <= 100 and (values > 1.2 * capacity[is_valid]).mean() > 0.2:
        problem, units = "often exceeds the capacity, but never 100", ("percent", "count")
    else:
        return
    options = " or ".join(f"--column '{role}-{unit}={column.heading}'" for unit in units)
    raise InputError(f"the column '{column.heading}' {problem}: give {options}")


def find_sentinels(numbers: Floats, limits: Floats, series_indices: Indices, time_s: Floats) -> Mask:
    """Return a mask (N,) of the `numbers` that stand for a missing value. `limits` (N,) are their maxima, or NaN.

    A value far out of range is missing. So is one of `SENTINELS` that is slightly out of range, unless the series'
    earlier readings show a counter that drifts past that bound. No decision depends on a later reading.
    """
    order = np.argsort(time_s, kind="stable")
    values, limit, series = pd.Series(numbers[order]), pd.Series(limits[order]), series_indices[order]
    is_code = values.isin(SENTINELS)
    is_absurd = (values > 3 * limit + 10) | (values < -limit) | (values.abs() > MAX_CAPACITY)
    ordinary = values.mask(is_code | is_absurd)
    previous = ordinary.groupby(series).ffill()
    margin = (DRIFT_MARGIN * limit).fillna(0).clip(lower=limit.clip(upper=100).fillna(100) / 50)
    drifts_below = (previous <= margin) | (ordinary < 0).groupby(series).cummax()
    drifts_above = (previous >= limit - margin) | (ordinary > limit).groupby(series).cummax()
    is_low = (values < 0) & ~(drifts_below & (values == -1))
    is_high = (values > limit) & ~(drifts_above & (values <= MAX_FRACTION * limit))
    highest = ordinary.fillna(0).groupby(series).cummax()
    is_high |= limit.isna() & values.isin(LARGE_SENTINELS) & (values > 1.5 * highest)
    is_missing = np.empty(len(order), bool)
    is_missing[order] = (is_absurd | (is_code & (is_low | is_high))).to_numpy()
    return is_missing


def find_fault_rows(column: Column, meaning: Meaning, numbers: Floats) -> Mask:
    """Return a mask (N,) of the rows in which the unused `column` marks the reading in `numbers` (N,) as invalid.

    Raise `InputError` if a status has an unknown word that occurs only with a reading of 0.
    """
    heading = normalise_text(column.heading)
    if heading in VALID_FLAGS or heading in FAULT_FLAGS:
        flags = column.map_words(BOOLEAN_WORDS | {"0": 0.0, "1": 1.0})
        return np.asarray(flags == float(heading in FAULT_FLAGS))
    if column.distinct_count > 20:
        return np.zeros(len(column), bool)
    is_zero = numbers == 0
    has_fault = column.map_cells(lambda text: normalise_text(text) in FAULT_WORDS, bool)
    if meaning.role != "state" and "quality" not in heading:
        return np.asarray(has_fault & is_zero)
    for code in np.unique(column.codes[is_zero & ~has_fault]).tolist():
        word, rows = column.texts[code], column.codes == code
        is_known = normalise_text(word) in NORMAL_WORDS | UNKNOWN_WORDS
        if not is_known and is_zero[rows].all() and (numbers[~rows] > 1).any():
            raise InputError(
                f"every row with '{word}' in the column '{column.heading}' has a reading of 0, which may be a "
                f"placeholder: remove those rows, or give --column 'ignore={column.heading}' to keep them"
            )
    is_unknown = column.map_cells(lambda text: bool(text) and normalise_text(text) in UNKNOWN_WORDS, bool)
    return np.asarray(has_fault | (is_unknown & is_zero))
