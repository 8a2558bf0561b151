"""LPAF-style pairing: near each mark, a vector points to its partner on either side."""

import numpy as np

from park_core.arrays import Floats
from park_core.geometry import compute_lengths, normalise_vectors
from park_core.logits import compute_sigmoid
from park_perception import fields
from park_perception.detector.marks import Marks
from park_perception.detector.pairing.selection import Pair, find_wide_entrances, select_pairs

LENGTH_TOLERANCE = 0.3  # of an affinity vector, as a share; lengths are predicted less exactly than bearings
BEARING_TOLERANCE = 0.2  # radians


def pair_marks(marks: Marks, min_confidence: float) -> list[Pair]:
    """Return entrances as (first mark, next mark, confidence). Two marks pair when each points at the other."""
    confidence = score_affinity_vectors(marks)
    return select_pairs(confidence, find_wide_entrances(marks) & (confidence >= min_confidence))


def score_affinity_vectors(marks: Marks) -> Floats:
    """Return the confidence (N, N) that each column's mark is the next partner of each row's mark."""
    spans_m = marks.spans_m
    forward = _compute_agreement(marks.channels[:, None, fields.TO_NEXT], spans_m)
    backward = _compute_agreement(marks.channels[None, :, fields.TO_PREVIOUS], -spans_m)
    has_next, has_previous = compute_sigmoid(marks.channels[:, fields.HAS_PARTNER]).T * marks.confidence
    return np.asarray((np.outer(has_next, has_previous) ** 0.5 * forward * backward) ** 0.5)


def _compute_agreement(affinity: Floats, spans: Floats) -> Floats:
    """Return how well `affinity` (..., 3) predicts `spans` (..., 2) in metres, from 0 to 1."""
    length_error = np.log(compute_lengths(spans) / fields.AFFINITY_UNIT_M + 1e-6) - affinity[..., 2]
    bearing_error = compute_lengths(normalise_vectors(spans) - normalise_vectors(affinity[..., :2]))
    squared_error = (length_error / LENGTH_TOLERANCE) ** 2 + (bearing_error / BEARING_TOLERANCE) ** 2
    return np.asarray(np.exp(-squared_error / 2))
