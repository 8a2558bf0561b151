import cv2
import numpy as np
import pytest

from park_perception.detector.output_cache import OutputCache
from park_perception.view import GroundGrid, View

from support.builders import to_ns

GROUND = np.full((64, 64, 3), 90, np.uint8)
GROUND[:, 32:36] = 190


def find_computed_indices(images, period_s=0.1):
    """Return for each image the index of the one whose output it gets."""
    index = 0
    cache = OutputCache(lambda _: index)
    buffer = np.empty_like(GROUND)
    indices = []
    for index, image in enumerate(images):
        buffer[:] = image
        indices.append(cache.compute_output(View(buffer, GroundGrid.of_image(buffer, 0.04), to_ns(index * period_s))))
    return indices


def test_noisy_stationary_view_is_computed_twice_a_second():
    images = (GROUND + np.random.default_rng(0).normal(0, 2, (11, *GROUND.shape))).round()
    assert find_computed_indices(images) == [0] * 5 + [5] * 5 + [10]


@pytest.mark.parametrize(("side_px", "contrast"), [(1, 40), (7, -5), (64, 5)])
def test_small_or_faint_object_is_computed_at_once(side_px, contrast):
    changed = GROUND.astype(int)
    changed[2 : 2 + side_px, 1 : 1 + side_px] += contrast
    assert find_computed_indices([GROUND, GROUND, changed]) == [0, 0, 2]


def test_slow_motion_accumulates_until_it_is_computed():
    shifts = [np.array([[1, 0, 0.1 * step], [0, 1, 0]]) for step in range(4)]  # 4 mm a frame
    images = [cv2.warpAffine(GROUND, shift, (64, 64), borderMode=cv2.BORDER_REPLICATE) for shift in shifts]
    assert find_computed_indices(images) == [0, 0, 2, 2]


@pytest.mark.parametrize("period_s", [0, -0.1, 0.5])
def test_views_without_a_slightly_later_stamp_are_all_computed(period_s):
    assert find_computed_indices([GROUND] * 3, period_s) == [0, 1, 2]
