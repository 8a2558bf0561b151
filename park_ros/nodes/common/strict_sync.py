"""Groups images with `message_filters`, which passes only complete sets."""

from collections.abc import Callable

from park_core.errors import InputError
from park_perception.camera import MAX_OPEN_GROUPS, Group
from park_ros.conversions import Message, convert_stamp

try:
    from message_filters import ApproximateTimeSynchronizer, SimpleFilter
except ModuleNotFoundError as error:
    raise InputError("cameras.strict_sync needs the ROS package message_filters") from error


class StrictSync:
    """Calls `on_group` for each set that has one image of every topic, all within `max_skew_s`."""

    def __init__(self, topics: list[str], max_skew_s: float, on_group: Callable[[Group[Message]], None]) -> None:
        self._filters = {topic: SimpleFilter() for topic in topics}
        self._complete_sets: list[tuple[Message, ...]] = []
        self._on_group = on_group
        synchroniser = ApproximateTimeSynchronizer(list(self._filters.values()), MAX_OPEN_GROUPS, max_skew_s + 1e-9)
        synchroniser.registerCallback(lambda *messages: self._complete_sets.append(messages))

    def add_image(self, topic: str, message: Message) -> None:
        """Add an image, and process the set that it completes, if any."""
        self._filters[topic].signalMessage(message)
        # Outside the synchroniser's callback, where an exception would leave its lock held.
        while self._complete_sets:
            messages = self._complete_sets.pop(0)
            stamp_ns = min(convert_stamp(message.header.stamp) for message in messages)
            self._on_group(Group(stamp_ns, dict(zip(self._filters, messages, strict=True))))
