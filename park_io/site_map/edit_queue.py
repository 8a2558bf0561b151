"""The stored form of a user's edits, and the queue that passes them to the mapper that holds a site file."""

import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, model_validator

from park_core.enums import SlotTag
from park_core.errors import InputError
from park_core.geometry import compute_lengths, rotate_left
from park_core.slot import Outline, check_outline
from park_io.site_map.connection import connect_database, convert_database_errors
from park_io.site_map.schema import Point
from park_perception.slot_map import SlotEdit

EDITABLE_TAGS = (SlotTag.ACCESSIBLE, SlotTag.CHARGING, SlotTag.RESERVED)
MAX_EDIT_COUNT = 20_000  # in one save
MIN_SIDE_M = 1.0
MAX_SIDE_M = 20.0
MAPPER_TIMEOUT_S = 10.0  # a mapper reads the queue once a second
POLL_PERIOD_S = 0.1


class EditRecord(BaseModel):
    """A `SlotEdit` as JSON. An `id` of 0 adds a slot, and `corners` of None keep the outline."""

    model_config = ConfigDict(allow_inf_nan=False, extra="forbid")

    id: int = Field(default=0, ge=0, lt=2**63)
    corners: tuple[Point, Point, Point, Point] | None = None
    locked: bool = False
    deleted: bool = False
    tags: frozenset[SlotTag] = frozenset()

    @model_validator(mode="after")
    def _validate_edit(self) -> Self:
        name = f"slot {self.id}" if self.id else "a new slot"
        if unknown_tags := self.tags - set(EDITABLE_TAGS):
            raise ValueError(f"{name} has the tag '{min(unknown_tags)}'; expected {', '.join(EDITABLE_TAGS)}")
        if self.corners is None and not self.id:
            raise ValueError("a new slot has no corners")
        try:
            self.to_edit()
        except InputError as error:
            raise ValueError(f"{name}: {error}") from error
        return self

    def to_edit(self) -> SlotEdit:
        """Return the edit of this record."""
        outline = None if self.corners is None else _build_outline(self.corners)
        return SlotEdit(self.id, outline, self.locked, self.deleted, tuple(sorted(self.tags)))


EDIT_LIST: TypeAdapter[list[EditRecord]] = TypeAdapter(Annotated[list[EditRecord], Field(max_length=MAX_EDIT_COUNT)])


def send_edits(path: Path, records: Sequence[EditRecord], timeout_s: float = MAPPER_TIMEOUT_S) -> None:
    """Queue `records` in the site file `path`, and wait until its mapper has stored their result.

    After `timeout_s`, remove them from the queue and raise `InputError`.
    """
    with convert_database_errors(path), closing(connect_database(path, writable=True)) as database:
        database.execute(f"PRAGMA busy_timeout = {round(timeout_s * 1000)}")
        try:
            with database:
                insert = "INSERT INTO pending_edits (edits) VALUES (?)"
                number = database.execute(insert, [EDIT_LIST.dump_json(list(records)).decode()]).lastrowid
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode not in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_ERROR):
                raise
            raise InputError(
                f"{path} is being written by a replay or by an older release ({error}); save again when that has ended"
            ) from error
        deadline_s = time.monotonic() + timeout_s
        query = "SELECT 1 FROM pending_edits WHERE number = ?"
        while time.monotonic() < deadline_s and database.execute(query, [number]).fetchall():
            time.sleep(POLL_PERIOD_S)
        with database:
            is_pending = database.execute("DELETE FROM pending_edits WHERE number = ?", [number]).rowcount
    if is_pending:
        raise InputError(
            f"the mapper that holds {path} did not apply the edits within {timeout_s:g} s; "
            "save again once it is localised in the site, or has stopped"
        )


def _build_outline(corners: Sequence[Point]) -> Outline:
    outline = Outline(np.array(corners), depth_measured=True)
    check_outline(outline)
    outline = outline.to_counter_clockwise()
    sides = np.roll(outline.corners[:, :2], -1, axis=0) - outline.corners[:, :2]
    if (rotate_left(sides) * np.roll(sides, -1, axis=0)).sum(axis=1).min() <= 0:
        raise InputError("the corners are not convex; expected them in order around the slot")
    for length_m in compute_lengths(sides).tolist():
        if not MIN_SIDE_M <= length_m <= MAX_SIDE_M:
            raise InputError(f"a side is {length_m:.2f} m long; expected {MIN_SIDE_M:g} to {MAX_SIDE_M:g} m")
    return outline
