"""The example relay, against a model of Autoware's routing API."""

import runpy
from types import SimpleNamespace

import pytest

from support.builders import ROOT

GoalRelay = runpy.run_path(str(ROOT / "examples" / "autoware_relay.py"))["GoalRelay"]


class RoutingModel:
    """A route can be cleared only while the vehicle is not driving, and set only while there is none."""

    def __init__(self):
        self.goal = None
        self.is_driving = False
        self.failure_count = 0

    def call_service(self, name, goal=None, header=None):
        if self.failure_count:
            self.failure_count -= 1
            return False
        if name.endswith("change_to_stop"):
            self.is_driving = False
        elif self.is_driving or (name.endswith("set_route_points") and self.goal):
            return False
        else:
            self.goal = goal
        return True


def make_choice(slot_id, frame="map"):
    header = SimpleNamespace(frame_id=frame)
    return SimpleNamespace(available=bool(slot_id), slot=SimpleNamespace(id=slot_id), goal=slot_id, header=header)


@pytest.mark.parametrize("failure_count", [0, 2])
@pytest.mark.parametrize(
    ("choice", "age_s", "expected_goal", "expected_driving"),
    [
        (make_choice(1), 0.1, 1, True),
        (make_choice(2), 0.1, 2, False),
        (make_choice(0), 0.1, None, False),
        (make_choice(1), 1.5, None, False),
        (make_choice(1, "odom"), 0.1, None, False),
    ],
)
def test_vehicle_stops_when_its_choice_ends(failure_count, choice, age_s, expected_goal, expected_driving):
    autoware = RoutingModel()
    relay = GoalRelay(autoware.call_service)
    relay.update_route(make_choice(1), 0.0)
    assert autoware.goal == 1
    autoware.is_driving = True
    autoware.failure_count = failure_count
    for _ in range(failure_count + 1):
        relay.update_route(choice, age_s)
    assert (autoware.goal, autoware.is_driving) == (expected_goal, expected_driving)
