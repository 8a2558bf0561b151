"""Applies an occupancy grid from the vehicle's other sensors to the slot map, so that it can veto `vacant`."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from park_core.arrays import NS_PER_S
from park_core.errors import InputError
from park_core.pose import Pose
from park_core.settings import Mapper
from park_core.slot import Observation
from park_core.transform_buffer import MissingTransformError
from park_perception.slot_map import ObstacleGrid, SlotMap
from park_predict.choice import ChoiceError, NoChoice

MAX_PENDING_GRIDS = 16  # grids that wait for the pose at their stamp
REAPPLY_PERIOD_NS = NS_PER_S // 2  # outlines are refined while the grid stays the same


@dataclass(frozen=True, eq=False)
class CostGrid:
    """An occupancy grid in the frame in which it was published."""

    stamp_ns: int  # 0: unknown
    frame: str
    origin: Pose  # of the corner of cell (0, 0) in `frame`; the column index grows along its x axis
    cell_m: float
    cells: NDArray[np.int8]  # (rows, columns), from 0 to 100, or -1 where unknown


@dataclass(frozen=True, eq=False)
class GridPatch:
    """New values for a rectangle of the last `CostGrid`."""

    stamp_ns: int  # 0: unknown
    row: int
    column: int
    cells: NDArray[np.int8]  # (rows, columns)


class ObstacleVeto:
    """Tracks the newest grid, and reports when there is no current one."""

    def __init__(self, settings: Mapper, get_frame_pose: Callable[[str, int], Pose]) -> None:
        """`get_frame_pose(frame, stamp_ns)` returns the pose of a frame in the layer's frame."""
        self._settings = settings
        self._get_frame_pose = get_frame_pose
        self._newest_grid: CostGrid | None = None
        self._full_grid_stamp_ns = 0
        self._pending_grids: deque[CostGrid] = deque(maxlen=MAX_PENDING_GRIDS)
        self._localised_grid: ObstacleGrid | None = None
        self._transform_error = ""
        self._applied_ns = 0
        self._applied_slot_ids: set[int] = set()

    def apply_settings(self, settings: Mapper) -> None:
        """Use the timeout of `settings` from now on, and its threshold from the next grid on."""
        self._settings = settings

    def add_grid(self, grid: CostGrid, now_ns: int) -> None:
        """Replace the grid. One without a stamp is taken to be from `now_ns`."""
        self._full_grid_stamp_ns = grid.stamp_ns
        self._enqueue_grid(grid, now_ns)

    def add_patch(self, patch: GridPatch, now_ns: int) -> None:
        """Update a part of the last grid, which then takes the stamp of `patch`."""
        grid = self._newest_grid
        if grid is None:
            raise InputError(f"a grid update arrived before any full grid on {self._settings.obstacle_topic}")
        if 0 < patch.stamp_ns < self._full_grid_stamp_ns:  # latched, and superseded since
            return
        row_count, column_count = patch.cells.shape
        cells = grid.cells.copy()
        window = cells[patch.row : patch.row + row_count, patch.column : patch.column + column_count]
        if min(patch.row, patch.column) < 0 or window.shape != patch.cells.shape:
            raise InputError(
                f"a {column_count} x {row_count} grid update at ({patch.column}, {patch.row}) "
                f"exceeds the {cells.shape[1]} x {cells.shape[0]} grid"
            )
        window[:] = patch.cells
        self._enqueue_grid(replace(grid, stamp_ns=patch.stamp_ns, cells=cells), now_ns)

    def apply_grid(self, slot_map: SlotMap, latest_observation: Observation, now_ns: int) -> None:
        """Test the slots around the vehicle against the newest grid whose pose is known, if either has changed."""
        has_new_grid = self._localise_newest_grid()
        slot_ids = {sighting.slot_id for sighting in latest_observation.sightings}
        is_due = abs(now_ns - self._applied_ns) >= REAPPLY_PERIOD_NS or not slot_ids <= self._applied_slot_ids
        if self._localised_grid and (has_new_grid or is_due):
            self._applied_ns, self._applied_slot_ids = now_ns, slot_ids
            slot_map.apply_obstacle_grid(self._localised_grid, latest_observation.viewpoint.position)

    def check_grid_age(self, now_ns: int) -> NoChoice | None:
        """Return why no slot may be offered, or None if the applied grid is within `mapper.obstacle_timeout_s`."""
        timeout_s, grid = self._settings.obstacle_timeout_s, self._localised_grid
        if grid and abs(now_ns - grid.stamp_ns) <= timeout_s * NS_PER_S:
            return None
        if self._newest_grid is None:
            cause = "none has arrived"
        elif self._transform_error:
            cause = self._transform_error
        else:
            cause = f"none is stamped within {timeout_s:g} s of now (mapper.obstacle_timeout_s)"
        reason = f"no current obstacle grid on {self._settings.obstacle_topic}: {cause}"
        return NoChoice(reason, ChoiceError.NO_OBSTACLE_GRID)

    def _enqueue_grid(self, grid: CostGrid, now_ns: int) -> None:
        self._newest_grid = replace(grid, stamp_ns=grid.stamp_ns or now_ns)
        self._pending_grids.append(self._newest_grid)

    def _localise_newest_grid(self) -> bool:
        for index, grid in reversed(list(enumerate(self._pending_grids))):
            try:
                origin = self._get_frame_pose(grid.frame, grid.stamp_ns) @ grid.origin
            except MissingTransformError as error:
                self._transform_error = str(error)
                continue
            for _ in range(index + 1):
                self._pending_grids.popleft()
            self._transform_error = ""
            self._localised_grid = ObstacleGrid.from_cells(
                grid.stamp_ns, origin, grid.cell_m, grid.cells, self._settings.obstacle_from
            )
            return True
        return False
