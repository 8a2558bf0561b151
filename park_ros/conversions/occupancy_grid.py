"""Converts occupancy grids and their incremental updates for the obstacle veto."""

import numpy as np
from numpy.typing import NDArray

from park_core.errors import InputError
from park_pipeline.obstacle_veto import CostGrid, GridPatch, ObstacleVeto
from park_ros.conversions.from_standard import Message, convert_pose, convert_stamp, get_frame_id

OCCUPANCY_GRID = "nav_msgs/msg/OccupancyGrid"
UPDATES_SUFFIX = "_updates"  # appended to a grid's topic. Nav2 sends only updates while the grid's origin is fixed
MIN_CELL_M, MAX_CELL_M = 0.005, 5.0
MAX_CELL_COUNT = 25_000_000


def add_obstacle_message(veto: ObstacleVeto, message: Message, now_ns: int) -> None:
    """Pass an `OccupancyGrid` or an `OccupancyGridUpdate`, received at `now_ns`, to `veto`."""
    stamp_ns = convert_stamp(message.header.stamp)
    if not hasattr(message, "info"):
        cells = convert_cells(message, message.width, message.height)
        veto.add_patch(GridPatch(stamp_ns, message.y, message.x, cells), now_ns)
        return
    info = message.info
    if not MIN_CELL_M <= info.resolution <= MAX_CELL_M:
        raise InputError(f"a grid's resolution is {info.resolution:g} m; expected {MIN_CELL_M:g} to {MAX_CELL_M:g}")
    origin = convert_pose(info.origin.position, info.origin.orientation)
    cells = convert_cells(message, info.width, info.height)
    veto.add_grid(CostGrid(stamp_ns, get_frame_id(message), origin, info.resolution, cells), now_ns)


def convert_cells(message: Message, width: int, height: int) -> NDArray[np.int8]:
    """Return the data (`height`, `width`) of a grid or an update. Raise `InputError` if its size is wrong."""
    if not 0 < width * height <= MAX_CELL_COUNT:
        raise InputError(f"a grid has {width} x {height} cells; expected 1 to {MAX_CELL_COUNT} in all")
    if len(message.data) != width * height:
        raise InputError(f"a {width} x {height} grid has {len(message.data)} values; expected {width * height}")
    return np.asarray(message.data, np.int8).reshape(height, width)
