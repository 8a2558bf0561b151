"""A vehicle's commitment to one slot, and a hub's confirmation of it."""

import math
from collections.abc import Collection
from dataclasses import replace

from park_core.arrays import NS_PER_S
from park_core.changes import LayerCopy
from park_core.enums import SlotState
from park_core.pose import Pose
from park_core.settings import Vehicle
from park_core.slot import Slot
from park_predict.choice import Choice, ChoiceError, NoChoice, Request
from park_predict.manoeuvre import is_inside_slot, plan_manoeuvre
from park_predict.mission.leases import LeaseRenewer, find_matching_slot

ENTRY_RADIUS_M = 5.0  # around the staging pose
EXIT_RADIUS_M = 15.0  # a vehicle that gets this far from the staging pose is driving again
MAX_VACANCY_AGE_S = 30.0  # at the start of the manoeuvre
CONFIRMATION_TIMEOUT_S = 15.0


class Commitment:
    """Holds the slot and the manoeuvre of `choice`, also while the slot's state is unknown."""

    def __init__(self, choice: Choice, own_id: int, frame: str, vehicle: Vehicle) -> None:
        """`own_id` is the slot's id in the own layer, or 0 if only the hub knows it. `frame` is the layer's."""
        self.choice = choice
        self.own_id = own_id
        self.is_entering = False
        self._frame = frame
        self._vehicle = vehicle
        self._arrival_ns: int | None = None  # when the vehicle came within ENTRY_RADIUS_M

    def follow_layer(self, layer: LayerCopy) -> str:
        """Adopt the layer's outline and state of the slot. Return why the commitment must be released, or ""."""
        slot_id = self.choice.slot.id
        if layer.frame != self._frame:
            return f"the layer's frame has changed from '{self._frame}' to '{layer.frame}'"
        slot = layer.slots.get(self.own_id) or find_matching_slot(self.choice.slot.outline.centre, layer.slots.values())
        if slot is None:
            is_removed = self.own_id and layer.is_current and not self.is_entering and not self.choice.reserved
            return f"slot {slot_id} has been removed from the layer" if is_removed else ""
        self.own_id = slot.id
        self.choice = replace(self.choice, slot=replace(slot, id=slot_id))
        self.set_heading(self.choice.manoeuvre.goal.yaw)
        return f"slot {slot_id} is occupied" if slot.state is SlotState.OCCUPIED else ""

    def follow_lease(self, lease: LeaseRenewer, steady_s: float) -> str:
        """Adopt the hub's latest answer. Return why the commitment must be released, or ""."""
        answer, _ = lease.get_choice((), steady_s)
        if isinstance(answer, Choice):
            self.choice = replace(self.choice, reserved=True)
            return ""
        is_refused = answer is not None and answer.code is not ChoiceError.NO_MATCHING_SLOT
        if is_refused or self.choice.reserved:
            return f"the lease of slot {self.choice.slot.id} is lost: {answer.reason if answer else lease.problem}"
        return ""

    def follow_vehicle(self, pose: Pose, seen_age_s: float, now_ns: int) -> str:
        """Update `is_entering`. Return why the commitment must be released, or "".

        `seen_age_s` is the time since the vehicle itself saw the slot's state, or NaN. No manoeuvre starts on an
        old sighting, or on the hub's word alone.
        """
        range_m = math.dist(pose.position, self.choice.manoeuvre.staging.position)
        if range_m > EXIT_RADIUS_M:
            self.is_entering, self._arrival_ns = False, None
        has_arrived = range_m < ENTRY_RADIUS_M or is_inside_slot(self._vehicle, pose, self.choice.slot.outline)
        if self.is_entering or not has_arrived:
            return ""
        self.is_entering = seen_age_s <= MAX_VACANCY_AGE_S
        self._arrival_ns = self._arrival_ns or now_ns
        if self.is_entering or abs(now_ns - self._arrival_ns) < CONFIRMATION_TIMEOUT_S * NS_PER_S:
            return ""
        return f"slot {self.choice.slot.id} was not seen vacant within {CONFIRMATION_TIMEOUT_S:g} s of arrival"

    def set_heading(self, approach_yaw: float) -> None:
        """Plan the manoeuvre again. In a parallel slot, the vehicle will face along `approach_yaw`."""
        slot, nose_in = self.choice.slot, self.choice.manoeuvre.nose_in
        manoeuvre = plan_manoeuvre(self._vehicle, slot.outline, nose_in, approach_yaw, slot.clearance)
        self.choice = replace(self.choice, manoeuvre=manoeuvre)


def confirm_commitment(slots: Collection[Slot], request: Request) -> list[Choice] | NoChoice:
    """Return the one of `slots` at `request.committed_centre`, unless it is excluded or has another occupant.

    `request` must have a start and a vehicle. The times of the returned choice are 0.
    """
    assert request.committed_centre is not None
    assert request.start
    assert request.vehicle
    slot = find_matching_slot(request.committed_centre, slots)
    if slot is None:
        return NoChoice("no slot is at committed_slot", ChoiceError.NO_MATCHING_SLOT)
    if slot.id in request.exclude:
        return NoChoice("the committed slot is excluded, or leased to another vehicle", ChoiceError.ALL_EXCLUDED)
    # Lot cameras report the requesting vehicle as the occupant of the slot that it is entering.
    if slot.state is SlotState.OCCUPIED and not is_inside_slot(request.vehicle, request.start, slot.outline):
        return NoChoice("the committed slot is occupied", ChoiceError.NO_VACANT_SLOT)
    manoeuvre = plan_manoeuvre(request.vehicle, slot.outline, bool(request.nose_in), request.start.yaw, slot.clearance)
    return [Choice(slot, manoeuvre, arrival_s=0.0, probability_free=1.0, expected_s=0.0)]
