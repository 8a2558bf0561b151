"""Decodes the surface head's output into a map of free ground and obstacles."""

from dataclasses import dataclass

import cv2
import numpy as np

from park_core.arrays import Floats, Image
from park_perception import fields
from park_perception.fields import SurfaceClass
from park_perception.view import GroundGrid, View

OBSTACLE_LOGIT_BIAS = 0.5  # a missed obstacle costs more than a false one
MAX_BLACK_LEVEL = 6  # ground that is this dark is never reported as free


@dataclass(frozen=True, eq=False)
class Surface:
    """The SurfaceClass of each cell of `grid`, as `classes` (rows, columns) of uint8.

    A tall obstacle covers its whole image in the view, which extends away from the camera. Only its edge nearest to
    the camera lies on the ground.
    """

    classes: Image
    grid: GroundGrid

    def resample(self, grid: GroundGrid) -> Image:
        """Return the classes (height, width) at the pixels of `grid`, from the nearest cells."""
        scale = grid.metres_per_pixel / self.grid.metres_per_pixel
        offset = np.array(self.grid.origin) - scale * np.array(grid.origin)
        flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
        affine = np.column_stack([scale * np.eye(2), offset])
        return cv2.warpAffine(self.classes, affine, grid.size, flags=flags, borderMode=cv2.BORDER_REPLICATE)

    def sample_classes(self, pixels: Floats) -> Image:
        """Return the classes (...) nearest to `pixels` (..., 2) of the view at the network's scale."""
        cells = (pixels / fields.SURFACE_STRIDE).astype(int)
        indices = np.ravel_multi_index((cells[..., 1], cells[..., 0]), self.classes.shape, mode="clip")
        return np.asarray(self.classes.take(indices))


def decode_surface(logits: Floats, view: View) -> Surface:
    """Return the surface of `view`, which is at the network's scale, from its `logits` (channels, rows, columns)."""
    side, stride = fields.SURFACE_CELLS_PER_SIDE, fields.SURFACE_STRIDE
    _, rows, columns = logits.shape
    unseen, free, low, tall = logits.reshape(len(SurfaceClass), side, side, rows, columns)
    # This is several times faster than argmax over the first axis.
    is_obstacle = np.maximum(low, tall) + OBSTACLE_LOGIT_BIAS > np.maximum(unseen, free)
    is_second_of_pair = (is_obstacle & (tall > low)) | (~is_obstacle & (free > unseen))
    packed = 2 * is_obstacle.view(np.uint8) + is_second_of_pair.view(np.uint8)
    grey = cv2.cvtColor(view.image, cv2.COLOR_BGR2GRAY)[::stride, ::stride]
    height, width = grey.shape
    classes = np.ascontiguousarray(packed.transpose(2, 0, 3, 1).reshape(rows * side, -1)[:height, :width])
    classes[(classes == SurfaceClass.FREE.value) & (grey <= MAX_BLACK_LEVEL)] = SurfaceClass.UNSEEN
    u, v = ((value + 0.5) / stride - 0.5 for value in view.grid.origin)
    return Surface(classes, GroundGrid((width, height), stride * view.grid.metres_per_pixel, (u, v)))
