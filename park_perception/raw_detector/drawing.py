"""Draws detections on their raw image."""

import cv2
import numpy as np

from park_core.arrays import Image
from park_core.palette import STATE_RGB
from park_perception.detector import MARK_RGB
from park_perception.raw_detector.detector import RawDetections


def draw_raw_detections(image: Image, detections: RawDetections) -> Image:
    """Return a copy of the BGR `image` with its marks, and its slots coloured by state."""
    canvas = image.copy()
    for slot in detections.slots:
        corners, colour = slot.pixels.round().astype(np.int32), STATE_RGB[slot.state][::-1]
        cv2.polylines(canvas, [corners], True, colour, 1, cv2.LINE_AA)
        cv2.polylines(canvas, [corners[:2]], False, colour, 3, cv2.LINE_AA)
    for mark in detections.marks.round().astype(int).tolist():
        cv2.circle(canvas, mark, 5, MARK_RGB[::-1], 1, cv2.LINE_AA)
    return canvas
