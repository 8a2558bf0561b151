"""The interface that the readers of MCAP, sqlite3 and ROS 1 files share."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from rosbags.typesys.msg import normalize_msgtype

from park_ros.topics import TF_MESSAGE

ROS1_TF_MESSAGE = "tf/msg/tfMessage"
TRANSIENT_LOCAL = re.compile(r"durability\W+(1|transient_local)\b")  # a number before Jazzy


@dataclass(frozen=True)
class Channel:
    """A recorded topic."""

    topic: str
    message_type: str
    is_ros1: bool  # its messages have ROS 1's serialisation, not CDR
    is_latched: bool

    @classmethod
    def from_ros1(cls, topic: str, message_type: str, latching: object) -> "Channel":
        """Build a channel from the fields of a ROS 1 connection header."""
        message_type = normalize_msgtype(message_type)
        message_type = TF_MESSAGE if message_type == ROS1_TF_MESSAGE else message_type
        return cls(topic, message_type, is_ros1=True, is_latched=str(latching) in ("1", "true"))

    @classmethod
    def from_ros2(cls, topic: str, message_type: str, offered_qos_profiles: str) -> "Channel":
        """Build a channel from rosbag2's topic metadata. The QoS profiles are YAML text."""
        return cls(topic, message_type, is_ros1=False, is_latched=bool(TRANSIENT_LOCAL.search(offered_qos_profiles)))


class Record(NamedTuple):
    """A serialised message, with the time at which the recorder received it."""

    channel: Channel
    time_ns: int
    data: bytes


class Index(NamedTuple):
    """What a file contains."""

    message_counts: list[tuple[Channel, int]]
    start_ns: int


class Storage(ABC):
    """One file of a bag. Damage raises whatever the underlying library raises."""

    @abstractmethod
    def read_index(self) -> Index:
        """Return the file's own summary. Raise if it has none."""

    @abstractmethod
    def read_indexed(self, topics: Collection[str]) -> Iterator[Record]:
        """Yield the records of `topics` in time order. It requires that `read_index` has succeeded."""

    @abstractmethod
    def scan_records(self) -> Iterator[Record]:
        """Yield all records in file order without the index, as after a power loss."""
