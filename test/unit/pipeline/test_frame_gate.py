"""The speed limit and the frame rate cap."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from park_core.arrays import NS_PER_S
from park_core.pose import Pose
from park_core.settings import Settings
from park_core.transform_buffer import TransformBuffer
from park_pipeline.frame_gate import FrameGate

PERIOD_NS = NS_PER_S // 10


def accept_frames(positions_m, parameters=None, pose_lag_ns=0):
    transforms = TransformBuffer()
    gate = FrameGate(Settings().updated(parameters or {}), transforms)
    accepted = []
    for index, x in enumerate(positions_m, start=100):
        transforms.add_transform("odom", "base_link", index * PERIOD_NS, Pose.planar(x))
        accepted.append(gate.accept_frame(index * PERIOD_NS + pose_lag_ns))
    return accepted


def test_frames_stop_above_the_speed_limit_and_resume_below_it():
    accepted = accept_frames(np.cumsum([0.3] * 10 + [3.0] * 20 + [0.3] * 10))
    assert all(accepted[:10] + accepted[33:])
    assert not any(accepted[14:30])


def test_speed_limit_of_zero_accepts_every_frame():
    assert all(accept_frames(3.0 * np.arange(20), {"cameras.max_speed_m_per_s": 0}))


@pytest.mark.parametrize("pose_lag_ns", [0, NS_PER_S])
def test_pose_jump_is_not_speed(pose_lag_ns):
    assert all(accept_frames([0.0] * 10 + [5.0] * 10, pose_lag_ns=pose_lag_ns))


@given(camera_hz=st.floats(2, 60), limit_hz=st.floats(2, 60), seed=st.integers(0, 9))
def test_accepted_rate_is_the_lower_of_the_camera_rate_and_the_limit(camera_hz, limit_hz, seed):
    gate = FrameGate(Settings().updated({"cameras.max_rate_hz": limit_hz}), TransformBuffer())
    times_s = (np.arange(100) + np.random.default_rng(seed).uniform(0, 0.1, 100)) / camera_hz
    accepted_count = sum(gate.accept_frame(round(time_s * NS_PER_S)) for time_s in times_s)
    expected_count = min(100, limit_hz * 100 / camera_hz)
    assert 0.8 * expected_count - 1 <= accepted_count <= expected_count + 2


def test_rate_cap_restarts_when_time_steps_back():
    gate = FrameGate(Settings().updated({"cameras.max_rate_hz": 1}), TransformBuffer())
    assert [gate.accept_frame(index * PERIOD_NS) for index in (100, 101, 10)] == [True, False, True]
