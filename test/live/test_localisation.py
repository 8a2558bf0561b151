"""The mapper node as a localiser, over DDS. The test publishes simulated sightings and odometry."""

import math
import sys

import numpy as np
import pytest

from support.live import collect_messages, has_diagnostic_message, run_in_background, wait_until

# isort: split
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseWithCovarianceStamped
from tf2_msgs.msg import TFMessage
from valet_parking.msg import SightingArray

from park_core.arrays import NS_PER_S
from park_core.pose import Pose
from park_core.settings import Settings
from park_core.slot import Outline
from park_io.site_map import SiteMap, read_any_layer
from park_perception.slot_map import Track
from park_ros.conversions import Messages, convert_pose
from park_ros.nodes.clients.client import open_client_node
from park_tools.simulator.driving.garage import build_garage
from park_tools.simulator.driving.sightings import SightingModel

GARAGE = build_garage(np.random.default_rng(3), 2, 40, "periodic")
MODEL = SightingModel(distortion_m=0.0, ghost_probability=0.0)
START_M = 12.0
messages = Messages()


def start_mapper(*parameters):
    options = [part for parameter in parameters for part in ("-p", parameter)]
    return run_in_background(sys.executable, "-m", "park_ros.nodes.slot_mapper", "--ros-args", *options)


class Vehicle:
    """Drives along the first aisle. Its odometry starts at zero, and overstates distance by 5%."""

    def __init__(self, node):
        self.node = node
        self.distance_m = 0.0
        self.map_from_odom = None
        self.random = np.random.default_rng(0)
        self.tf = node.create_publisher(TFMessage, "/tf", 100)
        self.detections = node.create_publisher(SightingArray, "detections", 100)
        self.sightings = collect_messages(node, SightingArray, "sightings")
        self.transforms = collect_messages(node, TFMessage, "/tf")
        self.poses = collect_messages(node, PoseWithCovarianceStamped, "pose")
        self.diagnostics = collect_messages(node, DiagnosticArray, "/diagnostics")
        wait_until(node, lambda: self.detections.get_subscription_count() and node.count_publishers("sightings"))

    def drive_until(self, condition, max_distance_m=6.0):
        def send_view():
            self.distance_m = min(self.distance_m + 0.1, max_distance_m)
            now_ns = self.node.get_clock().now().nanoseconds
            if self.map_from_odom:
                self.tf.publish(messages.build_transforms("map", {"odom": self.map_from_odom}, now_ns - NS_PER_S // 5))
            odometry = {"base_link": Pose.planar(1.05 * self.distance_m)}
            self.tf.publish(messages.build_transforms("odom", odometry, now_ns))
            view = MODEL.simulate_view(GARAGE, [START_M + self.distance_m, 0, 0], now_ns, self.random)
            self.detections.publish(messages.build_observation(view))

        timer = self.node.create_timer(0.1, send_view)
        wait_until(self.node, condition)
        self.node.destroy_timer(timer)

    def get_corrections(self):
        """Return the transforms to odom that the mapper has published; the test's own have z > 0."""
        transforms = [message.transforms[0] for message in self.transforms]
        return [entry for entry in transforms if entry.child_frame_id == "odom" and entry.transform.translation.z == 0]


def test_mapper_publishes_its_correction_until_another_localiser_appears():
    with start_mapper("localisation.latency_s:=0.0"), open_client_node("vehicle") as node:
        vehicle = Vehicle(node)
        vehicle.drive_until(lambda: vehicle.distance_m == 6 and len(vehicle.get_corrections()) > 40)
        correction, pose = vehicle.get_corrections()[-1], vehicle.poses[-1]
        assert correction.header.frame_id == pose.header.frame_id == vehicle.sightings[-1].header.frame_id == "map"
        map_from_odom = convert_pose(correction.transform.translation, correction.transform.rotation)
        position = convert_pose(pose.pose.pose.position, pose.pose.pose.orientation).position
        assert math.dist(map_from_odom.apply(np.array([6.3, 0, 0])), position) < 0.05
        assert position[0] == pytest.approx(vehicle.sightings[-1].viewpoint.position.x, abs=0.1)
        assert 0 < pose.pose.covariance[0] < 1
        figures = {entry.key for message in vehicle.diagnostics for entry in message.status[0].values}
        assert {"image_latency_s", "distance_scale", "view_scale", "loop_closures"} <= figures

        vehicle.map_from_odom = Pose.planar(100, z=0.5)
        vehicle.drive_until(lambda: vehicle.sightings[-1].viewpoint.position.x > 100)
        view_count, correction_count = len(vehicle.sightings), len(vehicle.get_corrections())
        vehicle.drive_until(lambda: len(vehicle.sightings) > view_count + 10)
        assert len(vehicle.get_corrections()) <= correction_count + 1


def test_mapper_writes_nothing_until_initialpose_resolves_a_regular_site(tmp_path):
    path = tmp_path / "site.db"
    site = SiteMap(Settings().updated({"site.file": str(path)}), writable=True)
    for slot_id, corners in enumerate(GARAGE.corners, start=1):
        site.map.tracks.insert_track(Track.from_survey(slot_id, Outline(corners)))
        site.map.layer.mark_changed(slot_id)
    site.pop_changes(0)
    site.close()
    with start_mapper(f"site.file:={path}", "localisation.latency_s:=0.0"), open_client_node("vehicle") as node:
        vehicle = Vehicle(node)
        hints = node.create_publisher(PoseWithCovarianceStamped, "/initialpose", 1)
        vehicle.drive_until(
            lambda: vehicle.distance_m == 3 and has_diagnostic_message(vehicle.diagnostics, "/initialpose"), 3
        )
        assert vehicle.sightings[-1].header.frame_id == "map_local"
        assert min(sighting.slot_id for sighting in vehicle.sightings[-1].sightings) > len(GARAGE.corners)
        assert {slot.last_seen_ns for slot in read_any_layer(path, Settings())[1]} == {0}

        hint = PoseWithCovarianceStamped(header=messages.build_header("moon", 0))
        hint.pose.pose = messages.build_pose(Pose.planar(START_M + 3.4, 0.3, 0.1))
        hints.publish(hint)
        vehicle.drive_until(lambda: has_diagnostic_message(vehicle.diagnostics, "expected frames.map"), 3)
        hint.header.frame_id = "map"
        hints.publish(hint)
        vehicle.drive_until(lambda: vehicle.sightings[-1].header.frame_id == vehicle.poses[-1].header.frame_id == "map")
        assert vehicle.poses[-1].pose.pose.position.x == pytest.approx(START_M + vehicle.distance_m, abs=0.8)
    assert len(read_any_layer(path, Settings())[1]) == len(GARAGE.corners)
