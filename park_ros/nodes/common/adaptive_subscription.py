"""A subscription whose quality of service follows that of the topic's publishers."""

from collections.abc import Callable
from functools import partial

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from park_ros.conversions import Message
from park_ros.nodes.common.base import DISCOVERY_PERIOD_S, SuiteNode


class AdaptiveSubscription:
    """Receives from best-effort, reliable and latched publishers, including a message latched before start-up.

    No single profile does that: a latched message reaches only a transient-local subscription, which does not match
    a volatile publisher. The topic is the configured `name`, resolved by the node, with `suffix` appended.
    """

    def __init__(
        self,
        node: SuiteNode,
        message_type: type,
        name: str,
        callback: Callable[[Message], None],
        depth: int,
        suffix: str = "",
    ) -> None:
        self._node = node
        self._resolve_topic: Callable[[], str] = lambda: node.resolve_input_topic(name) + suffix
        self._topic = self._resolve_topic()
        self._subscribe = partial(
            node.create_guarded_subscription, message_type, callback=callback, is_overridable=False
        )
        self._profile = QoSProfile(depth=depth, reliability=ReliabilityPolicy.BEST_EFFORT)
        self._subscription = self._subscribe(self._topic, profile=self._profile)
        node.create_steady_timer(DISCOVERY_PERIOD_S / 2, self._match_publishers)

    def _match_publishers(self) -> None:
        topic = self._resolve_topic()
        offered = [publisher.qos_profile for publisher in self._node.get_publishers_info_by_topic(topic)]
        if not offered:
            return
        profile = QoSProfile(depth=self._profile.depth)
        if any(offer.reliability != ReliabilityPolicy.RELIABLE for offer in offered):
            profile.reliability = ReliabilityPolicy.BEST_EFFORT
        if all(offer.durability == DurabilityPolicy.TRANSIENT_LOCAL for offer in offered):
            profile.durability = DurabilityPolicy.TRANSIENT_LOCAL
        if (topic, profile) != (self._topic, self._profile):
            self._node.destroy_subscription(self._subscription)
            self._topic, self._profile = topic, profile
            self._subscription = self._subscribe(topic, profile=profile)
