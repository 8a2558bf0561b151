"""Occupancy time series of slots and lots."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from datetime import UTC, datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import numpy as np

from park_core.arrays import Floats, Indices, Mask
from park_core.errors import InputError

HOUR_S = 3600.0
DAY_S = 86_400
SATURDAY = 5
ZONE_SIZE_M = (30.0, 30.0, 2.4)
MIN_CAPACITY, MAX_CAPACITY = 1, 1_000_000
MAX_LOT_NAME_LENGTH = 200


@dataclass(frozen=True, eq=False)
class Readings:
    """N occupancy readings in time order, as arrays of shape (N,).

    A series is the readings of one lot or one slot. A slot has a capacity of 1. Readings that all have the same time,
    and at most one per series, are called a snapshot.
    """

    series_indices: Indices
    zone_indices: Indices  # slots in one zone are neighbours
    time_s: Floats  # Unix time, so that differences are correct across a daylight saving transition
    local_s: Floats  # seconds since 1970 on the site's wall clock
    free: Floats  # number of free spaces
    capacity: Floats
    since_s: Floats  # Unix time at which a slot entered its state; NaN if unknown

    @classmethod
    def from_slot_states(
        cls, series_indices: Indices, zone_indices: Indices, time_s: Floats, local_s: Floats, free: Floats
    ) -> "Readings":
        """Return slot readings with an unknown `since_s`. `free` is 1 or 0, and all arrays have shape (N,)."""
        return cls(series_indices, zone_indices, time_s, local_s, free, np.ones(len(free)), np.full(len(free), np.nan))

    @classmethod
    def from_lot_counts(
        cls, series_indices: Indices, time_s: Floats, local_s: Floats, free: Floats, capacity: Floats
    ) -> "Readings":
        """Return lot readings, all in zone 0. All arrays have shape (N,)."""
        zone_indices = np.zeros(len(free), int)
        return cls(series_indices, zone_indices, time_s, local_s, free, capacity, np.full(len(free), np.nan))

    def __len__(self) -> int:
        return len(self.series_indices)

    def __getitem__(self, rows: slice | Indices | Mask) -> "Readings":
        return Readings(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def share(self) -> Floats:
        """The free share of the capacity, (N,), from 0 to 1."""
        return self.free / self.capacity

    def merge_steps(self, step_s: float, before_s: float = np.inf) -> "Readings":
        """Downsample to one snapshot per `step_s`, which is faster to train on.

        Each series keeps its last reading of a step, with the time of the step's last reading. Readings from the local
        time `before_s` on are unchanged.
        """
        is_merged = np.logical_and.accumulate(self.local_s < before_s)
        steps = np.where(is_merged, self.time_s // step_s, np.inf)
        step_end_rows = np.where(is_merged, np.searchsorted(steps, steps, "right") - 1, np.arange(len(self)))
        keys = step_end_rows * (self.series_indices.max(initial=0) + 1) + self.series_indices
        restamped = replace(self, time_s=self.time_s[step_end_rows], local_s=self.local_s[step_end_rows])
        return restamped[find_last_rows(keys)]

    def group_by_time(self) -> Iterator["Readings"]:
        """Yield a snapshot per distinct time."""
        boundaries = np.flatnonzero(np.diff(self.time_s, prepend=-np.inf, append=np.inf))
        return (self[start:end] for start, end in pairwise(boundaries.tolist()))


@dataclass(frozen=True, eq=False)
class History:
    """The readings of either slots or lots, with the names that their indices refer to."""

    readings: Readings
    names: list[str]  # by series index
    zone_names: list[str]  # by zone index
    of_slots: bool
    notes: list[str]  # warnings about skipped rows and assumptions
    holiday_region: str = ""  # as in `SiteCalendar`


@dataclass(frozen=True)
class LotCount:
    """The number of free spaces in a named lot at the Unix time `time_s`."""

    lot: str
    time_s: float
    free: float
    capacity: float


def validate_lot_count(count: LotCount) -> None:
    """Raise `InputError` unless the name, the capacity and the number of free spaces of `count` are in range."""
    name = count.lot
    if not (name[:1].isalnum() or name[:1] == "_") or len(name) > MAX_LOT_NAME_LENGTH or min(name) < " ":
        raise InputError(
            f"lot name {name[:40]!r} is invalid; expected one line of up to {MAX_LOT_NAME_LENGTH} characters "
            "that starts with a letter or digit"
        )
    if not (MIN_CAPACITY <= count.capacity <= MAX_CAPACITY and 0 <= count.free <= count.capacity):
        raise InputError(
            f"lot '{name}' has {count.free:g} of {count.capacity:g} spaces free; "
            f"expected 0 <= free <= capacity and a capacity between {MIN_CAPACITY} and {MAX_CAPACITY}"
        )


def find_last_rows(keys: Indices) -> Indices:
    """Return the index of the last occurrence of each distinct value in `keys` (N,), in ascending key order."""
    return np.asarray(len(keys) - 1 - np.unique(keys[::-1], return_index=True)[1])


def get_utc_offset_s(time_s: float, time_zone: str) -> float:
    """Return the UTC offset of `time_zone` at the Unix time `time_s`. An empty name selects the system's zone."""
    local_time = datetime.fromtimestamp(time_s, UTC).astimezone(ZoneInfo(time_zone) if time_zone else None)
    return (local_time.replace(tzinfo=UTC) - local_time).total_seconds()


def get_zone_name(corner: Floats) -> str:
    """Return the name of the grid cell of size `ZONE_SIZE_M` that contains a slot's `corner` (3,), in metres."""
    cell = np.add(corner, (0, 0, ZONE_SIZE_M[2] / 2)) // ZONE_SIZE_M
    return " ".join(str(int(index)) for index in cell)


def match_day_type(weekday: int) -> Mask:
    """Return a mask (7,) of the weekdays of the same type as `weekday`: working day or weekend."""
    return np.asarray((np.arange(7) >= SATURDAY) == (weekday >= SATURDAY))
