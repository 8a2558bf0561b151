"""`park replay`, called in-process on a part of the simulated drive."""

import json
from itertools import pairwise

import pytest

from park_core.errors import InputError
from park_io.config import write_parameters
from park_ros.bag_reader import open_bag
from park_ros.conversions import convert_stamp, load_typestore
from park_tools.commands.drives.replay import replay

from support.bags import get_poses, is_image, messages, replay_bag, rewrite_bag
from support.builders import read_slots, to_ns

START_S, END_S = 4.0, 6.5  # while vacant slots are in view
REAR_DELAY_NS = to_ns(0.02)


@pytest.fixture(scope="module")
def bag(drive, tmp_path_factory):
    def shorten_and_delay_rear(topic, seconds, message):
        if "rear" in topic and is_image(topic):
            message.header.stamp = messages.build_time(convert_stamp(message.header.stamp) + REAR_DELAY_NS)
        if not is_image(topic) or START_S <= seconds < END_S:
            yield topic, seconds, message

    return rewrite_bag(drive, tmp_path_factory.mktemp("short") / "bag", shorten_and_delay_rear)


@pytest.fixture(scope="module")
def output_directory(bag, tmp_path_factory):
    directory = tmp_path_factory.mktemp("replayed")
    replay([bag], directory, trace=True, write_bag=True)
    return directory


def read_messages(path, select_topic):
    with open_bag(path) as opened:
        return [
            (time_ns, load_typestore().deserialize_cdr(data, opened.types[topic]))
            for topic, time_ns, data in opened.read_records(list(filter(select_topic, opened.types)))
        ]


def test_the_trace_has_a_line_per_view_with_the_newest_stamp_and_the_layer_at_that_time(bag, output_directory):
    lines = [json.loads(line) for line in (output_directory / "trace.jsonl").read_text().splitlines()]
    images = read_messages(bag, lambda topic: "rear" in topic and is_image(topic))
    assert [line["stamp_ns"] for line in lines] == [convert_stamp(image.header.stamp) for _, image in images]
    assert not lines[0]["slots"]
    final_ids = {slot["id"] for slot in read_slots(output_directory / "slots.json")}
    assert set() < {slot["id"] for slot in lines[-1]["slots"]} <= final_ids
    positions = [
        poses["base_link"].position[0]
        for _, message in read_messages(bag, "/tf".__eq__)
        if "base_link" in (poses := get_poses(message))
        and convert_stamp(message.transforms[0].header.stamp)
        in range(lines[0]["stamp_ns"] - REAR_DELAY_NS, lines[-1]["stamp_ns"])
    ]
    assert lines[-1]["pose"][0] - lines[0]["pose"][0] == pytest.approx(positions[-1] - positions[0], abs=0.2)


def test_detecting_ahead_changes_no_result(bag, output_directory, tmp_path, monkeypatch):
    monkeypatch.setattr("park_ros.replay.background_detector.MAX_QUEUED_MESSAGES", 0)
    replay([bag], tmp_path, trace=True)
    for name in ("trace.jsonl", "slots.json"):
        assert (tmp_path / name).read_text() == (output_directory / name).read_text()


def test_replay_chooses_every_tenth_of_a_second_and_writes_the_approach(output_directory):
    choices = read_messages(output_directory / "outputs", "/parking/chosen_slot".__eq__)
    assert max(after - before for (before, _), (after, _) in pairwise(choices)) == to_ns(0.1)
    approaches = [message for _, message in read_messages(output_directory / "outputs", "/parking/approach".__eq__)]
    assert {message.header.frame_id for message in approaches if message.available} == {"odom"}


def test_the_site_is_written_only_if_the_replay_meets_its_expectation(bag, drive, output_directory, tmp_path):
    site_path, config = tmp_path / "site.db", tmp_path / "config.yaml"
    write_parameters(config, {"site.file": str(site_path)})
    replay([bag], tmp_path / "first", config, write_site=True, expect=output_directory / "slots.json")
    stored_bytes = site_path.read_bytes()
    assert len(replay_bag(bag, {"site.file": str(site_path), "mapper.min_sightings": 99}).slots) > 0
    with pytest.raises(InputError, match=r"the map differs .*site\.db is unchanged"):
        replay([bag], tmp_path / "second", config, write_site=True, expect=drive.truth, tolerance_m=0.0)
    assert site_path.read_bytes() == stored_bytes


@pytest.mark.parametrize("name", ["slots.json", "report.html", "trace.jsonl"])
def test_a_users_file_stops_the_replay_before_it_starts(bag, tmp_path, monkeypatch, name):
    monkeypatch.delattr("park_ros.replay.Replay.run")
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=name):
        replay([bag], tmp_path, trace=True)
    assert (tmp_path / name).read_text() == "mine"


def test_a_bag_without_the_configured_obstacle_topic_is_refused(bag):
    with pytest.raises(InputError, match=r"mapper\.obstacle_topic is /grid, but the bag has no such"):
        replay_bag(bag, {"mapper.obstacle_topic": "grid"})


def test_a_users_expected_map_in_the_output_directory_is_compared_and_kept(bag, output_directory, tmp_path):
    expected_text = (output_directory / "slots.json").read_text() + "\n"
    (tmp_path / "slots.json").write_text(expected_text)
    replay([bag], tmp_path, expect=tmp_path / "slots.json")
    assert (tmp_path / "slots.json").read_text() == expected_text
    assert (tmp_path / "matching" / "report.html").exists()
