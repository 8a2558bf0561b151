"""Uses the ground of a vehicle's views, after their sightings have been fused."""

from dataclasses import replace

from park_core.arrays import NS_PER_S, Floats
from park_core.correction import Correction
from park_core.enums import SlotTag
from park_core.free_space import FreeSpaceGrid
from park_core.fusion import MotionGate
from park_core.settings import Settings
from park_core.slot import Observation
from park_perception.free_space.free_space_map import FreeSpaceMap
from park_perception.free_space.slot_inspector import SlotInspector
from park_perception.free_space.unpainted_slots import UnpaintedSlotFinder
from park_perception.slot_map import SlotMap

MAX_VIEW_PERIOD_NS = NS_PER_S // 4  # while the vehicle is slow or stationary
GRID_PERIOD_NS = NS_PER_S // 2
GRID_RANGE_M = 60.0


class GroundMapper:
    """Checks the slots of `slot_map` over their whole depth, updates `free_space`, and may find unpainted slots."""

    def __init__(self, settings: Settings, slot_map: SlotMap, free_space: FreeSpaceMap | None = None) -> None:
        self.free_space = free_space or FreeSpaceMap(settings.mapper.floor_height_m)
        self._gap_finder = None
        if settings.mapper.find_unpainted or SlotTag.UNPAINTED in settings.predictor.tags:
            self._gap_finder = UnpaintedSlotFinder(settings, slot_map, self.free_space)
        self._reported_revision = 0
        self._reported_ns: int | None = None
        self._inspector = SlotInspector(slot_map)
        self._motion_gate = MotionGate()
        self._stamp_ns = 0  # of the last view that was used

    def integrate_view(self, observation: Observation, correction: Correction) -> Observation:
        """Use the ground of the fused `observation`. Return it with the findings, and without the ground."""
        self.free_space.apply_correction(correction)
        if observation.ground is None:
            return observation
        has_moved = self._motion_gate.accept_viewpoint(observation.viewpoint)
        if has_moved or abs(observation.stamp_ns - self._stamp_ns) >= MAX_VIEW_PERIOD_NS:
            self._stamp_ns = observation.stamp_ns
            self._inspector.inspect_slots(observation)
            self.free_space.integrate_view(observation, observation.ground)
            if self._gap_finder:
                self._gap_finder.find_slots(observation)
        sightings = tuple(map(self._inspector.annotate_sighting, observation.sightings))
        return replace(observation, sightings=sightings, ground=None)

    def pop_local_grid(self, position: Floats, now_ns: int) -> FreeSpaceGrid | None:
        """Return the free space around `position` (3,) if it has changed, at most once per `GRID_PERIOD_NS`."""
        is_due = self._reported_ns is None or abs(now_ns - self._reported_ns) >= GRID_PERIOD_NS
        if not is_due or self.free_space.revision == self._reported_revision:
            return None
        self._reported_revision = self.free_space.revision
        self._reported_ns = now_ns
        return self.free_space.build_local_grid(position, GRID_RANGE_M)
