"""Reads and writes a slot layer as `slots.json`."""

import json
from collections import Counter
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from park_core.arrays import NS_PER_S
from park_core.enums import SlotState, SlotTag
from park_core.errors import InputError, prefix_errors
from park_core.free_space import FreeSpaceGrid
from park_core.settings import format_validation_error
from park_core.slot import MAX_OUTLINE_SIZE_M, Clearance, Outline, Slot, check_outline
from park_io.output_files import write_output
from park_io.site_map.free_space_tiles import MAX_TILE_COUNT, TileRecord

MAX_LAYER_BYTES = 64 << 20  # about 150,000 slots

Corner = Annotated[list[float], Field(min_length=2, max_length=3)]


class _SlotRecord(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    id: int = Field(default=0, ge=0, lt=2**63)  # 0: not given
    corners: tuple[Corner, Corner, Corner, Corner]
    state: SlotState
    z: float = 0.0
    depth_measured: bool = False
    last_seen_s: float = Field(default=0.0, ge=-(2**32), le=2**32)
    confidence: float = 1.0
    sigma_m: float = 0.0
    floor: int = Field(default=0, ge=-100_000, le=100_000)
    badly_parked: bool = False
    unpainted: bool = False
    tags: tuple[SlotTag, ...] = ()
    clear_depth_m: float = Field(default=0.0, ge=0, le=MAX_OUTLINE_SIZE_M)
    wheel_stop_m: float = Field(default=0.0, ge=0, le=MAX_OUTLINE_SIZE_M)

    def to_slot(self, slot_id: int) -> Slot:
        """Return the slot of this record. Raise `InputError` if its outline is invalid."""
        outline = Outline(np.array([(*corner[:2], self.z) for corner in self.corners]), self.depth_measured)
        check_outline(outline)
        return Slot(
            id=slot_id,
            outline=outline.to_counter_clockwise(),
            state=self.state,
            last_state=self.state,
            last_seen_ns=round(self.last_seen_s * NS_PER_S),
            confidence=self.confidence,
            sigma_m=self.sigma_m,
            floor=self.floor,
            badly_parked=self.badly_parked,
            clearance=Clearance(self.clear_depth_m, self.wheel_stop_m),
            unpainted=self.unpainted,
            tags=self.tags,
        )


class _LayerFile(BaseModel):
    frame: str
    slots: list[_SlotRecord]
    free_space: list[TileRecord] = Field(default=[], max_length=MAX_TILE_COUNT)


def serialise_slot(slot: Slot) -> dict[str, Any]:
    """Return the JSON fields of `slot`, with the state in which it was last seen."""
    return {
        "id": slot.id,
        **slot.outline.to_record(),
        "z": round(float(slot.outline.centre[2]), 3),
        "floor": slot.floor,
        "state": slot.last_state.value,
        "badly_parked": slot.badly_parked,
        "unpainted": slot.unpainted,
        "tags": [tag.value for tag in slot.tags],
        "clear_depth_m": round(slot.clearance.clear_depth_m, 2),
        "wheel_stop_m": round(slot.clearance.wheel_stop_m, 2),
        "last_seen_s": slot.last_seen_ns / NS_PER_S,
        "confidence": round(slot.confidence, 3),
        "sigma_m": round(slot.sigma_m, 3),
    }


def write_layer(path: Path, frame: str, slots: Sequence[Slot], free_space: Sequence[FreeSpaceGrid] = ()) -> None:
    """Write `slots` and the tiles `free_space` atomically. Raise `InputError` if `path` is a user's file."""
    document: dict[str, Any] = {"frame": frame, "slots": list(map(serialise_slot, slots))}
    if free_space:
        document["free_space"] = [TileRecord.from_tile(tile).model_dump(mode="json") for tile in free_space]
    write_output(path, json.dumps(document, indent=1) + "\n")


def read_layer(path: Path) -> tuple[str, list[Slot]]:
    """Return the frame and the slots of a `slots.json`. A slot without an id gets the lowest unused one."""
    layer = _parse_layer_file(path)
    id_counts = Counter(record.id for record in layer.slots)
    unused_ids = (slot_id for slot_id in count(1) if slot_id not in id_counts)
    slots = []
    for record in layer.slots:
        if record.id and id_counts[record.id] > 1:
            raise InputError(f"{path}: the id {record.id} is used by {id_counts[record.id]} slots; expected unique ids")
        slot_id = record.id or next(unused_ids)
        with prefix_errors(f"{path}: slot {slot_id}"):
            slots.append(record.to_slot(slot_id))
    return layer.frame, slots


def read_layer_free_space(path: Path) -> list[FreeSpaceGrid]:
    """Return the tiles of the free-space grid in a `slots.json`."""
    records = _parse_layer_file(path).free_space
    with prefix_errors(path):
        return [record.to_tile() for record in records]


def _parse_layer_file(path: Path) -> _LayerFile:
    with path.open("rb") as file:
        content = file.read(MAX_LAYER_BYTES + 1)
    if len(content) > MAX_LAYER_BYTES:
        raise InputError(f"{path} is not a slots.json: it is larger than the limit of {MAX_LAYER_BYTES >> 20} MiB")
    try:
        return _LayerFile.model_validate_json(content.decode("utf-8-sig", errors="replace"))
    except ValidationError as error:
        raise InputError(f"{path} is not a slots.json: {format_validation_error(error)}") from error
