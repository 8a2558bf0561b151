"""The shipped raw-image and comparison models, through their commands."""

import pytest

from park_core.errors import InputError
from park_core.settings import Detector
from park_io.images import read_image, write_image
from park_io.labels import write_labels
from park_perception.raw_detector import RawDetector
from park_tools.evaluation.raw_detector import SEED, evaluate_raw_detector, render_frames
from park_tools.simulator.datasets.views import write_lot

from support.in_process import invoke_park

LOT_INDEX = 27  # one in which the shipped model succeeds: this guards against regressions, and measures nothing


@pytest.fixture(scope="module")
def frames():
    return render_frames(SEED, LOT_INDEX)


def test_the_raw_model_finds_simulated_slots(frames):
    metrics = evaluate_raw_detector(RawDetector(Detector()), frames)[-1]
    assert metrics["slot_precision"] >= 0.5
    assert metrics["slot_recall"] >= 0.5


def test_detect_raw_prints_pixels_and_draws_them(frames, tmp_path):
    for index, frame in enumerate(frames):
        write_image(tmp_path / "images" / f"{index}.png", frame.image)
    records = invoke_park("detect", "--raw", tmp_path / "images", "--json", "--draw", tmp_path / "drawn").records
    assert len(records) == len(frames)
    assert any(record["slots"] for record in records)
    for record in records:
        marks = [mark["pixel"] for mark in record["marks"]]
        assert all(corner in marks for slot in record["slots"] for corner in slot["pixels"][:2])
    assert read_image(tmp_path / "drawn" / "0.slots.png").shape == frames[0].image.shape
    assert "entrance from pixel" in invoke_park("detect", "--raw", tmp_path / "images").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["detect", "--raw", "front.png", "--metres-per-pixel", 0.04], "not --raw"),
        (["eval"], "either TRUTH or --raw-lots"),
        (["eval", "labels.jsonl", "--raw-lots", 1], "either TRUTH or --raw-lots"),
        (["eval", "labels.jsonl", "--compare-pairings", "--pair-by-distance"], "takes neither"),
    ],
)
def test_conflicting_options_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        invoke_park(*arguments)


def test_every_pairing_method_is_scored_on_the_same_simulated_slots(tmp_path):
    write_labels(tmp_path / "labels.jsonl", write_lot(tmp_path, 99, 1))
    records = invoke_park("eval", tmp_path / "labels.jsonl", "--compare-pairings").records
    assert [record["method"] for record in records] == ["localised affinity", "part affinity", "attention", "distance"]
    assert len({record["slots"] for record in records}) == 1


def test_every_pairing_method_finds_real_slots(data):
    records = invoke_park("eval", data / "slots" / "other_vehicle.jsonl", "--compare-pairings").records
    assert all(min(record["slot_precision"], record["slot_recall"]) >= 0.6 for record in records)
