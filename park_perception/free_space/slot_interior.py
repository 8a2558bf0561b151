"""Accumulates, over many views, where one slot's interior is clear and where something stands in it."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from park_core.arrays import Floats, Image, Indices, Mask
from park_core.enums import SlotType
from park_core.geometry import compute_lengths
from park_core.ground import GroundClass, GroundView
from park_core.slot import Outline

CELL_M = 0.08
SIDE_MARGIN_M = 0.3  # along each separating line, where a neighbour's mirror or tyre is no obstacle
BORDER_CELLS = 2  # the tolerance for errors of the pose and the stitching, in each direction
BORDER_KERNEL = np.ones((2 * BORDER_CELLS + 1,) * 2, np.uint8)
MAX_OVERHANG_SHARE = 0.45  # of the width, which the image of a neighbour may cover
MIN_OVERHANG_RANGE_M = 2.5  # from the camera
NEAR_OVERHANG_CELLS = 2  # the limit within that range
OVERHANG_KERNEL = np.ones((7, 1), np.uint8)
REAR_SEARCH_M = 0.8  # behind the outline, for a wall
FRONT_MARGIN_M = 0.1
NEAREST_INVERSE = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP

# A cell's score rises with each view that shows an obstacle near it, and falls with each that shows none.
HIT_SCORE, MISS_SCORE = 3, -2
MIN_SCORE, MAX_SCORE = -6, 15  # at MIN_SCORE the cell is clear
OBSTACLE_SCORE = 7
MIN_CLEAR_SHARE = 0.85  # of a row's cells. The rest may be occluded by a neighbour, or misclassified
MIN_WALL_SHARE = 0.6  # of the columns
WALL_THICKNESS_M = 0.5  # the depth over which the contacts of one wall scatter
MIN_LOW_OBSTACLE_WIDTH_M = 0.6  # including the border
MIN_WALL_DEPTH_M = {SlotType.PERPENDICULAR: 4.4, SlotType.SLANTED: 4.0, SlotType.PARALLEL: 1.8}
MIN_WHEEL_STOP_DEPTH_M = 3.0  # a nearer low obstacle would leave a vehicle in the aisle


class Findings(NamedTuple):
    """Depths in metres from the entrance. Each but the first is 0 if there is no such thing."""

    clear_depth_m: float
    obstacle_m: float
    wall_m: float  # a wall or a car behind the slot, or the kerb of a parallel slot
    wheel_stop_m: float


class SlotInterior:
    """Scores for tall and for low obstacles, on a grid whose rows are parallel to the slot's entrance."""

    def __init__(self, outline: Outline) -> None:
        self.type = outline.type
        entrance, depth_m = outline.entrance[1] - outline.entrance[0], float(compute_lengths(outline.reach))
        skew_m = float(entrance @ outline.reach) / depth_m
        width_m = math.sqrt(max(entrance @ entrance - skew_m**2, 1.0))
        column_count = round((width_m - 2 * SIDE_MARGIN_M) / CELL_M)
        row_count = round((depth_m + REAR_SEARCH_M) / CELL_M)
        # Positions across the slot are shares of its entrance, so that they stay valid while the outline is refined.
        self._column_share = CELL_M / width_m
        self._first_share = 0.5 - (column_count - 1) / 2 * self._column_share
        self._depths_m = FRONT_MARGIN_M + np.arange(row_count) * CELL_M
        # In a slanted slot, a column's distance along the centre line differs from its distance to the entrance.
        self._skews_m = (np.arange(column_count) - (column_count - 1) / 2) * self._column_share * skew_m
        self._tall = np.zeros((row_count, column_count), np.int8)
        self._low = np.zeros_like(self._tall)

    def add_view(self, ground: GroundView, axes: Floats, is_facing: Mask) -> bool:
        """Score `ground`, and return whether it shows an obstacle in the slot.

        The rows of `axes` (3, 2) are the entrance vector, one metre inward, and the first corner, in its cells.
        Obstacles count only from the cameras in `is_facing` (N,): to the others, a neighbour may overhang the slot.
        """
        first = np.array(
            [self._first_share - BORDER_CELLS * self._column_share, FRONT_MARGIN_M - BORDER_CELLS * CELL_M]
        )
        affine = axes.T @ np.array([[self._column_share, 0, first[0]], [0, CELL_M, first[1]], [0, 0, 1]])
        row_count, column_count = self._tall.shape
        size = column_count + 2 * BORDER_CELLS, row_count + 2 * BORDER_CELLS
        patch = cv2.warpAffine(ground.classes, affine, size, flags=NEAREST_INVERSE)
        inner = np.s_[BORDER_CELLS:-BORDER_CELLS, BORDER_CELLS:-BORDER_CELLS]
        is_free = patch == GroundClass.FREE.value
        is_low = patch == GroundClass.LOW_OBSTACLE.value
        tall_scores = cv2.erode((is_free | is_low).view(np.uint8), BORDER_KERNEL)[inner].view(np.int8) * MISS_SCORE
        low_scores = cv2.erode(is_free.view(np.uint8), BORDER_KERNEL)[inner].view(np.int8) * MISS_SCORE
        contacts = (patch[inner] == GroundClass.CONTACT.value).view(np.uint8)
        lows = is_low[inner].view(np.uint8).copy()
        has_hit = False
        if contacts.any() or lows.any():
            owners: Image = cv2.warpAffine(ground.camera_indices, affine, size, flags=NEAREST_INVERSE)[inner]
            is_trusted = is_facing.view(np.uint8).take(owners)
            contacts &= is_trusted
            if contacts.any():
                camera_depth_m = np.linalg.solve(axes[:2].T, (ground.cameras[is_facing] - axes[2]).T)[1].max()
                is_distant = self._depths_m - camera_depth_m > MIN_OVERHANG_RANGE_M
                max_widths = np.where(is_distant, int(MAX_OVERHANG_SHARE * column_count), NEAR_OVERHANG_CELLS)
                contacts[_find_overhang(is_free | is_low, max_widths)] = 0
            lows &= is_trusted
        for hits, scores, totals in ((contacts, tall_scores, self._tall), (lows, low_scores, self._low)):
            if hits.any():
                has_hit = True
                scores += cv2.dilate(hits, BORDER_KERNEL).view(np.int8) * HIT_SCORE
            totals += scores
            np.minimum(np.maximum(totals, MIN_SCORE), MAX_SCORE, out=totals)
        return has_hit

    def forget_clear_ground(self) -> None:
        """Keep only the evidence for obstacles, so that the ground must be seen clear again."""
        self._tall.clip(0, out=self._tall)

    def mark_obstacle(self, depth_m: float) -> None:
        """Assume an obstacle at `depth_m`, until that row has been seen clear."""
        row = np.clip(round((depth_m - FRONT_MARGIN_M) / CELL_M) - BORDER_CELLS, 0, len(self._tall) - 1)
        self._tall[row, ::2] = MAX_SCORE  # a full row would be a wall

    def is_flat_at(self, depth_m: float) -> bool:
        """Return whether the row at `depth_m` has been seen without a low obstacle."""
        row = round((depth_m - FRONT_MARGIN_M) / CELL_M)
        return 0 <= row < len(self._low) and bool(self._low[row].max() == MIN_SCORE)

    def compute_findings(self, depth_m: float) -> Findings:
        """Return what the scores show in a slot of `depth_m`."""
        is_unclear = (self._tall == MIN_SCORE).sum(axis=1) < MIN_CLEAR_SHARE * self._tall.shape[1]
        is_unclear[-1] = True
        is_obstacle = self._tall >= OBSTACLE_SCORE
        wheel_stop_m = 0.0
        if self._low.max() >= OBSTACLE_SCORE:
            is_low = self._low >= OBSTACLE_SCORE
            if self.type is SlotType.PARALLEL:
                is_obstacle |= is_low
            else:
                wheel_stop_m = self._locate_low_obstacle(is_low)
        obstacle_m, wall_m = self._locate_obstacle(is_obstacle) if is_obstacle.any() else (0.0, 0.0)
        if 0 < wheel_stop_m < MIN_WHEEL_STOP_DEPTH_M:
            obstacle_m, wheel_stop_m = min(wheel_stop_m, obstacle_m or math.inf), 0.0
        clear_depth_m = 0.0
        if not is_unclear[0]:
            clear_depth_m = float(self._depths_m[is_unclear.argmax()]) + (BORDER_CELLS - 0.5) * CELL_M
        clear_depth_m = min(clear_depth_m, obstacle_m or math.inf, depth_m)
        return Findings(clear_depth_m, obstacle_m if obstacle_m < depth_m else 0.0, wall_m, wheel_stop_m)

    def _locate_low_obstacle(self, is_low: Image) -> float:
        """Return the depth along the centre line at which a low obstacle begins, or 0 if it is too narrow."""
        columns = np.flatnonzero(is_low.any(axis=0))
        min_count = round(MIN_LOW_OBSTACLE_WIDTH_M / CELL_M)
        if len(columns) < min_count:
            return 0.0
        front_depths_m = self._depths_m[is_low.argmax(axis=0)[columns]]
        depths_m = np.sort(front_depths_m + self._skews_m[columns])
        return max(float(depths_m[min_count // 2]) + BORDER_CELLS * CELL_M, FRONT_MARGIN_M)

    def _locate_obstacle(self, is_obstacle: Image) -> tuple[float, float]:
        """Return the depth of the nearest obstacle, and that of a wall behind the slot."""
        columns = is_obstacle.any(axis=0)
        front_depths_m = self._depths_m[is_obstacle.argmax(axis=0)[columns]] + BORDER_CELLS * CELL_M
        # The end of a slanted slot is parallel to its entrance, or square to its separators.
        for depths_m in (front_depths_m, front_depths_m + self._skews_m[columns]):
            nearest_m = float(depths_m.min())
            is_wide = np.count_nonzero(depths_m < nearest_m + WALL_THICKNESS_M) >= MIN_WALL_SHARE * len(columns)
            if is_wide and nearest_m >= MIN_WALL_DEPTH_M[self.type]:
                return 0.0, nearest_m
        return float(front_depths_m.min()), 0.0


def _find_overhang(is_ground: Mask, max_widths: Indices) -> Mask:
    """Return the cells (rows, columns) under a neighbour's image, which reaches in from one side without a gap.

    `is_ground` includes the border, and `max_widths` (rows,) is in cells. A row without open ground may be a wall, and
    has no overhang.
    """
    is_open = cv2.erode(is_ground.view(np.uint8), OVERHANG_KERNEL)[BORDER_CELLS:-BORDER_CELLS] > 0
    columns = np.arange(is_open.shape[1] - 2 * BORDER_CELLS)
    left, right = ((is_open[:, ::step].argmax(axis=1) - BORDER_CELLS).clip(max=max_widths) for step in (1, -1))
    return np.asarray((columns < left[:, None]) | (columns[::-1] < right[:, None]))
