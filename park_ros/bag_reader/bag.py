"""A bag as one stream of messages."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from itertools import islice
from pathlib import Path

import zstandard

from park_core.errors import InputError
from park_core.settings import Settings
from park_ros.bag_reader.files import COMPRESSION_SUFFIX, BagFile, list_bag_files, merge_records
from park_ros.conversions import Message, get_frame_id, load_typestore
from park_ros.topics import (
    CAMERA_INFO,
    COMPRESSED_IMAGE,
    RAW_IMAGE,
    TF_MESSAGE,
    InputTopics,
    TopicSample,
    find_inputs,
    find_odometry,
    get_tf_topics,
    to_absolute_topic,
)

MAX_MESSAGE_BYTES = 1 << 28
MAX_SAMPLE_ATTEMPTS = 3


class Bag:
    """The topics and messages of the bag at `path`. Topic names are absolute."""

    def __init__(self, path: Path, files: list[BagFile]) -> None:
        self.path = path
        self.counts: Counter[str] = Counter()
        self.types: dict[str, str] = {}
        self.latched_topics: set[str] = set()  # recorded with transient-local durability
        self._files = files
        self._absolute_topics: dict[str, str] = {}  # by recorded name, which may lack the leading slash in ROS 1
        message_counts = [(channel, count) for file in files for channel, count in file.index.message_counts if count]
        if not message_counts:
            cause = next((file.loss for file in files if file.loss), "it contains no bag file with messages")
            raise InputError(f"{path} cannot be read: {cause}")
        if len({channel.is_ros1 for channel, _ in message_counts}) > 1:
            raise InputError(f"{path} contains both ROS 1 and ROS 2 messages; give one of its files")
        self._is_ros1 = message_counts[0][0].is_ros1
        for channel, count in message_counts:
            topic = self._absolute_topics[channel.topic] = to_absolute_topic(channel.topic)
            self.counts[topic] += count
            self.types[topic] = channel.message_type
            if channel.is_latched:
                self.latched_topics.add(topic)

    @property
    def losses(self) -> list[str]:
        """Descriptions of the data that has been found missing or damaged so far."""
        losses = [file.loss for file in self._files if file.loss]
        metadata_path = self.path / "metadata.yaml"
        if metadata_path.is_file():
            # A name may contain spaces, so only its last word is compared.
            listed_names = re.findall(r"[^\s/\"']+\.(?:mcap|db3)", os.fsdecode(metadata_path.read_bytes()))
            names = [file.name.removesuffix(COMPRESSION_SUFFIX) for file in self._files]
            for listed_name in sorted(set(listed_names)):
                if not any(name.endswith(listed_name) for name in names):
                    losses.append(f"{listed_name} is missing")
        elif self.path.is_dir() and not self._is_ros1:
            losses.append("there is no metadata.yaml, so the recording may have been cut off")
        return losses

    @cached_property
    def topic_samples(self) -> dict[str, TopicSample]:
        """The frame and encoding of the first readable message of each image and CameraInfo topic."""
        samples = {}
        for topic, message_type in self.types.items():
            if message_type not in (RAW_IMAGE, COMPRESSED_IMAGE, CAMERA_INFO):
                continue
            for _, _, data in islice(self.read_records([topic]), MAX_SAMPLE_ATTEMPTS):
                with suppress(InputError):
                    message = self.deserialise_message(topic, data)
                    encoding = getattr(message, "encoding", "") or getattr(message, "format", "")
                    samples[topic] = TopicSample(get_frame_id(message), encoding)
                    break
        return samples

    def find_input_topics(self, settings: Settings) -> InputTopics:
        """Return the image and CameraInfo topics to map. Raise `InputError` if the bag lacks those, or poses."""
        try:
            topics = find_inputs(self.types, settings, samples=self.topic_samples)
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from error
        tf_topic, static_topic = get_tf_topics(settings)
        if set(self.get_pose_topics(settings)) <= {static_topic}:
            raise InputError(
                f"{self.path}: there is no {tf_topic} topic and no single Odometry topic (see frames.odometry_topic), "
                "so the vehicle's pose is unknown"
            )
        return topics

    def get_pose_topics(self, settings: Settings) -> list[str]:
        """Return the bag's tf topics, and its Odometry topic if there is one."""
        topics = [topic for topic in get_tf_topics(settings) if self.types.get(topic) == TF_MESSAGE]
        if odometry_topic := find_odometry(self.types, settings):
            topics.append(odometry_topic)
        return topics

    def get_required_topics(self, inputs: InputTopics, settings: Settings) -> list[str]:
        """Return all topics that a replay reads: `inputs`, the poses, and the obstacle grid with its updates."""
        topics = [*inputs.images, *inputs.calibrations, *self.get_pose_topics(settings)]
        grid_topic = to_absolute_topic(settings.mapper.obstacle_topic)
        return topics + [topic for topic in (grid_topic, f"{grid_topic}_updates") if topic in self.types]

    def count_messages(self, topics: Collection[str]) -> int:
        """Return the total number of messages on `topics`."""
        return sum(self.counts[topic] for topic in topics)

    def read_records(self, topics: Collection[str]) -> Iterator[tuple[str, int, bytes]]:
        """Yield the topic, receive time in ns and serialised data of each message on `topics`, in time order."""
        recorded_topics = {name for name, topic in self._absolute_topics.items() if topic in topics}
        for record in merge_records(self._files, recorded_topics):
            yield self._absolute_topics[record.channel.topic], record.time_ns, record.data

    def deserialise_message(self, topic: str, data: bytes) -> Message:
        """Return the message for `data` from `read_records`. Raise `InputError` if it is damaged."""
        data = self.as_cdr(topic, data)
        with _translate_errors(topic):
            return load_typestore().deserialize_cdr(data, self.types[topic])

    def as_cdr(self, topic: str, data: bytes) -> bytes:
        """Return `data` from `read_records` as uncompressed CDR, which ROS 2 can publish."""
        with _translate_errors(topic):
            if self._is_ros1:
                return bytes(load_typestore().ros1_to_cdr(data, self.types[topic]))
            if data[:4] == zstandard.FRAME_HEADER:  # rosbag2's per-message compression; no CDR header equals this
                return zstandard.decompress(data, max_output_size=MAX_MESSAGE_BYTES)
            return bytes(data)


@contextmanager
def open_bag(path: Path) -> Iterator[Bag]:
    """Open a bag's directory, or a single .mcap, .db3 or .bag file."""
    if not path.exists():
        raise InputError(f"{path}: no such bag")
    with ExitStack() as exit_stack:
        yield Bag(path, [BagFile(file, exit_stack) for file in list_bag_files(path)])


@contextmanager
def _translate_errors(topic: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # damage raises whatever the codec raises
        raise InputError(f"a message on {topic} cannot be read: {' '.join(str(error).split())}") from error
