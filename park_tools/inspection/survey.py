"""Samples the topics of a bag, or a directory of still images."""

from dataclasses import dataclass, field
from pathlib import Path

from park_core.arrays import NS_PER_S
from park_core.errors import InputError
from park_core.settings import MAX_CAMERAS, Settings
from park_core.transform_buffer import TransformBuffer
from park_io.images import read_image
from park_perception.camera import FrameTiming
from park_ros.bag_reader import Bag
from park_ros.conversions import Message, StandardMessages, add_pose, convert_stamp, get_bag_message_class
from park_ros.topics import CAMERA_INFO, RAW_IMAGE, TopicSample, filter_image_topics
from park_tools.inspection.files import derive_camera_names, list_files

SAMPLE_DURATION_NS = 5 * NS_PER_S  # from the first image
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff")


@dataclass
class Survey:
    """The topics of a source, with one message of each camera. The dictionaries are indexed by topic."""

    types: dict[str, str]
    counts: dict[str, int] = field(default_factory=dict)  # empty for still images
    topic_samples: dict[str, TopicSample] = field(default_factory=dict)
    messages: dict[str, Message] = field(default_factory=dict)  # the last image or CameraInfo that was read
    receive_times_ns: dict[str, int] = field(default_factory=dict)  # of `messages`
    timings: dict[str, FrameTiming] = field(default_factory=dict)
    transforms: TransformBuffer = field(default_factory=TransformBuffer)
    warnings: list[str] = field(default_factory=list)

    @property
    def is_bag(self) -> bool:
        """Whether the source is a bag, and not still images."""
        return bool(self.counts)


def survey_bag(bag: Bag, settings: Settings) -> Survey:
    """Read the first `SAMPLE_DURATION_NS` of `bag`."""
    image_topics = filter_image_topics(bag.types)
    info_topics = [topic for topic, message_type in bag.types.items() if message_type == CAMERA_INFO]
    pose_topics = bag.get_pose_topics(settings)
    survey = Survey(bag.types, dict(bag.counts), bag.topic_samples)
    survey.timings = {topic: FrameTiming() for topic in image_topics}
    errors: dict[str, str] = {}
    end_ns = None
    for topic, time_ns, data in bag.read_records([*image_topics, *info_topics, *pose_topics]):
        if end_ns and time_ns > end_ns:
            break
        try:
            message = bag.deserialise_message(topic, data)
            if topic in pose_topics:
                add_pose(survey.transforms, topic, message, settings.frames.base, time_ns)
                continue
            if topic in image_topics:
                survey.timings[topic].add_stamp(convert_stamp(message.header.stamp) or time_ns)
                end_ns = end_ns or time_ns + SAMPLE_DURATION_NS
            survey.messages[topic] = message
            survey.receive_times_ns[topic] = time_ns
        except InputError as error:
            errors[topic] = f"skipped a message on {topic}: {error}"
    survey.warnings = [*bag.losses, *errors.values()]
    return survey


def survey_stills(directory: Path) -> Survey | None:
    """Represent each image below `directory` as a topic. Return None if there are no images."""
    files = list_files([directory], IMAGE_SUFFIXES)
    if not files:
        return None
    if len(files) > MAX_CAMERAS:
        raise InputError(f"{directory} has {len(files)} images: expected one per camera, {MAX_CAMERAS} at most")
    labels = {file: str(file.relative_to(directory.resolve()).with_suffix("")) for file in files}
    names = derive_camera_names(labels.values())
    builder = StandardMessages(get_bag_message_class)
    messages = {
        f"/{names[label]}/image": builder.build_image(read_image(file), builder.build_header(names[label], 0))
        for file, label in labels.items()
    }
    return Survey(dict.fromkeys(messages, RAW_IMAGE), messages=messages)
