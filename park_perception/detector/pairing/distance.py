"""The conventional baseline, which pairs marks by a table of slot widths and needs no learned pairing output."""

import numpy as np

from park_core.geometry import compute_lengths
from park_perception.detector.marks import LONE_MARK_CONFIDENCE, Marks
from park_perception.detector.pairing.selection import Pair, exclude_separated_pairs, find_wide_entrances

WIDTH_RANGES_M = ((2.0, 3.9), (4.5, 7.5))
MIN_DIRECTION_COSINE = 0.85


def pair_by_distance(marks: Marks, _min_confidence: float) -> list[Pair]:
    """Return (first index, second index, confidence) for adjacent marks that are a slot's width apart."""
    distances_m = compute_lengths(marks.spans_m)
    directions = marks.directions
    is_confident = marks.confidence >= LONE_MARK_CONFIDENCE
    is_pair = np.any([(low <= distances_m) & (distances_m <= high) for low, high in WIDTH_RANGES_M], axis=0)
    is_pair &= np.outer(is_confident, is_confident)
    is_pair &= directions @ directions.T > MIN_DIRECTION_COSINE
    is_pair = exclude_separated_pairs(marks, is_pair & find_wide_entrances(marks))
    return [
        (first, second, float(marks.confidence[[first, second]].min()))
        for first, second in np.argwhere(is_pair).tolist()
    ]
