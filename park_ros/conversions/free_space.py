"""The free-space grid as an `OccupancyGrid` and its `OccupancyGridUpdate`s."""

from array import array
from dataclasses import replace

import cv2
import numpy as np

from park_core.errors import InputError
from park_core.free_space import CELL_M, FreeSpaceGrid
from park_core.pose import Pose
from park_core.slot import MAX_COORDINATE_M, MAX_HEIGHT_M
from park_ros.conversions.from_standard import Message
from park_ros.conversions.occupancy_grid import OCCUPANCY_GRID, UPDATES_SUFFIX, convert_cells
from park_ros.conversions.to_standard import StandardMessages
from park_ros.conversions.typestore import GRID_UPDATE

FREE_SPACE_TOPIC = "free_space"
FREE_SPACE_UPDATES_TOPIC = FREE_SPACE_TOPIC + UPDATES_SUFFIX


class FreeSpaceMessages:
    """Encodes successive grids: as updates while the frame, floor and extent stay the same."""

    def __init__(self, messages: StandardMessages, floor_height_m: float) -> None:
        self._messages = messages
        self._floor_height_m = floor_height_m
        self._previous: tuple[str, FreeSpaceGrid] | None = None

    def encode_grid(self, grid: FreeSpaceGrid, header: Message, is_full_due: bool) -> tuple[str, Message] | None:
        """Return the topic and the message that bring a subscriber up to `grid`, or None if nothing has changed."""
        previous, self._previous = self._previous, (header.frame_id, grid)
        create_message = self._messages.create_message
        if is_full_due or previous is None or _get_extent(*previous) != _get_extent(header.frame_id, grid):
            height, width = grid.cells.shape
            x, y = grid.origin
            origin = self._messages.build_pose(Pose.planar(x, y, z=grid.floor * self._floor_height_m))
            info = create_message(
                "nav_msgs/msg/MapMetaData", resolution=CELL_M, width=width, height=height, origin=origin
            )
            data = array("b", grid.cells.tobytes())
            return FREE_SPACE_TOPIC, create_message(OCCUPANCY_GRID, header=header, info=info, data=data)
        x, y, width, height = cv2.boundingRect((grid.cells != previous[1].cells).view(np.uint8))
        if not width:
            return None
        data = array("b", grid.cells[y : y + height, x : x + width].tobytes())
        update = create_message(GRID_UPDATE, header=header, x=x, y=y, width=width, height=height, data=data)
        return FREE_SPACE_UPDATES_TOPIC, update


class FreeSpaceFollower:
    """Rebuilds the grid from the messages of both topics."""

    def __init__(self, floor_height_m: float) -> None:
        self.grid: FreeSpaceGrid | None = None
        self._floor_height_m = floor_height_m
        self._stamp = 0, 0  # of the last full grid

    def add_message(self, message: Message) -> FreeSpaceGrid | None:
        """Apply a grid or an update, and return the current grid. An update for another full grid is ignored."""
        stamp = message.header.stamp.sec, message.header.stamp.nanosec
        if hasattr(message, "info"):
            self.grid = self._convert_grid(message)
            self._stamp = stamp
        elif self.grid and stamp >= self._stamp:
            patch, cells = convert_cells(message, message.width, message.height), self.grid.cells.copy()
            window = cells[message.y : message.y + message.height, message.x : message.x + message.width]
            if window.shape == patch.shape:
                window[:] = patch
                self.grid = replace(self.grid, cells=cells)
        return self.grid

    def _convert_grid(self, message: Message) -> FreeSpaceGrid:
        info, position = message.info, message.info.origin.position
        if not abs(info.resolution - CELL_M) < 1e-6:
            raise InputError(f"the free-space grid's resolution is {info.resolution:g} m; expected {CELL_M:g}")
        origin = position.x, position.y, position.z
        if not (np.abs(origin) <= (MAX_COORDINATE_M, MAX_COORDINATE_M, MAX_HEIGHT_M)).all():
            raise InputError(f"the free-space grid's origin is {origin}; expected |x|, |y| <= {MAX_COORDINATE_M:g} m")
        floor, cells = round(position.z / self._floor_height_m), convert_cells(message, info.width, info.height)
        return FreeSpaceGrid(floor, round(position.x / CELL_M), round(position.y / CELL_M), cells)


def _get_extent(frame: str, grid: FreeSpaceGrid) -> tuple[object, ...]:
    return frame, grid.floor, grid.first_column, grid.first_row, grid.cells.shape
