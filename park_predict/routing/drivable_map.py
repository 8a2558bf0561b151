"""A coarse raster of where a vehicle may drive on one floor, and the directed graph over its cells."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage
from scipy.sparse import csr_array
from scipy.spatial import cKDTree

from park_core import free_space
from park_core.arrays import Floats, Indices, Mask
from park_core.free_space import FreeSpaceGrid
from park_core.geometry import compute_lengths, normalise_vectors, rotate_left
from park_predict.routing.aisle_graph import compute_row_gaps

FINE_CELL_M, COARSE_CELL_M = 0.5, 1.0
MAX_FINE_AREA_M2 = 20_000.0
MAX_RANGE_M = 250.0  # from the vehicle, along each axis
AISLE_WIDTH_M = 5.0  # the ground in front of a slot's entrance that is assumed to be drivable
MAX_UNKNOWN_RANGE_M = 15.0  # a route may cross unknown ground up to this far from known ground
UNKNOWN_COST_RATIO = 2.0
MAX_SMALL_OBSTACLE_M2 = 1.0  # of connected cells. It may be noise, so a route passes over it if it must
SMALL_OBSTACLE_COST_RATIO = 10.0
PREFERRED_CLEARANCE_M = 3.5  # with less, a cell costs more, which centres routes in the aisle
LANE_MARGIN_M = 3.0  # a lane's direction also holds this far beside it, so that no route passes along its edge
MOVES = np.array([(1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1)])  # in columns and rows
ALL_MOVES = 0xFF  # a bit for each of MOVES
SUBPIXEL_BITS = 4


@dataclass(frozen=True, eq=False)
class Lane:
    """A lane's bounds (N, 3) in metres. They have equally many points, ordered in the direction of travel."""

    left: Floats
    right: Floats
    is_one_way: bool


class DrivableMap:
    """Slots, the gaps within their rows and obstacles block the way. The passable cells are the graph's nodes."""

    def __init__(
        self, corners: Floats, lanes: Sequence[Lane], grid: FreeSpaceGrid | None, position: Floats, width_m: float
    ) -> None:
        """Build the map around `position` (2,) for a vehicle of `width_m`, from the slots `corners` (N, 4, 2)."""
        self._set_extent(corners, lanes, grid, position)
        blocked = self._fill_polygons(np.concatenate([corners, compute_row_gaps(corners)]))
        outward = -AISLE_WIDTH_M * rotate_left(normalise_vectors(corners[:, 1] - corners[:, 0]))[:, None]
        known = self._fill_polygons(np.concatenate([corners[:, :2], corners[:, 1::-1] + outward], axis=1))
        allowed_moves, is_lane = self._rasterise_lanes(lanes)
        blocked &= ~is_lane
        known |= is_lane
        known[tuple(self._find_cells(position)[::-1])] = True
        centres = self._origin + (np.indices(self._shape)[::-1].transpose(1, 2, 0) + 0.5) * self.cell_m
        is_free = np.zeros(self._shape, bool)
        is_obstacle = np.zeros(self._shape, bool)
        if grid:
            is_free = grid.sample_points(centres) == free_space.FREE
            obstacle_cells = np.argwhere(grid.cells == free_space.OBSTACLE)[:, ::-1]
            obstacle_points = grid.origin + (obstacle_cells + 0.5) * free_space.CELL_M
            is_obstacle[tuple(self._find_cells(obstacle_points).T[::-1])] = True
        known |= is_free

        min_clearance_m = (width_m + self.cell_m) / 2
        clearances_m = self._compute_distances_m(blocked | is_obstacle)
        passable = self._compute_distances_m(blocked | self._remove_small_obstacles(is_obstacle)) >= min_clearance_m
        passable &= self._compute_distances_m(known & passable) <= MAX_UNKNOWN_RANGE_M
        costs = 1 + 2 * np.maximum(0, 1 - clearances_m / PREFERRED_CLEARANCE_M)
        costs[~known] *= UNKNOWN_COST_RATIO
        costs[clearances_m < min_clearance_m] *= SMALL_OBSTACLE_COST_RATIO
        self.points: Floats = centres[passable]  # (N, 2), by node
        self.graph = self._build_graph(passable, costs, allowed_moves)
        # Single unknown cells are shadows and noise. Unexplored ground is at least three cells wide.
        unexplored = ndimage.binary_opening(passable & ~known, np.ones((3, 3), bool))
        is_frontier = is_free & passable & (clearances_m >= min_clearance_m) & ndimage.binary_dilation(unexplored)
        self._frontier = centres[is_frontier], clearances_m[is_frontier]
        self._tree = cKDTree(self.points, balanced_tree=False)

    def select_frontier_points(self, is_candidate: Callable[[Floats], Mask], spacing_m: float) -> Floats:
        """Return points (M, 2) of free ground that borders on unexplored ground, at least `spacing_m` apart.

        `is_candidate` filters points (N, 2). Those with most clearance are preferred, so they lie mid-aisle.
        """
        points, clearances_m = self._frontier
        points = points[np.argsort(-clearances_m, kind="stable")]
        points, selected = points[is_candidate(points)], []
        while len(points):
            selected.append(points[0])
            points = points[compute_lengths(points - points[0]) >= spacing_m]
        return np.reshape(selected, (-1, 2))

    def find_nodes(self, points: Floats) -> tuple[Floats, Indices]:
        """Return the distance in metres to the nearest node, and its index, for each of `points` (..., 2)."""
        distances_m, nodes = self._tree.query(points)
        return np.asarray(distances_m), np.asarray(nodes)

    def _set_extent(self, corners: Floats, lanes: Sequence[Lane], grid: FreeSpaceGrid | None, position: Floats) -> None:
        parts = [position[None], corners.reshape(-1, 2), *(lane.left[:, :2] for lane in lanes)]
        if grid:
            parts.append(grid.origin + np.array([(0, 0), grid.cells.shape[::-1]]) * free_space.CELL_M)
        points = np.clip(np.concatenate(parts), position - MAX_RANGE_M, position + MAX_RANGE_M)
        border_m = 2 * AISLE_WIDTH_M
        self._origin = np.floor(points.min(axis=0) - border_m)
        size_m = points.max(axis=0) + border_m - self._origin
        self.cell_m = FINE_CELL_M if size_m.prod() <= MAX_FINE_AREA_M2 else COARSE_CELL_M
        columns, rows = np.ceil(size_m / self.cell_m).astype(int).tolist()
        self._shape = rows, columns

    def _find_cells(self, points: Floats) -> Indices:
        """Return the column and row (..., 2) of `points` (..., 2), limited to the raster."""
        cells: Indices = np.clip((points - self._origin) // self.cell_m, 0, np.array(self._shape[::-1]) - 1).astype(int)
        return cells

    def _fill_polygons(self, polygons: Floats) -> Mask:
        """Return the cells that the convex `polygons` (N, 4, 2) cover."""
        cells = np.zeros(self._shape, np.uint8)
        vertices = (polygons - self._origin) / self.cell_m - 0.5
        is_near = (vertices.max(axis=1) > -1).all(axis=1) & (vertices.min(axis=1) < self._shape[::-1]).all(axis=1)
        for polygon in (vertices[is_near] * 2**SUBPIXEL_BITS).round().astype(np.int32):
            cv2.fillConvexPoly(cells, polygon, (1,), shift=SUBPIXEL_BITS)
        return cells.view(bool)

    def _remove_small_obstacles(self, is_obstacle: Mask) -> Mask:
        labels = cv2.connectedComponents(is_obstacle.view(np.uint8))[1].astype(np.intp)
        is_large: Mask = np.bincount(labels.ravel())[labels] * self.cell_m**2 > MAX_SMALL_OBSTACLE_M2
        return is_obstacle & is_large

    def _compute_distances_m(self, cells: Mask) -> Floats:
        """Return each cell's distance from the nearest of `cells`."""
        distances = cv2.distanceTransform((~cells).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)
        distances_m: Floats = distances.astype(float) * self.cell_m
        return distances_m

    def _rasterise_lanes(self, lanes: Sequence[Lane]) -> tuple[Indices, Mask]:
        """Return the bit mask of the `MOVES` that are allowed in each cell, and the cells that are in a lane."""
        allowed = np.zeros(self._shape, int)
        if not lanes:
            return allowed + ALL_MOVES, allowed > 0
        bounds = [np.stack([lane.left[:, :2], lane.right[:, :2]], axis=1) for lane in lanes]
        quads = np.concatenate([np.concatenate([points[:-1], points[1:, ::-1]], axis=1) for points in bounds])
        is_one_way = np.repeat([lane.is_one_way for lane in lanes], [len(points) - 1 for points in bounds])
        directions = normalise_vectors(quads[:, 2:].mean(axis=1) - quads[:, :2].mean(axis=1))
        masks = ((directions @ MOVES.T >= 0) | ~is_one_way[:, None]) @ (1 << np.arange(len(MOVES)))
        for mask in np.unique(masks):
            allowed[self._fill_polygons(quads[masks == mask])] |= mask
        is_lane = allowed > 0
        if not is_lane.any():
            return allowed + ALL_MOVES, is_lane
        distances, nearest = ndimage.distance_transform_edt(~is_lane, return_indices=True)
        return np.where(distances * self.cell_m <= LANE_MARGIN_M, allowed[tuple(nearest)], ALL_MOVES), is_lane

    def _build_graph(self, passable: Mask, costs: Floats, allowed_moves: Indices) -> csr_array:
        node_count = int(passable.sum())
        nodes = np.full(np.add(self._shape, 2), -1, np.int32)  # with a border of one cell
        nodes[1:-1, 1:-1][passable] = np.arange(node_count)
        rows, columns = np.nonzero(passable)
        target_rows = rows[:, None] + 1 + MOVES[:, 1]
        target_columns = columns[:, None] + 1 + MOVES[:, 0]
        targets = nodes[target_rows, target_columns]
        is_edge = (targets >= 0) & (allowed_moves[passable][:, None] >> np.arange(len(MOVES)) & 1 == 1)
        weights = costs[passable][:, None] * np.hypot(*MOVES.T) * self.cell_m
        row_starts = np.append(0, is_edge.sum(axis=1).cumsum()).astype(np.int32)
        return csr_array((weights[is_edge], targets[is_edge], row_starts), shape=(node_count, node_count))
