"""Drawing in metres, and random textures and colours."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from park_core.arrays import Floats, Image
from park_core.geometry import compute_lengths, normalise_vectors, rotate_left

type Colour = Sequence[float] | Floats  # BGR, from 0 to 255
type Point = Sequence[float] | Floats  # x and y in metres

SUBPIXEL_BITS = 4


class Canvas:
    """An image whose columns run along x and whose rows run along y. Pixel (0, 0) lies at `corner`."""

    def __init__(self, image: Image, corner: Point, pixels_per_m: float | Floats) -> None:
        self.image = image
        self.corner = np.array(corner, float)
        self.pixels_per_m = pixels_per_m

    def create_layer(self) -> "Canvas":
        """Return a black one-channel canvas over the same area."""
        return Canvas(np.zeros(self.image.shape[:2], np.uint8), self.corner, self.pixels_per_m)

    def to_pixels(self, points: Floats) -> Floats:
        """Convert `points` (..., 2 or 3) in metres to pixels (..., 2)."""
        return np.asarray((points[..., :2] - self.corner) * self.pixels_per_m)

    def fill_polygon(self, corners: Floats, colour: Colour = (255,)) -> None:
        """Fill the polygon with `corners` (N, 2 or 3), with anti-aliasing."""
        fixed_point = (self.to_pixels(corners) * 2**SUBPIXEL_BITS).round().astype(np.int32)
        cv2.fillPoly(self.image, [fixed_point], list(map(float, colour)), cv2.LINE_AA, SUBPIXEL_BITS)

    def draw_line(self, start: Point, end: Point, width_m: float, colour: Colour = (255,)) -> None:
        """Draw a line with square ends."""
        ends = np.array([start[:2], end[:2]], float)
        half_width_m = max(width_m / 2 - 0.5 / np.max(self.pixels_per_m), 0.001)
        offset = rotate_left(normalise_vectors(ends[1] - ends[0])) * half_width_m
        self.fill_polygon(np.concatenate([ends + offset, ends[::-1] - offset]), colour)

    def draw_dashes(self, start: Floats, end: Floats, width_m: float, period_m: float, colour: Colour = (255,)) -> None:
        """Draw a dashed line that has a dash at each end."""
        stops = np.linspace(start, end, 2 * max(1, round(float(compute_lengths(end - start)) / period_m)))
        for dash_start, dash_end in zip(stops[::2], stops[1::2], strict=True):
            self.draw_line(dash_start, dash_end, width_m, colour)

    def fill_ellipse(self, centre: Point, radii: Point, colour: Colour = (255,)) -> None:
        """Fill an axis-aligned ellipse."""
        angles = np.linspace(0, 2 * np.pi, 20)
        self.fill_polygon(np.array(centre[:2]) + np.column_stack([np.cos(angles), np.sin(angles)]) * radii, colour)

    def blend_colour(self, opacity: Image, colour: Colour) -> None:
        """Blend `colour` over the image. `opacity` (height, width) runs from 0 to 255."""
        weights = opacity.astype(np.float32) / 255
        overlay = cv2.merge([np.full(opacity.shape, np.clip(level, 0, 255), np.uint8) for level in colour])
        self.image = cv2.blendLinear(overlay, self.image, weights, 1 - weights)


def generate_noise(shape: tuple[int, ...], grain_px: float, random: Generator) -> Floats:
    """Return smooth noise of `shape[:2]`, with a mean of 0 and a standard deviation of about 1."""
    coarse = random.standard_normal([int(side / grain_px) + 2 for side in shape[:2]], np.float32)
    return np.asarray(cv2.resize(coarse, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC), np.float32)


def sample_grey(low: float, high: float, random: Generator, tint: float = 0.04) -> Floats:
    """Return a BGR grey with a level from `low` to `high`. `tint` is the relative deviation of each channel."""
    return random.uniform(low, high) * (1 + random.normal(0, tint, 3))
