"""Builds a layout into a painted floor with solids on it."""

from copy import copy
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator

from park_core.enums import SlotType
from park_core.geometry import build_parallelogram
from park_core.slot import Outline
from park_tools.simulator.scene.canvas import Canvas, sample_grey
from park_tools.simulator.scene.conditions import CEILING_M, Conditions
from park_tools.simulator.scene.fixtures import build_plain_fixtures, build_varied_fixtures
from park_tools.simulator.scene.floor import HALF_WIDTH_M, MARGIN_M, create_floor
from park_tools.simulator.scene.layout import Bay, Layout, Row
from park_tools.simulator.scene.lighting import Sunlight, apply_bay_stains, apply_diffuse_light, apply_sunlight
from park_tools.simulator.scene.markings import paint_markings
from park_tools.simulator.scene.occupants import place_aisle_obstacles, place_occupant
from park_tools.simulator.scene.solids import Solid, add_mottling, build_block, build_wall

BACK_TO_BACK_PROBABILITY = 0.35  # for a row of perpendicular bays


@dataclass(frozen=True, eq=False)
class World:
    """Everything that a `Renderer` draws."""

    layout: Layout
    conditions: Conditions
    floor: Canvas
    solids: list[Solid]
    occupants: dict[Bay, int]  # indices into `solids`
    sunlight: Sunlight | None = None


def build_world(layout: Layout, conditions: Conditions, random: Generator) -> World:
    """Return a random world that has the bays and occupants of `layout`."""
    rear_bays = [[] if conditions.plain else _sample_rear_bays(row, random) for row in layout.rows]
    floor = create_floor(layout, conditions, random)
    paint_markings(floor, layout, conditions, random, [bay.outline for bays in rear_bays for bay in bays])
    solids, occupants = _place_occupants(layout, random)
    sunlight = None
    if conditions.plain:
        apply_diffuse_light(floor, solids, conditions, random)
        for row in layout.rows:
            solids += build_plain_fixtures(row, layout.length_m, conditions.indoors, random)
    else:
        solids += [place_occupant(bay, random) for bays in rear_bays for bay in bays if bay.occupant]
        solids += place_aisle_obstacles(layout, random)
        solids = [add_mottling(solid, 0.7 * random.random() ** 2, random) for solid in solids]
        fixtures = []
        for row, bays in zip(layout.rows, rear_bays, strict=True):
            fixtures += build_varied_fixtures(row, layout.length_m, conditions.indoors, bool(bays), floor, random)
        if random.random() < 0.4:
            apply_bay_stains(floor, layout, random)
        apply_diffuse_light(floor, solids, conditions, random)
        solids += fixtures
        if not conditions.indoors and conditions.light in ("shadows", "glare"):
            sunlight = Sunlight.sample_random(random)
            apply_sunlight(floor, solids, sunlight, random)
    if conditions.indoors:
        for x in (-MARGIN_M, layout.length_m + MARGIN_M):
            if conditions.plain:
                end_wall = build_block((0.3, 2 * HALF_WIDTH_M, CEILING_M), sample_grey(150, 200, random), random)
                solids.append(end_wall.move_to(np.array([x, 0])))
            else:
                end_wall = build_wall(2 * HALF_WIDTH_M, 0.3, CEILING_M, random)
                solids.append(end_wall.move_to(np.array([x, 0]), np.pi / 2))
    return World(layout, conditions, floor, solids, occupants, sunlight)


def with_newcomer(world: World, bay: Bay, random: Generator) -> World:
    """Return `world` with a car in `bay`, which was vacant."""
    occupied_bay = replace(bay, occupant="car")
    car = place_occupant(occupied_bay, random)
    shadow = world.floor.create_layer()
    shadow.fill_polygon(car.footprint)
    floor = copy(world.floor)
    floor.blend_colour(cv2.blur(shadow.image, (12, 12)), (25, 25, 25))
    left, right = (
        replace(row, bays=[occupied_bay if other is bay else other for other in row.bays]) for row in world.layout.rows
    )
    return replace(
        world,
        layout=Layout(world.layout.length_m, (left, right)),
        floor=floor,
        solids=[*world.solids, car],
        occupants=world.occupants | {occupied_bay: len(world.solids)},
    )


def _place_occupants(layout: Layout, random: Generator) -> tuple[list[Solid], dict[Bay, int]]:
    """Return the occupants' solids, and each occupied bay's index into them. A straddling car has two bays."""
    bays = [bay for bay in layout.bays if bay.occupant and bay.straddled_corner != 0]
    indices = {bay: index for index, bay in enumerate(bays)}
    by_straddled_corner = {tuple(bay.outline.entrance[1]): indices[bay] for bay in bays if bay.straddled_corner}
    indices |= {
        bay: by_straddled_corner[tuple(bay.outline.entrance[0])] for bay in layout.bays if bay.straddled_corner == 0
    }
    return [place_occupant(bay, random) for bay in bays], indices


def _sample_rear_bays(row: Row, random: Generator) -> list[Bay]:
    """Return no bays, or a second row that shares its rear line with `row`."""
    if not row.bays or row.bays[0].outline.type is not SlotType.PERPENDICULAR:
        return []
    if random.random() > BACK_TO_BACK_PROBABILITY:
        return []
    outlines = [Outline(build_parallelogram(bay.outline.corners[2:] + row.reach, -row.reach)) for bay in row.bays]
    return [Bay(outline, "car" if random.random() < 0.45 else None) for outline in outlines]
