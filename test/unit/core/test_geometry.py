import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from scipy.special import expit, softmax

from park_core.enums import SlotType
from park_core.geometry import build_rectangle, compute_inside_margin
from park_core.logits import compute_sigmoid, compute_softmax
from park_core.pose import Pose
from park_perception.view import GroundGrid, View

from support.builders import angles, make_outline, points, poses


@given(poses, poses, points)
def test_poses_compose_and_invert(a, b, point):
    assert np.allclose((a @ b).apply(point), a.apply(b.apply(point)))
    assert np.allclose(a.inverse().apply(a.apply(point)), point)
    assert np.allclose(Pose.from_quaternion(a.position, a.quaternion).apply(point), a.apply(point))


def test_interpolation_takes_the_shortest_rotation():
    halfway = Pose.planar(0, 0, 3.0).interpolate_to(Pose.planar(2, 0, -3.0), 0.5)
    assert (halfway.position[0], abs(halfway.yaw)) == pytest.approx((1, np.pi))


@given(points, angles)
def test_inside_margin_agrees_with_shapely(point, yaw):
    corners = build_rectangle(np.array([3.0, -2.0]), (60, 40), yaw)
    polygon, location = shapely.Polygon(corners), shapely.Point(point[:2])
    margin = compute_inside_margin(corners, point[:2])
    assert (
        margin == pytest.approx(polygon.exterior.distance(location), abs=1e-9)
        if polygon.covers(location)
        else margin < 1e-9
    )


@given(st.floats(0.01, 0.1), points, points)
def test_pixels_and_metres_round_trip(scale, origin, pixel):
    grid = GroundGrid((100, 300), scale, tuple(origin[:2]))
    assert np.allclose(grid.to_pixels(grid.to_metres(pixel[:2])), pixel[:2])
    assert shapely.Polygon(grid.compute_footprint()).exterior.is_ccw


def test_the_top_left_pixel_is_forward_and_left():
    grid = GroundGrid.of_image(np.zeros((101, 51, 3)), 0.1)
    assert np.allclose(grid.to_metres(np.array([0.0, 0.0])), [5, 2.5, 0])


@given(st.floats(0.01, 0.08), st.integers(40, 160), st.integers(40, 160))
def test_resampling_preserves_ground_coordinates(scale, u, v):
    image = cv2.circle(np.zeros((203, 199, 3), np.uint8), (u, v), 14, (255, 255, 255), -1)
    before = View(image, GroundGrid.of_image(image, scale, (-24, 205)))
    after = before.resample_to(0.04)
    moments = cv2.moments(after.image[..., 0])
    centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
    assert np.allclose(after.grid.to_metres(centre), before.grid.to_metres(np.array([u, v])), atol=0.004)


@pytest.mark.parametrize(
    ("width", "reach", "kind"),
    [(2.5, (0.3, 5), SlotType.PERPENDICULAR), (6, (0, 2.3), SlotType.PARALLEL), (5, (4.3, 2.5), SlotType.SLANTED)],
)
def test_type_follows_from_the_corners(width, reach, kind):
    assert make_outline(0, width=width, reach=reach).type is kind


@given(poses, st.sampled_from([-2.0, 0.999, 1.0]))
def test_quaternion_of_any_length_gives_the_rotation_that_scipy_does(pose, scale):
    xyzw = scale * Rotation.from_matrix(pose.rotation).as_quat()
    assert np.allclose(Pose.from_quaternion(pose.position, xyzw).rotation, pose.rotation, atol=1e-12)


def test_sigmoid_and_softmax_agree_with_scipy_and_do_not_overflow():
    logits = np.array([[-1000, -3, 0], [0.5, 20, 1000]], np.float32)
    with np.errstate(over="raise"):
        assert np.allclose(compute_sigmoid(logits), expit(logits), atol=1e-6)
        assert np.allclose(compute_softmax(logits), softmax(logits, axis=-1))
