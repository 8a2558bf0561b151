"""Faults of transport and time, which both replay and the live nodes must handle."""

import shutil

import pytest

from park_core.errors import InputError
from park_core.pose import Pose

from support.bags import (
    assert_safe_map,
    assert_true_map,
    get_poses,
    is_image,
    messages,
    rewrite_bag,
    with_poses,
)

JUMP = Pose.planar(1.4, -1.1, 0.06)
MOUNTS = {
    "front": ((3.65, 0, 0.72), 25, 0),
    "left": ((2, 1.005, 1.05), 50, 90),
    "rear": ((-0.95, 0, 0.9), 35, 180),
    "right": ((2, -1.005, 1.05), 50, -90),
}


def build_jump_fault(fault):
    def change(topic, seconds, message):
        poses, jump = get_poses(message) if topic == "/tf" else {}, JUMP if seconds > 4.5 else Pose.planar()
        if "odom" in poses:
            if fault == "jump" or (fault == "late start" and seconds > 4.5):
                yield topic, seconds, with_poses(message, {"odom": jump})
        elif poses and fault == "jump without odom":
            yield topic, seconds, with_poses(message, {"base_link": jump @ poses["base_link"]}, parent="map")
        else:
            yield topic, seconds, message

    return change


class TransportCases:
    """A subclass supplies the fixture `run_bag`: a function from a bag and parameters to a drive record."""

    def test_stopped_lagging_and_slow_cameras_with_late_poses(self, drive, tmp_path, run_bag):
        def change(topic, seconds, message):
            stopped, skipped = "rear" in topic and seconds > 2, "front" in topic and round(5 * seconds) % 2
            if not (is_image(topic) and (stopped or skipped)):
                yield topic, seconds + (0.035 if topic == "/tf" else 0.9 if "left" in topic else 0), message

        assert_true_map(drive, run_bag(rewrite_bag(drive, tmp_path / "bag", change)).slots)

    @pytest.mark.parametrize(("source", "frame"), [("map", "map"), ("odom", "odom"), ("topic", "wheels")])
    def test_each_pose_source_gives_the_map(self, drive, tmp_path, run_bag, source, frame):
        def change(topic, seconds, message):
            if topic != "/tf":
                yield topic, seconds, message
            elif "base_link" in (poses := get_poses(message)) and source == "topic":
                pose = messages.create_message(
                    "geometry_msgs/msg/PoseWithCovariance", pose=messages.build_pose(poses["base_link"])
                )
                (header := message.transforms[0].header).frame_id = frame
                yield (
                    "/odometry",
                    seconds,
                    messages.create_message(
                        "nav_msgs/msg/Odometry", header=header, child_frame_id="base_link", pose=pose
                    ),
                )
            elif "base_link" in poses:
                yield topic, seconds, with_poses(message, poses, parent=frame)

        record = run_bag(rewrite_bag(drive, tmp_path / "bag", change))
        assert record.frame == "map"  # with odometry alone, the localiser estimates this frame
        assert_true_map(drive, record.slots)

    @pytest.mark.parametrize("fault", ["jump", "jump without odom", "late start"])
    def test_map_follows_a_localisation_jump(self, drive, tmp_path, run_bag, fault):
        record = run_bag(rewrite_bag(drive, tmp_path / "bag", build_jump_fault(fault)))
        assert record.frame == "map"
        assert_true_map(drive, record.slots, moved=JUMP)

    def test_looped_bag_with_a_jump_duplicates_no_slot(self, drive, tmp_path, run_bag):
        def change(*record):
            for topic, seconds, message in build_jump_fault("jump")(*record):
                yield from [(topic, seconds, message), (topic, seconds + 9.6, message)]

        assert_true_map(drive, run_bag(rewrite_bag(drive, tmp_path / "bag", change)).slots, moved=JUMP)

    def test_missing_tf_static_is_reported_and_configured_mounts_replace_it(self, drive, tmp_path, run_bag):
        bag = rewrite_bag(drive, tmp_path / "bag", lambda *record: [] if record[0] == "/tf_static" else [record])
        with pytest.raises(InputError, match="no transform links 'base_link' to 'camera_front_optical'"):
            run_bag(bag)
        parameters = {f"rig.{name}.position_m": position for name, (position, _, _) in MOUNTS.items()}
        parameters |= {f"rig.{name}.rpy_deg": (0, pitch, yaw) for name, (_, pitch, yaw) in MOUNTS.items()}
        assert_true_map(drive, run_bag(bag, parameters).slots)

    def test_truncated_bag_is_mapped_with_a_warning(self, drive, tmp_path, run_bag):
        bag = shutil.copytree(drive.bag, tmp_path / "bag")
        (bag / "metadata.yaml").unlink()
        with (bag / "drive.mcap").open("r+b") as file:
            file.truncate(int(0.7 * (bag / "drive.mcap").stat().st_size))
        record = run_bag(bag)
        assert any("drive.mcap is cut off or damaged after" in warning for warning in record.warnings)
        assert_safe_map(drive, record.slots, at_least=0.5)
