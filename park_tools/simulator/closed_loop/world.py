"""A walled garage with parked cars, as a planar obstacle map."""

import cmath
import itertools
import math
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from park_core.arrays import Floats, Indices
from park_core.enums import SlotType
from park_core.geometry import build_rectangle
from park_core.ground import GroundClass, GroundView
from park_core.settings import Vehicle
from park_core.slot import REACH_WEIGHTS
from park_tools.simulator.driving.garage import AISLE_WIDTH_M, Garage
from park_tools.simulator.driving.sightings import VIEW_CENTRE_M, VIEW_HALF_SIZE_M

# The entrance's length in metres, and the depth vector as a complex number, for a row along +x.
SLOT_SHAPES = {
    SlotType.PERPENDICULAR: (2.5, 5.2j),
    SlotType.SLANTED: (2.9, 2.8 + 4.85j),
    SlotType.PARALLEL: (6.6, 2.4j),
}
CROSS_AISLE_WIDTH_M = 7.5
WALL_MARGIN_M = 0.4  # behind a row
WALL_THICKNESS_M = 0.2
PARKED_CAR_SIZE_M = (4.5, 1.8)
CELL_M = 0.05
BORDER_M = 1.0  # of the raster, beyond the outer walls
BODY_POINT_SPACING_M = 0.3
VIEW_CELL_COUNT = 128  # along each side of the ground view
RAY_COUNT = 720
RAY_STEP_M = 2 * CELL_M
CONTACT_DEPTH_M = 0.2


class Box(NamedTuple):
    """The footprint of a car or a wall, as the arguments of `build_rectangle`."""

    centre: Floats  # (2,)
    size_m: tuple[float, float]
    yaw: float = 0.0


class PlanarWorld:
    """Parallel aisles along x, with a row on each side and a cross aisle at each end. Points are complex numbers."""

    def __init__(self, slot_type: SlotType, aisle_count: int, length_m: float, random: Generator) -> None:
        """All slots start vacant. They are ordered by aisle, then left row before right row."""
        width_m, depth = SLOT_SHAPES[slot_type]
        starts_m = np.arange(0, length_m - width_m - depth.real, width_m)
        row = starts_m[:, None] + np.array([0, width_m, width_m + depth, depth]) + 0.5j * AISLE_WIDTH_M
        pitch_m = AISLE_WIDTH_M + 2 * (depth.imag + WALL_MARGIN_M)
        points = np.concatenate([np.concatenate([row, length_m - row]) + 1j * pitch_m * n for n in range(aisle_count)])
        corners = np.stack([points.real, points.imag, np.zeros(points.shape)], axis=-1)
        self.garage = Garage(aisle_count, length_m, 0.0, corners, np.ones(len(corners), bool))
        axes = np.diff(corners[:, :2, :2], axis=1)[:, 0] if slot_type is SlotType.PARALLEL else REACH_WEIGHTS @ corners
        self.cars = [  # by slot: the car that stands in it whenever it is occupied
            Box(centre[:2] + random.normal(0, 0.05, 2), PARKED_CAR_SIZE_M, math.atan2(axis[1], axis[0]))
            for centre, axis in zip(corners.mean(axis=1), axes, strict=True)
        ]
        low = np.array([-CROSS_AISLE_WIDTH_M, -pitch_m / 2])
        high = np.array([length_m + CROSS_AISLE_WIDTH_M, (aisle_count - 0.5) * pitch_m])
        self.bounds = np.array([low, high])  # of the floor: the least and the greatest x and y
        (centre_x, centre_y), (size_x, size_y) = (low + high) / 2, high - low
        self.walls = [
            *(Box(np.array([x, centre_y]), (size_y, WALL_THICKNESS_M), math.pi / 2) for x in self.bounds[:, 0]),
            *(Box(np.array([centre_x, y]), (size_x, WALL_THICKNESS_M)) for y in self.bounds[:, 1]),
            *(
                Box(np.array([centre_x, (index - 0.5) * pitch_m]), (length_m, WALL_THICKNESS_M))
                for index in range(1, aisle_count)
            ),
        ]
        self._origin = low - BORDER_M
        self._shape = tuple(((high + BORDER_M - self._origin)[::-1] / CELL_M).astype(int).tolist())
        self._clearance_maps: dict[int | None, Floats] = {}  # by the index of the ignored slot

    def set_vacancy(self, slot_index: int, is_vacant: bool) -> None:
        """Remove or add the car in one slot, instantly."""
        self.garage.is_vacant[slot_index] = is_vacant
        self._clearance_maps.clear()

    def compute_body_clearances_m(
        self, vehicle: Vehicle, positions: np.ndarray, yaws: Floats, ignored_index: int | None = None
    ) -> Floats:
        """Return the distance (...) from the body to the nearest obstacle, at `positions` and `yaws` (...).

        A car in the slot with `ignored_index` is no obstacle.
        """
        body = _build_body_points(vehicle.centre_ahead_m, vehicle.length_m, vehicle.width_m)
        cells = (positions[..., None] - complex(*self._origin) + np.exp(1j * yaws)[..., None] * body) / CELL_M
        indices = np.ravel_multi_index((cells.imag.astype(int), cells.real.astype(int)), self._shape, mode="clip")
        return np.asarray(self._get_clearance_map(ignored_index).take(indices).min(axis=-1))

    def simulate_ground(self, position: complex, yaw: float) -> GroundView:
        """Return the ground that is in line of sight from the view's centre, without classification errors."""
        ray_points, cell_rays, cell_ranges_m = _build_ray_tables()
        centre = position + cmath.rect(VIEW_CENTRE_M[0], yaw) - complex(*self._origin)
        cells = ray_points * np.complex64(cmath.rect(1 / CELL_M, yaw)) + np.complex64(centre / CELL_M - 0.5 - 0.5j)
        is_hit = cv2.remap(self._get_clearance_map(), cells.real.copy(), cells.imag.copy(), cv2.INTER_NEAREST) <= 0
        hit_ranges_m = np.where(is_hit.any(axis=1), RAY_STEP_M * is_hit.argmax(axis=1), np.inf)
        depths_m = cell_ranges_m - hit_ranges_m[cell_rays]
        classes = np.select([depths_m < 0, depths_m < CONTACT_DEPTH_M], [GroundClass.FREE, GroundClass.CONTACT])
        camera = np.full((1, 2), (VIEW_CELL_COUNT - 1) / 2)
        return GroundView(classes.astype(np.uint8), np.zeros(classes.shape, np.uint8), camera)

    def _get_clearance_map(self, ignored_index: int | None = None) -> Floats:
        """Return each cell's distance in metres from the nearest obstacle, except a car in slot `ignored_index`."""
        if ignored_index not in self._clearance_maps:
            has_car = ~self.garage.is_vacant & (np.arange(len(self.cars)) != ignored_index)
            is_free = np.ones(self._shape, np.uint8)
            for box in [*self.walls, *itertools.compress(self.cars, has_car)]:
                cv2.fillConvexPoly(is_free, ((build_rectangle(*box) - self._origin) / CELL_M).astype(np.int32), (0,))
            self._clearance_maps[ignored_index] = np.asarray(cv2.distanceTransform(is_free, cv2.DIST_L2, 5) * CELL_M)
        return self._clearance_maps[ignored_index]


@cache
def _build_body_points(centre_ahead_m: float, length_m: float, width_m: float) -> np.ndarray:
    """Return complex points (N,) around the body, in the vehicle's frame."""
    corners = build_rectangle(np.array([centre_ahead_m, 0]), (length_m, width_m)) @ (1, 1j)
    sides = zip(corners, np.roll(corners, -1), strict=True)
    return np.concatenate([np.linspace(a, b, round(abs(b - a) / BODY_POINT_SPACING_M), False) for a, b in sides])


@cache
def _build_ray_tables() -> tuple[np.ndarray, Indices, Floats]:
    """Return the complex sample points (rays, steps) around a view's centre, and each view cell's ray and range."""
    directions = np.exp(2j * np.pi * np.arange(RAY_COUNT) / RAY_COUNT)
    ray_points = np.outer(directions, np.arange(0, 1.5 * VIEW_HALF_SIZE_M, RAY_STEP_M)).astype(np.complex64)
    steps_m = VIEW_HALF_SIZE_M * (1 - (2 * np.arange(VIEW_CELL_COUNT) + 1) / VIEW_CELL_COUNT)
    offsets = steps_m[:, None] + 1j * steps_m
    cell_rays = (np.angle(offsets) * RAY_COUNT / (2 * np.pi)).round().astype(int)
    return ray_points, cell_rays, np.abs(offsets)
