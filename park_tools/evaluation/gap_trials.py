"""Simulated passes along a row without paint, which has either a gap to park in or an opening that is none."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import shapely
from numpy.random import Generator

from park_core.correction import Correction
from park_core.enums import SlotState
from park_core.geometry import build_rectangle
from park_core.pose import Pose
from park_core.settings import Settings
from park_core.slot import Slot
from park_perception.free_space import GroundMapper
from park_perception.slot_map import SlotMap
from park_predict.manoeuvre import plan_manoeuvre
from park_tools.evaluation.obstacle_trials import VIEW_PERIOD_NS, VIEW_STEP_M, SurfaceSimulator
from park_tools.simulator.scene.conditions import CEILING_M, Conditions
from park_tools.simulator.scene.layout import Layout, Row
from park_tools.simulator.scene.solids import Solid, build_block, build_car
from park_tools.simulator.scene.world import build_world
from park_tools.simulator.sensors.renderer import Renderer

type Scene = Literal["between_cars", "along_kerb", "narrow", "short", "aisle", "junction", "doorway"]

GAP_SCENES: tuple[Scene, ...] = ("between_cars", "along_kerb")
OTHER_SCENES: tuple[Scene, ...] = ("narrow", "short", "aisle", "junction", "doorway")
OPENING_WIDTHS_M: dict[Scene, tuple[float, float]] = {
    "between_cars": (2.7, 4.0),
    "along_kerb": (5.8, 9.0),
    "narrow": (1.0, 2.0),
    "short": (2.5, 4.8),
    "aisle": (5.0, 7.5),
    "junction": (5.0, 9.0),
    "doorway": (2.4, 4.0),
}
OPENING_X_M = 15.0  # of its centre
GREY = (150, 150, 150)


class GapResult(NamedTuple):
    """The numbers of vacant unpainted slots that lie in the scene's gap, and elsewhere."""

    correct_count: int
    false_count: int
    slots: list[Slot]
    ground_mapper: GroundMapper


def run_gap_trial(simulator: SurfaceSimulator, scene: Scene, seed: int) -> GapResult:
    """Drive past `scene`. A slot is correct if it is in a gap, and the vehicle centred in it touches nothing."""
    random = np.random.default_rng(seed)
    settings = simulator.settings.updated({"mapper.find_unpainted": True})
    edge_m, width_m = random.uniform(1.9, 3.0), random.uniform(*OPENING_WIDTHS_M[scene])
    solids = [solid for side in (-1, 1) for solid in _build_flank(scene, side, edge_m, width_m, random)]
    if scene in ("along_kerb", "short"):
        kerb = build_block((width_m + 1, 1.0, 0.14), GREY, random)
        solids.append(kerb.move_to(np.array([OPENING_X_M, edge_m + 2.6])))
    rows = [Row(side, 3.0, np.array([0, 5.0 * side, 0]), [], []) for side in (1, -1)]
    world = replace(build_world(Layout(2 * OPENING_X_M, (rows[0], rows[1])), Conditions(), random), solids=solids)
    renderer, slot_map = Renderer(world, random), SlotMap(settings.mapper)
    ground_mapper = GroundMapper(settings, slot_map)
    path = Pose.planar(OPENING_X_M, yaw=random.normal(0, 0.015))
    for index, x in enumerate(np.arange(-12, 11, VIEW_STEP_M), start=1):
        observation = simulator.observe_world(world, renderer, path @ Pose.planar(x), index * VIEW_PERIOD_NS, random)
        ground_mapper.integrate_view(slot_map.update(observation), Correction())
    slots = [slot for slot in slot_map.slots(observation.stamp_ns) if slot.unpainted and slot.state is SlotState.VACANT]
    footprints = shapely.union_all([shapely.Polygon(solid.footprint) for solid in solids])
    correct_count = 0
    for slot in slots:
        goal = plan_manoeuvre(settings.vehicle, slot.outline, False, 0.0).goal
        centre = goal.apply(np.array([settings.vehicle.centre_ahead_m, 0, 0]))[:2]
        body = build_rectangle(centre, (settings.vehicle.length_m, settings.vehicle.width_m), goal.yaw)
        is_in_gap = scene in GAP_SCENES and abs(centre[0] - OPENING_X_M) < width_m / 2 and centre[1] > edge_m
        correct_count += bool(is_in_gap and not footprints.intersects(shapely.Polygon(body)))
    return GapResult(correct_count, len(slots) - correct_count, slots, ground_mapper)


def score_gap_trials(settings: Settings, trial_count: int, seed: int, is_rendered: bool) -> dict[str, int]:
    """Drive past `trial_count` scenes, which cycle through the gaps twice and then through the other openings."""
    simulator = SurfaceSimulator(settings, is_rendered)
    cycle = 2 * GAP_SCENES + OTHER_SCENES
    scenes = [cycle[index % len(cycle)] for index in range(trial_count)]
    results = [run_gap_trial(simulator, scene, seed + index) for index, scene in enumerate(scenes)]
    return {
        "gaps": sum(scene in GAP_SCENES for scene in scenes),
        "other_openings": sum(scene in OTHER_SCENES for scene in scenes),
        "gaps_found": sum(result.correct_count > 0 for result in results),
        "false_slots": sum(result.false_count for result in results),
    }


def _build_flank(scene: Scene, side: int, edge_m: float, width_m: float, random: Generator) -> list[Solid]:
    """Return the wall or the cars on one `side` of the opening, which is -1 before it and 1 after it."""
    x = OPENING_X_M + side * width_m / 2
    if scene == "doorway":
        thickness_m = random.uniform(0.2, 3.0)
        wall = build_block((12.0, thickness_m, CEILING_M), GREY, random)
        return [wall.move_to(np.array([x + side * 6, edge_m + thickness_m / 2]))]
    is_parallel = scene in ("along_kerb", "short", "junction")
    solids = []
    if is_parallel:
        solids.append(build_block((12.0, 1.0, 0.14), GREY, random).move_to(np.array([x + side * 6, edge_m + 2.6])))
    for _ in range(2 if is_parallel else 4):
        car = build_car(random.uniform(3.9, 4.9), random)
        car = car.move_to(np.zeros(2), (0 if is_parallel else np.pi / 2) + np.pi * random.integers(2))
        size_m = np.ptp(car.footprint, axis=0)
        setback_m = random.uniform(0, 0.1 if is_parallel else 0.5)
        solids.append(car.move_to(np.array([x + side * size_m[0] / 2, edge_m + setback_m + size_m[1] / 2])))
        x += side * (size_m[0] + random.uniform(0.5, 1.2))
    return solids
