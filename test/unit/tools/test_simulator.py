"""The simulator's layouts, rendering and training labels."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from park_core.enums import SlotType
from park_core.pose import Pose
from park_core.settings import Vehicle
from park_io.labels import Dataset, write_labels
from park_perception.detector import SurfaceClass
from park_perception.view import Stitcher
from park_ros.bag_reader import open_bag
from park_tools.simulator.datasets.views import write_lot
from park_tools.simulator.scene.conditions import Conditions
from park_tools.simulator.scene.layout import VARIED_OBSTACLES, Bay, generate_garage_layout, generate_varied_layout
from park_tools.simulator.scene.occupants import place_occupant
from park_tools.simulator.scene.solids import build_block
from park_tools.simulator.scene.world import build_world
from park_tools.simulator.sensors.renderer import Renderer
from park_tools.simulator.sensors.rig import Sensor, build_surround_rig


@given(st.integers(0, 10_000))
def test_bays_run_counter_clockwise_and_never_overlap(seed):
    bays = [
        shapely.Polygon(bay.outline.corners) for bay in generate_varied_layout(28, np.random.default_rng(seed)).bays
    ]
    assert all(bay.exterior.is_ccw for bay in bays)
    assert shapely.union_all(bays, grid_size=1e-6).area == pytest.approx(shapely.area(bays).sum(), abs=1e-3)


def test_tall_solid_extends_away_from_the_camera_in_the_view():
    random = np.random.default_rng(0)
    world = build_world(generate_garage_layout(20, SlotType.PERPENDICULAR, random), Conditions(), random)
    red_box = build_block((0.5, 0.5, 0.5), (0, 0, 255), random).move_to(np.array([12, 2.75]))
    renderer, cameras = Renderer(replace(world, solids=[red_box]), random), build_surround_rig(Vehicle(), 640)
    images = {camera.name: Sensor(camera).capture_image(renderer, Pose.planar(10), 1.0, random) for camera in cameras}
    view = Stitcher(cameras, 12.8, Vehicle()).stitch_images(images)
    red = view.grid.compute_points()[(view.image[..., 2] > 90) & (view.image[..., 0] < 30)]
    _, camera_y, camera_z = cameras[1].pose.position
    assert red[:, 1].min() == pytest.approx(2.5, abs=0.06)
    assert red[:, 1].max() == pytest.approx(camera_y + (3 - camera_y) * camera_z / (camera_z - 0.5), abs=0.08)


def test_drive_is_an_mcap_bag_of_four_cameras(drive):
    with open_bag(drive.bag) as bag:
        assert len(bag.types) == 4 * 2 + 2
    assert [path.name for path in drive.bag.glob("*.mcap")] == ["drive.mcap"]
    assert drive.preview.stat().st_size > 10_000


@given(st.integers(0, 10_000), st.sampled_from(VARIED_OBSTACLES), st.floats(0.2, 6))
def test_obstacle_stands_inside_its_bay_at_any_depth(seed, occupant, depth_m):
    random = np.random.default_rng(seed)
    outline = generate_garage_layout(20, SlotType.PERPENDICULAR, random).bays[0].outline
    solid = place_occupant(Bay(outline, occupant, obstacle_depth_m=depth_m), random)
    assert shapely.Polygon(outline.corners).buffer(0.45).contains(shapely.MultiPoint(solid.rings.reshape(-1, 3)))


def test_side_cameras_follow_the_vehicles_length():
    assert build_surround_rig(Vehicle(), 400)[1].pose.position[0] == pytest.approx(2.0)
    assert build_surround_rig(Vehicle(length_m=9.2, rear_overhang_m=1.9), 400)[1].pose.position[0] == pytest.approx(4.0)


def test_training_views_label_the_surface_under_marks_obstacles_and_the_vehicle(tmp_path):
    write_labels(tmp_path / "labels.jsonl", write_lot(tmp_path, seed=1, lot_index=1))
    dataset = Dataset(tmp_path / "labels.jsonl")
    mark_classes, obstacle_classes = [], []
    for label in dataset.labels:
        surface = dataset.load_surface(label)
        assert np.mean((surface == SurfaceClass.UNSEEN) == (dataset.load_image(label).max(axis=-1) < 5)) > 0.95
        marks = np.array(label.marks).reshape(-1, 2)[[index for slot in label.slots for index in slot.entrance]]
        mark_classes += [surface[v, u] for u, v in np.clip(marks.astype(int), 0, np.array(label.size) - 1)]
        obstacle_classes += [surface[int(s.obstacle[1]), int(s.obstacle[0])] for s in label.slots if s.obstacle]
    assert np.mean(np.array(mark_classes) == SurfaceClass.FREE) > 0.85
    assert set(obstacle_classes) == {SurfaceClass.TALL_OBSTACLE}
