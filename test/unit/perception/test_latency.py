import math

import numpy as np
import pytest

from park_core.planar import PlanarPose
from park_perception.localisation.tracking.front_end import EXTERNAL_CONFIRMATION_S as CONFIRMATION_S
from park_perception.localisation.tracking.latency import LatencyEstimator
from park_perception.localisation.tracking.odometry import OdometryHistory
from park_perception.localisation.tracking.visual_motion import ViewCorners

CORNERS = (np.arange(-10, 60, 2.5)[:, None] + np.array([-3j, 3j])).ravel()


def test_a_gap_in_odometry_at_constant_speed_does_not_change_the_latency():
    estimator, odometry = LatencyEstimator(), OdometryHistory()
    for leg in range(6):  # after each leg, the vehicle turns around during a gap of 10 s
        direction = -1 if leg % 2 else 1
        for step in range(100):
            time_s = 30 * leg + 0.2 * step
            pose = PlanarPose(complex(20 + direction * (0.4 * step - 20)), math.pi * (leg % 2))
            odometry.add_sample(time_s, pose)
            points = (CORNERS - pose.position) * direction
            indices = np.flatnonzero(np.abs(points.real) < 6)
            landmark_ids = (indices + leg * len(CORNERS)).tolist()
            estimator.add_view(ViewCorners(time_s, landmark_ids, points[indices], np.full(len(indices), 0.05**2)))
            estimator.update_estimate(odometry)
            assert estimator.latency_s == 0


def estimate_latencies(get_true_distance, get_odometry_distance, duration_s=20, confirmation_s=0.0, get_indices=None):
    """Drive straight with views at 5 Hz. Both functions take a stamp. Return the estimator and each view's estimate."""
    estimator, odometry, latencies_s = LatencyEstimator(), OdometryHistory(), []
    for step in range(5 * duration_s):
        time_s = step / 5
        odometry.add_sample(time_s, PlanarPose(get_odometry_distance(time_s)))
        points = CORNERS - get_true_distance(time_s)
        indices = get_indices(time_s) if get_indices else np.flatnonzero(np.abs(points.real) < 6)
        estimator.add_view(ViewCorners(time_s, indices.tolist(), points[indices], np.full(len(indices), 0.05**2)))
        if step % 3 == 0:
            estimator.update_estimate(odometry, confirmation_s)
        latencies_s.append(estimator.latency_s)
    return estimator, latencies_s


def compute_start_distance(time_s):
    """Stand for 4 s, and accelerate to 0.6 m/s within 1 s."""
    moving_s = max(time_s - 4, 0)
    return 0.3 * moving_s**2 if moving_s < 1 else 0.6 * moving_s - 0.3


@pytest.mark.parametrize("latency_s", [-1.0, 0.5, 1.0, 1.9])
def test_start_from_a_standstill_gives_the_latency_despite_jitter(latency_s):
    random = np.random.default_rng(0)
    estimator, _ = estimate_latencies(
        lambda time_s: compute_start_distance(time_s - latency_s + random.normal(0, 0.05)),
        lambda time_s: 1.05 * compute_start_distance(time_s + random.normal(0, 0.05)),
        duration_s=10,
    )
    assert estimator.latency_s == pytest.approx(latency_s, abs=0.2)


def test_start_is_measured_across_views_of_other_corners():
    estimator, _ = estimate_latencies(
        lambda time_s: compute_start_distance(time_s - 1),
        compute_start_distance,
        duration_s=10,
        get_indices=lambda time_s: np.array([6, 7] if 4.7 < time_s < 5.7 else [8, 9, 10, 11]),
    )
    assert estimator.latency_s == pytest.approx(1.0, abs=0.2)


ODOMETRY_FAULTS = {
    "stall": lambda time_s: time_s - np.clip(time_s - 8, 0, 1),
    "wheel_slip": lambda time_s: time_s + np.clip(time_s - 8, 0, 1) * 0.8,
    "step": lambda time_s: time_s + 3 * (time_s > 8),
}


@pytest.mark.parametrize("fault", ODOMETRY_FAULTS)
def test_odometry_fault_at_constant_speed_leaves_no_latency(fault):
    estimator, _ = estimate_latencies(lambda time_s: time_s, ODOMETRY_FAULTS[fault])
    assert (estimator.latency_s, estimator.is_converged) == (0, False)


@pytest.mark.parametrize("fault", ODOMETRY_FAULTS)
def test_fault_of_an_external_pose_never_changes_the_latency(fault):
    _, latencies_s = estimate_latencies(lambda time_s: time_s, ODOMETRY_FAULTS[fault], confirmation_s=CONFIRMATION_S)
    assert not any(latencies_s)
