"""Finds the marks (entrance corners) in the network's output."""

from dataclasses import dataclass

import cv2
import numpy as np

from park_core.arrays import Floats
from park_core.geometry import compute_lengths, normalise_vectors
from park_core.logits import compute_sigmoid
from park_perception import fields

MIN_MARK_CONFIDENCE = 0.15  # low, because the pair's confidence is thresholded later
LONE_MARK_CONFIDENCE = 0.5  # for reporting a mark that belongs to no slot
MAX_MARKS = 1000
MIN_MARK_SEPARATION_M = 0.3
NEIGHBOURHOOD = np.mgrid[0:3, 0:3].reshape(2, 9)


@dataclass(frozen=True, eq=False)
class Marks:
    """N marks, in order of falling confidence."""

    pixels: Floats  # (N, 2) at the network's scale
    confidence: Floats  # (N,)
    channels: Floats  # (N, channels): the network's output at each mark
    cells: Floats  # (rows, columns, channels): the output in which the marks were found

    @property
    def directions(self) -> Floats:
        """Unit vectors (N, 2) along the separating lines, into the slots."""
        return normalise_vectors(self.channels[:, fields.DIRECTION])

    @property
    def spans_m(self) -> Floats:
        """The vectors (N, N, 2) from each row's mark to each column's mark, along the axes of a bird's-eye view."""
        return (self.pixels - self.pixels[:, None]) * fields.METRES_PER_PIXEL


def find_marks(output: Floats) -> Marks:
    """Return the peaks of `output` (rows, columns, channels), each a weighted mean of the cells around it."""
    heatmap = compute_sigmoid(output[..., fields.MARK])
    rows, columns = np.nonzero((heatmap >= MIN_MARK_CONFIDENCE) & (heatmap == cv2.dilate(heatmap, np.ones((3, 3)))))
    strongest = np.argsort(-heatmap[rows, columns])[:MAX_MARKS]
    rows, columns = rows[strongest], columns[strongest]
    near_rows = np.clip(rows[:, None] + NEIGHBOURHOOD[0] - 1, 0, heatmap.shape[0] - 1)
    near_columns = np.clip(columns[:, None] + NEIGHBOURHOOD[1] - 1, 0, heatmap.shape[1] - 1)
    votes = output[near_rows, near_columns]
    positions = np.dstack([near_columns, near_rows]) + votes[..., fields.OFFSET]
    weights = heatmap[near_rows, near_columns] ** 2 * (compute_lengths(positions - positions[:, 4:5]) < 0.7)
    weights = (weights / weights.sum(axis=1, keepdims=True))[..., None]
    pixels = (positions * weights).sum(axis=1) * fields.STRIDE + fields.CELL_CENTRE
    distances_m = compute_lengths(pixels[:, None] - pixels) * fields.METRES_PER_PIXEL
    is_duplicate = np.tril(distances_m < MIN_MARK_SEPARATION_M, k=-1).any(axis=1)
    channels = (votes * weights).sum(axis=1)
    return Marks(pixels[~is_duplicate], heatmap[rows, columns][~is_duplicate], channels[~is_duplicate], output)
