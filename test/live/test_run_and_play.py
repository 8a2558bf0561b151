"""`park run` and `park play` as processes, and what RViz receives from them."""

import json
import subprocess
import sys

import psutil
import pytest
import yaml

from support.builders import PARK, ROOT, make_observation, make_sighting, run_park
from support.live import collect_messages, run_in_background, wait_until

# isort: split
from nav_msgs.msg import Odometry
from tf2_msgs.msg import TFMessage
from valet_parking.msg import SightingArray, SlotArray
from visualization_msgs.msg import MarkerArray

from park_core.pose import Pose
from park_core.settings import Settings
from park_ros.bag_reader import open_bag
from park_ros.conversions import Messages
from park_ros.environment import FOCUS_FRAME, VIEW_FRAME, VIEW_FRAMES_TOPIC
from park_ros.nodes.clients.client import open_client_node
from park_ros.nodes.clients.player import Player
from park_ros.nodes.common import qos
from park_tools.runners.processes import start_suite

pytestmark = pytest.mark.live


def test_run_restarts_a_killed_node():
    with run_in_background(*PARK, "run", "--hub") as run, open_client_node("viewer", "site") as node:
        layers = collect_messages(node, SlotArray, "slots", qos.LATCHED)
        wait_until(node, lambda: layers)
        mapper, predictor = psutil.Process(run.pid).children()
        mapper.kill()
        node.spin_for_duration(0.5)
        layers.clear()
        wait_until(node, lambda: layers)
        assert predictor.is_running()


def test_late_viewer_receives_a_played_output_bag(drive, tmp_path):
    run_park("replay", drive.bag, "--out", tmp_path, "--write-bag")
    displays = yaml.safe_load((ROOT / "rviz" / "parking.rviz").read_text())["Visualization Manager"]["Displays"]
    marker_topics = [display["Topic"]["Value"] for display in displays if display["Class"].endswith("MarkerArray")]
    foxglove_topics = json.loads((ROOT / "rviz" / "foxglove.json").read_text())["configById"]["3D!map"]["topics"]
    assert set(foxglove_topics) == {f"/parking/{topic}" for topic in marker_topics}
    with open_bag(tmp_path / "outputs") as bag, open_client_node("viewer") as node:
        for _ in Player(node, bag, ()).play_messages(rate=100):
            pass
        arrays = [collect_messages(node, MarkerArray, topic, qos.LATCHED) for topic in marker_topics]
        frames = collect_messages(node, TFMessage, VIEW_FRAMES_TOPIC, qos.LATCHED)
        wait_until(node, lambda: frames and all(arrays))


def test_view_frames_follow_a_vehicle_that_has_only_an_odometry_topic():
    messages = Messages()
    settings = Settings().updated({"frames.base": "car/base", "frames.tf_namespace": "car"})
    with start_suite(settings, log_level="error", nodes=["slot_mapper"]), open_client_node("viewer") as node:
        frames = collect_messages(node, TFMessage, VIEW_FRAMES_TOPIC, qos.STATIC_TRANSFORMS)
        arrays = collect_messages(node, MarkerArray, "vehicle_markers", qos.LATCHED)
        vehicle_tf = collect_messages(node, TFMessage, "/car/tf", qos.STREAM)
        static_publisher = node.create_publisher(TFMessage, "/car/tf_static", qos.STATIC_TRANSFORMS)
        static_publisher.publish(messages.build_transforms("car/base", {"lidar": Pose.planar(1)}, 0))
        odometry_publisher = node.create_publisher(Odometry, "/car/odom", 10)
        detection_publisher = node.create_publisher(SightingArray, "detections", 10)

        def publish_frame():
            now = node.get_clock().now()
            odometry = Odometry(header=messages.build_header("odom", now.nanoseconds), child_frame_id="car/base")
            odometry.pose.pose = messages.build_pose(Pose.planar(40))
            odometry_publisher.publish(odometry)
            observation = make_observation(now.nanoseconds / 1e9, make_sighting(0), frame="car/base")
            detection_publisher.publish(messages.build_observation(observation))

        node.create_timer(0.1, publish_frame)
        wait_until(node, lambda: arrays and any(marker.ns == "vehicle" for marker in arrays[-1].markers))
        frames.clear()
        wait_until(node, lambda: frames)
        links = {item.child_frame_id: item for item in frames[-1].transforms}
        assert set(links) == {VIEW_FRAME, FOCUS_FRAME, "lidar"}
        assert {marker.header.frame_id for marker in arrays[-1].markers} == {links[VIEW_FRAME].header.frame_id}
        assert links[FOCUS_FRAME].transform.translation.x == pytest.approx(40, abs=0.1)
        wait_until(node, lambda: vehicle_tf)
        assert {item.child_frame_id for message in vehicle_tf for item in message.transforms} == {"odom"}


LIST_SHARED_MEMORY = """
from pathlib import Path
from park_ros.nodes.clients.client import open_client_node
with open_client_node("publisher"):
    print(max(path.stat().st_size for path in Path("/dev/shm").iterdir()))
"""


def test_segment_fits_a_container_with_64_mb_of_shared_memory():
    mount = "mount -t tmpfs -o size=64m tmpfs /dev/shm"
    if subprocess.run(f"unshare --mount {mount}", shell=True, capture_output=True).returncode:
        pytest.skip("needs permission to create a mount namespace")
    command = ["unshare", "--mount", "sh", "-c", f'{mount} && exec "$@"', "-", sys.executable, "-c", LIST_SHARED_MEMORY]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert 32 <= int(process.stdout) / 2**20 < 36  # Fast DDS adds its allocator's overhead
    assert "segment is 32.0 MB instead of 128 MB" in process.stderr
