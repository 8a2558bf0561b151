"""Decoding of the surface head's output."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from park_core.settings import Detector
from park_perception import fields
from park_perception.detector import SlotDetector, SurfaceClass
from park_perception.detector.surface import OBSTACLE_LOGIT_BIAS, decode_surface
from park_perception.view import GroundGrid, View


def make_view(height, width, metres_per_pixel=fields.METRES_PER_PIXEL):
    image = np.full((height, width, 3), 100, np.uint8)
    return View(image, GroundGrid.of_image(image, metres_per_pixel, (3.0, 70.5)))


@given(st.integers(0, 1000))
def test_classes_are_the_argmax_of_the_shuffled_and_biased_logits(seed):
    logits = np.random.default_rng(seed).normal(size=(4, 4, 4, 3, 2)).astype(np.float32)
    biases = np.float32([0, 0, OBSTACLE_LOGIT_BIAS, OBSTACLE_LOGIT_BIAS]).reshape(4, 1, 1, 1, 1)
    expected = (logits + biases).argmax(axis=0).transpose(2, 0, 3, 1).reshape(12, 8)
    assert np.array_equal(decode_surface(logits.reshape(-1, 3, 2), make_view(21, 16)).classes, expected[:11])


def test_black_ground_is_never_free():
    logits = np.zeros((4, 16, 2, 2), np.float32)
    logits[SurfaceClass.FREE] = 5
    view = make_view(16, 16)
    view.image[:, :8] = 0
    assert decode_surface(logits.reshape(-1, 2, 2), view).classes[0].tolist() == [0] * 4 + [1] * 4


@pytest.mark.parametrize("metres_per_pixel", [1 / 60, 0.04, 0.05])
def test_resampled_surface_has_the_input_size_and_position(metres_per_pixel):
    def run_network(batch):
        is_bright = batch[0, 0, 1::2, 1::2] > 150
        logits = np.stack([0 * is_bright, ~is_bright, 0 * is_bright, is_bright]).astype(np.float32)
        rows, columns = np.array(is_bright.shape) // 4
        shuffled = logits.reshape(4, rows, 4, columns, 4).transpose(0, 2, 4, 1, 3).reshape(-1, rows, columns)
        return np.concatenate([np.full((fields.CHANNELS, rows, columns), -9, np.float32), shuffled])[None]

    view = make_view(201, 150, metres_per_pixel)
    view.image[60:120, 30:90] = 200
    detector = SlotDetector(Detector(), network=run_network)
    classes = detector.detect(view).surface.resample(view.grid)
    assert detector.has_surface_head
    assert classes.shape == (201, 150)
    centre = np.argwhere(classes == SurfaceClass.TALL_OBSTACLE).mean(axis=0)
    assert np.abs(centre - (89.5, 59.5)).max() * metres_per_pixel < 0.045


@pytest.mark.parametrize(("obstacle_column", "expected"), [(9, "unknown"), (6, "vacant")])
def test_tall_obstacle_in_the_middle_of_an_entrance_ends_vacancy(obstacle_column, expected):
    output = np.zeros((1, fields.SURFACE.stop, 16, 20), np.float32)
    output[0, fields.MARK] = -10
    output[0, fields.MARK, 12, [5, 13]] = 10
    output[0, fields.DIRECTION.stop - 1] = -1  # the slot lies above its entrance
    output[0, fields.STATE.start + 1] = 10
    output[0, fields.STRADDLED] = -10
    surface = output[0, fields.SURFACE].reshape(len(SurfaceClass), -1, 16, 20)
    surface[SurfaceClass.FREE] = 5
    surface[SurfaceClass.TALL_OBSTACLE, :, 11, obstacle_column] = 10

    def pair_left_to_right(marks, min_confidence):
        return [(*marks.pixels[:, 0].argsort().tolist(), 1.0)]

    detector = SlotDetector(Detector(), pair_left_to_right, network=lambda batch: output)
    (sighting,) = detector.detect(make_view(128, 160)).sightings
    assert sighting.state.value == expected
