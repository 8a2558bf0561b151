"""Tests whether the vehicle fits a slot, and computes its goal and staging poses."""

from dataclasses import dataclass

import numpy as np

from park_core.arrays import Floats, Mask
from park_core.enums import SlotType
from park_core.geometry import (
    compute_heading_vector,
    compute_inside_margin,
    compute_lengths,
    normalise_vectors,
    rotate_left,
)
from park_core.pose import Pose
from park_core.settings import Vehicle
from park_core.slot import (
    FLOOR_TOLERANCE_M,
    MIN_PARALLEL_WIDTH_M,
    MIN_SLANT_SINE,
    REACH_WEIGHTS,
    UNINSPECTED,
    Clearance,
    Outline,
)

PLANNER_MARGIN_M = 0.5  # Autoware's `vehicle_shape_margin_m`, which it adds to the total length and the total width
SIDE_CLEARANCE_M = PLANNER_MARGIN_M / 2  # both sides together; the neighbouring slots' clearance gives the other half
PARALLEL_CLEARANCE_M = 0.6  # in length, for turning in
MAX_OVERHANG_M = 0.2  # by which the vehicle may be longer than a slot
STAGING_CLEARANCE_M = 0.4  # between the vehicle and the entrance
WHEEL_STOP_CLEARANCE_M = 0.4  # from an axle: a tyre touches a wheel stop at about 0.25 m
FRONT_OVERHANG_RATIO = 0.16  # of the length. It is at the low end for cars, which keeps the wheels further back


@dataclass(frozen=True, eq=False)
class Manoeuvre:
    """The start and end of a parking manoeuvre, as poses of the vehicle's frame."""

    goal: Pose  # centres its footprint in the slot, unless the wheels would reach a wheel stop
    staging: Pose  # in the aisle: straight out from the goal, or beside the adjacent slot for parallel parking
    nose_in: bool
    unseen_depth_m: float = 0.0  # by which the vehicle at `goal` reaches past the ground that has been seen clear

    @property
    def dock(self) -> Pose:
        """The goal, oriented along the direction of motion into the slot, as Nav2's docking expects."""
        return self.goal @ Pose.planar(yaw=0 if self.nose_in else np.pi)


def compute_usable_size(outline: Outline) -> tuple[float, float]:
    """Return the slot's length and width in metres, along and across the parked vehicle."""
    length_m, width_m = _compute_usable_sizes(outline.corners, np.array(outline.type is SlotType.PARALLEL))
    return float(length_m), float(width_m)


def fits_slot(vehicle: Vehicle, outline: Outline) -> bool:
    """Return whether `vehicle` fits `outline`, with clearance."""
    return bool(compute_fit_mask(vehicle, outline.corners, np.array(outline.type is SlotType.PARALLEL)))


def compute_fit_mask(vehicle: Vehicle, corners: Floats, parallel: Mask) -> Mask:
    """Return which slots `vehicle` fits, given their `corners` (..., 4, 3) and which are `parallel` (...)."""
    length_m, width_m = _compute_usable_sizes(corners, parallel)
    min_length_m = vehicle.length_m + np.where(parallel, PARALLEL_CLEARANCE_M, -MAX_OVERHANG_M)
    min_width_m = vehicle.width_m + np.where(parallel, 0, SIDE_CLEARANCE_M)
    fits: Mask = (length_m >= min_length_m) & (width_m >= min_width_m)
    return fits


def compute_type_masks(corners: Floats) -> dict[SlotType, Mask]:
    """Return per slot type which of `corners` (N, 4, 3) have it. This is `Outline.type`, vectorised."""
    entrances = corners[:, 1, :2] - corners[:, 0, :2]
    widths_m = compute_lengths(entrances)
    skews_m = (normalise_vectors(REACH_WEIGHTS @ corners[..., :2]) * entrances).sum(axis=1)
    slanted = np.abs(skews_m) > MIN_SLANT_SINE * widths_m
    parallel = ~slanted & (widths_m > MIN_PARALLEL_WIDTH_M)
    return {SlotType.SLANTED: slanted, SlotType.PARALLEL: parallel, SlotType.PERPENDICULAR: ~(slanted | parallel)}


def is_inside_slot(vehicle: Vehicle, pose: Pose, outline: Outline) -> bool:
    """Return whether the rear, middle or front of `vehicle` at `pose` lies in `outline`."""
    body = pose.apply(np.array(vehicle.centre_line_points))
    on_floor = abs(outline.corners[0, 2] - pose.position[2]) < FLOOR_TOLERANCE_M
    return bool(on_floor and compute_inside_margin(outline.corners[:, :2], body[:, :2]).max() >= 0)


def _compute_usable_sizes(corners: Floats, parallel: Mask) -> tuple[Floats, Floats]:
    depth_vectors = REACH_WEIGHTS @ corners[..., :2]
    depths_m = compute_lengths(depth_vectors)
    entrances = corners[..., 1, :2] - corners[..., 0, :2]
    across_m = (rotate_left(entrances) * normalise_vectors(depth_vectors)).sum(axis=-1)
    return np.where(parallel, across_m, depths_m), np.where(parallel, depths_m, across_m)


def plan_manoeuvre(
    vehicle: Vehicle, outline: Outline, nose_in: bool, approach_yaw: float, clearance: Clearance = UNINSPECTED
) -> Manoeuvre:
    """Return the poses for parking in `outline`. In a parallel slot, the vehicle faces along `approach_yaw`."""
    inward = normalise_vectors(outline.reach)
    entrance = outline.entrance[1] - outline.entrance[0]
    half_depth = float(compute_lengths(outline.reach)) / 2
    goal_depth_m = half_depth  # of the vehicle's centre
    if outline.type is SlotType.PARALLEL:
        half_extent_m = vehicle.width_m / 2
        forward = normalise_vectors(entrance) * (1 if entrance @ compute_heading_vector(approach_yaw) >= 0 else -1)
        to_staging: Floats = forward * compute_lengths(entrance) * (-1 if nose_in else 1)
        to_staging -= inward * (half_depth + vehicle.width_m / 2 + STAGING_CLEARANCE_M)
    else:
        forward = inward if nose_in else -inward
        half_extent_m = vehicle.length_m / 2
        if clearance.wheel_stop_m:
            overhang_m = FRONT_OVERHANG_RATIO * vehicle.length_m if nose_in else vehicle.rear_overhang_m
            axle_limit_m = clearance.wheel_stop_m - WHEEL_STOP_CLEARANCE_M
            goal_depth_m = min(half_depth, axle_limit_m + overhang_m - half_extent_m)
        skew = abs(float(entrance @ inward)) / 2
        to_staging = -inward * (half_depth + skew + vehicle.length_m / 2 + STAGING_CLEARANCE_M)

    def build_centred_pose(offset: Floats) -> Pose:
        x, y, z = outline.centre + np.append(offset, vehicle.base_height_m)
        return Pose.planar(x, y, float(np.arctan2(forward[1], forward[0])), z) @ Pose.planar(x=-vehicle.centre_ahead_m)

    unseen_depth_m = max(0.0, goal_depth_m + half_extent_m - clearance.clear_depth_m)
    goal = build_centred_pose(inward * (goal_depth_m - half_depth))
    return Manoeuvre(goal, build_centred_pose(to_staging), nose_in, unseen_depth_m)
