"""The fixed structures of a car park: walls, kerbs, pillars and wheel stops."""

from dataclasses import replace

import numpy as np
import shapely
from numpy.random import Generator

from park_core.arrays import Floats
from park_core.enums import SlotType
from park_core.geometry import build_rectangle, compute_lengths, normalise_vectors, rotate_left
from park_tools.simulator.scene.canvas import Canvas, sample_grey
from park_tools.simulator.scene.conditions import CEILING_M
from park_tools.simulator.scene.floor import HALF_WIDTH_M, MARGIN_M, paint_verge
from park_tools.simulator.scene.layout import Row
from park_tools.simulator.scene.obstacles import build_box, build_post, build_wheel_stop
from park_tools.simulator.scene.occupants import compute_yaw
from park_tools.simulator.scene.solids import Solid, build_block, build_pillar, build_wall

type Rectangle = tuple[Floats, tuple[float, float], float]  # centre, size and yaw

MAX_EMPTY_GAP_M = 1.4  # a wider gap between bays is always filled, or it would look like a slot
CROSS_AISLE_PROBABILITY = 0.35  # for a stretch without bays
HEDGE_COLOUR = np.array([45, 100, 70])


def build_plain_fixtures(row: Row, length_m: float, indoors: bool, random: Generator) -> list[Solid]:
    """Return a wall or a hedge behind `row`, pillars in its gaps, and sometimes wheel stops."""
    if indoors:
        height_m, colour, mottle = CEILING_M, sample_grey(120, 220, random), 0.02
    elif random.random() < 0.5:
        height_m, colour, mottle = random.uniform(0.1, 0.9), HEDGE_COLOUR * random.uniform(0.6, 1.3), 0.3
    else:
        height_m, colour, mottle = 0.14, sample_grey(90, 200, random), 0.05
    clear_m = row.rear_m if row.bays else random.uniform(row.edge_m, row.rear_m)
    rear_centre = np.array([length_m / 2, row.side * (clear_m + random.uniform(0.45, 1.4))])
    fixtures = [build_block((length_m + 2 * MARGIN_M, 0.6, height_m), colour, random, mottle).move_to(rear_centre)]
    inward = normalise_vectors(row.reach[:2])
    setback_m = random.uniform(0.1, 1.2)
    for gap in row.gaps:
        width_m = _compute_gap_width(gap.entrance, inward)
        if indoors:
            fixtures.append(_place_pillar(gap.entrance, inward, setback_m, random))
        elif width_m > MAX_EMPTY_GAP_M:
            centre = gap.entrance.mean(axis=0) + inward * (1.5 + setback_m / 2)
            block = build_block((3, width_m, height_m), colour, random, mottle)
            fixtures.append(block.move_to(centre, compute_yaw(inward)))
    if not row.bays:
        fixtures += _place_free_pillars(row, length_m, random)
    if random.random() < 0.4:
        stop = build_block((0.15, 1.6, 0.1), (30, 160, 190) if random.random() < 0.5 else (35, 35, 35), random)
        outlines = [bay.outline for bay in row.bays if bay.outline.type is not SlotType.PARALLEL]
        fixtures += [stop.move_to(outline.centre[:2] + inward * 1.6, compute_yaw(inward)) for outline in outlines]
    return fixtures


def build_varied_fixtures(
    row: Row, length_m: float, indoors: bool, is_back_to_back: bool, floor: Canvas, random: Generator
) -> list[Solid]:
    """Return random structures around `row`, and paint the tops of its kerbed areas on `floor`.

    With `is_back_to_back`, another row lies behind it, in place of a wall or a kerb.
    """
    has_walls = random.random() < (0.85 if indoors else 0.15)
    rear_m = row.rear_m if row.bays else random.uniform(row.edge_m, row.rear_m + 1)
    rear_m = HALF_WIDTH_M + 2 if is_back_to_back else rear_m + 0.1 + 1.2 * random.random() ** 2
    areas = []  # each from one x to another, and from one |y| outward
    rear_start_m = -MARGIN_M
    for start_m, end_m in _find_empty_stretches(row, length_m):
        if random.random() < CROSS_AISLE_PROBABILITY:
            areas.append((rear_start_m, start_m, rear_m))
            rear_start_m = end_m
        elif random.random() < 0.7:  # otherwise the stretch is open as far as the rear
            front_m = row.edge_m + random.uniform(-0.1, 0.8)
            while end_m - start_m > 0.5:  # blocks with alcoves between them
                block_end_m = min(end_m, start_m + random.uniform(1.5, 12))
                areas.append((start_m, block_end_m, front_m))
                start_m = min(end_m, block_end_m + random.uniform(1.2, 3.5))
                areas.append((block_end_m, start_m + 0.01, front_m + random.uniform(0.5, 4)))
    areas.append((rear_start_m, length_m + MARGIN_M, rear_m))
    rectangles: list[Rectangle] = [
        (np.array([(start_m + end_m) / 2, row.side * (front_m + 4)]), (end_m - start_m, 8.0), 0.0)
        for start_m, end_m, front_m in areas
    ]
    fixtures = []
    if has_walls:
        fixtures += [build_wall(*size, CEILING_M, random).move_to(centre) for centre, size, _ in rectangles]
        rectangles = []
    inward, setback_m = normalise_vectors(row.reach[:2]), random.uniform(0.0, 1.2)
    for gap in row.gaps:
        width_m = _compute_gap_width(gap.entrance, inward)
        if indoors:
            fixtures.append(_place_pillar(gap.entrance, inward, setback_m, random))
        elif width_m > MAX_EMPTY_GAP_M or random.random() < 0.5:
            skew_m = abs(float((gap.entrance[1] - gap.entrance[0]) @ inward)) / 2
            centre = gap.entrance.mean(axis=0) + inward * (3 + skew_m + setback_m / 4)
            rectangles.append((centre, (6.0, width_m), compute_yaw(inward)))
    fixtures += _build_verges(rectangles, floor, random)
    if not has_walls and random.random() < 0.35:
        size = length_m + 2 * MARGIN_M, 0.8, random.uniform(0.4, 1.2)
        hedge = build_block(size, HEDGE_COLOUR * random.uniform(0.4, 1.3), random, 0.35)
        fixtures.append(hedge.move_to(np.array([length_m / 2, row.side * (rear_m + random.uniform(0.6, 2))])))
    if indoors and not row.bays:
        fixtures += _place_free_pillars(row, length_m, random)
    return fixtures + _place_wheel_stops(row, random)


def _compute_gap_width(entrance: Floats, inward: Floats) -> float:
    return abs(float(rotate_left(inward) @ (entrance[1] - entrance[0]))) - 0.2


def _place_pillar(entrance: Floats, inward: Floats, setback_m: float, random: Generator) -> Solid:
    width_m = _compute_gap_width(entrance, inward)
    side_m = width_m if width_m > MAX_EMPTY_GAP_M else min(width_m, 0.8)
    centre = entrance.mean(axis=0) + inward * (side_m / 2 + setback_m)
    return build_pillar(side_m, CEILING_M, random).move_to(centre, compute_yaw(inward))


def _place_free_pillars(row: Row, length_m: float, random: Generator) -> list[Solid]:
    centres = np.column_stack([random.uniform(0, length_m, 3), row.side * (row.edge_m + random.uniform(0.5, 2, 3))])
    return [build_pillar(random.uniform(0.3, 0.8), CEILING_M, random).move_to(centre) for centre in centres]


def _find_empty_stretches(row: Row, length_m: float) -> list[tuple[float, float]]:
    """Return the intervals of x, longer than 1.5 m, in which `row` has no bay and no gap."""
    outlines = [bay.outline for bay in row.bays] + row.gaps
    extents = sorted((float(outline.corners[:, 0].min()), float(outline.corners[:, 0].max())) for outline in outlines)
    stretches = []
    start_m = -MARGIN_M
    for low_m, high_m in [*extents, (length_m + MARGIN_M, np.inf)]:
        if low_m - start_m > 1.5:
            stretches.append((start_m + 0.2, low_m - 0.2))
        start_m = max(start_m, high_m)
    return stretches


def _build_verges(rectangles: list[Rectangle], floor: Canvas, random: Generator) -> list[Solid]:
    """Return a raised, kerbed area for each of `rectangles`, with some trees and street furniture on them."""
    if not rectangles:
        return []
    height_m, kerb_colour = random.uniform(0.08, 0.18), sample_grey(80, 215, random)
    area = shapely.union_all([shapely.Polygon(build_rectangle(*rectangle)) for rectangle in rectangles])
    paint_verge(floor, area, kerb_colour, random)
    face_colour = kerb_colour * random.uniform(0.35, 1.2)
    solids = [
        replace(build_block((*size, height_m), face_colour, random, 0.1), has_floor_top=True).move_to(centre, yaw)
        for centre, size, yaw in rectangles
    ]
    inner_edge = area.buffer(-0.6).boundary
    for _ in range(0 if inner_edge.is_empty else random.integers(0, 12)):
        position = shapely.get_coordinates(inner_edge.interpolate(random.random(), normalized=True))[0]
        trunk_m = random.uniform(0.1, 0.35)
        trunk = build_block((trunk_m, trunk_m, 4.0), sample_grey(30, 150, random, 0.1), random, 0.2)
        solids.append([trunk, trunk, build_post(random), build_box(random)][random.integers(4)].move_to(position))
    return solids


def _place_wheel_stops(row: Row, random: Generator) -> list[Solid]:
    if not row.bays or row.bays[0].outline.type is SlotType.PARALLEL or random.random() < 0.4:
        return []
    stop, inward = build_wheel_stop(random), normalise_vectors(row.reach[:2])
    depth_m = float(compute_lengths(row.reach)) - random.uniform(0.5, 1.3)
    return [stop.move_to(bay.outline.entrance.mean(axis=0) + inward * depth_m, compute_yaw(inward)) for bay in row.bays]
