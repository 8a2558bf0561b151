"""`park occupancy`."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

from park_core.errors import InputError
from park_core.slot import Slot
from park_io.images import read_image, write_image
from park_io.lot_layout import read_lot_layout, write_lot_layout
from park_io.site_map import write_layer
from park_perception.occupancy import OccupancyClassifier

from support.builders import make_slot, run_park, run_reference_scorer
from support.in_process import invoke_park
from support.lots import Lot
from support.videos import write_video


@pytest.fixture(scope="module")
def lot():
    return Lot()


def classify_images(directory, layout, images, *options):
    write_lot_layout(directory / "layout.json", layout)
    paths = [directory / f"{index}.bmp" for index in range(len(images))]
    for path, image in zip(paths, images, strict=True):
        write_image(path, image)
    return invoke_park("occupancy", *paths, "--json", *(options or ["--layout", directory / "layout.json"])).records


def get_states(record):
    return [slot["state"] for slot in record["slots"]]


def get_true_states(lot):
    return [bay.state.value for bay in lot.bays]


def warp_image(image, roll_deg=0, zoom=1):
    height, width = image.shape[:2]
    return cv2.warpAffine(image, cv2.getRotationMatrix2D((width / 2, height / 2), roll_deg, zoom), (width, height))


def test_day_night_and_another_size_give_the_true_states(tmp_path, lot):
    noise = np.random.default_rng(0).normal(0, 2, (400, 640, 1))
    night = cv2.convertScaleAbs(lot.render_image() * (0.15, 0.2, 0.3) + noise)
    enlarged = cv2.resize(lot.render_image(), None, fx=4, fy=4)
    records = classify_images(tmp_path, lot.layout, [lot.render_image(), night, enlarged])
    assert list(map(get_states, records)) == [get_true_states(lot)] * 3
    assert [slot["id"] for slot in records[0]["slots"]] == lot.layout.ids


def test_faulty_camera_gives_unknown_and_recovers(tmp_path, lot):
    first = lot.render_image()
    faults = {
        "frozen": first,
        "dark": first // 30,
        "covered": np.full_like(first, 90),
        "moved": lot.render_image(lot.aim_camera(bearing=2.6)),
    }
    before, *faulty, after = classify_images(tmp_path, lot.layout, [first, *faults.values(), lot.render_image()])
    assert get_states(before) == get_states(after) == get_true_states(lot)
    for record, cause in zip(faulty, faults, strict=True):
        assert cause in record["problem"]
        assert set(get_states(record)) == {"unknown"}


def test_moved_camera_is_followed(tmp_path, lot):
    shifted = [lot.render_image(lot.aim_camera(x=x)) for x in (11.15, 13.5)]  # the second by one slot's width
    images = [lot.render_image(), warp_image(lot.render_image(), roll_deg=5), warp_image(lot.render_image(), zoom=1.15)]
    for record in classify_images(tmp_path, lot.layout, [*images, *shifted]):
        assert get_states(record) == get_true_states(lot)


@pytest.mark.parametrize("scale", [1.5, 0.75])
def test_resolution_of_a_layout_without_size_is_inferred(tmp_path, lot, scale):
    image = cv2.resize(lot.render_image(), None, fx=scale, fy=scale)
    (record,) = classify_images(tmp_path, replace(lot.layout, size=None), [image])
    assert get_states(record) == get_true_states(lot)


def test_background_is_learned_across_runs_and_decides_a_doubtful_slot(tmp_path, lot, monkeypatch):
    options = ["--layout", tmp_path / "layout.json", "--background", tmp_path / "roof.background"]
    image = lot.render_image()
    for _ in range(2):
        classify_images(tmp_path, lot.layout, [image, image ^ 1], *options)
    monkeypatch.setattr(OccupancyClassifier, "predict_occupancy", lambda _, crops: np.full(len(crops), 0.6))
    (record,) = classify_images(tmp_path, lot.layout, [image // 2], *options)
    assert get_states(record) == get_true_states(lot)
    (record,) = classify_images(tmp_path, lot.layout, [image // 2])
    assert set(get_states(record)) == {"occupied"}


def test_unusable_images_are_named_and_skipped(tmp_path, lot):
    write_lot_layout(tmp_path / "layout.json", lot.layout)
    write_image(tmp_path / "cropped.png", lot.render_image()[:200])
    write_image(tmp_path / "good.png", lot.render_image())
    (tmp_path / "damaged.png").write_bytes((tmp_path / "good.png").read_bytes()[:999])
    bad_paths = [tmp_path / name for name in ("cropped.png", "damaged.png", "missing.png")]
    options = ["--layout", tmp_path / "layout.json", "--json"]
    output = invoke_park("occupancy", *bad_paths, tmp_path / "good.png", *options)
    assert list(map(get_states, output.records)) == [get_true_states(lot)]
    assert all(str(path) in line for path, line in zip(bad_paths, output.stderr.splitlines(), strict=True))
    with pytest.raises(InputError, match="none of the 3 inputs"):
        invoke_park("occupancy", *bad_paths, *options)


def test_video_shows_a_car_arrive_and_is_drawn(tmp_path):
    lot = Lot()
    write_lot_layout(tmp_path / "layout.json", lot.layout)
    index = get_true_states(lot).index("vacant")
    images = [lot.render_image()] * 4
    lot.occupy_bay(lot.bays[index])
    video = write_video(tmp_path / "lot.avi", images + [lot.render_image()] * 4, 2)
    output = invoke_park("occupancy", video, "--layout", tmp_path / "layout.json", "--json", "--draw", tmp_path / "out")
    states = [(record["time_s"], get_states(record)[index]) for record in output.records]
    assert states == [(0, "vacant"), (1, "vacant"), (2, "occupied"), (3, "occupied")]
    assert len(list((tmp_path / "out").glob("*.jpg"))) == 4


def test_mapped_slots_are_projected_into_the_image(tmp_path, lot):
    mapped = [Slot(index + 1, bay.outline, bay.state, bay.state, 0, 1, 0) for index, bay in enumerate(lot.bays)]
    write_layer(tmp_path / "slots.json", "map", [*mapped, make_slot(98, 60), make_slot(99, 5, z=3.0)])
    options = ["--slots", tmp_path / "slots.json", *(f"--point={u} {v} {x} {y}" for u, v, x, y in lot.points)]
    (record,) = classify_images(tmp_path, lot.layout, [lot.render_image()], *options)
    assert {slot["id"]: slot["state"] for slot in record["slots"]} == {slot.id: slot.state.value for slot in mapped}


def test_accuracy_on_a_real_lot_that_was_not_trained_on(data, tmp_path):
    directory = data / "lot_cameras"
    paths = sorted((directory / "pucpr").glob("*.jpg"))
    layout_path = directory / "pucpr" / "layout.json"
    (tmp_path / "states.jsonl").write_text(invoke_park("occupancy", *paths, "--layout", layout_path, "--json").stdout)
    expected = run_reference_scorer(data, "states", directory / "pucpr.jsonl", tmp_path / "states.jsonl")
    assert expected["state_accuracy"] >= 0.985
    assert (
        expected.items() <= invoke_park("eval", directory / "pucpr.jsonl", "--layout", layout_path).records[0].items()
    )
    assert np.allclose(read_lot_layout(paths[0].with_suffix(".xml")).quads, read_lot_layout(layout_path).quads)


def test_accuracy_on_a_real_lot_by_day_and_by_night(data):
    directory = data / "lot_cameras"
    (metrics,) = invoke_park("eval", directory / "ano2.jsonl", "--layout", directory / "ano2" / "layout.json").records
    assert metrics["state_accuracy"] >= 0.97
    assert metrics["false_vacant"] == 0


@pytest.mark.parametrize(
    ("transform", "has_reference"),
    [
        (lambda image: cv2.resize(image, (1920, 1080)), False),
        (lambda image: warp_image(image, roll_deg=5), True),
        (lambda image: warp_image(image, zoom=1.15), True),
    ],
    ids=["resized", "rolled", "zoomed"],
)
def test_real_lot_keeps_its_false_vacant_rate_when_the_image_is_transformed(data, tmp_path, transform, has_reference):
    directory = data / "lot_cameras"
    truths = [json.loads(line) for line in (directory / "pucpr.jsonl").read_text().splitlines()]
    options = ["--layout", directory / "pucpr" / "layout.json"]
    if has_reference:
        options += ["--reference", directory / truths[0]["image"]]
    images = [transform(read_image(directory / truth["image"])) for truth in truths]
    records = classify_images(tmp_path, read_lot_layout(options[1]), images, *options)
    answers = [
        (truth["states"].get(slot["id"]), slot["state"])
        for truth, record in zip(truths, records, strict=True)
        for slot in record["slots"]
    ]
    occupied_answers = [state for true_state, state in answers if true_state == "occupied"]
    assert occupied_answers.count("vacant") <= 0.03 * len(occupied_answers)
    assert sum(true_state == state for true_state, state in answers) >= 0.97 * len(answers)


@pytest.mark.parametrize(("movement", "cause"), [({"roll_deg": 5}, "rolled by 5"), ({"zoom": 1.15}, "factor of 1.15")])
def test_moved_image_does_not_become_the_reference(data, tmp_path, movement, cause):
    directory = data / "lot_cameras" / "pucpr"
    image = read_image(min(directory.glob("*.jpg")))
    layout = read_lot_layout(directory / "layout.json")
    moved, unmoved = classify_images(tmp_path, layout, [warp_image(image, **movement), image])
    assert cause in moved["problem"]
    assert set(get_states(moved)) == {"unknown"}
    assert "problem" not in unmoved


def test_model_from_park_teach_is_loaded(tmp_path, lot):
    transformers = pytest.importorskip("transformers", reason="needs the `teach` extra")
    untrained = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1])
    transformers.ResNetModel(untrained).save_pretrained(tmp_path / "backbone")
    run_park("simulate", "--camera-lots", 4, "--out", tmp_path / "lots")
    options = ["--steps", 120, "--backbone", tmp_path / "backbone", "--test", tmp_path / "lots"]
    lines = run_park("teach", tmp_path / "lots", "--out", tmp_path / "mine.onnx", *options).stdout.splitlines()
    _, student_metrics = map(json.loads, lines)
    assert student_metrics["state_accuracy"] > 0.75
    (tmp_path / "mine.yaml").write_text("/**: {ros__parameters: {occupancy: {model: mine.onnx}}}")
    options = ["--layout", tmp_path / "layout.json", "--config", tmp_path / "mine.yaml"]
    (record,) = classify_images(tmp_path, lot.layout, [lot.render_image()], *options)
    assert len(record["slots"]) == len(lot.bays)
