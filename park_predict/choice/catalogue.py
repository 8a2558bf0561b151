"""A cache of the data about a layer's slots that is expensive to compute: tags and aisle graphs."""

from collections.abc import Collection

import numpy as np
import shapely

from park_core.arrays import Floats, Indices, Mask
from park_core.enums import SlotTag
from park_core.settings import Settings
from park_core.slot import FLOOR_TOLERANCE_M, Slot
from park_predict.routing import AisleGraph

MAX_DISPLACEMENT_M = 0.3  # of any corner, before the catalogue is rebuilt


class Catalogue:
    """Arrays with a row per slot. `corners` may be out of date, so it serves only for distances and tags."""

    def __init__(self, slots: Collection[Slot], settings: Settings) -> None:
        self.rows = {slot.id: row for row, slot in enumerate(slots)}
        self.corners = stack_corners(slots)
        self.tagged = {SlotTag(name): self._resolve_references(references) for name, references in settings.tags}
        self.tagged[SlotTag.UNPAINTED] = np.array([slot.unpainted for slot in slots], bool)
        self._site_tags = [slot.tags for slot in slots]
        for row, tags in enumerate(self._site_tags):
            for tag in tags:
                self.tagged[tag][row] = True
        self._floors = np.array([slot.floor for slot in slots])
        self._floor_height_m = settings.mapper.floor_height_m
        self._aisles: dict[int, AisleGraph] = {}  # by floor, built on first use

    def matches_slots(self, slots: Collection[Slot]) -> bool:
        """Return whether `slots` has the same ids and tags, in order, with corners within `MAX_DISPLACEMENT_M`."""
        if list(self.rows) != [slot.id for slot in slots] or self._site_tags != [slot.tags for slot in slots]:
            return False
        return bool(np.abs(stack_corners(slots) - self.corners).max(initial=0) < MAX_DISPLACEMENT_M)

    def compute_distances_m(self, start: Floats, rows: Indices) -> Floats:
        """Return the distance from `start` (3,) to the slots in `rows`, each along its own floor."""
        distances_m = np.empty(len(self.rows))
        for floor in set(self._floors[rows].tolist()):
            if floor not in self._aisles:
                self._aisles[floor] = AisleGraph(self.corners[self._floors == floor])
            distances_m[self._floors == floor] = self._aisles[floor].compute_distances_m(start)
        return distances_m[rows]

    def count_floor_changes(self, start: Floats, rows: Indices) -> Floats:
        """Return the number of floors between `start` (3,) and the slots in `rows`."""
        counts: Floats = np.abs((self.corners[rows, 0, 2] - start[2]) / self._floor_height_m).round()
        return counts

    def _resolve_references(self, references: tuple[str, ...]) -> Mask:
        """Return which slots are referenced by an id, or by a point "X Y" or "X Y Z" inside them."""
        referenced = np.isin(list(self.rows), [int(text) for text in references if text.isdigit()])
        points = np.reshape([[*map(float, text.split()), np.nan][:3] for text in references if " " in text], (-1, 3))
        if len(points):
            outlines = shapely.STRtree(shapely.polygons(self.corners[..., :2]))
            point_indices, rows = outlines.query(shapely.points(points[:, :2]), predicate="intersects")
            height_differences_m = self.corners[rows, 0, 2] - points[point_indices, 2]
            on_other_floor = np.abs(height_differences_m) > FLOOR_TOLERANCE_M
            referenced[rows[~on_other_floor]] = True
        return referenced


def stack_corners(slots: Collection[Slot]) -> Floats:
    """Return the corners of `slots`, (N, 4, 3)."""
    return np.reshape([slot.outline.corners for slot in slots], (-1, 4, 3))
