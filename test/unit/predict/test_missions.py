"""The missions `Park` and `Leave`, and the choice of a moving or parked vehicle, on a passed-in clock."""

import math
from dataclasses import replace

import numpy as np
import pytest

from park_core.changes import LayerCopy
from park_core.errors import InputError
from park_core.pose import Pose
from park_core.settings import Settings
from park_core.slot import Sighting
from park_predict.choice import ChoiceError, Request, get_slot_id
from park_predict.mission import HubSelector, LeaseRenewer, LeaseTable, MissionError, Phase, SlotSelector
from park_predict.predictor import Predictor

from support.builders import OCCUPIED, UNKNOWN, VACANT, make_observation, make_slot, to_ns

ODOM_FROM_MAP = Pose.planar(7, -3, 0.5)


def build_layer(slots):
    layer = LayerCopy()
    layer.take_whole(0, list(slots))
    layer.frame = "map"
    return layer


class Car:
    """A selector that sees the known states within 8 m, once per step of 0.25 s."""

    def __init__(self, *slots, hub=None):
        self.layer, self.hub, self.time_s, self.pose = build_layer(slots), hub, 100.0, Pose.planar()
        self.selector = SlotSelector(Predictor(Settings()), self.layer, LeaseRenewer("map") if hub else None)
        self.run_steps(0.75)

    def set_state(self, slot_id, state):
        self.layer.slots[slot_id] = replace(self.layer.slots[slot_id], state=state)
        return self.selector.update_guidance(False, to_ns(self.time_s), self.time_s)

    def start_parking(self, slot_id=0, **fields):
        self.selector.start_parking(Request(**fields), slot_id, to_ns(self.time_s))

    def run_steps(self, duration_s, pose=None, speed_m_per_s=0.0):
        """Return the last guidance, or the first one with an outcome."""
        self.pose = pose or self.pose
        for _ in range(round(duration_s / 0.25)):
            self.time_s += 0.25
            self.pose = self.pose @ Pose.planar(speed_m_per_s / 4)
            now_ns = to_ns(self.time_s)
            sightings = [
                Sighting(slot.outline, slot.state, 0.9, 0.95, 0.05, slot.id)
                for slot in self.layer.slots.values()
                if slot.state is not UNKNOWN and math.dist(slot.outline.centre, self.pose.position) < 8
            ]
            view = make_observation(self.time_s, *sightings)
            view = replace(view, viewpoint=self.pose, odom_frame="odom", odom_viewpoint=ODOM_FROM_MAP @ self.pose)
            self.selector.add_observation(view, None, now_ns)
            guidance = self.selector.select_slot(now_ns, self.time_s)
            self.approach = self.selector.update_guidance(True, now_ns, self.time_s).approach
            if guidance.lease_request and self.hub:
                ranking = self.hub.rank_slots(guidance.lease_request, "car", now_ns, self.time_s)
                self.selector.lease.add_response(ranking[0] if isinstance(ranking, list) else ranking, 4.0)
            if guidance.progress and guidance.progress.outcome:
                break
        return guidance

    def rank_slots(self, **fields):
        return self.selector.rank_slots(Request(count=9, **fields), "", to_ns(self.time_s), self.time_s)


def test_the_manoeuvre_of_a_request_holds_in_the_approach():
    car = Car(make_slot(1, 0))
    assert not car.approach.choice.manoeuvre.nose_in
    (answer,) = car.rank_slots(nose_in=True)
    car.rank_slots()
    assert car.run_steps(0.25).goal.position == pytest.approx(answer.manoeuvre.goal.position)
    assert car.approach.choice.manoeuvre.goal.position == pytest.approx(
        (ODOM_FROM_MAP @ answer.manoeuvre.goal).position
    )


@pytest.mark.parametrize(("speed_m_per_s", "expected_id"), [(0.0, 1), (2.0, 2), (4.0, 3)])
def test_the_choice_lies_beyond_the_stopping_distance(speed_m_per_s, expected_id):
    car = Car()
    car.run_steps(1, Pose.planar(-1.25 * speed_m_per_s), speed_m_per_s)
    car.layer.slots = {slot.id: slot for slot in (make_slot(1, -1), make_slot(2, 2), make_slot(3, 8))}
    assert car.run_steps(0.25, speed_m_per_s=speed_m_per_s).choice.slot.id == expected_id


def test_a_fast_vehicle_gets_no_goal_that_it_would_overshoot_until_it_slows_down():
    car = Car()
    car.run_steps(1, speed_m_per_s=4)
    car.layer.slots = {1: make_slot(1, 6)}
    assert car.run_steps(0.25, speed_m_per_s=4).choice.code is car.rank_slots().code is ChoiceError.TOO_FAST
    assert car.run_steps(1, speed_m_per_s=1).choice.slot.id == 1


def test_requests_may_use_the_frames_of_the_vehicle_and_the_odometry():
    car = Car()
    car.run_steps(0.25, Pose.planar(4, 1, 0.3))
    assert car.selector.get_frame_pose("base_link", "start").position == pytest.approx([4, 1, 0])
    assert car.selector.get_frame_pose("odom", "start").position == pytest.approx(ODOM_FROM_MAP.inverse().position)
    with pytest.raises(InputError, match="start must be given in 'map', not in 'earth'"):
        car.selector.get_frame_pose("earth", "start")


def test_a_parked_vehicle_gets_no_goal_and_is_not_offered_its_own_slot():
    car = Car(make_slot(1, 0), make_slot(2, 2.5))
    goal = car.selector.choice.manoeuvre.goal
    assert car.run_steps(3, goal @ Pose.planar(1.5)).choice.slot.id == 1
    assert car.run_steps(2, goal).choice.code is ChoiceError.PARKED
    assert [choice.slot.id for choice in car.rank_slots()] == [2]
    assert get_slot_id(car.run_steps(0.25, Pose.planar()).choice)


@pytest.mark.parametrize("nose_in", [False, True])
def test_a_commitment_holds_while_the_slot_is_hidden_and_ends_with_a_report(nose_in):
    car = Car(make_slot(1, 0), make_slot(2, 14))
    car.run_steps(1, Pose.planar(-20))
    car.start_parking(nose_in=nose_in)
    driving = car.run_steps(1).progress
    assert (driving.phase, driving.choice.slot.id, driving.choice.manoeuvre.nose_in) == (Phase.DRIVING, 1, nose_in)
    assert driving.route[0].position == pytest.approx(car.pose.position)
    assert driving.route[-1] is driving.choice.manoeuvre.staging
    assert car.set_state(1, UNKNOWN).choice is None
    entering = car.run_steps(4, driving.choice.manoeuvre.staging).progress
    assert (entering.phase, car.approach.choice.slot.id) == (Phase.ENTERING, 1)
    assert entering.remaining_s < driving.remaining_s
    del car.layer.slots[1]
    parked = car.run_steps(3, entering.choice.manoeuvre.goal @ Pose.planar(0.1, 0.05)).progress
    assert (parked.phase, parked.outcome.error, parked.releases) == (Phase.PARKED, MissionError.NONE, ())
    assert list(vars(parked.outcome.report).values()) == pytest.approx(
        [1, 0.1, 0.05, 0, 0.1, 0.3, 0.275, 0.375], abs=1e-6
    )
    assert car.run_steps(0.25).choice.code is ChoiceError.PARKED


def test_an_occupant_releases_the_commitment_at_once():
    car = Car(make_slot(1, 0), make_slot(2, 2.5))
    car.start_parking()
    car.run_steps(0.25)
    progress = car.set_state(1, OCCUPIED).progress
    assert (progress.choice.slot.id, progress.releases) == (2, ("slot 1 is occupied",))
    assert car.set_state(2, OCCUPIED).progress.phase is Phase.SEARCHING
    assert car.run_steps(11).progress.outcome.error is MissionError.SITE_EXHAUSTED


def test_a_vehicle_that_stops_short_of_an_occupant_is_not_reported_as_parked():
    car = Car(make_slot(1, 0))
    car.start_parking()
    car.run_steps(1, car.selector.choice.manoeuvre.goal @ Pose.planar(1.5))
    car.set_state(1, OCCUPIED)
    assert car.run_steps(20).progress.outcome.error is MissionError.SITE_EXHAUSTED


def test_the_slot_of_a_successful_goal_is_announced_until_the_vehicle_leaves_it():
    car = Car(make_slot(1, 0))
    off_centre = car.selector.choice.manoeuvre.goal @ Pose.planar(1.0)
    assert car.run_steps(6, off_centre).parked_slot_id is None
    car.start_parking()
    assert car.run_steps(0.25).parked_slot_id == 1
    car.set_state(1, OCCUPIED)
    car.start_parking()
    assert car.run_steps(0.25).progress.outcome.report.slot_id == 1
    assert car.run_steps(0.25, Pose.planar()).parked_slot_id == 0


def test_the_slots_are_ranked_again_only_after_a_change_but_the_goal_follows_the_outline(monkeypatch):
    car, rankings, rank = Car(make_slot(1, 0), make_slot(2, 20)), [], Predictor.rank
    monkeypatch.setattr(Predictor, "rank", lambda *arguments: rankings.append(arguments) or rank(*arguments))
    car.run_steps(4)
    assert len(rankings) == 4
    car.layer.slots[1] = make_slot(1, 0.2)
    assert car.selector.select_slot(to_ns(car.time_s), car.time_s).goal.position[0] == pytest.approx(1.45)
    assert len(rankings) == 4
    assert car.set_state(1, OCCUPIED).choice.slot.id == 2


def test_no_manoeuvre_starts_on_an_old_sighting():
    car = Car(make_slot(1, 40))
    car.start_parking()
    staging = car.run_steps(0.25).choice.manoeuvre.staging
    car.set_state(1, UNKNOWN)
    assert car.run_steps(14, staging).progress.phase is Phase.DRIVING
    assert "not seen vacant" in car.run_steps(2).progress.releases[0]


def test_a_requested_slot_is_inspected_first_and_never_replaced():
    car = Car(make_slot(1, 0), make_slot(2, 20, UNKNOWN), make_slot(3, 5, width=1.9))
    for slot_id in (3, 99):
        car.start_parking(slot_id)
        assert car.run_steps(0.25).progress.outcome.error is MissionError.SLOT_UNAVAILABLE
    car.start_parking(2)
    searching = car.run_steps(0.25).progress
    assert (searching.phase, searching.route[-1].position[0]) == (Phase.SEARCHING, pytest.approx(21.25, abs=1))
    car.set_state(2, VACANT)
    assert car.run_steps(0.25).choice.slot.id == 2
    assert car.set_state(2, OCCUPIED).progress.outcome.error is MissionError.SLOT_UNAVAILABLE


def test_a_mission_waits_for_missing_views_and_then_times_out():
    car = Car(make_slot(1, 0))
    car.start_parking()
    car.run_steps(0.25)
    waiting, ended = (car.selector.select_slot(to_ns(car.time_s + s), car.time_s + s) for s in (2, 12))
    assert (waiting.progress.phase, waiting.is_goal_withdrawn, waiting.progress.outcome) == (Phase.WAITING, True, None)
    assert ended.progress.outcome.error is MissionError.INPUT_TIMEOUT


def test_the_search_prefers_a_row_of_stale_slots_to_one_slot_at_the_same_distance():
    row = [make_slot(index, -20 - 2.5 * index, UNKNOWN) for index in range(2, 12)]
    car = Car(make_slot(1, 22, UNKNOWN), *row)
    car.run_steps(0.25, Pose.planar(yaw=math.pi / 2))
    car.start_parking()
    assert car.run_steps(0.25).progress.route[-1].position[0] < -20


def test_the_lease_is_renewed_while_the_slot_is_hidden_or_parked_in_and_its_loss_releases_the_commitment():
    site = build_layer(replace(make_slot(index + 10, 2.5 * index), last_seen_ns=to_ns(100)) for index in range(3))
    hub = HubSelector(Predictor(Settings(), for_hub=True), site, LeaseTable(4.0, 0.0))
    car = Car(make_slot(1, 0), make_slot(2, 2.5), make_slot(3, 5), hub=hub)
    car.start_parking()
    assert car.run_steps(1).choice.slot.id == 10
    site.slots[10] = replace(site.slots[10], state=UNKNOWN)
    car.set_state(1, UNKNOWN)
    assert car.run_steps(6).choice.reserved
    assert hub.leases.get_holders(car.time_s) == {10: "car"}
    site.slots[10] = replace(site.slots[10], state=OCCUPIED)
    progress = car.run_steps(1.5).progress
    assert (progress.choice.slot.id, len(progress.releases)) == (11, 1)
    car.hub = None
    progress = car.run_steps(7).progress
    assert (progress.choice.reserved, len(progress.releases)) == (False, 2)
    car.hub = hub
    assert car.run_steps(3).choice.reserved
    assert car.run_steps(3, progress.choice.manoeuvre.goal).progress.phase is Phase.PARKED
    car.run_steps(6)
    assert hub.leases.get_holders(car.time_s) == {11: "car"}


def test_leave_leads_out_of_the_slot_and_along_the_aisle():
    car = Car(*(make_slot(index + 1, 2.5 * index) for index in range(12)))
    manoeuvre, pick_up = car.selector.choice.manoeuvre, Pose.planar(30)
    car.run_steps(2, manoeuvre.goal)
    car.selector.start_leaving(pick_up)
    exiting = car.run_steps(0.25).progress
    assert (exiting.phase, exiting.route[-1]) == (Phase.EXITING, pick_up)
    assert exiting.route[1].position == pytest.approx(manoeuvre.staging.position)
    assert np.max([pose.position[1] for pose in exiting.route[1:]]) < 2
    assert car.run_steps(0.25, Pose.planar(10)).progress.phase is Phase.DRIVING
    assert car.run_steps(3, pick_up).progress.outcome.error is MissionError.NONE
    car.selector.start_leaving(Pose.planar(900))
    assert car.run_steps(11).progress.outcome.error is MissionError.NO_ROUTE
