"""Draws detections on their view."""

import cv2
import numpy as np

from park_core.arrays import Floats, Image
from park_core.palette import STATE_RGB
from park_perception.detector.detector import Detections

MARK_RGB = (255, 220, 0)
DRAWN_METRES_PER_PIXEL = 0.025


def draw_detections(detections: Detections) -> Image:
    """Return the BGR view at DRAWN_METRES_PER_PIXEL, with its marks, and its slots coloured by state."""
    view = detections.view.resample_to(DRAWN_METRES_PER_PIXEL)
    image, tinted = view.image.copy(), view.image.copy()

    def to_pixels(points: Floats) -> Image:
        return view.grid.to_pixels(points).round().astype(np.int32)

    for sighting in detections.sightings:
        corners = to_pixels(sighting.outline.corners)
        colour = STATE_RGB[sighting.state][::-1]
        cv2.fillPoly(tinted, [corners], colour)
        for layer in (image, tinted):
            cv2.polylines(layer, [corners], True, colour, 1, cv2.LINE_AA)
            cv2.polylines(layer, [corners[:2]], False, colour, 3, cv2.LINE_AA)
    cv2.addWeighted(image, 0.8, tinted, 0.2, 0, image)
    for mark in to_pixels(detections.marks).tolist():
        cv2.circle(image, mark, 5, MARK_RGB[::-1], 1, cv2.LINE_AA)
    return image
