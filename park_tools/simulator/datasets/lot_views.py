"""Images of random car parks from fixed cameras, each with its layout."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from park_core.arrays import Floats
from park_core.lot_layout import LotLayout
from park_core.pose import Pose
from park_io.images import write_image
from park_io.lot_layout import write_lot_layout
from park_perception.camera import OPTICAL, Camera, Lens
from park_tools.simulator.datasets.views import LOT_LENGTH_M, map_in_parallel
from park_tools.simulator.scene.canvas import sample_grey
from park_tools.simulator.scene.conditions import Conditions
from park_tools.simulator.scene.layout import Bay, generate_varied_layout
from park_tools.simulator.scene.world import World, build_world
from park_tools.simulator.sensors.renderer import NO_SOLID, Renderer
from park_tools.simulator.sensors.rig import Sensor

SIZE = (640, 400)  # of an image: width and height
CAMERAS_PER_LOT = 3
# Over a bay: the shares of its width and of its depth.
PROBES = np.array([(across, depth) for across in np.linspace(0.1, 0.9, 7) for depth in np.linspace(0.05, 0.95, 13)])
MIN_VISIBLE_SHARE = 0.4  # of a vacant bay's ground, or it is not labelled
MIN_BAY_SIZE_FOR_OBSTACLES_PX = 60  # in a smaller bay, a cone or a person covers too few pixels


def write_lot_views(output_directory: Path, lot_count: int, seed: int) -> None:
    """Write up to CAMERAS_PER_LOT images of each of `lot_count` car parks, and a layout beside each image."""
    for _ in map_in_parallel(partial(_write_lot, output_directory, seed), lot_count):
        pass


def build_lot_camera(target: Floats, bearing: float, elevation: float, range_m: float, span_m: float) -> Camera:
    """Return a camera `range_m` from `target` (3,), whose image is `span_m` wide there.

    It looks along `bearing` and down by `elevation`, both in radians.
    """
    rotation = Rotation.from_euler("ZY", [bearing, elevation]).as_matrix()
    focal_px = SIZE[0] * range_m / span_m
    lens = Lens(SIZE, (focal_px, focal_px), ((SIZE[0] - 1) / 2, (SIZE[1] - 1) / 2), "plumb_bob", ())
    return Camera("lot", lens, Pose(rotation @ OPTICAL.rotation, target - range_m * rotation[:, 0]))


def _write_lot(output_directory: Path, seed: int, lot_index: int) -> None:
    random = np.random.default_rng([seed, lot_index])
    conditions = Conditions.sample_random(random)
    light = "night" if conditions.light == "fog" or random.random() < 0.12 else conditions.light
    conditions = replace(conditions, light=light, indoors=random.random() < 0.15, gloss=conditions.gloss / 2)
    world = build_world(generate_varied_layout(LOT_LENGTH_M, random), conditions, random)
    renderer = Renderer(world, random)
    for camera_index in range(CAMERAS_PER_LOT):
        target = np.array([random.uniform(9, LOT_LENGTH_M - 9), random.uniform(-3, 3), 0])
        bearing, elevation = random.uniform(0, 2 * np.pi), np.radians(random.uniform(22, 65))
        camera = build_lot_camera(target, bearing, elevation, random.uniform(14, 50), random.uniform(18, 34))
        quads = {
            bay: quad
            for bay in world.layout.bays
            if (quad := _project_bay(bay, world, camera, renderer, random)) is not None
        }
        if quads:
            path = output_directory / f"lot{lot_index:05d}_{camera_index}.jpg"
            exposure = sample_grey(0.8, 1.3, random, 0.04)
            write_image(path, Sensor(camera).capture_image(renderer, Pose.planar(), exposure, random))
            layout = LotLayout([*range(len(quads))], np.array([*quads.values()]), [bay.state for bay in quads], SIZE)
            write_lot_layout(path.with_suffix(".json"), layout)


def _project_bay(bay: Bay, world: World, camera: Camera, renderer: Renderer, random: Generator) -> Floats | None:
    """Return the bay's pixels (4, 2), or None if the camera cannot see its state.

    As in users' layouts, the outline lies either on the ground or at some height of the car.
    """
    corners = bay.outline.corners
    quad, is_in_image = camera.project_points(corners + np.array([0, 0, random.choice([0, random.uniform(0, 0.8)])]))
    occluders = renderer.find_occluders(camera.pose.position, corners[0] + PROBES @ (corners[[1, 3]] - corners[0]))
    if bay.occupant is None:
        is_visible = float(np.mean(occluders == NO_SOLID)) >= MIN_VISIBLE_SHARE
    else:
        is_near = np.ptp(quad, axis=0).min() >= MIN_BAY_SIZE_FOR_OBSTACLES_PX
        is_large = bay.occupant == "car" or (is_near and bay.occupant in ("cone", "person", "motorcycle"))
        is_visible = bool(is_large and (occluders == world.occupants[bay]).any())
    return quad if is_visible and is_in_image.all() else None
