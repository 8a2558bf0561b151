"""Synthetic legs and posts in training crops."""

import pytest

from park_perception.fields import SurfaceClass

torch = pytest.importorskip("torch")

from park_tools.training.detector.thin_obstacles import draw_thin_obstacles  # noqa: E402


def test_obstacles_stand_only_on_free_ground_and_are_labelled_where_they_are_drawn():
    torch.manual_seed(0)
    images = torch.full((2, 3, 256, 256), 255.0)
    surface = torch.tensor([SurfaceClass.FREE.value, SurfaceClass.LOW_OBSTACLE.value]).view(2, 1, 1).repeat(1, 256, 256)
    drawn, labels = draw_thin_obstacles(images, surface, torch.full((2, 2), 128.0))
    is_tall = labels == SurfaceClass.TALL_OBSTACLE.value
    darkening = (images - drawn).amax(dim=1)
    assert is_tall[0].any()
    assert darkening[is_tall].min() > 0
    assert darkening[~is_tall].max() < 0.6 * 255
    assert torch.equal(drawn[1], images[1])
    assert torch.equal(labels[1], surface[1])
