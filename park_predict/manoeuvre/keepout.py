"""Keepout masks, which forbid every slot that is not known to be vacant."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from park_core.arrays import Floats, Mask
from park_core.enums import SlotState
from park_core.errors import InputError
from park_core.pose import Pose
from park_core.settings import Vehicle
from park_core.slot import FLOOR_TOLERANCE_M, Outline, Slot
from park_predict.manoeuvre.goal import is_inside_slot

CELL_M = 0.1
BORDER_M = 1.0
LOCAL_RANGE_M = 60.0
MAX_CELLS = 100_000_000  # a square kilometre
SUBPIXEL_BITS = 4


@dataclass(frozen=True, eq=False)
class Keepout:
    """A grid of `CELL_M` cells, in which `cells` (rows, columns) is true where the ground is forbidden."""

    origin: Floats  # x and y of the corner of cell (0, 0). Columns run along x and rows along y
    cells: Mask


def build_keepout_mask(forbidden: Sequence[Outline], points: Floats) -> Keepout:
    """Return a mask of the `forbidden` outlines, whose extent also includes `points` (N, 2 or 3)."""
    corners = np.reshape([outline.corners[:, :2] for outline in forbidden], (-1, 4, 2))
    extent = np.concatenate([corners.reshape(-1, 2), points[:, :2]])
    origin = np.floor(extent.min(axis=0) - BORDER_M)
    columns, rows = np.ceil((extent.max(axis=0) + BORDER_M - origin) / CELL_M).astype(int).tolist()
    if columns * rows > MAX_CELLS:
        raise InputError(
            f"the slots span {columns * CELL_M:.0f} x {rows * CELL_M:.0f} m; a keepout mask may cover at most 1 km²"
        )
    cells = np.zeros((rows, columns), np.uint8)
    for polygon in (((corners - origin) / CELL_M - 0.5) * 2**SUBPIXEL_BITS).round().astype(np.int32):
        cv2.fillConvexPoly(cells, polygon, (1,), shift=SUBPIXEL_BITS)
    return Keepout(origin, cells.view(bool))


def build_local_keepout_mask(slots: Collection[Slot], vehicle_pose: Pose, vehicle: Vehicle) -> Keepout:
    """Return the mask around `vehicle_pose`, on its floor. A slot that it is in stays free, so that it can leave."""
    forbidden = [slot.outline for slot in slots if slot.state is not SlotState.VACANT]
    offsets = np.reshape([outline.corners[0] for outline in forbidden], (-1, 3)) - vehicle_pose.position
    in_range = (np.abs(offsets) < (LOCAL_RANGE_M, LOCAL_RANGE_M, FLOOR_TOLERANCE_M)).all(axis=1)
    nearby = [forbidden[index] for index in np.flatnonzero(in_range)]
    return build_keepout_mask(
        [outline for outline in nearby if not is_inside_slot(vehicle, vehicle_pose, outline)],
        vehicle_pose.apply(np.array(vehicle.centre_line_points)),
    )
