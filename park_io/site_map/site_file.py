"""The site file: a SQLite database of a site's slots and their sightings."""

import json
import sqlite3
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from pydantic import ValidationError

from park_core.arrays import NS_PER_S, Image
from park_core.changes import Changes
from park_core.enums import SlotState
from park_core.errors import InputError
from park_core.free_space import FreeSpaceGrid, TileKey
from park_core.settings import MAX_LATENCY_S, format_validation_error
from park_core.slot import Observation
from park_io.site_map.connection import connect_database, convert_database_errors, lock_file
from park_io.site_map.edit_queue import EDIT_LIST
from park_io.site_map.free_space_tiles import MAX_TILE_COUNT, TileRecord
from park_io.site_map.mosaic_tiles import MosaicTable
from park_io.site_map.schema import (
    APPLICATION_ID,
    FORMAT_VERSION,
    Row,
    build_sighting_row,
    build_slot_row,
    has_table,
    migrate_database,
    parse_slot_row,
)
from park_perception.slot_map import SlotEdit, SlotMap, Track

RESERVED_ID_COUNT = 100  # skipped after a kill, since ids may have been published after the last commit
SAME_STATE_PERIOD_NS = NS_PER_S
LOT_CAMERA_PERIOD_NS = 240 * NS_PER_S
MAX_UNSAVED_SIGHTINGS = 100_000
UPSERT_TILE = """
    INSERT INTO free_space VALUES (:floor, :x, :y, :stamp_ns, :cells)
    ON CONFLICT (floor, x, y) DO UPDATE SET stamp_ns = :stamp_ns, cells = :cells
    WHERE cells IS NOT :cells AND (:is_live OR stamp_ns <= :stamp_ns)"""


class SiteFile:
    """An open site file. Recorded rows stay in memory until `commit` succeeds, so a full disk only delays them."""

    def __init__(self, path: Path, frame: str | None = None, writable: bool = False, atomic: bool = False) -> None:
        """Open `path`. `frame` is stored in a new or empty file, and must equal that of an existing one.

        If `atomic`, all writes form one transaction, which `close` rolls back unless a final `commit` has ended it.
        """
        self.path = path
        self.warnings: list[str] = []
        self._is_atomic = atomic
        self._slot_rows: dict[int, Row | None] = {}  # None: delete the row
        self._sighting_rows: deque[Row] = deque(maxlen=MAX_UNSAVED_SIGHTINGS)
        self._tile_rows: dict[TileKey, Row] = {}
        self._last_edit_number = 0  # the rows of `pending_edits` up to it have been popped
        self._has_popped_edits = False
        self._last_recorded: dict[tuple[int, str], tuple[SlotState, int]] = {}  # by slot id and source
        with ExitStack() as stack, convert_database_errors(self.path):
            if writable:
                stack.enter_context(lock_file(path))
            self._database = stack.enter_context(closing(connect_database(path, writable)))
            version = self._read_version()
            if version == 0 and not writable:
                self._database = stack.enter_context(closing(sqlite3.connect(":memory:")))
            self.frame, self.last_id = self._read_site_row(frame) if version else (frame or "map", 0)
            if writable or version == 0:
                self._prepare_tables(version)
            self.mosaic = MosaicTable(self._database)
            self._stack = stack.pop_all()

    def read_slot_ids(self) -> set[int]:
        """Return the ids of all stored slots."""
        with convert_database_errors(self.path):
            return {slot_id for (slot_id,) in self._database.execute("SELECT id FROM slots")}

    def pop_edits(self) -> list[SlotEdit]:
        """Return the edits that an editor has queued since the last call. The next `commit` removes their rows."""
        query = "SELECT number, edits FROM pending_edits WHERE number > ? ORDER BY number"
        with convert_database_errors(self.path):
            rows = self._database.execute(query, [self._last_edit_number]).fetchall()
        edits: list[SlotEdit] = []
        for number, text in rows:
            self._last_edit_number = number
            self._has_popped_edits = True
            try:
                edits += [record.to_edit() for record in EDIT_LIST.validate_json(text)]
            except ValidationError as error:
                self.warnings.append(f"site file {self.path}: skipped invalid edits: {format_validation_error(error)}")
        return edits

    def read_tracks(self) -> list[Track]:
        """Return the stored tracks in id order, dormant ones included. Invalid rows are skipped, with a warning."""
        tracks = []
        errors = []
        with convert_database_errors(self.path):
            cursor = self._database.execute("SELECT * FROM slots ORDER BY id")
            column_names = [description[0] for description in cursor.description]
            for values in cursor:
                row = dict(zip(column_names, values, strict=True))
                try:
                    tracks.append(parse_slot_row(row))
                except InputError as error:
                    errors.append(f"slot {row['id']}: {error}")
        if errors:
            self.warnings = [f"site file {self.path}: skipped {len(errors)} invalid slots, such as {errors[0]}"]
        return tracks

    def read_free_space(self) -> list[FreeSpaceGrid]:
        """Return the stored tiles of the free-space grid. Invalid rows are skipped, with a warning."""
        tiles = []
        errors = []
        with convert_database_errors(self.path):
            if not has_table(self._database, "free_space"):
                return []
            query = "SELECT floor, x, y, cells FROM free_space ORDER BY stamp_ns DESC LIMIT ?"
            for floor, x, y, cells in self._database.execute(query, [MAX_TILE_COUNT]):
                try:
                    tiles.append(TileRecord(floor=floor, x=x, y=y, cells=cells).to_tile())
                except ValidationError as error:
                    errors.append(format_validation_error(error))
                except InputError as error:
                    errors.append(str(error))
        if errors:
            self.warnings.append(f"site file {self.path}: skipped {len(errors)} free-space tiles: {errors[0]}")
        return tiles

    def read_latency_s(self) -> float | None:
        """Return the stored latency of the images, or None if there is none or it is invalid."""
        with convert_database_errors(self.path):
            cursor = self._database.execute("SELECT * FROM site")
            row = dict(zip((description[0] for description in cursor.description), cursor.fetchone(), strict=True))
        latency_s = row.get("latency_s")
        return latency_s if isinstance(latency_s, float) and abs(latency_s) <= MAX_LATENCY_S else None

    def read_states_by_step(self, step_ns: int, span_ns: float, limit: int) -> list[tuple[int, int, int]]:
        """Return up to `limit` rows (time step, slot id, 1 if mostly vacant) of the last `span_ns`, newest first."""
        tracks = self.read_tracks()
        query = """
            SELECT stamp_ns / :step AS step, slot_id, avg(state = 'vacant') > 0.5 FROM sightings
            WHERE slot_id IN (SELECT value FROM json_each(:ids)) AND state != 'unknown' AND stamp_ns >= :start
            GROUP BY step, slot_id ORDER BY step DESC, slot_id DESC LIMIT :limit"""
        parameters = {
            "step": step_ns,
            "ids": json.dumps([track.id for track in tracks]),
            "start": max(0, max((track.last_seen_ns for track in tracks), default=0) - span_ns),
            "limit": limit,
        }
        with convert_database_errors(self.path):
            return self._database.execute(query, parameters).fetchall()

    def read_last_stamps_ns(self) -> dict[str, int]:
        """Return the stamp of the newest stored sighting, by source."""
        with convert_database_errors(self.path):
            return dict(self._database.execute("SELECT source, max(stamp_ns) FROM sightings GROUP BY source"))

    def record_sightings(self, observation: Observation) -> None:
        """Queue each sighting that changes its slot's state, and otherwise one per period, slot and source."""
        for sighting in observation.sightings:
            key = (sighting.slot_id, observation.source)
            last_state, last_stamp_ns = self._last_recorded.get(key, (None, 0))
            period_ns = LOT_CAMERA_PERIOD_NS if sighting.from_lot_camera else SAME_STATE_PERIOD_NS
            if last_state is not sighting.state or abs(observation.stamp_ns - last_stamp_ns) >= period_ns:
                self._last_recorded[key] = (sighting.state, observation.stamp_ns)
                self._sighting_rows.append(build_sighting_row(sighting, observation))

    def record_changes(self, changes: Changes, slot_map: SlotMap) -> None:
        """Queue the rows of the changed slots of `slot_map`, and those of its withdrawn slots as dormant."""
        for slot in changes.slots:
            self.record_track(slot_map.tracks.by_id[slot.id], is_dormant=False)
        for slot_id in changes.removed:
            if track := slot_map.tracks.by_id.get(slot_id):
                self.record_track(track, is_dormant=True)

    def record_track(self, track: Track, is_dormant: bool) -> None:
        """Queue the row of `track`."""
        self._slot_rows[track.id] = build_slot_row(track, is_dormant)

    def record_tiles(self, tiles: Sequence[FreeSpaceGrid], stamp_ns: int) -> None:
        """Queue `tiles` of the free-space grid, as of `stamp_ns`. An atomic run replaces no newer stored tile."""
        for tile in tiles:
            self._tile_rows[tile.tile_key] = dict(
                TileRecord.from_tile(tile), stamp_ns=stamp_ns, is_live=not self._is_atomic
            )

    def record_mosaic(self, tiles: Iterable[tuple[TileKey, Image]], stamp_ns: int) -> None:
        """Merge the BGRA `tiles`, seen at `stamp_ns`, into the mosaic. They become permanent at the next `commit`."""
        with convert_database_errors(self.path):
            for key, image in tiles:
                self.mosaic.merge_tile(key, image, stamp_ns)

    def record_deletion(self, slot_id: int) -> None:
        """Queue the deletion of a slot's row."""
        self._slot_rows[slot_id] = None

    def commit(self, last_id: int, final: bool = False, latency_s: float | None = None) -> None:
        """Write the queued rows and `latency_s`. Unless `final`, reserve `RESERVED_ID_COUNT` ids after `last_id`."""
        stored_last_id = last_id if final else last_id + RESERVED_ID_COUNT
        has_changes = self._slot_rows or self._sighting_rows or self._tile_rows or self._has_popped_edits
        if not (has_changes or final) and stored_last_id == self.last_id:
            return
        with convert_database_errors(self.path), ExitStack() as stack:
            if final or not self._is_atomic:
                stack.enter_context(self._database)  # commits, or rolls back on an error
            self._database.executemany("DELETE FROM slots WHERE id = ?", [(key,) for key in self._slot_rows])
            self._insert_rows("slots", [row for row in self._slot_rows.values() if row])
            self._insert_rows("sightings", self._sighting_rows)
            self._database.executemany(UPSERT_TILE, self._tile_rows.values())
            self._database.execute("DELETE FROM pending_edits WHERE number <= ?", [self._last_edit_number])
            self._database.execute(
                "UPDATE site SET last_id = ?, latency_s = coalesce(?, latency_s)", [stored_last_id, latency_s]
            )
        self.last_id = stored_last_id
        self._slot_rows.clear()
        self._sighting_rows.clear()
        self._tile_rows.clear()
        self._has_popped_edits = False

    def close(self) -> None:
        """Close the file and release its lock. Uncommitted rows are discarded."""
        self._stack.close()

    def _insert_rows(self, table: str, rows: Sequence[Row]) -> None:
        if rows:
            columns = ", ".join(rows[0])
            placeholders = ", ".join(f":{name}" for name in rows[0])
            self._database.executemany(f"INSERT OR IGNORE INTO {table} ({columns}) VALUES ({placeholders})", rows)

    def _read_version(self) -> int:
        """Return the file's format, which is 0 if it has no tables."""
        if not self._database.execute("SELECT 1 FROM sqlite_master").fetchone():
            return 0
        version: int = self._database.execute("PRAGMA user_version").fetchone()[0]
        if self._database.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID or version < 1:
            raise InputError(f"{self.path} is not a site file")
        if version > FORMAT_VERSION:
            raise InputError(f"{self.path} has format {version}, and this release reads up to {FORMAT_VERSION}")
        return version

    def _read_site_row(self, expected_frame: str | None) -> tuple[str, int]:
        query = "SELECT frame, max(last_id, coalesce((SELECT max(id) FROM slots), 0)) FROM site"
        row = self._database.execute(query).fetchone()
        if row is None:
            raise InputError(f"{self.path} is damaged: its table 'site' has no row")
        frame, last_id = row
        if expected_frame not in (None, frame):
            raise InputError(f"{self.path} is in the frame '{frame}', but frames.map is '{expected_frame}'")
        return frame, last_id

    def _prepare_tables(self, version: int) -> None:
        """Create or migrate the tables, in one transaction."""
        self._database.execute("PRAGMA synchronous = FULL")
        if not self._is_atomic:  # a change of the journal mode cannot be rolled back
            self._database.execute("PRAGMA journal_mode = WAL")
        self._database.execute("BEGIN IMMEDIATE")  # so that no editor can queue edits during an atomic run
        migrate_database(self._database, version)
        if version == 0:
            self._database.execute("INSERT INTO site (frame, last_id) VALUES (?, 0)", [self.frame])
        if not self._is_atomic:
            self._database.commit()
