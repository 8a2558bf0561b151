"""The `parking_lot` areas around exported spaces. Autoware treats all of a lot as drivable."""

from collections import defaultdict
from collections.abc import Sequence

import cv2
import numpy as np
import shapely
from scipy.spatial import cKDTree

from park_core.arrays import Floats
from park_core.free_space import CELL_M, FREE, FreeSpaceGrid
from park_core.geometry import build_parallelogram, normalise_vectors, rotate_left
from park_core.slot import Outline
from park_io.lanelet2.shape_index import ShapeIndex

APRON_M = 1.0  # in front of an entrance: ground that the cameras saw together with its marks
MIN_AISLE_WIDTH_M = 2.0
MAX_AISLE_WIDTH_M = 8.0
MAX_FACING_OFFSET_M = 4.0  # sideways, between two entrances that face each other across an aisle
MAX_FACING_COSINE = -0.8
MAX_LANE_DISTANCE_M = 5.0  # Autoware links a space to a lanelet within this distance
LANE_RADIUS_M = 8.0  # lanes this close to an entrance are included: Autoware starts to park only from inside a lot
MAX_GAP_M = 1.0  # narrower gaps between the parts of a lot are closed
LOT_MARGIN_M = 0.1
SLIVER_KERNEL = np.ones((5, 5), np.uint8)


def build_lot_outlines(
    outlines: Sequence[Outline], spaces: Sequence[Floats], lanes: ShapeIndex, grid: FreeSpaceGrid | None = None
) -> list[Floats]:
    """Return the lots' boundaries, each (N, 2), for the slots `outlines` of one floor and their `spaces` (4, 2).

    The lots cover the spaces, nearby `lanes`, and the free ground of `grid` near the slots. Without a grid, free ground
    is assumed in an apron, between facing slots, and up to those lanes.
    """
    entrances = np.array([outline.entrance for outline in outlines])
    midpoints = entrances.mean(axis=1)
    outward = -rotate_left(normalise_vectors(entrances[:, 1] - entrances[:, 0]))
    areas = [shapely.Polygon(space) for space in spaces]
    assumed_areas = []
    nearby_indices = cKDTree(midpoints).query_ball_point(midpoints, np.hypot(MAX_AISLE_WIDTH_M, MAX_FACING_OFFSET_M))
    for index, outline in enumerate(outlines):
        nearby = np.array(nearby_indices[index])
        offsets = midpoints[nearby] - midpoints[index]
        ahead_m = offsets @ outward[index]
        is_facing = outward[nearby] @ outward[index] < MAX_FACING_COSINE
        is_facing &= (ahead_m >= MIN_AISLE_WIDTH_M) & (ahead_m <= MAX_AISLE_WIDTH_M)
        is_facing &= np.abs(offsets @ rotate_left(outward[index])) <= MAX_FACING_OFFSET_M
        areas.append(shapely.Polygon(outline.corners[:, :2]))
        assumed_areas.append(shapely.MultiPoint(entrances[[index, *nearby[is_facing]]].reshape(-1, 2)).convex_hull)

        position = outline.corners[:2].mean(axis=0)
        lane_m, _ = lanes.cast_ray(position, outward[index], MAX_LANE_DISTANCE_M)
        apron_m = APRON_M
        if np.isfinite(lane_m):
            apron_m += lane_m
            disc = shapely.Point(midpoints[index]).buffer(LANE_RADIUS_M, quad_segs=4)
            areas += [lanes.polygons[lane].intersection(disc) for lane in lanes.find_intersecting(disc, position)]
        assumed_areas.append(shapely.Polygon(build_parallelogram(entrances[index], outward[index] * apron_m)))

    if grid is None:
        union = shapely.union_all([area for area in areas + assumed_areas if area.area])
        union = union.buffer(MAX_GAP_M / 2, join_style="mitre").buffer(LOT_MARGIN_M - MAX_GAP_M / 2, join_style="mitre")
    else:
        surroundings = shapely.MultiPoint(midpoints).buffer(LANE_RADIUS_M, quad_segs=4)
        union = shapely.union_all([area for area in areas if area.area]).buffer(LOT_MARGIN_M, join_style="mitre")
        union = union.union(_trace_free_ground(grid).intersection(surroundings))
    space_areas = shapely.STRtree(areas[: len(spaces)])
    return [
        np.array(part.exterior.coords)[:-1]
        for lot in shapely.get_parts(union.simplify(LOT_MARGIN_M / 2))
        if len(space_areas.query(lot, predicate="intersects"))
        for part in _split_at_holes(lot)
    ]


def _trace_free_ground(grid: FreeSpaceGrid) -> shapely.Geometry:
    """Return the free ground of `grid`, without slivers. Its boundary runs through the centres of free cells."""
    is_free = cv2.morphologyEx((grid.cells == FREE).view(np.uint8), cv2.MORPH_OPEN, SLIVER_KERNEL)
    contours, hierarchy = cv2.findContours(is_free, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    rings = [grid.origin + (contour[:, 0] + 0.5) * CELL_M for contour in contours]
    holes = defaultdict(list)  # by the index of the outer ring, which is -1 for the outer rings themselves
    for index in range(len(rings)):
        holes[hierarchy[0, index, 3]].append(index)
    polygons = [shapely.Polygon(rings[outer], [rings[hole] for hole in holes[outer]]) for outer in holes[-1]]
    return shapely.union_all([polygon.buffer(0) for polygon in polygons]).simplify(CELL_M / 2)


def _split_at_holes(lot: shapely.Polygon) -> list[shapely.Polygon]:
    """Return polygons without holes that cover `lot`, since a Lanelet2 polygon has none. Slivers are filled."""
    holes = [shapely.Polygon(ring) for ring in lot.interiors]
    holes = [hole for hole in holes if not hole.buffer(-LOT_MARGIN_M).is_empty]
    if not holes:
        return [lot]
    min_x, min_y, max_x, max_y = lot.bounds
    cut_x = holes[len(holes) // 2].centroid.x
    halves = [lot.intersection(shapely.box(x0, min_y, x1, max_y)) for x0, x1 in ((min_x, cut_x), (cut_x, max_x))]
    return [part for piece in shapely.get_parts(halves) if piece.area for part in _split_at_holes(piece)]
