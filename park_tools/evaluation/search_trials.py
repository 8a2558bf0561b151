"""Compares the search of `Park` with driving to the nearest slot last seen vacant, in a known, almost full site.

The vehicle moves exactly along each route, and sees the true state of every slot within `VIEW_RANGE_M`.
"""

import math
from collections.abc import Callable, Collection

import numpy as np
from numpy.random import Generator

from park_core.arrays import NS_PER_S, Floats, Mask
from park_core.enums import SlotState, SlotType
from park_core.geometry import compute_lengths
from park_core.pose import Pose
from park_core.settings import Settings
from park_core.slot import Observation, Outline, Sighting, Slot
from park_predict.choice import Request
from park_predict.mission import MANOEUVRE_S, SearchPlanner
from park_predict.predictor import Predictor
from park_predict.routing import Route, Router, RouteTree, compute_aisle_points
from park_tools.simulator.closed_loop.world import PlanarWorld

AISLE_COUNT, AISLE_LENGTH_M = 4, 45.0
VACANT_SHARE = 0.05
MEAN_STAY_S = 7200.0
SURVEY_AGE_RANGE_S = (180.0, 1800.0)  # the time since every slot was seen
VIEW_RANGE_M = 3.5  # from a slot's aisle point
STEP_POINT_COUNT = 4  # of a route, between two plans
TURNAROUND_S = 20.0
TIMEOUT_S = 300.0
START = Pose.planar(-4.0)
START_NS = 1_700_000_000 * NS_PER_S

type Policy = Callable[[Pose, Mask, float], Route | None]  # of the pose, the slots inspected so far, and the time


class _StaticRouter(Router):
    """Builds its map once, since the site does not change."""

    _first_tree: RouteTree | None = None

    def compute_routes(
        self, slots: Collection[Slot], start: Pose, now_ns: int, min_period_s: float = math.inf
    ) -> RouteTree:
        """Return the routes from `start`."""
        self._first_tree = self._first_tree or super().compute_routes(slots, start, now_ns)
        return RouteTree(self._first_tree.map, start)


def run_search_trial(settings: Settings, episode_count: int, seed: int) -> dict[str, float]:
    """Return each policy's mean time until it reaches a vacant slot, over the same episodes.

    The savings are shares of the baseline's time: without the manoeuvre, and with its nominal duration.
    """
    random, router = np.random.default_rng(seed), _StaticRouter(settings.vehicle)
    corners = PlanarWorld(SlotType.PERPENDICULAR, AISLE_COUNT, AISLE_LENGTH_M, random).garage.corners
    times_s = np.array([_run_episode(settings, corners, router, random) for _ in range(episode_count)])
    search_s, baseline_s = times_s.mean(axis=0)
    return {
        "searches": episode_count,
        "mean_search_s": round(float(search_s), 1),
        "mean_nearest_last_vacant_s": round(float(baseline_s), 1),
        "search_time_saving": round(float(1 - search_s / baseline_s), 3),
        "parking_time_saving": round(float(1 - (search_s + MANOEUVRE_S) / (baseline_s + MANOEUVRE_S)), 3),
        "difference_standard_error_s": round(float(np.diff(times_s).std() / math.sqrt(episode_count)), 1),
    }


def _run_episode(settings: Settings, corners: Floats, router: Router, random: Generator) -> list[float]:
    """Each slot is a two-state Markov chain. Its state is drawn at the survey, and again for the search."""
    age_s = random.uniform(*SURVEY_AGE_RANGE_S)
    was_vacant = random.random(len(corners)) < VACANT_SHARE
    persistence = math.exp(-age_s / (MEAN_STAY_S * VACANT_SHARE))
    is_vacant = random.random(len(corners)) < VACANT_SHARE + (was_vacant - VACANT_SHARE) * persistence
    states = [SlotState.VACANT if vacant else SlotState.OCCUPIED for vacant in was_vacant]
    slots = [
        Slot(index + 1, Outline(corners[index]), SlotState.UNKNOWN, state, START_NS, 1.0, 0.05)
        for index, state in enumerate(states)
    ]
    predictor = Predictor(settings)
    predictor.ranker.router = router
    sightings = tuple(Sighting(slot.outline, slot.last_state, 1.0, 1.0, 0.05, slot.id) for slot in slots)
    predictor.availability.add_observation(Observation(START_NS, "map", "survey", START, corners[0], sightings))
    search_ns, points = START_NS + round(age_s * NS_PER_S), compute_aisle_points(corners)
    planner = SearchPlanner(predictor, search_ns)

    def plan_search(pose: Pose, is_inspected: Mask, time_s: float) -> Route | None:
        request = Request(pose, exclude=set((np.flatnonzero(is_inspected) + 1).tolist()))
        planner.add_position(pose.position)
        plan = planner.plan_search(slots, request, search_ns + round(time_s * NS_PER_S))
        return plan.route if plan else None

    def plan_nearest(pose: Pose, is_inspected: Mask, time_s: float) -> Route | None:
        """When no slot that was vacant is left, drive to the nearest uninspected one."""
        is_target = was_vacant & ~is_inspected
        targets = points[is_target if is_target.any() else ~is_inspected]
        tree = router.compute_routes(slots, pose, search_ns)
        return tree.trace_route(targets[tree.get_distances_m(targets).argmin()]) if len(targets) else None

    speed_m_per_s = settings.predictor.speed_m_per_s
    return [_drive_to_vacancy(policy, points, is_vacant, speed_m_per_s) for policy in (plan_search, plan_nearest)]


def _drive_to_vacancy(policy: Policy, points: Floats, is_vacant: Mask, speed_m_per_s: float) -> float:
    pose, time_s, is_inspected = START, 0.0, np.zeros(len(points), bool)
    while time_s < TIMEOUT_S and not (is_inspected & is_vacant).any():
        route = policy(pose, is_inspected, time_s)
        if route is None:
            break
        last = min(STEP_POINT_COUNT, len(route.points) - 1)
        pose = Pose.planar(route.points[last, 0], route.points[last, 1], route.yaws[last])
        time_s += max(1.0, route.distances_m[last] / speed_m_per_s) + (TURNAROUND_S if route.starts_backward else 0)
        is_inspected |= compute_lengths(points[:, None] - route.points[: last + 1]).min(axis=1) < VIEW_RANGE_M
    return time_s
