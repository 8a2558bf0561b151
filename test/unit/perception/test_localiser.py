"""The localiser and the slot map on simulated sightings, with faulty odometry and late images."""

import math
from dataclasses import replace

import numpy as np
import pytest

from park_core.arrays import NS_PER_S
from park_core.enums import SlotState
from park_core.pose import Pose
from park_core.settings import Settings
from park_tools.simulator.driving.garage import AISLE_PITCH_M, build_garage, plan_route
from park_tools.simulator.driving.localisation_trial import START_NS, SimulatedRun, run_localisation_trial
from park_tools.simulator.driving.motion import OdometryFaults, Trajectory, drive_route
from park_tools.simulator.driving.sightings import SightingModel

UNDISTORTED = SightingModel(distortion_m=0.0)
FAULTS = OdometryFaults(1.2, 1.06, 0.95, 0.15, noise_per_root_m=0.01, jitter_s=0.02, yaw_jump_deg=5)
LATER_NS = START_NS + 600 * NS_PER_S


def make_garage(pillars="irregular", length_m=25.0, curvature_per_m=0.0):
    return build_garage(np.random.default_rng(3), 2, length_m, pillars, curvature_per_m)


def drive_aisles(run, aisles, faults=FAULTS, model=UNDISTORTED, start_ns=START_NS, **route_options):
    random = np.random.default_rng(0)
    truth = drive_route(plan_route(run.garage, aisles, **route_options), random, (1.0, 2.5))
    run.drive_trajectory(truth, faults, random, model, start_ns=start_ns)
    return run


def get_slot_ids(run):
    """Return the id of the published slot nearest to each true one that the run has mapped, by true index."""
    transform = run.path[-1].truth @ run.path[-1].estimate.inverse()
    ids = {}
    for slot in run.map.slots(0):
        errors_m = np.linalg.norm(run.garage.corners[:, :2] - transform.apply(slot.outline.corners[:2]), axis=-1)
        assert errors_m.max(axis=1).min() < 0.6
        assert ids.setdefault(errors_m.max(axis=1).argmin(), slot.id) == slot.id
    return ids


def drive_with_external_pose(run, seconds, get_correction, correction_period=1, correction_delay_s=0.0):
    """Drive straight at 5 Hz with exact odometry. Yield each time, and the views that were localised at it."""
    random = np.random.default_rng(0)
    for index in range(5 * seconds):
        time_s, now_ns = index / 5, START_NS + index * NS_PER_S // 5
        run.transforms.add_transform("odom", "base_link", now_ns, Pose.planar(1.5 * time_s))
        if index % correction_period == 0:
            stamp_ns = now_ns - round(correction_delay_s * NS_PER_S)
            run.transforms.add_transform("map", "odom", stamp_ns, get_correction(time_s))
        run.localiser.add_observation(UNDISTORTED.simulate_view(run.garage, [1.5 * time_s, 0, 0], now_ns, random))
        views = []
        for observation, correction in run.localiser.pop_localised_observations(now_ns):
            run.map.apply_correction(correction)
            views.append(run.map.update(observation))
            run.map.slots(now_ns)
        yield time_s, views


@pytest.fixture(scope="module")
def lap():
    return drive_aisles(SimulatedRun(make_garage()), [0, 1, 0])


def test_loop_closes_without_duplicates_or_false_vacant(lap):
    assert (lap.closure_count, lap.wrong_closure_count, lap.false_vacant_view_count) == (1, 0, 0)
    assert lap.compute_path_error() < 0.2
    assert len(get_slot_ids(lap)) >= 0.9 * len(lap.garage.corners)
    assert (lap.localiser.frame, lap.localiser.warnings) == ("map", [])


def test_latency_and_odometry_faults_are_estimated(lap):
    calibration = lap.localiser.get_calibration()
    assert calibration.latency_s == pytest.approx(FAULTS.latency_s, abs=0.06)
    assert calibration.distance_scale == pytest.approx(FAULTS.distance_scale, abs=0.01)
    assert calibration.yaw_scale == pytest.approx(FAULTS.yaw_scale, abs=0.02)
    assert calibration.yaw_bias_deg_per_s == pytest.approx(FAULTS.yaw_bias_deg_per_s, abs=0.08)
    assert (calibration.view_scale, calibration.view_offset_m) == (1.0, (0.0, 0.0))
    assert {"latency_s", "distance_scale", "yaw_scale"} <= calibration.observed_names


@pytest.mark.parametrize("latency_s", [-1.9, 0.0, 1.9])
def test_reported_pose_is_that_at_the_stamp_whatever_the_latency(latency_s):
    random = np.random.default_rng(1)
    run = SimulatedRun(make_garage())
    truth = drive_route(plan_route(run.garage, [0])[:250], random)
    run.drive_trajectory(truth, OdometryFaults(latency_s), random, UNDISTORTED)
    last = run.path[-1]
    expected = last.truth.inverse() @ Pose.planar(*truth.interpolate_pose((last.stamp_ns - START_NS) / NS_PER_S))
    actual = last.estimate.inverse() @ run.localiser.get_pose(last.stamp_ns)
    assert math.dist(actual.position, expected.position) < (0.25 if latency_s else 0.1)
    assert run.localiser.front_end.latency.latency_s == pytest.approx(latency_s, abs=0.12 if latency_s else 0)


def test_unobservable_calibration_does_not_wander():
    run = SimulatedRun(make_garage(length_m=60))
    faults = OdometryFaults(noise_per_root_m=0.01, jitter_s=0.03)
    truth = Trajectory(np.arange(0, 35, 0.05), np.outer(np.arange(0, 35, 0.05), [1.5, 0, 0]))
    run.drive_trajectory(truth, faults, np.random.default_rng(0), UNDISTORTED)
    calibration = run.localiser.get_calibration()
    assert (calibration.latency_s, calibration.view_scale, calibration.view_offset_m) == (0.0, 1.0, (0.0, 0.0))
    assert calibration.yaw_scale == pytest.approx(1.0, abs=0.01)
    assert not {"latency_s", "yaw_scale", "view_offset_m"} & calibration.observed_names


def test_nothing_nearby_is_vacant_at_constant_speed_until_braking_shows_the_latency():
    times_s = np.arange(0, 14, 0.05)
    distances_m = np.cumsum(np.clip(10.5 - times_s, 0, 1.5)) * 0.05
    poses = np.outer(distances_m, [1, 0, 0])
    for end_s, is_withheld in ((8, True), (14, False)):
        run = SimulatedRun(make_garage(length_m=40))
        truth = Trajectory(times_s[times_s < end_s], poses[times_s < end_s])
        run.drive_trajectory(truth, OdometryFaults(1.0), np.random.default_rng(0), UNDISTORTED)
        position = run.path[-1].estimate.position
        slots = [slot for slot in run.map.slots(run.path[-1].stamp_ns) if slot.last_state is SlotState.VACANT]
        states = {slot.state for slot in slots if math.dist(slot.outline.entrance_midpoint, position) < 5}
        assert states == {SlotState.UNKNOWN if is_withheld else SlotState.VACANT}
        assert any("localisation.latency_s" in warning for warning in run.localiser.warnings) == is_withheld


@pytest.mark.parametrize("distance_scale", [0.85, 1.15])
def test_large_scale_error_of_the_odometry_is_not_attributed_to_the_view(distance_scale):
    garage = make_garage()
    garage = replace(garage, corners=garage.corners * 2.3 / math.dist(*garage.corners[0, :2]))
    calibration = drive_aisles(SimulatedRun(garage), [0], OdometryFaults(0, distance_scale)).localiser.get_calibration()
    assert (calibration.view_scale, calibration.distance_scale) == pytest.approx((1.0, distance_scale), abs=0.02)


def test_fixed_calibration_is_not_estimated():
    values = {"latency_s": 0.5, "distance_scale": 1.02, "yaw_scale": 0.99, "view_scale": 1.01}
    values |= {"yaw_bias_deg_per_s": 0.1, "view_offset_m": (0.2, 0.0)}
    settings = Settings().updated({f"localisation.{name}": value for name, value in values.items()})
    calibration = drive_aisles(SimulatedRun(make_garage(), settings), [0]).localiser.get_calibration()
    for name, value in values.items():
        assert getattr(calibration, name) == pytest.approx(value)


def test_wrong_view_scale_and_origin_are_corrected():
    model = replace(UNDISTORTED, view_scale=0.8, view_offset_m=(1.4, 0.0))
    run = drive_aisles(SimulatedRun(make_garage()), [0, 1], OdometryFaults(), model)
    calibration = run.localiser.get_calibration()
    assert calibration.view_scale == pytest.approx(0.8, abs=0.03)
    assert calibration.view_offset_m == pytest.approx((1.4, 0.0), abs=0.15)
    widths_m = [math.dist(*slot.outline.entrance) for slot in run.map.slots(0)]
    assert np.median(widths_m) == pytest.approx(math.dist(*run.garage.corners[0, :2]), abs=0.1)


def test_row_prior_does_not_straighten_a_curved_row():
    run = drive_aisles(SimulatedRun(make_garage(length_m=50, curvature_per_m=1 / 60)), [0], OdometryFaults())
    assert run.compute_path_error() < 0.2


def test_restart_in_a_stored_site_continues_with_its_ids(lap):
    run = SimulatedRun(lap.garage, previous=lap)
    drive_aisles(run, [1], OdometryFaults(-0.6, 0.95), start_ns=LATER_NS, start_share=0.2, is_reversed=True)
    assert run.relocalised_after_m < 20
    assert (run.is_relocalisation_wrong, run.false_vacant_view_count, run.localiser.frame) == (False, 0, "map")
    assert {slot.id for slot in run.map.slots(0)} == {slot.id for slot in lap.map.slots(0)}


def test_vehicle_in_another_garage_stays_unlocalised_with_new_ids(lap):
    other = build_garage(np.random.default_rng(4), 2, 25, "irregular")
    run = drive_aisles(SimulatedRun(other, previous=lap), [0], start_ns=LATER_NS)
    assert (run.relocalised_after_m, run.localiser.frame) == (math.inf, "map_local")
    assert min(slot.id for slot in run.map.slots(0)) > max(slot.id for slot in lap.map.slots(0))
    assert "/initialpose" in run.localiser.warnings[0]


@pytest.mark.parametrize("has_hint", [False, True])
def test_hint_resolves_identical_aisles(has_hint):
    garage = make_garage("periodic")
    garage = replace(garage, is_vacant=np.ones(len(garage.corners), bool))
    mapping = drive_aisles(SimulatedRun(garage), [0, 1], OdometryFaults())
    run = SimulatedRun(garage, previous=mapping)
    if has_hint:
        site_from_truth = mapping.path[0].estimate @ mapping.path[0].truth.inverse()
        run.localiser.set_initial_pose(site_from_truth @ Pose.planar(8.6, 0.4, 0.1), 0.5, 0.26)
    truth = Trajectory(np.arange(0, 6, 0.05), np.outer(np.arange(0, 6, 0.05), [1.5, 0, 0]) + np.array([8, 0, 0]))
    run.drive_trajectory(truth, OdometryFaults(), np.random.default_rng(0), UNDISTORTED, start_ns=LATER_NS)
    assert (math.isfinite(run.relocalised_after_m), run.is_relocalisation_wrong) == (has_hint, False)


def test_looped_bag_doubles_no_slot():
    run = SimulatedRun(make_garage())
    first_ids = get_slot_ids(drive_aisles(run, [0], OdometryFaults(0.5, 1.04)))
    assert get_slot_ids(drive_aisles(run, [0], OdometryFaults(0.5, 1.04))) == first_ids


def test_vehicle_without_a_site_does_not_claim_a_hubs_frame():
    run = drive_aisles(SimulatedRun(make_garage(length_m=8), Settings().updated({"site.namespace": "/site"})), [0])
    assert run.localiser.frame == "map_local"


def test_correction_can_be_turned_off():
    settings = Settings().updated({"localisation.correct_odometry": False})
    run = drive_aisles(SimulatedRun(make_garage(length_m=8), settings), [0], OdometryFaults())
    assert (run.localiser.frame, run.localiser.get_pose_estimate()) == ("odom", None)


def test_slow_external_localiser_delays_no_view_and_keeps_its_frame():
    run, offset = SimulatedRun(make_garage()), Pose.planar(100, 50, 1.0)
    for time_s, views in drive_with_external_pose(run, 6, lambda _: offset, 5, 0.2):
        (view,) = views
        assert np.allclose(view.viewpoint.position, offset.apply(np.array([1.5 * time_s, 0, 0])))
        assert (view.frame, run.localiser.warnings, run.localiser.get_pose_estimate()) == ("map", [], None)


def test_slots_are_unknown_while_an_external_pose_contradicts_the_cameras():
    run = SimulatedRun(replace(make_garage(), is_vacant=np.ones(len(make_garage().corners), bool)))
    states = {}

    def get_correction(time_s):
        """Slide the map in steps too small to be jumps."""
        return Pose.planar(y=np.clip(time_s - 6, 0, 1.2) * 1.15)

    for time_s, (view,) in drive_with_external_pose(run, 8, get_correction):
        nearby = [slot for slot in run.map.slots(view.stamp_ns) if abs(slot.outline.centre[0] - 1.5 * time_s) < 5]
        states[time_s] = {slot.state for slot in nearby}, run.localiser.warnings
    assert states[6.0] == ({SlotState.VACANT}, [])
    assert SlotState.VACANT not in states[7.4][0]
    assert "from the mapped ones" in states[7.4][1][0]


def test_odometry_reset_and_a_ramp_leave_the_map_whole():
    run, random = SimulatedRun(make_garage()), np.random.default_rng(0)
    for index in range(70):
        now_ns, x = START_NS + index * NS_PER_S // 5, 0.3 * index
        odometry = Pose.planar(x, z=0.05 * x) if index < 35 else Pose.planar(y=x - 10.5, yaw=math.pi / 2, z=0.05 * x)
        run.transforms.add_transform("odom", "base_link", now_ns, odometry)
        run.localiser.add_observation(UNDISTORTED.simulate_view(run.garage, [x, 0, 0], now_ns, random))
        ((observation, _),) = run.localiser.pop_localised_observations(now_ns)
        assert observation.viewpoint.position == pytest.approx([x, 0, 0.05 * x], abs=0.15)
    estimate = run.localiser.get_pose_estimate()
    assert (estimate.frame, estimate.root_frame) == ("map", "odom")
    assert (estimate.root_pose @ odometry).position == pytest.approx(estimate.pose.position)


def test_map_frame_of_an_empty_site_starts_at_the_odometry_frame():
    run, start = SimulatedRun(make_garage()), Pose.planar(4e5, 5e6, 2.0)
    for index in range(20):
        now_ns, odometry = START_NS + index * NS_PER_S // 5, start @ Pose.planar(0.3 * index)
        run.transforms.add_transform("odom", "base_link", now_ns, odometry)
        view = UNDISTORTED.simulate_view(run.garage, [0.3 * index, 0, 0], now_ns, np.random.default_rng(index))
        run.localiser.add_observation(view)
        ((observation, _),) = run.localiser.pop_localised_observations(now_ns)
        assert math.dist(observation.viewpoint.position, odometry.position) < 0.1


def test_correction_is_published_to_the_root_of_a_static_parent():
    run = SimulatedRun(make_garage(length_m=8))
    run.transforms.add_transform("world", "odom", 0, Pose.planar(5, 5, 1), static=True)
    estimate = drive_aisles(run, [0], OdometryFaults()).localiser.get_pose_estimate()
    pose = estimate.root_pose @ run.transforms.lookup_transform("world", "base_link", estimate.stamp_ns)
    assert (estimate.root_frame, pose.position) == ("world", pytest.approx(estimate.pose.position))


def test_contradicting_hint_after_a_kidnapping_restores_the_pose(lap):
    run = SimulatedRun(lap.garage, previous=lap)
    drive_aisles(run, [0], OdometryFaults(1.2), start_ns=LATER_NS)
    start = Pose.planar(2, AISLE_PITCH_M)
    site_from_truth = lap.path[0].estimate @ lap.path[0].truth.inverse()
    run.localiser.set_initial_pose(site_from_truth @ start, 0.5, 0.1)
    odometry_start, random = run.transforms.lookup_transform("odom", "base_link"), np.random.default_rng(0)
    for index in range(60):
        now_ns = run.path[-1].stamp_ns + (index + 1) * NS_PER_S // 5
        run.transforms.add_transform("odom", "base_link", now_ns, odometry_start @ Pose.planar(0.3 * index))
        x = 2 + 0.3 * max(index - 6, 0)
        run.localiser.add_observation(UNDISTORTED.simulate_view(run.garage, [x, AISLE_PITCH_M, 0], now_ns, random))
        for observation, correction in run.localiser.pop_localised_observations(now_ns):
            run.map.apply_correction(correction)
            run.map.update(observation)
    expected = site_from_truth.apply(np.array([x, AISLE_PITCH_M, 0]))
    assert (observation.frame, observation.viewpoint.position) == ("map", pytest.approx(expected, abs=0.5))
    assert {slot.id for slot in run.map.slots(0)} == {slot.id for slot in lap.map.slots(0)}


def test_seeded_trial_has_no_wrong_closure_or_relocalisation():
    figures = run_localisation_trial([11])
    assert (figures["drives_with_closure"], figures["relocalised_within_30_m"]) == (1, 1)
    assert figures["wrong_closures"] == figures["wrong_relocalisations"] == figures["false_vacant_views"] == 0
