"""`park adapt` labels a drive from its own map, and `park detect` writes label files."""

import json
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from park_core.enums import SlotState
from park_core.errors import InputError
from park_core.settings import Vehicle
from park_io.images import encode_jpeg
from park_io.labels import Dataset
from park_perception.detector import SHIPPED_MODEL
from park_perception.view import GroundGrid
from park_tools.training.adaptation.alignment import MapAligner
from park_tools.training.adaptation.comparison import Comparison, Metrics, list_objections
from park_tools.training.adaptation.drive_map import MappedView
from park_tools.training.adaptation.map_labels import ViewLabeller
from park_tools.training.adaptation.workspace import HELD_OUT_TAG, Workspace, select_tags

from support.builders import make_outline
from support.in_process import invoke_park

GRID = GroundGrid.from_side(12.8, 0.04, 1.35)
CORNERS = np.array([make_outline(x).corners[:, :2] for x in (-2.5, 0.0, 2.5)])
OLD = Metrics(100, precision=0.97, recall=0.8, state_accuracy=0.95, false_vacant=0.01)


def make_view(**changes):
    """The middle one of three slots is undetected, and all detections lie 0.2 m ahead of the map."""
    entrances = CORNERS[[0, 2], :2] + (0.2, 0)
    jpeg = encode_jpeg(np.full((320, 320, 3), 120, np.uint8))
    states = [SlotState.VACANT] * 3
    view = MappedView(jpeg, GRID, 0.0, CORNERS, states, [True] * 3, entrances.reshape(-1, 2), entrances, states[:2])
    return replace(view, **changes)


def label_view(view):
    return ViewLabeller(view, 0, MapAligner([view] + [make_view()] * 9), Vehicle()).build_label("view.jpg")


def test_an_undetected_slot_is_labelled_where_other_views_show_it():
    label = label_view(make_view(detected_marks=np.zeros((0, 2)), detected_entrances=np.zeros((0, 2, 2))))
    assert [slot.state for slot in label.slots] == ["vacant"] * 3
    assert label.hidden == []
    assert GRID.to_metres(np.array(label.marks))[:, 0] == pytest.approx([-2.3, 0.2, 2.7, 5.2], abs=0.04)


def test_a_view_that_shows_an_occupant_is_not_labelled_vacant():
    label = label_view(make_view(detected_states=[SlotState.OCCUPIED, SlotState.VACANT]))
    assert [slot.state for slot in label.slots] == [None, "vacant", "vacant"]


def test_unseen_marks_and_uncertain_slots_are_masked():
    black = encode_jpeg(np.zeros((320, 320, 3), np.uint8))
    label = label_view(make_view(jpeg=black, detected_marks=np.zeros((0, 2)), is_certain=[True, True, False]))
    assert label.hidden == [0, 1, 2, 3]
    assert [slot.state for slot in label.slots] == [None, None]
    assert len(label.unsure) == 1


def test_a_mark_behind_a_parked_car_is_masked():
    corners = CORNERS - (0, 3.5)
    corners = np.concatenate([corners, corners[2:] + np.array([0, 3.0])])
    states = [SlotState.VACANT, SlotState.VACANT, SlotState.OCCUPIED, SlotState.VACANT]
    empty = {"detected_marks": np.zeros((0, 2)), "detected_entrances": np.zeros((0, 2, 2))}
    label = label_view(make_view(corners=corners, states=states, is_certain=[True] * 4, **empty))
    assert label.slots[3].entrance[1] in label.hidden
    assert label.slots[2].entrance[1] not in label.hidden


@pytest.mark.parametrize("length_m", [8.0, 60.0, 400.0])
def test_held_out_stretches_never_border_on_training_views(length_m):
    tags = [select_tags(distance_m, length_m) for distance_m in np.arange(0, length_m, 0.05)]
    assert 0.1 < tags.count([HELD_OUT_TAG]) / len(tags) < 0.25
    assert all(None in pair or pair[0] == pair[1] for pair in pairwise(tags))


@pytest.mark.parametrize(
    ("site_changes", "lot_changes", "objection"),
    [
        ({}, {}, None),
        ({"recall": 0.8}, {}, "no better"),
        ({"precision": 0.94}, {}, "more false slots"),
        ({"false_vacant": 0.011}, {}, "occupied slots vacant"),
        ({}, {"recall": 0.7}, "other car parks"),
    ],
)
def test_a_worse_model_is_not_recommended(site_changes, lot_changes, objection):
    site = Comparison(OLD, OLD._replace(**{"recall": 0.9} | site_changes))
    objections = list_objections(site, Comparison(OLD, OLD._replace(**lot_changes)))
    assert [objection in text for text in objections] == ([True] if objection else [])


@pytest.mark.slow
def test_adapt_labels_a_drive_and_reuses_the_labels_for_training(drive, tmp_path):
    model = tmp_path / "site.onnx"
    invoke_park("adapt", drive.bag, "--out", model, "--labels-only")
    workspace = Workspace(model)
    assert workspace.review_path.exists()
    assert not model.exists()
    labels = Dataset(workspace.label_path).labels
    true_width_m = np.linalg.norm(np.subtract(*json.loads(drive.truth.read_text())["slots"][0]["entrance"]))
    spans = [np.subtract(*np.array(label.marks)[list(slot.entrance)]) for label in labels for slot in label.slots]
    assert len(spans) > 4 * len(labels)
    assert np.median(np.linalg.norm(spans, axis=1)) * 0.04 == pytest.approx(true_width_m, abs=0.1)

    image_path = workspace.directory / labels[10].image
    options = "--metres-per-pixel", 0.04, "--json", "--labels", tmp_path / "detected.jsonl"
    (record,) = invoke_park("detect", image_path, *options).records
    detected = Dataset(tmp_path / "detected.jsonl")
    assert len(detected.labels[0].slots) == len(record["slots"]) > 0
    assert detected.load_image(detected.labels[0]).shape == (320, 320, 3)

    pytest.importorskip("torch", reason="needs the `train` extra")
    output = invoke_park("adapt", drive.bag, "--out", model, "--steps", 2, "--lots", 1, "--threads", 1)
    assert "Reusing" in output.stderr
    assert output.stdout.count("  new model") == 2
    assert model.with_suffix(".int8.onnx").exists()


def test_adapt_does_not_replace_its_initial_model(tmp_path):
    with pytest.raises(InputError, match="the model to start from"):
        invoke_park("adapt", tmp_path, "--from", SHIPPED_MODEL, "--out", SHIPPED_MODEL)
