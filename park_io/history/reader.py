"""Reads occupancy histories: stays, slot readings and lot counts, long or wide. docs/forecasts.md has the formats."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from park_core.errors import InputError, prefix_errors
from park_core.history import DAY_S, MIN_CAPACITY, History, Readings
from park_io.history.facts import ALL_LOTS, Facts
from park_io.history.headings import find_explicit_heading
from park_io.history.roles import format_headings
from park_io.history.rows import ReadContext, RowExtractor, RowKind
from park_io.history.series import describe_case_variants
from park_io.history.stays import convert_stays_to_readings
from park_io.history.table import Table, read_tables
from park_io.history.times import format_times
from park_io.site_signature import is_site_file

MIN_OUTLIER_GAP_S = 300 * DAY_S  # between a mistyped year and the other rows
MAX_OUTLIER_SHARE = 0.001
MAX_CONFLICT_SHARE = 0.02  # of all rows
MAX_SERIES_CONFLICT_SHARE = 0.2  # of the rows of one series


def read_history(path: Path | Sequence[Path], facts: Facts | None = None) -> History:
    """Return the history in one or more CSV files, or in one site file.

    Raise `InputError` if a file is unreadable or ambiguous. The message names the option that resolves it.
    """
    facts = facts or Facts()
    paths = [Path(path)] if isinstance(path, PathLike | str) else list(path)
    for site_path in filter(is_site_file, paths):
        if len(paths) > 1:
            raise InputError(f"{site_path} is a site file, which cannot be combined with other histories")
        from park_io.site_map import read_site_history  # it imports SciPy and OpenCV, which are slow

        history = read_site_history(site_path, facts.time_zone)
        if not len(history.readings):
            raise InputError(f"{site_path} has no sightings yet")
        return replace(history, holiday_region=facts.holiday_region)

    context = ReadContext(facts)
    tables = read_tables(paths, facts, context.notes)
    description = str(paths[0]) if len(paths) == 1 else f"{paths[0]} and {len(paths) - 1} more"
    with prefix_errors(description):
        _check_tables(tables, facts)
    extractors, kinds = [], []
    parts: list[pd.DataFrame] = []
    for table in tables:
        with prefix_errors(table.path):
            extractors.append(RowExtractor(table, context))
            kind, rows = extractors[-1].extract_rows()
        kinds.append(kind)
        parts.append(rows.assign(table=np.int16(len(parts))))
    with prefix_errors(description):
        if len(set(kinds)) > 1:
            raise InputError(f"the tables mix {' and '.join(sorted(set(kinds)))}; expected one kind")
        for name in facts.capacity:
            if name != ALL_LOTS and context.series.find_name(name) is None:
                raise InputError(f"--capacity names '{name}', which is not one of its lots")
        rows = _drop_time_outliers(pd.concat(parts, ignore_index=True), context)
        del parts
        if kinds[0] is RowKind.STAYS:
            rows = convert_stays_to_readings(_clean_stays(rows, context))
        else:
            rows = _clip_counts(_drop_repeated_readings(rows, extractors, context), context)
    return _build_history(rows, context, of_slots=kinds[0] is not RowKind.LOT_COUNTS)


def _check_tables(tables: list[Table], facts: Facts) -> None:
    if not tables:
        raise InputError("it has no readings")
    for name in facts.columns:
        if not any(find_explicit_heading(name, [column.heading for column in table.columns]) for table in tables):
            raise InputError(f"--column names '{name}', but the columns are {format_headings(tables[0].columns)}")


def _drop_time_outliers(rows: pd.DataFrame, context: ReadContext) -> pd.DataFrame:
    """Drop isolated rows that are at least `MIN_OUTLIER_GAP_S` from all others."""
    sorted_s = np.sort(rows.time_s.to_numpy())
    period_starts_s = sorted_s[1:][np.diff(sorted_s) >= MIN_OUTLIER_GAP_S]
    periods = np.searchsorted(period_starts_s, rows.time_s.to_numpy(), "right")
    sizes = np.bincount(periods)
    is_outlier = ((sizes <= max(1, MAX_OUTLIER_SHARE * len(rows))) & (sizes < sizes.max()))[periods]
    if not is_outlier.any():
        return rows
    example = format_times(rows.local_s.to_numpy()[is_outlier][:1])[0]
    description = f"are over {MIN_OUTLIER_GAP_S // DAY_S} days from all others, such as {example}, and are skipped"
    context.report_rows(int(is_outlier.sum()), description)
    return rows[~is_outlier]


def _clean_stays(rows: pd.DataFrame, context: ReadContext) -> pd.DataFrame:
    """Drop repeated rows and vacant intervals. A row that only shows a slot to be vacant gets a duration of zero."""
    is_repeat = rows.duplicated(["series", "zone", "time_s", "departure_s", "is_vacant"])
    context.report_rows(int(is_repeat.sum()), "repeat another row, and are skipped")
    context.report_rows(int(rows.is_vacant.sum()), "are intervals without a vehicle")
    is_first = rows.time_s == rows.groupby("series").time_s.transform("min")
    rows = rows[~is_repeat & (~rows.is_vacant | is_first)]
    is_invalid = ~(rows.departure_s >= rows.time_s) & ~rows.is_vacant
    context.report_rows(
        int(is_invalid.sum()), "have an unreadable departure or one before the arrival, and are no stay"
    )
    return rows.assign(departure_s=rows.departure_s.mask(is_invalid | rows.is_vacant, rows.time_s))


def _drop_repeated_readings(rows: pd.DataFrame, extractors: list[RowExtractor], context: ReadContext) -> pd.DataFrame:
    """Keep the first reading of each series and time. Raise `InputError` if many of the others differ from it."""
    is_repeat = rows.duplicated(["series", "time_s"])
    if not is_repeat.any():
        return rows
    is_conflict = is_repeat & ~rows.duplicated(["series", "time_s", "free", "capacity"])
    is_unexplained = is_conflict
    if not context.facts.time_zone:  # the clocks go back in the early hours of a Sunday in spring or autumn
        times = pd.to_datetime(rows.local_s.round(), unit="s").dt
        is_unexplained = is_conflict & ~((times.day_of_week == 6) & (times.hour < 4) & times.month.isin((4, 10, 11)))
    by_series = is_unexplained.groupby(rows.series).agg(["mean", "sum"])
    has_split_series = ((by_series["mean"] > MAX_SERIES_CONFLICT_SHARE) & (by_series["sum"] >= 3)).any()
    if is_unexplained.mean() > MAX_CONFLICT_SHARE or has_split_series:
        is_worst = is_unexplained & (rows.series == by_series["mean"].idxmax())
        raise InputError(_describe_conflict(rows, rows[is_worst].iloc[0], extractors, context))
    context.report_rows(int((is_repeat & ~is_conflict).sum()), "repeat another row, and are skipped")
    context.report_rows(int(is_conflict.sum()), "differ from an earlier row with their id and time, and are skipped")
    return rows[~is_repeat]


def _describe_conflict(
    rows: pd.DataFrame, second: "pd.Series[float]", extractors: list[RowExtractor], context: ReadContext
) -> str:
    first = rows[(rows.series == second.series) & (rows.time_s == second.time_s)].iloc[0]
    name, time = context.series.names[int(second.series)], format_times(np.array([second.local_s]))[0]
    message = f"'{name}' has differing rows for {time}"
    extractor = extractors[int(first.table)]
    if first.table != second.table:
        return f"{message}, in {extractor.table.path} and {extractors[int(second.table)].table.path}"
    layout = extractor.layout
    differing = [
        column for column in extractor.table.columns if column.codes[int(first.row)] != column.codes[int(second.row)]
    ]
    message += f", in the columns {format_headings(differing)}"
    keys = [column for column in differing if column in (*layout.unused, layout.zone)]
    if not keys:
        return f"{message}; expected one reading per id and time"
    key = min(keys, key=lambda column: column.distinct_count)
    return f"{message}: to keep them apart, give --column '{'level' if layout.id else 'id'}={key.heading}'"


def _clip_counts(rows: pd.DataFrame, context: ReadContext) -> pd.DataFrame:
    rows = rows.sort_values("time_s", kind="stable")
    is_out_of_range = (rows.free < 0) | (rows.free > rows.capacity)
    context.report_rows(int(is_out_of_range.sum()), "have a count outside their lot's capacity, and are clipped")
    if unstated_count := rows.series[rows.capacity.isna()].nunique():
        context.notes.append(f"{unstated_count} lots have no --capacity, so their highest free count so far is used")
        rows["capacity"] = rows.capacity.fillna(rows.groupby("series").free.cummax().clip(lower=MIN_CAPACITY))
    return rows.assign(free=rows.free.clip(0, rows.capacity), since_s=np.nan)


def _build_history(rows: pd.DataFrame, context: ReadContext, of_slots: bool) -> History:
    """Sort `rows` by time and name, and number the series and the zones in order of appearance."""
    name_ranks = np.argsort(np.argsort(np.array(context.series.names, object)))
    order = np.lexsort((name_ranks[rows.series.to_numpy()], rows.time_s.to_numpy()))
    series_indices, series = pd.factorize(rows.pop("series").to_numpy()[order])
    zone_indices, zones = pd.factorize(rows.pop("zone").to_numpy()[order])
    columns = [rows.pop(name).to_numpy(float)[order] for name in ("time_s", "local_s", "free", "capacity", "since_s")]
    names = [context.series.names[index] for index in series]
    if warning := describe_case_variants(names):
        context.notes.append(warning)
    zone_names = [context.zones.names[index] for index in zones]
    return History(
        Readings(series_indices, zone_indices, *columns),
        names,
        zone_names,
        of_slots,
        context.notes,
        context.facts.holiday_region,
    )
