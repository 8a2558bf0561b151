"""Draws the stitched view with a metre grid, the seams' mismatch, the cameras and their images."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from park_core.arrays import Image
from park_perception.calibration import SeamMismatch
from park_perception.camera import Camera
from park_perception.detector import DRAWN_METRES_PER_PIXEL, Detections, draw_detections
from park_perception.view import GroundGrid

GRID_BGR = (255, 255, 0)
CAMERA_BGR = (0, 140, 255)
PASSING_SEAM_BGR = (255, 255, 255)
UNCERTAIN_SEAM_BGR = (0, 255, 255)
FAILING_SEAM_BGR = (60, 60, 255)
GRID_OPACITY = 0.35
FONT_SCALE = 0.45
ARROW_LENGTH_M = 0.8
ZOOM = 2
THUMBNAIL_WIDTH_PX = 320


def draw_inspection(
    detections: Detections, cameras: Sequence[Camera], images: Sequence[Image], seams: Sequence[SeamMismatch]
) -> Image:
    """Return the annotated view as BGR (H, W, 3), with a thumbnail of each camera's image on its right."""
    grid = detections.view.resample_to(DRAWN_METRES_PER_PIXEL / ZOOM).grid
    canvas = _draw_grid(cv2.resize(draw_detections(detections), None, fx=ZOOM, fy=ZOOM), grid)
    if not cameras:
        return canvas
    for seam in seams:
        _draw_seam(canvas, grid, seam)
    for camera in cameras:
        start = _to_pixel(grid, *camera.pose.position[:2])
        end = _to_pixel(grid, *camera.pose.apply(np.array([0, 0, ARROW_LENGTH_M]))[:2])
        cv2.arrowedLine(canvas, start, end, CAMERA_BGR, 2, cv2.LINE_AA, tipLength=0.3)
    tile_height = len(canvas) // max(len(images), 4)
    thumbnails = np.zeros((len(canvas), THUMBNAIL_WIDTH_PX, 3), np.uint8)
    for index, (camera, image) in enumerate(zip(cameras, images, strict=True)):
        tile = thumbnails[index * tile_height : (index + 1) * tile_height]
        tile[:] = cv2.resize(image, (THUMBNAIL_WIDTH_PX, tile_height), interpolation=cv2.INTER_AREA)
        cv2.putText(tile, camera.name[-38:], (4, 16), cv2.FONT_HERSHEY_SIMPLEX, FONT_SCALE, CAMERA_BGR)
    return np.hstack([canvas, thumbnails])


def _draw_seam(canvas: Image, grid: GroundGrid, seam: SeamMismatch) -> None:
    """Join the two positions of each matched patch, at their true scale, and write their median distance."""
    if seam.median_m is None:
        return
    colour = FAILING_SEAM_BGR if seam.is_failing else PASSING_SEAM_BGR if seam.is_certain else UNCERTAIN_SEAM_BGR
    for point, offset in zip(seam.points, seam.offsets, strict=True):
        start = _to_pixel(grid, *point)
        cv2.circle(canvas, start, 3, colour, cv2.FILLED, cv2.LINE_AA)
        cv2.line(canvas, start, _to_pixel(grid, *(point + offset)), colour, 1, cv2.LINE_AA)
    text = f"{100 * seam.median_m:.0f} cm" + ("" if seam.is_certain else "?")
    (width, height), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 2 * FONT_SCALE, 2)
    u, v = _to_pixel(grid, *seam.points.mean(axis=0))
    cv2.rectangle(canvas, (u - width // 2 - 4, v - height - 4), (u + width // 2 + 4, v + 6), (0, 0, 0), cv2.FILLED)
    cv2.putText(canvas, text, (u - width // 2, v), cv2.FONT_HERSHEY_SIMPLEX, 2 * FONT_SCALE, colour, 2, cv2.LINE_AA)


def _draw_grid(canvas: Image, grid: GroundGrid) -> Image:
    """Return `canvas` with translucent lines and opaque labels at every metre."""
    min_x, min_y, _ = grid.compute_footprint().min(axis=0)
    max_x, max_y, _ = grid.compute_footprint().max(axis=0)
    lines = [(x, (x, max_y), (x, min_y)) for x in range(math.ceil(min_x), int(max_x) + 1)]
    lines += [(y, (max_x, y), (min_x, y)) for y in range(math.ceil(min_y), int(max_y) + 1)]
    overlay = canvas.copy()
    for metres, start, end in lines:
        u, v = _to_pixel(grid, *start)
        cv2.line(overlay, (u, v), _to_pixel(grid, *end), GRID_BGR, 1 if metres else 2)
        for layer in (canvas, overlay):
            cv2.putText(layer, f"{metres} m", (u + 4, v + 14), cv2.FONT_HERSHEY_SIMPLEX, FONT_SCALE, GRID_BGR)
    return cv2.addWeighted(canvas, 1 - GRID_OPACITY, overlay, GRID_OPACITY, 0)


def _to_pixel(grid: GroundGrid, x: float, y: float) -> list[int]:
    return list(map(round, grid.to_pixels(np.array([x, y])).tolist()))
