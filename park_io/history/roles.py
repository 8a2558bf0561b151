"""Assigns each column of a table one role, from its heading and its values together."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from park_core.errors import InputError
from park_io.history.cells import Column, combine_columns, is_binary, is_number, is_reading, is_state_word
from park_io.history.facts import Facts
from park_io.history.headings import (
    ID_ROLES,
    READING_ROLES,
    TIME_ROLES,
    Meaning,
    Priority,
    Unit,
    interpret_headings,
    normalise_text,
)
from park_io.history.times import is_date, is_time_of_day, join_date_and_time

ID_HEADING = re.compile(r"lot|slot|.*(?:id|code|number|name)")  # cannot be the name of a lot in a wide table
TIME_OTHER_THAN_MIDNIGHT = re.compile(r"(?<![-+\d:])(?!00?:00|12:00(:00)? ?AM)\d\d?:\d\d|^\d{9}")
UTC_OFFSET = re.compile(r"[A-Z]{1,5}|(UTC|GMT)?[-+]\d\d?(:?\d\d)?")
MAX_LISTED_HEADINGS = 12


@dataclass
class Layout:
    """The columns of a table by role. A table has stays, readings in one column, or a column per series."""

    meanings: dict[str, Meaning]  # by heading
    time: Column  # or the arrival
    departure: Column | None = None
    departure_has_arrival_date: bool = False
    series_columns: list[Column] = field(default_factory=list)  # of a wide table
    id: Column | None = None
    id_role: str = "id"
    level: Column | None = None
    zone: Column | None = None
    reading: Column | None = None
    taken: Column | None = None  # beside a reading of free spaces; their sum is the capacity
    unit: Column | None = None  # marks the readings that are percentages
    capacity: Column | None = None
    unused: list[Column] = field(default_factory=list)


def assign_roles(columns: list[Column], facts: Facts) -> Layout:
    """Return the layout of `columns`. Raise `InputError`, naming the columns, if it is incomplete or ambiguous."""
    return _RoleAssigner(columns, facts).build_layout()


def format_headings(columns: list[Column]) -> str:
    """Return the headings of `columns` for a message."""
    headings = [f"'{column.heading[:60]}'" for column in columns[:MAX_LISTED_HEADINGS]]
    return ", ".join(headings) + (", ..." if len(columns) > MAX_LISTED_HEADINGS else "")


class _RoleAssigner:
    def __init__(self, columns: list[Column], facts: Facts) -> None:
        self._facts = facts
        self._columns = columns
        self._meanings = interpret_headings([column.heading for column in columns], facts.columns)
        self._unused = [column for column in columns if self._get_meaning(column).role != "ignore"]

    def build_layout(self) -> Layout:
        """Assign the roles in the order time, reading, id, and the rest."""
        layout = self._start_stay_layout() or Layout(self._meanings, self._take_time())
        if layout.departure is None and (offset := self._take_column("offset", UTC_OFFSET.fullmatch)):
            layout.time = combine_columns(layout.time, offset, _append_offset)
        self._discard_row_numbers(layout)
        if layout.departure is None and self._is_wide(layout.time):
            columns = [column for column in self._unused if not self._is_time_part(column)]
            layout.series_columns = [column for column in columns if any(map(is_reading, column.sample))]
            layout.unused = [column for column in columns if column not in layout.series_columns]
            if layout.series_columns:
                return layout
        layout.reading = self._take_reading(is_stay=layout.departure is not None)
        self._take_id(layout)
        layout.level = self._take_column("level")
        layout.zone = self._take_column("zone")
        if layout.id_role == "slot" and layout.zone is None:
            layout.zone = self._take_column("lot")
        if layout.departure is None and layout.id_role != "slot":
            layout.unit = self._take_column("unit")
            layout.capacity = self._take_column("capacity", is_number)
            if layout.capacity is None and layout.reading and self._get_meaning(layout.reading).role == "free":
                counts = [column for column in self._find_candidates("taken", is_number) if self._is_count(column)]
                layout.taken = counts[0] if len(counts) == 1 else None
        layout.unused = [column for column in self._unused if not self._is_time_part(column)]
        return layout

    def _get_meaning(self, column: Column) -> Meaning:
        return self._meanings[column.heading]

    def _is_explicit(self, column: Column) -> bool:
        return self._get_meaning(column).priority is Priority.EXPLICIT

    def _is_time_part(self, column: Column) -> bool:
        meaning = self._get_meaning(column)
        return meaning.role in TIME_ROLES and (meaning.priority is not Priority.COMPOUND or column.is_mostly(is_date))

    def _is_count(self, column: Column) -> bool:
        has_percent_cells = any("%" in text for text in column.sample)
        return self._get_meaning(column).unit in (Unit.UNSTATED, Unit.COUNT) and not has_percent_cells

    def _find_candidates(self, role: str, is_valid: Callable[[str], object] = bool) -> list[Column]:
        """Return the unused columns with the best priority for `role`, among those whose cells fit it."""
        columns = [column for column in self._unused if self._get_meaning(column).role == role]
        columns = [column for column in columns if self._is_explicit(column) or column.is_mostly(is_valid)]
        best_priority = min((self._get_meaning(column).priority for column in columns), default=None)
        return [column for column in columns if self._get_meaning(column).priority is best_priority]

    def _take_column(self, role: str, is_valid: Callable[[str], object] = bool) -> Column | None:
        return self._choose_column(role, self._find_candidates(role, is_valid))

    def _choose_column(self, role: str, candidates: list[Column]) -> Column | None:
        """Mark `candidates` as used and return the first. They must be equal, or for names, correspond one to one."""
        if not candidates:
            return None
        first = candidates[0]
        for other in candidates[1:]:
            if role in (*ID_ROLES, "zone", "level"):
                pair_count = combine_columns(first, other, max).distinct_count
                is_equivalent = first.distinct_count == other.distinct_count == pair_count
            else:
                is_equivalent = first.texts == other.texts and np.array_equal(first.codes, other.codes)
            if not is_equivalent:
                raise InputError(
                    f"the columns {format_headings(candidates)} are all candidates for the role {role}: "
                    f"choose one, such as --column '{role}={first.heading}'"
                )
        self._unused = [column for column in self._unused if column not in candidates]
        return first

    def _report_missing_role(self, content: str, roles: str) -> InputError:
        options = " or ".join(f"--column {role}=NAME" for role in roles.split())
        return InputError(f"no column is recognised as {content}: give {options}, of {format_headings(self._columns)}")

    def _start_stay_layout(self) -> Layout | None:
        """Return a layout with the arrival and the departure, or None if the rows are not stays."""
        arrivals = self._find_candidates("arrival", lambda text: is_date(text) or is_time_of_day(text))
        if not arrivals:
            return None
        counts = [column for role in ("free", "taken") for column in self._find_candidates(role, is_number)]
        has_counts = any(not all(map(is_binary, column.sample)) for column in counts)
        has_time = self._get_meaning(arrivals[0]).priority is Priority.COMPOUND and self._find_candidates("time")
        if not self._is_explicit(arrivals[0]) and (has_time or (has_counts and not self._find_candidates("slot"))):
            return None
        arrival = self._choose_column("arrival", arrivals)
        departures = [column for column in self._unused if self._get_meaning(column).role == "departure"]
        departure = self._choose_column("departure", self._find_candidates("departure") or departures[:1])
        if arrival is None or departure is None:
            raise self._report_missing_role("the departure of a stay", "departure")
        layout = Layout(self._meanings, arrival, departure)
        if not arrival.is_mostly(is_date) and (date := self._take_column("date", is_date)):
            layout.time = join_date_and_time(date, arrival, self._facts)
            if not departure.is_mostly(is_date):
                layout.departure = join_date_and_time(date, departure, self._facts)
                layout.departure_has_arrival_date = True
        return layout

    def _take_time(self) -> Column:
        """Return a column of full times, joined from a date and a time of day if there is none."""
        times, dates = self._find_candidates("time", is_date), self._find_candidates("date", is_date)
        times = [column for column in times if not (column.is_mostly(is_time_of_day) and self._is_explicit(column))]
        if times and dates and self._get_meaning(dates[0]).priority < self._get_meaning(times[0]).priority:
            has_clock = self._find_candidates("time", is_time_of_day) or self._find_candidates("hour")
            if has_clock or _has_times_of_day(dates[0]) or times[0].distinct_count < dates[0].distinct_count:
                times = []  # such as `export_time`, beside a complete `date`
        date = self._choose_column("time", times) or self._take_date_parts() or self._choose_column("date", dates)
        if date is None:
            time = self._take_column("time") or self._take_column("date")
            if time is None:
                raise self._report_missing_role("the time", "time")
            return time
        if _has_times_of_day(date):
            return date
        clock = self._take_column("time", is_time_of_day) or self._take_column("hour", is_time_of_day)
        if clock is None:
            return date
        if self._get_meaning(clock).role == "hour" and (minute := self._take_column("minute", str.isdigit)):
            clock = combine_columns(clock, minute, lambda hours, minutes: f"{hours}:{minutes:0>2}")
        return join_date_and_time(date, clock, self._facts)

    def _take_date_parts(self) -> Column | None:
        """Return the date from the columns year, month and day, if they exist."""
        days = self._find_candidates("date", lambda text: text.isdigit() and len(text) <= 2)
        if not days or self._find_candidates("date", is_date):
            return None
        year, month = self._take_column("year"), self._take_column("month")
        if year is None or month is None:
            return None
        return combine_columns(combine_columns(year, month, "{}-{:0>2}".format), days[0], "{}-{:0>2}".format)

    def _discard_row_numbers(self, layout: Layout) -> None:
        """Discard a column such as `_id` that identifies rows, and not slots or lots."""
        for column in self._find_candidates("id"):
            if self._is_explicit(column) or not normalise_text(column.heading).endswith("id"):
                continue
            if len(column) < 3 or column.distinct_count < len(column) or layout.time.distinct_count == 1:
                continue
            others = [other for other in self._unused if other is not column]
            has_repeating_id = any(
                self._get_meaning(other).role in ID_ROLES and other.distinct_count <= len(other) * 0.7
                for other in others
            )
            numbers = [int(text) for text in column.sample if text.isdecimal() and len(text) < 20]
            is_sequence = len(numbers) == len(column.sample) and numbers in (sorted(numbers), sorted(numbers)[::-1])
            has_distinct_capacities = any(
                other.distinct_count > len(other) * 0.7 for other in self._find_candidates("capacity")
            )
            if has_repeating_id or (is_sequence and layout.departure is None and not has_distinct_capacities):
                self._unused.remove(column)

    def _is_wide(self, time: Column) -> bool:
        """Return whether each column is a series, whose heading is a name even if it resembles a role."""
        has_repeated_times = time.distinct_count < 0.8 * len(time)
        has_other_numbers = any(
            self._get_meaning(other).role in ("", *ID_ROLES) and other.is_mostly(is_reading) for other in self._unused
        )
        for column in self._unused:
            meaning = self._get_meaning(column)
            if self._is_explicit(column) and meaning.role not in TIME_ROLES:
                return False
            if meaning.role in READING_ROLES and column.is_mostly(is_reading):
                if meaning.priority is Priority.STANDARD or not (has_other_numbers and self._facts.counts):
                    return False
            elif meaning.role in ID_ROLES and column.sample:
                is_id = ID_HEADING.fullmatch(normalise_text(column.heading)) or not any(map(is_reading, column.sample))
                if is_id or has_repeated_times:
                    return False
            elif meaning.role == "capacity" and column.distinct_count == 1 and len(column) > 1:
                return False
        return True

    def _take_reading(self, is_stay: bool) -> Column | None:
        """Return the column of counts or states. For stays, it is optional and tells whether a vehicle was present."""
        is_valid = is_binary if is_stay else is_reading
        roles = ("free", "taken", "state") if is_stay else READING_ROLES
        candidates = [column for role in roles for column in self._unused if self._get_meaning(column).role == role]
        candidates = [column for column in candidates if self._is_explicit(column) or any(map(is_valid, column.sample))]
        if not candidates:  # a column of state words needs no heading
            candidates = [column for column in self._unused if not self._get_meaning(column).role]
            candidates = [
                column for column in candidates if column.distinct_count > 1 and column.is_mostly(is_state_word)
            ]
        if not candidates:
            if is_stay:
                return None
            raise self._report_missing_role("the readings", "free taken state")
        has_slots = bool(self._find_candidates("slot"))

        def rank_candidate(column: Column) -> tuple[int, ...]:
            meaning = self._get_meaning(column)
            is_status = not has_slots and (meaning.role == "state" or all(map(is_binary, column.sample)))
            needs_option = meaning.role == "value" and self._facts.counts is None
            role_order = READING_ROLES.index(meaning.role or "state")
            is_implicit = not self._is_explicit(column)
            is_flag = is_status and meaning.role != "free"
            return is_implicit, is_flag, needs_option, not self._is_count(column), meaning.priority, role_order

        best_rank = min(map(rank_candidate, candidates))
        best = [column for column in candidates if rank_candidate(column) == best_rank]
        return self._choose_column(self._get_meaning(best[0]).role or "state", best)

    def _take_id(self, layout: Layout) -> None:
        """Choose the most specific id. A compound slot heading names slots only if the readings are states."""
        has_states = layout.departure is not None or bool(layout.reading and all(map(is_binary, layout.reading.sample)))
        candidates = {role: self._find_candidates(role) for role in ID_ROLES}

        def rank_role(role: str) -> tuple[bool, bool]:
            priority = self._get_meaning(candidates[role][0]).priority
            is_weak = priority is Priority.COMPOUND and not (role == "slot" and has_states)
            is_lot_of_slots = role == "lot" and bool(candidates["slot"]) and has_states
            return priority is not Priority.EXPLICIT or is_lot_of_slots, is_weak

        role = min((role for role in ID_ROLES if candidates[role]), key=rank_role, default=None)
        if role:
            layout.id_role = "id" if rank_role(role)[1] else role
            layout.id = self._choose_column(role, candidates[role])
        if layout.departure is not None:
            if layout.id is None or layout.id_role == "lot":
                raise self._report_missing_role("the slot of a stay", "slot")
            layout.id_role = "slot"


def _append_offset(time: str, offset: str) -> str:
    """Return `time` with `offset`, unless it has no time of day or has its own zone."""
    return f"{time} {offset}" if re.search(r"(?<![-+\d:])\d\d?:[\d:.]+( ?[AP]M)?$", time) else time


def _has_times_of_day(column: Column) -> bool:
    return any(map(TIME_OTHER_THAN_MIDNIGHT.search, column.sample))
