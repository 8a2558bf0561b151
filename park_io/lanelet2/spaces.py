"""Converts between slots and the parking spaces of Autoware's Lanelet2 maps."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
from scipy.spatial import cKDTree

from park_core.arrays import Floats
from park_core.enums import SlotType
from park_core.errors import InputError
from park_core.free_space import FreeSpaceGrid
from park_core.geometry import build_parallelogram, compute_lengths, normalise_vectors, rotate_left
from park_core.settings import Vehicle
from park_core.slot import Outline, Slot, check_outline
from park_io.lanelet2.entrances import orient_spaces
from park_io.lanelet2.lots import build_lot_outlines
from park_io.lanelet2.osm import OsmMap, get_tags
from park_io.lanelet2.shape_index import ShapeIndex
from park_predict.manoeuvre import PLANNER_MARGIN_M, compute_usable_size

ID_TAG = "valet_parking:id"
CORNERS_TAG = "valet_parking:corners"  # the slot's exact corners, relative to the way's first point
ROUNDING_MARGIN_M = 0.01
SAME_SPACE_DISTANCE_M = 1.0  # between centres
MIN_SPACE_LENGTH_M = 0.5
MAX_SPACE_WIDTH_M = 20.0


def add_spaces(
    osm_map: OsmMap, slots: Sequence[Slot], vehicle: Vehicle, free_space: Mapping[int, FreeSpaceGrid] | None = None
) -> None:
    """Add spaces and lots for `slots`, replacing an earlier export's. A space that the map has already is skipped.

    On a floor that has a grid in `free_space`, the lots cover only the spaces, lanes and ground that was seen free.
    """
    ways = osm_map.find_ways("parking_space") + osm_map.find_ways("parking_lot")
    osm_map.remove_ways([way for way in ways if ID_TAG in get_tags(way)])
    centre_lines = [osm_map.get_points(way) for way in osm_map.find_ways("parking_space")]
    existing_centres = cKDTree(np.reshape([line.mean(axis=0) for line in centre_lines if len(line)], (-1, 3)))
    lanes = ShapeIndex(osm_map.get_lane_outlines())
    for floor in sorted({slot.floor for slot in slots}):
        floor_slots = [slot for slot in slots if slot.floor == floor]
        spaces = []
        for slot in floor_slots:
            centre_line, width_m = _compute_centre_line(slot.outline, vehicle)
            spaces.append(_build_space_corners(centre_line, width_m)[:, :2])
            if not existing_centres.query_ball_point(slot.outline.centre, SAME_SPACE_DISTANCE_M):
                corners = json.dumps((slot.outline.corners - centre_line[0]).round(3).tolist())
                tags = {"type": "parking_space", "width": f"{width_m:.3f}", ID_TAG: str(slot.id), CORNERS_TAG: corners}
                osm_map.add_way(centre_line, tags)
        height_m = float(np.median([slot.outline.centre[2] for slot in floor_slots]))
        grid = free_space.get(floor) if free_space else None
        for boundary in build_lot_outlines([slot.outline for slot in floor_slots], spaces, lanes, grid):
            points = np.column_stack([boundary, np.full(len(boundary), height_m)])
            osm_map.add_way(points, {"type": "parking_lot", "area": "yes", ID_TAG: f"floor {floor}"})


def read_spaces(path: Path, origin_deg: tuple[float, float] | None) -> list[Outline]:
    """Return the outlines of the map's parking spaces, in file order, with entrances found from their surroundings."""
    osm_map = OsmMap(path, origin_deg)
    ways = osm_map.find_ways("parking_space")
    if not ways:
        raise InputError(f"{path} has no way of type parking_space")
    outlines = []
    for way in ways:
        points = osm_map.get_points(way)
        try:
            outlines.append(_parse_space(way, points))
        except (InputError, ValueError, TypeError, RecursionError) as error:
            raise InputError(f"{path}: parking_space {way.get('id')}: {error}") from error
    is_exact = [CORNERS_TAG in get_tags(way) for way in ways]
    if all(is_exact):
        return outlines
    lots = [osm_map.get_points(way) for way in osm_map.find_ways("parking_lot")]
    lot_index = ShapeIndex([lot for lot in lots if len(lot) >= 3])
    oriented = orient_spaces(outlines, ShapeIndex(osm_map.get_lane_outlines()), lot_index)
    return [outlines[index] if is_exact[index] else oriented[index] for index in range(len(ways))]


def _compute_centre_line(outline: Outline, vehicle: Vehicle) -> tuple[Floats, float]:
    """Return a space's ends (2, 3) along the parked vehicle, and its width. It holds the footprint and its margin."""
    min_size_m = np.array([vehicle.length_m, vehicle.width_m]) + PLANNER_MARGIN_M + ROUNDING_MARGIN_M
    length_m, width_m = np.maximum(compute_usable_size(outline), min_size_m).tolist()
    axis = outline.entrance[1] - outline.entrance[0] if outline.type is SlotType.PARALLEL else outline.reach
    direction = np.append(normalise_vectors(axis), 0)
    return outline.centre + np.outer([-0.5, 0.5], direction) * length_m, width_m


def _build_space_corners(centre_line: Floats, width_m: float) -> Floats:
    """Return the counter-clockwise corners (4, 3) of a space, starting at the first end of `centre_line` (2, 3)."""
    axis = centre_line[1] - centre_line[0]
    half_width = np.append(rotate_left(normalise_vectors(axis[:2])), 0) * width_m / 2
    return build_parallelogram(centre_line[0] + np.array([half_width, -half_width]), axis)


def _parse_space(way: Element, points: Floats) -> Outline:
    tags = get_tags(way)
    if len(points) != 2:
        raise ValueError(f"it has {len(points)} points; expected two points and a width")
    if CORNERS_TAG in tags:
        corners = np.array(json.loads(tags[CORNERS_TAG]), float).reshape(4, 3) + points[0]
    else:
        width_m = float(tags.get("width", "0").lower().removesuffix("m"))
        if not 0 < width_m < MAX_SPACE_WIDTH_M:
            raise ValueError(f"its width is {width_m:g} m; expected a width tag between 0 and {MAX_SPACE_WIDTH_M:g}")
        if (length_m := compute_lengths(points[1] - points[0])) < MIN_SPACE_LENGTH_M:
            raise ValueError(f"its length is {length_m:.2f} m; expected at least {MIN_SPACE_LENGTH_M} m")
        corners = _build_space_corners(points, width_m)
    outline = Outline(corners, depth_measured=True)
    check_outline(outline)
    return outline.to_counter_clockwise()
