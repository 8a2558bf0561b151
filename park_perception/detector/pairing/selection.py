"""The interface of a pairing method, and the steps that the methods share."""

from collections.abc import Callable

import numpy as np

from park_core.arrays import Floats, Mask
from park_core.geometry import compute_lengths, normalise_vectors, rotate_left
from park_perception.detector.marks import LONE_MARK_CONFIDENCE, Marks

type Pair = tuple[int, int, float]  # the indices of an entrance's first and next mark, and its confidence
type Pairing = Callable[[Marks, float], list[Pair]]  # its second argument is the minimum confidence

NARROWEST_ENTRANCE_M = 1.5
MAX_DETOUR_M = 0.15  # a third mark lies between two if the detour through it is shorter than this


def find_wide_entrances(marks: Marks) -> Mask:
    """Return which pairs (N, N) of marks run counter-clockwise, with separators over NARROWEST_ENTRANCE_M apart."""
    directions = marks.directions
    inwards = normalise_vectors(directions + directions[:, None])
    widths_m = (-rotate_left(marks.spans_m) * inwards).sum(axis=-1)  # the image's v axis points down
    return np.asarray(widths_m > NARROWEST_ENTRANCE_M)


def exclude_separated_pairs(marks: Marks, is_candidate: Mask) -> Mask:
    """Return `is_candidate` (N, N) without the pairs that have a confident third mark between them."""
    distances_m = compute_lengths(marks.spans_m)
    first, second = np.nonzero(is_candidate)
    detours_m = distances_m[first] + distances_m[second] - distances_m[first, second, None]
    is_third = (distances_m[first] > 0) & (distances_m[second] > 0) & (marks.confidence >= LONE_MARK_CONFIDENCE)
    is_adjacent = np.zeros_like(is_candidate)
    is_adjacent[first, second] = ~(is_third & (detours_m < MAX_DETOUR_M)).any(axis=1)
    return is_adjacent


def combine_confidences(mark_confidence: Floats, pair_scores: Floats) -> Floats:
    """Return the geometric mean (N, N) of `pair_scores` (N, N) and of both marks' `mark_confidence` (N,)."""
    return np.asarray((np.outer(mark_confidence, mark_confidence) ** 0.5 * pair_scores) ** 0.5)


def select_pairs(confidence: Floats, is_candidate: Mask) -> list[Pair]:
    """Select from `is_candidate` (N, N) by falling `confidence` (N, N). A mark starts and ends at most one entrance."""
    pairs = []
    starts, ends = set(), set()
    for first, second in sorted(np.argwhere(is_candidate).tolist(), key=lambda pair: -confidence[pair[0], pair[1]]):
        if first not in starts and second not in ends:
            pairs.append((first, second, float(confidence[first, second])))
            starts.add(first)
            ends.add(second)
    return pairs
