"""The localiser's parts, each on synthetic inputs."""

import math

import numpy as np
import pytest

from park_core.planar import PlanarPose, fit_rigid_transforms, to_points, wrap_angle
from park_perception.localisation.loop_closure import pose_graph
from park_perception.localisation.loop_closure.matching import PosePrior, SlotMatcher
from park_perception.localisation.loop_closure.pose_graph import MAP_FRAME, Constraint, PoseGraph
from park_perception.localisation.loop_closure.slot_table import SlotTable
from park_perception.localisation.tracking.odometry import CAPACITY, OdometryHistory
from park_perception.localisation.tracking.smoother import FixedLagSmoother, State
from park_tools.simulator.driving.garage import AISLE_PITCH_M, build_garage


def run_to_completion(task):
    """Return a generator's result, and how many steps it took."""
    step_count = 1
    while True:
        try:
            next(task)
        except StopIteration as finished:
            return finished.value, step_count
        step_count += 1


def draw_pose(random, scale_m=10.0):
    return PlanarPose(complex(*random.normal(0, scale_m, 2)), random.uniform(-3, 3))


@pytest.mark.parametrize("seed", range(5))
def test_planar_poses_agree_with_3d_poses_and_are_recovered_by_the_fit(seed):
    random = np.random.default_rng(seed)
    first, second = draw_pose(random, 5e6), draw_pose(random)
    expected = PlanarPose.from_pose(first.to_pose() @ second.to_pose())
    assert (first @ second).position == pytest.approx(expected.position, abs=1e-6)
    assert wrap_angle((first @ second).yaw - expected.yaw) == pytest.approx(0, abs=1e-9)
    assert first.compute_motion(first @ second) == pytest.approx(second, abs=1e-6)
    points = to_points(random.normal(0, 5, (6, 3)))
    rotation, translation = fit_rigid_transforms(points, first.apply(points), random.uniform(0.1, 1, 6))
    assert (rotation, translation) == pytest.approx((first.rotation, first.position), abs=1e-6)


@pytest.mark.parametrize("step", [PlanarPose(3 + 1j), PlanarPose(yaw=0.3)])
def test_odometry_history_removes_a_discontinuity(step):
    history, pose = OdometryHistory(), PlanarPose()
    for index in range(20):
        pose = pose @ PlanarPose(0.1) @ (step if index == 10 else PlanarPose())
        history.add_sample(index / 10, pose)
    start, end = history.interpolate_poses([0.0, 1.9])
    assert start.compute_motion(end) == pytest.approx((1.9, 0.0))
    assert history.last_step_s == 1.0


def test_odometry_history_keeps_stale_samples_and_wrapped_yaws_in_bounded_memory():
    history = OdometryHistory()
    for index in range(3 * CAPACITY):
        angle = 0.02 * (index - (index % 7 == 3))
        history.add_sample(index / 10, PlanarPose(10j - 10j * PlanarPose(yaw=angle).rotation, wrap_angle(angle)))
    assert history.last_step_s == -math.inf
    assert CAPACITY / 2 <= (history.end_s - history.start_s) * 10 + 1.001 <= CAPACITY + 1
    assert history.interpolate_poses([history.end_s])[0].yaw == pytest.approx(angle)


def test_smoother_corrects_an_earlier_keyframe_from_later_views():
    smoother = FixedLagSmoother({})
    landmarks = np.array([4 + 3j, 6.4 + 3j, 4 - 3j, 6.4 - 3j])
    for index, landmark in enumerate(landmarks):
        smoother.reset_landmark(index, landmark)
    smoother.update_landmarks(np.arange(4), landmarks, np.full(4, 1e-4))
    for number in range(2):  # odometry reports 1.1 m for each metre, and no view comes at the first keyframe
        smoother.predict_motion(PlanarPose(1.1), PlanarPose(0.11), 10.0, is_synchronised=True)
        smoother.add_keyframe(number)
    smoother.update_landmarks(np.arange(4), landmarks - 2, np.full(4, 1e-4))
    assert smoother.pose.position == pytest.approx(2, abs=0.01)
    assert smoother.get_keyframe_pose(0).position == pytest.approx(1, abs=0.02)
    assert smoother.mean[State.DISTANCE_SCALE] < 0.98
    assert np.linalg.eigvalsh(smoother.covariance).min() > -1e-9


def build_circle_graph(count, yaw_error_rad):
    """Return the graph of one lap of a circle with a biased heading, and the true poses."""
    graph, truth = PoseGraph(), [PlanarPose(4e5 + 5e6j)]
    graph.add_keyframe(0, truth[0])
    graph.set_constraint(Constraint(MAP_FRAME, 0, truth[0], 0.01, 0.001))
    measured = PlanarPose(1.5, math.tau / count + yaw_error_rad)
    for number in range(1, count + 1):
        truth.append(truth[-1] @ PlanarPose(1.5, math.tau / count))
        graph.add_keyframe(number, graph.poses[-1] @ measured)
        graph.set_constraint(Constraint(number - 1, number, measured, 0.03, 0.003))
    return graph, truth


def test_pose_graph_spreads_a_closure_over_the_loop_at_utm_values():
    graph, truth = build_circle_graph(80, 0.003)
    assert abs(graph.poses[-1].position - truth[-1].position) > 3
    graph.set_constraint(Constraint(0, 80, PlanarPose(), 0.01, 0.001))
    transforms, _ = run_to_completion(graph.optimise_poses())
    optima = [transform @ pose for transform, pose in zip(transforms, graph.poses, strict=True)]
    assert max(abs(pose.position - true.position) for pose, true in zip(optima, truth, strict=True)) < 0.05


def test_pose_graph_fixes_its_oldest_keyframes_at_the_size_limit(monkeypatch):
    monkeypatch.setattr(pose_graph, "MAX_KEYFRAMES", 40)
    graph, _ = build_circle_graph(50, 0.0)
    graph.limit_size()
    assert (graph.first_number, graph.last_number) == (20, 50)
    transforms, _ = run_to_completion(graph.optimise_poses())
    for transform, pose in zip(transforms, graph.poses, strict=True):
        assert (transform @ pose).position == pytest.approx(pose.position, abs=1e-4)


def build_table(garage, has_states=True):
    count = len(garage.corners)
    signs = np.where(garage.is_vacant, 1, -1) * has_states
    zeros = np.zeros(count)
    return SlotTable(to_points(garage.corners[:, :2]), zeros, signs, zeros, np.full(count, MAP_FRAME), zeros)


def match_stretch(reference, start_m, end_m, transform, prior=None):
    """Match the slots along a stretch of the first aisle, given in a frame that `transform` takes to the map."""
    midpoints = reference.midpoints
    query = reference.select_rows((abs(midpoints.imag) < 4) & (midpoints.real > start_m) & (midpoints.real < end_m))
    noise = to_points(np.random.default_rng(0).normal(0, 0.04, (len(query), 2, 2)))
    query.entrances = transform.inverse().apply(query.entrances + noise)
    position = complex(transform.inverse().apply(end_m - 5 + 0j))
    return run_to_completion(SlotMatcher(query, reference, position, prior).search_match(has_height_offset=False))


@pytest.mark.parametrize(
    ("pillars", "has_states", "is_unique"),
    [("irregular", False, True), ("periodic", False, False), ("none", False, False), ("none", True, True)],
)
def test_global_match_needs_distinctive_gaps_or_states(pillars, has_states, is_unique):
    reference = build_table(build_garage(np.random.default_rng(1), 3, 60, pillars), has_states)
    transform = PlanarPose(30 - 70j, 2.0)
    match, _ = match_stretch(reference, 10, 42, transform)
    assert (match is not None) == is_unique
    if match:
        assert abs((match.transform @ transform.inverse()).apply(37 + 0j) - 37) < 0.1


@pytest.mark.parametrize(("sigma_m", "is_unique"), [(0.3, True), (3.0, False)])
def test_match_in_a_regular_row_needs_a_prior_narrower_than_a_slot(sigma_m, is_unique):
    reference = build_table(build_garage(np.random.default_rng(1), 2, 60, "none"), has_states=False)
    match, _ = match_stretch(reference, 20, 35, PlanarPose(0.3), PosePrior(PlanarPose(), sigma_m, 0.03))
    assert (match is not None) == is_unique


def test_unmapped_aisle_is_not_matched_to_an_identical_mapped_one():
    site = build_table(build_garage(np.random.default_rng(1), 2, 30, "periodic"))
    is_in_aisles = (site.midpoints.real > 0) & (site.midpoints.real < 30)
    mapped, unmapped = (site.select_rows(is_in_aisles & (abs(site.midpoints.imag - y) < 4)) for y in (0, AISLE_PITCH_M))
    unmapped.state_times_s += 86_400
    matcher = SlotMatcher(unmapped, mapped, complex(25, AISLE_PITCH_M), None)
    assert run_to_completion(matcher.search_match(has_height_offset=False))[0] is None


def test_search_of_a_large_site_takes_many_bounded_steps():
    reference = build_table(build_garage(np.random.default_rng(1), 8, 120, "irregular"))
    match, step_count = match_stretch(reference, 15, 42, PlanarPose(5j, 1.0))
    assert match.transform.yaw == pytest.approx(1.0, abs=0.01)
    assert step_count > 5
