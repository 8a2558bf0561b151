"""The results of one drive, live or replayed, for its report. The size is bounded for any length of drive."""

import math
from collections import defaultdict, deque
from dataclasses import dataclass, field

import numpy as np

from park_core.arrays import Image
from park_core.correction import Correction
from park_core.enums import SlotState
from park_core.free_space import FreeSpaceGrid
from park_core.fusion import MotionGate
from park_core.pose import Pose
from park_core.settings import Settings
from park_core.slot import Observation, Sighting, Slot
from park_io.images import encode_jpeg
from park_perception.localisation import MAX_PENDING_OBSERVATIONS, Calibration
from park_pipeline.mission_log import MissionLog
from park_predict.choice import Choice, NoChoice
from park_predict.mission import Outcome, Progress
from park_predict.predictor import Forecast

MAX_VIEWS = 600
MAX_PATH_POINTS = 20_000
MAX_SIGHTINGS_PER_SLOT = 40
MAX_VIEWS_AWAITING_IMAGE = 4
STATIONARY_VIEW_PERIOD_NS = 2_000_000_000
MIN_ODOMETRY_OFFSET_M = 0.1
JPEG_QUALITY = 75


class DecimatingBuffer[Item]:
    """Keeps at most `limit` items, evenly spaced over all that were added."""

    def __init__(self, limit: int) -> None:
        self.items: list[Item] = []
        self._limit = limit
        self._added_count = 0
        self._stride = 1

    def add_item(self, item: Item) -> bool:
        """Add `item` if it falls on the current stride, and return whether it did."""
        is_kept = self._added_count % self._stride == 0
        self._added_count += 1
        if is_kept:
            self.items.append(item)
            if len(self.items) > self._limit:
                self.items = self.items[::2]
                self._stride *= 2
        return is_kept


@dataclass(eq=False)
class KeptView:
    """A fused observation, its bird's-eye image if that is known, and the `Park` goal's progress if there is one."""

    observation: Observation
    jpeg: bytes = b""
    progress: Progress | None = None


@dataclass
class DriveRecord:
    """The final layer, forecast and choice of a drive, and a sample of its path, views and sightings."""

    name: str
    settings: Settings
    slots: list[Slot] = field(default_factory=list)
    forecast: Forecast = field(default_factory=lambda: Forecast((), {}))
    choice: Choice | NoChoice = field(default_factory=lambda: NoChoice("none was requested"))
    # The stamp and the slot id of each change of the choice.
    chosen: deque[tuple[int, int]] = field(default_factory=lambda: deque(maxlen=MAX_VIEWS))
    warnings: list[str] = field(default_factory=list)
    views: int = 0  # the number of fused observations
    frame: str = ""
    path: DecimatingBuffer[Pose] = field(default_factory=lambda: DecimatingBuffer(MAX_PATH_POINTS))
    kept: DecimatingBuffer[KeptView] = field(default_factory=lambda: DecimatingBuffer(MAX_VIEWS))
    # By slot id: the stamp, the range in metres, and the sighting.
    evidence: dict[int, DecimatingBuffer[tuple[int, float, Sighting]]] = field(
        default_factory=lambda: defaultdict(lambda: DecimatingBuffer(MAX_SIGHTINGS_PER_SLOT))
    )
    # By slot id: the stamp and the new state, whenever its sightings change between vacant and occupied.
    state_changes: dict[int, deque[tuple[int, SlotState]]] = field(
        default_factory=lambda: defaultdict(lambda: deque(maxlen=MAX_SIGHTINGS_PER_SLOT))
    )
    # One entry per point of `path`: the pose in the odometry frame, if there is one.
    odometry_path: DecimatingBuffer[Pose | None] = field(default_factory=lambda: DecimatingBuffer(MAX_PATH_POINTS))
    closure_stamps_ns: deque[int] = field(default_factory=lambda: deque(maxlen=MAX_VIEWS))
    calibration: Calibration | None = None
    free_space: list[FreeSpaceGrid] = field(default_factory=list)  # tiles
    latest_observation: Observation | None = None
    # Of a `Park` goal: its latest progress, the stamp and the description of each change, and how it has ended.
    progress: Progress | None = None
    mission_events: deque[tuple[int, str]] = field(default_factory=lambda: deque(maxlen=MAX_VIEWS))
    outcome: Outcome | None = None
    _mission_log: MissionLog = field(default_factory=MissionLog)
    _path_stamps_ns: DecimatingBuffer[int] = field(default_factory=lambda: DecimatingBuffer(MAX_PATH_POINTS))
    _pending_images: dict[int, Image] = field(default_factory=dict)  # by stamp
    _motion_gate: MotionGate = field(default_factory=MotionGate)
    _sampled_ns: int = 0

    def add_observation(self, observation: Observation) -> None:
        """Record a fused `observation`. Those of a stationary vehicle are sampled every two seconds."""
        self.views += 1
        self.latest_observation = observation
        self.frame = observation.frame
        stamp_ns, pose = observation.stamp_ns, observation.viewpoint
        for sighting in observation.sightings:
            changes = self.state_changes[sighting.slot_id]
            if sighting.state is not SlotState.UNKNOWN and (not changes or changes[-1][1] is not sighting.state):
                changes.append((stamp_ns, sighting.state))
        has_moved = self._motion_gate.accept_viewpoint(pose)
        if not has_moved and abs(stamp_ns - self._sampled_ns) < STATIONARY_VIEW_PERIOD_NS:
            return
        self._sampled_ns = stamp_ns
        self.path.add_item(pose)
        self.odometry_path.add_item(observation.odom_viewpoint)
        self._path_stamps_ns.add_item(stamp_ns)
        for sighting in observation.sightings:
            range_m = float(np.linalg.norm(sighting.outline.corners[:2].mean(axis=0) - pose.position))
            self.evidence[sighting.slot_id].add_item((stamp_ns, range_m, sighting))
        if self.kept.add_item(KeptView(observation, progress=self.progress)):
            self._attach_images()

    def add_choice(self, stamp_ns: int, choice: Choice | NoChoice) -> None:
        """Record the current `choice`."""
        self.choice = choice
        if isinstance(choice, Choice) and (not self.chosen or self.chosen[-1][1] != choice.slot.id):
            self.chosen.append((stamp_ns, choice.slot.id))

    def add_progress(self, stamp_ns: int, progress: Progress) -> list[str]:
        """Record the `progress` of a `Park` goal, and return a line for each change in it."""
        self.progress = progress
        lines = self._mission_log.describe_changes(progress)
        self.mission_events.extend((stamp_ns, line) for line in lines)
        return lines

    def add_image(self, stamp_ns: int, image: Image) -> None:
        """Record the bird's-eye `image` (height, width, 3) of a view, before its observation or soon after."""
        self._pending_images[stamp_ns] = image
        self._attach_images()
        if len(self._pending_images) > MAX_PENDING_OBSERVATIONS:
            del self._pending_images[next(iter(self._pending_images))]

    def apply_correction(self, correction: Correction) -> None:
        """Move the recorded path and views as the localiser's `correction` moves the slots."""
        if not correction.transforms:
            return
        if correction.is_loop_closure:
            self.closure_stamps_ns.append(self._sampled_ns)
        for index, stamp_ns in enumerate(self._path_stamps_ns.items):
            if transform := correction.find_transform(stamp_ns):
                self.path.items[index] = transform @ self.path.items[index]
        for view in self.kept.items:
            if transform := correction.find_transform(view.observation.stamp_ns):
                view.observation = view.observation.transformed(transform, self.frame)

    def list_closure_poses(self) -> list[Pose]:
        """Return the corrected pose at which each loop was closed."""
        stamps_ns = np.array(self._path_stamps_ns.items)
        return [self.path.items[np.abs(stamps_ns - stamp_ns).argmin()] for stamp_ns in self.closure_stamps_ns]

    def align_odometry_path(self) -> list[Pose]:
        """Return the uncorrected odometry, moved so that it starts where `path` does. Empty if the two coincide."""
        pairs = [pair for pair in zip(self.path.items, self.odometry_path.items, strict=True) if pair[1]]
        if not pairs or not (first_odometry := pairs[0][1]):
            return []
        transform = pairs[0][0] @ first_odometry.inverse()
        aligned = [transform @ odometry for _, odometry in pairs if odometry]
        offsets_m = [math.dist(pose.position, other.position) for (pose, _), other in zip(pairs, aligned, strict=True)]
        return aligned if max(offsets_m) > MIN_ODOMETRY_OFFSET_M else []

    def _attach_images(self) -> None:
        for view in self.kept.items[-MAX_VIEWS_AWAITING_IMAGE:]:
            if not view.jpeg and view.observation.stamp_ns in self._pending_images:
                view.jpeg = encode_jpeg(self._pending_images.pop(view.observation.stamp_ns), JPEG_QUALITY)
