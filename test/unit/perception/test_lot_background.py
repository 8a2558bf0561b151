"""A lot camera's learning of its empty slots, with prescribed outputs of the classifier."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from park_core.errors import InputError
from park_io.lot_background import open_background, write_background
from park_perception.lot_camera import LEARNING_INTERVAL_S, LotBackground
from park_perception.lot_camera.background import APPEARANCE_COUNT

MAX_VACANT_PROBABILITY = 0.25
STAINED_GROUND = cv2.circle(
    cv2.line(np.full((40, 40, 3), 120.0), (8, 30), (30, 26), (60,) * 3), (14, 12), 3, (40,) * 3, -1
)


def draw_car(level, crop=STAINED_GROUND, left=12):
    crop = cv2.rectangle(crop.copy(), (left, 8), (left + 16, 33), (level,) * 3, -1)
    return cv2.rectangle(crop, (left + 2, 14), (left + 14, 18), (level * 0.6,) * 3, -1)


class Camera:
    """Presents one slot's crops to a background, as `LotCamera` does."""

    def __init__(self, background=None, interval_s=LEARNING_INTERVAL_S):
        self.background = background or LotBackground()
        self._interval_s = interval_s
        self._time_s = 0.0
        self._random = np.random.default_rng(0)

    def is_vacant(self, crop, probability, slot_id="A1"):
        self._time_s += self._interval_s
        crops = cv2.convertScaleAbs(crop + self._random.normal(0, 1, crop.shape))[None]
        arguments = [slot_id], crops, np.array([probability])
        (revised,) = self.background.revise_probabilities(*arguments, MAX_VACANT_PROBABILITY)
        self.background.learn_crops(*arguments, self._time_s)
        return revised <= MAX_VACANT_PROBABILITY

    def observe_crop(self, crop, probability, count):
        for _ in range(count):
            self.is_vacant(crop, probability)
        return self


def test_learned_ground_is_recognised_in_other_light_in_its_own_slot():
    assert not Camera().is_vacant(STAINED_GROUND, 0.6)
    camera = Camera().observe_crop(STAINED_GROUND, 0.05, 20)
    assert camera.is_vacant(STAINED_GROUND * (0.2, 0.3, 0.4), 0.6)
    assert camera.is_vacant(STAINED_GROUND * np.linspace(0.8, 1.5, 40)[:, None], 0.6)
    assert not camera.is_vacant(STAINED_GROUND, 0.6, slot_id="A2")
    assert not camera.is_vacant(STAINED_GROUND, np.nan)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(level=st.integers(0, 255), left=st.integers(4, 20), exposure=st.floats(0.1, 1))
def test_car_on_learned_ground_is_never_vacant(level, left, exposure):
    camera = Camera().observe_crop(STAINED_GROUND, 0.02, 5)
    assert not camera.is_vacant(draw_car(level, left=left) * exposure, 0.3)


def test_car_that_stays_for_weeks_does_not_become_background():
    camera = Camera(interval_s=3600).observe_crop(STAINED_GROUND, 0.02, 24)
    car = draw_car(170)
    for hour in range(21 * 24):
        if hour % 24 < 8:  # the classifier misses it every night
            camera.is_vacant(car * 0.2, 0.02)
        elif hour % 24 == 12:  # and in the glare at noon
            camera.is_vacant(car, 0.1)
        else:
            assert not camera.is_vacant(car, 0.4)
    assert camera.is_vacant(STAINED_GROUND, 0.6)


def test_one_confident_occupied_output_vetoes_an_appearance():
    camera = Camera().observe_crop(STAINED_GROUND, 0.01, 50)
    assert not camera.is_vacant(STAINED_GROUND, 0.95)
    assert not camera.observe_crop(STAINED_GROUND, 0.01, 50).is_vacant(STAINED_GROUND, 0.3)


def test_brief_misclassification_in_a_stream_is_not_learned():
    assert not Camera(interval_s=1).observe_crop(draw_car(170), 0.01, 90).is_vacant(draw_car(170), 0.3)


def test_background_outlasts_many_cars_in_bounded_memory():
    camera = Camera().observe_crop(STAINED_GROUND, 0.02, 5)
    random = np.random.default_rng(1)
    for _ in range(3 * APPEARANCE_COUNT):
        camera.observe_crop(cv2.resize(random.uniform(20, 250, (6, 6, 3)), (40, 40)), 0.99, 4)
    assert len(camera.background.export_appearances()) == APPEARANCE_COUNT
    assert camera.is_vacant(STAINED_GROUND, 0.6)


def test_background_survives_a_restart(tmp_path):
    path = tmp_path / "roof.background"
    write_background(path, open_background(path))
    write_background(path, Camera(open_background(path)).observe_crop(STAINED_GROUND, 0.05, 10).background)
    assert Camera(open_background(path)).is_vacant(STAINED_GROUND, 0.6)


def test_other_files_are_refused_and_kept(tmp_path):
    path = tmp_path / "roof.npy"
    write_background(path, Camera().observe_crop(STAINED_GROUND, 0.05, 1).background)
    saved = path.read_bytes()
    np.save(path, np.zeros(3))
    for content in (path.read_bytes(), saved[:-9], saved[:40], saved[:3], saved.replace(b"}", b"("), b"my notes"):
        path.write_bytes(content)
        with pytest.raises(InputError, match="is not a lot camera's background"):
            open_background(path)
        assert path.read_bytes() == content
