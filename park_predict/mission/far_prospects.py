"""Turns far sightings of vacant slots into points that a search should pass."""

from collections.abc import Iterable, Sequence

import numpy as np

from park_core.arrays import NS_PER_S, Floats
from park_core.enums import SlotState
from park_core.geometry import compute_lengths
from park_core.slot import FLOOR_TOLERANCE_M, Sighting, Slot
from park_predict.routing import RouteTree, compute_aisle_points

MAX_AGE_S = 60.0
MIN_SEPARATION_M = 1.5  # between the entrances' midpoints of different slots
MAX_NODE_DISTANCE_M = 10.0  # a sighted slot usually lies beyond the ground that is known to be drivable
MAX_PROBABILITY = 0.7  # that a close view confirms a far sighting, which shows only the front of its slot


def list_far_prospects(
    stamped_sightings: Sequence[tuple[int, Sighting]], closed_slots: Iterable[Slot], tree: RouteTree, now_ns: int
) -> tuple[Floats, Floats]:
    """Return a reachable point (N, 2) toward each slot last sighted as vacant, and its probability (N,) of being so.

    `stamped_sightings` are far sightings with their stamps, oldest first. Those of `closed_slots`, which the search has
    no reason to inspect, are ignored.
    """
    if not stamped_sightings or not len(tree.map.points):
        return np.empty((0, 2)), np.empty(0)
    height_m = tree.start.position[2]
    known_midpoints = [
        slot.outline.entrance.mean(axis=0)
        for slot in closed_slots
        if abs(slot.outline.corners[0, 2] - height_m) < FLOOR_TOLERANCE_M
    ]
    midpoints = np.reshape(known_midpoints, (-1, 2))
    vacant = []
    for stamp_ns, sighting in reversed(stamped_sightings):
        midpoint = sighting.outline.entrance.mean(axis=0)
        if (
            sighting.state is not SlotState.UNKNOWN
            and abs(now_ns - stamp_ns) <= MAX_AGE_S * NS_PER_S
            and abs(sighting.outline.corners[0, 2] - height_m) < FLOOR_TOLERANCE_M
            and (compute_lengths(midpoints - midpoint) >= MIN_SEPARATION_M).all()
        ):
            midpoints = np.vstack([midpoints, midpoint])
            if sighting.state is SlotState.VACANT:
                vacant.append(sighting)
    gaps_m, nodes = tree.map.find_nodes(
        compute_aisle_points(np.reshape([seen.outline.corners for seen in vacant], (-1, 4, 3)))
    )
    points = tree.map.points[nodes]
    probabilities = np.array([MAX_PROBABILITY * seen.confidence * seen.state_confidence for seen in vacant])
    is_reachable = (gaps_m <= MAX_NODE_DISTANCE_M) & np.isfinite(tree.get_distances_m(points))
    return points[is_reachable], probabilities[is_reachable]
