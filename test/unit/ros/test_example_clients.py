"""The example clients, with mocks in place of the planners' packages and of all communication."""

import importlib
import sys
from concurrent.futures import Future
from dataclasses import make_dataclass
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from park_core.pose import Pose
from park_core.settings import Vehicle
from park_predict.choice import Choice, NoChoice
from park_predict.manoeuvre import plan_manoeuvre
from park_predict.mission import Phase, Progress
from park_ros.conversions import Messages, build_park_feedback_fields

from support.builders import ROOT, make_slot

pytest.importorskip("rclpy", reason="needs ROS: run `make setup`")

from valet_parking.action import Park

SLOT = make_slot(1, 0)
MANOEUVRE = plan_manoeuvre(Vehicle(), SLOT.outline, nose_in=False, approach_yaw=0)
CHOICE = Choice(SLOT, MANOEUVRE, 0.0, 1.0, 0.0)
SEARCHING = Progress(Phase.SEARCHING, NoChoice("none"), [Pose.planar(), Pose.planar(20)])
DRIVING = Progress(Phase.DRIVING, CHOICE, [Pose.planar(), MANOEUVRE.staging])
ENTERING = Progress(Phase.ENTERING, CHOICE, [Pose.planar(), MANOEUVRE.goal])
WAITING = Progress(Phase.WAITING, NoChoice("no view"))
# The names and values are those of nav2_msgs and autoware_adapi_v1_msgs.
ROUTE_STATE = SimpleNamespace(UNKNOWN=0, UNSET=1, SET=2, ARRIVED=3, CHANGING=4)
EMPTY_SERVICE = SimpleNamespace(Request=make_dataclass("Request", []))
PLANNER_MODULES = {
    "nav2_msgs.action": {"NavigateToPose": SimpleNamespace(Goal=make_dataclass("Goal", ["pose"]))},
    "autoware_adapi_v1_msgs.msg": {"RouteState": ROUTE_STATE},
    "autoware_adapi_v1_msgs.srv": {
        "SetRoutePoints": SimpleNamespace(Request=make_dataclass("Request", ["header", "goal"])),
        "ClearRoute": EMPTY_SERVICE,
        "ChangeOperationMode": EMPTY_SERVICE,
    },
}


@pytest.fixture
def import_example(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    for name, attributes in PLANNER_MODULES.items():
        monkeypatch.setitem(sys.modules, name, SimpleNamespace(**attributes))
    monkeypatch.setattr("rclpy.action.ActionClient", lambda *_: Mock())
    monkeypatch.setattr("rclpy.node.Node.__init__", lambda *_: None)
    for method in ("create_timer", "create_subscription", "get_logger"):
        monkeypatch.setattr(f"rclpy.node.Node.{method}", Mock())
    return importlib.import_module


def send_feedback(client, progress):
    messages = Messages()
    feedback = Park.Feedback(**build_park_feedback_fields(messages, progress, messages.build_header("map", 1)))
    client._on_feedback(SimpleNamespace(feedback=feedback))


def test_nav2_gets_each_new_pose_once_and_is_cancelled_without_a_route_or_feedback(import_example):
    client = import_example("nav2_client").Nav2Client()
    response, handle = Future(), Mock(accepted=True)
    response.set_result(handle)
    client._navigator.send_goal_async.return_value = response
    for progress in (SEARCHING, SEARCHING, DRIVING, DRIVING, ENTERING, WAITING, WAITING, ENTERING):
        send_feedback(client, progress)
    sent_y = [call.args[0].pose.pose.position.y for call in client._navigator.send_goal_async.call_args_list]
    assert sent_y == [0, MANOEUVRE.staging.position[1], *[MANOEUVRE.goal.position[1]] * 2]
    assert handle.cancel_goal_async.call_count == 1
    client._on_silence()
    assert handle.cancel_goal_async.call_count == 2


def test_autoware_is_stopped_and_its_route_cleared_when_it_refuses_a_change(import_example, monkeypatch):
    calls = []

    def create_client(_node, _service_type, name):
        def call_async(request):
            calls.append((name.rpartition("/")[2], request))
            response = Future()
            status = SimpleNamespace(success="change_route" not in name, message="")
            response.set_result(SimpleNamespace(status=status))
            return response

        return SimpleNamespace(call_async=call_async)

    monkeypatch.setattr("rclpy.node.Node.create_client", create_client)
    client = import_example("autoware_client").AutowareClient()
    for state, progress in ((1, SEARCHING), (2, DRIVING), (1, ENTERING), (2, ENTERING), (2, WAITING)):
        client._on_route_state(SimpleNamespace(state=state))
        send_feedback(client, progress)
        client._send_route()
    expected = ["set_route_points", "change_route_points", "change_to_stop", "clear_route", "set_route_points"]
    assert [name for name, _ in calls] == [*expected, "change_to_stop"]
    assert calls[4][1].goal.position.y == MANOEUVRE.goal.position[1]
