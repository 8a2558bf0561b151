"""Lens models, cameras and the stitcher."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from park_core.errors import InputError
from park_core.pose import Pose
from park_core.settings import Vehicle
from park_perception.camera import OPTICAL, Camera, Lens, compute_pose_from_homography
from park_perception.view import Stitcher
from park_tools.simulator.sensors.rig import build_surround_rig

from support.builders import angles, poses

K = np.array([[300.0, 0, 640], [0, 310, 600], [0, 0, 1]])
DISTORTIONS = {
    "equidistant": (0.04, -0.01, 0.003, -0.0004),
    "plumb_bob": (-0.2, 0.05, 0.002, -0.001, 0.01),
    "rational_polynomial": (0.3, 0.02, -0.002, 0.003, 0.001, 0.5, 0.05, 0.002),
}


def build_lens(model, distortion=None):
    return Lens((1280, 1200), (300, 310), (640, 600), model, distortion or DISTORTIONS[model])


def build_ray(degrees, azimuth):
    angle = np.radians(degrees)
    return np.array([[np.sin(angle) * np.cos(azimuth), np.sin(angle) * np.sin(azimuth), np.cos(angle)]])


@given(st.sampled_from(list(DISTORTIONS)), st.floats(0, 50), angles)
def test_projection_agrees_with_opencv(model, degrees, azimuth):
    project = cv2.fisheye.projectPoints if model == "equidistant" else cv2.projectPoints
    expected, _ = project(build_ray(degrees, azimuth)[None], np.zeros(3), np.zeros(3), K, np.array(DISTORTIONS[model]))
    pixels, visible = build_lens(model).project_rays(build_ray(degrees, azimuth))
    assert visible.all()
    assert np.allclose(pixels, expected[0], atol=0.01)


@given(st.floats(0, 97), angles)
def test_fisheye_rays_round_trip_past_ninety_degrees(degrees, azimuth):
    pixels, visible = build_lens("equidistant").project_rays(build_ray(degrees, azimuth))
    rays, is_in_circle = build_lens("equidistant").unproject_pixels(pixels)
    assert visible.all() & is_in_circle.all()
    assert np.allclose(rays, build_ray(degrees, azimuth), atol=1e-6)


@given(st.sampled_from(list(DISTORTIONS)), st.floats(101, 180), angles)
def test_rays_behind_a_lens_are_invisible(model, degrees, azimuth):
    assert not build_lens(model).project_rays(build_ray(degrees, azimuth))[1].any()


def test_rays_beyond_the_monotonic_range_are_invisible():
    assert not build_lens("plumb_bob", (-0.3,)).project_rays(build_ray(60, 0))[1].any()


def test_uncalibrated_lens_is_refused():
    with pytest.raises(InputError, match="not calibrated"):
        Lens((640, 480), (0, 0), (0, 0), "plumb_bob", ())


def test_each_camera_fills_its_side_and_a_missing_one_stays_black():
    stitcher = Stitcher(build_surround_rig(Vehicle(), 320), 12.8, Vehicle(), even_exposure=False)
    levels = {"front": 50, "left": 100, "right": 150}
    view = stitcher.stitch_images({name: np.full((240, 320, 3), level, np.uint8) for name, level in levels.items()})
    points = np.array([[6.0, 0], [2, 3], [2, -3], [-3, 0], [1, 0]])  # front, left, right, rear, under the body
    u, v = view.grid.to_pixels(points).astype(int).T
    assert view.image[v, u, 0].tolist() == [50, 100, 150, 0, 0]


def test_ground_occluded_by_the_bonnet_is_masked():
    roof = Pose.planar(2, z=1.6) @ Pose(Rotation.from_euler("y", 30, degrees=True).as_matrix(), np.zeros(3)) @ OPTICAL
    view = Stitcher([Camera("roof", build_lens("equidistant"), roof)], 12.8, Vehicle()).stitch_images(
        {"roof": np.full((1200, 1280, 3), 9, np.uint8)}
    )
    u, v = view.grid.to_pixels(np.array([[4.8, 0], [5.5, 0]])).astype(int).T
    assert view.image[v, u, 0].tolist() == [0, 9]


def test_valid_mask_excludes_pixels():
    camera = replace(build_surround_rig(Vehicle(), 320)[0], valid_mask=np.array([[True, False]]))
    assert camera.project_points(np.array([[6.0, 1, 0], [6, -1, 0]]))[1].tolist() == [True, False]


def test_exposure_is_balanced_across_seams():
    levels = {"front": (70, 70, 70), "left": (100, 110, 120), "rear": (150, 150, 140), "right": (110, 100, 100)}
    images = {name: np.full((240, 320, 3), level, np.uint8) for name, level in levels.items()}
    view = Stitcher(build_surround_rig(Vehicle(), 320), 12.8, Vehicle()).stitch_images(images).image
    assert np.ptp(view[view.any(axis=-1)], axis=0).max() <= 5


@given(poses, st.floats(0.01, 100), st.sampled_from([-1, 1]))
def test_pose_is_recovered_from_a_homography_of_any_scale(pose, scale, sign):
    pose = Pose(pose.rotation, np.append(pose.position[:2], abs(pose.position[2]) + 0.3))
    inverse = pose.inverse()
    actual = compute_pose_from_homography(sign * scale * np.column_stack([inverse.rotation[:, :2], inverse.position]))
    assert np.allclose(actual.rotation, pose.rotation, atol=1e-6)
    assert np.allclose(actual.position, pose.position, atol=1e-6)
