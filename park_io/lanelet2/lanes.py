"""Reads the road lanelets of a Lanelet2 map as lanes for routing."""

from pathlib import Path

import numpy as np

from park_core.arrays import Floats
from park_core.geometry import compute_lengths, rotate_left
from park_io.lanelet2.osm import OsmMap
from park_predict.routing import Lane

POINT_SPACING_M = 2.0
MAX_POINT_COUNT = 500  # of one bound
FALSE_VALUES = ("no", "false", "0")


def read_lanes(path: Path, origin_deg: tuple[float, float] | None) -> list[Lane]:
    """Return the map's lanes. As in Lanelet2, a lanelet is one-way unless it is tagged otherwise."""
    lanes = []
    for left, right, tags in OsmMap(path, origin_deg).get_lane_bounds():
        length_m = max(compute_lengths(np.diff(bound, axis=0)).sum() for bound in (left, right))
        point_count = min(MAX_POINT_COUNT, 2 + int(length_m / POINT_SPACING_M))
        left, right = _resample_bound(left, point_count), _resample_bound(right, point_count)
        # The order of a way's nodes says nothing: the direction of travel is that in which the left bound is left.
        steps = np.diff(left + right, axis=0)[:, :2]
        if (rotate_left(steps) * (left - right)[1:, :2]).sum() < 0:
            left, right = left[::-1], right[::-1]
        one_way = tags.get("one_way:vehicle", tags.get("one_way", "yes"))
        lanes.append(Lane(left, right, is_one_way=one_way.lower() not in FALSE_VALUES))
    return lanes


def _resample_bound(points: Floats, point_count: int) -> Floats:
    distances_m = np.append(0.0, compute_lengths(np.diff(points, axis=0)).cumsum())
    samples_m = np.linspace(0, distances_m[-1], point_count)
    return np.column_stack([np.interp(samples_m, distances_m, column) for column in points.T])
