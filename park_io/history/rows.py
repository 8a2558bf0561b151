"""Converts a table with a known layout to rows of numbers."""

from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np
import pandas as pd

from park_core.arrays import Floats, Indices, Mask
from park_core.errors import InputError
from park_core.history import DAY_S, MAX_CAPACITY, MIN_CAPACITY
from park_io.history.cells import (
    BOOLEAN_WORDS,
    FULL_WORDS,
    STATE_WORDS,
    Column,
    combine_columns,
    concatenate_columns,
    parse_numbers,
)
from park_io.history.counts import CAPACITY_SENTINELS, check_unit, find_fault_rows, find_full_scale, find_sentinels
from park_io.history.facts import ALL_LOTS, Facts
from park_io.history.headings import READING_ROLES, Meaning, Priority
from park_io.history.roles import Layout, assign_roles, format_headings
from park_io.history.series import NO_NAME, NameIndex, check_interleaved_series
from park_io.history.table import MAX_LINES, Table
from park_io.history.times import parse_times

MAX_ADJOINING_GAP_S = 10
MAX_WIDE_READINGS = 2 * MAX_LINES


class RowKind(StrEnum):
    """What the rows of a table are."""

    STAYS = "stays"
    SLOT_READINGS = "slot readings"
    LOT_COUNTS = "lot counts"


@dataclass(frozen=True)
class ReadContext:
    """What all tables of a history share."""

    facts: Facts
    series: NameIndex = field(default_factory=NameIndex)
    zones: NameIndex = field(default_factory=NameIndex)
    notes: list[str] = field(default_factory=list)

    def report_rows(self, row_count: int, description: str) -> None:
        """Add a note on `row_count` rows, unless there are none."""
        if row_count:
            self.notes.append(f"{row_count} rows {description}")


class RowExtractor:
    """Extracts the rows of `table`. Construction assigns the roles, and raises `InputError` if they are ambiguous."""

    def __init__(self, table: Table, context: ReadContext) -> None:
        self.table = table
        self.layout: Layout = assign_roles(table.columns, context.facts)
        self._context = context
        self._facts = context.facts

    def extract_rows(self) -> tuple[RowKind, pd.DataFrame]:
        """Return the valid rows, with the columns `row` (in the table), `series`, `zone`, `time_s` and `local_s`.

        Readings also have `free` and `capacity`, which is NaN if unstated. Stays have `departure_s`.
        """
        layout = self.layout
        if layout.series_columns:
            return self._extract_wide_readings()
        rows = pd.DataFrame({"row": np.arange(len(layout.time), dtype=np.int32), "series": self._index_series()})
        rows["zone"] = self._context.zones.index_column(layout.zone) if layout.zone else NO_NAME
        if layout.departure is not None:
            return RowKind.STAYS, self._extract_stays(rows, layout.departure)
        assert layout.reading is not None
        rows["time_s"], rows["local_s"] = parse_times(layout.time, rows.series.to_numpy(), self._facts)
        return self._extract_readings(rows, layout.reading, layout.meanings[layout.reading.heading])

    def _index_series(self) -> Indices:
        layout = self.layout
        ids = layout.id or self.table.file_stems
        if layout.id is None and ids.distinct_count > 1:
            self._context.notes.append("the files have no id column, so each is a series that is named after its file")
        if layout.level is not None:
            keys = pd.DataFrame({"id": ids.codes, "time": layout.time.codes, "level": layout.level.codes})
            has_row_per_level = keys.drop_duplicates().duplicated(["id", "time"]).any()
            spans_levels = layout.id_role == "slot" and (keys.groupby("id")["level"].nunique() > 1).any()
            if has_row_per_level or spans_levels or layout.meanings[layout.level.heading].priority is Priority.EXPLICIT:
                ids = combine_columns(
                    ids, layout.level, lambda name, level: f"{name}/{level}" if name and level else name
                )
            else:
                layout.unused.append(layout.level)
        series = self._context.series.index_column(ids)
        for column in (layout.zone, *layout.unused) if layout.id_role == "slot" else ():
            is_lot = column is not None and layout.meanings[column.heading].role == "lot"
            if (
                column
                and is_lot
                and (pd.Series(column.codes).groupby(series).nunique().drop(NO_NAME, errors="ignore") > 1).any()
            ):
                raise InputError(
                    f"two lots in '{column.heading}' have slots with the same id: "
                    f"give --column 'level={column.heading}' to include the lot in the id"
                )
        return series

    def _extract_wide_readings(self) -> tuple[RowKind, pd.DataFrame]:
        layout = self.layout
        columns = layout.series_columns
        time_s, local_s = parse_times(layout.time, np.zeros(len(layout.time), int), self._facts)
        unknown = np.full(len(time_s), np.nan)
        for column in layout.unused:
            try:
                check_interleaved_series(column, np.zeros(len(time_s), int), time_s, unknown, unknown, has_id=False)
            except InputError as error:
                raise InputError(
                    f"{error}, and --column free=NAME or taken=NAME of {format_headings(columns)}"
                ) from error
        if text_columns := [column for column in layout.unused if column.sample]:
            self._context.notes.append(f"the columns {format_headings(text_columns)} have no readings, and are skipped")
        filled_rows = [np.flatnonzero(column.map_cells(bool, bool)).astype(np.int32) for column in columns]
        if (reading_count := sum(map(len, filled_rows))) > MAX_WIDE_READINGS:
            raise InputError(f"it has {reading_count:,} readings; the limit is {MAX_WIDE_READINGS:,}")
        units = {layout.meanings[column.heading].unit for column in columns}
        if len(units) > 1:
            raise InputError(f"only some of the columns {format_headings(columns)} are percentages: use --column")
        cells = concatenate_columns(list(map(Column.select_rows, columns, filled_rows)), columns[0].heading)
        column_indices = np.arange(len(columns)).repeat(list(map(len, filled_rows)))
        series = self._context.series.index_column(Column("", [column.heading for column in columns], column_indices))
        table_rows = np.concatenate(filled_rows)
        rows = pd.DataFrame({"row": table_rows, "series": series, "zone": NO_NAME})
        rows = rows.assign(time_s=time_s[table_rows], local_s=local_s[table_rows])
        return self._extract_readings(rows, cells, Meaning("value", units.pop(), Priority.COMPOUND))

    def _extract_readings(self, rows: pd.DataFrame, cells: Column, meaning: Meaning) -> tuple[RowKind, pd.DataFrame]:
        layout = self.layout
        capacity_cells = layout.capacity or layout.taken
        numbers, *others = parse_numbers([cells, capacity_cells] if capacity_cells else [cells], self._facts.decimal)
        has_time = (rows.time_s.notna() & (rows.series != NO_NAME)).to_numpy()
        numbers[~has_time] = np.nan  # such as a row of totals
        is_binary = np.isin(numbers[np.isfinite(numbers)], (0, 1)).all()
        has_capacity = layout.capacity is not None or bool(self._facts.capacity)
        of_slots = layout.id_role == "slot" or (layout.id_role == "id" and is_binary and not has_capacity)
        if of_slots:
            rows["free"], rows["capacity"] = self._parse_states(cells, meaning, numbers), 1.0
        else:
            stated = others[0] if others else np.full(len(rows), np.nan)
            if layout.taken is not None:
                stated = np.where((stated >= 0) & (numbers >= 0), stated + numbers, np.nan)
            rows["free"], rows["capacity"] = self._parse_counts(rows, cells, meaning, numbers, stated)
        is_faulty = np.zeros(len(rows), bool)
        for column in () if layout.series_columns else layout.unused:
            is_faulty |= find_fault_rows(column, layout.meanings[column.heading], numbers)
            series, time_s, free, capacity = (
                rows[name].to_numpy() for name in ("series", "time_s", "free", "capacity")
            )
            if layout.meanings[column.heading].role not in READING_ROLES:
                check_interleaved_series(column, series, time_s, free, capacity, has_id=layout.id is not None)
        rows = self._drop_rows(rows, ~has_time, f"have no id or no readable time in '{layout.time.heading}'")
        rows = self._drop_rows(rows, is_faulty[rows.index], "have a status that marks the reading as invalid")
        reason = "have no readable state" if of_slots else "have a missing or impossible count or capacity"
        return RowKind.SLOT_READINGS if of_slots else RowKind.LOT_COUNTS, self._drop_rows(
            rows, rows.free.isna().to_numpy(), reason
        )

    def _is_counting_taken(self, cells: Column, meaning: Meaning, numbers: Floats) -> bool:
        counted = meaning.role if meaning.role in ("free", "taken") else self._facts.counts
        if counted is None and np.isfinite(numbers).any():
            headings = format_headings(self.layout.series_columns or [cells])
            raise InputError(
                f"it does not state whether the numbers in {headings} are free or taken spaces: "
                "give --counts free or taken, or the roles with --column ROLE=NAME"
            )
        return counted == "taken"

    def _parse_states(self, cells: Column, meaning: Meaning, numbers: Floats) -> Floats:
        """Return 1 for a free slot, 0 for an occupied one, and NaN for an unreadable cell."""
        values = np.fmax(numbers, cells.map_words(BOOLEAN_WORDS))
        free = 1 - values if self._is_counting_taken(cells, meaning, values) else values
        free = np.where(np.isin(free, (0, 1)), free, np.nan)
        return np.asarray(np.fmax(free, cells.map_words(STATE_WORDS)))

    def _parse_counts(
        self, rows: pd.DataFrame, cells: Column, meaning: Meaning, numbers: Floats, stated_capacity: Floats
    ) -> tuple[Floats, Floats]:
        """Return the free spaces, or NaN if they are missing, and the capacity, or NaN if it is unstated."""
        if meaning.role == "state" and np.isnan(numbers).all():
            raise InputError(f"the column '{cells.heading}' has no counts: give --column free=NAME or slot=NAME")
        series = rows.series.to_numpy()
        counts_taken = self._is_counting_taken(cells, meaning, numbers)
        full_scale = find_full_scale(cells, numbers, meaning.unit, self.layout.unit, self._context.notes)
        is_count = np.isnan(full_scale)
        capacity = self._fill_capacities(series, stated_capacity)
        if (lacks_capacity := np.isnan(capacity) & ~is_count).any():
            self._context.notes.append("the readings are relative and there is no --capacity, so counts are out of 100")
            capacity[lacks_capacity] = 100
        lacks_capacity = np.isnan(capacity) & np.isfinite(numbers)
        if counts_taken and self.layout.capacity is None and lacks_capacity.any():
            lot = self._context.series.names[series[lacks_capacity.argmax()]]
            raise InputError(f"it counts taken spaces, but states no capacity: give --capacity '{lot}=N'")
        check_unit(cells, meaning, numbers, capacity, full_scale)
        is_missing = find_sentinels(numbers, np.where(is_count, capacity, full_scale), series, rows.time_s.to_numpy())
        counts = np.where(is_count, numbers, numbers / full_scale * capacity)
        free = capacity - counts if counts_taken else counts
        free[cells.map_words(FULL_WORDS) == 0] = 0
        free[is_missing | (capacity < MIN_CAPACITY) | (capacity > MAX_CAPACITY)] = np.nan
        return free, capacity

    def _fill_capacities(self, series: Indices, stated: Floats) -> Floats:
        """Return each row's capacity: from the options, or else the last one that the table states for the lot."""
        given = self._facts.capacity
        given_by_series = np.full(len(self._context.series.names), given.get(ALL_LOTS, np.nan))
        for name, size in given.items():
            if index := self._context.series.find_name(name):
                given_by_series[index] = size
        filled = pd.Series(stated).mask(np.isin(stated, CAPACITY_SENTINELS)).groupby(series).ffill().to_numpy(float)
        given_by_row: Floats = given_by_series[series]
        capacities: Floats = np.where(np.isnan(given_by_row), filled, given_by_row)
        return capacities

    def _extract_stays(self, rows: pd.DataFrame, departure: Column) -> pd.DataFrame:
        layout, row_count = self.layout, len(rows)
        times = concatenate_columns([layout.time, departure], layout.time.heading)
        time_s, local_s = parse_times(times, np.arange(2 * row_count), self._facts)
        rows["time_s"], rows["local_s"] = time_s[:row_count], local_s[:row_count]
        rows["departure_s"] = np.where(departure.map_cells(bool, bool), time_s[row_count:], np.inf)
        if layout.departure_has_arrival_date:
            rows["departure_s"] += DAY_S * (rows.departure_s < rows.time_s)
        rows["is_vacant"] = self._find_vacant_intervals(rows)
        has_no_arrival = (rows.time_s.isna() | (rows.series == NO_NAME)).to_numpy()
        return self._drop_rows(rows, has_no_arrival, f"have no slot or no readable arrival in '{layout.time.heading}'")

    def _find_vacant_intervals(self, rows: pd.DataFrame) -> Mask:
        """Return a mask (N,) of the intervals without a vehicle. An interval with an unreadable state is a stay."""
        cells = self.layout.reading
        if cells is not None:
            meaning = self.layout.meanings[cells.heading]
            numbers = np.fmax(parse_numbers([cells], ".")[0], cells.map_words(BOOLEAN_WORDS))
            if meaning.role == "state" and cells.distinct_count == 1 and np.isfinite(numbers).all():
                return np.zeros(len(rows), bool)
            return np.asarray(self._parse_states(cells, meaning, numbers) == 1)
        ordered = rows.sort_values("time_s", kind="stable")
        gaps_s = (ordered.time_s - ordered.groupby("series").departure_s.shift()).dropna()
        flags = [column for column in self.layout.unused if column.distinct_count == 2]
        if flags and len(gaps_s) >= 2 and (gaps_s.abs() <= MAX_ADJOINING_GAP_S).mean() > 0.8:
            raise InputError(
                f"the intervals have no gaps, so one of {format_headings(flags)} may tell whether a vehicle was "
                "present: give --column taken=NAME, free=NAME or ignore=NAME"
            )
        return np.zeros(len(rows), bool)

    def _drop_rows(self, rows: pd.DataFrame, is_invalid: Mask, reason: str) -> pd.DataFrame:
        if is_invalid.all():
            example = ", ".join(column.get_cell(rows.row.iloc[0]) for column in self.table.columns)
            raise InputError(f"all its rows {reason}, such as: {' '.join(example[:200].split())}")
        self._context.report_rows(int(is_invalid.sum()), f"{reason}, and are skipped")
        return rows[~is_invalid] if is_invalid.any() else rows
