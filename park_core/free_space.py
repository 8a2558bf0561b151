"""The free-space grid of one floor, in the layer's frame."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from park_core.arrays import Floats
from park_core.errors import InputError

type Cells = NDArray[np.int8]
type TileKey = tuple[int, int, int]  # the floor, and the tile's index along x and along y
type Window = tuple[slice, slice]

CELL_M = 0.1
TILE_CELLS = 128  # the side of the squares in which a grid is kept and stored
# The values of a cell, as in `nav_msgs/OccupancyGrid`.
UNKNOWN = -1
FREE = 0
OBSTACLE = 100
MAX_CELL_COUNT = 100_000_000  # a square kilometre


@dataclass(frozen=True, eq=False)
class FreeSpaceGrid:
    """A rectangle of cells of `CELL_M`. Columns run along the frame's x axis, and rows along y."""

    floor: int
    first_column: int  # the x of the corner of cell (0, 0), in cells
    first_row: int
    cells: Cells  # (rows, columns), of UNKNOWN, FREE and OBSTACLE

    @property
    def origin(self) -> Floats:
        """The x and y (2,) of the corner of cell (0, 0), in metres."""
        return np.array([self.first_column, self.first_row]) * CELL_M

    @property
    def tile_key(self) -> TileKey:
        """The key of the tile that contains cell (0, 0)."""
        return self.floor, self.first_column // TILE_CELLS, self.first_row // TILE_CELLS

    def split_into_tiles(self) -> list["FreeSpaceGrid"]:
        """Return the tiles that this grid overlaps. Their cells outside it are UNKNOWN."""
        tiles = []
        for (floor, x, y), tile_window, window in find_tile_windows(
            self.floor, self.first_column, self.first_row, self.cells.shape
        ):
            cells = np.full((TILE_CELLS, TILE_CELLS), UNKNOWN, np.int8)
            cells[tile_window] = self.cells[window]
            tiles.append(FreeSpaceGrid(floor, x * TILE_CELLS, y * TILE_CELLS, cells))
        return tiles

    def sample_points(self, points: Floats) -> Cells:
        """Return the values (...) at `points` (..., 2 or 3) in metres. Outside the grid they are UNKNOWN."""
        indices = np.floor((points[..., :2] - self.origin) / CELL_M).astype(int)
        is_inside = ((indices >= 0) & (indices < self.cells.shape[::-1])).all(axis=-1)
        values = np.full(is_inside.shape, UNKNOWN, np.int8)
        columns, rows = indices[is_inside].T
        values[is_inside] = self.cells[rows, columns]
        return values


def join_tiles(tiles: Sequence[FreeSpaceGrid]) -> FreeSpaceGrid:
    """Return the smallest grid that holds `tiles`, which are of one floor. Raise `InputError` if it is too large."""
    columns, rows = [tile.first_column for tile in tiles], [tile.first_row for tile in tiles]
    first_column, first_row = min(columns), min(rows)
    width, height = max(columns) - first_column + TILE_CELLS, max(rows) - first_row + TILE_CELLS
    if width * height > MAX_CELL_COUNT:
        raise InputError(f"the free space spans {width * CELL_M:.0f} x {height * CELL_M:.0f} m; expected at most 1 km²")
    cells = np.full((height, width), UNKNOWN, np.int8)
    for tile in tiles:
        cells[tile.first_row - first_row :, tile.first_column - first_column :][:TILE_CELLS, :TILE_CELLS] = tile.cells
    return FreeSpaceGrid(tiles[0].floor, first_column, first_row, cells)


def join_tiles_by_floor(tiles: Iterable[FreeSpaceGrid]) -> dict[int, FreeSpaceGrid]:
    """Return one grid for each floor that `tiles` cover."""
    by_floor: dict[int, list[FreeSpaceGrid]] = {}
    for tile in tiles:
        by_floor.setdefault(tile.floor, []).append(tile)
    return {floor: join_tiles(floor_tiles) for floor, floor_tiles in sorted(by_floor.items())}


def find_tile_windows(
    floor: int, first_column: int, first_row: int, shape: tuple[int, ...]
) -> Iterator[tuple[TileKey, Window, Window]]:
    """Yield each tile under a rectangle of `shape` (rows, columns), and their overlap in the tile and in it."""
    for (y, tile_rows, rows), (x, tile_columns, columns) in product(
        _split_interval(first_row, shape[0]), _split_interval(first_column, shape[1])
    ):
        yield (floor, x, y), (tile_rows, tile_columns), (rows, columns)


def _split_interval(start: int, length: int) -> Iterator[tuple[int, slice, slice]]:
    for index in range(start // TILE_CELLS, (start + length - 1) // TILE_CELLS + 1):
        tile_start = index * TILE_CELLS
        low, high = max(start, tile_start), min(start + length, tile_start + TILE_CELLS)
        yield index, slice(low - tile_start, high - tile_start), slice(low - start, high - start)
