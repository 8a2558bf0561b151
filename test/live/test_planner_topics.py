"""What a planner receives from a real mapper and predictor, which a test node feeds with detections."""

import itertools
import time
from dataclasses import replace

import numpy as np
import pytest

from support.builders import OCCUPIED, make_observation, make_sighting
from support.live import call_choose_slot, collect_messages, has_diagnostic_message, wait_until

# isort: split
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped
from map_msgs.msg import OccupancyGridUpdate
from nav_msgs.msg import OccupancyGrid
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage
from valet_parking.msg import SightingArray, SlotChoice
from valet_parking.srv import ChooseSlot
from visualization_msgs.msg import MarkerArray

from park_core.pose import Pose
from park_core.settings import Settings
from park_predict.manoeuvre import Keepout
from park_ros.conversions import Messages
from park_ros.nodes.clients.client import open_client_node
from park_ros.nodes.common import qos
from park_tools.runners.processes import start_suite

pytestmark = pytest.mark.live
messages = Messages()


def start_detections(node, sightings):
    """Publish views of the current contents of `sightings`, from a vehicle that moves back and forth."""
    pose_publisher = node.create_publisher(TFMessage, "/tf", 10)
    view_publisher = node.create_publisher(SightingArray, "detections", 10)
    steps = itertools.count()

    def publish_view():
        now_ns, pose = time.time_ns(), Pose.planar(0.25 * (next(steps) % 2))
        pose_publisher.publish(messages.build_transforms("map", {"base_link": pose}, now_ns))
        view = make_observation(0, *sightings).transformed(pose.inverse(), "base_link")
        view_publisher.publish(messages.build_observation(replace(view, stamp_ns=now_ns, viewpoint=Pose.planar())))

    node.create_timer(0.1, publish_view)


def test_the_veto_reads_a_latched_grid_and_its_updates_and_a_killed_mapper_resumes(tmp_path):
    settings = Settings().updated({"site.file": str(tmp_path / "site.db"), "mapper.obstacle_topic": "/grid"})
    sightings = [make_sighting(0), make_sighting(0, OCCUPIED, y=-3, width=-2.5, reach=(0, -5))]
    with open_client_node("vehicle") as node, start_suite(settings, nodes=["availability_predictor"]):
        grid = messages.build_keepout(Keepout(np.zeros(2), np.zeros((100, 100), bool)), messages.build_header("map", 1))
        node.create_publisher(OccupancyGrid, "/grid", qos.LATCHED).publish(grid)
        update_publisher = node.create_publisher(OccupancyGridUpdate, "/grid_updates", qos.LATCHED)
        update = OccupancyGridUpdate(x=12, y=55, width=2, height=1, data=[0, 0])
        choices = collect_messages(node, SlotChoice, "chosen_slot")
        diagnostics = collect_messages(node, DiagnosticArray, "/diagnostics")
        markers = collect_messages(node, MarkerArray, "slot_markers", qos.LATCHED)

        def count_labels():
            return sum(marker.ns == "ids" for marker in markers[-1].markers) if markers else 0

        start_detections(node, sightings)
        with start_suite(settings, nodes=["slot_mapper"]) as first_suite:
            wait_until(node, lambda: count_labels() == 2 and has_diagnostic_message(diagnostics, "none is stamped"))
            wait_until(node, lambda: choices and choices[-1].error_code == SlotChoice.NO_OBSTACLE_GRID)
            assert call_choose_slot(node, ChooseSlot.Request()).error_code != SlotChoice.NONE
            assert not any(choice.available for choice in choices)
            sightings.pop()
            node.create_timer(0.2, lambda: update_publisher.publish(update))
            wait_until(node, lambda: count_labels() == 1 and choices[-1].available)
            update.data = [100, 100]
            wait_until(node, lambda: choices[-1].error_code == SlotChoice.NO_VACANT_SLOT)
            update.data = [0, 0]
            wait_until(node, lambda: choices[-1].available)
            slot_id = choices[-1].slot.id
            node.spin_for_duration(1.5)
            first_suite.processes["slot_mapper"].kill()
        wait_until(node, lambda: not choices[-1].available)
        with start_suite(settings, nodes=["slot_mapper"]):
            wait_until(node, lambda: choices[-1].available)
            assert choices[-1].slot.id == slot_id


def test_dock_poses_follow_one_slot_and_the_latched_goal_is_never_stale():
    settings = Settings().updated({"predictor.input_timeout_s": 30.0})
    sightings = [make_sighting(0), make_sighting(2.5, OCCUPIED)]
    with (
        open_client_node("planner") as node,
        start_suite(settings, nodes=["slot_mapper", "availability_predictor"]),
    ):
        dock_poses = collect_messages(node, PoseStamped, "dock_pose")
        approaches = collect_messages(node, SlotChoice, "approach")
        volatile_goals = collect_messages(node, PoseStamped, "goal_pose")
        start_detections(node, sightings)
        wait_until(node, lambda: dock_poses)
        early_goals = collect_messages(node, PoseStamped, "goal_pose", qos.LATCHED)
        wait_until(node, lambda: early_goals)
        assert early_goals[0].pose.position.x == pytest.approx(1.25, abs=0.1)

        sightings[0] = make_sighting(0, OCCUPIED)
        wait_until(node, lambda: approaches and not approaches[-1].available)
        late_goals = collect_messages(node, PoseStamped, "goal_pose", qos.LATCHED)
        node.spin_for_duration(0.5)
        approaches.clear()
        volatile_goals.clear()
        sightings[1] = make_sighting(2.5)
        wait_until(node, lambda: len(approaches) > 15 and late_goals and volatile_goals)
        assert {round(goal.pose.position.x) for goal in late_goals + volatile_goals} == {4}
        assert {round(pose.pose.position.x) for pose in dock_poses} == {1}

        client = node.create_client(Trigger, "resume_dock_pose")
        wait_until(node, client.service_is_ready)
        future = client.call_async(Trigger.Request())
        wait_until(node, lambda: future.done() and round(dock_poses[-1].pose.position.x) == 4)
        assert future.result().message == f"slot_{approaches[-1].slot.id}"
