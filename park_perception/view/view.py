"""The bird's-eye view, and the mapping between its pixels and the ground."""

from dataclasses import dataclass

import cv2
import numpy as np

from park_core.arrays import Floats, Image


@dataclass(frozen=True)
class GroundGrid:
    """The geometry of a view. Up is forward, and pixel (0, 0) is the centre of the top-left pixel."""

    size: tuple[int, int]  # width, height
    metres_per_pixel: float
    origin: tuple[float, float]  # the pixel of base_link

    @classmethod
    def of_image(cls, image: Image, metres_per_pixel: float, origin: tuple[float, float] | None = None) -> "GroundGrid":
        """Return the grid of `image`. `origin` is the pixel (u, v) of base_link, by default the centre."""
        height, width = image.shape[:2]
        return cls((width, height), metres_per_pixel, origin or ((width - 1) / 2, (height - 1) / 2))

    @classmethod
    def from_side(cls, side_m: float, metres_per_pixel: float, centre_ahead_m: float) -> "GroundGrid":
        """Return a square grid of `side_m`, whose centre is `centre_ahead_m` ahead of base_link."""
        side_px = round(side_m / metres_per_pixel)
        centre_px = (side_px - 1) / 2
        return cls((side_px, side_px), metres_per_pixel, (centre_px, centre_px + centre_ahead_m / metres_per_pixel))

    def to_metres(self, pixels: Floats) -> Floats:
        """Convert `pixels` (..., 2) to points (..., 3) in base_link, with z = 0."""
        offsets_px = np.array(self.origin) - pixels
        ground = offsets_px[..., ::-1] * self.metres_per_pixel
        return np.concatenate([ground, np.zeros_like(ground[..., :1])], axis=-1)

    def to_pixels(self, points: Floats) -> Floats:
        """Convert `points` (..., 2) or (..., 3) in base_link to pixels (..., 2)."""
        offsets_px = points[..., 1::-1] / self.metres_per_pixel
        return np.asarray(np.array(self.origin) - offsets_px)

    def compute_points(self) -> Floats:
        """Return the ground point of every pixel, (H, W, 3) in metres."""
        return self.to_metres(np.dstack(np.meshgrid(*map(np.arange, self.size))).astype(float))

    def compute_footprint(self) -> Floats:
        """Return the image's corners on the ground, (4, 3) in metres, counter-clockwise."""
        return self.to_metres(np.array([[0, 0], [0, 1], [1, 1], [1, 0]]) * self.size - 0.5)


@dataclass(frozen=True, eq=False)
class View:
    """A bird's-eye BGR image (H, W, 3), with its grid and its stamp."""

    image: Image  # black where no camera sees the ground
    grid: GroundGrid
    stamp_ns: int = 0

    def resample_to(self, metres_per_pixel: float) -> "View":
        """Return the view of the same ground at another scale."""
        factor = self.grid.metres_per_pixel / metres_per_pixel
        if abs(factor - 1) * max(self.grid.size) < 0.5:  # OpenCV would copy the image, since its size stays the same
            return self
        interpolation = cv2.INTER_AREA if factor < 1 else cv2.INTER_LINEAR
        image = cv2.resize(self.image, None, fx=factor, fy=factor, interpolation=interpolation)
        u, v = ((value + 0.5) * factor - 0.5 for value in self.grid.origin)
        return View(image, GroundGrid.of_image(image, metres_per_pixel, (u, v)), self.stamp_ns)
