"""The two ends of the link from a site's sources to its hub."""

from rclpy.qos import QoSProfile
from rclpy.serialization import deserialize_message
from std_msgs.msg import Header
from valet_parking.msg import SightingArray, SightingArrayPrefix

from park_core.slot import Observation
from park_pipeline.sharing import SourceQueues
from park_ros.conversions import Message, convert_observation, convert_observation_prefix, convert_stamp
from park_ros.nodes.common import qos
from park_ros.nodes.common.base import SuiteNode

VIEWS = "source_sightings"
CLOCKS = "source_clocks"
CLOCK_PERIOD_S = 1.0


class Uplink:
    """Publishes one source's observations and clock samples to the hub, under the name `source`."""

    def __init__(self, node: SuiteNode, source: str, profile: QoSProfile = qos.SHARED) -> None:
        self.source = source
        self._node = node
        self._view_publisher = node.create_publisher(SightingArray, node.resolve_hub_input(VIEWS), profile)
        self._clock_publisher = node.create_publisher(Header, node.resolve_hub_input(CLOCKS), qos.CLOCKS)
        node.create_steady_timer(CLOCK_PERIOD_S, self._publish_clock_sample)

    @property
    def problems(self) -> list[str]:
        """One warning while no hub subscribes, and otherwise none."""
        if self._view_publisher.get_subscription_count():
            return []
        return [f"no hub listens on {self._view_publisher.topic_name}"]

    def send_observation(self, observation: Observation) -> None:
        """Publish `observation`, which must be in the hub's frame or in one that is fixed to it."""
        message = self._node.messages.build_observation(observation)
        message.source = self.source
        self._view_publisher.publish(message)

    def _publish_clock_sample(self) -> None:
        self._clock_publisher.publish(self._node.messages.build_header(self.source, self._node.get_time_ns()))


def subscribe_to_sources(node: SuiteNode, queues: SourceQueues) -> None:
    """Feed the hub's `queues` with all sources' observations, still serialised, and with their clock samples."""

    def on_view(data: bytes) -> None:
        name, stamp_ns = convert_observation_prefix(deserialize_message(data, SightingArrayPrefix))
        queues.enqueue_observation(
            name, stamp_ns, lambda: convert_observation(deserialize_message(data, SightingArray)), node.get_time_ns()
        )

    def on_clock_sample(message: Message) -> None:
        queues.add_clock_sample(message.frame_id, convert_stamp(message.stamp), node.get_time_ns())

    for topic in node.list_hub_inputs(VIEWS):
        node.create_guarded_subscription(SightingArray, topic, on_view, qos.FROM_SOURCES, raw=True)
    for topic in node.list_hub_inputs(CLOCKS):
        node.create_guarded_subscription(Header, topic, on_clock_sample, qos.CLOCKS)
