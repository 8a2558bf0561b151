"""Each camera's own view of the ground, filtered so that it can be correlated with another camera's."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import cv2
import numpy as np

from park_core.arrays import Floats, Image, Mask
from park_core.geometry import compute_lengths
from park_core.pose import Pose
from park_core.settings import Vehicle
from park_perception.camera import Camera
from park_perception.view import GroundGrid, ImageSet, compute_unoccluded_mask

MAX_IMAGE_WIDTH_PX = 1280  # larger images are reduced, to bound the memory
MAX_RANGE_M = 6.5  # from a camera; further ground is too blurred, and too sensitive to the body's pitch
MAX_RANGE_PER_HEIGHT = 9.0
VIEW_MARGIN_M = 3.75  # of the grid, ahead of and behind the vehicle
MAX_AXIS_ANGLE_DEG = 85.0  # beyond it, a fisheye shows the bumper and its own rim, and its model is extrapolated
SAMPLING_M = 0.03  # per pixel. Coarser images are averaged from this scale, which avoids aliasing
FINE_SIGMA_PX = 1.0  # of the band-pass filter
COARSE_SIGMA_PX = 4.0
CONTRAST_SCALE = 0.05  # log-intensity differences are compressed above this, so that highlights do not dominate
LOG_LEVELS = np.log(np.arange(256, dtype=np.float32) + 16)


@dataclass(frozen=True, eq=False)
class RigFrame:
    """The grey `images` (height, width) of one instant, by camera name. `motions` is as in `ImageSet`."""

    images: Mapping[str, Image]
    motions: Mapping[str, Pose] = field(default_factory=dict)
    step: Pose | None = None  # the previous frame's vehicle pose in this frame's, from odometry


def convert_image_set(image_set: ImageSet, step: Pose | None = None) -> RigFrame:
    """Return `image_set` in grey, with images of at most `MAX_IMAGE_WIDTH_PX`."""
    images = {}
    for name, image in image_set.images.items():
        factor = min(1.0, MAX_IMAGE_WIDTH_PX / image.shape[1])
        size = round(image.shape[1] * factor), round(image.shape[0] * factor)
        images[name] = cv2.resize(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), size, interpolation=cv2.INTER_AREA)
    return RigFrame(images, image_set.motions, step)


class GroundProjector:
    """Projects the images of `camera` onto `grid`, whose pixels are `reduction` times `SAMPLING_M` wide.

    `is_visible` (H, W) marks the ground that the camera sees well.
    """

    def __init__(self, camera: Camera, vehicle: Vehicle, reduction: int) -> None:
        self.camera = camera
        metres_per_pixel = SAMPLING_M * reduction
        side_m = metres_per_pixel * round((vehicle.length_m + 2 * VIEW_MARGIN_M) / metres_per_pixel)
        self.grid = GroundGrid.from_side(side_m, metres_per_pixel, vehicle.centre_ahead_m)
        points = self.grid.compute_points()
        position = camera.pose.position
        rays = points - position
        self.is_visible = compute_lengths(rays) < min(MAX_RANGE_M, MAX_RANGE_PER_HEIGHT * position[2])
        axis_cosines = rays @ camera.pose.rotation[:, 2] / np.linalg.norm(rays, axis=-1)
        self.is_visible &= axis_cosines > math.cos(math.radians(MAX_AXIS_ANGLE_DEG))
        pixels = np.zeros((*self.is_visible.shape, 2), np.float32)
        near_points = points[self.is_visible]
        pixels[self.is_visible], is_in_image = camera.project_points(near_points)
        self.is_visible[self.is_visible] = is_in_image & compute_unoccluded_mask(position, near_points, vehicle)
        self._pixels = np.asarray(cv2.resize(pixels, None, fx=reduction, fy=reduction))
        # Interpolation mixes the outermost coordinates with those of unseen ground.
        self.is_visible = cv2.erode(self.is_visible.view(np.uint8), np.ones((3, 3), np.uint8)) > 0
        self._weights = self.is_visible.astype(np.float32)
        self._normalisers = {
            sigma: self._weights / _blur_image(self._weights, sigma).clip(min=1e-3)
            for sigma in (FINE_SIGMA_PX, COARSE_SIGMA_PX)
        }

    def project_image(self, frame: RigFrame) -> Floats:
        """Return the band-passed log intensity (H, W) of the ground in `frame`. Unseen ground is 0."""
        image = frame.images[self.camera.name]
        factor = image.shape[1] / self.camera.lens.size[0]
        pixels = (self._pixels + 0.5) * factor - 0.5
        sampled = cv2.remap(image, pixels[..., 0], pixels[..., 1], cv2.INTER_LINEAR)
        resized = cv2.resize(cv2.LUT(sampled, LOG_LEVELS), self.grid.size, interpolation=cv2.INTER_AREA)
        levels = np.asarray(resized, np.float32) * self._weights
        fine, coarse = (_blur_image(levels, sigma) * normaliser for sigma, normaliser in self._normalisers.items())
        details = fine - coarse
        details /= np.sqrt(abs(details) + CONTRAST_SCALE)
        motion = frame.motions.get(self.camera.name)
        return self.move_image(details, motion) if motion else details

    def move_image(self, image: Floats, motion: Pose) -> Floats:
        """Return the ground `image` (H, W) as seen from `motion`, a pose in the frame in which it was projected."""
        points = self.grid.to_metres(np.array([[0.0, 0.0], [1.0, 0.0], [0.0, 1.0]]))
        origin, right, down = self.grid.to_pixels(motion.apply(points))
        affine = np.column_stack([right - origin, down - origin, origin])
        return np.asarray(cv2.warpAffine(image, affine, self.grid.size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP))

    def move_mask(self, motion: Pose) -> Mask:
        """Return `is_visible` (H, W) as seen from `motion`."""
        return self.move_image(self._weights, motion) > 0.5


def _blur_image(image: Floats, sigma_px: float) -> Floats:
    return np.asarray(cv2.GaussianBlur(image, (0, 0), sigma_px))
