"""Makes neighbouring outlines share their corners, and keeps any two from overlapping."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import cKDTree

from park_core.arrays import Floats, Indices, Mask
from park_core.geometry import compute_inside_margin, compute_lengths, normalise_vectors, rotate_left
from park_core.slot import FLOOR_TOLERANCE_M, Outline
from park_perception.slot_map.track import Track

MAX_NEIGHBOUR_DISTANCE_M = 8.0  # between centres
MIN_CONFLICT_OVERLAP_M = 1.0  # two outlines that overlap by more cannot both be slots
MAX_MERGE_GAP_M = 0.25
MAX_MERGE_OVERLAP_M = 0.7
MAX_MERGE_REAR_GAP_M = 1.5  # between the rear ends of two sides that are merged into one
OVERLAP_TOLERANCE_M = 1e-4
MIN_DELETED_MARGIN_M = 0.25  # a track whose centre is this far inside a deleted outline is the deleted slot again
LOCKED_WEIGHT = 1e9


def resolve_overlaps(tracks: Sequence[Track]) -> dict[int, Floats]:
    """Return the corners (4, 3) to publish, by track id. Of two conflicting tracks, the less supported is omitted."""
    tracks = _omit_deleted_tracks(tracks)
    if not tracks:
        return {}
    ranked = sorted(tracks, key=lambda t: (not t.locked, not t.is_edited, not t.surveyed, t.unpainted, -t.support))
    corners = np.array([track.outline.corners for track in ranked])
    centres = corners.mean(axis=1)
    pairs = cKDTree(centres).query_pairs(MAX_NEIGHBOUR_DISTANCE_M, output_type="ndarray")
    height_differences_m = centres[pairs[:, 0], 2] - centres[pairs[:, 1], 2]
    pairs = pairs[np.abs(height_differences_m) < FLOOR_TOLERANCE_M]
    depths, _, _ = _measure_overlaps(corners, pairs)
    suppressed = np.zeros(len(ranked), bool)
    for better, worse in sorted(pairs[depths > MIN_CONFLICT_OVERLAP_M].tolist()):
        suppressed[worse] |= not suppressed[better]
    pairs = pairs[(depths > -MAX_MERGE_REAR_GAP_M) & ~suppressed[pairs].any(axis=1)]
    is_locked = np.array([track.locked for track in ranked])
    weights = np.array([(track.mean.weight, track.mean.depth_weight) for track in ranked])
    weights[is_locked] = LOCKED_WEIGHT
    _merge_shared_edges(corners, pairs[~is_locked[pairs].all(axis=1)], weights)
    _split_overlaps(corners, pairs, is_locked)
    return {track.id: corners[index] for index, track in enumerate(ranked) if not suppressed[index]}


def are_conflicting(first: Outline, second: Outline) -> bool:
    """Return whether two outlines overlap so much that only one of them can be published."""
    if abs(first.centre[2] - second.centre[2]) >= FLOOR_TOLERANCE_M:
        return False
    depths, _, _ = _measure_overlaps(np.array([first.corners, second.corners]), np.array([[0, 1]]))
    return bool(depths[0] > MIN_CONFLICT_OVERLAP_M)


def _omit_deleted_tracks(tracks: Sequence[Track]) -> Sequence[Track]:
    """Return `tracks` without the deleted ones, and without the unedited ones at their positions."""
    deleted = [track for track in tracks if track.deleted]
    if not deleted:
        return tracks
    centres = np.array([track.outline.centre for track in tracks])
    is_covered = np.zeros(len(tracks), bool)
    for track in deleted:
        is_inside = compute_inside_margin(track.outline.corners[:, :2], centres[:, :2]) > MIN_DELETED_MARGIN_M
        is_covered |= is_inside & (np.abs(centres[:, 2] - track.outline.centre[2]) < FLOOR_TOLERANCE_M)
    return [
        track
        for track, covered in zip(tracks, is_covered.tolist(), strict=True)
        if not track.deleted and (track.is_edited or not covered)
    ]


def _measure_overlaps(corners: Floats, pairs: Indices) -> tuple[Floats, Floats, Floats]:
    """Return per pair the minimum overlap along any side's normal, that normal, and the overlap's midpoint on it."""
    shapes = corners[pairs, :, :2]
    normals = rotate_left(normalise_vectors(shapes[:, :, [1, 2, 3, 0]] - shapes)) * np.array([-1, 1])[:, None, None]
    normals = normals.reshape(-1, 8, 2)
    first, second = (shapes[:, index] @ normals.transpose(0, 2, 1) for index in (0, 1))
    ends, starts = first.max(axis=1), second.min(axis=1)
    minimum = np.arange(len(pairs)), (ends - starts).argmin(axis=1)
    return (ends - starts)[minimum], normals[minimum], (ends + starts)[minimum] / 2


def _merge_shared_edges(corners: Floats, pairs: Indices, weights: Floats) -> None:
    """Replace one slot's second side and its neighbour's first side by their weighted mean, in `corners`."""
    before, after = np.concatenate([pairs, pairs[:, ::-1]]).T
    offsets = corners[after, 0] - corners[before, 1]
    gaps_m = (offsets[:, :2] * normalise_vectors(corners[before, 1, :2] - corners[before, 0, :2])).sum(axis=1)
    sides = corners[before, 2] - corners[before, 1], corners[after, 3] - corners[after, 0]
    is_close = compute_lengths(offsets) < np.where(
        gaps_m < -0.9 * compute_lengths(offsets), MAX_MERGE_OVERLAP_M, MAX_MERGE_GAP_M
    )
    is_shared = is_close & (compute_lengths(sides[1] - sides[0]) < MAX_MERGE_REAR_GAP_M)
    before, after, offsets = before[is_shared], after[is_shared], offsets[is_shared]
    gains = weights[after] / (weights[before] + weights[after])
    mark = corners[before, 1] + offsets * gains[:, :1]
    side = sides[0][is_shared] * (1 - gains[:, 1:]) + sides[1][is_shared] * gains[:, 1:]
    corners[before, 1] = corners[after, 0] = mark
    corners[before, 2] = corners[after, 3] = mark + side


def _split_overlaps(corners: Floats, pairs: Indices, is_locked: Mask) -> None:
    """Trim half of each remaining overlap from both slots, as for back-to-back rows at an assumed depth.

    If only one of the two is locked, the whole overlap is trimmed from the other.
    """
    for _ in range(4):  # a moved corner can touch a third slot
        depths, normals, midpoints = _measure_overlaps(corners, pairs)
        conflicts = np.flatnonzero(depths > OVERLAP_TOLERANCE_M)
        if not len(conflicts):
            return
        midpoints += depths / 2 * (is_locked[pairs] @ (1, -1))
        for conflict in conflicts:
            for index, side in zip(pairs[conflict], (1, -1), strict=True):
                excess_m = np.maximum(side * (corners[index, :, :2] @ normals[conflict] - midpoints[conflict]), 0)
                corners[index, :, :2] -= side * np.outer(excess_m, normals[conflict])
