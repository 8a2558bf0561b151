"""Fuses the ground of all views into one grid per floor, and moves it with the localiser's corrections."""

import math
from collections import defaultdict, deque
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.typing import NDArray

from park_core.arrays import Floats
from park_core.correction import Correction
from park_core.free_space import (
    CELL_M,
    TILE_CELLS,
    UNKNOWN,
    Cells,
    FreeSpaceGrid,
    TileKey,
    find_tile_windows,
    join_tiles,
)
from park_core.ground import GroundClass, GroundView
from park_core.pose import Pose
from park_core.slot import Observation
from park_perception.free_space.evidence import (
    FREE_EVIDENCE,
    OBSTACLE_EVIDENCE,
    add_evidence,
    classify_evidence,
    create_tile,
    restore_evidence,
)

VIEW_CELLS = 152  # the side of the square that one view updates, around the middle of its footprint
MAX_TRAVEL_CELLS = 30  # along each axis, within one submap
SUBMAP_CELLS = VIEW_CELLS + 2 * MAX_TRAVEL_CELLS
MAX_SUBMAP_COUNT = 600  # 27 MB, for about 2 km. Older ground no longer moves
MIN_DISPLACEMENT_M = 0.05
OBSTACLE_KERNEL = np.ones((3, 3), np.uint8)  # so that errors of the pose do not erase a thin obstacle
SUBMAP_CORNERS_M = np.array([(0, 0, 0), (1, 0, 0), (0, 1, 0), (1, 1, 0)]) * SUBMAP_CELLS * CELL_M


@dataclass(eq=False)
class _Submap:
    """The evidence from a few metres of driving, which a correction moves as a rigid body."""

    floor: int
    first_column: int
    first_row: int
    first_stamp_ns: int
    last_stamp_ns: int
    pose: Pose  # of the corner of cell (0, 0)
    drawn_pose: Pose  # as the tiles show it
    evidence: Cells = field(default_factory=lambda: np.zeros((SUBMAP_CELLS, SUBMAP_CELLS), np.int8))
    tile_keys: list[TileKey] = field(default_factory=list)


class FreeSpaceMap:
    """Tiles of evidence: the sum of the stored site, which never moves, and this run's submaps.

    A view is added to its submap and to the tiles. After a correction, the tiles are redrawn from the submaps.
    """

    def __init__(self, floor_height_m: float, stored_tiles: Iterable[FreeSpaceGrid] = ()) -> None:
        self.revision = 0  # counts the changes
        self._floor_height_m = floor_height_m
        self._fixed_tiles = {tile.tile_key: restore_evidence(tile.cells) for tile in stored_tiles}
        self._tiles = {key: tile.copy() for key, tile in self._fixed_tiles.items()}
        self._submaps: deque[_Submap] = deque()  # oldest first
        self._submaps_by_tile: dict[TileKey, set[_Submap]] = defaultdict(set)
        self._active: _Submap | None = None
        self._outdated_keys: set[TileKey] = set()
        self._unsaved_keys: set[TileKey] = set()
        self._hides_fixed_tiles = False

    def compute_floor(self, height_m: float) -> int:
        """Return the number of the floor at `height_m`."""
        return round(height_m / self._floor_height_m)

    def integrate_view(self, observation: Observation, ground: GroundView) -> None:
        """Add the `ground` of `observation`, which is in the layer's frame."""
        footprint, stamp_ns = observation.footprint, observation.stamp_ns
        x, y, z = ((footprint[0] + footprint[2]) / 2).tolist()
        floor = self.compute_floor(z)
        column, row = math.floor(x / CELL_M) - VIEW_CELLS // 2, math.floor(y / CELL_M) - VIEW_CELLS // 2
        evidence = _compute_evidence(ground, footprint, column, row)
        submap = self._select_submap(floor, column, row, stamp_ns)
        submap.last_stamp_ns = stamp_ns
        top, left = row - submap.first_row, column - submap.first_column
        add_evidence(submap.evidence[top : top + VIEW_CELLS, left : left + VIEW_CELLS], evidence)
        for key, tile_window, window in find_tile_windows(floor, column, row, evidence.shape):
            if key not in self._tiles:
                self._tiles[key] = create_tile()
            add_evidence(self._tiles[key][tile_window], evidence[window])
            self._unsaved_keys.add(key)
        self.revision += 1

    def apply_correction(self, correction: Correction) -> None:
        """Move this run's ground by `correction`. Tiles are redrawn when they are next read."""
        if correction.hides_stored_slots != self._hides_fixed_tiles:
            self._hides_fixed_tiles = correction.hides_stored_slots
            self._invalidate_tiles(self._fixed_tiles)
        if correction.discards_new_slots:
            self._invalidate_tiles(self._submaps_by_tile)
            self._submaps.clear()
            self._submaps_by_tile.clear()
            self._active = None
        if not correction.transforms:
            return
        for submap in self._submaps:
            if transform := correction.find_transform((submap.first_stamp_ns + submap.last_stamp_ns) // 2):
                submap.pose = transform @ submap.pose
                offsets_m = submap.pose.apply(SUBMAP_CORNERS_M) - submap.drawn_pose.apply(SUBMAP_CORNERS_M)
                if np.abs(offsets_m).max() > MIN_DISPLACEMENT_M:
                    self._remove_from_tiles(submap)
                    self._invalidate_tiles(submap.tile_keys)
                    self._place_submap(submap)
                    self._invalidate_tiles(submap.tile_keys)
                    self._active = None

    def build_local_grid(self, position: Floats, range_m: float) -> FreeSpaceGrid | None:
        """Return the known tiles within `range_m` of `position` (3,) along both axes, or None if there are none."""
        column, row = np.floor((position[:2] - range_m) / CELL_M).astype(int).tolist()
        shape = (round(2 * range_m / CELL_M),) * 2
        windows = find_tile_windows(self.compute_floor(position[2]), column, row, shape)
        keys = [key for key, _, _ in windows if key in self._tiles or key in self._outdated_keys]
        return join_tiles([self._build_tile(key) for key in keys]) if keys else None

    def build_tiles(self) -> list[FreeSpaceGrid]:
        """Return all tiles that have a known cell, of all floors."""
        tiles = [self._build_tile(key) for key in sorted(self._tiles.keys() | self._outdated_keys)]
        return [tile for tile in tiles if tile.cells.max() > UNKNOWN]

    def pop_unsaved_tiles(self) -> list[FreeSpaceGrid]:
        """Return the tiles that may have changed since the last call."""
        tiles = [self._build_tile(key) for key in sorted(self._unsaved_keys)]
        self._unsaved_keys.clear()
        return tiles

    def _select_submap(self, floor: int, column: int, row: int, stamp_ns: int) -> _Submap:
        """Return the submap that holds a view whose first cell is at `column` and `row`."""
        if (active := self._active) and active.floor == floor and stamp_ns >= active.last_stamp_ns:
            offsets = column - active.first_column, row - active.first_row
            if min(offsets) >= 0 and max(offsets) <= 2 * MAX_TRAVEL_CELLS:
                return active
        column, row = column - MAX_TRAVEL_CELLS, row - MAX_TRAVEL_CELLS
        pose = Pose.planar(column * CELL_M, row * CELL_M, z=floor * self._floor_height_m)
        self._active = _Submap(floor, column, row, stamp_ns, stamp_ns, pose, pose)
        self._submaps.append(self._active)
        self._place_submap(self._active)
        if len(self._submaps) > MAX_SUBMAP_COUNT:
            self._fix_oldest_submap()
        return self._active

    def _place_submap(self, submap: _Submap) -> None:
        submap.drawn_pose = submap.pose
        corners = submap.pose.apply(SUBMAP_CORNERS_M)
        column, row = np.floor(corners[:, :2].min(axis=0) / CELL_M).astype(int).tolist()
        width, height = np.ceil(np.ptp(corners[:, :2], axis=0) / CELL_M).astype(int).tolist()
        windows = find_tile_windows(self.compute_floor(corners[0, 2]), column, row, (height + 1, width + 1))
        submap.tile_keys = [key for key, _, _ in windows]
        for key in submap.tile_keys:
            self._submaps_by_tile[key].add(submap)

    def _remove_from_tiles(self, submap: _Submap) -> None:
        for key in submap.tile_keys:
            self._submaps_by_tile[key].discard(submap)

    def _fix_oldest_submap(self) -> None:
        submap = self._submaps.popleft()
        self._remove_from_tiles(submap)
        if self._hides_fixed_tiles:  # it is not in the site's frame
            self._invalidate_tiles(submap.tile_keys)
            return
        for key in submap.tile_keys:
            add_evidence(self._fixed_tiles.setdefault(key, create_tile()), _draw_submap(submap, key))

    def _invalidate_tiles(self, keys: Collection[TileKey]) -> None:
        self._outdated_keys.update(keys)
        self._unsaved_keys.update(keys)
        self.revision += 1

    def _build_tile(self, key: TileKey) -> FreeSpaceGrid:
        if key in self._outdated_keys:
            self._outdated_keys.remove(key)
            fixed = None if self._hides_fixed_tiles else self._fixed_tiles.get(key)
            tile = self._tiles[key] = create_tile() if fixed is None else fixed.copy()
            for submap in sorted(self._submaps_by_tile.get(key, ()), key=lambda entry: entry.first_stamp_ns):
                add_evidence(tile, _draw_submap(submap, key))
        floor, x, y = key
        return FreeSpaceGrid(floor, x * TILE_CELLS, y * TILE_CELLS, classify_evidence(self._tiles[key]))


def _compute_evidence(ground: GroundView, footprint: Floats, column: int, row: int) -> Cells:
    """Return the evidence (VIEW_CELLS, VIEW_CELLS) of `ground`, from the layer's cell at `column` and `row` on."""
    cell_axes, origin = ground.compute_cell_axes(footprint)
    affine = np.column_stack([cell_axes.T, origin]) / CELL_M
    affine[:, 2] -= (column + 0.5, row + 0.5)
    classes = cv2.warpAffine(ground.classes, affine, (VIEW_CELLS, VIEW_CELLS), flags=cv2.INTER_NEAREST)
    is_obstacle = cv2.dilate(classes, OBSTACLE_KERNEL) >= GroundClass.LOW_OBSTACLE.value
    is_free = (classes == GroundClass.FREE.value) & ~is_obstacle
    evidence: NDArray[np.int8] = is_obstacle.view(np.int8) * np.int8(OBSTACLE_EVIDENCE)
    evidence += is_free.view(np.int8) * np.int8(FREE_EVIDENCE)
    return evidence


def _draw_submap(submap: _Submap, key: TileKey) -> Cells:
    """Return the evidence of `submap` on the tile `key`."""
    rotation = submap.drawn_pose.rotation[:2, :2]
    offset = submap.drawn_pose.position[:2] / CELL_M + rotation @ (0.5, 0.5) - np.array(key[1:]) * TILE_CELLS - 0.5
    affine, size = np.column_stack([rotation, offset]), (TILE_CELLS, TILE_CELLS)
    return cv2.warpAffine(submap.evidence.view(np.uint8), affine, size, flags=cv2.INTER_NEAREST).view(np.int8)
