"""The baseline with ordinary part affinity fields: unit vectors along each entrance, scored by a line integral."""

import numpy as np

from park_core.geometry import normalise_vectors
from park_perception import fields
from park_perception.comparison_fields import PART_AFFINITY
from park_perception.detector.marks import Marks
from park_perception.detector.pairing.selection import (
    Pair,
    combine_confidences,
    exclude_separated_pairs,
    find_wide_entrances,
    select_pairs,
)

SAMPLE_FRACTIONS = np.linspace(0.1, 0.9, 10)  # of the way along an entrance


def pair_by_part_affinity(marks: Marks, min_confidence: float) -> list[Pair]:
    """Return the entrances along which the comparison model's field points from the first mark to the next.

    The field is continuous along a row of slots, so the integral alone would also accept a pair that skips a mark.
    """
    from scipy.ndimage import map_coordinates  # not at start-up, since `park detect` does not need SciPy

    is_candidate = exclude_separated_pairs(marks, find_wide_entrances(marks))
    first, second = np.nonzero(is_candidate)
    spans = marks.pixels[second] - marks.pixels[first]
    samples = marks.pixels[first, None] + SAMPLE_FRACTIONS[:, None] * spans[:, None]
    coordinates = np.moveaxis((samples[..., ::-1] - fields.CELL_CENTRE) / fields.STRIDE, -1, 0)  # rows, then columns
    planes = np.moveaxis(marks.cells[..., PART_AFFINITY], -1, 0)
    means = [map_coordinates(plane, coordinates, order=1, mode="nearest").mean(axis=1) for plane in planes]
    scores = np.zeros(is_candidate.shape)
    scores[first, second] = (np.column_stack(means) * normalise_vectors(spans)).sum(axis=1).clip(0, 1)
    confidence = combine_confidences(marks.confidence, scores)
    return select_pairs(confidence, is_candidate & (confidence >= min_confidence))
