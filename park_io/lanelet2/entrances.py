"""Finds which side of a drawn parking space is its entrance. Lanelet2 maps draw spaces in either direction."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from park_core.geometry import compute_lengths, normalise_vectors, rotate_left
from park_core.slot import MIN_PARALLEL_WIDTH_M, Outline
from park_io.lanelet2.shape_index import ShapeIndex

RANGE_M = 10.0  # lanes and spaces further from a side do not affect it
MAX_NEIGHBOUR_GAP_M = 1.5
MAX_KERB_GAP_M = 3.0  # between a parallel space and its lane
MIN_AISLE_WIDTH_M = 3.0
MIN_PARALLEL_COSINE = 0.9
LOT_PROBE_DISTANCES_M = (2.0, 4.0)

# Each cue outweighs those after it.
BLOCKED_SCORE = -100.0
LANE_SCORE_PER_M = 2.0  # for each metre by which a lane is closer than RANGE_M
AISLE_SCORE = 1.0
LOT_SCORE = 0.1  # per probe point inside a parking lot
DRAWN_SCORE = 0.01

FRONT, REAR = 0, 2  # side i of an outline runs from corner i to corner i + 1
LONG_SIDES = (1, 3)


@dataclass(frozen=True)
class _Side:
    """What lies in front of one side of a space."""

    lane_m: float  # infinite if there is no lane in range, or a space comes first
    space_m: float
    space_index: int
    lot_probe_count: int

    @property
    def score(self) -> float:
        """How strongly the surroundings indicate an entrance."""
        if self.space_m < MAX_NEIGHBOUR_GAP_M:
            return BLOCKED_SCORE
        score = LANE_SCORE_PER_M * max(RANGE_M - self.lane_m, 0) + LOT_SCORE * self.lot_probe_count
        return score + AISLE_SCORE if MIN_AISLE_WIDTH_M <= self.space_m <= RANGE_M else score


def orient_spaces(spaces: Sequence[Outline], lanes: ShapeIndex, lots: ShapeIndex) -> list[Outline]:
    """Return `spaces`, with the corners of each rotated so that the entrance comes first.

    A space with a lane along its length and no neighbour beside it is parallel. Otherwise, spaces side by side form
    a row, which opens at the end with the higher total score.
    """
    space_index = ShapeIndex([space.corners for space in spaces])
    sides = [
        [_inspect_side(space, index, side, space_index, lanes, lots) for side in range(4)]
        for index, space in enumerate(spaces)
    ]
    axes = [normalise_vectors(space.reach) for space in spaces]
    neighbours = defaultdict(set)
    for index in range(len(spaces)):
        for side in (sides[index][long_side] for long_side in LONG_SIDES):
            if side.space_m < MAX_NEIGHBOUR_GAP_M and abs(axes[index] @ axes[side.space_index]) > MIN_PARALLEL_COSINE:
                neighbours[index].add(side.space_index)
                neighbours[side.space_index].add(index)

    entrance_sides: dict[int, int] = {}
    for index, space in enumerate(spaces):
        if index in entrance_sides:
            continue
        if not neighbours[index] and (kerb_side := _find_parallel_entrance(space, sides[index])):
            entrance_sides[index] = kerb_side
            continue
        row = [index]
        signs = {index: 1}  # -1: drawn in the opposite direction to the first of the row
        for member in row:  # grows during the loop
            for other in neighbours[member] - signs.keys():
                signs[other] = signs[member] if axes[member] @ axes[other] > 0 else -signs[member]
                row.append(other)
        total = sum(signs[i] * (sides[i][FRONT].score + DRAWN_SCORE - sides[i][REAR].score) for i in row)
        row_sign = 1 if total >= 0 else -1
        entrance_sides.update({member: FRONT if signs[member] == row_sign else REAR for member in row})
    return [
        Outline(np.roll(space.corners, -entrance_sides[index], axis=0), space.depth_measured)
        for index, space in enumerate(spaces)
    ]


def _inspect_side(
    space: Outline, index: int, side: int, spaces: ShapeIndex, lanes: ShapeIndex, lots: ShapeIndex
) -> _Side:
    first, second = space.corners[[side, (side + 1) % 4]]
    midpoint = (first + second) / 2
    outward = -rotate_left(normalise_vectors(second[:2] - first[:2]))
    space_m, other_index = spaces.cast_ray(midpoint, outward, RANGE_M, ignored_index=index)
    lane_m, _ = lanes.cast_ray(midpoint, outward, min(RANGE_M, space_m + 1e-3))
    lot_probe_count = 0
    if side not in LONG_SIDES:
        probes = [midpoint + np.append(distance_m * outward, 0) for distance_m in LOT_PROBE_DISTANCES_M]
        lot_probe_count = sum(lots.contains_point(probe) for probe in probes)
    return _Side(lane_m, space_m, other_index, lot_probe_count)


def _find_parallel_entrance(space: Outline, sides: Sequence[_Side]) -> int | None:
    """Return the long side that faces a lane, unless an end is as close to one."""
    side = min(LONG_SIDES, key=lambda long_side: sides[long_side].lane_m)
    max_lane_m = min(MAX_KERB_GAP_M, sides[FRONT].lane_m, sides[REAR].lane_m)
    return side if compute_lengths(space.reach) > MIN_PARALLEL_WIDTH_M and sides[side].lane_m < max_lane_m else None
