"""Checks the whole depth of the slots near the vehicle against each view's ground."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from park_core.arrays import NS_PER_S, Floats, Mask
from park_core.enums import SlotState, SlotType
from park_core.ground import GroundView
from park_core.slot import FLOOR_TOLERANCE_M, Clearance, Observation, Sighting
from park_perception.free_space.slot_interior import Findings, SlotInterior
from park_perception.slot_map import SlotMap, Track

MAX_CAMERA_DISTANCE_M = 4.5  # in front of the entrance
MAX_CAMERA_OFFSET_M = 0.0  # sideways, beyond the slot's separating lines
SEARCH_RADIUS_M = 11.0  # from the vehicle's frame to a slot's first corner
PASS_GAP_NS = 20 * NS_PER_S  # after this long out of view, a slot must be seen clear again
WALL_CLEARANCE_M = 0.15
BEHIND_WHEEL_STOP_M = 1.0  # the usual distance from a wheel stop's front to the end of its slot
MIN_DEPTH_WITH_WHEEL_STOP_M = 4.8
MAX_DEPTH_M = {SlotType.PERPENDICULAR: 5.6, SlotType.SLANTED: 6.2, SlotType.PARALLEL: 2.8}
DEPTH_WEIGHT = 0.2  # of one view of a wheel stop or a wall, where a close view of the rear line has 1
OBSTACLE_CONFIDENCE = 0.95


class _Placement(NamedTuple):
    """A slot in one view. `SlotInterior.add_view` describes `axes` and `is_facing`."""

    axes: Floats
    depth_m: float
    is_facing: Mask


@dataclass
class _Inspection:
    interior: SlotInterior
    stamp_ns: int  # of the last view
    obstacle_ns: int | None = None  # as last given to the track


class SlotInspector:
    """Sets the obstacle, clearance and depth of the tracks of `slot_map`, whether or not their marks are in view."""

    def __init__(self, slot_map: SlotMap) -> None:
        self._map = slot_map
        self._inspections: dict[int, _Inspection] = {}  # by track id, least recently seen first

    def inspect_slots(self, observation: Observation) -> None:
        """Add the ground of `observation`, which is in the layer's frame and has been fused, to the nearby tracks."""
        ground, stamp_ns = observation.ground, observation.stamp_ns
        if ground is None:
            return
        self._drop_expired_inspections(stamp_ns)
        tracks = [
            track
            for track in self._map.find_current_tracks(observation.viewpoint.position, SEARCH_RADIUS_M)
            if track.occupancy.state is not SlotState.OCCUPIED
            and abs(track.outline.corners[0, 2] - observation.viewpoint.position[2]) < FLOOR_TOLERANCE_M
        ]
        if tracks:
            corners = np.array([track.outline.corners for track in tracks])
            for index, placement in _select_visible_slots(corners, observation.footprint, ground):
                self._inspect_track(tracks[index], ground, placement, stamp_ns)

    def annotate_sighting(self, sighting: Sighting) -> Sighting:
        """Return a fused `sighting` with the findings for its slot, for the forecast and for a hub."""
        track = self._map.tracks.by_id.get(sighting.slot_id)
        if track is None or sighting.state is SlotState.OCCUPIED or track.id not in self._inspections:
            return sighting
        if track.obstacle_ns is not None:
            return replace(sighting, state=SlotState.OCCUPIED, state_confidence=OBSTACLE_CONFIDENCE)
        return replace(sighting, outline=sighting.outline.with_depth_of(track.outline), clearance=track.clearance)

    def _drop_expired_inspections(self, stamp_ns: int) -> None:
        while self._inspections:
            track_id, oldest = next(iter(self._inspections.items()))
            if abs(stamp_ns - oldest.stamp_ns) <= self._map.stale_after_ns:
                return
            del self._inspections[track_id]

    def _resume_inspection(self, track: Track, stamp_ns: int) -> _Inspection:
        """Return the inspection of `track`, without the evidence that is too old at `stamp_ns`."""
        inspection = self._inspections.pop(track.id, None)
        has_expired = track.obstacle_ns is not None and abs(stamp_ns - track.obstacle_ns) > self._map.stale_after_ns
        if inspection is None or has_expired:
            inspection = _Inspection(SlotInterior(track.outline), stamp_ns)
        elif abs(stamp_ns - inspection.stamp_ns) > PASS_GAP_NS:
            inspection.interior.forget_clear_ground()
        if track.obstacle_ns not in (None, inspection.obstacle_ns) and not has_expired:  # from a merged track
            inspection.interior.mark_obstacle(track.obstacle_m)
        inspection.stamp_ns = stamp_ns
        self._inspections[track.id] = inspection
        return inspection

    def _inspect_track(self, track: Track, ground: GroundView, placement: _Placement, stamp_ns: int) -> None:
        inspection = self._resume_inspection(track, stamp_ns)
        interior = inspection.interior
        has_hit = interior.add_view(ground, placement.axes, placement.is_facing)
        findings = interior.compute_findings(placement.depth_m)
        wheel_stop_m = findings.wheel_stop_m
        if not wheel_stop_m and track.clearance.wheel_stop_m and not interior.is_flat_at(track.clearance.wheel_stop_m):
            wheel_stop_m = track.clearance.wheel_stop_m  # from an earlier pass or run
        clearance = Clearance(findings.clear_depth_m, wheel_stop_m)
        inspection.obstacle_ns = None
        if findings.obstacle_m:
            inspection.obstacle_ns = stamp_ns if has_hit or track.obstacle_ns is None else track.obstacle_ns
        if (clearance, inspection.obstacle_ns) != (track.clearance, track.obstacle_ns):
            track.clearance = clearance
            track.obstacle_ns = inspection.obstacle_ns
            track.obstacle_m = findings.obstacle_m
            self._map.layer.mark_state_changed(track.id)
        if has_hit and not findings.obstacle_m and _measure_depth(track, findings, interior.type):
            self._map.layer.mark_changed(track.id)


def _select_visible_slots(corners: Floats, footprint: Floats, ground: GroundView) -> list[tuple[int, _Placement]]:
    """Return the index and the placement of each of `corners` (N, 4, 3) that a camera faces."""
    cell_axes, origin = ground.compute_cell_axes(footprint)
    cameras = (ground.cameras @ cell_axes + origin) @ (1, 1j)
    points = corners[..., :2] @ (1, 1j)
    entrances, reaches = points[:, 1] - points[:, 0], points[:, 3] - points[:, 0]
    depths_m = np.abs(reaches)
    inwards = reaches / depths_m
    offsets = (cameras - (points[:, 0] + entrances / 2)[:, None]) / inwards[:, None]  # inward, and sideways
    is_facing = np.abs(offsets.imag) < np.abs((entrances / inwards).imag[:, None]) / 2 + MAX_CAMERA_OFFSET_M
    is_facing &= (offsets.real > -MAX_CAMERA_DISTANCE_M) & (offsets.real < depths_m[:, None])
    indices = np.flatnonzero(is_facing.any(axis=1))
    vectors = np.column_stack([entrances, inwards, points[:, 0] - complex(*origin)])[indices]
    axes = vectors.view(float).reshape(-1, 3, 2) @ np.linalg.inv(cell_axes)
    placements = map(_Placement, axes, depths_m[indices].tolist(), is_facing[indices])
    return list(zip(indices.tolist(), placements, strict=True))


def _measure_depth(track: Track, findings: Findings, slot_type: SlotType) -> bool:
    """Add the depth that a wheel stop or a wall implies to the outline of `track`. Return whether there is one."""
    max_depth_m = findings.wall_m - WALL_CLEARANCE_M if findings.wall_m else math.inf
    if findings.wheel_stop_m:
        depth_m = max(findings.wheel_stop_m + BEHIND_WHEEL_STOP_M, MIN_DEPTH_WITH_WHEEL_STOP_M)
        depth_m = min(depth_m, max_depth_m, MAX_DEPTH_M[slot_type])
    elif max_depth_m <= MAX_DEPTH_M[slot_type]:
        depth_m = max_depth_m
    else:
        return False
    track.mean.add_depth(depth_m, DEPTH_WEIGHT, max_depth_m)
    return True
