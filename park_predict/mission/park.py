"""The state machine of the action `Park`: search, commit to a slot, drive to it, enter it, and report."""

import math
from dataclasses import replace

import numpy as np

from park_core.arrays import NS_PER_S
from park_core.changes import LayerCopy
from park_core.enums import SlotState, SlotType
from park_core.pose import Pose
from park_core.slot import FLOOR_TOLERANCE_M, Slot
from park_predict.choice import Choice, ChoiceError, NoChoice, Request
from park_predict.manoeuvre import plan_manoeuvre
from park_predict.mission.commitment import EXIT_RADIUS_M, Commitment
from park_predict.mission.leases import LeaseRenewer
from park_predict.mission.parked import CENTRED_RADIUS_M, ParkedMonitor, build_parked_report
from park_predict.mission.progress import MissionError, MissionStep, Outcome, Phase, Progress
from park_predict.mission.search import SearchPlanner
from park_predict.predictor import Predictor
from park_predict.routing import DIRECT_RANGE_M, Route, compute_aisle_points

MANOEUVRE_S = 20.0  # from the staging pose to the goal
MANOEUVRING_SPEED_M_PER_S = 0.4
EXHAUSTION_TIMEOUT_S = 10.0  # at a standstill with nothing left to inspect; a moving vehicle may still find more
AWAITING_HUB = NoChoice("the hub is being asked", ChoiceError.CHOICE_CHANGED)


class ParkMission:
    """One goal of `Park`. See `Mission`."""

    def __init__(
        self,
        request: Request,
        slot_id: int,
        predictor: Predictor,
        layer: LayerCopy,
        lease: LeaseRenewer | None,
        monitor: ParkedMonitor,
        now_ns: int,
    ) -> None:
        """Park in the slot of `layer` with `slot_id`, or with 0 in the best one for `request`, which has a vehicle."""
        assert request.vehicle
        self.vehicle = request.vehicle
        self.releases: list[str] = []
        self._request = replace(request, exclude=set(request.exclude), may_overshoot=True, count=1)
        self._slot_id = slot_id
        self._predictor = predictor
        self._layer = layer
        self._site_lease = lease
        self._monitor = monitor
        self._search = SearchPlanner(predictor, now_ns)
        self._commitment: Commitment | None = None
        self._last_prospect_ns: int | None = None
        self._unconfirmed_ids: set[int] = set()

    def advance_state(self, own_request: Request, now_ns: int, steady_s: float) -> MissionStep:
        """Take one step. `own_request` is the configured request, with the vehicle's current pose and speed."""
        request, pose = self._complete_request(own_request), own_request.start
        assert pose
        self._search.add_position(pose.position)
        if parked_slot := self._find_parked_slot(pose):
            return self._report_parked(parked_slot, pose)
        if reason := self._check_commitment(pose, now_ns, steady_s):
            self._release_commitment(reason)
            if self._slot_id:
                return _build_failure(MissionError.SLOT_UNAVAILABLE, reason)
            request = self._complete_request(own_request)
        if self._commitment is None and (step := self._find_slot(request, now_ns, steady_s)):
            return step
        return self._guide_to_slot(request, now_ns)

    @property
    def _lease(self) -> LeaseRenewer | None:
        """The hub leases only while the layer is in the site's frame."""
        return self._site_lease if self._site_lease and self._site_lease.frame == self._layer.frame else None

    def _complete_request(self, own_request: Request) -> Request:
        """Return the goal's request from the current pose, with the configured values for its omitted fields."""
        request = self._request
        return replace(
            request,
            start=own_request.start,
            speed_m_per_s=own_request.speed_m_per_s,
            destination=own_request.destination if request.destination is None else request.destination,
            nose_in=own_request.nose_in if request.nose_in is None else request.nose_in,
            tags=request.tags or own_request.tags,
            exclude={*request.exclude, *self._unconfirmed_ids},
        )

    def _find_parked_slot(self, pose: Pose) -> Slot | None:
        """Return the slot that the vehicle is parked in, if the goal accepts it."""
        if self._commitment and self._commitment.is_entering and not self._monitor.slot:
            hidden_slot = replace(self._commitment.choice.slot, id=self._commitment.own_id)  # the layer may drop it
            self._monitor.update_slot([hidden_slot], pose, self._predictor.motion.standstill_s)
        slot = self._monitor.slot
        if slot is None or self._slot_id not in (0, slot.id) or slot.id in self._request.exclude:
            return None
        # A vehicle that has stopped short of an occupant is not parked.
        has_occupant = (
            self._layer.slots.get(slot.id, slot).state is SlotState.OCCUPIED and not self._monitor.is_reported
        )
        centre = pose.apply(np.array(self.vehicle.centre_line_points[1]))
        return None if has_occupant and math.dist(centre[:2], slot.outline.centre[:2]) > CENTRED_RADIUS_M else slot

    def _check_commitment(self, pose: Pose, now_ns: int, steady_s: float) -> str:
        commitment = self._commitment
        if commitment is None:
            return ""
        if reason := commitment.follow_layer(self._layer):
            return reason
        if self._lease and (reason := commitment.follow_lease(self._lease, steady_s)):
            return reason
        seen_age_s = float(self._predictor.availability.get_ages_s([commitment.own_id], now_ns)[0])
        if reason := commitment.follow_vehicle(pose, seen_age_s, now_ns):
            self._unconfirmed_ids.add(commitment.own_id)
        return reason

    def _release_commitment(self, reason: str) -> None:
        self.releases.append(reason)
        self._commitment = None
        if self._lease:
            self._lease.discard_answer()

    def _find_slot(self, request: Request, now_ns: int, steady_s: float) -> MissionStep | None:
        """Commit to a slot and return None, or return the step to take without one."""
        if self._slot_id:
            return self._find_requested_slot(request, now_ns)
        choice, own_id = None, 0
        if lease := self._lease:
            choice, own_id = lease.get_choice(self._layer.slots.values(), steady_s, request.exclude)
            if choice is None and lease.is_awaiting_answer(steady_s):
                return MissionStep(Progress(Phase.WAITING, AWAITING_HUB), hub_request=request)
        if choice is None:
            ranking = self._predictor.rank(self._layer.slots.values(), now_ns, request)
            choice, own_id = (ranking, 0) if isinstance(ranking, NoChoice) else (ranking[0], ranking[0].slot.id)
        if isinstance(choice, NoChoice):
            return self._search_slot(choice, request, now_ns)
        self._commit_to_slot(choice, own_id)
        return None

    def _find_requested_slot(self, request: Request, now_ns: int) -> MissionStep | None:
        """Commit to the slot with the goal's id once it is seen vacant, and lead to it until then."""
        slots, slot = self._layer.slots.values(), self._layer.slots.get(self._slot_id)
        if slot is None or slot.state is SlotState.OCCUPIED:
            problem = "is occupied" if slot else "is not in the layer"
            return _build_failure(MissionError.SLOT_UNAVAILABLE, f"slot {self._slot_id} {problem}")
        assumed = [replace(slot, state=SlotState.VACANT) if other is slot else other for other in slots]
        only_this = replace(request, exclude={*request.exclude, *(self._layer.slots.keys() - {slot.id})})
        ranking = self._predictor.rank(assumed, now_ns, only_this)
        if isinstance(ranking, NoChoice):
            return _build_failure(MissionError.SLOT_UNAVAILABLE, f"slot {slot.id} is refused: {ranking.reason}")
        if slot.state is SlotState.VACANT:
            self._commit_to_slot(ranking[0], slot.id)
            return None
        unknown = NoChoice(f"the state of slot {slot.id} is unknown", ChoiceError.NO_VACANT_SLOT)
        assert request.start
        route = self._trace_route(slot, request.start, now_ns)
        is_pending = route is None or route.distances_m[-1] > DIRECT_RANGE_M
        if self._is_exhausted(is_pending, now_ns):
            return _build_failure(MissionError.SLOT_UNAVAILABLE, f"slot {slot.id} cannot be seen to be vacant")
        poses = route.build_poses(request.start.position[2]) if route else []
        return MissionStep(Progress(Phase.SEARCHING, unknown, poses, ranking[0].arrival_s + MANOEUVRE_S))

    def _commit_to_slot(self, choice: Choice, own_id: int) -> None:
        self._commitment = Commitment(choice, own_id, self._layer.frame, self.vehicle)
        if self._lease and choice.reserved:
            self._lease.expedite_request()
        elif self._lease:
            self._lease.discard_answer()

    def _search_slot(self, refusal: NoChoice, request: Request, now_ns: int) -> MissionStep:
        assert request.start
        plan = self._search.plan_search(self._layer.slots.values(), request, now_ns)
        if self._is_exhausted(plan is not None, now_ns):
            message = f"nothing is left to inspect on this floor, and {refusal.reason}"
            return _build_failure(MissionError.SITE_EXHAUSTED, message)
        poses = plan.route.build_poses(request.start.position[2]) if plan else []
        remaining_s = plan.expected_s + MANOEUVRE_S if plan else math.inf
        return MissionStep(Progress(Phase.SEARCHING, refusal, poses, remaining_s), hub_request=request)

    def _is_exhausted(self, has_prospect: bool, now_ns: int) -> bool:
        if has_prospect or self._last_prospect_ns is None:
            self._last_prospect_ns = now_ns
        idle_s = abs(now_ns - self._last_prospect_ns) / NS_PER_S
        return min(idle_s, self._predictor.motion.standstill_s) >= EXHAUSTION_TIMEOUT_S

    def _guide_to_slot(self, request: Request, now_ns: int) -> MissionStep:
        commitment, pose = self._commitment, request.start
        assert commitment
        assert pose
        self._last_prospect_ns = None
        if commitment.is_entering:
            phase, poses, arrival_s = Phase.ENTERING, [pose, commitment.choice.manoeuvre.goal], 0.0
            remaining_s = min(MANOEUVRE_S, math.dist(pose.position, poses[1].position) / MANOEUVRING_SPEED_M_PER_S)
        else:
            phase, poses, arrival_s = Phase.DRIVING, [], commitment.choice.arrival_s
            if route := self._trace_route(commitment.choice.slot, pose, now_ns):
                if route.distances_m[-1] > EXIT_RADIUS_M:
                    commitment.set_heading(float(route.yaws[-4]))  # the last points bend toward the slot
                poses = [*route.build_poses(pose.position[2]), commitment.choice.manoeuvre.staging]
                arrival_s = float(route.distances_m[-1]) / self._predictor.settings.speed_m_per_s
            remaining_s = arrival_s + MANOEUVRE_S
        choice = replace(commitment.choice, arrival_s=arrival_s)
        hub_request = replace(request, committed_centre=choice.slot.outline.centre)
        return MissionStep(Progress(phase, choice, poses, remaining_s), commitment.own_id, hub_request)

    def _trace_route(self, slot: Slot, pose: Pose, now_ns: int) -> Route | None:
        """Return the route to the aisle in front of `slot`. There is none to another floor."""
        if abs(slot.outline.centre[2] - pose.position[2]) >= FLOOR_TOLERANCE_M:
            return None
        point = compute_aisle_points(slot.outline.corners[None])[0]
        if math.dist(point, pose.position[:2]) < DIRECT_RANGE_M:
            return Route(np.array([pose.position[:2], point]))
        return self._predictor.ranker.router.compute_routes(self._layer.slots.values(), pose, now_ns).trace_route(point)

    def _report_parked(self, slot: Slot, pose: Pose) -> MissionStep:
        """Measure against the manoeuvre that the vehicle has made, on the outline that `approach` tracks."""
        own_id, commitment = slot.id, self._commitment
        self._monitor.is_reported = True
        if commitment and commitment.own_id == own_id:
            slot = commitment.choice.slot
        nose_in = slot.outline.type is not SlotType.PARALLEL and bool(slot.outline.reach @ pose.rotation[:2, 0] > 0)
        manoeuvre = plan_manoeuvre(self.vehicle, slot.outline, nose_in, pose.yaw, slot.clearance)
        choice = Choice(slot, manoeuvre, arrival_s=0.0, probability_free=0.0, expected_s=0.0)
        tracked, _, _ = self._predictor.compute_approach(choice, own_id, self.vehicle)
        view = self._predictor.latest_observation
        assert view
        report = build_parked_report(self.vehicle, view.odom_viewpoint or view.viewpoint, tracked)
        return MissionStep(Progress(Phase.PARKED, choice, outcome=Outcome(MissionError.NONE, report=report)), own_id)


def _build_failure(error: MissionError, message: str) -> MissionStep:
    return MissionStep(Progress(Phase.WAITING, NoChoice(message), outcome=Outcome(error, message)))
