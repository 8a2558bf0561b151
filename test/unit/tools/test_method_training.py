"""The training targets of the raw-image network and of the baseline pairing heads."""

# ruff: noqa: E402

import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="needs the `train` extra")

from park_perception import comparison_fields, fields
from park_perception.detector import (
    find_marks,
    pair_by_part_affinity,
    pair_marks,
    score_affinity_vectors,
    select_pairs,
)
from park_tools.simulator.datasets.panoramas import PANORAMA_SIZE, compute_panorama_angles
from park_tools.training.detector.augment import extract_floor_textures
from park_tools.training.detector.batches import SQUARE_SIZE, BatchSampler
from park_tools.training.detector.examples import Example, ExampleSlot
from park_tools.training.pairing.graph_network import GraphNetwork
from park_tools.training.pairing.loss import compute_attention_loss, compute_part_affinity_targets
from park_tools.training.raw_detector import batches
from park_tools.training.raw_detector.cameras import draw_cameras
from park_tools.training.raw_detector.examples import project_strip


@pytest.fixture
def strip():
    """A grey strip with a white spot at each of the five marks of a row."""
    torch.manual_seed(0)
    image = np.full((300, 96, 3), 60, np.uint8)
    marks = np.array([[60.0, v] for v in range(30, 300, 60)])
    for u, v in marks.astype(int):
        image[v - 4 : v + 5, u - 4 : u + 5] = 255
    slots = [ExampleSlot((index, index + 1), np.array([1.0, 0]), 0.0, None) for index in range(4)]
    no_mark = np.zeros(len(marks), bool)
    return Example(image, np.zeros((300, 96), np.uint8), marks, no_mark, no_mark, ~no_mark, slots, [], True)


def convert_to_output(values):
    output = values.clone()
    for channels in (fields.MARK, fields.HAS_PARTNER):
        output[..., channels] = 12 * output[..., channels] - 6
    return output


def test_a_ground_point_projects_to_the_pixel_that_samples_its_direction():
    torch.manual_seed(0)
    points, heights_px = 100 * torch.randn(200, 2), 12 + 20 * torch.rand(200)
    cameras = draw_cameras(heights_px, points, torch.tensor([PANORAMA_SIZE] * 200))
    pixels = cameras.project_points(cameras.heading.map_to_crop(points))
    is_in_image = ~cameras.compute_occlusion(pixels)[0]
    columns, rows = cameras.map_to_source(pixels)[is_in_image].T.numpy()
    (u, v), heights_px = points[is_in_image].T.numpy(), heights_px[is_in_image].numpy()
    bearings, depressions = compute_panorama_angles()
    assert len(u) > 150
    assert np.interp(columns, range(len(bearings)), bearings) == pytest.approx(np.arctan2(v, u), abs=2e-3)
    assert np.interp(rows, range(len(depressions)), depressions) == pytest.approx(
        np.arctan2(heights_px, np.hypot(u, v)), abs=2e-3
    )


def test_raw_targets_decode_to_the_painted_marks_in_counter_clockwise_order(strip, monkeypatch):
    monkeypatch.setattr(batches, "augment_images", lambda images, *_: images)
    blank = np.zeros((*PANORAMA_SIZE[::-1], 3), np.uint8)
    background = Example(**vars(strip) | {"image": blank, "surface": blank[..., 0]})
    panorama = project_strip(strip, background, np.random.default_rng(0))
    images, targets = batches.RawBatchSampler([[panorama]], [1], extract_floor_textures([]), "cpu").draw_batch(16)
    levels, sides = [], []
    for image, output in zip(images[:, 0].numpy(), convert_to_output(targets.values).numpy(), strict=True):
        marks = find_marks(output)
        confidence = score_affinity_vectors(marks)
        levels += [image[v, u] for u, v in marks.pixels.round().astype(int)]
        for first, second, _ in select_pairs(confidence, confidence > 0.8):
            (span_u, span_v), (inward_u, inward_v) = marks.pixels[second] - marks.pixels[first], marks.directions[first]
            sides.append(span_v * inward_u - span_u * inward_v > 0)
    assert len(sides) > 10
    assert np.mean(sides) > 0.8  # the lens bends the separators at the image's edge
    assert np.percentile(levels, 10) > 100  # the floor is 60, and a far spot covers part of a pixel


def test_the_baseline_heads_get_the_entrances_of_the_affinity_vectors(strip):
    targets = BatchSampler([[strip]], [1], 0, "cpu").draw_batch(SQUARE_SIZE, 3).targets
    field = compute_part_affinity_targets(targets)[0].unflatten(1, targets.values.shape[1:3])
    descriptors = torch.zeros(*field.shape[:3], comparison_fields.DESCRIPTOR_SIZE)
    outputs = torch.cat([convert_to_output(targets.values), field, descriptors], dim=-1)
    for output in outputs.numpy():
        marks = find_marks(output)
        expected = {pair[:2] for pair in pair_marks(marks, 0.6)}
        assert expected
        assert {pair[:2] for pair in pair_by_part_affinity(marks, 0.6)} == expected
    outputs = outputs.permute(0, 3, 1, 2).requires_grad_()
    compute_attention_loss(outputs, targets, GraphNetwork()).backward()
    assert outputs.grad.isfinite().all()
    assert outputs.grad[:, comparison_fields.DESCRIPTOR].any()


def test_padding_nodes_and_the_position_of_the_view_do_not_change_the_graph_network_output():
    torch.manual_seed(0)
    network, nodes = GraphNetwork(), torch.rand(1, 6, comparison_fields.NODE_SIZE)
    expected = network(nodes[:, :4])
    nodes[:, 4:, comparison_fields.NODE_CONFIDENCE] = 0
    nodes[..., comparison_fields.NODE_PIXEL] += 100
    assert torch.allclose(network(nodes)[:, :4, :4], expected, atol=1e-4)
