"""Every bag storage gives the same messages, whether intact or truncated."""

import os
import shutil
import tempfile

import mcap.writer
import pytest
import zstandard
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from park_ros.bag_reader import open_bag
from park_ros.bag_writer import write_bag
from park_ros.conversions import load_typestore
from park_ros.topics import TF_MESSAGE

from support.bags import assert_true_map, replay_bag

Mode, Plugin = rosbag2.CompressionMode, rosbag2.StoragePlugin


@pytest.fixture(scope="module")
def records(drive):
    with open_bag(drive.bag) as bag:
        return [(topic, bag.types[topic], time_ns, data) for topic, time_ns, data in bag.read_records(bag.types)]


def write_records(writer, records, store=None, convert=lambda data, message_type: data):
    with writer:
        message_types = {topic: message_type for topic, message_type, _, _ in records}
        connections = {
            topic: writer.add_connection(topic, message_type, typestore=store or load_typestore())
            for topic, message_type in message_types.items()
        }
        for topic, message_type, time_ns, data in records:
            writer.write(connections[topic], time_ns, convert(data, message_type))


def write_ros2(path, records, plugin, mode=None):
    writer = rosbag2.Writer(path, version=9, storage_plugin=plugin)
    if mode:
        writer.set_compression(mode, rosbag2.CompressionFormat.ZSTD)
    write_records(writer, records)


def write_ros1(path, records, compression=None):
    store, writer = get_typestore(Stores.ROS1_NOETIC), rosbag1.Writer(path)
    store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", TF_MESSAGE))
    if compression:
        writer.set_compression(compression)
    write_records(writer, records, store, load_typestore().cdr_to_ros1)


def read_bag(path):
    with open_bag(path) as bag:
        records = [(topic, time_ns, bag.as_cdr(topic, data)) for topic, time_ns, data in bag.read_records(bag.types)]
        return records, bag.losses


def sort_records(records):
    return sorted((topic, time_ns, data) for topic, _, time_ns, data in records)


@pytest.mark.parametrize(
    ("plugin", "mode"),
    [
        (Plugin.SQLITE3, None),
        (Plugin.SQLITE3, Mode.FILE),
        (Plugin.SQLITE3, Mode.MESSAGE),
        (Plugin.MCAP, Mode.STORAGE),
        (Plugin.MCAP, Mode.FILE),
    ],
)
def test_ros2_storages_give_the_same_records(records, tmp_path, plugin, mode):
    write_ros2(tmp_path / "bag", records, plugin, mode)
    actual, losses = read_bag(tmp_path / "bag")
    assert (sorted(actual), losses) == (sort_records(records), [])


def test_split_ros1_bag_is_mapped(drive, records, tmp_path):
    for index, start in enumerate(range(0, len(records), 40)):
        write_ros1(tmp_path / f"drive_{index}.bag", records[start : start + 40], rosbag1.Writer.CompressionFormat.LZ4)
    assert index >= 10, "numeric and lexicographic order must differ"
    record = replay_bag(tmp_path)
    assert not record.warnings
    assert_true_map(drive, record.slots)


def test_split_bag_skips_a_damaged_file_and_reports_a_missing_one(records, tmp_path):
    (tmp_path / "bag").mkdir()
    for index in range(3):
        write_ros2(tmp_path / "part", records[100 * index :][:100], Plugin.MCAP)
        (tmp_path / "part" / "part.mcap").rename(tmp_path / "bag" / f"bag_{index}.mcap")
        shutil.rmtree(tmp_path / "part")
    (tmp_path / "bag" / "bag_1.mcap").write_bytes(b"\0" * 999)
    (tmp_path / "bag" / "metadata.yaml").write_text("relative_file_paths: \n- bag_0.mcap\n- bag_3.mcap")
    actual, (damaged, missing) = read_bag(tmp_path / "bag")
    assert sorted(actual) == sort_records(records[:100] + records[200:300])
    assert (damaged.split(" at ")[0], missing) == ("bag_1.mcap is cut off or damaged", "bag_3.mcap is missing")


@pytest.mark.parametrize("name", ["bag/bag.mcap", "bag/bag.db3", "drive.bag.active", "bag/bag.mcap.zstd"])
def test_truncated_file_is_read_up_to_the_truncation(records, tmp_path, name):
    path = tmp_path / name
    if name.endswith(".active"):
        write_ros1(path, records)
    else:
        write_ros2(path.parent, records, Plugin.SQLITE3 if name.endswith("db3") else Plugin.MCAP)
    data = zstandard.compress(path.with_suffix("").read_bytes()) if name.endswith("zstd") else path.read_bytes()
    path.write_bytes(data[: len(data) * 3 // 4])
    actual, (loss,) = read_bag(path)
    assert "cut off" in loss
    assert len(records) / 3 < len(actual) < len(records)
    assert [item[:2] for item in actual] == [(topic, time_ns) for topic, _, time_ns, _ in records[: len(actual)]]


@pytest.mark.parametrize("profile", ["ros1", "ros2"])
@pytest.mark.parametrize(
    "options", [{}, {"index_types": mcap.writer.IndexType.CHUNK}, {"use_chunking": False}, {"use_statistics": False}]
)
def test_mcap_profiles_and_optional_indexes(records, tmp_path, profile, options):
    is_ros1 = profile == "ros1"
    with (tmp_path / "drive.mcap").open("wb") as file:
        writer = mcap.writer.Writer(file, chunk_size=50_000, **options)
        writer.start(profile=profile)
        channel_ids = {}
        for topic, message_type, time_ns, data in records[:60]:
            if topic not in channel_ids:
                schema_name = message_type.replace("/msg/", "/") if is_ros1 else message_type
                schema_id = writer.register_schema(schema_name, f"{profile}msg", b"")
                channel_ids[topic] = writer.register_channel(topic, "ros1" if is_ros1 else "cdr", schema_id)
            payload = bytes(load_typestore().cdr_to_ros1(data, message_type)) if is_ros1 else data
            writer.add_message(channel_ids[topic], time_ns, payload, time_ns)
        writer.finish()
    actual, losses = read_bag(tmp_path / "drive.mcap")
    assert (sorted(actual), losses) == (sort_records(records[:60]), [])


def test_concurrent_files_are_merged_by_time_without_duplicates(records, tmp_path):
    records = records[:100]
    parts = {
        "cameras": ([record for record in records if record[0] != "/tf"], Plugin.MCAP),
        "vehicle": ([record for record in records if record[0].startswith("/tf")], Plugin.SQLITE3),
    }
    for name, (part, plugin) in parts.items():
        write_ros2(tmp_path / name, part, plugin)
        shutil.move(next((tmp_path / name).glob(f"{name}.*")), tmp_path)
    actual, _ = read_bag(tmp_path)
    assert sorted(actual) == sort_records(records)
    assert [time_ns for _, time_ns, _ in actual] == [time_ns for _, _, time_ns, _ in records]


@pytest.mark.parametrize("plugin", [Plugin.SQLITE3, Plugin.MCAP])
def test_decompressed_copy_has_no_name_that_a_kill_could_leave(records, tmp_path, monkeypatch, plugin):
    write_ros2(tmp_path / "bag", records[:30], plugin, Mode.FILE)
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    with open_bag(tmp_path / "bag") as bag:
        assert len(list(bag.read_records(bag.types))) == 30
        assert not list((tmp_path / "temporary").iterdir())


@pytest.mark.parametrize("name", [os.fsdecode(b"Stra\xdfe"), "drive #2?", "50%25"])
@pytest.mark.parametrize("plugin", [Plugin.SQLITE3, Plugin.MCAP])
def test_bag_name_may_be_any_file_name(records, tmp_path, name, plugin):
    write_ros2(tmp_path / "bag", records[:30], plugin)
    actual, losses = read_bag((tmp_path / "bag").rename(tmp_path / name))
    assert (sorted(actual), losses) == (sort_records(records[:30]), [])


def test_recorded_durability_is_exposed(tmp_path):
    with write_bag(tmp_path / "bag") as writer:
        for topic in ("/latched", "/volatile", "/tf_static"):
            writer.write_message(topic, 1, writer.messages.build_header("", 0), latched=topic == "/latched")
    with rosbag1.Writer(tmp_path / "old.bag") as writer:
        for topic, latching in (("latched", 1), ("volatile", 0)):
            store = get_typestore(Stores.ROS1_NOETIC)
            writer.write(writer.add_connection(topic, "std_msgs/msg/Bool", typestore=store, latching=latching), 1, b"1")
    with open_bag(tmp_path / "bag") as ros2_bag, open_bag(tmp_path / "old.bag") as ros1_bag:
        assert ros2_bag.latched_topics == {"/latched", "/tf_static"}
        assert ros1_bag.latched_topics == {"/latched"}


def test_failed_write_leaves_no_bag(tmp_path):
    with pytest.raises(OSError, match="disk full"), write_bag(tmp_path / "bag"):
        raise OSError("disk full")
    assert not list(tmp_path.iterdir())
