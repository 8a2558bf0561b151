"""The feedback and the result of a mission: one goal of the action `Park` or `Leave`."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, Protocol

from park_core.pose import Pose
from park_core.settings import Vehicle
from park_predict.choice import Choice, NoChoice, Request
from park_predict.mission.parked import ParkedReport


class Phase(IntEnum):
    """The values of `phase` in both actions' feedback, which describes them."""

    WAITING = 0
    SEARCHING = 1
    DRIVING = 2
    ENTERING = 3
    PARKED = 4
    EXITING = 5
    ARRIVED = 6


class MissionError(IntEnum):
    """The values of `error_code` in `Park.action`, which describes them."""

    NONE = 0
    INVALID_GOAL = 1
    CANCELLED = 2
    PREEMPTED = 3
    INPUT_TIMEOUT = 4
    SLOT_UNAVAILABLE = 5
    SITE_EXHAUSTED = 6
    NO_ROUTE = 7
    INTERNAL_ERROR = 8


@dataclass(frozen=True)
class Outcome:
    """How a mission has ended. Only a successful `Park` has a `report`."""

    error: MissionError
    message: str = ""
    report: ParkedReport | None = None


@dataclass(frozen=True, eq=False)
class Progress:
    """The state of a mission after one step, in the layer's frame. The last step has an `outcome`."""

    phase: Phase
    choice: Choice | NoChoice
    route: Sequence[Pose] = ()
    remaining_s: float = 0.0
    releases: Sequence[str] = ()  # the reason for each commitment that was released
    outcome: Outcome | None = None


class MissionStep(NamedTuple):
    """A mission's progress, and what it needs from the selector."""

    progress: Progress
    own_id: int = 0  # of the committed slot in the vehicle's own layer
    hub_request: Request | None = None  # to be sent whenever a renewal is due


class Mission(Protocol):
    """A state machine that replaces the selector's own choice while it runs."""

    vehicle: Vehicle
    releases: list[str]

    def advance_state(self, own_request: Request, now_ns: int, steady_s: float) -> MissionStep:
        """Take one step. `own_request` is the configured request, with the vehicle's current pose and speed."""
