"""The free-space grid and a deep obstacle, through a real mapper."""

import itertools
import time
from dataclasses import replace

import numpy as np
import pytest

from support.builders import make_outline
from support.live import collect_messages, wait_until
from support.surfaces import Block, DrawnDrive

# isort: split
from map_msgs.msg import OccupancyGridUpdate
from nav_msgs.msg import OccupancyGrid
from tf2_msgs.msg import TFMessage
from valet_parking.msg import SightingArray, Slot, SlotArray

from park_core.free_space import FREE, OBSTACLE
from park_core.pose import Pose
from park_core.settings import Settings
from park_ros.conversions import FreeSpaceFollower, Messages
from park_ros.nodes.clients.client import open_client_node
from park_ros.nodes.common import qos
from park_tools.runners.processes import start_suite

pytestmark = pytest.mark.live


def test_mapper_publishes_the_grid_with_updates_and_an_obstacle_ends_vacancy():
    messages, follower, drive = Messages(), FreeSpaceFollower(3.0), DrawnDrive([make_outline(0.6, y=2.5)])
    blocks, steps = [], itertools.count()
    with open_client_node("vehicle") as node, start_suite(Settings(), nodes=["slot_mapper"]):
        pose_publisher = node.create_publisher(TFMessage, "/tf", 10)
        view_publisher = node.create_publisher(SightingArray, "detections", 10)
        node.create_subscription(OccupancyGrid, "free_space", follower.add_message, qos.LATCHED)
        node.create_subscription(OccupancyGridUpdate, "free_space_updates", follower.add_message, qos.STREAM)
        updates = collect_messages(node, OccupancyGridUpdate, "free_space_updates")
        layers = collect_messages(node, SlotArray, "slots", qos.LATCHED)

        def publish_view():
            now_ns, pose = time.time_ns(), Pose.planar(0.25 * (next(steps) % 2))
            pose_publisher.publish(messages.build_transforms("map", {"base_link": pose}, now_ns))
            view = drive.draw_view(blocks, pose).transformed(pose.inverse(), "base_link")
            view_publisher.publish(messages.build_observation(replace(view, stamp_ns=now_ns)))

        def has_cell(value):
            return follower.grid and follower.grid.sample_points(np.array([[1.85, 6.05]]))[0] == value

        node.create_timer(0.1, publish_view)
        wait_until(node, lambda: has_cell(FREE) and layers and any(s.clear_depth_m > 4.9 for s in layers[-1].slots))
        assert layers[-1].slots[0].state == Slot.VACANT
        blocks.append(Block(1.6, 6.0, 2.1, 6.4))
        wait_until(node, lambda: has_cell(OBSTACLE) and updates and layers[-1].slots[0].state == Slot.OCCUPIED)
        late_grids = collect_messages(node, OccupancyGrid, "free_space", qos.LATCHED)
        wait_until(node, lambda: late_grids and OBSTACLE in late_grids[-1].data)
