"""A site's stored histories: slot states from the site file, and lot counts from monthly files beside it."""

import csv
import re
from contextlib import closing
from datetime import datetime, timedelta, timezone
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np

from park_core.arrays import NS_PER_S
from park_core.errors import InputError
from park_core.history import DAY_S, History, LotCount, Readings, get_utc_offset_s, get_zone_name, validate_lot_count
from park_io.site_map.site_file import SiteFile

STEP_S = 300
RECENT_SPAN_S = 56 * DAY_S
RECENT_MONTH_COUNT = 3
MAX_READINGS = 3_000_000
MAX_LOTS_PER_FILE = 1000
COUNTS_HEADER = "time,lot,free,capacity"
COMPLETE_NUMBER = re.compile(r"\d+\.\d\d")  # as append_count writes it
TRUNCATED_NUMBER = re.compile(r"\d+(\.\d?)?")


def read_site_history(path: Path, time_zone: str, span_s: float = np.inf) -> History:
    """Return a reading per slot and `STEP_S` from the site file at `path`, stamped at the end of the step.

    Only the last `span_s` are read, and at most `MAX_READINGS`.
    """
    with closing(SiteFile(path)) as site:
        tracks = site.read_tracks()
        states = site.read_states_by_step(STEP_S * NS_PER_S, span_s * NS_PER_S, MAX_READINGS)
    notes = [f"only the last {MAX_READINGS} readings are used"] if len(states) == MAX_READINGS else []
    track_ids = [track.id for track in tracks]
    steps, slot_ids, free = np.array(states, float).reshape(-1, 3)[::-1].T
    series_indices = np.asarray(np.searchsorted(track_ids, slot_ids))
    track_zones = [get_zone_name(track.outline.corners[0]) for track in tracks]
    zone_names, zone_indices = np.unique(track_zones, return_inverse=True)
    times_s, time_indices = np.unique((steps + 1) * STEP_S, return_inverse=True)
    local_s = times_s + [get_utc_offset_s(time_s, time_zone) for time_s in times_s.tolist()]
    readings = Readings.from_slot_states(
        series_indices, zone_indices[series_indices], times_s[time_indices], local_s[time_indices], free
    )
    return History(readings, [str(track_id) for track_id in track_ids], zone_names.tolist(), True, notes)


def read_recent_history(path: Path, time_zone: str) -> History | None:
    """Return the last `RECENT_SPAN_S` of a site file, or None if it is unreadable, which the mapper reports."""
    try:
        return read_site_history(path, time_zone, RECENT_SPAN_S)
    except (InputError, OSError):
        return None


def find_recent_counts_files(site_file: Path) -> list[Path]:
    """Return the last `RECENT_MONTH_COUNT` monthly counts files of `site_file`, oldest first."""
    paths = [path for path in _get_counts_directory(site_file).glob("*.csv") if path.is_file() and path.stat().st_size]
    return sorted(paths)[-RECENT_MONTH_COUNT:]


def read_counts_file(path: Path, time_zone: str) -> History:
    """Return the valid rows of a file that `append_count` wrote. Truncated and invalid rows are counted in the notes.

    Each line is parsed separately, so that a write that was interrupted at any byte affects only its own row.
    """
    lot_indices: dict[str, int] = {}
    rows: dict[tuple[float, int], tuple[float, float, float]] = {}  # by time and lot index
    skipped_count = 0
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for line in map(str.strip, file):
            if COUNTS_HEADER.startswith(line):
                continue
            try:
                count, local_s = _parse_count(line, time_zone)
            except (InputError, ValueError, OverflowError, csv.Error):
                skipped_count += 1
                continue
            if len(rows) >= MAX_READINGS or (count.lot not in lot_indices and len(lot_indices) >= MAX_LOTS_PER_FILE):
                skipped_count += 1
                continue
            lot_index = lot_indices.setdefault(count.lot, len(lot_indices))
            rows.setdefault((count.time_s, lot_index), (local_s, count.free, count.capacity))
    time_s, lots, *columns = np.array([key + rows[key] for key in sorted(rows)], float).reshape(-1, 5).T
    notes = [f"{skipped_count} truncated, invalid or excess rows were skipped"] if skipped_count else []
    return History(Readings.from_lot_counts(lots.astype(int), time_s, *columns), list(lot_indices), [""], False, notes)


def append_count(site_file: Path, count: LotCount, time_zone: str) -> None:
    """Append `count` to the counts file of its month, beside `site_file`."""
    utc_offset = timezone(timedelta(seconds=get_utc_offset_s(count.time_s, time_zone)))
    time = datetime.fromtimestamp(count.time_s, utc_offset)
    path = _get_counts_directory(site_file) / f"{time:%Y-%m}.csv"
    path.parent.mkdir(exist_ok=True)
    with path.open("a", encoding="utf-8", newline="") as file:
        # Complete a missing or truncated header. Each row starts with a newline, which ends any truncated row.
        file.write(COUNTS_HEADER[file.tell() :] + "\n")
        row = [time.isoformat(" ", "seconds"), count.lot, f"{count.free:.2f}", f"{count.capacity:.2f}"]
        csv.writer(file, lineterminator="").writerow(row)


def _parse_count(line: str, time_zone: str) -> tuple[LotCount, float]:
    """Return the count in `line` and its local time."""
    time_text, lot, free, capacity = next(csv.reader([line]))
    if COMPLETE_NUMBER.fullmatch(free) and TRUNCATED_NUMBER.fullmatch(capacity):
        raise InputError(f"capacity '{capacity}' is truncated")
    time = datetime.fromisoformat(time_text)
    if time.tzinfo is None:
        time = time.replace(tzinfo=ZoneInfo(time_zone)) if time_zone else time.astimezone()
    count = LotCount(lot, time.timestamp(), float(free), float(capacity))
    validate_lot_count(count)
    return count, count.time_s + (time.utcoffset() or timedelta()).total_seconds()


def _get_counts_directory(site_file: Path) -> Path:
    return site_file.with_name(f"{site_file.name}.counts")
