"""Simulated passes and entries, with an obstacle anywhere in the slot between two parked cars."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from park_core.arrays import NS_PER_S
from park_core.correction import Correction
from park_core.enums import SlotState, SlotType
from park_core.geometry import build_parallelogram, compute_lengths, normalise_vectors
from park_core.pose import Pose
from park_core.settings import Settings
from park_core.slot import Observation, Outline, Sighting, Slot
from park_perception.detector import SlotDetector
from park_perception.fields import SURFACE_STRIDE
from park_perception.free_space import GroundMapper, GroundViewBuilder
from park_perception.slot_map import SlotMap
from park_perception.view import GroundGrid, ImageSet, ViewBuilder
from park_pipeline.pipeline import DetectionStage
from park_predict.manoeuvre import plan_manoeuvre
from park_tools.simulator.datasets.labelling import label_surface
from park_tools.simulator.datasets.views import cast_sight
from park_tools.simulator.scene.conditions import Conditions
from park_tools.simulator.scene.layout import Bay, Layout, Occupant, Row
from park_tools.simulator.scene.world import World, build_world
from park_tools.simulator.sensors.renderer import Renderer
from park_tools.simulator.sensors.rig import Sensor, build_surround_rig, find_sampled_pixels

OBSTACLES: tuple[Occupant, ...] = ("person", "motorcycle", "cone", "post", "box")
AISLE_HALF_WIDTH_M = 2.9
VIEW_STEP_M = 0.4
VIEW_PERIOD_NS = NS_PER_S // 5
POSE_SIGMAS = (0.03, 0.03, np.radians(0.3))
IMAGE_WIDTH = 640


class TrialResult(NamedTuple):
    """The slot after the pass and at the end of the entry. It is None if it was not mapped."""

    passed: Slot | None
    entered: Slot | None
    world: World
    bay: Bay


class SurfaceSimulator:
    """Observes simulated worlds through a surround rig.

    If `is_rendered`, the detector runs on rendered images. Otherwise rays give the true surface, and every bay without
    a car is sighted as vacant at the assumed depth, so that only the surface can reveal an obstacle.
    """

    def __init__(self, settings: Settings, is_rendered: bool = False) -> None:
        self.settings = settings
        self._cameras = build_surround_rig(settings.vehicle, IMAGE_WIDTH)
        view_builder = ViewBuilder(settings)
        self._stitcher = view_builder.get_stitcher(self._cameras)
        self._ground_builder = GroundViewBuilder(settings.vehicle, view_builder)
        self._points = self._stitcher.grid.compute_points()[::SURFACE_STRIDE, ::SURFACE_STRIDE]
        self._stage = None
        if is_rendered:
            detector = SlotDetector(settings.detector, for_map=True)
            self._stage = DetectionStage(view_builder, detector, settings, "trial", self._ground_builder)
            self._sensors = [Sensor(camera, find_sampled_pixels(self._stitcher, camera)) for camera in self._cameras]

    def observe_world(
        self, world: World, renderer: Renderer, pose: Pose, stamp_ns: int, random: Generator
    ) -> Observation:
        """Return the view from `pose`, placed in the world's frame with a localiser's noise."""
        if self._stage:
            images = {entry.camera.name: entry.capture_image(renderer, pose, 1.0, random) for entry in self._sensors}
            observation = self._stage.detect_slots(ImageSet(stamp_ns, images, self._cameras)).observation
        else:
            observation = self._cast_observation(world, renderer, pose, stamp_ns)
        return observation.transformed(pose @ Pose.planar(*random.normal(0, POSE_SIGMAS)), "map")

    def _cast_observation(self, world: World, renderer: Renderer, pose: Pose, stamp_ns: int) -> Observation:
        view_grid = self._stitcher.grid
        sight = cast_sight(self._stitcher, self._cameras, renderer, pose, self._points)
        surface = label_surface(world, sight, view_grid.size)[::SURFACE_STRIDE, ::SURFACE_STRIDE]
        u, v = (value / SURFACE_STRIDE for value in view_grid.origin)
        grid = GroundGrid.of_image(surface, view_grid.metres_per_pixel * SURFACE_STRIDE, (u, v))
        ground = self._ground_builder.build_ground_view(surface.copy(), grid, self._cameras)
        observation = Observation(stamp_ns, "base_link", "trial", Pose.planar(), grid.compute_footprint(), ())
        sightings = []
        for bay in world.layout.bays:
            depth_m = 2.3 if bay.outline.type is SlotType.PARALLEL else 5.2
            outline = Outline(bay.outline.with_depth(depth_m).corners).transformed(pose.inverse())
            if observation.covers_points(outline.corners[:2]).all():
                state = SlotState.OCCUPIED if bay.occupant == "car" else SlotState.VACANT
                sightings.append(Sighting(outline, state, 0.9, 0.9, 0.05))
        return replace(observation, sightings=tuple(sightings), ground=ground)


def run_obstacle_trial(simulator: SurfaceSimulator, occupant: Occupant | None, seed: int) -> TrialResult:
    """Pass a perpendicular slot that holds `occupant`, and reverse into it for as long as it is vacant."""
    random, settings = np.random.default_rng(seed), simulator.settings
    width_m, depth_m = random.uniform(2.3, 2.8), random.uniform(4.8, 5.5)
    reach = np.array([0, depth_m, 0])
    bays = []
    for index, bay_occupant in enumerate(("car", occupant, "car")):
        entrance = np.array([[2 + (index + end) * width_m, AISLE_HALF_WIDTH_M, 0] for end in (0, 1)])
        outline = Outline(build_parallelogram(entrance, reach), depth_measured=True)
        bays.append(Bay(outline, bay_occupant, obstacle_depth_m=random.uniform(0.2, depth_m)))
    rows = Row(1, AISLE_HALF_WIDTH_M, reach, bays, []), Row(-1, AISLE_HALF_WIDTH_M + 3, -reach, [], [])
    world = build_world(Layout(4 + 3 * width_m, rows), Conditions(), random)
    renderer, target = Renderer(world, random), bays[1].outline
    slot_map = SlotMap(settings.mapper)
    ground_mapper = GroundMapper(settings, slot_map)
    stamps_ns = iter(range(VIEW_PERIOD_NS, 1000 * VIEW_PERIOD_NS, VIEW_PERIOD_NS))

    def map_view(pose: Pose) -> Slot | None:
        observation = simulator.observe_world(world, renderer, pose, next(stamps_ns), random)
        ground_mapper.integrate_view(slot_map.update(observation), Correction())
        slots = slot_map.slots(observation.stamp_ns)
        return next((slot for slot in slots if compute_lengths(slot.outline.corners[0] - target.corners[0]) < 1), None)

    passed = [map_view(Pose.planar(target.centre[0] + x)) for x in np.arange(-4, 0.5, VIEW_STEP_M)][-1]
    slot, outward = passed, -normalise_vectors(target.reach)
    remaining_m = depth_m + 0.5
    while slot and slot.state is SlotState.VACANT and remaining_m >= 0:
        goal = plan_manoeuvre(settings.vehicle, slot.outline, False, 0.0, slot.clearance).goal
        slot = map_view(Pose.planar(*(outward * remaining_m)) @ goal)
        remaining_m -= VIEW_STEP_M
    return TrialResult(passed, slot, world, bays[1])


def score_obstacle_trials(settings: Settings, trial_count: int, seed: int, is_rendered: bool) -> dict[str, int]:
    """Run `trial_count` trials with an obstacle, and one with an empty slot for every five of them."""
    simulator = SurfaceSimulator(settings, is_rendered)

    def is_offered(occupant: Occupant | None, index: int) -> bool:
        slot = run_obstacle_trial(simulator, occupant, seed + index).entered
        return slot is not None and slot.state is SlotState.VACANT

    blocked = [is_offered(OBSTACLES[index % len(OBSTACLES)], index) for index in range(trial_count)]
    empty = [is_offered(None, index) for index in range(trial_count // len(OBSTACLES))]
    return {
        "blocked_slots": len(blocked),
        "blocked_offered_to_the_end": sum(blocked),
        "empty_slots": len(empty),
        "empty_offered_to_the_end": sum(empty),
    }
