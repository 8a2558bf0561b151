"""Vacancy over a slot's whole depth, and depth from wheel stops and walls, on drawn and on ray-cast surfaces."""

from dataclasses import replace

import numpy as np
import pytest

from park_core.errors import InputError
from park_core.ground import GroundClass
from park_core.pose import Pose
from park_core.settings import Settings, Vehicle
from park_core.slot import Clearance
from park_perception.slot_map import SlotMap
from park_predict.manoeuvre import plan_manoeuvre
from park_ros.conversions import Messages, convert_observation, get_bag_message_class
from park_tools.evaluation.obstacle_trials import OBSTACLES, SurfaceSimulator, run_obstacle_trial

from support.builders import OCCUPIED, VACANT, make_observation, make_outline, make_sighting, to_ns
from support.surfaces import Block, DrawnDrive

SLOT = replace(make_outline(0, y=2.5, reach=(0, 5.2)), depth_measured=False)
NEIGHBOURS = [Block(-2.0, 2.7, -0.1, 7.2), Block(2.6, 2.7, 4.5, 7.2)]


def pass_slot(*blocks, outline=SLOT, drive=None):
    drive = drive or DrawnDrive([outline])
    (slot,) = drive.pass_along(blocks, -6, 5)
    return slot


def test_slot_between_tall_neighbours_is_vacant_and_clear_to_the_edge_of_the_view():
    slot = pass_slot(*NEIGHBOURS)
    assert slot.state is VACANT
    assert slot.clearance.clear_depth_m == pytest.approx(5.2, abs=0.1)
    (slot,) = DrawnDrive([SLOT], view_size_m=12.8).pass_along(NEIGHBOURS, -6, 5)
    assert slot.clearance.clear_depth_m == pytest.approx(6.4 - 2.5, abs=0.1)


@pytest.mark.parametrize("depth_m", [0.3, 2.0, 4.6])
def test_obstacle_at_any_depth_makes_the_slot_occupied_until_it_has_gone(depth_m):
    drive = DrawnDrive([SLOT])
    slot = pass_slot(*NEIGHBOURS, Block(1.5, 2.5 + depth_m, 1.7, 2.7 + depth_m), drive=drive)
    assert slot.state is OCCUPIED
    assert slot.clearance.clear_depth_m <= depth_m + 0.1
    assert pass_slot(*NEIGHBOURS, drive=drive).state is VACANT


def test_neighbour_that_reaches_in_at_a_distance_is_no_obstacle_but_a_separate_post_is():
    assert pass_slot(NEIGHBOURS[0], Block(-0.2, 6.0, 0.7, 7.2)).state is VACANT
    assert pass_slot(Block(0.6, 6.0, 0.8, 6.2)).state is OCCUPIED


def test_person_in_the_aisle_hides_the_slot_without_occupying_it():
    assert pass_slot(Block(1.0, 1.6, 1.4, 1.9)).state is VACANT


def test_wall_is_the_depth_only_if_a_slot_can_be_that_short():
    assert pass_slot(Block(-5, 2.5 + 1.7, 8, 9)).state is OCCUPIED
    slot = pass_slot(Block(-5, 2.5 + 4.9, 8, 9))
    assert (slot.state, slot.outline.depth_measured) == (VACANT, True)
    assert 4.6 < slot.outline.reach[1] < 4.9


def test_kerb_is_the_depth_of_a_parallel_slot():
    outline = make_outline(-2, y=2.0, width=6, reach=(0, 2.3))
    slot = pass_slot(Block(-9, 4.15, 9, 5, is_low=True), outline=outline)
    assert (slot.state, slot.outline.depth_measured, slot.clearance.wheel_stop_m) == (VACANT, True, 0)
    assert 1.9 < slot.outline.reach[1] < 2.15


def test_wheel_stop_gives_the_depth_and_a_nearer_low_obstacle_blocks():
    slot = pass_slot(Block(0.4, 6.5, 2.1, 6.7, is_low=True))
    assert (slot.state, slot.outline.depth_measured) == (VACANT, True)
    assert slot.clearance.wheel_stop_m == pytest.approx(4.0, abs=0.12)
    assert slot.outline.reach[1] == pytest.approx(5.0, abs=0.15)
    assert pass_slot(Block(0.7, 4.0, 1.7, 4.4, is_low=True)).state is OCCUPIED


@pytest.mark.parametrize(("nose_in", "axle_offset_m"), [(False, 0.0), (True, 2.8)])
def test_goal_stops_the_wheels_short_of_a_wheel_stop_and_reports_unseen_ground(nose_in, axle_offset_m):
    manoeuvre = plan_manoeuvre(Vehicle(), SLOT, nose_in, 0.0, Clearance(3.0, 3.9))
    assert 0.3 < 2.5 + 3.9 - manoeuvre.goal.apply(np.array([axle_offset_m, 0, 0]))[1] < 0.6
    deepest_m = manoeuvre.goal.apply(np.array(Vehicle().centre_line_points))[:, 1].max() - 2.5
    assert manoeuvre.unseen_depth_m == pytest.approx(deepest_m - 3.0)
    assert plan_manoeuvre(Vehicle(), SLOT, nose_in, 0.0, Clearance(5.2)).unseen_depth_m == 0
    assert plan_manoeuvre(Vehicle(), SLOT, nose_in, 0.0).unseen_depth_m == pytest.approx(4.9)


def test_findings_reach_a_hub_in_the_sightings():
    drive, hub = DrawnDrive([SLOT]), SlotMap(Settings().mapper)
    slot = pass_slot(Block(0.4, 6.5, 2.1, 6.7, is_low=True), drive=drive)
    pass_slot(Block(1.0, 5.5, 1.3, 5.8), drive=drive)
    states = []
    for observation in drive.outputs:
        assert observation.ground is None
        hub.update(observation)
        states += [(shared.state, shared.clearance) for shared in hub.slots(observation.stamp_ns)]
    assert (VACANT, slot.clearance) in states
    assert states[-1][0] is OCCUPIED


def test_obstacle_survives_a_merge_of_tracks_until_its_ground_is_seen():
    drive = DrawnDrive([SLOT], view_size_m=12.8)
    track = drive.slot_map.tracks.by_id[pass_slot(drive=drive).id]
    track.adopt_obstacle(replace(track, obstacle_ns=drive.stamp_ns, obstacle_m=4.6))
    assert pass_slot(drive=drive).state is OCCUPIED
    drive.stamp_ns += to_ns(121)
    assert pass_slot(drive=drive).state is VACANT


def test_view_without_ground_leaves_the_slot_unchecked():
    drive = DrawnDrive([])
    for index in range(4):
        drive.add_observation(make_observation(index, make_sighting(0), x=index))
    (slot,) = drive.slot_map.slots(to_ns(3))
    assert (slot.state, slot.clearance) == (VACANT, Clearance())


def test_only_the_near_edge_of_a_tall_obstacle_is_a_contact():
    drive = DrawnDrive([])
    ground = drive.draw_view([Block(1.0, 3.0, 3.0, 4.0)], Pose.planar()).ground
    points = drive.grid.compute_points()
    assert np.ptp(points[ground.classes == GroundClass.CONTACT], axis=0)[:2] == pytest.approx((2.0, 0.15), abs=0.2)
    assert (ground.classes[(abs(points[..., 0] - 2) < 0.5) & (points[..., 1] > 3.4)] == GroundClass.UNSEEN).all()


def test_ground_survives_its_message_and_a_malformed_one_is_refused():
    observation = DrawnDrive([]).draw_view(NEIGHBOURS, Pose.planar())
    message = Messages(get_bag_message_class).build_observation(observation)
    ground = convert_observation(message).ground
    for name in ("classes", "camera_indices", "cameras"):
        assert np.array_equal(getattr(ground, name), getattr(observation.ground, name))
    for change, text in [
        ({"ground_columns": 0}, "multiple of ground_columns"),
        ({"ground_cameras": np.zeros(2)}, "ground_cameras has 2 values"),
        ({"ground_cameras": np.full(8, np.nan)}, "ground_cameras is nan"),
        ({"footprint": [message.footprint[0]] * 4}, "area of a cell"),
    ]:
        with pytest.raises(InputError, match=text):
            convert_observation(replace(message, **change))


def test_simulated_obstacles_are_not_offered_to_the_end_and_empty_slots_are():
    simulator = SurfaceSimulator(Settings())
    results = [run_obstacle_trial(simulator, OBSTACLES[seed % len(OBSTACLES)], seed) for seed in range(10)]
    assert all(result.entered.state is OCCUPIED for result in results)
    assert any(result.passed.state is VACANT for result in results)  # found only by the rear camera
    empty = run_obstacle_trial(simulator, None, 0)
    assert empty.entered.state is VACANT
    assert empty.passed.clearance.clear_depth_m < 4 < 4.7 < empty.entered.clearance.clear_depth_m
