"""The ground as one view shows it: free cells, and the cells at which obstacles stand."""

from dataclasses import dataclass
from enum import IntEnum

from park_core.arrays import Floats, Image


class GroundClass(IntEnum):
    """What is known about one cell of ground from one view."""

    UNSEEN = 0  # outside the cameras' images, or occluded by a tall obstacle
    FREE = 1
    LOW_OBSTACLE = 2  # a wheel stop or a kerb
    CONTACT = 3  # the edge of a tall obstacle that is nearest to the camera


@dataclass(frozen=True, eq=False)
class GroundView:
    """A grid over an observation's footprint. Rows run toward the footprint's corner 1, and columns toward 3."""

    classes: Image  # (rows, columns) uint8, of `GroundClass`
    camera_indices: Image  # (rows, columns) uint8: the row of `cameras` that shows each cell
    cameras: Floats  # (N, 2): the column and row under each camera, where (0, 0) is the first cell's centre

    def compute_cell_axes(self, footprint: Floats) -> tuple[Floats, Floats]:
        """Return the steps (2, 2) in metres of one column and one row over `footprint` (4, 3), and cell (0, 0)."""
        row_count, column_count = self.classes.shape
        axes = (footprint[3:0:-2, :2] - footprint[0, :2]) / ((column_count,), (row_count,))
        return axes, footprint[0, :2] + (axes[0] + axes[1]) / 2
