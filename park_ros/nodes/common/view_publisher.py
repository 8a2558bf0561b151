"""Publishes the vehicle's markers, and the frames by which RViz finds the slot layer and the vehicle."""

from collections.abc import Callable, Collection

from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import MarkerArray

from park_core.pose import Pose
from park_core.slot import Slot
from park_ros.conversions import Markers, Message
from park_ros.environment import VIEW_FRAMES_TOPIC
from park_ros.nodes.common import qos
from park_ros.nodes.common.base import SuiteNode
from park_ros.topics import get_tf_topics

MAX_STATIC_TRANSFORMS = 1000


class ViewPublisher:
    """Publishes `vehicle_markers` and `view_frames` while they have subscribers.

    `get_view` returns the layer's slots, its frame, and the vehicle's latest pose in it or None.
    """

    def __init__(
        self, node: SuiteNode, get_view: Callable[[], tuple[Collection[Slot], str, Pose | None]], period_s: float
    ) -> None:
        self._get_view = get_view
        self._markers = Markers(node.messages, node.settings)
        self._static_transforms: dict[str, Message] = {}  # by child frame
        self._marker_publisher = node.create_publisher(MarkerArray, "vehicle_markers", qos.LATCHED)
        self._frame_publisher = node.create_publisher(TFMessage, VIEW_FRAMES_TOPIC, qos.LATCHED)
        _, static_topic = get_tf_topics(node.settings)
        node.create_guarded_subscription(TFMessage, static_topic, self._store_static_transforms, qos.STATIC_TRANSFORMS)
        node.create_steady_timer(period_s, self._publish_view)

    def _store_static_transforms(self, message: Message) -> None:
        for transform in message.transforms:
            if len(self._static_transforms) < MAX_STATIC_TRANSFORMS:
                self._static_transforms[transform.child_frame_id] = transform

    def _publish_view(self) -> None:
        if self._frame_publisher.get_subscription_count():
            message = self._markers.build_view_frames(*self._get_view())
            message.transforms.extend(self._static_transforms.values())
            self._frame_publisher.publish(message)
        if self._marker_publisher.get_subscription_count():
            self._marker_publisher.publish(self._markers.build_vehicle_markers(*self._get_view()))
