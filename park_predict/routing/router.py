"""Routes on the vehicle's floor, from the slot layer, the free-space grid and the lanes of a Lanelet2 map."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from park_core import free_space
from park_core.arrays import NS_PER_S, Floats, Mask
from park_core.free_space import FreeSpaceGrid
from park_core.geometry import compute_lengths, normalise_vectors, rotate_left
from park_core.pose import Pose
from park_core.settings import Vehicle
from park_core.slot import FLOOR_TOLERANCE_M, Slot
from park_predict.routing.drivable_map import DrivableMap, Lane
from park_predict.routing.route_tree import RouteTree

AISLE_POINT_OFFSET_M = 3.0  # from a slot's entrance to the middle of a typical aisle
DIRECT_RANGE_M = 5.0  # a vehicle this near to a slot's aisle point manoeuvres, whatever the lane's direction
MIN_MAP_PERIOD_S = 1.0
RANKING_MAP_PERIOD_S = 5.0  # arrival times need no newer map, while the vehicle is near to where it was built
MAX_RANKING_OFFSET_M = 6.0
MAP_PERIOD_S_PER_NODE = 1e-4  # bounds the CPU load of rebuilding a large map
MAX_TREE_OFFSET_M = 1.0  # of the start, before the routes are computed again
MIN_TREE_ALIGNMENT = 0.9  # the cosine of the start's rotation, likewise
RAY_POSITIONS = np.linspace(0.2, 0.8, 5)  # along the entrance
MIN_RAY_RANGE_M = 0.5  # nearer obstacles belong to the neighbours, or make the slot occupied


def compute_aisle_points(corners: Floats) -> Floats:
    """Return the point (N, 2) in the aisle in front of each slot of `corners` (N, 4, 2 or 3)."""
    first, second = corners[:, 0, :2], corners[:, 1, :2]
    return (first + second) / 2 - AISLE_POINT_OFFSET_M * rotate_left(normalise_vectors(second - first))


class Router:
    """Caches the `DrivableMap` and the `RouteTree`. Assign `grid` and `lanes` when they become known."""

    def __init__(self, vehicle: Vehicle) -> None:
        self.grid: FreeSpaceGrid | None = None  # of the vehicle's floor
        self.lanes: Sequence[Lane] = ()
        self._vehicle = vehicle
        self._tree: RouteTree | None = None
        self._built_ns = 0
        self._built_position = np.full(3, np.inf)

    def compute_routes(
        self, slots: Collection[Slot], start: Pose, now_ns: int, min_period_s: float = MIN_MAP_PERIOD_S
    ) -> RouteTree:
        """Return the routes from `start` on its floor. A map that is younger than `min_period_s` is reused."""
        tree, height_m = self._tree, float(start.position[2])
        if tree and abs(height_m - self._built_position[2]) < FLOOR_TOLERANCE_M:
            period_s = max(min_period_s, MAP_PERIOD_S_PER_NODE * len(tree.map.points))
            if abs(now_ns - self._built_ns) < period_s * NS_PER_S and _is_on_map(tree.map, start):
                is_near = math.dist(start.position, tree.start.position) < MAX_TREE_OFFSET_M
                if not (is_near and math.cos(start.yaw - tree.start.yaw) > MIN_TREE_ALIGNMENT):
                    tree = self._tree = RouteTree(tree.map, start)
                return tree
        corners = np.reshape([slot.outline.corners for slot in slots], (-1, 4, 3))
        corners = corners[np.abs(corners[:, 0, 2] - height_m) < FLOOR_TOLERANCE_M, :, :2]
        lanes = [lane for lane in self.lanes if np.abs(lane.left[:, 2] - height_m).min() < FLOOR_TOLERANCE_M]
        drivable_map = DrivableMap(corners, lanes, self.grid, start.position[:2], self._vehicle.width_m)
        self._tree, self._built_ns, self._built_position = RouteTree(drivable_map, start), now_ns, start.position
        return self._tree

    def compute_slot_distances_m(self, slots: Collection[Slot], corners: Floats, start: Pose, now_ns: int) -> Floats:
        """Return the driving distance (N,) to the slots `corners` (N, 4, 3) on the floor of `start`, or infinity."""
        points = compute_aisle_points(corners)
        ranges_m = compute_lengths(points - start.position[:2])
        if (ranges_m < DIRECT_RANGE_M).all():
            return ranges_m
        is_near = math.dist(start.position, self._built_position) < MAX_RANKING_OFFSET_M
        min_period_s = RANKING_MAP_PERIOD_S if is_near else MIN_MAP_PERIOD_S
        distances_m = self.compute_routes(slots, start, now_ns, min_period_s).get_distances_m(points)
        return np.where(ranges_m < DIRECT_RANGE_M, ranges_m, distances_m)

    def compute_room_mask(self, corners: Floats, room_m: Floats) -> Mask:
        """Return which slots of `corners` (N, 4, 3) have no known obstacle within `room_m` (N,) of their entrance.

        Most of several rays must hit, so that a pillar at one side does not rule out the slot.
        """
        if self.grid is None or not len(corners):
            return np.ones(len(corners), bool)
        entrances = corners[:, 1, :2] - corners[:, 0, :2]
        origins = corners[:, None, 0, :2] + RAY_POSITIONS[:, None] * entrances[:, None]
        ranges_m = np.arange(MIN_RAY_RANGE_M, room_m.max(), free_space.CELL_M / 2)
        steps = -rotate_left(normalise_vectors(entrances))[:, None] * ranges_m[:, None]
        is_hit = self.grid.sample_points(origins[:, :, None] + steps[:, None]) == free_space.OBSTACLE
        has_room: Mask = (is_hit & (ranges_m < room_m[:, None, None])).any(axis=2).mean(axis=1) < 0.5
        return has_room


def _is_on_map(drivable_map: DrivableMap, start: Pose) -> bool:
    """A jump of the pose, or another vehicle's request to a hub, may start outside the cached map."""
    return bool(drivable_map.find_nodes(start.position[:2])[0] < 2 * DIRECT_RANGE_M)
