"""A fixed camera's ground homography, and the registration of its images."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from park_core.errors import InputError
from park_core.lot_layout import LotLayout
from park_core.pose import Pose
from park_perception.lot_camera import GroundHomography
from park_perception.lot_camera.fault_monitor import compute_thumbnail
from park_perception.lot_camera.registration import ImageRegistrar, build_pixel_transform

from support.builders import angles
from support.lots import Lot


@pytest.fixture(scope="module")
def lot():
    return Lot()


@pytest.fixture(scope="module")
def images(lot):
    return lot.render_image(), lot.render_image()


@given(angles, st.booleans(), st.integers(0, 3))
def test_layout_is_placed_with_its_entrances_at_utm_coordinates(lot, yaw, is_reversed, first_corner):
    to_map = Pose.planar(4e5, 5e6, yaw)
    order = [1, 0, 3, 2] if is_reversed else [0, 1, 2, 3]
    points = np.hstack([lot.points[:, :2], to_map.apply(np.pad(lot.points[:, 2:], ((0, 0), (0, 1))))[:, :2]])
    quads = np.roll(lot.layout.quads[:, order], first_corner, axis=1)
    outlines = GroundHomography(points.ravel()).compute_outlines(LotLayout(lot.layout.ids, quads, lot.layout.states))
    allowed_shifts = (0, 2) if first_corner else (0,)  # entrance and rear are indistinguishable unless drawn first
    for outline, bay in zip(outlines, lot.bays, strict=True):
        expected = to_map.apply(bay.outline.corners)
        assert any(np.abs(outline.corners - np.roll(expected, shift, axis=0)).max() < 2e-3 for shift in allowed_shifts)


@pytest.mark.parametrize(
    ("modify", "cause"),
    [
        (lambda points: points[:3], "four or more"),
        (lambda points: np.hstack([points[:, :2], points[[1, 0, 2, 3], 2:]]), "two are swapped"),
        (lambda points: points[:, [0, 1, 3, 2]], "mirror"),
        (lambda points: np.linspace(points[0], points[1], 4), "collinear"),
        (lambda points: np.vstack([points, [320, 200, 16, 0]]), "point 5 lies"),
        (lambda points: points * np.nan, "finite"),
    ],
)
def test_inconsistent_points_are_refused(lot, modify, cause):
    with pytest.raises(InputError, match=cause):
        GroundHomography(modify(lot.points).ravel())


@settings(max_examples=10)
@given(st.floats(-12, 12), st.floats(0.85, 1.2), st.floats(-60, 60))
def test_registration_recovers_roll_zoom_and_shift(images, roll_deg, zoom, shift_px):
    reference, image = images
    size = image.shape[1::-1]
    affine = cv2.getRotationMatrix2D((size[0] / 2 + shift_px, size[1] / 2), roll_deg, zoom)
    affine[0, 2] += shift_px
    moved = cv2.warpAffine(image, affine, size)
    homography = ImageRegistrar(reference).register_image(moved, compute_thumbnail(moved))
    to_pixels = build_pixel_transform(size)
    points = np.array([[(0.3, 0.3), (0.7, 0.3), (0.5, 0.7)]]) * size
    registered = cv2.perspectiveTransform(points, to_pixels @ homography @ np.linalg.inv(to_pixels))
    assert np.abs(registered - cv2.transform(points, affine)).max() < 2
