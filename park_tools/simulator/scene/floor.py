"""The floor's image, before the markings are painted on it."""

import cv2
import numpy as np
import shapely
from numpy.random import Generator

from park_core.arrays import Floats, Image
from park_core.geometry import build_rectangle, compute_heading_vector
from park_tools.simulator.scene.canvas import Canvas, Colour, generate_noise, sample_grey
from park_tools.simulator.scene.conditions import Conditions
from park_tools.simulator.scene.layout import Layout

PIXELS_PER_M = 40.0
MARGIN_M = 5.0  # beyond each end of the aisle
HALF_WIDTH_M = 11.0
COATING_COLOURS = np.array(
    [(90, 140, 50), (150, 110, 60), (70, 60, 170), (120, 150, 130), (70, 140, 190), (60, 60, 60)]
)
GRASS_COLOUR = np.array([40.0, 85, 60])


def create_floor(layout: Layout, conditions: Conditions, random: Generator) -> Canvas:
    """Return the unpainted floor. Unless it is plain, it has coatings, pavers, joints, covers and drains."""
    shape = (round(2 * HALF_WIDTH_M * PIXELS_PER_M), round((layout.length_m + 2 * MARGIN_M) * PIXELS_PER_M))
    if conditions.plain:
        colour = sample_grey(100, 125, random, 0.02)
    else:
        colour = _sample_floor_colour(conditions.floor == "coated", random)
    image = cv2.merge([np.full(shape, level, np.uint8) for level in colour])
    floor = Canvas(image, (-MARGIN_M, -HALF_WIDTH_M), PIXELS_PER_M)
    if conditions.plain:
        return floor
    if random.random() < 0.4:
        bay_colour = _sample_floor_colour(random.random() < 0.25, random)
        for bay in layout.bays:
            floor.fill_polygon(bay.outline.corners, bay_colour)
    for row in layout.rows:
        if random.random() < 0.2:  # a coated walkway
            y = row.side * (row.edge_m - random.uniform(0.7, 1.0))
            ends = (-MARGIN_M, y), (layout.length_m + MARGIN_M, y)
            floor.draw_line(*ends, 1.0, sample_grey(150, 230, random))
            floor.draw_line(*ends, 0.76, random.choice(COATING_COLOURS))
    if conditions.floor in ("brick", "grass"):
        area = floor.create_layer()
        if conditions.floor == "brick" and random.random() < 0.5:
            area.image[:] = 255
        for bay in layout.bays:
            area.fill_polygon(bay.outline.corners)
        _draw_pavers(floor, area.image, conditions.floor == "grass", random)
    _draw_joints_and_covers(floor, layout, colour, random)
    _draw_drains(floor, layout, random)
    return floor


def paint_verge(floor: Canvas, area: shapely.Geometry, kerb_colour: Colour, random: Generator) -> None:
    """Paint `area` as a lawn or a pavement, bordered by kerbstones of `kerb_colour`."""
    kerb_width_m = random.uniform(0.1, 0.3)
    is_lawn = random.random() < 0.55
    colour: Floats = GRASS_COLOUR * random.uniform(0.5, 1.6) * random.uniform(0.8, 1.3, 3)
    if not is_lawn:
        colour = sample_grey(60, 190, random, 0.08)
    joint_colour = np.multiply(kerb_colour, random.uniform(0.4, 0.9))
    has_hazard_paint = random.random() < 0.15
    stone_m = random.uniform(0.5, 1.1)
    for polygon in shapely.get_parts(area):
        floor.fill_polygon(shapely.get_coordinates(polygon.exterior), kerb_colour)
        edge = polygon.exterior
        joints = shapely.get_coordinates(edge.interpolate(np.arange(0, edge.length, stone_m)))
        for index, joint in enumerate(joints[np.abs(joints[:, 1]) < HALF_WIDTH_M]):
            if has_hazard_paint:
                stone = build_rectangle(joint, (stone_m, 2 * kerb_width_m))
                floor.fill_polygon(stone, (40, 180, 210) if index % 2 else (35, 35, 35))
            else:
                floor.draw_line(joint - (0, 0.02), joint + np.array([0, np.sign(joint[1]) * 0.3]), 0.03, joint_colour)
    interior = floor.create_layer()
    for polygon in shapely.get_parts(area.buffer(-kerb_width_m)):
        if not polygon.is_empty:
            interior.fill_polygon(shapely.get_coordinates(polygon.exterior))
            floor.fill_polygon(shapely.get_coordinates(polygon.exterior), colour)
    if is_lawn:
        tufts = np.clip(0.25 + 0.25 * generate_noise(interior.image.shape, random.uniform(3, 8), random), 0, 1)
        floor.blend_colour((interior.image * tufts).astype(np.uint8), colour * random.uniform(0.2, 1.8))
    elif random.random() < 0.7:
        _draw_pavers(floor, interior.image, False, random)


def _sample_floor_colour(is_coated: bool, random: Generator) -> Floats:
    if is_coated:
        return np.asarray(random.choice(COATING_COLOURS) * random.uniform(0.7, 1.15, 3))
    return sample_grey(35, 175, random, 0.05)


def _draw_pavers(floor: Canvas, area: Image, has_grass: bool, random: Generator) -> None:
    """Draw the joints of bricks or tiles, or the holes of grass pavers, where `area` (height, width) is 255."""
    height, width = area.shape
    rows, columns = (random.integers(5, 9),) * 2 if has_grass else random.integers(4, 22, 2)
    tile = np.zeros((2 * rows, columns), np.uint8)
    tile[::rows] = tile[:rows, 0] = tile[rows:, random.choice([0, int(columns) // 2])] = 255
    joints: Image = np.tile(tile, (height // len(tile) + 1, width // columns + 1))[:height, :width]
    if has_grass:
        joints = 255 - cv2.dilate(joints, np.ones((2, 2)))
    strength = np.clip(random.uniform(0.2, 0.7) + 0.2 * generate_noise(joints.shape, 6, random), 0, 1)
    colour = GRASS_COLOUR if has_grass else sample_grey(20, 90, random)
    floor.blend_colour((cv2.bitwise_and(joints, area) * strength).astype(np.uint8), colour)


def _draw_joints_and_covers(floor: Canvas, layout: Layout, floor_colour: Floats, random: Generator) -> None:
    def sample_position() -> Floats:
        return random.uniform((0, -7), (layout.length_m, 7))

    for _ in range(random.integers(0, 14)):
        centre = sample_position()
        reach = compute_heading_vector(random.choice([0, np.pi / 2, random.uniform(0, np.pi)])) * random.uniform(1, 12)
        floor.draw_line(
            centre - reach, centre + reach, random.uniform(0.01, 0.06), floor_colour * random.uniform(0.4, 1.2)
        )
    for _ in range(random.integers(0, 9)):
        centre, size = sample_position(), random.uniform(0.4, 1.4, 2)
        frame_colour, cover_colour = floor_colour * random.uniform(0.4, 1.3), floor_colour * random.uniform(0.4, 1.15)
        if random.random() < 0.35:
            floor.fill_ellipse(centre, (0.42, 0.42), frame_colour)
            floor.fill_ellipse(centre, (0.35, 0.35), cover_colour)
        else:
            floor.fill_polygon(build_rectangle(centre, (size[0] + 0.14, size[1] + 0.14)), frame_colour)
            floor.fill_polygon(build_rectangle(centre, (size[0], size[1])), cover_colour)


def _draw_drains(floor: Canvas, layout: Layout, random: Generator) -> None:
    if random.random() < 0.3:  # a drain or a speed bump across the aisle
        x, width_m = random.uniform(0, layout.length_m), random.uniform(0.2, 0.5)
        start, end = np.array([[x, -2.5], [x, 2.5]])
        floor.draw_line(start, end, width_m, sample_grey(20, 60, random))
        if random.random() < 0.5:
            floor.draw_dashes(start, end, width_m, 0.7, (40, 180, 210))
        else:
            floor.draw_dashes(start, end, width_m, 0.15, sample_grey(80, 200, random))
    for row in layout.rows:
        if random.random() < 0.15:  # a drain or a band of pavers along it
            y, width_m = row.side * (row.edge_m - random.uniform(0.25, 0.9)), random.uniform(0.15, 0.4)
            start, end = np.array([[-MARGIN_M, y], [layout.length_m + MARGIN_M, y]])
            floor.draw_line(start, end, width_m, sample_grey(20, 170, random))
            floor.draw_dashes(start, end, 0.7 * width_m, random.uniform(0.2, 1.0), sample_grey(30, 130, random))
