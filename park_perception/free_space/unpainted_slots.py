"""Adds the gaps beside the vehicle's path to the slot map, as unpainted slots."""

import math
from collections import deque

import numpy as np

from park_core.arrays import NS_PER_S, Floats
from park_core.enums import SlotState
from park_core.geometry import normalise_vectors
from park_core.settings import Settings
from park_core.slot import Clearance, Observation, Sighting
from park_perception.free_space.free_space_map import FreeSpaceMap
from park_perception.free_space.gaps import BEHIND_M, find_gaps
from park_perception.slot_map import SlotMap

SEARCH_STEP_M = 1.0
PATH_POINT_COUNT = 7
MIN_STRAIGHTNESS = 0.985  # the path's chord over its length
MAX_PATH_AGE_NS = 60 * NS_PER_S  # the grid beside an older path may be out of date
CONFIDENCE = 0.8
SIGMA_M = 0.05


class UnpaintedSlotFinder:
    """Searches `free_space` after every `SEARCH_STEP_M` of a straight path."""

    def __init__(self, settings: Settings, slot_map: SlotMap, free_space: FreeSpaceMap) -> None:
        self._vehicle = settings.vehicle
        self._map = slot_map
        self._free_space = free_space
        self._path: deque[tuple[int, Floats]] = deque(maxlen=PATH_POINT_COUNT)

    def find_slots(self, observation: Observation) -> None:
        """Extend the path to the viewpoint of `observation`, and search if that is due."""
        position = observation.viewpoint.position - (0, 0, self._vehicle.base_height_m)
        if self._path and math.dist(position, self._path[-1][1]) < SEARCH_STEP_M:
            return
        self._path.append((observation.stamp_ns, position))
        self._map.remove_stale_gaps(observation.stamp_ns)
        if len(self._path) < PATH_POINT_COUNT or abs(observation.stamp_ns - self._path[0][0]) > MAX_PATH_AGE_NS:
            return
        steps = np.diff([point[:2] for _, point in self._path], axis=0)
        chord = steps.sum(axis=0)
        if math.hypot(*chord) < MIN_STRAIGHTNESS * np.linalg.norm(steps, axis=1).sum():
            return
        if grid := self._free_space.build_local_grid(position, BEHIND_M):
            for outline, clear_depth_m in find_gaps(grid, position, normalise_vectors(chord), self._vehicle):
                clearance = Clearance(clear_depth_m)
                sighting = Sighting(outline, SlotState.VACANT, CONFIDENCE, CONFIDENCE, SIGMA_M, clearance=clearance)
                self._map.add_gap(sighting, observation)
