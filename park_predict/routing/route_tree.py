"""The best routes from one pose to all of a floor."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.sparse.csgraph import dijkstra

from park_core.arrays import Floats, Indices
from park_core.geometry import compute_heading_vector, compute_lengths, rotate_left
from park_core.pose import Pose
from park_predict.routing.drivable_map import DrivableMap

TURNAROUND_COST_M = 30.0  # added to a route that starts against the vehicle's heading
TURNAROUND_LINE_M = 2.0  # how far behind the vehicle's frame such a route is detected
TURNAROUND_HALF_WIDTH_M = 6.0
MAX_NODE_DISTANCE_M = 2.0  # a point that is farther from passable ground is unreachable
SMOOTHING_M = 1.5
ROUTE_STEP_M = 1.0


@dataclass(frozen=True, eq=False)
class Route:
    """Points (N, 2) along the aisles, about `ROUTE_STEP_M` apart. There are at least two."""

    points: Floats
    starts_backward: bool = False  # the vehicle must reverse or turn around

    @property
    def distances_m(self) -> Floats:
        """The distance (N,) along the route to each point."""
        return np.append(0.0, compute_lengths(np.diff(self.points, axis=0)).cumsum())

    @property
    def yaws(self) -> Floats:
        """The direction of travel (N,) at each point, in radians."""
        steps = np.gradient(self.points, axis=0)
        return np.arctan2(steps[:, 1], steps[:, 0])

    def build_poses(self, height_m: float) -> list[Pose]:
        """Return the points as poses at z = `height_m`, oriented in the direction of travel."""
        return [Pose.planar(x, y, yaw, height_m) for (x, y), yaw in zip(self.points, self.yaws, strict=True)]


class RouteTree:
    """The shortest-path tree of a `DrivableMap`."""

    def __init__(self, drivable_map: DrivableMap, start: Pose) -> None:
        """Compute the routes from the node that is nearest to `start`."""
        self.map = drivable_map
        self.start = start
        points, graph = drivable_map.points, drivable_map.graph.copy()
        self._lengths_m = np.full(len(points), np.inf)
        if not len(points):
            return
        heading = compute_heading_vector(start.yaw)
        offsets = points - start.position[:2]
        is_behind = offsets @ heading < -TURNAROUND_LINE_M
        self._is_turnaround = is_behind & (np.abs(offsets @ rotate_left(heading)) < TURNAROUND_HALF_WIDTH_M)
        from_ahead = np.repeat(~is_behind, np.diff(graph.indptr))
        graph.data[from_ahead & self._is_turnaround[graph.indices]] += TURNAROUND_COST_M
        gap_m, root = drivable_map.find_nodes(start.position[:2])
        costs, predecessors = dijkstra(graph, indices=int(root), return_predecessors=True)
        self._parents: Indices = np.where(predecessors < 0, np.arange(len(points)), predecessors)
        # Pointer jumping sums the steps to the root, for all nodes at once.
        ancestors, lengths_m = self._parents, compute_lengths(points - points[self._parents])
        while (ancestors != ancestors[ancestors]).any():
            lengths_m = lengths_m + lengths_m[ancestors]
            ancestors = ancestors[ancestors]
        self._lengths_m = np.where(np.isfinite(costs), lengths_m + gap_m, np.inf)

    def get_distances_m(self, points: Floats) -> Floats:
        """Return the length (N,) of the route to each of `points` (N, 2), which is infinite if there is none."""
        if not len(self._lengths_m) or not len(points):
            return np.full(len(points), np.inf)
        gaps_m, nodes = self.map.find_nodes(points)
        lengths_m: Floats = np.where(gaps_m <= MAX_NODE_DISTANCE_M, self._lengths_m[nodes], np.inf)
        return lengths_m

    def trace_route(self, point: Floats) -> Route | None:
        """Return the smoothed route to `point` (2,), or None if there is none."""
        if math.isinf(self.get_distances_m(point[None])[0]):
            return None
        nodes = [int(self.map.find_nodes(point)[1])]
        while (parent := int(self._parents[nodes[-1]])) != nodes[-1]:
            nodes.append(parent)
        nodes.reverse()
        cell_m = self.map.cell_m
        points = gaussian_filter1d(self.map.points[nodes], SMOOTHING_M / cell_m, axis=0, mode="nearest")
        inner_points = points[1:-1][:: round(ROUTE_STEP_M / cell_m)]
        starts_backward = bool(self._is_turnaround[nodes[: round(TURNAROUND_HALF_WIDTH_M / cell_m)]].any())
        return Route(np.vstack([self.start.position[:2], inner_points, self.map.points[nodes[-1]]]), starts_backward)
