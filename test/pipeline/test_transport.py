"""Faults of transport and time, in replay."""

import numpy as np
import pytest

from park_core.pose import Pose
from park_io.site_map import serialise_slot
from park_predict.manoeuvre import Keepout
from park_ros.conversions import convert_stamp

from support.bags import (
    get_poses,
    is_image,
    messages,
    replay_bag,
    replay_clean_slots,
    rewrite_bag,
    with_poses,
)
from support.builders import assert_same_slots, to_ns
from support.transport_cases import TransportCases


class TestReplay(TransportCases):
    @pytest.fixture
    def run_bag(self):
        return replay_bag


def test_obstacle_grid_in_the_bag_vetoes_vacant(drive, tmp_path):
    def change(topic, seconds, message):
        yield topic, seconds, message
        if topic.endswith("front/camera_info"):
            wall = Keepout(np.array([0.0, 5.0]), np.ones((2, 140), bool))  # through most of the left row
            yield (
                "/grid",
                seconds,
                messages.build_keepout(wall, messages.build_header("odom", message.header.stamp.sec * to_ns(1))),
            )

    slots = replay_bag(rewrite_bag(drive, tmp_path / "bag", change), {"mapper.obstacle_topic": "grid"}).slots
    vacant = [slot["corners"][0] for slot in replay_clean_slots(drive) if slot["state"] == "vacant"]
    clear = [(x, y) for x, y in vacant if x > 13.7 or y < 0]
    assert 0 < sum(slot.last_state.value == "vacant" for slot in slots) == len(clear) < len(vacant)


def test_faulty_messages_do_not_change_the_map(drive, tmp_path):
    outliers = {2: Pose.planar(3.4e38), 4: Pose.planar(60), 6: Pose.planar(yaw=1.5)}

    def change(topic, seconds, message):
        if is_image(topic):
            message.header.stamp.sec = message.header.stamp.nanosec = 0
        yield topic, seconds, message
        pose = get_poses(message).get("base_link") if topic == "/tf" else None
        if pose is None:
            return
        stamp_ns = convert_stamp(message.transforms[0].header.stamp)
        yield topic, seconds, messages.build_transforms("base_link", {"base_link": Pose.planar()}, stamp_ns)
        yield topic, seconds, messages.build_transforms("odom", {"base_link": Pose.planar()}, 0)
        if seconds in outliers:
            yield (
                topic,
                seconds,
                messages.build_transforms("odom", {"base_link": pose @ outliers[seconds]}, stamp_ns + 1),
            )
            yield topic, seconds + 1.6, message

    record = replay_bag(rewrite_bag(drive, tmp_path / "bag", change))
    assert_same_slots([serialise_slot(slot) for slot in record.slots], replay_clean_slots(drive), 0.01)
    assert any("dropped 2 transforms" in warning for warning in record.warnings)


@pytest.mark.parametrize(("scale", "problem"), [(0.75, "sightings disagree"), (None, "no slot was mapped")])
def test_wrong_mounts_give_a_warning_that_points_to_inspect(drive, tmp_path, scale, problem):
    def change(topic, seconds, message):
        if topic == "/tf_static":
            heights = np.array([1, 1, scale or 0.1])
            mounts = {name: Pose(pose.rotation, pose.position * heights) for name, pose in get_poses(message).items()}
            message = with_poses(message, mounts)
        if scale or seconds < 2:
            yield topic, seconds, message

    warnings = replay_bag(rewrite_bag(drive, tmp_path / "bag", change)).warnings
    assert any(problem in warning and "park inspect" in warning for warning in warnings)
