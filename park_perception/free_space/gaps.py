"""Finds gaps between parked vehicles, and beside one along a kerb, in the free-space grid."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from park_core.arrays import Floats
from park_core.free_space import CELL_M, FREE, OBSTACLE, Cells, FreeSpaceGrid
from park_core.geometry import build_parallelogram, rotate_left
from park_core.settings import Vehicle
from park_core.slot import Outline

# The strip that is searched, on each side of the path.
BEHIND_M, AHEAD_M = 14.0, 6.0
NEAR_M, FAR_M = 1.0, 10.0
MAX_BEHIND_M = 7.0  # to a gap's centre, so that it has just been seen
SOLID_KERNEL = np.ones((7, 7), np.uint8)  # removes what is too small to bound a gap
FLANK_DEPTH_M = 1.1  # behind the row's front line
EDGE_CELLS = 4
MIN_EDGE_SHARE = 0.5  # of a flank's columns that begin with an obstacle, and not with unknown ground
# The cameras see the ground under a car's bumpers and sills, so the grid shows it smaller than it is.
BUMPER_OVERHANG_M, SILL_OVERHANG_M = 0.5, 0.15
CAR_WIDTHS_M = 1.2, 2.4
CAR_LENGTHS_M = 2.5, 5.2
MIN_SIDE_CLEARANCE_M = 0.45  # both sides together
MAX_PERPENDICULAR_GAP_M = 4.6  # a wider one may be an aisle
PERPENDICULAR_DEPTH_M = 5.2
MIN_CLEAR_DEPTH_M, MAX_CLEAR_DEPTH_M = 2.5, 7.0  # ground that is free for longer is a way through
LENGTH_CLEARANCES_M = 0.7, 1.4  # of a parallel slot: the minimum, and the most that it takes
MAX_KERB_DEPTH_M = 3.0
MIN_KERB_SHARE = 0.8
KERB_CLEARANCE_M = 0.1


class Gap(NamedTuple):
    """An unpainted slot, and the depth in metres to which the grid shows it free."""

    outline: Outline
    clear_depth_m: float


class _Extent(NamedTuple):
    """A slot in the strip, in metres from the strip's first cell."""

    start_m: float
    end_m: float
    front_m: float
    depth_m: float
    clear_depth_m: float


def find_gaps(grid: FreeSpaceGrid, position: Floats, direction: Floats, vehicle: Vehicle) -> Iterator[Gap]:
    """Yield the gaps that fit `vehicle`, beside a straight path along the unit `direction` (2,) to `position` (3,)."""
    size = round((BEHIND_M + AHEAD_M) / CELL_M), round((FAR_M - NEAR_M) / CELL_M)
    for side in (1, -1):
        axes = np.array([direction, side * rotate_left(direction)])
        corner = position[:2] + np.array([-BEHIND_M, NEAR_M]) @ axes
        affine = np.column_stack([axes.T, (corner - grid.origin) / CELL_M + axes.sum(axis=0) / 2 - 0.5])
        flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
        cells = cv2.warpAffine(grid.cells.view(np.uint8), affine, size, flags=flags, borderValue=(255,)).view(np.int8)
        for extent in _Strip(cells, vehicle).find_extents():
            if (extent.start_m + extent.end_m) / 2 >= BEHIND_M - MAX_BEHIND_M:
                entrance = corner + np.array([(extent.start_m, extent.front_m), (extent.end_m, extent.front_m)]) @ axes
                corners = np.column_stack([build_parallelogram(entrance, axes[1] * extent.depth_m), [position[2]] * 4])
                yield Gap(Outline(corners).to_counter_clockwise(), extent.clear_depth_m)


class _Strip:
    """One side of the path. Columns run along it, and rows away from it."""

    def __init__(self, cells: Cells, vehicle: Vehicle) -> None:
        self._cells = cells
        self._vehicle = vehicle
        is_solid = cv2.morphologyEx((cells != FREE).view(np.uint8), cv2.MORPH_OPEN, SOLID_KERNEL)
        is_solid[-1] = 1
        first_rows = is_solid.argmax(axis=0)
        edge_rows = (first_rows + np.arange(-EDGE_CELLS, EDGE_CELLS)[:, None]).clip(0, len(cells) - 1)
        self._has_edge = (np.take_along_axis(cells, edge_rows, axis=0) == OBSTACLE).any(axis=0) & (first_rows > 0)
        self._ranges_m = first_rows * CELL_M

    def find_extents(self) -> Iterator[_Extent]:
        """Yield a slot for each run of open columns that has a car beside it, and fits."""
        if not self._has_edge.any():
            return
        front_m = np.percentile(self._ranges_m[self._has_edge], 15)
        is_flank = self._ranges_m < front_m + FLANK_DEPTH_M
        bounds = [0, *(np.flatnonzero(np.diff(is_flank)) + 1).tolist(), len(is_flank)]
        runs = [slice(0, 0), *(slice(*pair) for pair in pairwise(bounds)), slice(0, 0)]
        for before, gap, after in zip(runs, runs[1:], runs[2:], strict=False):
            if is_flank[gap.start]:
                continue
            if self._is_car(before, CAR_WIDTHS_M) and self._is_car(after, CAR_WIDTHS_M):
                extent = self._fit_perpendicular_slot(gap, max(map(self._compute_front_m, (before, after))))
            elif self._is_car(before, CAR_LENGTHS_M):
                extent = self._fit_parallel_slot(gap, self._compute_front_m(before), is_at_start=True)
            elif self._is_car(after, CAR_LENGTHS_M):
                extent = self._fit_parallel_slot(gap, self._compute_front_m(after), is_at_start=False)
            else:
                extent = None
            if extent:
                yield extent

    def _is_car(self, run: slice, sizes_m: tuple[float, float]) -> bool:
        is_complete = run.start > 0 and run.stop < len(self._ranges_m)
        has_size = sizes_m[0] <= (run.stop - run.start) * CELL_M <= sizes_m[1]
        return is_complete and has_size and bool(self._has_edge[run].mean() >= MIN_EDGE_SHARE)

    def _compute_front_m(self, run: slice) -> float:
        return float(np.median(self._ranges_m[run]))

    def _measure_clear_depth(self, centre_m: float, size_m: float, front_m: float) -> tuple[float, float]:
        """Return the depths to the first cell that is not free, and to the first obstacle, in a band of `size_m`."""
        columns = slice(round((centre_m - size_m / 2) / CELL_M), round((centre_m + size_m / 2) / CELL_M))
        band = self._cells[max(round(front_m / CELL_M), 0) :, columns]
        masks = band != FREE, band == OBSTACLE
        clear_m, obstacle_m = (float(np.append(mask.any(axis=1), True).argmax()) * CELL_M for mask in masks)
        return clear_m, obstacle_m

    def _fit_perpendicular_slot(self, gap: slice, front_m: float) -> _Extent | None:
        start_m, end_m = gap.start * CELL_M + SILL_OVERHANG_M, gap.stop * CELL_M - SILL_OVERHANG_M
        if (
            not self._vehicle.width_m + MIN_SIDE_CLEARANCE_M
            <= end_m - start_m
            <= MAX_PERPENDICULAR_GAP_M - 2 * SILL_OVERHANG_M
        ):
            return None
        front_m -= BUMPER_OVERHANG_M
        clear_m, obstacle_m = self._measure_clear_depth((start_m + end_m) / 2, self._vehicle.width_m, front_m)
        if not MIN_CLEAR_DEPTH_M <= clear_m <= MAX_CLEAR_DEPTH_M or obstacle_m < self._vehicle.length_m:
            return None
        depth_m = min(PERPENDICULAR_DEPTH_M, obstacle_m)
        return _Extent(start_m, end_m, front_m, depth_m, min(clear_m, depth_m))

    def _fit_parallel_slot(self, gap: slice, front_m: float, is_at_start: bool) -> _Extent | None:
        start_m, end_m = gap.start * CELL_M + BUMPER_OVERHANG_M, gap.stop * CELL_M - BUMPER_OVERHANG_M
        min_length_m, max_length_m = (self._vehicle.length_m + clearance_m for clearance_m in LENGTH_CLEARANCES_M)
        length_m = min(end_m - start_m, max_length_m)
        if length_m < min_length_m:
            return None
        start_m = start_m if is_at_start else end_m - length_m
        columns = slice(round(start_m / CELL_M), round((start_m + length_m) / CELL_M))
        has_kerb = self._has_edge[columns] & (self._ranges_m[columns] <= front_m + MAX_KERB_DEPTH_M)
        if has_kerb.mean() < MIN_KERB_SHARE:  # a junction
            return None
        front_m -= 2 * SILL_OVERHANG_M
        clear_m, _ = self._measure_clear_depth(start_m + length_m / 2, self._vehicle.length_m, front_m)
        depth_m = clear_m - KERB_CLEARANCE_M
        if depth_m < self._vehicle.width_m:
            return None
        return _Extent(start_m, start_m + length_m, front_m, depth_m, depth_m)
