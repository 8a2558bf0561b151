"""Far sightings reach the search, and change neither the pose nor the layer."""

import math
from dataclasses import replace

import pytest

from park_core.pose import Pose
from park_core.settings import Settings
from park_pipeline.sharing import ObservationThrottle
from park_predict.choice import Request
from park_predict.mission import SearchPlanner
from park_predict.predictor import Predictor
from park_ros.conversions import convert_observation

from support.bags import is_image, messages, replay_bag, rewrite_bag
from support.builders import OCCUPIED, UNKNOWN, VACANT, make_observation, make_sighting, make_slot, to_ns

START = Pose.planar(yaw=math.pi / 2)
# The row toward -x is longer, so the search prefers it.
STALE_SLOTS = [make_slot(1, 12, UNKNOWN), make_slot(2, -14.5, UNKNOWN), make_slot(3, -17, UNKNOWN)]


def make_far_observation(time_s, states, frame="map"):
    far_sightings = tuple(make_sighting(7 + 2.5 * index, state, sigma_m=0.8) for index, state in enumerate(states))
    return replace(make_observation(time_s, frame=frame), viewpoint=START, far_sightings=far_sightings)


def plan_direction(*observations, slots=STALE_SLOTS):
    predictor = Predictor(Settings())
    for observation in (*observations, make_far_observation(100, [])):
        predictor.update(convert_observation(messages.build_observation(observation)))
    plan = SearchPlanner(predictor, to_ns(100)).plan_search(slots, Request(START), to_ns(100))
    return math.copysign(1, plan.route.points[-1, 0])


def test_far_vacant_slots_turn_the_search():
    assert plan_direction() == -1
    assert plan_direction(make_far_observation(99, [VACANT] * 4)) == 1
    assert plan_direction(make_far_observation(98, [VACANT] * 4), make_far_observation(99, [UNKNOWN] * 4)) == 1


@pytest.mark.parametrize(
    "observations",
    [
        [make_far_observation(10, [VACANT] * 4)],
        [make_far_observation(99, [VACANT] * 4, frame="odom")],
        [make_far_observation(98, [VACANT] * 4), make_far_observation(99, [OCCUPIED] * 4)],
    ],
    ids=["old", "in another frame", "occupied since"],
)
def test_outdated_far_sightings_do_not_turn_the_search(observations):
    assert plan_direction(*observations) == -1


def test_far_sightings_follow_a_change_of_frame_and_are_not_sent_to_a_hub():
    observation = make_far_observation(99, [VACANT]).transformed(Pose.planar(100), "site")
    assert observation.far_sightings[0].outline.corners[0].tolist() == [107, 3, 0]
    assert ObservationThrottle().throttle_observation(observation).far_sightings == ()


def test_a_replay_gets_far_sightings_and_the_same_poses_and_slots_as_without_them(drive, tmp_path, monkeypatch):
    def shorten_drive(topic, seconds, message):
        if not is_image(topic) or 1 <= seconds < 3:
            yield topic, seconds, message

    observations, update = [], Predictor.update

    def record_update(predictor, observation, **options):
        observations.append(observation)
        update(predictor, observation, **options)

    def run_replay(parameters):
        observations.clear()
        slots = [(slot.id, slot.state, slot.outline.corners.tolist()) for slot in replay_bag(bag, parameters).slots]
        return slots, [observation.viewpoint.position.tolist() for observation in observations]

    monkeypatch.setattr(Predictor, "update", record_update)
    bag = rewrite_bag(drive, tmp_path / "bag", shorten_drive)
    expected = run_replay({})
    assert all(expected)
    assert not any(observation.far_sightings for observation in observations)
    assert run_replay({"detector.far_cameras": "front", "detector.min_raw_confidence": 0.3}) == expected
    assert any(observation.far_sightings for observation in observations)
