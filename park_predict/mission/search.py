"""Chooses where to look for a vacant slot."""

import math
from collections.abc import Collection, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from park_core.arrays import NS_PER_S, Floats, Mask
from park_core.enums import SlotState
from park_core.geometry import compute_lengths
from park_core.slot import FLOOR_TOLERANCE_M, Slot
from park_predict.choice import Request, stack_corners
from park_predict.mission.far_prospects import list_far_prospects
from park_predict.predictor import Predictor
from park_predict.routing import Route, RouteTree, compute_aisle_points

PLAN_PERIOD_S = 1.0
VIEW_RANGE_M = 3.0  # a route inspects a slot, or a frontier, if it passes this near to its aisle point
MIN_STALE_AGE_S = 20.0  # a slot that was seen this shortly before the search began is not inspected again
TARGET_SPACING_M = 6.0
MAX_TARGET_COUNT = 24  # of the nearest targets, and again of the most promising ones
FRONTIER_PROBABILITY = 0.3  # that a vacant slot is just beyond a frontier
TURNAROUND_S = 20.0
TURN_S_PER_RAD = 4.0  # of the angle between the heading and the start of a route
TURN_POINT_INDEX = 5
OVERHEAD_S = 5.0  # added to every route's time, so that a very short route with little gain does not win
HYSTERESIS_RATIO = 0.7  # another target must cost less than this share of the current one's cost
STALL_TIMEOUT_S = 30.0  # a target is skipped if the vehicle stands still for this long


class SearchPlan(NamedTuple):
    """The route to follow, and the expected time until a vacant slot is found."""

    route: Route
    expected_s: float


class SearchPlanner:
    """Picks the route with the least expected time per probability of finding a vacant slot.

    That ratio is the expected time to find one if equally good routes follow. Every uninspected slot and frontier
    along a route counts, so a row of several doubtful slots can beat a single likelier one.
    """

    def __init__(self, predictor: Predictor, start_ns: int) -> None:
        self._predictor = predictor
        self._start_ns = start_ns
        self._visited = np.empty((0, 3))  # the vehicle's trail, and the targets that it failed to reach
        self._target: Floats | None = None
        self._target_ns = start_ns
        self._plan: SearchPlan | None = None
        self._planned_ns: int | None = None

    def add_position(self, position: Floats) -> None:
        """Record that the vehicle has been at `position` (3,)."""
        if not len(self._visited) or math.dist(position, self._visited[-1]) > VIEW_RANGE_M / 3:
            self._visited = np.vstack([self._visited, position])

    def plan_search(self, slots: Collection[Slot], request: Request, now_ns: int) -> SearchPlan | None:
        """Return the best route from `request.start`, or None if nothing reachable is left to inspect."""
        if self._planned_ns is not None and abs(now_ns - self._planned_ns) < PLAN_PERIOD_S * NS_PER_S:
            return self._plan
        assert request.start
        height_m = request.start.position[2]
        stalled_s = min(self._predictor.motion.standstill_s, abs(now_ns - self._target_ns) / NS_PER_S)
        if self._target is not None and stalled_s > STALL_TIMEOUT_S:
            self._visited = np.vstack([np.append(self._target, height_m), self._visited])
            self._target_ns = now_ns
        tree = self._predictor.ranker.router.compute_routes(slots, request.start, now_ns)
        points, probabilities = self._list_prospects(slots, request, tree, now_ns)
        self._planned_ns, self._plan = now_ns, self._select_route(tree, points, probabilities)
        return self._plan

    def _list_prospects(
        self, slots: Collection[Slot], request: Request, tree: RouteTree, now_ns: int
    ) -> tuple[Floats, Floats]:
        """Return the reachable points (N, 2) that are still to be inspected, and each one's chance (N,) of success."""
        height_m, availability = tree.start.position[2], self._predictor.availability
        stale = [
            slot
            for slot in self._predictor.ranker.filter_slots(slots, now_ns, request)
            if slot.state is not SlotState.VACANT and abs(slot.outline.corners[0, 2] - height_m) < FLOOR_TOLERANCE_M
        ]
        slot_ids = [slot.id for slot in stale]
        slot_points = compute_aisle_points(stack_corners(stale))
        arrivals_s = tree.get_distances_m(slot_points) / self._predictor.settings.speed_m_per_s
        is_reachable = np.isfinite(arrivals_s)
        horizons_s = np.where(is_reachable, arrivals_s, 0)[:, None]
        probabilities = availability.predict_free_probability(slot_ids, now_ns, horizons_s)[:, 0]
        max_age_s = abs(now_ns - self._start_ns) / NS_PER_S + MIN_STALE_AGE_S
        is_open = is_reachable & ~(availability.get_ages_s(slot_ids, now_ns) <= max_age_s)
        is_open &= ~self._find_visited(slot_points, height_m)

        frontier = tree.map.select_frontier_points(
            lambda points: np.isfinite(tree.get_distances_m(points)) & ~self._find_visited(points, height_m),
            TARGET_SPACING_M,
        )
        open_ids = set(compress(slot_ids, is_open))
        closed_slots = (slot for slot in slots if slot.id not in open_ids)
        far_points, far_probabilities = list_far_prospects(self._predictor.far_sightings, closed_slots, tree, now_ns)
        is_far_open = ~self._find_visited(far_points, height_m)
        frontier_probabilities = np.full(len(frontier), FRONTIER_PROBABILITY)
        return (
            np.concatenate([slot_points[is_open], frontier, far_points[is_far_open]]),
            np.concatenate([probabilities[is_open], frontier_probabilities, far_probabilities[is_far_open]]),
        )

    def _find_visited(self, points: Floats, height_m: float) -> Mask:
        trail = self._visited[np.abs(self._visited[:, 2] - height_m) < FLOOR_TOLERANCE_M, :2]
        return np.asarray(cKDTree(trail).query(points, distance_upper_bound=VIEW_RANGE_M)[0] < math.inf)

    def _select_route(self, tree: RouteTree, points: Floats, probabilities: Floats) -> SearchPlan | None:
        if not len(points):
            self._target = None
            return None
        order = np.argsort(-probabilities, kind="stable")
        spaced = order[_thin_points(points[order])]
        nearest = spaced[tree.get_distances_m(points[spaced]).argsort()]
        indices = {*spaced[:MAX_TARGET_COUNT].tolist(), *nearest[:MAX_TARGET_COUNT].tolist()}
        held_index = None if self._target is None else int(compute_lengths(points - self._target).argmin())
        if self._target is not None and math.dist(points[held_index], self._target) > TARGET_SPACING_M:
            held_index = None
        plans = {}
        for index in indices if held_index is None else indices | {held_index}:
            route = tree.trace_route(points[index])
            assert route
            plans[index] = SearchPlan(route, self._compute_expected_s(route, tree.start.yaw, points, probabilities))
        best = min(plans, key=lambda index: plans[index].expected_s * (HYSTERESIS_RATIO if index == held_index else 1))
        self._target = points[best]
        return plans[best]

    def _compute_expected_s(self, route: Route, yaw: float, points: Floats, probabilities: Floats) -> float:
        """Return the expected time on `route`, which ends at the first success, divided by the chance of one."""
        ranges_m, indices = cKDTree(route.points).query(points, distance_upper_bound=VIEW_RANGE_M)
        is_passed = np.isfinite(ranges_m)
        log_failures = np.bincount(indices[is_passed], np.log1p(-probabilities[is_passed]), len(route.points))
        survivals = np.exp(log_failures.cumsum())
        driving_s = survivals[:-1] @ np.diff(route.distances_m) / self._predictor.settings.speed_m_per_s
        step = route.points[min(TURN_POINT_INDEX, len(route.points) - 1)] - route.points[0]
        turn_rad = abs(math.remainder(math.atan2(step[1], step[0]) - yaw, math.tau))
        overhead_s = OVERHEAD_S + TURN_S_PER_RAD * turn_rad + (TURNAROUND_S if route.starts_backward else 0.0)
        return float((driving_s + overhead_s) / (1 - survivals[-1]))


def _thin_points(points: Floats) -> Sequence[int]:
    """Return, in ascending order, the index of the first of `points` (N, 2) in each square of `TARGET_SPACING_M`."""
    return sorted(np.unique(points // TARGET_SPACING_M, axis=0, return_index=True)[1].tolist())
