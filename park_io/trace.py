"""The trace file: one JSON line per view, with the vehicle's pose and the nearby slots as published at that time."""

import json
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Annotated, TextIO

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from park_core.enums import SlotState
from park_core.errors import InputError
from park_core.pose import Pose
from park_core.settings import format_validation_error
from park_core.slot import Slot
from park_io.output_files import stage_output

TRACE_RADIUS_M = 10.0
MAX_LINE_LENGTH = 1 << 20

Coordinate = Annotated[float, Field(ge=-1e9, le=1e9)]
Corner = Annotated[list[Coordinate], Field(min_length=2, max_length=3)]


class TraceSlot(BaseModel):
    """A slot in a trace. `corners` are four points (x, y) or (x, y, z) in metres; the first two are the entrance."""

    model_config = ConfigDict(frozen=True)

    id: int | str
    corners: tuple[Corner, Corner, Corner, Corner]
    state: SlotState


class TraceRecord(BaseModel):
    """One line of a trace. `pose` is (x, y, yaw) of the vehicle in metres and radians, in the frame of `slots`."""

    model_config = ConfigDict(frozen=True)

    stamp_ns: int = Field(ge=0, lt=1 << 63)
    pose: tuple[Coordinate, Coordinate, Coordinate]
    slots: list[TraceSlot]


class TraceWriter:
    """Appends one line per view to an open trace file."""

    def __init__(self, file: TextIO) -> None:
        self._file = file

    def write_view(self, stamp_ns: int, pose: Pose, slots: Iterable[Slot]) -> None:
        """Append the line for the image stamped `stamp_ns`.

        `pose` is the vehicle's pose in the layer's frame. Of `slots`, only those whose centre lies within
        `TRACE_RADIUS_M` of it are written.
        """
        position = pose.position.tolist()
        nearby_slots = [
            {"id": slot.id, "corners": slot.outline.corners[:, :2].round(4).tolist(), "state": slot.state.value}
            for slot in slots
            if math.dist(slot.outline.centre, position) <= TRACE_RADIUS_M
        ]
        planar_pose = [round(position[0], 4), round(position[1], 4), round(pose.yaw, 6)]
        print(json.dumps({"stamp_ns": stamp_ns, "pose": planar_pose, "slots": nearby_slots}), file=self._file)


@contextmanager
def write_trace(path: Path) -> Iterator[TraceWriter]:
    """Yield a writer whose lines replace `path` atomically if the block succeeds."""
    with stage_output(path) as temporary_path, temporary_path.open("w", encoding="utf-8") as file:
        yield TraceWriter(file)


def read_trace(path: Path) -> Iterator[TraceRecord]:
    """Yield the records of a trace file in file order. Raise `InputError` at the first malformed line."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for line_number in count(1):
            line = file.readline(MAX_LINE_LENGTH)
            if not line:
                return
            if len(line) == MAX_LINE_LENGTH:
                raise InputError(f"{path}, line {line_number}: longer than the limit of {MAX_LINE_LENGTH} characters")
            if not line.strip():
                continue
            try:
                yield TraceRecord.model_validate_json(line)
            except ValidationError as error:
                cause = format_validation_error(error)
                raise InputError(f"{path}, line {line_number}: not a trace record: {cause}") from error
