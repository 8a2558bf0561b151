"""Publishes a bag's messages, with its time on /clock."""

import time
from collections.abc import Collection, Iterator

from rclpy.publisher import Publisher
from rclpy.qos import QoSProfile
from rosgraph_msgs.msg import Clock

from park_core.arrays import NS_PER_S
from park_core.errors import InputError
from park_ros.bag_reader import Bag
from park_ros.conversions import StandardMessages, get_message_class
from park_ros.nodes.clients.client import ClientNode
from park_ros.nodes.common import qos
from park_ros.nodes.common.base import SIM_TIME_PREFIX
from park_ros.nodes.common.sharing import CLOCKS, VIEWS
from park_ros.topics import COMPRESSED_IMAGE, RAW_IMAGE, TF_STATIC

CLOCK_TOPIC = "/clock"
CLOCK_PERIOD_NS = NS_PER_S // 20
DISCOVERY_WAIT_S = 1.0  # for the remaining subscribers to match after the first has


class Player:
    """Publishes `topics` of `bag`, or else all topics whose message types are installed."""

    def __init__(self, node: ClientNode, bag: Bag, topics: Collection[str]) -> None:
        if missing_topics := set(topics) - bag.types.keys():
            raise InputError(f"{bag.path} has no topic {min(missing_topics)}")
        self._node = node
        self._bag = bag
        self._clock_publisher = node.create_publisher(Clock, CLOCK_TOPIC, qos.STREAM)
        self.publishers: dict[str, Publisher] = {}  # by recorded topic
        for topic in topics or bag.types.keys() - {CLOCK_TOPIC}:
            try:
                message_class = get_message_class(bag.types[topic])
            except (ImportError, AttributeError, ValueError):
                node.get_logger().warning(f"skipping {topic}: {bag.types[topic]} is not installed")
                continue
            self.publishers[topic] = node.create_publisher(
                message_class, _remap_source_topic(topic), self._select_qos(topic)
            )
        if not self.publishers:
            raise InputError(f"{bag.path} has no topic that can be played")

    def wait_for_subscribers(self, timeout_s: float) -> bool:
        """Wait until a camera topic, or without one any topic, has a subscriber. Return False after `timeout_s`."""
        topics = [topic for topic in self.publishers if self._is_image(topic)] or list(self.publishers)
        has_subscriber = self._node.spin_until(
            lambda: any(self.publishers[topic].get_subscription_count() for topic in topics), timeout_s
        )
        if has_subscriber:
            self._node.spin_for_duration(DISCOVERY_WAIT_S)
        return has_subscriber

    def play_messages(self, rate: float) -> Iterator[None]:
        """Publish the messages at `rate` times their recorded speed, and yield after each."""
        start_s = time.monotonic()
        first_ns = None
        clock_ns = 0
        for topic, time_ns, data in self._bag.read_records(self.publishers):
            if first_ns is None:
                first_ns = clock_ns = time_ns
            while clock_ns <= time_ns:
                self._wait_until(start_s + (clock_ns - first_ns) / NS_PER_S / rate)
                self._clock_publisher.publish(Clock(clock=StandardMessages().build_time(clock_ns)))
                clock_ns += CLOCK_PERIOD_NS
            self._wait_until(start_s + (time_ns - first_ns) / NS_PER_S / rate)
            try:
                self.publishers[topic].publish(self._bag.as_cdr(topic, data))
            except InputError as error:
                self._node.get_logger().warning(str(error), throttle_duration_sec=10.0)
            yield

    def _wait_until(self, monotonic_s: float) -> None:
        self._node.spin_for_duration(monotonic_s - time.monotonic())

    def _select_qos(self, topic: str) -> QoSProfile:
        """Return a reliable profile, which any subscriber matches, with the topic's recorded durability."""
        if self._is_image(topic):
            return qos.LATCHED if topic in self._bag.latched_topics else qos.DEBUG_IMAGE
        if topic.endswith(TF_STATIC) or topic in self._bag.latched_topics:
            return qos.STATIC_TRANSFORMS
        return qos.STREAM

    def _is_image(self, topic: str) -> bool:
        return self._bag.types[topic] in (RAW_IMAGE, COMPRESSED_IMAGE)


def _remap_source_topic(topic: str) -> str:
    """Return `topic`, with `SIM_TIME_PREFIX` if it is a hub's input, so that a recording never feeds a live hub."""
    namespace, _, name = topic.rpartition("/")
    if name in (VIEWS, CLOCKS) and not topic.endswith(SIM_TIME_PREFIX + name):
        return f"{namespace}/{SIM_TIME_PREFIX}{name}"
    return topic
