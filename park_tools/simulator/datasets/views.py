"""Labelled bird's-eye views of random car parks, for training."""

from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np
import shapely
from numpy.random import Generator

from park_core.arrays import Floats, Image, Indices
from park_core.enums import SlotType
from park_core.geometry import build_rectangle, normalise_vectors
from park_core.pose import Pose
from park_core.settings import Vehicle
from park_io.images import write_image
from park_io.labels import FrameLabel, write_labels
from park_io.output_files import check_replaceable
from park_perception.camera import Camera
from park_perception.fields import METRES_PER_PIXEL
from park_perception.view import GroundGrid, Stitcher, View
from park_tools.console import show_progress
from park_tools.simulator.datasets.labelling import SIGHT_STRIDE, UNSEEN, label_surface, label_view
from park_tools.simulator.scene.canvas import Canvas, sample_grey
from park_tools.simulator.scene.conditions import Conditions
from park_tools.simulator.scene.layout import generate_varied_layout, with_straddling_cars
from park_tools.simulator.scene.occupants import compute_yaw
from park_tools.simulator.scene.solids import MAX_LOW_HEIGHT_M
from park_tools.simulator.scene.world import World, build_world
from park_tools.simulator.sensors.renderer import NO_SOLID, Renderer
from park_tools.simulator.sensors.rig import Sensor, build_surround_rig, find_sampled_pixels

POSES_PER_LOT = 7
LOT_LENGTH_M = 28.0
VIEW_SIZES_M = (10.24, 12.8, 12.8, 14.08)
IMAGE_WIDTHS_PX = (400, 480, 560, 640)
STRIP_WIDTH_PX = 96
STRIP_PROBABILITY = 0.25  # for each side of a view
CAMERA_FAILURE_PROBABILITY = 0.015
OVEREXPOSURE_PROBABILITY = 0.15
STRADDLING_LOT_INTERVAL = 5


def map_in_parallel[Result](job: Callable[[int], Result], lot_count: int) -> Iterator[Result]:
    """Yield `job(index)` for each lot in order, computed by one process per core."""
    pool = ProcessPoolExecutor(mp_context=get_context("spawn"), initializer=cv2.setNumThreads, initargs=(0,))
    with pool, show_progress("Simulating car parks", lot_count) as advance:
        for result in pool.map(job, range(lot_count)):
            yield result
            advance()


def write_views(output_directory: Path, lot_count: int, seed: int) -> Path:
    """Write the views of `lot_count` car parks with their labels, and return the label file."""
    label_path = output_directory / "labels.jsonl"
    check_replaceable(label_path)
    lots = map_in_parallel(partial(write_lot, output_directory, seed), lot_count)
    write_labels(label_path, [label for labels in lots for label in labels])
    return label_path


def write_lot(output_directory: Path, seed: int, lot_index: int) -> list[FrameLabel]:
    """Write the images of one car park, made by the same stitcher as real views, and return their labels."""
    random = np.random.default_rng([seed, lot_index])
    layout = generate_varied_layout(LOT_LENGTH_M, random)
    if lot_index % STRADDLING_LOT_INTERVAL == 0:
        layout = with_straddling_cars(layout, 0.2, random)
    world = build_world(layout, Conditions.sample_random(random), random)
    renderer = Renderer(world, random)
    vehicle = Vehicle(length_m=random.uniform(4.0, 4.9), width_m=random.uniform(1.65, 1.95))
    cameras = build_surround_rig(vehicle, int(random.choice(IMAGE_WIDTHS_PX)), random)
    # Many stitchers do not balance the cameras' exposures.
    stitcher = Stitcher(cameras, float(random.choice(VIEW_SIZES_M)), vehicle, even_exposure=False)
    sensors = [Sensor(camera, find_sampled_pixels(stitcher, camera)) for camera in cameras]
    sight_points = stitcher.grid.compute_points()[::SIGHT_STRIDE, ::SIGHT_STRIDE]
    labels: list[FrameLabel] = []
    for pose in _sample_poses(world, vehicle, random):
        working = [sensor for sensor in sensors if random.random() > CAMERA_FAILURE_PROBABILITY]
        images = {
            sensor.camera.name: sensor.capture_image(renderer, pose, _sample_exposure(random), random)
            for sensor in working
        }
        view = stitcher.stitch_images(images)
        sight = cast_sight(stitcher, [sensor.camera for sensor in working], renderer, pose, sight_points)
        _draw_own_shadow(view, sight, world, vehicle, pose, random)
        if random.random() < 0.3:
            _draw_own_body(view, sight, vehicle, random)
        for left, right in _sample_column_ranges(view.grid.size[0], random):
            image = view.image[:, left:right]
            grid = GroundGrid.of_image(image, METRES_PER_PIXEL, (view.grid.origin[0] - left, view.grid.origin[1]))
            visible = sight[:, left // SIGHT_STRIDE : right // SIGHT_STRIDE]
            stem = f"lot{lot_index:05d}/{len(labels)}"
            label = label_view(f"{stem}.jpg", world, grid, pose, visible)
            label.surface = f"{stem}.surface.png"
            write_image(output_directory / label.image, image)
            write_image(output_directory / label.surface, label_surface(world, visible, grid.size))
            labels.append(label)
    return labels


def _sample_exposure(random: Generator) -> Floats:
    """Return one camera's gains (3,). A camera that faces a dark car overexposes the floor."""
    gain = random.uniform(1.0, 2.0) if random.random() < OVEREXPOSURE_PROBABILITY else 1.0
    return gain * np.asarray(sample_grey(0.8, 1.2, random, 0.03))


def _sample_column_ranges(width: int, random: Generator) -> list[tuple[int, int]]:
    """Return the range of the whole view, and at random those of side strips, which show only the bays' fronts."""
    left, right = (width // 2 + np.array([-1, 1]) * SIGHT_STRIDE * random.integers(6, 16, 2)).tolist()
    strips = [(left - STRIP_WIDTH_PX, left), (right, right + STRIP_WIDTH_PX)]
    return [(0, width), *(strip for strip in strips if random.random() < STRIP_PROBABILITY)]


def _draw_own_body(view: View, sight: Indices, vehicle: Vehicle, random: Generator) -> None:
    """Draw parts of the vehicle's own bumpers and sills, which many stitchers leave in the view."""
    body = Canvas(np.zeros(view.image.shape[:2], np.uint8), (0, 0), 1.0)
    centre = view.grid.to_pixels(np.array([vehicle.centre_ahead_m, 0]) + random.normal(0, (0.25, 0.1)))
    radii = np.array([vehicle.width_m, vehicle.length_m]) * random.uniform(0.52, 0.68, 2) / METRES_PER_PIXEL
    body.fill_ellipse(centre, radii)
    is_body = (body.image > 127) & view.image.any(axis=-1)
    view.image[is_body] = sample_grey(20, 110, random)
    sight[is_body[::SIGHT_STRIDE, ::SIGHT_STRIDE]] = UNSEEN


def _draw_own_shadow(view: View, sight: Indices, world: World, vehicle: Vehicle, pose: Pose, random: Generator) -> None:
    """Darken the ground in the vehicle's own shadow: a hard one in sunlight, and otherwise a soft one."""
    centre = np.array([vehicle.centre_ahead_m, 0])
    shadow = Canvas(np.zeros(view.image.shape[:2], np.uint8), (0, 0), 1.0)
    if world.sunlight:
        levels = [(0.0, 0.0, 0.0), (0.9, 0.0, 0.0), (1.5, 2.3, 0.4)]  # height, and reductions in length and width
        corners = [
            (x, y, height_m)
            for height_m, shorter_m, narrower_m in levels
            for x, y in build_rectangle(centre, (vehicle.length_m - shorter_m, vehicle.width_m - narrower_m))
        ]
        outline = world.sunlight.project_shadow(pose.apply(np.array(corners)))
        outline = pose.inverse().apply(np.pad(outline, ((0, 0), (0, 1))))
        gain, blur_px = np.sqrt(world.sunlight.shadow_gain) * random.uniform(0.6, 1), 3
    else:
        outline = build_rectangle(centre + random.normal(0, 0.15, 2), (vehicle.length_m + 0.4, vehicle.width_m + 0.6))
        gain, blur_px = np.full(3, random.uniform(0.4, 1.0)), int(random.integers(7, 25))
    shadow.fill_polygon(view.grid.to_pixels(outline))
    is_ground: Image = cv2.resize((sight == NO_SOLID).astype(np.float32), view.grid.size)
    coverage = cv2.blur(shadow.image, (blur_px, blur_px)) * is_ground / 255
    gains = cv2.merge([1 + coverage * (channel_gain - 1) for channel_gain in gain.tolist()])
    cv2.multiply(view.image, gains, view.image, dtype=cv2.CV_8U)


def _sample_poses(world: World, vehicle: Vehicle, random: Generator) -> Iterator[Pose]:
    """Yield POSES_PER_LOT poses of `base_link` without a collision. The vehicle may stand over a wheel stop."""
    solids = [solid for solid in world.solids if solid.height_m > MAX_LOW_HEIGHT_M or solid.has_floor_top]
    footprints = shapely.STRtree(shapely.polygons([solid.footprint for solid in solids]))
    pose_count = 0
    while pose_count < POSES_PER_LOT:
        centre, yaw = _sample_body_pose(world, random)
        body = shapely.Polygon(build_rectangle(centre, (vehicle.length_m + 0.3, vehicle.width_m + 0.3), yaw))
        if not len(footprints.query(body, "intersects")):
            pose_count += 1
            body_pose = Pose.planar(centre[0], centre[1], yaw + np.pi * random.integers(2))
            yield body_pose @ Pose.planar(-vehicle.centre_ahead_m)


def _sample_body_pose(world: World, random: Generator) -> tuple[Floats, float]:
    """Return the centre (2,) and yaw of a vehicle in a bay, entering one, in a junction or in the aisle."""
    layout = world.layout
    vacant = [bay.outline for bay in layout.bays if bay.occupant != "car"]
    manoeuvre = random.random()
    if vacant and manoeuvre < 0.25:
        outline = vacant[random.integers(len(vacant))]
        inward = normalise_vectors(outline.reach)
        progress = random.choice([1, random.random()], p=[0.3, 0.7])
        yaw = compute_yaw(inward) + random.normal(0, 0.02 + 0.4 * (1 - progress))
        if outline.type is SlotType.PARALLEL:
            return outline.centre[:2] + (progress - 1) * 2 * inward, yaw + np.pi / 2
        return outline.centre[:2] + (progress - 1) * 5.5 * inward + random.normal(0, 0.1, 2), yaw
    if manoeuvre < 0.4:
        yaw = random.choice([np.pi / 2 + random.normal(0, 0.3), random.uniform(0, np.pi)])
        return random.uniform((-3, -6), (layout.length_m + 3, 6)), yaw
    left, right = layout.rows
    centre = random.uniform((-2, 1.1 - right.edge_m), (layout.length_m + 2, left.edge_m - 1.1))
    return centre, random.normal(0, 0.1) if random.random() < 0.75 else random.uniform(0, np.pi)


def cast_sight(stitcher: Stitcher, cameras: list[Camera], renderer: Renderer, pose: Pose, points: Floats) -> Indices:
    """Return the sight, as `labelling` defines it, at `points` (rows, columns, 3) in the vehicle's frame."""
    owners = stitcher.owners[::SIGHT_STRIDE, ::SIGHT_STRIDE]
    sight = np.full(owners.shape, UNSEEN)
    for camera in cameras:
        is_owned = owners == stitcher.names.index(camera.name)
        sight[is_owned] = renderer.find_occluders(pose.apply(camera.pose.position), pose.apply(points[is_owned]))
    return sight
