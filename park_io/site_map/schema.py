"""The site file's tables and migrations, and the conversion between their rows and tracks. See docs/site.md."""

import json
import sqlite3
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, Json, ValidationError

from park_core.enums import SlotTag
from park_core.errors import InputError
from park_core.fusion import OccupancyEvidence, OutlineMean
from park_core.settings import format_validation_error
from park_core.slot import MAX_OUTLINE_SIZE_M, Clearance, Observation, Outline, Sighting, check_outline
from park_perception.slot_map import Track

APPLICATION_ID = 0x5041524B  # "PARK"
MIGRATIONS = (  # the statements at index n turn format n into format n + 1; format 0 is an empty file
    (
        f"PRAGMA application_id = {APPLICATION_ID}",
        "CREATE TABLE site (frame TEXT NOT NULL, last_id INTEGER NOT NULL)",
        """CREATE TABLE slots (
            id INTEGER PRIMARY KEY, corners TEXT NOT NULL, depth_measured INTEGER, weight REAL, depth_weight REAL,
            scatter_m2 REAL, surveyed INTEGER, sightings INTEGER, support REAL, doubt REAL, last_seen_ns INTEGER,
            occupied REAL, vacant REAL, state_stamp_ns INTEGER, astride REAL)""",
        """CREATE TABLE sightings (
            slot_id INTEGER, stamp_ns INTEGER, source TEXT, state TEXT, confidence REAL, state_confidence REAL,
            sigma_m REAL, badly_parked INTEGER, corners TEXT, PRIMARY KEY (slot_id, stamp_ns, source)) WITHOUT ROWID""",
    ),
    (
        "ALTER TABLE slots ADD COLUMN dormant INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE slots ADD COLUMN last_checked_ns INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE slots ADD COLUMN wheel_stop_m REAL NOT NULL DEFAULT 0",
        "ALTER TABLE slots ADD COLUMN added INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE slots ADD COLUMN locked INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE slots ADD COLUMN deleted INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE slots ADD COLUMN tags TEXT NOT NULL DEFAULT '[]'",
        "ALTER TABLE site ADD COLUMN latency_s REAL",
        """CREATE TABLE free_space (
            floor INTEGER, x INTEGER, y INTEGER, stamp_ns INTEGER, cells BLOB, PRIMARY KEY (floor, x, y))""",
        """CREATE TABLE mosaic (
            floor INTEGER, x INTEGER, y INTEGER, stamp_ns INTEGER NOT NULL, image BLOB, PRIMARY KEY (floor, x, y))""",
        "CREATE TABLE pending_edits (number INTEGER PRIMARY KEY AUTOINCREMENT, edits TEXT NOT NULL)",
    ),
)
FORMAT_VERSION = len(MIGRATIONS)

type Row = dict[str, Any]
Point = tuple[float, float, float]
Weight = Annotated[float, Field(ge=0, le=1e12)]
Stamp = Annotated[int, Field(gt=-(2**31) * 10**9, lt=2**31 * 10**9)]  # ROS time has 32-bit seconds


class _SlotRow(BaseModel):
    """A row of the table `slots`. A column that an older format lacks has a default."""

    model_config = ConfigDict(allow_inf_nan=False)

    id: int = Field(ge=1)
    corners: Json[tuple[Point, Point, Point, Point]]
    depth_measured: bool
    weight: Weight
    depth_weight: Weight
    scatter_m2: Weight
    surveyed: bool
    sightings: int = Field(ge=0)
    support: Weight
    doubt: Weight
    last_seen_ns: Stamp
    occupied: Weight
    vacant: Weight
    state_stamp_ns: Stamp
    astride: float
    dormant: bool = False
    last_checked_ns: Stamp = 0
    wheel_stop_m: float = Field(default=0.0, ge=0, le=MAX_OUTLINE_SIZE_M)
    added: bool = False
    locked: bool = False
    deleted: bool = False
    tags: Json[tuple[SlotTag, ...]] = ()


def has_table(database: sqlite3.Connection, name: str) -> bool:
    """Return whether `database` has the table `name`, which an older format may lack."""
    return bool(database.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [name]).fetchall())


def migrate_database(database: sqlite3.Connection, version: int) -> None:
    """Upgrade `database` from format `version` to `FORMAT_VERSION`, within the caller's transaction."""
    for new_version, statements in enumerate(MIGRATIONS[version:], start=version + 1):
        for statement in statements:
            database.execute(statement)
        database.execute(f"PRAGMA user_version = {new_version}")


def build_slot_row(track: Track, is_dormant: bool) -> Row:
    """Return the row of the table `slots` for `track`, by column name."""
    return {
        "id": track.id,
        "corners": _serialise_corners(track.outline),
        "depth_measured": bool(track.outline.depth_measured),
        "weight": track.mean.weight,
        "depth_weight": track.mean.depth_weight,
        "scatter_m2": track.mean.scatter_m2,
        "surveyed": track.surveyed,
        "sightings": track.sighting_count,
        "support": track.support,
        "doubt": track.miss_count,
        "last_seen_ns": track.last_seen_ns,
        "occupied": max(track.occupancy.occupied, 0.0 if track.obstacle_ns is None else 1.0),
        "vacant": 0.0 if track.has_obstacle else track.occupancy.vacant,
        "state_stamp_ns": track.occupancy.stamp_ns,
        "astride": track.straddle_ratio,
        "dormant": is_dormant,
        "last_checked_ns": track.last_checked_ns,
        "wheel_stop_m": track.clearance.wheel_stop_m,
        "added": track.added,
        "locked": track.locked,
        "deleted": track.deleted,
        "tags": json.dumps(track.tags),
    }


def parse_slot_row(columns: Mapping[str, Any]) -> Track:
    """Return the track of a row of the table `slots`. Raise `InputError` if a value is out of range."""
    try:
        row = _SlotRow.model_validate(columns)
    except ValidationError as error:
        raise InputError(format_validation_error(error)) from error
    outline = Outline(np.array(row.corners), row.depth_measured)
    check_outline(outline)
    track = Track(
        id=row.id,
        mean=OutlineMean(outline, row.weight, row.depth_weight, row.scatter_m2, is_locked=row.locked),
        confirmed=True,
        surveyed=row.surveyed,
        sighting_count=row.sightings,
        support=row.support,
        miss_count=row.doubt,
        last_seen_ns=row.last_seen_ns,
        occupancy=OccupancyEvidence(occupied=row.occupied, vacant=row.vacant, stamp_ns=row.state_stamp_ns),
        straddle_ratio=row.astride,
        last_checked_ns=row.last_checked_ns or row.last_seen_ns,
        clearance=Clearance(wheel_stop_m=row.wheel_stop_m),
        added=row.added,
        deleted=row.deleted,
        tags=row.tags,
    )
    if row.dormant and not row.surveyed:  # a surveyed slot is absent only while it overlaps another
        track.withdraw()
        track.reset_evidence()
    return track


def build_sighting_row(sighting: Sighting, observation: Observation) -> Row:
    """Return the row of the table `sightings` for a `sighting` of `observation`, by column name."""
    return {
        "slot_id": sighting.slot_id,
        "stamp_ns": observation.stamp_ns,
        "source": observation.source,
        "state": sighting.state.value,
        "confidence": sighting.confidence,
        "state_confidence": sighting.state_confidence,
        "sigma_m": sighting.sigma_m,
        "badly_parked": sighting.badly_parked,
        "corners": _serialise_corners(sighting.outline),
    }


def _serialise_corners(outline: Outline) -> str:
    return json.dumps(outline.corners.round(4).tolist())
