"""The actions `park` and `leave` of a real predictor, whose mapper a test node feeds with detections."""

import subprocess
import time
from dataclasses import replace

import pytest

from support.builders import OCCUPIED, PARK, make_observation, make_sighting
from support.live import call_choose_slot, collect_messages, run_in_background, wait_until

# isort: split
from action_msgs.msg import GoalStatus
from geometry_msgs.msg import PoseStamped
from rclpy.action import ActionClient
from std_msgs.msg import UInt64
from tf2_msgs.msg import TFMessage
from valet_parking.action import Leave, Park
from valet_parking.msg import SightingArray, SlotArray, SlotChoice
from valet_parking.srv import ChooseSlot

from park_core.pose import Pose
from park_core.settings import Settings
from park_pipeline.mission_log import MissionLog
from park_predict.mission import MissionError, Phase
from park_ros.conversions import Messages, convert_choice, convert_feedback, convert_slots
from park_ros.nodes.clients.client import open_client_node
from park_ros.nodes.common import qos
from park_tools.runners.processes import start_suite

pytestmark = pytest.mark.live
messages = Messages()


class Car:
    """Publishes views of `sightings` from `pose`, and moves back and forth while `is_moving`."""

    def __init__(self, node, sightings):
        self.node, self.sightings, self.pose, self.is_moving = node, sightings, Pose.planar(), True
        self._step_count = 0
        self._pose_publisher = node.create_publisher(TFMessage, "/tf", 10)
        self._view_publisher = node.create_publisher(SightingArray, "detections", 10)
        self._clients = {Park.Goal: ActionClient(node, Park, "park"), Leave.Goal: ActionClient(node, Leave, "leave")}
        node.create_timer(0.1, self._publish_view)

    def send_goal(self, goal):
        """Return the goal's handle, the list of its feedback, and the future of its result."""
        client, feedback = self._clients[type(goal)], []
        wait_until(self.node, client.server_is_ready)
        accepted = client.send_goal_async(goal, lambda message: feedback.append(message.feedback))
        wait_until(self.node, accepted.done)
        return accepted.result(), feedback, accepted.result().get_result_async()

    def wait_for_result(self, future):
        wait_until(self.node, future.done)
        return future.result().status, future.result().result.error_code

    def _publish_view(self):
        self._step_count += self.is_moving
        now_ns, pose = time.time_ns(), self.pose @ Pose.planar(0.25 * (self._step_count % 2) * self.is_moving)
        self._pose_publisher.publish(messages.build_transforms("map", {"base_link": pose}, now_ns))
        view = make_observation(0, *self.sightings).transformed(pose.inverse(), "base_link")
        view = replace(view, stamp_ns=now_ns, viewpoint=Pose.planar())
        self._view_publisher.publish(messages.build_observation(view))


def test_the_enumerations_equal_the_constants_of_the_actions():
    assert all(getattr(Park.Result, error.name) == error for error in MissionError)
    for phase in Phase:
        assert {getattr(action.Feedback, phase.name, None) for action in (Park, Leave)} - {None} == {phase}


def test_a_goal_is_cancelled_preempted_moved_to_another_slot_and_completed():
    settings = Settings().updated({"predictor.input_timeout_s": 30.0})
    with open_client_node("planner") as node, start_suite(settings, nodes=["slot_mapper", "availability_predictor"]):
        car = Car(node, [make_sighting(0), make_sighting(2.5)])
        approaches = collect_messages(node, SlotChoice, "approach")
        dock_poses = collect_messages(node, PoseStamped, "dock_pose")
        wait_until(node, lambda: approaches and approaches[-1].available)
        start = messages.build_stamped_pose(Pose.planar(), messages.build_header("base_link", 0))
        answer = call_choose_slot(node, ChooseSlot.Request(start=start))
        assert (answer.available, answer.header.frame_id) == (True, "base_link")

        handle, feedback, result = car.send_goal(Park.Goal())
        wait_until(node, lambda: feedback)
        handle.cancel_goal_async()
        assert car.wait_for_result(result) == (GoalStatus.STATUS_CANCELED, Park.Result.CANCELLED)
        _, _, preempted = car.send_goal(Park.Goal())
        _, feedback, result = car.send_goal(Park.Goal(manoeuvre=Park.Goal.NOSE_IN))
        assert car.wait_for_result(preempted) == (GoalStatus.STATUS_ABORTED, Park.Result.PREEMPTED)
        for goal in (Park.Goal(length_m=float("nan")), Leave.Goal()):
            assert car.wait_for_result(car.send_goal(goal)[2]) == (GoalStatus.STATUS_ABORTED, Park.Result.INVALID_GOAL)
        wait_until(node, lambda: feedback and feedback[-1].choice.available and approaches[-1].nose_in)

        taken_index = int(feedback[-1].choice.goal.position.x > 2.5)
        car.sightings[taken_index] = make_sighting(2.5 * taken_index, OCCUPIED)
        wait_until(node, lambda: feedback[-1].release_count == 1 and feedback[-1].choice.available)
        assert "occupied" in feedback[-1].release_reason
        choice = convert_choice(feedback[-1].choice)
        goal_x = pytest.approx(choice.manoeuvre.goal.position[0], abs=0.1)
        wait_until(node, lambda: dock_poses and dock_poses[-1].pose.position.x == goal_x)
        car.sightings, car.is_moving = [], False
        while (distance_m := abs(car.pose.position - choice.manoeuvre.goal.position).max()) > 1e-6:
            car.pose = car.pose.interpolate_to(choice.manoeuvre.goal, min(1, 0.2 / distance_m))
            node.spin_for_duration(0.1)
        assert car.wait_for_result(result) == (GoalStatus.STATUS_SUCCEEDED, Park.Result.NONE)
        assert result.result().result.slot_id == choice.slot.id
        assert result.result().result.left_clearance_m == pytest.approx(0.325, abs=0.05)
        parked_slots = collect_messages(node, UInt64, "parked_slot", qos.LATCHED)
        layers = collect_messages(node, SlotArray, "slots", qos.LATCHED)
        wait_until(node, lambda: layers and all(slot.state is OCCUPIED for slot in convert_slots(layers[-1])))
        wait_until(node, lambda: parked_slots and parked_slots[-1].data == choice.slot.id)

        with run_in_background(*PARK, "request", stdout=subprocess.PIPE, text=True) as process:
            wait_until(node, lambda: process.poll() is not None)
        assert f"Parked in slot {choice.slot.id}:" in process.stdout.read()
        process.stdout.close()
        pick_up = messages.build_stamped_pose(Pose.planar(10), messages.build_header("map", 0))
        _, feedback, _ = car.send_goal(Leave.Goal(pick_up=pick_up))
        wait_until(node, lambda: feedback)
        assert (feedback[0].phase, feedback[0].route.poses[-1].pose) == (Leave.Feedback.EXITING, pick_up.pose)
        assert MissionLog().describe_changes(convert_feedback(feedback[0]))[0].startswith("exiting, about")
