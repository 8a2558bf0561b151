"""The closed loop in one process: a simulated car follows `Park` through an unknown garage."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator

from park_core.arrays import NS_PER_S
from park_core.enums import SlotState, SlotType
from park_core.planar import PlanarPose
from park_core.pose import Pose
from park_core.settings import Settings, Site
from park_core.slot import Observation, Sighting
from park_core.transform_buffer import TransformBuffer
from park_io.site_map import SiteMap
from park_perception.view import ImageSet
from park_pipeline.vehicle import build_pipeline
from park_predict.choice import Request
from park_ros.environment import DEMO_PARAMETERS
from park_tools.simulator.closed_loop.cameras import SurroundCameras
from park_tools.simulator.closed_loop.episode import Episode, EpisodeResult, Scenario
from park_tools.simulator.driving.sightings import SightingModel

DEPTH_SIGMA_M = 0.1  # of one view of a rear line

type ViewSource = Callable[[Pose, int], Observation]  # of the true pose and the stamp; in the vehicle's frame


class ClosedLoop:
    """Connects an `episode` to the vehicle's `pipeline`."""

    def __init__(self, settings: Settings, scenario: Scenario, random: Generator, is_rendered: bool) -> None:
        """Unless `is_rendered`, a `SightingModel` and exact free space replace the cameras and the detector."""
        settings = settings.model_copy(update={"site": Site()}).updated(DEMO_PARAMETERS)
        self.episode = Episode(settings, scenario, random)
        self._base_frame = settings.frames.base
        self._transforms = TransformBuffer()
        self.pipeline = build_pipeline(settings, self._transforms, SiteMap(settings, writable=False), "simulator")
        self._observe_view: ViewSource = partial(self._sample_view, random)
        if is_rendered:
            self._observe_view = partial(self._detect_view, SurroundCameras(self.episode.world, settings, random))
        self.pipeline.prediction.policy.start_parking(Request(), 0, self.episode.now_ns)

    def run_episode(self) -> EpisodeResult:
        """Drive until the `Park` goal ends or the episode times out."""
        while not self.episode.is_finished:
            self.advance_time()
        return self.episode.compute_result()

    def advance_time(self) -> None:
        """Pass the sensors' data to the pipeline, and its outputs to the car, for one step."""
        episode, pipeline = self.episode, self.pipeline
        times = episode.now_ns, episode.now_ns / NS_PER_S
        self._transforms.add_transform("odom", self._base_frame, episode.now_ns, episode.odometry)
        if pose := episode.camera_pose:
            pipeline.mapping.source.add_observation(self._observe_view(pose, episode.now_ns))
        for update, guidance in [*pipeline.process_pending(*times), *pipeline.advance_time(*times)]:
            episode.view = update.observation or episode.view
            episode.progress = guidance.progress or episode.progress
            episode.approach = guidance.approach.choice if guidance.approach else episode.approach
        episode.advance_time()

    def _sample_view(self, random: Generator, pose: Pose, stamp_ns: int) -> Observation:
        world, (position, yaw) = self.episode.world, PlanarPose.from_pose(pose)
        view = SightingModel().simulate_view(world.garage, np.append(pose.position[:2], yaw), stamp_ns, random)
        sightings = tuple(_measure_depth(sighting, view, random) for sighting in view.sightings)
        return replace(view, frame=self._base_frame, sightings=sightings, ground=world.simulate_ground(position, yaw))

    def _detect_view(self, rig: SurroundCameras, pose: Pose, stamp_ns: int) -> Observation:
        images = ImageSet(stamp_ns, rig.capture_images(pose), rig.cameras)
        return self.pipeline.detection.detect_slots(images).observation


def _measure_depth(sighting: Sighting, view: Observation, random: Generator) -> Sighting:
    """Return `sighting` with a noisy measured depth if the slot is vacant and its rear line is in `view`."""
    outline = sighting.outline
    if sighting.state is not SlotState.VACANT or not view.covers_points(outline.corners[2:]).any():
        return sighting
    return replace(sighting, outline=outline.with_depth(random.normal(math.hypot(*outline.reach), DEPTH_SIGMA_M)))


def create_seeded_loop(settings: Settings, seed: int, is_rendered: bool = False) -> ClosedLoop:
    """Return the trial's episode with `seed`, by which the slot type cycles."""
    random = np.random.default_rng(seed)
    scenario = Scenario.sample_random(list(SlotType)[seed % len(SlotType)], random)
    return ClosedLoop(settings, scenario, random, is_rendered)


def run_parking_trial(
    settings: Settings, episode_count: int, seed: int, is_rendered: bool = False
) -> dict[str, object]:
    """Run the episodes with seeds from `seed` on, and return their figures."""
    seeds = range(seed, seed + episode_count)
    results = {seed: create_seeded_loop(settings, seed, is_rendered).run_episode() for seed in seeds}
    parked = [result for result in results.values() if result.is_parked]
    figures: dict[str, object] = {
        "episodes": episode_count,
        "rendered": is_rendered,
        "parked": len(parked),
        "failures_by_seed": {seed: result.failure for seed, result in results.items() if result.failure},
        "releases": sum(result.release_count for result in results.values()),
        "contacts": sum(result.has_contact for result in results.values()),
        "taken_slots_entered": sum(result.has_entered_taken_slot for result in results.values()),
    }
    if parked:
        figures["mean_duration_s"] = round(float(np.mean([result.duration_s for result in parked])), 1)
        for name in ("lateral_error_m", "yaw_error_deg"):
            errors = [getattr(result, name) for result in parked]
            figures[f"p95_{name}"] = round(float(np.percentile(errors, 95)), 3)
            figures[f"max_{name}"] = round(max(errors), 3)
    return figures
