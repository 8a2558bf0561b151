"""Refines the network's direction of a slot's separating lines from the edges in the image."""

import cv2
import numpy as np

from park_core.arrays import Floats, Image
from park_core.geometry import normalise_vectors, rotate_left
from park_core.slot import MIN_SLANT_SINE
from park_perception.fields import METRES_PER_PIXEL

CANDIDATE_ANGLES = np.radians(np.arange(-16.0, 16.1, 1.0))
ANGLE_PRIOR = np.exp(-0.5 * (CANDIDATE_ANGLES / np.radians(12)) ** 2)
ALONG_PX = np.linspace(0.35, 2.6, 16, dtype=np.float32) / METRES_PER_PIXEL
ACROSS_PX = np.arange(-7, 8, dtype=np.float32)


def refine_separator_directions(image: Image, entrances: Floats, predicted: Floats) -> Floats:
    """Return unit inward vectors (N, 2) for `entrances` (N, 2, 2) in pixels, given `predicted` ones (N, 2).

    A nearly perpendicular slot gets the entrance's normal, which its two marks give more exactly than the paint does.
    """
    along = normalise_vectors(entrances[:, 1] - entrances[:, 0])
    directions = predicted.copy()
    for index in np.flatnonzero(np.abs((directions * along).sum(axis=1)) > MIN_SLANT_SINE):
        directions[index] = _fit_direction(image, entrances[index], directions[index])
    is_slanted = np.abs((directions * along).sum(axis=1, keepdims=True)) > MIN_SLANT_SINE
    return np.where(is_slanted, directions, -rotate_left(along))  # the image's v axis points down


def _fit_direction(image: Image, entrance: Floats, inward: Floats) -> Floats:
    """Return the direction near `inward` along which the edges behind both marks align best."""
    directions = np.outer(np.cos(CANDIDATE_ANGLES), inward) + np.outer(np.sin(CANDIDATE_ANGLES), rotate_left(inward))
    strips = (
        directions[:, None, None] * ALONG_PX[:, None, None]
        + rotate_left(directions)[:, None, None] * ACROSS_PX[:, None]
    )
    points = (entrance[:, None, None, None] + strips).astype(np.float32)
    columns, rows = points.reshape(-1, len(ACROSS_PX), 2).transpose(2, 0, 1)
    samples = cv2.remap(image, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    grey = cv2.cvtColor(samples, cv2.COLOR_BGR2GRAY).astype(np.float32).reshape(points.shape[:-1])
    edges = np.diff(grey, axis=-1)
    # Each cross-section is normalised, so that the edges of a bright car do not dominate those of the paint.
    edges /= np.sqrt(np.square(edges).sum(axis=-1, keepdims=True)) + 8
    sharpness = np.square(edges.mean(axis=2)).sum(axis=(0, 2))
    return np.asarray(directions[(sharpness * ANGLE_PRIOR).argmax()])
