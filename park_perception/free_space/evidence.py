"""The evidence in a tile of the free-space grid. A negative value is for free ground."""

import cv2
import numpy as np

from park_core.free_space import FREE, OBSTACLE, TILE_CELLS, UNKNOWN, Cells

# Evidence saturates at the limits of int8, so that about five views reverse any earlier conclusion.
FREE_EVIDENCE, OBSTACLE_EVIDENCE = -24, 32  # of one view
MAX_FREE_EVIDENCE, MIN_OBSTACLE_EVIDENCE = -40, 60
STORED_EVIDENCE = 80
_LEVELS = np.arange(256, dtype=np.uint8).view(np.int8)
VALUE_TABLE = np.select([_LEVELS <= MAX_FREE_EVIDENCE, _LEVELS >= MIN_OBSTACLE_EVIDENCE], [FREE, OBSTACLE], UNKNOWN)
VALUE_TABLE = VALUE_TABLE.astype(np.int8)


def create_tile() -> Cells:
    """Return a tile (TILE_CELLS, TILE_CELLS) without evidence."""
    return np.zeros((TILE_CELLS, TILE_CELLS), np.int8)


def add_evidence(target: Cells, evidence: Cells) -> None:
    """Add `evidence` to `target` in place, with saturation."""
    target[:] = cv2.add(target, evidence)


def classify_evidence(evidence: Cells) -> Cells:
    """Return the values of a `FreeSpaceGrid` for `evidence` (rows, columns)."""
    return np.asarray(cv2.LUT(evidence.view(np.uint8), VALUE_TABLE), np.int8)


def restore_evidence(cells: Cells) -> Cells:
    """Return evidence that reproduces the stored values `cells` (rows, columns)."""
    return ((cells == OBSTACLE).astype(np.int8) - (cells == FREE)) * np.int8(STORED_EVIDENCE)
