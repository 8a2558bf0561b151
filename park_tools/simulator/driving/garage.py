"""Plans of garages with several aisles and corners, and routes through them."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d

from park_core.arrays import Floats, Mask
from park_core.planar import Points

type PillarPattern = Literal["irregular", "periodic", "none"]

AISLE_WIDTH_M = 6.2
SLOT_DEPTH_M = 5.2
AISLE_PITCH_M = AISLE_WIDTH_M + 2 * SLOT_DEPTH_M + 0.3
CROSS_AISLE_OFFSET_M = 4.0  # from the ends of the rows to the middle of a cross aisle
ROUTE_STEP_M = 0.1
CORNER_SMOOTHING_M = 2.5  # gives a turning radius of about 3.5 m


@dataclass(frozen=True, eq=False)
class Garage:
    """Parallel aisles along x, joined at both ends by cross aisles. The whole plan may be bent about a centre."""

    aisle_count: int
    length_m: float
    curvature_per_m: float
    corners: Floats  # (N, 4, 3): counter-clockwise, the entrance first
    is_vacant: Mask  # (N,)


def build_garage(
    random: Generator, aisle_count: int, length_m: float, pillars: PillarPattern, curvature_per_m: float = 0.0
) -> Garage:
    """Build a garage with a row on each side of every aisle, and one along each end wall.

    With `periodic` pillars or `none`, all aisles are geometrically identical.
    """
    width_m = random.uniform(2.3, 2.7)
    period = int(random.integers(2, 5)), random.uniform(0.7, 1.3)
    rows = []
    for aisle_index in range(aisle_count):
        middle = 1j * aisle_index * AISLE_PITCH_M
        rows.append(middle + 0.5j * AISLE_WIDTH_M + _build_row(random, length_m, width_m, pillars, period))
        rows.append(middle - 0.5j * AISLE_WIDTH_M + length_m - _build_row(random, length_m, width_m, pillars, period))
    wall_m = (aisle_count - 1) * AISLE_PITCH_M
    setback_m = CROSS_AISLE_OFFSET_M + AISLE_WIDTH_M / 2
    rows.append(-setback_m + 1j * _build_row(random, wall_m, width_m, pillars, period))
    rows.append(length_m + setback_m + 1j * wall_m - 1j * _build_row(random, wall_m, width_m, pillars, period))
    points = _bend_points(np.concatenate(rows), curvature_per_m)
    corners = np.stack([points.real, points.imag, np.zeros(points.shape)], axis=-1)
    return Garage(
        aisle_count, length_m, curvature_per_m, corners, random.random(len(corners)) < random.uniform(0.2, 0.7)
    )


def plan_route(garage: Garage, aisle_indices: list[int], start_share: float = 0.0, is_reversed: bool = False) -> Floats:
    """Return points (N, 2), `ROUTE_STEP_M` apart at most, through the given aisles in alternating directions.

    The route starts `start_share` of the way along the first aisle, toward +x unless `is_reversed`.
    """
    ends_m = [-CROSS_AISLE_OFFSET_M, garage.length_m + CROSS_AISLE_OFFSET_M]
    if is_reversed:
        ends_m.reverse()
    waypoints = []
    for aisle_index in aisle_indices:
        waypoints += [complex(x, aisle_index * AISLE_PITCH_M) for x in ends_m]
        ends_m.reverse()
    waypoints[0] += start_share * (waypoints[1] - waypoints[0])
    points = np.concatenate(
        [np.linspace(start, end, round(abs(end - start) / ROUTE_STEP_M), False) for start, end in pairwise(waypoints)]
    )
    points = _bend_points(
        gaussian_filter1d(points, CORNER_SMOOTHING_M / ROUTE_STEP_M, mode="nearest"), garage.curvature_per_m
    )
    return np.column_stack([points.real, points.imag])


def _build_row(
    random: Generator, length_m: float, width_m: float, pillars: PillarPattern, period: tuple[int, float]
) -> Points:
    """Return the complex corners (N, 4) of slots along +x, with their depth toward +y."""
    starts_m: list[float] = []
    position_m = 0.0
    while position_m + width_m <= length_m:
        starts_m.append(position_m)
        position_m += width_m
        if pillars == "periodic" and len(starts_m) % period[0] == 0:
            position_m += period[1]
        elif pillars == "irregular" and random.random() < 0.3:
            position_m += random.uniform(0.7, 2.0)
    return np.array(starts_m)[:, None] + np.array([0, width_m, width_m + 1j * SLOT_DEPTH_M, 1j * SLOT_DEPTH_M])


def _bend_points(points: Points, curvature_per_m: float) -> Points:
    """Map the x axis onto a circle that turns right, so that further aisles lie outside it."""
    if not curvature_per_m:
        return points
    radius_m = 1 / curvature_per_m
    return np.asarray(1j * (radius_m + points.imag) * np.exp(-1j * points.real / radius_m) - 1j * radius_m)
