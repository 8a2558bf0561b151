"""Driving distances to a floor's slots: along the aisles and around the ends of the rows."""

import math

import numpy as np
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import Delaunay, cKDTree

from park_core.arrays import Floats, Indices, Mask
from park_core.geometry import compute_lengths, normalise_vectors, rotate_left

ENTRY_OFFSET_M = 1.0  # a trip ends this far in front of the entrance
CLEARANCE_M = 1.0  # around the end of a row
MAX_ROW_GAP_M = 4.2  # a pillar or an undetected slot; a wider gap in a row is a passage
NEIGHBOUR_COUNT = 8  # nearest waypoints to which each is connected, unless a row is between them
START_NEIGHBOUR_COUNT = 24
CACHE_RADIUS_M = 0.5


def compute_entry_points(corners: Floats) -> Floats:
    """Return the point (N, 2) in front of the entrance of each slot of `corners` (N, 4, 2 or 3)."""
    first, second = corners[:, 0, :2], corners[:, 1, :2]
    return (first + second) / 2 - ENTRY_OFFSET_M * rotate_left(normalise_vectors(second - first))


def compute_row_gaps(corners: Floats) -> Floats:
    """Return the quadrilaterals (M, 4, 2) between neighbours in the rows of the slots `corners` (N, 4, 2)."""
    earlier, later = _find_row_neighbours(corners, normalise_vectors(corners[:, 1] - corners[:, 0]))
    return np.concatenate([corners[earlier][:, [1, 2]], corners[later][:, [3, 0]]], axis=1)


class AisleGraph:
    """A visibility graph over the slots' entry points and the corners of the rows."""

    def __init__(self, corners: Floats) -> None:
        """Build the graph for the slots `corners` (N, 4, 2 or 3) of one floor."""
        corners = corners[..., :2]
        self.entry_points = compute_entry_points(corners)
        along = normalise_vectors(corners[:, 1] - corners[:, 0])
        earlier, later = _find_row_neighbours(corners, along)
        gaps = compute_row_gaps(corners)
        self._barriers = shapely.STRtree(shapely.linestrings(np.concatenate([corners, gaps])[:, [0, 1, 2, 3, 0]]))
        waypoints = [self.entry_points]
        for inner, ends, sign in ((later, (0, 3), -1), (earlier, (1, 2), 1)):
            outer = np.setdiff1d(np.arange(len(corners)), inner)
            for corner, inward in zip(ends, (-1, 1), strict=True):
                waypoints.append(
                    corners[outer, corner] + CLEARANCE_M * (sign * along[outer] + inward * rotate_left(along[outer]))
                )
        self._points = np.concatenate(waypoints)
        self._tree = cKDTree(self._points)
        _, nearest = self._tree.query(self._points, min(NEIGHBOUR_COUNT + 1, len(self._points)))
        triangles = Delaunay(self._points - self._points[0], qhull_options="QJ").simplices
        pairs = [np.column_stack([np.arange(len(nearest)).repeat(nearest.shape[1]), nearest.ravel()])]
        pairs += [triangles[:, side] for side in ((0, 1), (1, 2), (0, 2))]
        edges = np.unique(np.sort(np.concatenate(pairs), axis=1), axis=0)
        edges = edges[self._find_clear_segments(self._points[edges])]
        lengths_m = compute_lengths(np.diff(self._points[edges], axis=1))[:, 0] + 1e-6
        # The last node is the start. Its edges are the last entries of the matrix, which each query overwrites.
        node_count = len(self._points) + 1
        self._start_edge_count = min(START_NEIGHBOUR_COUNT, len(self._points))
        start_edges = np.column_stack([np.full(self._start_edge_count, node_count - 1), range(self._start_edge_count)])
        all_edges = np.concatenate([edges, edges[:, ::-1], start_edges]).T.astype(np.int32)
        all_lengths_m = np.concatenate([lengths_m, lengths_m, np.ones(self._start_edge_count)])
        self._graph = coo_array((all_lengths_m, all_edges), shape=(node_count, node_count)).tocsr()
        self._cached_start = np.full(2, np.nan)
        self._cached_distances_m = np.empty(0)

    def compute_distances_m(self, start: Floats) -> Floats:
        """Return the distance (N,) from `start` to each slot, which is infinite without a route.

        From inside a row, the route begins at the nearest entry point. A start within `CACHE_RADIUS_M` of the last
        computed one gives the same distances.
        """
        if math.dist(start[:2], self._cached_start) < CACHE_RADIUS_M:
            return self._cached_distances_m
        edge_count = self._start_edge_count
        ranges_m, nearest = self._tree.query(start[:2], edge_count)
        clear = self._find_clear_segments(np.stack(np.broadcast_arrays(start[:2], self._points[nearest]), axis=1))
        if not clear.any():
            clear[(nearest < len(self.entry_points)).argmax()] = True
        self._graph.indices[-edge_count:] = nearest
        self._graph.data[-edge_count:] = np.where(clear, ranges_m + 1e-6, np.inf)
        self._cached_start = start[:2].copy()
        self._cached_distances_m = dijkstra(self._graph, indices=len(self._points))[: len(self.entry_points)]
        return self._cached_distances_m

    def _find_clear_segments(self, segments: Floats) -> Mask:
        crossing, _ = self._barriers.query(shapely.linestrings(segments), predicate="intersects")
        is_clear = np.ones(len(segments), bool)
        is_clear[crossing] = False
        return is_clear


def _find_row_neighbours(corners: Floats, along: Floats) -> tuple[Indices, Indices]:
    """Return the index pairs of equally oriented slots where one's entrance ends near the start of the other's."""
    candidates = cKDTree(corners[:, 1]).sparse_distance_matrix(
        cKDTree(corners[:, 0]), MAX_ROW_GAP_M, output_type="ndarray"
    )
    earlier, later = candidates["i"], candidates["j"]
    ahead = ((corners[later, 0] - corners[earlier, 0]) * along[earlier]).sum(axis=1) > 1
    in_row = ahead & ((along[earlier] * along[later]).sum(axis=1) > 0.8)
    return earlier[in_row], later[in_row]
