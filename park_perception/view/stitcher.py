"""Warps camera images to one bird's-eye view through precomputed maps."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import cv2
import numpy as np

from park_core.arrays import Floats, Image, Mask
from park_core.errors import InputError
from park_core.geometry import compute_lengths
from park_core.pose import Pose
from park_core.settings import Vehicle
from park_perception.camera import Camera
from park_perception.fields import METRES_PER_PIXEL
from park_perception.view.exposure import NO_MAP, SEAM_SAMPLE_COUNT, ExposureBalancer, Seam
from park_perception.view.view import GroundGrid, View

BODY_MARGIN_M = 0.12  # masked ground around the vehicle's outline
BODY_INSET_M = 0.1  # of the occluding box from that outline, since a real body is rounded
PACKED_WIDTH = 256
INVALID_COORDINATE = -1e6  # marks unseen ground, and stays outside the image when interpolated with valid neighbours
SEAM_KERNEL = np.ones((9, 9), np.uint8)
AXIS_SCORE_OFFSET = 1.3  # keeps a camera's score positive beyond 90 degrees from its axis


class Warp:
    """The view pixels that one camera supplies, packed into rows of `PACKED_WIDTH` so that no others are sampled."""

    def __init__(self, pixel_map: Floats, mask: Mask) -> None:
        """`pixel_map` (H, W, 2) has the camera pixel of each view pixel, and `mask` (H, W) selects those to pack."""
        rows, columns = np.nonzero(mask)
        order = np.lexsort(pixel_map[rows, columns].astype(int).T)  # the camera image's memory order, for the cache
        self.view_indices = rows[order], columns[order]
        self._pixel_map = pixel_map
        view_pixels = np.column_stack(self.view_indices[::-1])
        view_pixels = np.pad(view_pixels, ((0, -len(order) % PACKED_WIDTH), (0, 0)), "edge")
        self._view_pixels = view_pixels.reshape(-1, PACKED_WIDTH, 2).astype(np.float32)
        self.sources = pixel_map[view_pixels[:, 1], view_pixels[:, 0]].reshape(self._view_pixels.shape)
        self.fixed_point_maps = cv2.convertMaps(self.sources, NO_MAP, cv2.CV_16SC2)

    def compute_shifted_sources(self, affine: Floats) -> Image:
        """Return `sources` for an image of another time. `affine` (2, 3) maps view pixels to the view at that time."""
        view_pixels = cv2.transform(self._view_pixels, affine)
        border = (INVALID_COORDINATE, INVALID_COORDINATE)
        return cv2.remap(self._pixel_map, view_pixels, NO_MAP, cv2.INTER_LINEAR, borderValue=border)


class Stitcher:
    """Takes each ground pixel from the one camera that sees it best, so that nothing appears twice at a seam.

    `owners` (H, W) has that camera's index in `names`, or -1. `size_m` is the side of the square view.
    """

    def __init__(self, cameras: Sequence[Camera], size_m: float, vehicle: Vehicle, even_exposure: bool = True) -> None:
        self.grid = GroundGrid.from_side(size_m, METRES_PER_PIXEL, vehicle.centre_ahead_m)
        self.names = [camera.name for camera in cameras]
        points = self.grid.compute_points()
        self.owners = np.full(points.shape[:2], -1)
        best_scores = np.zeros(points.shape[:2])
        pixel_maps = []
        for index, camera in enumerate(cameras):
            pixels, visible = camera.project_points(points)
            visible &= compute_unoccluded_mask(camera.pose.position, points, vehicle)
            pixel_maps.append(np.where(visible[..., None], pixels, INVALID_COORDINATE).astype(np.float32))
            scores = _compute_view_scores(camera, points) * visible
            self.owners[scores > best_scores] = index
            best_scores = np.maximum(best_scores, scores)
        if not best_scores.any():
            raise InputError("no camera sees the ground around the vehicle; check their mounts with `park inspect`")
        regions = {name: (pixel_maps[index], self.owners == index) for index, name in enumerate(self.names)}
        self.warps = {name: Warp(pixel_map, mask) for name, (pixel_map, mask) in regions.items() if mask.any()}
        self._packed_rows: dict[str, slice] = {}
        self._row_count = 1  # the packed image's first row stays black, for unseen ground
        self._packed_indices = np.zeros(self.owners.shape, int)
        for name, warp in self.warps.items():
            self._packed_rows[name] = slice(self._row_count, self._row_count + len(warp.sources))
            pixel_count = len(warp.view_indices[0])
            self._packed_indices[warp.view_indices] = self._row_count * PACKED_WIDTH + np.arange(pixel_count)
            self._row_count += len(warp.sources)
        self._balancer = ExposureBalancer(_find_seams(regions)) if even_exposure and len(cameras) > 1 else None

    def stitch_images(self, images: Mapping[str, Image], stamp_ns: int = 0, motions: Mapping[str, Pose] = {}) -> View:
        """Stitch BGR `images`, given by camera name. The ground of a camera without an image stays black.

        For each image of another time, `motions` has the vehicle's pose at `stamp_ns` relative to its pose then.
        """
        packed_image = np.zeros((self._row_count, PACKED_WIDTH, 3), np.uint8)
        gains = self._balancer.compute_gains(images) if self._balancer else {}
        for name in images.keys() & self.warps.keys():
            warp = self.warps[name]
            rows = packed_image[self._packed_rows[name]]
            maps = warp.fixed_point_maps
            if name in motions:
                maps = warp.compute_shifted_sources(self._compute_pixel_affine(motions[name])), NO_MAP
            cv2.remap(images[name], maps[0], maps[1], cv2.INTER_LINEAR, rows)
            if gains:
                cv2.transform(rows, np.diag(gains[name]), rows)
        # Gathering 32-bit pixels takes half the time of `cv2.remap`, including both conversions.
        packed_pixels: Image = cv2.cvtColor(packed_image, cv2.COLOR_BGR2BGRA).view(np.uint32)
        pixels: Image = np.asarray(packed_pixels.take(self._packed_indices, mode="wrap"))
        return View(cv2.cvtColor(pixels[..., None].view(np.uint8), cv2.COLOR_BGRA2BGR), self.grid, stamp_ns)

    def _compute_pixel_affine(self, motion: Pose) -> Floats:
        points = self.grid.to_metres(np.array([[0.0, 0.0], [1.0, 0.0], [0.0, 1.0]]))
        origin, right, down = self.grid.to_pixels(motion.apply(points))
        return np.column_stack([right - origin, down - origin, origin])


def _find_seams(regions: Mapping[str, tuple[Floats, Mask]]) -> list[Seam]:
    """`regions` has each camera's pixel map (H, W, 2), and the mask (H, W) of the view pixels that it supplies."""
    borders = {
        name: (cv2.dilate(mask.view(np.uint8), SEAM_KERNEL) > 0) & (pixel_map[..., 0] >= 0)
        for name, (pixel_map, mask) in regions.items()
    }
    seams = []
    for names in combinations(regions, 2):
        overlap = borders[names[0]] & borders[names[1]]
        if (count := int(overlap.sum())) >= SEAM_SAMPLE_COUNT:
            indices = np.arange(SEAM_SAMPLE_COUNT)[None] * count // SEAM_SAMPLE_COUNT
            first_pixels, second_pixels = (regions[name][0][overlap][indices].astype(np.int16) for name in names)
            seams.append(Seam(names, (first_pixels, second_pixels)))
    return seams


def compute_unoccluded_mask(camera_position: Floats, points: Floats, vehicle: Vehicle) -> Mask:
    """Return which ground `points` (..., 3) are neither under nor behind the body, modelled as a box."""
    half_size = np.array([vehicle.length_m, vehicle.width_m]) / 2
    centre = np.array([vehicle.centre_ahead_m, 0])
    is_outside = (np.abs(points[..., :2] - centre) > half_size + BODY_MARGIN_M).any(axis=-1)
    box_min = np.append(centre - half_size + BODY_INSET_M, 0)
    box_max = np.append(centre + half_size - BODY_INSET_M, vehicle.bonnet_height_m)
    if ((box_min < camera_position) & (camera_position < box_max)).all():  # the box would occlude everything
        return np.asarray(is_outside)
    rays = points - camera_position + 1e-9
    slab_crossings = np.array([(box_min - camera_position) / rays, (box_max - camera_position) / rays])
    entry_parameters = slab_crossings.min(axis=0).max(axis=-1)
    exit_parameters = slab_crossings.max(axis=0).min(axis=-1)
    return np.asarray(is_outside & (entry_parameters.clip(min=0) >= exit_parameters))


def _compute_view_scores(camera: Camera, points: Floats) -> Floats:
    """Score `points` (..., 3): higher where the ray is steeper, and closer to the camera's optical axis."""
    rays = points - camera.pose.position
    distances_m = np.hypot(compute_lengths(rays), rays[..., 2])
    axis_cosines = rays @ camera.pose.rotation[:, 2] / distances_m
    return np.asarray((AXIS_SCORE_OFFSET + axis_cosines) * max(camera.pose.position[2], 0) / distances_m)
