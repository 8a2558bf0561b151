"""Labelled panoramas of random car parks, from which the training of the raw-image network derives camera images.

A panorama shows every direction from one camera position. Columns are bearings, from -pi to pi, in the plane of a
bird's-eye view: 0 is along u, and pi / 2 along v. Rows are depression angles, densest where the far ground lies.
"""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from park_core.arrays import Floats, Image
from park_core.pose import Pose
from park_io.labels import FrameLabel
from park_perception.fields import METRES_PER_PIXEL
from park_perception.view import GroundGrid
from park_tools.simulator.datasets.labelling import SIGHT_STRIDE, label_view
from park_tools.simulator.datasets.views import LOT_LENGTH_M
from park_tools.simulator.scene.canvas import generate_noise, sample_grey
from park_tools.simulator.scene.conditions import Conditions
from park_tools.simulator.scene.layout import generate_varied_layout
from park_tools.simulator.scene.world import World, build_world
from park_tools.simulator.sensors.optics import simulate_sensor_response
from park_tools.simulator.sensors.renderer import Renderer

PANORAMA_SIZE = (1920, 256)  # width, height
# row = CENTRE_ROW + ROW_SCALE * asinh((depression - CENTRE_DEPRESSION) / DEPRESSION_SCALE), with angles in radians
CENTRE_ROW = 112.0
ROW_SCALE = 46.0
CENTRE_DEPRESSION = 0.12
DEPRESSION_SCALE = 0.13
CAMERA_HEIGHT_RANGE_M = (0.5, 1.25)
PANORAMAS_PER_LOT = 2
LABEL_GRID = GroundGrid.from_side(32.0, METRES_PER_PIXEL, 0.0)  # centred under the camera
CLUTTER_ROW_COUNT = 62  # these rows lie more than 2 degrees above the horizon


class Panorama(NamedTuple):
    """A BGR `image` of PANORAMA_SIZE, taken `height_m` above the centre of the view that `label` describes."""

    image: Image
    height_m: float
    label: FrameLabel


def compute_panorama_angles() -> tuple[Floats, Floats]:
    """Return the bearing of each column (width,) and the depression of each row (height,), in radians."""
    width, height = PANORAMA_SIZE
    bearings = (np.arange(width) + 0.5) * 2 * np.pi / width - np.pi
    scaled_rows = (np.arange(height) - CENTRE_ROW) / ROW_SCALE
    return bearings, CENTRE_DEPRESSION + DEPRESSION_SCALE * np.sinh(scaled_rows)


def build_random_world(random: Generator) -> tuple[World, Renderer]:
    """Return a car park with a random layout and appearance, and its renderer."""
    world = build_world(generate_varied_layout(LOT_LENGTH_M, random), Conditions.sample_random(random), random)
    return world, Renderer(world, random)


def label_ground(world: World, renderer: Renderer, position: Floats) -> FrameLabel:
    """Return the slots that are visible from `position` (3,), as the label of a view on LABEL_GRID under it."""
    pose = Pose.planar(position[0], position[1])
    points = _build_sight_points()
    sight = renderer.find_occluders(position, points.reshape(-1, 3) + pose.position).reshape(points.shape[:2])
    return label_view("", world, LABEL_GRID, pose, sight)


def render_panoramas(seed: int, lot_index: int) -> list[Panorama]:
    """Return PANORAMAS_PER_LOT panoramas from the aisle of one car park."""
    random = np.random.default_rng([seed, lot_index])
    world, renderer = build_random_world(random)
    left, right = world.layout.rows
    low = (0, 0.7 - right.edge_m, CAMERA_HEIGHT_RANGE_M[0])
    high = (LOT_LENGTH_M, left.edge_m - 0.7, CAMERA_HEIGHT_RANGE_M[1])
    panoramas = []
    for position in random.uniform(low, high, (PANORAMAS_PER_LOT, 3)):
        colours = renderer.render_rays(position, _build_rays(), DEPRESSION_SCALE / ROW_SCALE)
        image = simulate_sensor_response(colours.reshape(*PANORAMA_SIZE[::-1], 3), world.conditions.light, random)
        if random.random() < 0.7:
            _draw_ceiling_clutter(image[:CLUTTER_ROW_COUNT], random)
        panoramas.append(Panorama(image, float(position[2]), label_ground(world, renderer, position)))
    return panoramas


@cache
def _build_rays() -> Floats:
    """Return the unit ray (pixels, 3) of each pixel in the world's frame, where x is along -v and y along -u."""
    bearings, depressions = np.meshgrid(*compute_panorama_angles())
    horizontal = np.cos(depressions)
    components = [horizontal * np.sin(bearings), horizontal * np.cos(bearings), np.sin(depressions)]
    return -np.stack(components, axis=-1, dtype=np.float32).reshape(-1, 3)


@cache
def _build_sight_points() -> Floats:
    return np.ascontiguousarray(LABEL_GRID.compute_points()[::SIGHT_STRIDE, ::SIGHT_STRIDE])


def _draw_ceiling_clutter(image: Image, random: Generator) -> None:
    """Draw pipes, beams and strip lights into `image`. Real ceilings have lines and junctions that are not marks."""
    gain = (1 + random.uniform(0, 0.4) * generate_noise(image.shape, random.uniform(10, 80), random)).clip(0.2, 2)
    image[:] = (image * gain[..., None] * sample_grey(0.4, 1.8, random, 0.1)).clip(2, 255)
    for _ in range(random.integers(20, 300)):
        start = random.uniform((0, 0), image.shape[1::-1])
        ends = np.array([start, start + random.normal(0, (70, 10))]).astype(np.int32)
        colour = sample_grey(10, 300, random, 0.1).clip(2, 255).tolist()
        cv2.polylines(image, [ends], False, colour, int(random.integers(1, 4)), cv2.LINE_AA)
