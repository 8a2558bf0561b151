"""The output of a selection policy, and the interface that all policies share."""

import math
from dataclasses import dataclass
from typing import Protocol

from park_core.pose import Pose
from park_core.slot import Observation
from park_predict.choice import Choice, NoChoice, Request
from park_predict.mission.progress import Progress

MAX_DOCK_STEP_M = 1.0  # under half a slot's width


@dataclass(frozen=True, eq=False)
class Approach:
    """The chosen slot in the odometry frame as of one view, or the reason why it has been withdrawn."""

    choice: Choice | NoChoice
    frame: str
    stamp_ns: int


@dataclass(frozen=True, eq=False)
class Guidance:
    """What to send after one step of a policy. A field is None if there is nothing new to send."""

    choice: Choice | NoChoice | None = None  # in the layer's frame
    goal: Pose | None = None  # in the layer's frame; set when the slot changes or moves
    is_goal_withdrawn: bool = False  # the previous goal is invalid, and no other replaces it
    approach: Approach | None = None
    lease_request: Request | None = None  # for the site's hub
    progress: Progress | None = None  # of the active mission
    parked_slot_id: int | None = None  # in the own layer: set when `Park` succeeds, and 0 when the vehicle has left


class SelectionPolicy(Protocol):
    """Decides which slots of a layer are offered. `now_ns` is ROS time, and `steady_s` a monotonic clock."""

    def add_observation(self, observation: Observation, inhibition: NoChoice | None, now_ns: int) -> None:
        """Learn from a fused `observation`. With an `inhibition`, offer no slot until the next observation."""

    def update_guidance(self, has_new_view: bool, now_ns: int, steady_s: float) -> Guidance:
        """React at once to a change of the layer, or to a new view."""

    def select_slot(self, now_ns: int, steady_s: float) -> Guidance:
        """Choose again. It is called once per choice period."""

    def rank_slots(self, request: Request, holder: str, now_ns: int, steady_s: float) -> list[Choice] | NoChoice:
        """Answer a planner's `request`, best slot first. A `holder` asks for a lease under that name."""


class DockPoseGate:
    """Limits the stream of dock poses to one slot.

    Nav2's docking server ignores which dock a pose belongs to, and retries after a timeout. It would therefore
    steer toward any other slot whose poses it receives, even after a pause.
    """

    def __init__(self) -> None:
        self._last_approach: Approach | None = None
        self._is_interrupted = False
        self._requested_id = 0

    def follow_slot(self, slot_id: int) -> None:
        """Start a new stream, for the slot with `slot_id`. With 0, for whichever slot is approached next."""
        self._last_approach = None
        self._requested_id = slot_id

    def filter_approach(self, approach: Approach) -> Pose | None:
        """Return the dock pose of `approach` in its frame, or None unless it is of the slot being followed."""
        choice = approach.choice
        if isinstance(choice, NoChoice) or not self._is_followed_slot(choice, approach.frame):
            self._is_interrupted = True
            return None
        self._last_approach, self._is_interrupted = approach, False
        return choice.manoeuvre.dock

    def _is_followed_slot(self, choice: Choice, frame: str) -> bool:
        """Ids count only within an unbroken stream: a lease, or a restart of the mapper, changes them."""
        last = self._last_approach
        if last is None or isinstance(last.choice, NoChoice):
            return self._requested_id in (0, choice.slot.id)
        if not self._is_interrupted and choice.slot.id == last.choice.slot.id:
            return True
        step_m = math.dist(choice.slot.outline.centre, last.choice.slot.outline.centre)
        return frame == last.frame and step_m < MAX_DOCK_STEP_M
