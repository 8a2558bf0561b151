"""Reduces each tall obstacle in a view to its contact: the edge nearest to the camera, where it meets the ground."""

from collections.abc import Sequence

import cv2
import numpy as np

from park_core.arrays import Floats, Image
from park_core.geometry import compute_lengths, normalise_vectors
from park_core.ground import GroundClass, GroundView
from park_core.settings import Vehicle
from park_perception.camera import Camera
from park_perception.fields import SurfaceClass
from park_perception.view import GroundGrid, ViewBuilder

MIRROR_POSITION = 0.6  # from the rear bumper, as a share of the vehicle's length
GROUND_STEP_CELLS = 3.2  # toward the camera, to the ground that must be visible in front of a contact
IMAGE_STEPS_CELLS = 4, 8  # away from the camera, to cells that the obstacle's image must cover
MAX_CONTACT_RANGE_M = 7.0  # from its camera. Beyond it, a wheel stop's image is as long as those steps
NEIGHBOURHOOD = np.ones((3, 3), np.uint8)  # so that the sides of that image, which follow rays, are no contact


class GroundViewBuilder:
    """Converts surfaces to ground views, and caches each cell's camera while the rig stays the same."""

    def __init__(self, vehicle: Vehicle, view_builder: ViewBuilder) -> None:
        self._vehicle = vehicle
        self._view_builder = view_builder
        self._rig: tuple[GroundGrid, list[Camera]] | None = None

    def build_ground_view(self, surface: Image, grid: GroundGrid, cameras: Sequence[Camera]) -> GroundView:
        """Convert `surface` (rows, columns) of `SurfaceClass` on `grid`. Without `cameras`, assume the usual four."""
        if self._rig != (grid, list(cameras)):
            self._rig = grid, list(cameras)
            self._compute_rays(grid, cameras)
        is_tall = surface == SurfaceClass.TALL_OBSTACLE.value
        is_ground = (surface != SurfaceClass.UNSEEN.value) & ~is_tall
        open_ground = cv2.erode(is_ground.view(np.uint8), NEIGHBOURHOOD).view(bool)
        near_tall = cv2.dilate(is_tall.view(np.uint8), NEIGHBOURHOOD).view(bool)
        contacts = np.flatnonzero(is_tall)
        contacts = contacts[open_ground.take(self._nearer_indices.take(contacts))]
        contacts = contacts[near_tall.take(self._farther_indices.take(contacts, axis=0)).all(axis=1)]
        classes = surface * is_ground.view(np.uint8)
        classes.put(contacts, GroundClass.CONTACT.value)
        return GroundView(classes, self._camera_indices, self._cameras)

    def _compute_rays(self, grid: GroundGrid, cameras: Sequence[Camera]) -> None:
        points = grid.compute_points()
        if cameras:
            stitcher = self._view_builder.get_stitcher(cameras)
            positions = np.array([camera.pose.position for camera in cameras])
            columns, rows = stitcher.grid.to_pixels(points).round().astype(int).transpose(2, 0, 1)
            height, width = stitcher.owners.shape
            owners = stitcher.owners[rows.clip(0, height - 1), columns.clip(0, width - 1)].clip(0)
        else:
            positions, owners = _assume_surround_rig(self._vehicle, points)
        self._camera_indices = owners.astype(np.uint8)
        self._cameras = grid.to_pixels(positions)
        cells = grid.to_pixels(points)
        rays = (cells - self._cameras[owners]).reshape(-1, 1, 2)
        steps = np.array([-GROUND_STEP_CELLS, *IMAGE_STEPS_CELLS])[:, None]
        samples = (cells.reshape(-1, 1, 2) + normalise_vectors(rays) * steps).round().astype(int)
        indices = np.ravel_multi_index((samples[..., 1], samples[..., 0]), owners.shape, mode="clip")
        self._nearer_indices = indices[:, 0].copy()
        # A sample outside the view or the range is replaced by the nearer one, which cannot pass both tests.
        is_inside = ((samples >= 0) & (samples < grid.size)).all(axis=-1)
        is_inside &= compute_lengths(rays) * grid.metres_per_pixel <= MAX_CONTACT_RANGE_M
        self._farther_indices = np.where(is_inside, indices, indices[:, :1])[:, 1:].copy()


def _assume_surround_rig(vehicle: Vehicle, points: Floats) -> tuple[Floats, Image]:
    """Return cameras (4, 3) in the bumpers and mirrors, and which of them shows each of `points` (..., 3).

    The seams run diagonally outward from the body's corners.
    """
    rear_m, half_width_m = -vehicle.rear_overhang_m, vehicle.width_m / 2
    front_m, mirror_m = rear_m + vehicle.length_m, rear_m + MIRROR_POSITION * vehicle.length_m
    cameras = np.array([(front_m, 0, 0), (rear_m, 0, 0), (mirror_m, half_width_m, 0), (mirror_m, -half_width_m, 0)])
    x, y = points[..., 0], points[..., 1]
    return cameras, np.argmax([x - front_m, rear_m - x, y - half_width_m, -y - half_width_m], axis=0)
