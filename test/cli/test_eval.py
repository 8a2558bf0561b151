"""`park eval` on traces and surfaces."""

import json

import cv2
import numpy as np
import pytest

from park_core.enums import SlotState
from park_core.errors import InputError
from park_core.geometry import build_parallelogram
from park_core.pose import Pose
from park_core.slot import Outline, Slot
from park_io.trace import read_trace, write_trace

from support.builders import OCCUPIED, VACANT, make_slot, run_reference_scorer, to_ns
from support.in_process import invoke_park


def write_reference(path, slots, poses):
    records = [
        {"entrance": slot.outline.entrance.tolist(), "inward": [0, 1], "within_deg": 20, "state": slot.state.value}
        for slot in slots
    ]
    entry = {"slot": 0, "frames": [0, 2]}
    path.write_text(json.dumps({"latency_s": 0, "poses": poses, "slots": records, "unsure": [], "entry": entry}))


def test_trace_keeps_only_nearby_slots(tmp_path):
    with write_trace(tmp_path / "trace.jsonl") as trace:
        trace.write_view(7, Pose.planar(1, 2, 0.5), [make_slot(1, 0), make_slot(2, 20), make_slot(3, -8, OCCUPIED)])
    (record,) = read_trace(tmp_path / "trace.jsonl")
    assert (record.stamp_ns, record.pose) == (7, (1, 2, 0.5))
    assert [(slot.id, slot.state) for slot in record.slots] == [(1, VACANT), (3, OCCUPIED)]


def test_trace_metrics_of_a_small_example(tmp_path):
    truths = [make_slot(1, 0), make_slot(2, 2.5, OCCUPIED)]
    write_reference(tmp_path / "truth.json", truths, [[1, 0, 0, 0], [2, 1, 0, 0], [3, 2, 0, 0]])
    other_frame = Pose.planar(100, -7, 2.0)
    views = [truths, [make_slot(1, 0.2), make_slot(9, 2.5, VACANT)]]  # the third frame has no line
    with write_trace(tmp_path / "trace.jsonl") as trace:
        for index, slots in enumerate(views):
            moved = [Slot(s.id, s.outline.transformed(other_frame), s.state, s.state, 0, 1, 0) for s in slots]
            trace.write_view(to_ns(index + 1), other_frame @ Pose.planar(index), moved)
    (metrics,) = invoke_park("eval", tmp_path / "truth.json", tmp_path / "trace.jsonl").records
    expected = {"slots": 6, "slot_precision": 1, "slot_recall": 0.6667, "conflict_frames": 1, "id_switches": 1}
    expected |= {"lost_ids": 1, "path_error_m": 0, "entry_error_m": 0.19, "false_vacant": 1}
    assert expected.items() <= metrics.items()


@pytest.mark.parametrize(
    ("text", "cause"),
    [('{"stamp_ns": 5, "pose": [0, 0, 0], "slots": []}', "no stamp_ns"), ('\n{"stamp_ns": 5', "line 2: not a trace")],
)
def test_unusable_trace_is_refused(tmp_path, text, cause):
    write_reference(tmp_path / "truth.json", [make_slot(1, 0)], [[1, 0, 0, 0]])
    (tmp_path / "trace.jsonl").write_text(text)
    with pytest.raises(InputError, match=cause):
        invoke_park("eval", tmp_path / "truth.json", tmp_path / "trace.jsonl")


@pytest.mark.parametrize("name", ["lap", "reverse"])
def test_trace_metrics_equal_those_of_the_reference_scorer(data, tmp_path, name):
    truth_path = data / "odometry_drives" / f"{name}.json"
    truth = json.loads(truth_path.read_text())
    random = np.random.default_rng(0)
    entrances = np.pad([slot["entrance"] for slot in truth["slots"]], ((0, 0), (0, 0), (0, 1)))
    inwards = np.pad([slot["inward"] for slot in truth["slots"]], ((0, 0), (0, 1)))
    poses = truth["poses"]
    with write_trace(tmp_path / "trace.jsonl") as trace:
        for index in range(0, len(poses) - 6, 2):
            pose = Pose.planar(*poses[index + 6][1:] + random.normal(0, (0.1, 0.1, 0.02)))
            slots = []
            for slot_index in np.flatnonzero(np.linalg.norm(entrances[:, 0] - pose.position, axis=1) < 8).tolist():
                entrance = entrances[slot_index] + random.normal(0, random.choice([0.05, 0.5]), 3)
                depth = inwards[slot_index] * random.uniform(1, 8) + random.normal(0, 1, 3)
                state = list(SlotState)[random.integers(3)]
                slot_id = slot_index + 1000 * (random.random() < 0.1)
                slots.append(Slot(slot_id, Outline(build_parallelogram(entrance, depth)), state, state, 0, 1, 0))
            trace.write_view(to_ns(poses[index][0] + random.uniform(-0.002, 0.002)), pose, slots)
    expected = run_reference_scorer(data, "trace", truth_path, tmp_path / "trace.jsonl")
    assert 0.1 < expected["slot_precision"] < 0.9
    assert invoke_park("eval", truth_path, tmp_path / "trace.jsonl").records == [expected]


def test_surface_metrics_ignore_boundaries_and_the_vehicle(tmp_path):
    mask = np.zeros((40, 60), np.uint8)
    mask[:, :30] = 255
    surface = np.full_like(mask, 3)
    surface[:10] = 1
    surface[:, 25:35] = 1
    surface[20:, :25] = 0
    for name, image in (("masks", mask), ("surfaces", surface)):
        (tmp_path / name).mkdir()
        cv2.imwrite(str(tmp_path / name / "a.png"), image)
    cv2.imwrite(str(tmp_path / "masks" / "b.png"), mask)
    output = invoke_park("eval", tmp_path / "masks", tmp_path / "surfaces", "--vehicle-box", 0, 20, 30, 40)
    assert output.records == [{"free_recall": 0.5, "false_free": 0.25}]
    assert "b.png" in output.stderr


def test_surface_metrics_equal_those_of_the_reference_scorer(data, tmp_path):
    mask_directory = data / "odometry_drives" / "reverse.masks"
    for path in mask_directory.glob("*.png"):
        is_free = np.roll(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE), 20, axis=1) > 0
        cv2.imwrite(str(tmp_path / path.name), np.where(is_free, 1, 2).astype(np.uint8))
    expected = run_reference_scorer(data, "surface", mask_directory, tmp_path)
    assert invoke_park("eval", mask_directory, tmp_path).records == [expected]
