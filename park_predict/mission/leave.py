"""The state machine of the action `Leave`: exit the slot, and drive to the pick-up pose."""

import math

import numpy as np

from park_core.arrays import NS_PER_S
from park_core.changes import LayerCopy
from park_core.enums import SlotType
from park_core.pose import Pose
from park_core.settings import Vehicle
from park_core.slot import FLOOR_TOLERANCE_M, Slot
from park_predict.choice import ChoiceError, NoChoice, Request
from park_predict.manoeuvre import is_inside_slot, plan_manoeuvre
from park_predict.mission.parked import find_slot_at
from park_predict.mission.progress import MissionError, MissionStep, Outcome, Phase, Progress
from park_predict.predictor import Predictor
from park_predict.routing import DIRECT_RANGE_M, Route, compute_aisle_points

EXIT_S = 10.0
ARRIVAL_RADIUS_M = 2.0
ARRIVAL_STANDSTILL_S = 1.5
ROUTE_TIMEOUT_S = 10.0  # another vehicle may block the aisle for a moment
LEAVING = NoChoice("the vehicle is leaving", ChoiceError.PARKED)


class LeaveMission:
    """One goal of `Leave`. See `Mission`."""

    def __init__(
        self, pick_up: Pose, vehicle: Vehicle, predictor: Predictor, layer: LayerCopy, parked_slot: Slot | None
    ) -> None:
        """`pick_up` is in the frame of `layer`. `parked_slot` is the slot that the vehicle is known to be in."""
        self.vehicle = vehicle
        self.releases: list[str] = []
        self._pick_up = pick_up
        self._predictor = predictor
        self._layer = layer
        self._frame = layer.frame
        self._slot = parked_slot
        self._routed_ns: int | None = None

    def advance_state(self, own_request: Request, now_ns: int, steady_s: float) -> MissionStep:
        """Take one step from `own_request.start`."""
        pose = own_request.start
        assert pose
        if self._layer.frame != self._frame:
            return _build_failure(f"the layer's frame has changed from '{self._frame}' to '{self._layer.frame}'")
        if abs(self._pick_up.position[2] - pose.position[2]) >= FLOOR_TOLERANCE_M:
            return _build_failure(f"pick_up is at z = {self._pick_up.position[2]:g} m, not on the vehicle's floor")
        is_near = math.dist(pose.position[:2], self._pick_up.position[:2]) < ARRIVAL_RADIUS_M
        if is_near and self._predictor.motion.standstill_s >= ARRIVAL_STANDSTILL_S:
            return MissionStep(Progress(Phase.ARRIVED, LEAVING, outcome=Outcome(MissionError.NONE)))
        if self._routed_ns is None:
            self._routed_ns = now_ns
            centre = pose.apply(np.array(self.vehicle.centre_line_points[1]))
            self._slot = self._slot or find_slot_at(self._layer.slots.values(), centre)
        if self._slot and not is_inside_slot(self.vehicle, pose, self._slot.outline):
            self._slot = None
        if progress := self._plan_route(pose, now_ns):
            self._routed_ns = now_ns
            return MissionStep(progress)
        if abs(now_ns - self._routed_ns) >= ROUTE_TIMEOUT_S * NS_PER_S:
            return _build_failure(f"no route has led to pick_up for {ROUTE_TIMEOUT_S:g} s")
        return MissionStep(Progress(Phase.WAITING, LEAVING))

    def _plan_route(self, pose: Pose, now_ns: int) -> Progress | None:
        start, exit_poses, height_m = pose, [], pose.position[2]
        if self._slot:
            outline = self._slot.outline
            nose_in = outline.type is not SlotType.PARALLEL and bool(outline.reach @ pose.rotation[:2, 0] > 0)
            exit_poses = [pose, plan_manoeuvre(self.vehicle, outline, nose_in, pose.yaw).staging]
            x, y = compute_aisle_points(outline.corners[None])[0]
            start = Pose.planar(x, y, pose.yaw, height_m)
        ends = np.array([start.position[:2], self._pick_up.position[:2]])
        route: Route | None = Route(ends)
        if math.dist(*ends) >= DIRECT_RANGE_M:
            tree = self._predictor.ranker.router.compute_routes(self._layer.slots.values(), start, now_ns)
            route = tree.trace_route(ends[1])
        if route is None:
            return None
        poses = [*exit_poses, *route.build_poses(height_m)[:-1], self._pick_up]
        driving_s = float(route.distances_m[-1]) / self._predictor.settings.speed_m_per_s
        if self._slot:
            return Progress(Phase.EXITING, LEAVING, poses, driving_s + EXIT_S)
        return Progress(Phase.DRIVING, LEAVING, poses, driving_s)


def _build_failure(message: str) -> MissionStep:
    return MissionStep(Progress(Phase.WAITING, LEAVING, outcome=Outcome(MissionError.NO_ROUTE, message)))
