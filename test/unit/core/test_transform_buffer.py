"""Lookups in the tf buffer, and its handling of faulty publishers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from park_core.errors import InputError
from park_core.pose import Pose
from park_core.transform_buffer import MissingTransformError, TransformBuffer

from support.builders import points, poses, to_ns

START_S = 1000


def compute_true_pose(seconds):
    """Return the pose on a circle of radius 8 m, driven at 2 m/s."""
    return Pose.planar(8 * np.sin(seconds / 4), 8 - 8 * np.cos(seconds / 4), seconds / 4)


def publish_poses(buffer, times_s, offset=None, parent="odom"):
    for seconds in times_s:
        pose = (offset or Pose.planar()) @ compute_true_pose(seconds)
        buffer.receive_transform(parent, "base", to_ns(START_S + seconds), pose)


def assert_true_poses(buffer, times_s, offset=None):
    for seconds in times_s:
        expected = (offset or Pose.planar()) @ compute_true_pose(seconds)
        actual = buffer.lookup_transform("odom", "base", to_ns(START_S + seconds))
        assert np.allclose(actual.position, expected.position, atol=0.02)
        assert np.allclose(actual.rotation, expected.rotation, atol=0.01)


@given(poses, poses, poses, points)
def test_lookup_composes_links_across_the_tree(odom, base, other, point):
    buffer = TransformBuffer()
    buffer.add_transform("map", "odom", 5, odom)
    buffer.add_transform("odom", "base", 5, base)
    buffer.add_transform("map", "other", 0, other, static=True)
    expected = other.inverse() @ odom @ base
    assert np.allclose(buffer.lookup_transform("other", "base", 5).apply(point), expected.apply(point))


@given(st.permutations(range(9)), st.floats(0, 0.8))
def test_interpolation_is_independent_of_arrival_order(order, seconds):
    buffer = TransformBuffer()
    for index in order:
        buffer.add_transform("map", "base", to_ns(index / 10), Pose.planar(5e6 + index, 0, index / 10))
    pose = buffer.lookup_transform("map", "base", to_ns(seconds))
    assert (pose.position[0] - 5e6, pose.yaw) == pytest.approx((10 * seconds, seconds), abs=1e-6)


def test_lookup_outside_the_history_fails():
    buffer = TransformBuffer()
    for seconds in range(30):
        buffer.add_transform("map", "base", to_ns(seconds), Pose.planar())
    for seconds in (2, 29.01):
        with pytest.raises(MissingTransformError, match=r"known from 19\.000 to 29\.000"):
            buffer.lookup_transform("map", "base", to_ns(seconds))


@pytest.mark.parametrize("duration_s", [1.5, 4, 30])
def test_looped_bag_restarts_the_history(duration_s):
    buffer, offset = TransformBuffer(), Pose.planar(5)
    publish_poses(buffer, np.arange(0, duration_s, 0.05))
    publish_poses(buffer, np.arange(0, 1, 0.05), offset)
    assert buffer.restarts == 1
    assert_true_poses(buffer, [0, 0.12, 0.9], offset)
    assert not buffer.list_faults("base")


@pytest.mark.parametrize("late_count", [1, 3, 12])
def test_late_transforms_are_inserted_into_the_history(late_count):
    buffer, times_s = TransformBuffer(), list(np.arange(0, 6, 0.05))
    late_times_s = times_s[40 : 40 + late_count]
    publish_poses(buffer, [*times_s[:40], *times_s[40 + late_count : 90], *late_times_s, *times_s[90:]])
    assert buffer.restarts == 0
    assert len(buffer.get_stamps("base")) == len(times_s)
    assert_true_poses(buffer, np.arange(0, 5.9, 0.13))


@given(
    st.sampled_from([5, 20, 50]),
    st.sampled_from([Pose.planar(1e7), Pose.planar(40), Pose.planar(y=1.5), Pose.planar(z=3), Pose.planar(yaw=2)]),
    st.integers(3, 12),
)
def test_outlier_pose_is_dropped(rate_hz, error, index):
    buffer, times_s = TransformBuffer(), np.arange(0, 4, 1 / rate_hz)
    index = index * rate_hz // 5
    publish_poses(buffer, times_s[:index])
    buffer.receive_transform("odom", "base", to_ns(START_S + times_s[index]), compute_true_pose(times_s[index]) @ error)
    publish_poses(buffer, times_s[index + 1 :])
    assert_true_poses(buffer, times_s[[index - 1, index, index + 1, -1]])
    assert "dropped 1 transforms" in buffer.list_faults("base")[0]


@pytest.mark.parametrize("error_s", [-500, -1.6, 3, 8, 1e6])
def test_outlier_stamp_does_not_disturb_later_lookups(error_s):
    buffer = TransformBuffer()
    publish_poses(buffer, np.arange(0, 3, 0.05))
    buffer.receive_transform("odom", "base", to_ns(START_S + 3.01 + error_s), compute_true_pose(3.01))
    publish_poses(buffer, np.arange(3, 4, 0.05))
    assert buffer.restarts == 0
    assert_true_poses(buffer, np.arange(0, 3.9, 0.03))


@pytest.mark.parametrize("jump", [Pose.planar(0.9), Pose.planar(500, yaw=1)])
def test_confirmed_jump_is_kept(jump):
    buffer = TransformBuffer()
    publish_poses(buffer, np.arange(0, 2, 0.05))
    publish_poses(buffer, np.arange(2, 3, 0.05), jump)
    assert_true_poses(buffer, [1.9])
    assert_true_poses(buffer, [2, 2.1, 2.9], jump)
    assert not buffer.list_faults("base")


@pytest.mark.parametrize(("parent", "fault"), [("odom", "two publishers"), ("map", "second parent, 'map'")])
@pytest.mark.parametrize(("first_hz", "second_hz"), [(20, 27), (10, 50), (50, 10)])
def test_second_publisher_is_ignored_and_reported(parent, fault, first_hz, second_hz):
    buffer = TransformBuffer()
    events = [(seconds, None, "odom") for seconds in np.arange(0, 4, 1 / first_hz)]
    events += [(seconds, Pose.planar(1.3, 0.5), parent) for seconds in np.arange(0.008, 4, 1 / second_hz)]
    for seconds, offset, event_parent in sorted(events, key=lambda event: event[0]):
        publish_poses(buffer, [seconds], offset, event_parent)
    assert_true_poses(buffer, np.arange(0.5, 3.8, 0.07))
    assert fault in buffer.list_faults("base")[0]


def test_new_parent_replaces_one_that_has_stopped():
    buffer = TransformBuffer()
    publish_poses(buffer, np.arange(0, 1, 0.05), parent="wheels")
    publish_poses(buffer, np.arange(1, 2, 0.05))
    assert_true_poses(buffer, [1, 1.9])


def test_moving_link_overrides_static_link_but_keeps_its_ground_height():
    buffer = TransformBuffer()
    publish_poses(buffer, [0, 0.1])
    buffer.receive_transform("base_footprint", "base", 0, Pose.planar(z=0.33), static=True)
    assert_true_poses(buffer, [0.05])
    assert "static transform from 'base_footprint'" in buffer.list_faults("base")[0]
    assert buffer.compute_base_height("base") == 0.33


@pytest.mark.parametrize(
    ("parent", "child", "z"), [("a/base_footprint", "a/base", 0.3), ("a/base", "a/base_footprint", -0.3)]
)
def test_base_height_comes_from_base_footprint(parent, child, z):
    buffer = TransformBuffer()
    assert buffer.compute_base_height("a/base") == 0
    buffer.add_transform(parent, child, 0, Pose.planar(z=z), static=True)
    assert buffer.compute_base_height("a/base") == 0.3


@pytest.mark.parametrize(
    ("parent", "child", "stamp_ns"), [("base", "base", 1), ("", "base", 1), ("base", "odom", 1), ("odom", "base", 0)]
)
def test_invalid_transform_is_refused_without_changing_the_tree(parent, child, stamp_ns):
    buffer = TransformBuffer()
    publish_poses(buffer, [0, 0.1])
    with pytest.raises(InputError):
        buffer.receive_transform(parent, child, stamp_ns, Pose.planar(), received_ns=to_ns(START_S + 0.2))
    assert_true_poses(buffer, [0.05])
    with pytest.raises(MissingTransformError, match=r"'map' to 'base' \(frames on tf: base, odom"):
        buffer.lookup_transform("map", "base")


def test_unstamped_link_uses_receive_times():
    buffer = TransformBuffer()
    for seconds in (0, 0.1, 0.2):
        buffer.receive_transform("odom", "base", 0, compute_true_pose(seconds), received_ns=to_ns(START_S + seconds))
    assert_true_poses(buffer, [0.15])


def test_stopped_link_is_reported():
    buffer = TransformBuffer()
    buffer.receive_transform("map", "odom", to_ns(START_S), Pose.planar())
    publish_poses(buffer, np.arange(0, 5.05, 0.1))
    assert "'map' to 'odom' is 5.0 s behind" in buffer.list_faults("base")[0]


def test_gap_during_motion_is_not_interpolated():
    buffer = TransformBuffer()
    publish_poses(buffer, [*np.arange(0, 1.05, 0.1), *np.arange(5, 6, 0.1)])
    with pytest.raises(MissingTransformError, match=r"gap of 4\.0 s"):
        buffer.lookup_transform("odom", "base", to_ns(START_S + 3))
    assert_true_poses(buffer, [0.5, 5.5])
    assert "stopped for 4.0 s" in buffer.list_faults("base", include_past=True)[0]


@pytest.mark.parametrize(("parent", "stamp_ns"), [("base", 1), ("odom", 0)])
def test_invalid_transforms_do_not_displace_an_odometry_topic(parent, stamp_ns):
    buffer = TransformBuffer()
    for seconds in (0, 0.1, 0.2):
        buffer.add_fallback("odom", "base", to_ns(START_S + seconds), compute_true_pose(seconds))
        with pytest.raises(InputError):
            buffer.receive_transform(parent, "base", stamp_ns, Pose.planar())
    assert_true_poses(buffer, [0.05, 0.15])
