"""Drives past rectangular blocks, whose surfaces are drawn without the simulator."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from park_core.correction import Correction
from park_core.enums import SlotState
from park_core.pose import Pose
from park_core.settings import Settings
from park_core.slot import Observation, Sighting
from park_perception.detector import SurfaceClass
from park_perception.free_space import GroundMapper, GroundViewBuilder
from park_perception.slot_map import SlotMap
from park_perception.view import GroundGrid, ViewBuilder


class Block(NamedTuple):
    min_x: float
    min_y: float
    max_x: float
    max_y: float
    is_low: bool = False


class DrawnDrive:
    """Sights `outlines` as vacant whenever their entrances are in view."""

    def __init__(self, outlines, view_size_m=17.6, site=None, settings=None):
        settings = settings or Settings()
        self.outlines, self.outputs, self.stamp_ns = outlines, [], 0
        self.grid = GroundGrid.from_side(view_size_m, 0.08, settings.vehicle.centre_ahead_m)
        self.slot_map = site.map if site else SlotMap(settings.mapper)
        self.mapper = GroundMapper(settings, self.slot_map, site.free_space if site else None)
        self._builder = GroundViewBuilder(settings.vehicle, ViewBuilder(settings))

    def draw_view(self, blocks, pose):
        """Return the observation from `pose`, in which each tall block hides all ground behind it."""
        self.stamp_ns += 200_000_000
        surface = np.full(self.grid.size, SurfaceClass.FREE, np.uint8)
        rig = self._builder.build_ground_view(surface, self.grid, ())
        for block in sorted(blocks, key=lambda block: not block.is_low):
            points = np.array([(x, y, 0) for x in (block.min_x, block.max_x) for y in (block.min_y, block.max_y)])
            base = self.grid.to_pixels(pose.inverse().apply(points))
            for index, camera in enumerate(rig.cameras):
                top = base if block.is_low else camera + 30 * (base - camera)
                hull = cv2.convexHull(np.concatenate([base, top]).round().astype(np.int32))
                is_covered = cv2.fillConvexPoly(np.zeros_like(surface), hull, 1) & (rig.camera_indices == index)
                surface[is_covered > 0] = SurfaceClass.LOW_OBSTACLE if block.is_low else SurfaceClass.TALL_OBSTACLE
        ground = self._builder.build_ground_view(surface, self.grid, ())
        view = Observation(self.stamp_ns, "map", "test", pose, pose.apply(self.grid.compute_footprint()), ())
        visible = [outline for outline in self.outlines if view.covers_points(outline.corners[:2]).all()]
        sightings = tuple(Sighting(outline, SlotState.VACANT, 0.9, 0.95, 0.05) for outline in visible)
        return replace(view, sightings=sightings, ground=ground)

    def add_observation(self, observation, correction=None):
        correction = correction or Correction()
        self.slot_map.apply_correction(correction)
        self.outputs.append(self.mapper.integrate_view(self.slot_map.update(observation), correction))

    def pass_along(self, blocks, start_m, end_m):
        """Drive along the x axis, and return the slots."""
        for x in np.arange(start_m, end_m, 0.3):
            self.add_observation(self.draw_view(blocks, Pose.planar(x)))
        return self.slot_map.slots(self.stamp_ns)
