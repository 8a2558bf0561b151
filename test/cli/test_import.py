"""`park import`, and `park detect` on a rig's raw images."""

import json

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from park_core.errors import InputError
from park_core.settings import Vehicle
from park_io.config import load_settings, write_parameters
from park_io.images import encode_jpeg
from park_perception.camera import OPTICAL
from park_ros.bag_reader import open_bag
from park_ros.conversions import convert_stamp
from park_tools.simulator.sensors.rig import build_surround_rig

from support.builders import assert_same_slots, read_slots
from support.in_process import invoke_park

IMAGE = np.random.default_rng(0).integers(0, 255, (40, 60, 3), np.uint8)


def read_messages(path):
    with open_bag(path) as bag:
        records = bag.read_records(set(bag.types))
        return [(topic, time_ns, bag.deserialise_message(topic, data)) for topic, time_ns, data in records]


@pytest.fixture
def arguments(tmp_path):
    (tmp_path / "frames").mkdir()
    for name in ("9.9.jpg", "10.1.jpg", "preview.jpg"):
        (tmp_path / "frames" / name).write_bytes(encode_jpeg(IMAGE))
    (tmp_path / "frames" / "10.0.jpg").write_bytes(encode_jpeg(IMAGE)[:900])
    cv2.imwrite(str(tmp_path / "frames" / "10.2.png"), IMAGE[:20])
    (tmp_path / "poses.txt").write_text("9.9 500000.001 5000000.002 0.5\n10.25 500000.1 5000000.1 0.6\n")
    paths = [tmp_path / "frames", "--poses", tmp_path / "poses.txt", "--out", tmp_path / "out"]
    return ["import", *paths, "--metres-per-pixel", 0.04, "--origin", 30, -5]


@pytest.mark.parametrize(("options", "parent_frame"), [([], "odom"), (["--poses-in-map"], "map")])
def test_frames_and_poses_are_written_in_order_without_the_bad_images(tmp_path, arguments, options, parent_frame):
    warnings = invoke_park(*arguments, *options).stderr.splitlines()
    assert all(name in line for name, line in zip(["preview.jpg", "10.0.jpg", "10.2.png"], warnings, strict=True))
    view = load_settings(tmp_path / "out" / "config.yaml").view
    assert (view.metres_per_pixel, view.origin_px) == (0.04, (30, -5))
    messages = read_messages(tmp_path / "out" / "bag")
    expected = [("/tf", 9_900), (view.topic, 9_900), (view.topic, 10_100), ("/tf", 10_250)]
    assert [(topic, time_ns / 10**6) for topic, time_ns, _ in messages] == expected
    (transform,) = messages[0][2].transforms
    assert (transform.header.frame_id, transform.child_frame_id) == (parent_frame, "base_link")
    assert (transform.transform.translation.y, transform.transform.rotation.z) == (5000000.002, pytest.approx(0.247404))
    assert convert_stamp(messages[2][2].header.stamp) == 10_100_000_000
    assert bytes(messages[2][2].data) == encode_jpeg(IMAGE)


def test_existing_bag_and_configuration_are_kept(tmp_path, arguments):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "config.yaml").write_text("mine")
    with pytest.raises(InputError, match=r"config\.yaml exists"):
        invoke_park(*arguments)
    assert [path.read_text() for path in (tmp_path / "out").iterdir()] == ["mine"]
    (tmp_path / "out" / "config.yaml").unlink()
    invoke_park(*arguments)
    with pytest.raises(InputError, match="never overwritten"):
        invoke_park(*arguments)


@pytest.fixture(scope="module")
def recording(drive, tmp_path_factory):
    """The simulated drive as a directory and a calibration file per camera, TUM poses, and the cameras' mounts."""
    directory = tmp_path_factory.mktemp("recording")
    pose_rows = []
    for topic, time_ns, message in read_messages(drive.bag):
        if topic.endswith("compressed"):
            (directory / topic.split("/")[2]).mkdir(exist_ok=True)
            (directory / topic.split("/")[2] / f"{time_ns}.jpg").write_bytes(bytes(message.data))
        elif topic == "/tf" and message.transforms[0].child_frame_id == "base_link":
            position, rotation = message.transforms[0].transform.translation, message.transforms[0].transform.rotation
            pose_rows.append(f"{time_ns} {position.x} {position.y} 0 0 0 {rotation.z} {rotation.w}\n")
    (directory / "poses.tum").write_text("".join(pose_rows))
    mounts = {}
    for camera in build_surround_rig(Vehicle(), 480):
        lens = camera.lens
        calibration = {
            "image_width": lens.size[0],
            "image_height": lens.size[1],
            "camera_matrix": {"data": [lens.focal[0], 0, lens.centre[0], 0, lens.focal[1], lens.centre[1], 0, 0, 1]},
            "distortion_model": lens.model,
            "distortion_coefficients": {"data": list(lens.distortion)},
        }
        (directory / f"{camera.name}.yaml").write_text(json.dumps(calibration))
        rotation = Rotation.from_matrix(camera.pose.rotation @ OPTICAL.rotation.T)
        mounts[f"rig.{camera.name}.position_m"] = camera.pose.position.tolist()
        mounts[f"rig.{camera.name}.rpy_deg"] = rotation.as_euler("xyz", degrees=True).tolist()
    write_parameters(directory / "mounts.params", mounts)
    return directory


def test_raw_cameras_are_imported_mapped_and_detected(drive, recording, tmp_path):
    arguments = ["import", recording, "--poses", recording / "poses.tum", "--poses-in-map", "--out", tmp_path]
    with pytest.raises(InputError, match="camera 'front': there is no tf to take its mount from"):
        invoke_park(*arguments)
    invoke_park(*arguments, "--config", recording / "mounts.params")
    invoke_park("replay", tmp_path / "bag", "--config", tmp_path / "config.yaml", "--out", tmp_path)
    assert_same_slots(read_slots(tmp_path / "slots.json"), read_slots(drive.truth), tolerance_m=0.15)

    paths = [sorted((recording / name).iterdir())[20] for name in ("rear", "left", "front", "right")]
    (record,) = invoke_park("detect", *paths, "--config", tmp_path / "config.yaml", "--json").records
    assert record["images"]["left"] == str(paths[1])
    _, x, y, *_, qz, qw = map(float, (recording / "poses.tum").read_text().splitlines()[20].split())
    true_corners = np.array([slot["entrance"] for slot in read_slots(drive.truth)]) @ [1, 1j]
    assert len(record["slots"]) >= 4
    for slot in record["slots"]:
        entrance = np.array(slot["corners"][:2]) @ [1, 1j] * complex(qw, qz) ** 2 + complex(x, y)
        assert np.abs(true_corners - entrance).max(axis=1).min() < 0.2
    with pytest.raises(InputError, match="expected the same count"):
        invoke_park("detect", *paths, paths[0], "--config", tmp_path / "config.yaml")
