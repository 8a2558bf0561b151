"""Slots as Nav2's dock database and keepout mask, and the free space as a map."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import yaml

from park_core.arrays import Floats, Image
from park_core.enums import SlotState, SlotType
from park_core.free_space import CELL_M as FREE_SPACE_CELL_M
from park_core.free_space import FREE, OBSTACLE, FreeSpaceGrid
from park_core.settings import Settings
from park_core.slot import Slot
from park_predict.manoeuvre import CELL_M, build_keepout_mask, fits_slot, plan_manoeuvre

DOCK_TYPE = "parking_slot"  # as in config/nav2.yaml
BLACK, GREY, WHITE = np.array([0, 128, 255], np.uint8)  # grey is between the two thresholds


def serialise_docks(frame: str, slots: Sequence[Slot], settings: Settings) -> bytes:
    """Return the dock database of the slots that the vehicle fits and can enter in a straight line."""
    docks = {}
    nose_in = settings.predictor.manoeuvre == "nose_in"
    for slot in slots:
        if slot.outline.type is not SlotType.PARALLEL and fits_slot(settings.vehicle, slot.outline):
            dock = plan_manoeuvre(settings.vehicle, slot.outline, nose_in, 0.0, slot.clearance).dock
            pose = np.round([*dock.position[:2], dock.yaw], 4).tolist()
            docks[f"slot_{slot.id}"] = {"type": DOCK_TYPE, "frame": frame, "pose": pose, "id": str(slot.id)}
    return _serialise_yaml({"docks": docks})


def serialise_keepout(slots: Sequence[Slot], image_name: str) -> tuple[bytes, bytes]:
    """Return a `map_server` YAML file and its PGM image, in which each slot not last seen vacant is black."""
    forbidden = [slot.outline for slot in slots if slot.last_state is not SlotState.VACANT]
    mask = build_keepout_mask(forbidden, np.concatenate([slot.outline.corners for slot in slots]))
    return _serialise_map(np.where(mask.cells, BLACK, WHITE), mask.origin, CELL_M, image_name)


def serialise_free_space(grid: FreeSpaceGrid, image_name: str) -> tuple[bytes, bytes]:
    """Return a `map_server` YAML file and its PGM image: white is free, black an obstacle, and grey unknown."""
    image = np.select([grid.cells == FREE, grid.cells == OBSTACLE], [WHITE, BLACK], GREY)
    return _serialise_map(image, grid.origin, FREE_SPACE_CELL_M, image_name)


def _serialise_map(image: Image, origin: Floats, cell_m: float, image_name: str) -> tuple[bytes, bytes]:
    """`image` (rows, columns) has its first row at `origin` (2,), and a PGM file has it last."""
    metadata = {
        "image": image_name,
        "mode": "trinary",
        "resolution": cell_m,
        "origin": [*origin.round(3).tolist(), 0.0],
        "negate": 0,
        "occupied_thresh": 0.65,
        "free_thresh": 0.25,
    }
    return _serialise_yaml(metadata), cv2.imencode(".pgm", image[::-1])[1].tobytes()


def _serialise_yaml(document: dict[str, Any]) -> bytes:
    return yaml.dump(document, Dumper=yaml.CSafeDumper, sort_keys=False, default_flow_style=None).encode()
