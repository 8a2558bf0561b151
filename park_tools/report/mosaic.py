"""Composes one image of the ground from a drive's bird's-eye views."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from park_core.arrays import Floats, Image
from park_core.settings import Vehicle
from park_io.images import decode_image
from park_pipeline.drive_record import KeptView

MIN_METRES_PER_PIXEL = 0.04
MAX_PIXEL_COUNT, MAX_SIDE_PX = 12_000_000, 16_000
SIDE_CAMERA_AHEAD_OF_CENTRE = 0.45 / 4.6  # as a share of the vehicle's length: about where its mirrors are
LATERAL_COST = 0.15  # the weight of lateral distance, relative to longitudinal distance
MAX_UNSEEN_GREY_LEVEL = 4  # unseen ground is black, up to JPEG noise
VIEW_SPACING_M, VIEW_SPACING_RAD = 0.5, 0.2
EDGE_KERNEL = np.ones((7, 7), np.uint8)


@dataclass(frozen=True, eq=False)
class Mosaic:
    """A BGR image with the map's x axis to the right and its y axis up."""

    image: Image
    corners: Floats  # (2, 2): x and y of the top-left and bottom-right corners, in metres


def build_mosaic(views: Sequence[KeptView], vehicle: Vehicle) -> Mosaic:
    """Take each pixel from the view in which it was most nearly beside the side cameras.

    Tall objects are stretched least along the aisle there.
    """
    points = np.concatenate([view.observation.footprint[:, :2] for view in views])
    top_left = np.array([points[:, 0].min(), points[:, 1].max()])
    size_m = np.ptp(points, axis=0)
    metres_per_pixel = max(
        MIN_METRES_PER_PIXEL, float(size_m.prod() / MAX_PIXEL_COUNT) ** 0.5, float(size_m.max()) / MAX_SIDE_PX
    )
    width, height = (size_m / metres_per_pixel).astype(int) + 2
    mosaic = np.zeros((height, width, 3), np.uint8)
    lowest_costs = np.full((height, width), np.inf, np.float32)
    camera_position = np.array([vehicle.centre_ahead_m + SIDE_CAMERA_AHEAD_OF_CENTRE * vehicle.length_m, 0, 0])
    for view in _select_distinct_views(views):
        viewpoint = view.observation.viewpoint
        footprint_px = (view.observation.footprint[:, :2] - top_left) * (1, -1) / metres_per_pixel
        left, top = np.floor(footprint_px.min(axis=0)).clip(0).astype(int)
        right, bottom = footprint_px.max(axis=0).astype(int) + 1
        patch_size = (right - left, bottom - top)
        patch = _warp_view(decode_image(view.jpeg, "a view"), footprint_px - (left, top), patch_size)
        camera_px = (viewpoint.apply(camera_position)[:2] - top_left) * (1, -1) / metres_per_pixel - (left, top)
        costs = _compute_costs(patch_size, camera_px, viewpoint.yaw)
        is_seen = cv2.erode(cv2.cvtColor(patch, cv2.COLOR_BGR2GRAY), EDGE_KERNEL) > MAX_UNSEEN_GREY_LEVEL
        window = np.s_[top:bottom, left:right]
        is_better = is_seen & (costs < lowest_costs[window])
        np.copyto(lowest_costs[window], costs, where=is_better)
        cv2.copyTo(patch, is_better.view(np.uint8), mosaic[window])
    bottom_right = top_left + np.array([width, -height]) * metres_per_pixel
    return Mosaic(mosaic, np.array([top_left, bottom_right]))


def _select_distinct_views(views: Sequence[KeptView]) -> list[KeptView]:
    """Return the first view from each cell of positions and headings. The others show nearly the same ground."""
    views_by_cell: dict[tuple[float, ...], KeptView] = {}
    for view in views:
        viewpoint = view.observation.viewpoint
        cell = *(viewpoint.position[:2] // VIEW_SPACING_M).tolist(), round(viewpoint.yaw / VIEW_SPACING_RAD)
        views_by_cell.setdefault(cell, view)
    return list(views_by_cell.values())


def _warp_view(image: Image, footprint_px: Floats, size: tuple[int, int]) -> Image:
    """Return an image of `size` (width, height) in which the corners of `image` lie at `footprint_px` (4, 2)."""
    row_count, column_count = image.shape[:2]
    image_corners = np.array([[0, 0], [0, row_count], [column_count, 0]], np.float32) - 0.5
    affine = cv2.getAffineTransform(image_corners, (footprint_px[[0, 1, 3]] - 0.5).astype(np.float32))
    return np.asarray(cv2.warpAffine(image, affine, size), np.uint8)


def _compute_costs(size: tuple[int, int], camera_px: Floats, yaw: float) -> NDArray[np.float32]:
    """Return each pixel's weighted distance (height, width) from `camera_px`, along and across the heading `yaw`."""
    right_px = np.arange(size[0], dtype=np.float32) - np.float32(camera_px[0])
    down_px = np.arange(size[1], dtype=np.float32)[:, None] - np.float32(camera_px[1])
    cos, sin = np.float32(np.cos(yaw)), np.float32(np.sin(yaw))
    longitudinal_px = np.abs(right_px * cos - down_px * sin)
    lateral_px = np.abs(right_px * sin + down_px * cos)
    return np.asarray(longitudinal_px + LATERAL_COST * lateral_px, np.float32)
