"""A vehicle's selection policy: it holds one choice, withdraws it when necessary, and keeps it leased."""

import math
from dataclasses import replace

from park_core.changes import LayerCopy
from park_core.enums import SlotState
from park_core.errors import InputError
from park_core.pose import Pose
from park_core.slot import Observation
from park_predict.choice import Choice, ChoiceError, NoChoice, Request, get_slot_id
from park_predict.mission.choice_cache import ChoiceCache
from park_predict.mission.commitment import confirm_commitment
from park_predict.mission.guidance import Approach, Guidance
from park_predict.mission.leases import LeaseRenewer
from park_predict.mission.leave import LeaveMission
from park_predict.mission.park import ParkMission
from park_predict.mission.parked import ParkedMonitor
from park_predict.mission.progress import Mission, MissionError, Outcome, Phase, Progress
from park_predict.predictor import Predictor

MIN_GOAL_STEP_M = 0.15  # planners restart on every goal, so smaller corrections are not sent
MISSION_INPUT_TIMEOUT_S = 10.0
MAX_FRAME_LENGTH = 255  # in error messages


class SlotSelector:
    """Chooses from the vehicle's own `layer`, unless the hub has granted a `lease`. See `SelectionPolicy`.

    While a mission runs, it makes the choice, and each `Guidance` of `select_slot` has its progress.
    """

    def __init__(self, predictor: Predictor, layer: LayerCopy, lease: LeaseRenewer | None = None) -> None:
        self.choice: Choice | NoChoice = NoChoice("no view has been mapped yet", ChoiceError.NO_CURRENT_VIEW)
        self.lease = lease
        self._predictor = predictor
        self._layer = layer
        self._choice_cache = ChoiceCache(predictor)
        self._own_id = 0  # of the chosen slot in `layer`; a leased choice has the hub's id
        self._inhibition: NoChoice | None = None
        self._sent_goal = Pose.planar()
        self._sent_goal_frame = ""
        self._requested_nose_in: bool | None = None  # by a planner; it overrides `predictor.manoeuvre`
        self._monitor = ParkedMonitor(predictor.vehicle)
        self._sent_parked_id = 0
        self._mission: Mission | None = None
        self._input_lost_s: float | None = None

    @property
    def warnings(self) -> list[str]:
        """Why slots are withheld, or why the choice is not leased."""
        if self._inhibition:
            return [self._inhibition.reason]
        if self.lease and isinstance(self.choice, Choice) and not self.choice.reserved:
            return [f"the choice is unreserved: {self.lease.problem}"]
        return []

    def add_observation(self, observation: Observation, inhibition: NoChoice | None, now_ns: int) -> None:
        """Learn from the vehicle's newest `observation`."""
        self._inhibition = inhibition
        self._predictor.update(observation, received_ns=now_ns)

    def get_frame_pose(self, frame: str, field_name: str) -> Pose:
        """Return the pose of `frame` in the layer's frame, or raise `InputError` about the request's `field_name`."""
        if frame in ("", self._layer.frame):
            return Pose.planar()
        if pose := self._predictor.get_frame_pose(frame):
            return pose
        raise InputError(
            f"the {field_name} must be given in '{self._layer.frame}', not in '{frame[:MAX_FRAME_LENGTH]}'; "
            "the vehicle's frame and the odometry frame are accepted too, once a view has been mapped"
        )

    def start_parking(self, request: Request, slot_id: int, now_ns: int) -> None:
        """Start a `Park` mission for the slot with `slot_id`, or with 0 for the best one for `request`."""
        request = replace(request, vehicle=request.vehicle or self._predictor.vehicle)
        self._set_mission(
            ParkMission(request, slot_id, self._predictor, self._layer, self.lease, self._monitor, now_ns)
        )

    def start_leaving(self, pick_up: Pose) -> None:
        """Start a `Leave` mission to `pick_up`, which is in the layer's frame."""
        self._set_mission(
            LeaveMission(pick_up, self._predictor.vehicle, self._predictor, self._layer, self._monitor.slot)
        )

    def stop_mission(self) -> None:
        """End the mission, if there is one. The selector then makes its own choice again."""
        if self._mission:
            self._set_mission(None)

    def update_guidance(self, has_new_view: bool, now_ns: int, steady_s: float) -> Guidance:
        """Choose again if the chosen slot may no longer be offered, and compute the approach for a new view."""
        guidance = self.select_slot(now_ns, steady_s) if self._is_choice_invalid() else Guidance()
        if has_new_view and guidance.approach is None and isinstance(self.choice, Choice):
            vehicle = self._mission.vehicle if self._mission else None
            approach = Approach(*self._predictor.compute_approach(self.choice, self._own_id, vehicle))
            return replace(guidance, approach=approach)
        return guidance

    def select_slot(self, now_ns: int, steady_s: float) -> Guidance:
        """Choose again. The ranking favours the previous choice, so that it changes only for a clear gain."""
        request = self._inhibition or self._predictor.build_own_request(now_ns, self._own_id)
        if isinstance(request, NoChoice):
            return replace(self.withdraw_choice(request, now_ns), progress=self._wait_for_input(request, steady_s))
        self._input_lost_s = None
        self._update_parked_slot(request)
        progress = None
        hub_request: Request | None
        if self._mission:
            progress, self._own_id, hub_request = self._mission.advance_state(request, now_ns, steady_s)
            progress = replace(progress, releases=tuple(self._mission.releases))
            choice = progress.choice
            if progress.outcome:
                self.stop_mission()
        else:
            hub_request = (
                request if self._requested_nose_in is None else replace(request, nose_in=self._requested_nose_in)
            )
            choice = self._choose_slot(hub_request, now_ns, steady_s)
        if (slot := self._monitor.slot) and not (self._mission and hub_request):
            hub_request = replace(request, committed_centre=slot.outline.centre)
            if not self._mission:
                choice, self._own_id = NoChoice(f"the vehicle is parked in slot {slot.id}", ChoiceError.PARKED), 0
        lease = self._get_usable_lease()
        lease_request = lease.pop_request(hub_request, steady_s) if lease and hub_request else None
        guidance = self._set_choice(choice, now_ns)
        return replace(guidance, lease_request=lease_request, progress=progress, parked_slot_id=self._pop_parked_id())

    def withdraw_choice(self, reason: NoChoice, now_ns: int) -> Guidance:
        """Offer no slot until the next call of `select_slot`. A mission keeps its commitment."""
        self._own_id = 0
        return self._set_choice(reason, now_ns)

    def rank_slots(self, request: Request, holder: str, now_ns: int, steady_s: float) -> list[Choice] | NoChoice:
        """Rank the vehicle's own layer for `request`, without the slot that the vehicle is parked in.

        The held slot stays. A manoeuvre that `request` names applies to the selector's own choice from now on.
        """
        if holder:
            return NoChoice(f"holder is '{holder}', but only a hub leases slots", ChoiceError.INVALID_REQUEST)
        own_request = self._inhibition or self._predictor.build_own_request(now_ns)
        if request.nose_in is not None:
            self._requested_nose_in = request.nose_in
        if isinstance(own_request, NoChoice):
            return own_request
        if self._monitor.slot:
            request = replace(request, exclude={*request.exclude, self._monitor.slot.id})
        if request.committed_centre is None:
            return self._predictor.rank(self._layer.slots.values(), now_ns, request)
        request = replace(
            request, start=request.start or own_request.start, vehicle=request.vehicle or own_request.vehicle
        )
        return confirm_commitment(self._layer.slots.values(), request)

    def _get_usable_lease(self) -> LeaseRenewer | None:
        return self.lease if self.lease and self._layer.frame == self.lease.frame else None

    def _choose_slot(self, request: Request, now_ns: int, steady_s: float) -> Choice | NoChoice:
        """Return the hub's binding answer, or else the best slot of the own layer."""
        if lease := self._get_usable_lease():
            answer, own_id = lease.get_choice(() if self._monitor.slot else self._layer.slots.values(), steady_s)
            if answer:
                self._own_id = own_id
                return answer
        choice = self._choice_cache.choose_slot(self._layer.slots, request, now_ns)
        self._own_id = get_slot_id(choice)
        return choice

    def _update_parked_slot(self, request: Request) -> None:
        assert request.start
        was_parked = self._monitor.slot is not None
        self._monitor.update_slot(self._layer.slots.values(), request.start, self._predictor.motion.standstill_s)
        if was_parked and not self._monitor.slot:
            self._requested_nose_in = None
            if self.lease and not self._mission:
                self.lease.discard_answer()

    def _pop_parked_id(self) -> int | None:
        """Return the id of the slot that `Park` has ended in, or 0 for none, if that has just changed."""
        previous_id, slot = self._sent_parked_id, self._monitor.slot
        self._sent_parked_id = slot.id if slot and self._monitor.is_reported else 0
        return None if self._sent_parked_id == previous_id else self._sent_parked_id

    def _set_mission(self, mission: Mission | None) -> None:
        self._mission, self._input_lost_s = mission, None
        if self.lease and mission:
            self.lease.discard_answer()

    def _wait_for_input(self, reason: NoChoice, steady_s: float) -> Progress | None:
        """Return the mission's progress while no slot may be offered, and end it after a timeout."""
        if self._mission is None:
            return None
        if self._input_lost_s is None:
            self._input_lost_s = steady_s
        progress = Progress(Phase.WAITING, reason, releases=tuple(self._mission.releases))
        if steady_s - self._input_lost_s < MISSION_INPUT_TIMEOUT_S:
            return progress
        self.stop_mission()
        return replace(progress, outcome=Outcome(MissionError.INPUT_TIMEOUT, reason.reason))

    def _is_choice_invalid(self) -> bool:
        if isinstance(self.choice, NoChoice):
            return False
        slot = self._layer.slots.get(self._own_id)
        state = slot.state if slot else SlotState.UNKNOWN
        is_lost = state is SlotState.OCCUPIED if self._mission else state is not SlotState.VACANT
        return self._inhibition is not None or (self._own_id != 0 and is_lost)

    def _set_choice(self, choice: Choice | NoChoice, now_ns: int) -> Guidance:
        previous_id, frame = get_slot_id(self.choice), self._layer.frame
        self.choice = choice
        if isinstance(choice, NoChoice):
            withdrawal = Approach(choice, frame, now_ns) if previous_id else None
            return Guidance(choice, is_goal_withdrawn=bool(previous_id), approach=withdrawal)
        withdrawal = None
        if previous_id not in (0, choice.slot.id):
            reason = NoChoice(f"slot {previous_id} is no longer the choice", ChoiceError.CHOICE_CHANGED)
            withdrawal = Approach(reason, frame, now_ns)
        goal = choice.manoeuvre.goal
        has_moved = (
            frame != self._sent_goal_frame or math.dist(goal.position, self._sent_goal.position) > MIN_GOAL_STEP_M
        )
        if choice.slot.id == previous_id and not has_moved:
            return Guidance(choice)
        self._sent_goal, self._sent_goal_frame = goal, frame
        return Guidance(choice, goal, approach=withdrawal)
