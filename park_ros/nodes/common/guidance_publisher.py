"""Publishes a vehicle's guidance on the topics that planners use."""

import time

from geometry_msgs.msg import PoseStamped
from rclpy.publisher import Publisher
from rclpy.qos import QoSProfile
from std_msgs.msg import UInt64
from std_srvs.srv import Trigger
from valet_parking.msg import SlotChoice

from park_predict.choice import NoChoice, get_slot_id
from park_predict.mission import Approach, DockPoseGate, Guidance
from park_ros.conversions import Message
from park_ros.nodes.common import qos
from park_ros.nodes.common.base import SuiteNode

REPEAT_PERIOD_S = 0.25  # a topic is then silent for at most twice this, which is half of `qos.GUIDANCE_DEADLINE`


class DeadlinePublisher:
    """Publishes `SlotChoice` messages, and repeats the `latest` one when necessary to keep the topic's deadline."""

    def __init__(self, node: SuiteNode, topic: str, profile: QoSProfile) -> None:
        self.latest: Message | None = None
        self._publisher = node.create_publisher(SlotChoice, topic, profile)
        self._published_s = 0.0
        node.create_steady_timer(REPEAT_PERIOD_S, self._repeat_message, in_standby=True)

    def publish(self, message: Message) -> None:
        """Publish `message`."""
        self.latest = message
        self._published_s = time.monotonic()
        self._publisher.publish(message)

    def _repeat_message(self) -> None:
        if self.latest and time.monotonic() - self._published_s > REPEAT_PERIOD_S:
            self.publish(self.latest)


class GuidancePublisher:
    """Owns `chosen_slot`, `goal_pose`, `approach`, `dock_pose`, `parked_slot` and the service `resume_dock_pose`."""

    def __init__(self, node: SuiteNode) -> None:
        self._node = node
        self._choice_publisher = DeadlinePublisher(node, "chosen_slot", qos.CHOICE)
        self._approach_publisher = DeadlinePublisher(node, "approach", qos.APPROACH)
        self._dock_publisher = node.create_publisher(PoseStamped, "dock_pose", qos.STREAM)
        self._parked_publisher = node.create_publisher(UInt64, "parked_slot", qos.LATCHED)
        self._goal_publisher = self._create_goal_publisher()
        self._spare_goal_publisher = self._create_goal_publisher()
        self._dock_gate = DockPoseGate()
        self._chosen_id = 0
        self._committed_id = 0
        node.create_service(Trigger, "resume_dock_pose", self._on_resume_request)

    def publish_guidance(self, guidance: Guidance, frame: str) -> None:
        """Publish each part that `guidance` has. `frame` is the layer's."""
        messages = self._node.messages
        if guidance.is_goal_withdrawn:
            self._discard_latched_goal()
        if guidance.choice:
            committed_id = get_slot_id(guidance.choice) if guidance.progress else 0
            if committed_id not in (0, self._committed_id):
                self._dock_gate.follow_slot(committed_id)
            self._committed_id = committed_id
            self._chosen_id = get_slot_id(guidance.choice)
            header = messages.build_header(frame, self._node.get_time_ns())
            self._choice_publisher.publish(messages.build_choice(guidance.choice, header))
            if isinstance(guidance.choice, NoChoice):
                self._approach_publisher.latest = self._choice_publisher.latest
            if guidance.goal:
                self._goal_publisher.publish(messages.build_stamped_pose(guidance.goal, header))
        if guidance.approach:
            self._publish_approach(guidance.approach)
        if guidance.parked_slot_id is not None:
            self._parked_publisher.publish(UInt64(data=guidance.parked_slot_id))

    def _publish_approach(self, approach: Approach) -> None:
        messages = self._node.messages
        header = messages.build_header(approach.frame, approach.stamp_ns)
        self._approach_publisher.publish(messages.build_choice(approach.choice, header))
        if not self._dock_publisher.get_subscription_count():
            self._dock_gate.follow_slot(0)
        elif dock_pose := self._dock_gate.filter_approach(approach):
            self._dock_publisher.publish(messages.build_stamped_pose(dock_pose, header))

    def _create_goal_publisher(self) -> Publisher:
        return self._node.create_publisher(PoseStamped, "goal_pose", qos.LATCHED)

    def _discard_latched_goal(self) -> None:
        """Only destroying a publisher deletes its latched message.

        The spare publisher has been discovered already, so that volatile subscribers do not miss the next goal.
        """
        self._node.destroy_publisher(self._goal_publisher)
        self._goal_publisher = self._spare_goal_publisher
        self._spare_goal_publisher = self._create_goal_publisher()

    def _on_resume_request(self, request: Message, response: Message) -> Message:
        response.success = self._chosen_id != 0
        response.message = f"slot_{self._chosen_id}" if response.success else "no slot is chosen"
        if response.success:
            self._dock_gate.follow_slot(self._chosen_id)
        return response
