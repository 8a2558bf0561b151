"""Whole training runs: from scratch, from the shipped weights, and from a model of an earlier release."""

import json

import cv2
import numpy as np
import pytest

from park_core.errors import InputError
from park_core.settings import Detector
from park_io.images import read_image, write_image
from park_io.labels import FrameLabel, SlotLabel, write_labels
from park_perception.detector import INT8_SUFFIX, SHIPPED_MODEL, SlotDetector, SurfaceClass
from park_perception.view import GroundGrid, View

from support.builders import ROOT, assert_same_slots, run_park

torch = pytest.importorskip("torch", reason="needs the `train` extra")

from park_tools.training.common.config import TrainingConfig  # noqa: E402
from park_tools.training.common.export import export_model, read_training_config  # noqa: E402
from park_tools.training.detector.network import SlotNetwork, load_slot_network  # noqa: E402
from park_tools.training.detector.train import TrainingRequest, train_detector  # noqa: E402


def draw_frame(name, random):
    """Return the label, image and surface of two rows of white lines on a grey floor, with dark blocks for cars."""
    image = np.full((256, 256, 3), random.integers(90, 130), np.uint8)
    surface = np.full((256, 256), SurfaceClass.FREE, np.uint8)
    marks, slots = [], []
    for side in (-1, 1):
        u = 128 + side * int(random.integers(25, 45))
        for index, v in enumerate(range(random.integers(12, 40), 244, 60)):
            cv2.line(image, (u, v), (u + side * 200, v), (250, 250, 250), 4)
            marks.append((u, v))
            if index:
                state = random.choice(["vacant", "occupied"])
                slots.append(SlotLabel(entrance=(len(marks) - 2, len(marks) - 1), state=state, inward=(side, 0)))
                if state == "occupied":
                    corners = (u + side * 10, v - 48), (u + side * 200, v - 12)
                    cv2.rectangle(image, *corners, (20, 20, 20), -1)
                    cv2.rectangle(surface, *corners, int(SurfaceClass.TALL_OBSTACLE), -1)
    geometry = vars(GroundGrid.of_image(image, 0.04))
    return (
        FrameLabel(image=f"{name}.png", surface=f"{name}.s.png", marks=marks, slots=slots, **geometry),
        image,
        surface,
    )


@pytest.mark.slow
def test_short_run_learns_marks_and_surface_of_unseen_frames(tmp_path, capfd):
    random = np.random.default_rng(0)
    frames = [draw_frame(index, random) for index in range(13)]
    for label, image, surface in frames:
        write_image(tmp_path / label.image, image)
        write_image(tmp_path / label.surface, surface)
    write_labels(tmp_path / "train.jsonl", [label for label, _, _ in frames[1:]])
    write_labels(tmp_path / "test.jsonl", [frames[0][0]])
    model_path = tmp_path / "model.onnx"
    options = {"seed": 3, "validation_paths": [tmp_path / "test.jsonl"], "thread_count": 1}
    train_detector(TrainingRequest([tmp_path / "train.jsonl"], model_path, steps=150, batch_size=2, **options))

    label, image, surface = frames[0]
    grid = GroundGrid.of_image(image, 0.04)
    detections = SlotDetector(Detector(model=str(model_path.with_suffix(INT8_SUFFIX)))).detect(View(image, grid))
    distances_px = np.linalg.norm(grid.to_pixels(detections.marks)[:, None] - label.marks, axis=-1)
    assert np.mean(distances_px.min(axis=0) < 6) >= 0.75
    assert np.mean(distances_px.min(axis=1) < 6) >= 0.75
    assert np.mean(detections.surface.resample(grid) == surface) > 0.93 > np.mean(surface == SurfaceClass.FREE)
    assert capfd.readouterr().err.count("test.jsonl: slot_precision") == 4
    config = read_training_config(model_path)
    assert (config.steps, config.seed, config.sources[0].name) == (150, 3, "train.jsonl")
    assert str(ROOT).encode() not in model_path.read_bytes()


def test_fine_tuning_on_ps2_starts_from_the_shipped_weights(drive, tmp_path):
    image_path = tmp_path / "ps2" / "a.jpg"
    write_image(image_path, cv2.resize(read_image(drive.preview)[70:570, -570:-70], (600, 600)))
    marks = [[451, 101, 501, 101, 0], [451, 251, 501, 251, 0]]
    image_path.with_suffix(".json").write_text(json.dumps({"marks": marks, "slots": [1, 2, 1, 90]}))
    run_park("train", tmp_path / "ps2", "--fine-tune", "--out", tmp_path / "tuned.onnx", "--steps", 1, "--threads", 1)
    (tmp_path / "tuned.yaml").write_text("/**: {ros__parameters: {detector.model: tuned.onnx}}")
    command = ("detect", image_path, "--metres-per-pixel", 1 / 60, "--json")
    shipped = json.loads(run_park(*command).stdout)
    tuned = json.loads(run_park(*command, "--config", tmp_path / "tuned.yaml").stdout)
    assert_same_slots(tuned["slots"], shipped["slots"], 0.1)
    assert tuned != shipped


def test_model_with_fewer_blocks_and_no_surface_head_loads_and_detects(tmp_path):
    network = SlotNetwork(sixteenth_block_count=1, coarsest_block_count=1)
    views = torch.rand(1, 3, 64, 64) * 255
    network(views)  # updates the batch normalisations' statistics
    path = tmp_path / "earlier.onnx"
    export_model(network, path, views, ("view", "fields"), {}, TrainingConfig(steps=1, batch_size=2))
    assert torch.equal(load_slot_network(path).eval()(views), network(views))
    image = np.zeros((64, 64, 3), np.uint8)
    assert SlotDetector(Detector(model=str(path))).detect(View(image, GroundGrid.of_image(image, 0.04))).surface is None


def test_int8_model_is_rejected_for_fine_tuning():
    with pytest.raises(InputError, match="is not a float model"):
        load_slot_network(SHIPPED_MODEL.with_suffix(INT8_SUFFIX))


@pytest.mark.parametrize("shares", [[1.0, 1.0], [0.0], [float("nan")]])
def test_invalid_shares_are_rejected_before_any_data_is_read(tmp_path, shares):
    with pytest.raises(InputError, match="expected 1 values above 0"):
        train_detector(TrainingRequest([tmp_path / "absent.jsonl"], tmp_path / "model.onnx", 1, 2, shares=shares))
