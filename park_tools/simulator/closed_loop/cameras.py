"""Renders a `PlanarWorld` through a surround rig."""

from copy import copy
from dataclasses import replace
from itertools import compress

import numpy as np
from numpy.random import Generator

from park_core.arrays import Image
from park_core.pose import Pose
from park_core.settings import Settings
from park_core.slot import Outline
from park_perception.view import ViewBuilder
from park_tools.simulator.closed_loop.world import Box, PlanarWorld
from park_tools.simulator.scene.canvas import Canvas, sample_grey
from park_tools.simulator.scene.conditions import CEILING_M, Conditions, MarkingStyle
from park_tools.simulator.scene.floor import PIXELS_PER_M
from park_tools.simulator.scene.layout import Layout, Row
from park_tools.simulator.scene.lighting import apply_diffuse_light
from park_tools.simulator.scene.markings import draw_bay_lines
from park_tools.simulator.scene.solids import Solid, build_car, build_wall
from park_tools.simulator.scene.world import World
from park_tools.simulator.sensors.renderer import Renderer
from park_tools.simulator.sensors.rig import Sensor, build_surround_rig, find_required_pixels

IMAGE_WIDTH = 640
MAX_SEED = 2**32


class SurroundCameras:
    """Four fisheye `cameras` in a concrete garage. Only the pixels that stitching reads are rendered."""

    def __init__(self, world: PlanarWorld, settings: Settings, random: Generator) -> None:
        self.cameras = build_surround_rig(settings.vehicle, IMAGE_WIDTH)
        stitcher = ViewBuilder(settings).get_stitcher(self.cameras)
        self._sensors = [Sensor(camera, find_required_pixels(stitcher, camera)) for camera in self.cameras]
        self._garage = world.garage
        self._random = random
        self._lighting_seed = int(random.integers(MAX_SEED))
        self._cars = [_build_parked_car(box, random) for box in world.cars]
        walls = [build_wall(*box.size_m, CEILING_M, random).move_to(box.centre, box.yaw) for box in world.walls]
        left, right = (Row(side, 0.0, np.zeros(3), [], []) for side in (1, -1))
        layout = Layout(world.garage.length_m, (left, right))  # it has only one aisle, and rendering does not read it
        self._empty_world = World(layout, Conditions(), _paint_floor(world, random), walls, {})
        self._update_scene()

    def capture_images(self, pose: Pose) -> dict[str, Image]:
        """Return each camera's BGR image (height, width, 3) by its name, for a vehicle at `pose`."""
        if (self._garage.is_vacant != self._rendered_vacancy).any():
            self._update_scene()
        return {
            sensor.camera.name: sensor.capture_image(self._renderer, pose, 1.0, self._random)
            for sensor in self._sensors
        }

    def _update_scene(self) -> None:
        """Add the parked cars and their shadows to the empty garage."""
        self._rendered_vacancy = self._garage.is_vacant.copy()
        world, random = self._empty_world, np.random.default_rng(self._lighting_seed)
        floor, cars = copy(world.floor), list(compress(self._cars, ~self._garage.is_vacant))
        floor.image = floor.image.copy()
        apply_diffuse_light(floor, cars, world.conditions, random)
        self._renderer = Renderer(replace(world, floor=floor, solids=[*world.solids, *cars]), random)


def _build_parked_car(box: Box, random: Generator) -> Solid:
    length_m, width_m = box.size_m
    car = build_car(length_m, random)
    car = replace(car, rings=car.rings * np.array([1, width_m / np.ptp(car.rings[..., 1]), 1]))
    return car.move_to(box.centre, box.yaw + np.pi * random.integers(2))


def _paint_floor(world: PlanarWorld, random: Generator) -> Canvas:
    width, height = (np.ptp(world.bounds, axis=0) * PIXELS_PER_M).astype(int)
    image = np.full((height, width, 3), sample_grey(100, 125, random, 0.02), np.uint8)
    floor, style = Canvas(image, world.bounds[0], PIXELS_PER_M), MarkingStyle()
    lines = floor.create_layer()
    for corners in world.garage.corners:
        draw_bay_lines(lines, Outline(corners), style)
    floor.blend_colour((lines.image * style.opacity).astype(np.uint8), sample_grey(190, 250, random, 0.02))
    return floor
