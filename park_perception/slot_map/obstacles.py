"""Tests slots against an occupancy grid from the vehicle's other sensors."""

from dataclasses import dataclass

import cv2
import numpy as np

from park_core.arrays import Indices, Mask
from park_core.geometry import normalise_vectors
from park_core.pose import Pose
from park_core.slot import Outline

SIDE_MARGIN_M = 0.35  # a neighbour's mirror is no obstacle
REAR_MARGIN_M = 1.0  # nor is the wall or wheel stop behind
MIN_FREE_RATIO = 0.5  # of the slot's cells that must be known to be free
NO_INFORMATION_VALUE = 50  # a probability of one half, which Autoware publishes for unobserved cells
MIN_COSTMAP_THRESHOLD = 99  # Nav2's inscribed cost: from this threshold on, values are costs and not probabilities


@dataclass(frozen=True, eq=False)
class ObstacleGrid:
    """Obstacle and free masks, both (rows, columns). A cell that is in neither is unknown."""

    stamp_ns: int
    origin: Pose  # of the corner of cell (0, 0), in the map frame. Columns run along its x
    cell_m: float
    obstacles: Mask
    free: Mask

    @classmethod
    def from_cells(
        cls, stamp_ns: int, origin: Pose, cell_m: float, cells: Indices, obstacle_from: int
    ) -> "ObstacleGrid":
        """Classify the values `cells` (rows, columns) of an `OccupancyGrid`. -1 and 50 are unknown.

        A cell is free if its probability is below one half or, in an inflated costmap, if it is no obstacle.
        """
        known = (cells >= 0) & (cells != NO_INFORMATION_VALUE)
        is_costmap = obstacle_from >= MIN_COSTMAP_THRESHOLD
        free_limit = obstacle_from if is_costmap else min(obstacle_from, NO_INFORMATION_VALUE)
        return cls(stamp_ns, origin, cell_m, known & (cells >= obstacle_from), known & (cells < free_limit))

    def is_blocked(self, outline: Outline) -> bool | None:
        """Return whether `outline` contains an obstacle, or None if too few of its cells are known."""
        corners = self.origin.inverse().apply(outline.corners)[:, :2]
        sideways = normalise_vectors(corners[[1, 0, 3, 2]] - corners)
        inward = normalise_vectors(corners[[3, 2, 1, 0]] - corners)
        rear_m = min(REAR_MARGIN_M, float(np.linalg.norm(outline.reach)) / 5)
        corners += SIDE_MARGIN_M * sideways + np.array([[0], [0], [rear_m], [rear_m]]) * inward
        cells = corners / self.cell_m - 0.5
        low = np.clip(np.floor(cells.min(axis=0)), 0, self.free.shape[::-1]).astype(int)
        high = np.clip(np.ceil(cells.max(axis=0)) + 1, 0, self.free.shape[::-1]).astype(int)
        if (high <= low).any():
            return None
        inside = np.zeros((high - low)[::-1], np.uint8)
        window = np.s_[low[1] : high[1], low[0] : high[0]]
        cv2.fillConvexPoly(inside, (cells - low).round().astype(np.int32), (1,))
        if (self.obstacles[window] & inside).any():
            return True
        area = cv2.contourArea(cells.astype(np.float32))
        return False if (self.free[window] & inside).sum() >= MIN_FREE_RATIO * area else None
