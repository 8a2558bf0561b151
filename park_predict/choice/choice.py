"""The request for a slot, and its two possible results."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum

from park_core.arrays import Floats
from park_core.enums import SlotTag, SlotType
from park_core.pose import Pose
from park_core.settings import Vehicle
from park_core.slot import Slot
from park_predict.manoeuvre import Manoeuvre


class ChoiceError(IntEnum):
    """Why no slot is offered. The values are the error codes of `SlotChoice.msg`, which describes them."""

    UNSPECIFIED = 1
    INVALID_REQUEST = 2
    NO_CURRENT_VIEW = 3
    NO_LAYER = 4
    NO_OBSTACLE_GRID = 5
    NO_VACANT_SLOT = 6
    ALL_EXCLUDED = 7
    NO_FITTING_SLOT = 8
    NO_MATCHING_SLOT = 9
    NO_ROUTE = 10
    CHOICE_CHANGED = 11
    INTERNAL_ERROR = 12
    INACTIVE = 13
    PARKED = 14
    TOO_FAST = 15


@dataclass(frozen=True, eq=False)
class Request:
    """The constraints and preferences for a ranking. `vehicle` and `nose_in` default to the settings."""

    start: Pose | None = None  # None: the vehicle's current pose
    destination: Floats | None = None  # (3,) in metres: the point that the passengers walk to
    vehicle: Vehicle | None = None
    nose_in: bool | None = None
    types: Collection[SlotType] = ()  # empty: all types
    tags: Collection[SlotTag] = ()  # slots with these tags are offered too
    only_tagged: bool = False
    exclude: Collection[int] = ()  # slot ids
    costs_s: Mapping[int, float] = field(default_factory=dict)  # the planner's own driving times, by slot id
    held_id: int = 0  # the previous choice, which only a clearly better slot replaces
    count: int = 1  # the maximum length of the ranking
    speed_m_per_s: float = 0.0  # at `start`, negative in reverse
    may_overshoot: bool = False  # also offer slots that the vehicle passes before it can stop
    committed_centre: Floats | None = None  # (3,) in metres: offer only the slot at this point, unless it is occupied


@dataclass(frozen=True, eq=False)
class Choice:
    """A vacant slot, with the manoeuvre into it and the terms of its ranking cost."""

    slot: Slot
    manoeuvre: Manoeuvre
    arrival_s: float
    probability_free: float  # on arrival
    expected_s: float  # the ranking cost: `arrival_s`, the expected cost of a wasted trip, and the walking time
    tags: tuple[SlotTag, ...] = ()
    reserved: bool = False  # leased from the site's hub

    def transformed(self, pose: Pose) -> "Choice":
        """Return this choice in the parent frame of `pose`."""
        manoeuvre = replace(self.manoeuvre, goal=pose @ self.manoeuvre.goal, staging=pose @ self.manoeuvre.staging)
        return replace(self, slot=replace(self.slot, outline=self.slot.outline.transformed(pose)), manoeuvre=manoeuvre)


@dataclass(frozen=True)
class NoChoice:
    """The result when no slot can be offered: a `reason` for people, and a `code` for programs."""

    reason: str
    code: ChoiceError = field(default=ChoiceError.UNSPECIFIED, compare=False)


def get_slot_id(choice: Choice | NoChoice) -> int:
    """Return the id of the chosen slot, or 0 if there is none."""
    return choice.slot.id if isinstance(choice, Choice) else 0
