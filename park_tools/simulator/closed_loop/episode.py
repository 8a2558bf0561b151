"""The true state of one closed-loop run: the car, its odometry, the other cars, and the score."""

import math
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import Generator

from park_core.arrays import NS_PER_S, Floats
from park_core.enums import SlotType
from park_core.geometry import compute_inside_margin
from park_core.planar import PlanarPose, to_points
from park_core.pose import Pose
from park_core.settings import Settings
from park_core.slot import Observation, Outline
from park_predict.choice import Choice, NoChoice
from park_predict.manoeuvre import is_inside_slot, plan_manoeuvre
from park_predict.mission import MissionError, Phase, Progress
from park_tools.simulator.closed_loop.driver import STEP_S, STOP, Driver
from park_tools.simulator.closed_loop.paths import Segment, follow_arcs
from park_tools.simulator.closed_loop.world import PlanarWorld

START_NS = 1_700_000_000 * NS_PER_S
STEPS_PER_VIEW = 2
TIMEOUT_S = 300.0
ODOMETRY_NOISE_PER_ROOT_M = (0.01, 0.001)  # in metres and radians
MIN_TURNOVER_RANGE_M = 9.0
TAKEOVER_DELAY_S = 0.6  # from the first commitment

# The distributions of `Scenario.sample_random`.
VACANT_COUNT = 3
TAKEOVER_PROBABILITY = 0.5
MAX_LATENCY_STEPS = 3
MAX_SCALE_ERROR = 0.02
MAX_YAW_DRIFT_DEG_PER_M = 0.1


@dataclass(frozen=True)
class Scenario:
    """A garage of two aisles, and the faults of the car's sensors."""

    slot_type: SlotType
    aisle_length_m: float
    vacant_indices: Collection[int]  # into the slots of the `PlanarWorld`. Empty: `VACANT_COUNT` random ones
    has_takeover: bool  # another car takes the first committed slot
    turnover_period_s: float  # the mean time until one car leaves and another arrives
    latency_steps: int  # by which an image is older than its stamp
    odometry_scales: tuple[float, float]  # of the reported distance and yaw
    yaw_drift_deg_per_m: float  # of the odometry
    start_x_m: float = -4.0  # the car faces along the first aisle, whose rows begin at 0

    @classmethod
    def sample_random(cls, slot_type: SlotType, random: Generator) -> "Scenario":
        """Return a scenario with random faults, in half of which the first committed slot is taken."""
        distance_scale, yaw_scale = (1 + random.uniform(-MAX_SCALE_ERROR, MAX_SCALE_ERROR, 2)).tolist()
        has_takeover = random.random() < TAKEOVER_PROBABILITY
        latency_steps = int(random.integers(MAX_LATENCY_STEPS + 1))
        drift_deg_per_m = random.uniform(-MAX_YAW_DRIFT_DEG_PER_M, MAX_YAW_DRIFT_DEG_PER_M)
        return cls(slot_type, 30.0, (), has_takeover, 40.0, latency_steps, (distance_scale, yaw_scale), drift_deg_per_m)


# Indices 0 to 15 are the first aisle's left row from its start, and 16 to 31 its right row from its end.
DEMO_SCENARIO = Scenario(
    SlotType.PERPENDICULAR,
    aisle_length_m=42.0,
    vacant_indices=(6, 13, 15, 19, 36, 41, 57),
    has_takeover=True,
    turnover_period_s=math.inf,
    latency_steps=2,
    odometry_scales=(1.02, 0.98),
    yaw_drift_deg_per_m=0.1,
    start_x_m=0.0,
)


@dataclass
class EpisodeResult:
    """The true outcome of one episode. The errors are relative to the true slot's goal pose."""

    is_parked: bool = False
    failure: str = ""
    duration_s: float = 0.0
    release_count: int = 0
    has_contact: bool = False
    has_entered_taken_slot: bool = False
    lateral_error_m: float = math.nan
    yaw_error_deg: float = math.nan


class Episode:
    """Moves the car by the suite's outputs. The caller sends the suite `odometry` and views from `camera_pose`.

    It then sets `view`, `progress` and `approach` to the suite's latest outputs, and calls `advance_time`.
    """

    def __init__(self, settings: Settings, scenario: Scenario, random: Generator) -> None:
        self.world = PlanarWorld(scenario.slot_type, 2, scenario.aisle_length_m, random)
        slot_count = len(self.world.garage.corners)
        vacant_indices = scenario.vacant_indices or random.permutation(slot_count)[:VACANT_COUNT].tolist()
        for index in sorted(set(range(slot_count)).difference(vacant_indices)):
            self.world.set_vacancy(index, False)
        self.pose, self.odometry = Pose.planar(scenario.start_x_m), Pose.planar()
        self.view: Observation | None = None  # in the layer's frame
        self.progress: Progress | None = None
        self.approach: Choice | NoChoice | None = None  # in the odometry frame
        self._settings = settings
        self._scenario = scenario
        self._random = random
        self._step_count = 0
        self._slot_centres = self.world.garage.corners.mean(axis=1)
        self._compute_clearances_m = partial(self.world.compute_body_clearances_m, settings.vehicle)
        self._driver = Driver(self._compute_clearances_m)
        self._recent_poses = deque([self.pose], maxlen=1 + scenario.latency_steps)
        self._takeover_delay_s = TAKEOVER_DELAY_S if scenario.has_takeover else math.inf
        self._result = EpisodeResult()

    @property
    def now_ns(self) -> int:
        """The simulated time."""
        return START_NS + self._step_count * round(STEP_S * NS_PER_S)

    @property
    def camera_pose(self) -> Pose | None:
        """The true pose at the exposure of the images that are stamped `now_ns`, or None if none are due."""
        return None if self._step_count % STEPS_PER_VIEW else self._recent_poses[0]

    @property
    def is_finished(self) -> bool:
        """Whether the goal has ended, or `TIMEOUT_S` has passed."""
        return bool(self.progress and self.progress.outcome) or self._step_count * STEP_S >= TIMEOUT_S

    def advance_time(self) -> None:
        """Change the other cars, and drive for `STEP_S`. The car stands once the episode is finished."""
        if not self.is_finished:
            self._result.duration_s += STEP_S
            self._change_occupancy()
            self._move_vehicle(self._compute_command())
        self._recent_poses.append(self.pose)
        self._step_count += 1

    def compute_result(self) -> EpisodeResult:
        """Return the outcome so far, measured against the true slot."""
        result, progress, vehicle = self._result, self.progress, self._settings.vehicle
        assert progress
        result.release_count = len(progress.releases)
        index = self.find_parked_index()
        if progress.outcome is None:
            result.failure = f"timeout while {progress.phase.name.lower()}"
        elif progress.outcome.error is not MissionError.NONE:
            result.failure = progress.outcome.error.name.lower()
        elif index is None:
            result.failure = "parked outside any slot"
        else:
            nose_in = self._settings.predictor.manoeuvre == "nose_in"
            goal = plan_manoeuvre(vehicle, Outline(self.world.garage.corners[index]), nose_in, self.pose.yaw).goal
            result.is_parked = True
            result.lateral_error_m = abs(float(goal.inverse().apply(self._get_body_centre(self.pose))[1]))
            result.yaw_error_deg = abs(math.degrees((goal.inverse() @ self.pose).yaw))
        return result

    def find_parked_index(self) -> int | None:
        """Return the index of the true slot that contains the centre of the car, if there is one."""
        centre = self._get_body_centre(self.pose)
        index = self._find_nearest_slot(centre)
        return index if compute_inside_margin(self.world.garage.corners[index, :, :2], centre[:2]) >= 0 else None

    def _get_body_centre(self, pose: Pose) -> Floats:
        return pose.apply(np.array(self._settings.vehicle.centre_line_points[1]))

    def _get_world_from_layer(self) -> Pose:
        """Return the transform that puts layer coordinates where the vehicle believes them to be, relative to it."""
        world_from_odom, view = self.pose @ self.odometry.inverse(), self.view
        if view is None or view.odom_viewpoint is None:
            return world_from_odom
        return world_from_odom @ view.odom_viewpoint @ view.viewpoint.inverse()

    def _compute_command(self) -> Segment:
        progress, pose = self.progress, PlanarPose.from_pose(self.pose)
        if progress is None or not progress.route:
            return STOP
        if progress.phase is not Phase.ENTERING:
            points = self._get_world_from_layer().apply(np.array([point.position for point in progress.route]))
            return self._driver.follow_route(pose, to_points(points))
        if not isinstance(self.approach, Choice):
            return STOP
        goal = self.pose @ self.odometry.inverse() @ self.approach.manoeuvre.goal
        slot_index = self._find_nearest_slot(self._get_body_centre(goal))
        compute_clearances_m = partial(self._compute_clearances_m, ignored_index=slot_index)
        return self._driver.enter_slot(pose, self.approach.slot.id, PlanarPose.from_pose(goal), compute_clearances_m)

    def _move_vehicle(self, command: Segment) -> None:
        """Integrate a kinematic bicycle model, and its odometry. Record contact, and entry into a taken slot."""
        motion = np.array([command.length_m, command.curvature_per_m * command.length_m])
        noise = self._random.normal(0, ODOMETRY_NOISE_PER_ROOT_M) * math.sqrt(abs(command.length_m))
        noise[1] += math.radians(self._scenario.yaw_drift_deg_per_m) * command.length_m
        self.pose = self.pose @ _build_arc_pose(*motion)
        self.odometry = self.odometry @ _build_arc_pose(*(motion * self._scenario.odometry_scales + noise))
        position, yaw = PlanarPose.from_pose(self.pose)
        self._result.has_contact |= bool(self._compute_clearances_m(np.array(position), np.array(yaw)) <= 0)
        index = self._find_nearest_slot(self._get_body_centre(self.pose))
        if not self.world.garage.is_vacant[index]:
            outline = Outline(self.world.garage.corners[index])
            self._result.has_entered_taken_slot |= is_inside_slot(self._settings.vehicle, self.pose, outline)

    def _change_occupancy(self) -> None:
        is_vacant, progress = self.world.garage.is_vacant, self.progress
        if self._random.random() < STEP_S / self._scenario.turnover_period_s:
            is_far = np.linalg.norm(self._slot_centres - self.pose.position, axis=1) > MIN_TURNOVER_RANGE_M
            if (is_far & is_vacant).any():
                leaving = self._random.choice(np.flatnonzero(is_far & ~is_vacant))
                self.world.set_vacancy(int(self._random.choice(np.flatnonzero(is_far & is_vacant))), False)
                self.world.set_vacancy(int(leaving), True)
        if progress and isinstance(progress.choice, Choice):
            self._takeover_delay_s -= STEP_S
            if self._takeover_delay_s <= 0:
                self._takeover_delay_s = math.inf
                centre = self._get_world_from_layer().apply(progress.choice.slot.outline.centre)
                self.world.set_vacancy(self._find_nearest_slot(centre), False)

    def _find_nearest_slot(self, point: Floats) -> int:
        return int(np.linalg.norm(self._slot_centres - point, axis=1).argmin())


def _build_arc_pose(length_m: float, turn_rad: float) -> Pose:
    unit_chord, _ = follow_arcs(np.array(0j), np.array(0.0), np.array(turn_rad), np.array(1.0))
    return Pose.planar(length_m * float(unit_chord.real), length_m * float(unit_chord.imag), turn_rad)
