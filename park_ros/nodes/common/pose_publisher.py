"""Publishes the localiser's pose and its correction of the odometry, and passes `initialpose` to it."""

import math
import time
from collections import deque

import numpy as np
from geometry_msgs.msg import PoseWithCovariance, PoseWithCovarianceStamped
from tf2_msgs.msg import TFMessage

from park_core.arrays import NS_PER_S
from park_core.errors import InputError
from park_core.pose import Pose
from park_core.transform_buffer import TransformBuffer
from park_perception.localisation import Localiser, PoseEstimate
from park_ros.conversions import Message, convert_pose, get_frame_id
from park_ros.nodes.common import qos
from park_ros.nodes.common.base import SuiteNode
from park_ros.topics import get_tf_topics

PUBLISH_PERIOD_S = 0.1
TRANSFORM_LEAD_NS = NS_PER_S // 4  # stamped ahead, as AMCL does, so that a lookup at the present time succeeds
DISCOVERY_DELAY_S = 3.0  # the time in which a slow localiser of the user's appears on tf
MAX_REMEMBERED_TRANSFORMS = 200
X_INDEX, Y_INDEX, YAW_INDEX = 0, 7, 35  # of the variances in a ROS covariance


class EchoFilteringBuffer(TransformBuffer):
    """Ignores this node's own transforms when they return on tf, where they would look like another localiser's."""

    def __init__(self) -> None:
        super().__init__()
        self.published: deque[tuple[str, str, int, float]] = deque(maxlen=MAX_REMEMBERED_TRANSFORMS)

    def receive_transform(
        self, parent: str, child: str, stamp_ns: int, pose: Pose, static: bool = False, received_ns: int | None = None
    ) -> None:
        """Add the transform unless its frames, its stamp and its x are in `published`."""
        if (parent, child, stamp_ns, float(pose.position[0])) not in self.published:
            super().receive_transform(parent, child, stamp_ns, pose, static, received_ns)


class PosePublisher:
    """Publishes `pose` and the transform from the layer's frame to the root of tf, unless tf has another localiser."""

    def __init__(self, node: SuiteNode, localiser: Localiser, transforms: EchoFilteringBuffer) -> None:
        self._node = node
        self._localiser = localiser
        self._transforms = transforms
        self._first_estimate_s = math.inf
        self._published_ns = 0
        tf_topic, _ = get_tf_topics(node.settings)
        self._pose_publisher = node.create_publisher(PoseWithCovarianceStamped, "pose", qos.STREAM)
        self._tf_publisher = node.create_publisher(TFMessage, tf_topic, qos.STREAM)
        hint_topic = tf_topic.removesuffix("tf") + "initialpose"
        node.create_guarded_subscription(PoseWithCovarianceStamped, hint_topic, self._on_initial_pose, qos.SENSOR)
        node.create_steady_timer(PUBLISH_PERIOD_S, self._publish_estimate)

    def _publish_estimate(self) -> None:
        estimate = self._localiser.get_pose_estimate()
        if estimate is None or estimate.stamp_ns == self._published_ns:
            return
        self._published_ns = estimate.stamp_ns
        self._first_estimate_s = min(self._first_estimate_s, time.monotonic())
        self._pose_publisher.publish(self._build_pose_message(estimate))
        if (
            self._node.settings.localisation.publish_tf
            and time.monotonic() - self._first_estimate_s > DISCOVERY_DELAY_S
        ):
            stamp_ns, children = estimate.stamp_ns + TRANSFORM_LEAD_NS, {estimate.root_frame: estimate.root_pose}
            x = float(estimate.root_pose.position[0])
            self._transforms.published.append((estimate.frame, estimate.root_frame, stamp_ns, x))
            self._tf_publisher.publish(self._node.messages.build_transforms(estimate.frame, children, stamp_ns))

    def _build_pose_message(self, estimate: PoseEstimate) -> Message:
        messages = self._node.messages
        covariance = np.zeros(36)
        covariance[[X_INDEX, Y_INDEX]] = estimate.position_sigma_m**2
        covariance[YAW_INDEX] = estimate.yaw_sigma_rad**2
        pose = PoseWithCovariance(pose=messages.build_pose(estimate.pose), covariance=covariance)
        return PoseWithCovarianceStamped(header=messages.build_header(estimate.frame, estimate.stamp_ns), pose=pose)

    def _on_initial_pose(self, message: Message) -> None:
        if self._localiser.follows_external_pose:
            return  # it is meant for the user's localiser
        frame, map_frame = get_frame_id(message), self._node.settings.frames.map
        if frame != map_frame:
            raise InputError(f"header.frame_id is '{frame}'; expected frames.map, '{map_frame}'")
        x_variance, y_variance, yaw_variance = variances = message.pose.covariance[[X_INDEX, Y_INDEX, YAW_INDEX]]
        if not all(0 <= variance < math.inf for variance in variances):
            raise InputError(f"the variances of x, y and yaw are {variances.tolist()}; expected finite values >= 0")
        pose = convert_pose(message.pose.pose.position, message.pose.pose.orientation)
        self._localiser.set_initial_pose(pose, math.sqrt(max(x_variance, y_variance)), math.sqrt(yaw_variance))
