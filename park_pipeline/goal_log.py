"""Describes each change of a vehicle's goal in words."""

from collections.abc import Collection

from park_core.enums import SlotState
from park_core.slot import Slot
from park_predict.choice import Choice, NoChoice
from park_predict.mission import Guidance, find_matching_slot


class GoalLog:
    """Compares each guidance with the previous choice."""

    def __init__(self) -> None:
        self._previous: Choice | None = None

    def describe_change(self, guidance: Guidance, slots: Collection[Slot]) -> str:
        """Return what `guidance` does to the goal and why, or "" if nothing. `slots` is the vehicle's own layer."""
        choice, previous = guidance.choice, self._previous
        if choice is None:
            return ""
        if isinstance(choice, NoChoice):
            self._previous = None
            if previous is None:
                return ""
            reasons = filter(None, [_describe_loss(previous, slots), choice.reason])
            return f"goal withdrawn from slot {previous.slot.id}: {'; '.join(reasons)}"
        self._previous = choice
        if guidance.goal is None:
            return ""
        x, y = guidance.goal.position[:2]
        goal = f"slot {choice.slot.id} at ({x:.2f}, {y:.2f})"
        ranking = "the hub has leased it" if choice.reserved else f"it ranks first, at {choice.expected_s:.0f} s"
        if previous is None:
            return f"goal set to {goal}: {ranking}"
        if previous.slot.id != choice.slot.id:
            return f"goal changed from slot {previous.slot.id} to {goal}: {_describe_loss(previous, slots) or ranking}"
        if previous.manoeuvre.nose_in != choice.manoeuvre.nose_in:
            return f"goal moved within {goal}: the manoeuvre has changed"
        return f"goal moved within {goal}: the estimate of the slot has changed"


def _describe_loss(choice: Choice, slots: Collection[Slot]) -> str:
    """Return why the slot of `choice` is no longer vacant, or "". A leased slot has the hub's id, not the layer's."""
    slot = find_matching_slot(choice.slot.outline.centre, slots)
    if slot is None:
        return "" if choice.reserved else f"slot {choice.slot.id} has left the layer"
    return "" if slot.state is SlotState.VACANT else f"slot {choice.slot.id} is now {slot.state.value}"
