"""Detects that the vehicle is parked, and measures how well."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from park_core.arrays import Floats
from park_core.geometry import build_rectangle, compute_inside_margin, normalise_vectors, rotate_left
from park_core.pose import Pose
from park_core.settings import Vehicle
from park_core.slot import FLOOR_TOLERANCE_M, Slot
from park_predict.choice import Choice, stack_corners

CENTRED_RADIUS_M = 0.75  # between the centres of the body and of the slot
CENTRED_STANDSTILL_S = 1.5
OFF_CENTRE_STANDSTILL_S = 5.0  # longer than a pause to change gear
SIDE_DIRECTIONS = np.array([(1.0, 0.0), (-1.0, 0.0), (0.0, 1.0), (0.0, -1.0)])  # front, rear, left and right


@dataclass(frozen=True)
class ParkedReport:
    """The final pose relative to the goal, and the body's distance from the slot's outline. See `Park.action`."""

    slot_id: int
    longitudinal_offset_m: float
    lateral_offset_m: float
    yaw_offset_rad: float
    front_clearance_m: float
    rear_clearance_m: float
    left_clearance_m: float
    right_clearance_m: float


class ParkedMonitor:
    """The vehicle is parked from when it stands with its centre in a slot until its centre leaves that slot."""

    def __init__(self, vehicle: Vehicle) -> None:
        self.slot: Slot | None = None  # the slot that the vehicle is parked in
        self.is_reported = False  # a `Park` goal has ended in it, so the layer shows the vehicle as its occupant
        self._vehicle = vehicle

    def update_slot(self, slots: Collection[Slot], pose: Pose, standstill_s: float) -> None:
        """Update `slot` for a vehicle that has stood at `pose` for `standstill_s`."""
        if self.slot is None and standstill_s < CENTRED_STANDSTILL_S:
            return
        centre = pose.apply(np.array(self._vehicle.centre_line_points[1]))
        if self.slot and _contains_point(self.slot, centre):
            return
        was_parked, self.slot = self.slot is not None, find_slot_at(slots, centre)
        self.is_reported = False
        if self.slot and not was_parked and standstill_s < OFF_CENTRE_STANDSTILL_S:
            is_centred = math.dist(self.slot.outline.centre[:2], centre[:2]) <= CENTRED_RADIUS_M
            self.slot = self.slot if is_centred else None


def find_slot_at(slots: Collection[Slot], point: Floats) -> Slot | None:
    """Return the one of `slots` that contains `point` (3,), if there is one."""
    corners = stack_corners(slots)
    in_bounds = ((corners.min(axis=1) <= point) & (point <= corners.max(axis=1)))[:, :2].all(axis=1)
    listed = list(slots)
    return next((listed[index] for index in np.flatnonzero(in_bounds) if _contains_point(listed[index], point)), None)


def build_parked_report(vehicle: Vehicle, pose: Pose, choice: Choice) -> ParkedReport:
    """Measure a `vehicle` at `pose` against the goal and the outline of `choice`, which is in the same frame."""
    offset = choice.manoeuvre.goal.inverse() @ pose
    outline = pose.inverse().apply(choice.slot.outline.corners)[:, :2]
    body = build_rectangle(np.array([vehicle.centre_ahead_m, 0.0]), (vehicle.length_m, vehicle.width_m))
    normals = -rotate_left(normalise_vectors(np.roll(outline, -1, axis=0) - outline))
    margins_m = (outline * normals).sum(axis=1) - (body @ normals.T).max(axis=0)  # by edge
    cosines = SIDE_DIRECTIONS @ normals.T
    clearances_m = margins_m[cosines.argmax(axis=1)]  # to the edge that each side faces most directly
    x, y, _ = offset.position.tolist()
    return ParkedReport(choice.slot.id, x, y, offset.yaw, *clearances_m.tolist())


def _contains_point(slot: Slot, point: Floats) -> bool:
    corners = slot.outline.corners
    on_floor = abs(corners[0, 2] - point[2]) < FLOOR_TOLERANCE_M
    return bool(on_floor and compute_inside_margin(corners[:, :2], point[:2]) >= 0)
