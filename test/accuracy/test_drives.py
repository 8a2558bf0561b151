"""Whole drives, through `park replay` and through the live nodes."""

import json
import re

import pytest

from park_io.site_map import serialise_slot
from park_ros.bag_reader import open_bag
from park_ros.conversions import convert_slots, get_message_class

from support.builders import assert_same_slots, read_slots, run_park, run_reference_scorer


def get_drive_arguments(data, name):
    truth = data / "drives" / f"{name}.json"
    view = json.loads(truth.read_text())
    return truth, (truth.with_suffix(""), "--metres-per-pixel", view["metres_per_pixel"], "--origin", *view["origin"])


def assert_good_map(data, truth, output_directory):
    score = run_reference_scorer(data, "map", truth, output_directory / "slots.json")
    print(score)
    assert score["slot_recall"] >= 0.93
    assert score["slot_precision"] == 1
    assert score["state_accuracy"] >= 0.95
    assert score["duplicates"] == score["false_vacant"] == 0


@pytest.mark.parametrize("name", ["curve_right", "curve_left", "full_row"])
def test_replay_maps_a_real_drive(data, tmp_path, name):
    truth, arguments = get_drive_arguments(data, name)
    run_park("replay", *arguments, "--out", tmp_path)
    assert_good_map(data, truth, tmp_path)


@pytest.mark.live
def test_live_nodes_map_a_real_drive_as_replay_does(data, tmp_path):
    truth, arguments = get_drive_arguments(data, "curve_right")
    run_park("run", "--bag", *arguments, "--out", tmp_path / "live")
    run_park("replay", *arguments, "--out", tmp_path)
    assert_good_map(data, truth, tmp_path / "live")
    assert_same_slots(read_slots(tmp_path / "live" / "slots.json"), read_slots(tmp_path / "slots.json"), 0.03)


@pytest.mark.parametrize("kind", ["perpendicular", "parallel", "slanted"])
@pytest.mark.slow
def test_replay_maps_a_simulated_drive(tmp_path, kind):
    run_park("simulate", "--out", tmp_path, "--seed", 11, "--length-m", 20, "--image-width", 480, "--slots", kind)
    run_park("replay", tmp_path / "drive", "--out", tmp_path)
    tolerance_m = 0.22 if kind == "slanted" else 0.15
    assert_same_slots(read_slots(tmp_path / "slots.json"), read_slots(tmp_path / "truth.json"), tolerance_m)


@pytest.mark.live
def test_demo_loses_a_slot_and_parks_in_another(tmp_path):
    output = run_park("demo", "--out", tmp_path, "--rate", 3).stdout
    assert re.search(r"searching: .*driving: .*released: slot \d+ is occupied.*entering: ", output, re.DOTALL)
    assert "which is taken, for slot" in output
    counts = re.search(r"Found \d+ of (\d\d), (\d+) in the right state; (\d+) false", output).groups()
    truth_count, correct_count, false_count = map(int, counts)
    assert false_count == 0, output
    # A vacant slot that was last seen obliquely, behind its neighbour, can be `occupied` or `unknown`.
    assert correct_count >= 0.9 * truth_count, output
    states = re.findall(r"│ (occupied|vacant) +│ \d+ +│ (\w+) +│", output)  # true and mapped, by table row
    assert len(states) >= correct_count
    assert ("occupied", "vacant") not in states, output
    assert ("vacant", "vacant") in states, output
    lateral_cm, yaw_deg = re.search(r"(\d+) cm sideways and ([\d.]+)°.*without contact", output).groups()
    assert int(lateral_cm) <= 10
    assert float(yaw_deg) <= 1.5
    parked_id = int(re.search(r"Parked in slot (\d+)", output)[1])
    assert [slot["state"] for slot in read_slots(tmp_path / "slots.json") if slot["id"] == parked_id] == ["occupied"]
    assert "data:image/jpeg" in (tmp_path / "report.html").read_text()


def test_expect_makes_a_bag_a_regression_test(drive, tmp_path):
    run_park("replay", drive.bag, "--out", tmp_path, "--expect", drive.truth)
    layer = json.loads((tmp_path / "slots.json").read_text())
    layer["slots"][0]["state"], removed = "unknown", layer["slots"].pop()
    (tmp_path / "slots.json").write_text(edited := json.dumps(layer))
    failed = run_park("replay", drive.bag, "--out", tmp_path, "--expect", tmp_path / "slots.json", ok=False)
    assert "in 2 ways" in failed.stderr
    assert f"extra: slot {removed['id']} " in failed.stdout
    assert (tmp_path / "slots.json").read_text() == edited


@pytest.mark.live
def test_written_bag_holds_messages_that_ros_reads(drive, tmp_path):
    from rclpy.serialization import deserialize_message

    run_park("replay", drive.bag, "--out", tmp_path, "--write-bag")
    with open_bag(tmp_path / "outputs") as bag:
        last = {
            t: deserialize_message(data, get_message_class(bag.types[t])) for t, _, data in bag.read_records(bag.types)
        }
    assert [serialise_slot(slot) for slot in convert_slots(last["/parking/slots"])] == read_slots(
        tmp_path / "slots.json"
    )
    assert last.keys() >= {"/tf", "/tf_static", "/parking/debug/view", "/parking/forecasts", "/parking/chosen_slot"}
    assert len(last["/parking/slot_markers"].markers) > len(last["/parking/slots"].slots)


@pytest.mark.slow
def test_simulated_laps_and_approaches_meet_their_figures():
    laps, approaches = map(
        json.loads, run_park("trial", "--slots", 20, "--laps", 3, "--approaches", 2, "--seed", 3).stdout.splitlines()
    )
    assert laps["slot_recall"] == laps["slot_precision"] == 1
    assert laps["entrance_error_cm"] <= 4
    assert laps["false_vacant"] == laps["id_switches"] == approaches["withdrawn"] == 0
    assert approaches["worst_entrance_cm"] <= 5
    assert approaches["worst_heading_deg"] <= 1
