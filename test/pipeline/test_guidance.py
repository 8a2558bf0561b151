"""The prediction stage of a vehicle and of a hub, on a passed-in clock."""

from dataclasses import replace

import pytest

from park_core.changes import Changes
from park_core.pose import Pose
from park_core.settings import Settings
from park_pipeline import hub, vehicle
from park_pipeline.interfaces import MapUpdate
from park_predict.choice import ChoiceError, NoChoice, Request, get_slot_id
from park_predict.mission import DockPoseGate

from support.builders import OCCUPIED, VACANT, make_observation, make_slot, to_ns


class Driver:
    """Feeds a prediction stage a layer of two vacant slots, with ROS time equal to steady time."""

    def __init__(self, stage):
        self.stage, self.time_s, self._number = stage, 100.0, 0
        stage.layer.take_whole(0, [])
        self.change_slots(make_slot(1, 0), make_slot(2, 2.5))
        self.add_view()

    def change_slots(self, *slots):
        self._number += 1
        slots = [replace(slot, last_seen_ns=to_ns(self.time_s)) for slot in slots]
        return self.stage.update_guidance(MapUpdate(Changes(self._number, slots, [])), to_ns(self.time_s), self.time_s)

    def add_view(self, inhibition=None, age_s=0.0):
        update = MapUpdate(observation=make_observation(self.time_s - age_s), inhibition=inhibition)
        return self.stage.update_guidance(update, to_ns(self.time_s), self.time_s)

    def advance_time(self, duration_s=0.1):
        self.time_s += duration_s
        return self.stage.advance_time(to_ns(self.time_s), self.time_s)

    def rank_slots(self, request, holder=""):
        return self.stage.policy.rank_slots(request, holder, to_ns(self.time_s), self.time_s)


@pytest.fixture
def car():
    return Driver(vehicle.build_prediction_stage(Settings()))


def test_a_goal_is_sent_for_a_new_slot_and_for_a_large_correction_only(car):
    assert car.advance_time().goal
    assert not car.advance_time().goal
    car.change_slots(make_slot(1, 0.1))
    assert not car.advance_time().goal
    car.change_slots(make_slot(1, 0.2))
    assert car.advance_time().goal


def test_a_taken_slot_is_replaced_without_waiting_for_the_timer(car):
    assert car.advance_time().choice.slot.id == 1
    guidance = car.change_slots(make_slot(1, 0, OCCUPIED))
    assert (guidance.choice.slot.id, guidance.is_goal_withdrawn) == (2, False)
    assert guidance.approach.choice.code is ChoiceError.CHOICE_CHANGED
    assert car.add_view().approach.choice.slot.id == 2
    guidance = car.change_slots(make_slot(2, 2.5, OCCUPIED))
    assert (guidance.choice.code, guidance.is_goal_withdrawn) == (ChoiceError.NO_VACANT_SLOT, True)


def test_the_choice_is_withdrawn_once_when_views_stop(car):
    car.advance_time()
    first, second = car.advance_time(1.0), car.advance_time()
    assert first.choice.code is second.choice.code is first.approach.choice.code is ChoiceError.NO_CURRENT_VIEW
    assert (first.is_goal_withdrawn, second.is_goal_withdrawn, second.approach) == (True, False, None)


def test_a_view_is_current_with_a_stamp_as_old_as_the_largest_latency_but_no_older(car):
    car.add_view(age_s=2.0)
    assert car.advance_time(0.9).choice.slot.id == 1
    assert car.advance_time(0.2).choice.code is ChoiceError.NO_CURRENT_VIEW
    car.add_view(age_s=3.0)
    assert car.advance_time().choice.code is ChoiceError.NO_CURRENT_VIEW


def test_an_inhibition_withdraws_the_choice_and_refuses_requests_until_it_ends(car):
    inhibition = NoChoice("no grid", ChoiceError.NO_OBSTACLE_GRID)
    car.advance_time()
    assert car.add_view(inhibition).choice == car.advance_time().choice == car.rank_slots(Request()) == inhibition
    assert car.stage.policy.warnings == ["no grid"]
    car.add_view()
    assert car.advance_time().choice.slot.id == 1


def test_dock_poses_stop_when_the_choice_changes_until_they_are_requested_again(car):
    gate = DockPoseGate()

    def get_dock_pose(guidance):
        if guidance.approach:
            gate.filter_approach(guidance.approach)
        return gate.filter_approach(car.add_view().approach)

    first_pose = get_dock_pose(car.advance_time())
    assert get_dock_pose(car.change_slots(make_slot(1, 0, OCCUPIED))) is None
    assert get_dock_pose(car.advance_time(0.9)) is None
    same_slot_with_new_id = car.change_slots(make_slot(3, 0), make_slot(2, 2.5, OCCUPIED))
    assert get_dock_pose(same_slot_with_new_id).position == pytest.approx(first_pose.position)
    assert get_dock_pose(car.change_slots(make_slot(3, 0, OCCUPIED), make_slot(2, 2.5))) is None
    gate.follow_slot(3)
    assert get_dock_pose(car.advance_time()) is None
    gate.follow_slot(2)
    assert get_dock_pose(car.advance_time()).position[0] == pytest.approx(first_pose.position[0] + 2.5)


def test_a_vehicle_renews_its_lease_rejects_a_slot_that_it_sees_taken_and_outlives_its_hub():
    site = Driver(hub.build_prediction_stage(Settings().updated({"site.hub": True}), steady_s=0.0))
    car = Driver(vehicle.build_prediction_stage(Settings(), leases_from_hub=True))

    def simulate_drive(duration_s, is_connected=True):
        request_count = 0
        for _ in range(round(duration_s / 0.125)):
            car.add_view()
            site.advance_time(0.125)
            if (request := car.advance_time(0.125).lease_request) and is_connected:
                car.stage.policy.lease.add_response(site.rank_slots(request, "car")[0], lease_s=10.0)
            request_count += request is not None
        return request_count, get_slot_id(car.stage.policy.choice), car.stage.policy.choice.reserved

    assert simulate_drive(2) == (4, 1, True)
    assert site.rank_slots(Request(Pose.planar()), "other")[0].slot.id == 2
    assert simulate_drive(11)[1:] == (1, True)
    rejection = car.change_slots(make_slot(1, 0, OCCUPIED))
    assert (rejection.choice.code, rejection.lease_request.exclude) == (ChoiceError.CHOICE_CHANGED, [1])
    assert simulate_drive(3)[1:] == (2, True)
    car.change_slots(make_slot(1, 0, VACANT))
    assert simulate_drive(9, is_connected=False)[1:] == (2, True)
    assert simulate_drive(2, is_connected=False)[1:] == (2, False)
    assert car.stage.policy.warnings == ["the choice is unreserved: the hub does not answer"]


def test_only_a_hub_leases_and_it_needs_a_start(car):
    site = Driver(hub.build_prediction_stage(Settings(), steady_s=0.0))
    assert car.rank_slots(Request(), "car").code is site.rank_slots(Request()).code is ChoiceError.INVALID_REQUEST
    assert site.advance_time().choice is None
