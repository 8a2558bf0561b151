"""A test node that drives a running suite: it supplies the inputs, collects the outputs and calls the services."""

import itertools
import time
from dataclasses import replace

import numpy as np

from support.builders import make_observation
from support.live import collect_messages, wait_until

# isort: split
from diagnostic_msgs.msg import DiagnosticArray
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.msg import Log
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from sensor_msgs.msg import Image
from tf2_msgs.msg import TFMessage
from valet_parking.msg import SightingArray, SlotArray, SlotChoice

from park_core.pose import Pose
from park_ros.conversions import Messages
from park_ros.nodes.common import qos

CAMERA_TOPIC = "camera/view"
PERIOD_S = 0.1
messages = Messages()


class RunningVehicle:
    """Publishes a pose, images while `has_camera`, and detections of `sightings` (in the map) unless that is empty."""

    def __init__(self, node, suite):
        self.node = node
        self.suite = suite
        self.sightings = []
        self.has_camera = False
        self.has_pose = True
        self.speed_m_per_s = 0.0
        self.x = 0.0
        self.choices = collect_messages(node, SlotChoice, "chosen_slot", qos.LATCHED)
        self.layers = collect_messages(node, SlotArray, "slots", qos.LATCHED)
        self.logs = collect_messages(node, Log, "/rosout")
        self._statuses = {}
        self._clients = {}
        self._steps = itertools.count()
        self._random = np.random.default_rng(0)
        self._scene = self._random.integers(60, 120, (64, 64, 3), np.uint8)
        self._camera = None
        self._pose_publisher = node.create_publisher(TFMessage, "/tf", 10)
        self._view_publisher = node.create_publisher(SightingArray, "detections", 10)
        node.create_subscription(DiagnosticArray, "/diagnostics", self._store_statuses, 100)
        node.create_timer(PERIOD_S, self._publish_inputs)

    def call_service(self, service_type, name, **fields):
        if name not in self._clients:
            self._clients[name] = self.node.create_client(service_type, name)
        wait_until(self.node, self._clients[name].service_is_ready)
        future = self._clients[name].call_async(service_type.Request(**fields))
        wait_until(self.node, future.done)
        return future.result()

    def change_state(self, node_name, transition_id):
        transition = Transition(id=transition_id)
        return self.call_service(ChangeState, f"{node_name}/change_state", transition=transition).success

    def set_parameter(self, node_name, name, value):
        parameters = [Parameter(name, value=value).to_parameter_msg()]
        return self.call_service(SetParameters, f"{node_name}/set_parameters", parameters=parameters).results[0]

    def wait_for_status(self, node_name, level, text="", **expected_figures):
        """Return the figures of the node's next status that has `level`, `text` and `expected_figures`."""

        def get_figures():
            return {value.key: float(value.value) for value in self._statuses[node_name].values}

        def has_status():
            status = self._statuses.get(node_name)
            if status is None or status.level != level or text not in status.message:
                return False
            return expected_figures.items() <= get_figures().items()

        self._statuses.pop(node_name, None)
        wait_until(self.node, has_status)
        return get_figures()

    def wait_for_choice(self, condition=lambda choice: choice.available):
        self.choices.clear()
        wait_until(self.node, lambda: self.choices and condition(self.choices[-1]))
        return self.choices[-1]

    def wait_for_log(self, text):
        wait_until(self.node, lambda: any(text in log.msg for log in self.logs))

    def _store_statuses(self, message):
        self._statuses |= {status.name.removeprefix("/parking/"): status for status in message.status}

    def _publish_inputs(self):
        self.x += self.speed_m_per_s * PERIOD_S
        now_ns = time.time_ns()
        pose = Pose.planar(self.x + 0.25 * (next(self._steps) % 2))  # the mapper counts only views after a motion
        if self.has_pose:
            self._pose_publisher.publish(messages.build_transforms("map", {"base_link": pose}, now_ns))
        if self.has_camera:
            self._camera = self._camera or self.node.create_publisher(Image, CAMERA_TOPIC, qos.SENSOR)
            image = self._scene + self._random.integers(0, 8, self._scene.shape, np.uint8)
            self._camera.publish(messages.build_image(image, messages.build_header("base_link", now_ns)))
        if self.sightings:
            view = make_observation(0, *self.sightings).transformed(pose.inverse(), "base_link")
            view = replace(view, stamp_ns=now_ns, viewpoint=Pose.planar())
            self._view_publisher.publish(messages.build_observation(view))
