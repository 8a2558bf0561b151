"""Drives the localiser and the slot map through simulated garages, and counts their errors against the truth."""

import cmath
import copy
import math
import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from park_core.arrays import NS_PER_S, Floats
from park_core.correction import Correction
from park_core.enums import SlotState
from park_core.pose import Pose
from park_core.settings import Settings
from park_core.slot import Observation
from park_core.transform_buffer import TransformBuffer
from park_perception.localisation import Localiser
from park_perception.slot_map import SlotMap
from park_tools.simulator.driving.garage import Garage, PillarPattern, build_garage, plan_route
from park_tools.simulator.driving.motion import OdometryFaults, Trajectory, drive_route, simulate_odometry
from park_tools.simulator.driving.sightings import VIEW_CENTRE_M, SightingModel

START_NS = 1_700_000_000 * NS_PER_S
SCORED_RANGE_M = 5.0
MAX_MATCH_ERROR_M = 1.2  # half the width of a slot
MAX_REVISIT_DISTANCE_M = 20.0
MIN_REVISIT_AGE_M = 20.0
RELOCALISATION_LIMIT_M = 30.0
TURNOVER_SHARE = 0.05  # of the slots, which change their state before the restart
PILLAR_PATTERNS: tuple[PillarPattern, ...] = ("irregular", "periodic", "irregular", "periodic", "none")


class PathSample(NamedTuple):
    """The vehicle's pose at one view."""

    stamp_ns: int
    distance_m: float  # driven so far
    truth: Pose
    estimate: Pose  # in the layer's frame, with all later corrections applied


@dataclass(eq=False)
class SimulatedRun:
    """One run of the localiser and the slot map."""

    garage: Garage
    settings: Settings = field(default_factory=Settings)
    previous: "SimulatedRun | None" = None  # whose slots are the stored site
    closure_count: int = 0
    wrong_closure_count: int = 0
    false_vacant_view_count: int = 0
    relocalised_after_m: float = math.inf
    is_relocalisation_wrong: bool = False
    distance_m: float = 0.0
    path: list[PathSample] = field(default_factory=list)
    durations_s: list[tuple[float, float]] = field(default_factory=list)  # CPU time per view: localiser, slot map

    def __post_init__(self) -> None:
        tracks = copy.deepcopy(list(self.previous.map.tracks.by_id.values())) if self.previous else []
        for track in tracks:
            track.frame_count = 0
        self.map: SlotMap = SlotMap(self.settings.mapper, [track for track in tracks if track.confirmed])
        self.map.latency_s = self.previous.map.latency_s if self.previous else None
        self.transforms = TransformBuffer()
        self.localiser = Localiser(self.settings, self.transforms, self.map)

    def drive_trajectory(
        self,
        truth: Trajectory,
        faults: OdometryFaults,
        random: Generator,
        model: SightingModel | None = None,
        view_period_s: float = 0.2,
        start_ns: int = START_NS,
    ) -> None:
        """Feed faulty odometry and late views in the order of their stamps, and score each view."""
        odometry = simulate_odometry(truth, faults, random)
        view_s = 0.0
        for time_s, pose in zip(odometry.times_s.tolist(), odometry.poses.tolist(), strict=True):
            now_ns = start_ns + round(time_s * NS_PER_S)
            self.transforms.add_transform("odom", "base_link", now_ns, Pose.planar(*pose))
            if time_s >= view_s - 1e-6:
                view_s += view_period_s
                exposure_pose = truth.interpolate_pose(time_s - faults.latency_s)
                view = (model or SightingModel()).simulate_view(self.garage, exposure_pose, now_ns, random)
                self.localiser.add_observation(view)
            start_s = time.thread_time()
            for observation, correction in self.localiser.pop_localised_observations(now_ns):
                localised_s = time.thread_time()
                self.map.apply_correction(correction)
                self.map.update(observation)
                self.map.layer.pop_changes(observation.stamp_ns)
                self.durations_s.append((localised_s - start_s, time.thread_time() - localised_s))
                stamp_s = (observation.stamp_ns - start_ns) / NS_PER_S
                self._score_view(
                    observation, correction, Pose.planar(*truth.interpolate_pose(stamp_s - faults.latency_s))
                )
                start_s = time.thread_time()

    def compute_path_error(self) -> float:
        """Return the RMS distance in metres of the corrected path from the true one, after a rigid alignment."""
        truth = np.array([complex(*sample.truth.position[:2]) for sample in self.path])
        estimate = np.array([complex(*sample.estimate.position[:2]) for sample in self.path])
        truth -= truth.mean()
        estimate -= estimate.mean()
        errors = estimate * cmath.rect(1.0, cmath.phase(np.vdot(estimate, truth))) - truth
        return float(np.linalg.norm(errors)) / math.sqrt(len(errors))

    def _score_view(self, observation: Observation, correction: Correction, true_pose: Pose) -> None:
        if self.path:
            self.distance_m += float(np.linalg.norm(true_pose.position - self.path[-1].truth.position))
        if correction.transforms:
            for index, sample in enumerate(self.path):
                if transform := correction.find_transform(sample.stamp_ns):
                    self.path[index] = sample._replace(estimate=transform @ sample.estimate)
        self.path.append(PathSample(observation.stamp_ns, self.distance_m, true_pose, observation.viewpoint))
        stored = self.previous.path if self.previous else []
        if self.previous and math.isinf(self.relocalised_after_m) and not correction.hides_stored_slots:
            self.relocalised_after_m = self.distance_m
            self.is_relocalisation_wrong = not _is_consistent_with_path(stored, true_pose, observation.viewpoint)
        elif correction.is_loop_closure:
            self.closure_count += 1
            earlier = [sample for sample in self.path if sample.distance_m < self.distance_m - MIN_REVISIT_AGE_M]
            self.wrong_closure_count += not _is_consistent_with_path(earlier + stored, true_pose, observation.viewpoint)
        self.false_vacant_view_count += self._has_false_vacant(observation, true_pose)

    def _has_false_vacant(self, observation: Observation, true_pose: Pose) -> bool:
        """Return whether a vacant slot in range lies, relative to the vehicle, nearest to a taken one."""
        vacant = [slot.outline.corners[:2] for slot in self.map.layer.slots.values() if slot.state is SlotState.VACANT]
        midpoints = observation.viewpoint.inverse().apply(np.reshape(vacant, (-1, 2, 3)).mean(axis=1))
        midpoints = true_pose.apply(midpoints[np.linalg.norm(midpoints - VIEW_CENTRE_M, axis=1) < SCORED_RANGE_M])
        distances_m: Floats = np.linalg.norm(midpoints[:, None] - self.garage.corners[:, :2].mean(axis=1), axis=-1)
        return not self.garage.is_vacant[distances_m.argmin(axis=1)].all()


def _is_consistent_with_path(path: list[PathSample], true_pose: Pose, pose: Pose) -> bool:
    """Return whether `pose` is right relative to the truly nearest sample of `path`."""
    if not path:
        return False
    nearest = min(path, key=lambda sample: math.dist(sample.truth.position, true_pose.position))
    offset = nearest.truth.inverse().apply(true_pose.position)
    error_m = math.dist(nearest.estimate.apply(offset), pose.position)
    return math.hypot(*offset) < MAX_REVISIT_DISTANCE_M and error_m < MAX_MATCH_ERROR_M


def run_seeded_drives(seed: int) -> tuple[SimulatedRun, SimulatedRun]:
    """Map a random garage in a loop. Then restart at a random point in it, ten minutes later, with other faults."""
    random = np.random.default_rng(seed)
    curvature_per_m = 1 / random.uniform(120, 250) if seed % 7 == 6 else 0.0
    pillars = PILLAR_PATTERNS[seed % len(PILLAR_PATTERNS)]
    garage = build_garage(random, int(random.integers(2, 4)), random.uniform(25, 45), pillars, curvature_per_m)
    aisles = [*range(garage.aisle_count), 0]
    mapping = SimulatedRun(garage)
    route = plan_route(garage, aisles, random.uniform(0, 0.3), is_reversed=random.random() < 0.5)
    period_s = float(random.choice([0.1, 0.2, 0.2, 0.3]))
    mapping.drive_trajectory(drive_route(route, random), OdometryFaults.draw_random(random), random, None, period_s)

    has_changed = random.random(len(garage.is_vacant)) < TURNOVER_SHARE
    restart = SimulatedRun(replace(garage, is_vacant=garage.is_vacant ^ has_changed), previous=mapping)
    aisles = random.permutation(garage.aisle_count)[:2].tolist()
    route = plan_route(garage, aisles, random.uniform(0, 0.8), is_reversed=random.random() < 0.5)
    start_ns = mapping.path[-1].stamp_ns + 600 * NS_PER_S
    faults = OdometryFaults.draw_random(random)
    restart.drive_trajectory(drive_route(route, random), faults, random, None, period_s, start_ns)
    return mapping, restart


def run_localisation_trial(seeds: Iterable[int]) -> dict[str, float]:
    """Run `run_seeded_drives` for each seed, and return the totals."""
    pairs = [run_seeded_drives(seed) for seed in seeds]
    runs = [run for pair in pairs for run in pair]
    return {
        "drives": len(pairs),
        "drives_with_closure": sum(mapping.closure_count > 0 for mapping, _ in pairs),
        "closures": sum(run.closure_count for run in runs),
        "wrong_closures": sum(run.wrong_closure_count for run in runs),
        "views": sum(len(run.path) for run in runs),
        "false_vacant_views": sum(run.false_vacant_view_count for run in runs),
        "relocalised_within_30_m": sum(run.relocalised_after_m <= RELOCALISATION_LIMIT_M for _, run in pairs),
        "wrong_relocalisations": sum(run.is_relocalisation_wrong for _, run in pairs),
        "max_path_error_m": round(max(mapping.compute_path_error() for mapping, _ in pairs), 3),
    }
