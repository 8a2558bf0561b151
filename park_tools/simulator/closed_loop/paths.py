"""Short collision-free paths of arcs and straight lines, with reversing, for the simulated planner."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from park_core.arrays import Floats
from park_core.planar import PlanarPose, Points, wrap_angle

type ClearanceFunction = Callable[[Points, Floats], Floats]  # of complex positions and yaws

RADIUS_M = 4.5
FIRST_LENGTHS_M = (-6, -4, -2.5, -1, 0, 1, 2.5, 4, 6)
LAST_LENGTHS_M = (-4.5, -3, -2, -1.2, -0.6, 0, 0.6, 1.2, 2, 3, 4.5)
GEAR_CHANGE_COST_M = 2.0
LAST_LENGTH_BONUS = 1.5  # a long straight end lets the controller converge
SAMPLES_PER_SEGMENT = 24
BATCH_SIZE = 16


class Segment(NamedTuple):
    """An arc or a line."""

    curvature_per_m: float
    length_m: float  # negative in reverse


def follow_arcs(position: Points, yaw: Floats, curvature: Floats, length_m: Floats) -> tuple[Points, Floats]:
    """Return the complex positions and the yaws after driving `length_m` at `curvature`. The arguments broadcast."""
    turn = curvature * length_m
    return position + length_m * np.sinc(turn / (2 * np.pi)) * np.exp(1j * (yaw + turn / 2)), yaw + turn


def plan_path(
    start: PlanarPose, goal: PlanarPose, compute_clearances_m: ClearanceFunction, margin_m: float
) -> list[Segment] | None:
    """Return the cheapest path of the form: any segment, arc, line, arc, line. None if all come within `margin_m`."""
    curvatures, lengths_m = _list_candidates(start, goal)
    positions, yaws = [np.full(len(lengths_m), start.position)], [np.full(len(lengths_m), start.yaw)]
    for curvature, length_m in zip(curvatures.T, lengths_m.T, strict=True):
        position, yaw = follow_arcs(positions[-1], yaws[-1], curvature, length_m)
        positions.append(position)
        yaws.append(yaw)
    joints, joint_yaws = np.stack(positions[:-1], axis=1), np.stack(yaws[:-1], axis=1)
    gear_changes = (lengths_m[:, 1:] * lengths_m[:, :-1] < 0).sum(axis=1)
    costs_m = np.abs(lengths_m).sum(axis=1) + GEAR_CHANGE_COST_M * gear_changes
    order = (costs_m - LAST_LENGTH_BONUS * np.abs(lengths_m[:, -1])).argsort()
    order = order[compute_clearances_m(joints[order], joint_yaws[order]).min(axis=1) >= margin_m]
    shares = np.linspace(0, 1, SAMPLES_PER_SEGMENT)
    for first in range(0, len(order), BATCH_SIZE):
        rows = order[first : first + BATCH_SIZE]
        arc_starts, arc_yaws, arc_curvatures = (
            joints[rows, :, None],
            joint_yaws[rows, :, None],
            curvatures[rows, :, None],
        )
        samples = follow_arcs(arc_starts, arc_yaws, arc_curvatures, lengths_m[rows, :, None] * shares)
        for row in rows[compute_clearances_m(*samples).min(axis=(1, 2)) >= margin_m]:
            return [Segment(*values) for values in zip(curvatures[row].tolist(), lengths_m[row].tolist(), strict=True)]
    return None


def _list_candidates(start: PlanarPose, goal: PlanarPose) -> tuple[Floats, Floats]:
    """Return the curvatures and the lengths (N, 5). The middle line is a common tangent of two turning circles."""
    options = itertools.product((-1, 0, 1), FIRST_LENGTHS_M, LAST_LENGTHS_M, (-1, 1), (-1, 1), (-1, 1))
    first_turn, first_m, last_m, start_turn, goal_turn, direction = np.array(list(options), float).T
    position, yaw = follow_arcs(np.array(start.position), np.array(start.yaw), first_turn / RADIUS_M, first_m)
    goal_centre = goal.position + (1j * goal_turn * RADIUS_M - last_m) * np.exp(1j * goal.yaw)
    between = goal_centre - position - 1j * start_turn * RADIUS_M * np.exp(1j * yaw)
    offset_m = (goal_turn - start_turn) * RADIUS_M
    line_m2 = np.abs(between) ** 2 - offset_m**2
    line_m = direction * np.sqrt(np.maximum(line_m2, 0))
    line_yaw = np.angle(between) - np.arctan2(offset_m, line_m)
    start_arc_m = wrap_angle(line_yaw - yaw) * RADIUS_M * start_turn
    goal_arc_m = wrap_angle(goal.yaw - line_yaw) * RADIUS_M * goal_turn
    curvatures = np.column_stack([first_turn, start_turn, 0 * line_m, goal_turn, 0 * line_m]) / RADIUS_M
    lengths_m = np.column_stack([first_m, start_arc_m, line_m, goal_arc_m, last_m])
    return curvatures[line_m2 >= 0], lengths_m[line_m2 >= 0]
