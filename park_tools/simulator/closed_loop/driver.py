"""A simulated planner and controller, which follows the outputs of `Park` and avoids the true obstacles."""

import cmath
import math

import numpy as np

from park_core.arrays import Floats
from park_core.planar import PlanarPose, Points, wrap_angle
from park_tools.simulator.closed_loop.paths import (
    ClearanceFunction,
    Segment,
    follow_arcs,
    plan_path,
)

STEP_S = 0.1
MAX_CURVATURE_PER_M = 1 / 3.9  # a wheelbase of 2.75 m, steered by 35 degrees
CRUISE_SPEED_M_PER_S = 2.4
SPEED_RIPPLE_M_PER_S = 1.0  # below that, with a period of 6 s, as no car holds its speed in a garage
MANOEUVRING_SPEED_M_PER_S = 0.8
LOOKAHEAD_M = 4.0
REJOIN_DISTANCES_M = (8.0, 5.0, 3.0, 1.0)  # along the route, after turning around
PLANNING_MARGINS_M = (0.2, 0.08)
CRUISE_MARGIN_M = 0.3
STOP_MARGIN_M = 0.04
LATERAL_GAIN_PER_M2, YAW_GAIN_PER_M = 1.5, 2.4
MAX_FINAL_OFFSET_M, MAX_FINAL_YAW_RAD = 0.06, math.radians(1.0)  # beyond either, the driver shunts
MAX_SHUNT_COUNT = 2
RETRY_STEP_COUNT = 10  # after a failure to plan
STOP = Segment(0.0, 0.0)


class Driver:
    """Returns the arc to drive in each step. Poses are in any frame that is fixed to the obstacles."""

    def __init__(self, compute_clearances_m: ClearanceFunction) -> None:
        self._compute_clearances_m = compute_clearances_m
        self._segments: list[tuple[Segment, PlanarPose]] = []  # each with its end, relative to the path's goal
        self._rejoin_pose: PlanarPose | None = None
        self._slot_id = 0
        self._completed_count = 0
        self._pause_count = 0
        self._cruise_s = 0.0

    def enter_slot(
        self, pose: PlanarPose, slot_id: int, goal: PlanarPose, compute_assumed_clearances_m: ClearanceFunction
    ) -> Segment:
        """Manoeuvre to `goal`. The path moves with each new estimate of it.

        The path is planned with `compute_assumed_clearances_m`, in which the slot is vacant, as `Park` reports it.
        The car still stops `STOP_MARGIN_M` before any true obstacle.
        """
        if slot_id != self._slot_id:
            self._slot_id, self._segments, self._rejoin_pose, self._completed_count = slot_id, [], None, 0
        if not self._segments:
            error = goal.compute_motion(pose)
            yaw_error = wrap_angle(error.yaw)
            is_accurate = abs(error.position.imag) < MAX_FINAL_OFFSET_M and abs(yaw_error) < MAX_FINAL_YAW_RAD
            is_complete = self._completed_count > (0 if is_accurate else MAX_SHUNT_COUNT)
            if is_complete or not self._plan_path(pose, [goal], compute_assumed_clearances_m):
                return STOP
        return self._track_path(pose, goal)

    def follow_route(self, pose: PlanarPose, route: Points) -> Segment:
        """Pursue the complex points of `route` (N,), and manoeuvre where it turns too sharply."""
        if self._slot_id:
            self._slot_id, self._segments = 0, []
        if self._segments and self._rejoin_pose:
            return self._track_path(pose, self._rejoin_pose)
        route = route[np.abs(route - pose.position).argmin() :] if len(route) else route
        is_beyond = np.abs(route - pose.position) >= LOOKAHEAD_M
        if len(route) < 2 or (not is_beyond.any() and abs(route[-1] - pose.position) < 1):
            return STOP
        target = (route[is_beyond.argmax() if is_beyond.any() else -1] - pose.position) * cmath.rect(1, -pose.yaw)
        if target.real > 0:
            curvatures = np.append(np.linspace(-1, 1, 9) * MAX_CURVATURE_PER_M, 2 * target.imag / abs(target) ** 2)
            curvatures = curvatures[np.abs(curvatures - curvatures[-1]).argsort()][:5]
            curvatures = curvatures.clip(-MAX_CURVATURE_PER_M, MAX_CURVATURE_PER_M)
            is_clear = self._compute_arc_clearances_m(pose, curvatures, np.arange(0.2, 2.3, 0.5)) > CRUISE_MARGIN_M
            if is_clear.any():
                self._cruise_s += STEP_S
                speed_m_per_s = CRUISE_SPEED_M_PER_S - SPEED_RIPPLE_M_PER_S * (1 + math.cos(self._cruise_s)) / 2
                return Segment(curvatures[is_clear.argmax()], speed_m_per_s * STEP_S)
        indices = [min(len(route) - 1, round(distance_m)) for distance_m in REJOIN_DISTANCES_M]
        goals = [
            PlanarPose(route[index], cmath.phase(route[min(len(route) - 1, index + 1)] - route[max(0, index - 2)]))
            for index in dict.fromkeys(indices)
        ]
        self._rejoin_pose = self._plan_path(pose, goals, self._compute_clearances_m)
        return STOP

    def _plan_path(
        self, pose: PlanarPose, goals: list[PlanarPose], compute_clearances_m: ClearanceFunction
    ) -> PlanarPose | None:
        """Store a path to the first reachable one of `goals`, and return that goal."""
        if self._pause_count:
            self._pause_count -= 1
            return None
        for margin_m in PLANNING_MARGINS_M:
            for goal in goals:
                if path := plan_path(pose, goal, compute_clearances_m, margin_m):
                    end = goal.compute_motion(pose)
                    for segment in path:
                        arguments: list[np.ndarray] = [np.array(value) for value in (*end, *segment)]
                        position, yaw = follow_arcs(*arguments)
                        end = PlanarPose(complex(position), float(yaw))
                        self._segments.append((segment, end))
                    return goal
        self._pause_count = RETRY_STEP_COUNT
        return None

    def _track_path(self, pose: PlanarPose, goal: PlanarPose) -> Segment:
        """Steer by the current segment's curvature, plus feedback on the lateral and yaw errors."""
        while self._segments:
            (curvature, length_m), end = self._segments[0]
            direction, (position, yaw) = math.copysign(1, length_m), (goal @ end).compute_motion(pose)
            along_m, lateral_m = position.real, position.imag
            if curvature:
                radial = 1 + 1j * curvature * position  # from the arc's centre, in units of its radius
                along_m, lateral_m = cmath.phase(radial) / curvature, (1 - abs(radial)) / curvature
            if abs(length_m) > 0.01 and (remaining_m := -along_m * direction) > 0.01:
                yaw_error = wrap_angle(yaw - along_m * curvature)
                curvature -= LATERAL_GAIN_PER_M2 * lateral_m + YAW_GAIN_PER_M * direction * yaw_error
                curvature = max(-MAX_CURVATURE_PER_M, min(MAX_CURVATURE_PER_M, curvature))
                step_m = direction * min(remaining_m, MANOEUVRING_SPEED_M_PER_S * STEP_S)
                if self._compute_arc_clearances_m(pose, np.array([curvature]), np.array([step_m]))[0] > STOP_MARGIN_M:
                    return Segment(curvature, step_m)
                self._segments = []
                return STOP
            del self._segments[0]
        self._completed_count += 1
        return STOP

    def _compute_arc_clearances_m(self, pose: PlanarPose, curvatures: Floats, lengths_m: Floats) -> Floats:
        samples = follow_arcs(np.array(pose.position), np.array(pose.yaw), curvatures[:, None], lengths_m)
        return np.asarray(self._compute_clearances_m(*samples).min(axis=1))
