"""Geometric tests that associate sighted outlines with tracks."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from park_core.arrays import Floats
from park_core.geometry import compute_inside_margin, normalise_vectors, rotate_left
from park_core.slot import FLOOR_TOLERANCE_M, Outline
from park_perception.slot_map.track import Track
from park_perception.slot_map.track_index import TrackIndex

CONTAINMENT_RADIUS_M = 10.0  # from a slot's first corner to any point in it
MAX_SURVEY_OFFSET_M = 0.5  # sideways, between a surveyed slot and its first sighting


def stack_entrances(outlines: Sequence[Outline]) -> Floats:
    """Return the entrance corners of `outlines`, (N, 2, 3)."""
    return np.array([outline.corners for outline in outlines]).reshape(-1, 4, 3)[:, :2]


def match_entrances(outlines: Sequence[Outline], tracks: Sequence[Track], max_distance_m: float) -> dict[int, Track]:
    """Assign `outlines` to `tracks` one to one, by the farther entrance corner. Return the tracks by index."""
    distances_m = np.full((len(outlines), len(tracks)), max_distance_m, float)
    track_vertices = [track.outline.vertices for track in tracks]
    for row, outline in enumerate(outlines):
        first, second, _, _ = outline.vertices
        for column, vertices in enumerate(track_vertices):
            if (first_m := math.dist(first, vertices[0])) < max_distance_m:
                distances_m[row, column] = min(max(first_m, math.dist(second, vertices[1])), max_distance_m)
    rows, columns = linear_sum_assignment(distances_m)
    pairs = zip(rows.tolist(), columns.tolist(), strict=True)
    return {row: tracks[column] for row, column in pairs if distances_m[row, column] < max_distance_m}


def find_containing_tracks(tracks: TrackIndex, outline: Outline) -> list[Track]:
    """Return the tracks that contain the centre of `outline`: surveyed ones first, then by descending support."""
    centre = outline.centre
    containing = [
        track
        for track in tracks.find_nearby(centre[None], CONTAINMENT_RADIUS_M)
        if not track.deleted
        and abs(track.outline.corners[0, 2] - centre[2]) < FLOOR_TOLERANCE_M
        and compute_inside_margin(track.outline.corners[:, :2], centre[:2]) > 0
    ]
    return sorted(containing, key=lambda track: (not track.surveyed, -track.support))


def is_aligned(sighted: Outline, surveyed: Outline) -> bool:
    """Return whether the centre of `surveyed` is within `MAX_SURVEY_OFFSET_M` of the centre line of `sighted`."""
    sideways = rotate_left(normalise_vectors(sighted.reach))
    return bool(abs((surveyed.centre - sighted.centre)[:2] @ sideways) <= MAX_SURVEY_OFFSET_M)
