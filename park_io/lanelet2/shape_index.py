"""A spatial index of ground polygons on several floors, with ray queries."""

from collections.abc import Sequence

import numpy as np
import shapely

from park_core.arrays import Floats

MAX_HEIGHT_DIFFERENCE_M = 2.0  # a shape further above or below a query is on another floor


class ShapeIndex:
    """The polygons of `outlines`, each (N, 3). A polygon's height near a point is that of its nearest vertex."""

    def __init__(self, outlines: Sequence[Floats]) -> None:
        self._outlines = outlines
        self.polygons = [shapely.make_valid(shapely.Polygon(outline[:, :2])) for outline in outlines]
        self._tree = shapely.STRtree(self.polygons)

    def find_intersecting(self, shape: shapely.Geometry, position: Floats) -> list[int]:
        """Return the indices of the polygons that intersect `shape` on the floor of `position` (3,)."""
        indices = []
        for index in self._tree.query(shape, predicate="intersects").tolist():
            offsets = self._outlines[index] - position
            nearest = np.square(offsets[:, :2]).sum(axis=1).argmin()
            if abs(offsets[nearest, 2]) < MAX_HEIGHT_DIFFERENCE_M:
                indices.append(index)
        return indices

    def contains_point(self, position: Floats) -> bool:
        """Return whether a polygon contains `position` (3,)."""
        return bool(self.find_intersecting(shapely.Point(position[:2]), position))

    def cast_ray(self, start: Floats, direction: Floats, range_m: float, ignored_index: int = -1) -> tuple[float, int]:
        """Return the distance and index of the first polygon from `start` (3,) along the unit `direction` (2,).

        The result is (inf, -1) if there is none within `range_m`.
        """
        ray = shapely.LineString([start[:2], start[:2] + range_m * direction])
        origin = shapely.Point(start[:2])
        hits = [
            (float(origin.distance(ray.intersection(self.polygons[index]))), index)
            for index in self.find_intersecting(ray, start)
            if index != ignored_index
        ]
        return min(hits, default=(np.inf, -1))
