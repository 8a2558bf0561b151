"""Selection of the input topics, from those of a bag or of the live graph."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from park_core.errors import InputError
from park_core.settings import MAX_CAMERAS, Settings

RAW_IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
TF_MESSAGE = "tf2_msgs/msg/TFMessage"
ODOMETRY = "nav_msgs/msg/Odometry"
TF, TF_STATIC = "/tf", "/tf_static"

VIDEO_TYPE_NAMES = ("FFMPEGPacket", "CompressedVideo")
DEPTH_ENCODING = re.compile(r"(16UC1|32FC1|64FC1)\b|.*compressedDepth")
DEPTH_TOPIC = re.compile(r"(?i)(depth|disparity)[^/]*$|/(depth|depth_registered|aligned_depth_to_\w+)/[^/]+$")
RECTIFIED_WORDS = {"rect", "rectified", "undistorted"}
# The abbreviations are WoodScape's.
WORD_SYNONYMS = {"back": "rear", "fv": "front", "rv": "rear", "mvl": "left", "mvr": "right"}


class TopicSample(NamedTuple):
    """What one message says about its image or CameraInfo topic."""

    frame_id: str
    encoding: str  # or a CompressedImage's format


@dataclass(frozen=True)
class InputTopics:
    """The topics from which views are built."""

    images: dict[str, str]  # topic: its message type
    cameras: dict[str, str]  # image topic: its name in `rig`, or "". Empty for a ready-stitched view
    calibrations: dict[str, str]  # CameraInfo topic: its image topic
    uncalibrated: list[str] = field(default_factory=list, compare=False)  # image topics omitted for that reason

    def to_parameters(self) -> dict[str, object]:
        """Return the parameters that select these image topics."""
        if not self.cameras:
            return {"view.topic": next(iter(self.images))}
        rig_topics = {f"rig.{name}.topic": topic for topic, name in self.cameras.items() if name}
        return {"cameras.topics": list(self.images), **rig_topics}


def find_inputs(
    types: Mapping[str, str], settings: Settings, partly: bool = False, samples: Mapping[str, TopicSample] = {}
) -> InputTopics:
    """Select the input topics, given each topic's type. Raise `InputError` if they are missing or ambiguous.

    With `partly`, a subset of the configured cameras is accepted. Without `samples`, only names are evidence.
    """
    images = filter_image_topics(types)
    if not images:
        videos = [topic for topic, message_type in types.items() if message_type.endswith(VIDEO_TYPE_NAMES)]
        hint = f"; {videos[0]} is a video stream ({types[videos[0]]}), so republish it as images" if videos else ""
        raise InputError(f"there is no Image or CompressedImage topic{hint}")
    candidates = list_camera_topics(types, samples)
    info_topics = pair_info_topics(types, samples)
    if settings.view.metres_per_pixel:
        topic = _find_stitched_topic(candidates or list(images), info_topics, settings)
        return InputTopics(_get_image_types([topic], images), {}, {})
    if settings.view.topic or settings.view.origin_px:
        raise InputError("a ready-stitched view needs its metres per pixel, view.metres_per_pixel")
    names = _match_rig_names(candidates, settings, partly)
    for topic, name in names.items():
        if configured_topic := settings.get_rig_camera(name).camera_info:
            info_topics[topic] = to_absolute_topic(configured_topic)
    selected = [to_absolute_topic(topic) for topic in settings.cameras.topics]
    uncalibrated = []
    if not selected:
        paired = [topic for topic in candidates if topic in info_topics]
        selected = sorted({*select_one_per_stream(paired, names), *names})
        used_streams = set(map(get_stream_name, selected))
        uncalibrated = [t for t in select_one_per_stream(candidates) if get_stream_name(t) not in used_streams]
    with_intrinsics = {topic for topic in selected if settings.get_rig_camera(names.get(topic, "")).has_intrinsics}
    calibrated = with_intrinsics | {topic for topic, info in info_topics.items() if types.get(info) == CAMERA_INFO}
    if partly:
        selected = [topic for topic in selected if topic in images and topic in calibrated] or selected
    image_types = _get_image_types(selected, images)
    if not selected:
        raise InputError(
            f"no CameraInfo goes with {', '.join(candidates or images)}: give `park inspect` their calibration files "
            "or, for a ready-stitched view, give its metres per pixel (--metres-per-pixel, or view.metres_per_pixel)"
        )
    for topic in selected:
        if topic not in calibrated:
            info_topic = info_topics.get(topic, get_info_topic(topic))
            raise InputError(f"camera {topic} has no {info_topic} and no calibration file")
    with_info = [topic for topic in selected if topic not in with_intrinsics]
    calibrations = {info_topics[topic]: topic for topic in with_info}
    if len(calibrations) < len(with_info) or len(selected) > MAX_CAMERAS:
        raise InputError(f"set cameras.topics to one topic per camera, {MAX_CAMERAS} at most, of {', '.join(selected)}")
    return InputTopics(image_types, {topic: names.get(topic, "") for topic in selected}, calibrations, uncalibrated)


def pair_info_topics(types: Mapping[str, str], samples: Mapping[str, TopicSample]) -> dict[str, str]:
    """Return the CameraInfo topic of each image topic that has one.

    It is the sibling `camera_info`. A CameraInfo that is no image's sibling goes with the stream that has its frame_id
    or, where a frame_id is unknown, with the only stream in or above its namespace.
    """
    pairs = {topic: get_info_topic(topic) for topic in filter_image_topics(types)}
    pairs = {topic: info_topic for topic, info_topic in pairs.items() if types.get(info_topic) == CAMERA_INFO}
    unpaired_infos = {topic for topic in types if types[topic] == CAMERA_INFO} - set(pairs.values())
    unpaired_images = [topic for topic in list_camera_topics(types, samples) if topic not in pairs]
    frames = {topic: sample.frame_id for topic, sample in samples.items() if sample.frame_id}
    for info_topic in sorted(unpaired_infos, key=lambda topic: (-len(topic), topic)):  # the nearest namespace first
        namespace = info_topic.rpartition("/")[0] + "/"
        remaining = [topic for topic in unpaired_images if topic not in pairs]
        in_namespace = [topic for topic in remaining if f"{topic}/".startswith(namespace)]
        matches = [topic for topic in in_namespace if not (topic in frames and info_topic in frames)]
        if same_frame := [topic for topic in remaining if frames.get(topic, "") == frames.get(info_topic)]:
            matches = [topic for topic in same_frame if topic in in_namespace] or same_frame
        if len(select_one_per_stream(matches)) == 1:
            pairs.update(dict.fromkeys(matches, info_topic))
    return pairs


def find_odometry(types: Mapping[str, str], settings: Settings) -> str | None:
    """Return the configured or the only Odometry topic, which gives the pose where tf does not."""
    topics = [topic for topic, message_type in types.items() if message_type == ODOMETRY]
    if settings.frames.odometry_topic:
        topics = [topic for topic in topics if topic == to_absolute_topic(settings.frames.odometry_topic)]
    return topics[0] if len(topics) == 1 else None


def get_tf_topics(settings: Settings) -> tuple[str, str]:
    """Return the absolute names of `tf` and `tf_static`."""
    namespace = settings.frames.tf_namespace
    return to_absolute_topic(namespace + TF), to_absolute_topic(namespace + TF_STATIC)


def get_topic_parameters(settings: Settings) -> dict[str, str]:
    """Return the non-empty parameters that each name one camera, view or Odometry topic."""
    parameters = {"view.topic": settings.view.topic, "frames.odometry_topic": settings.frames.odometry_topic}
    for name in settings.rig_names:
        camera = settings.get_rig_camera(name)
        parameters |= {f"rig.{name}.topic": camera.topic, f"rig.{name}.camera_info": camera.camera_info}
    return {name: topic for name, topic in parameters.items() if topic}


def resolve_configured_topics(settings: Settings, resolve_name: Callable[[str], str]) -> Settings:
    """Return `settings` with `resolve_name`, such as a node's remapping, applied to each configured input topic."""
    parameters: dict[str, object] = {name: resolve_name(t) for name, t in get_topic_parameters(settings).items()}
    if settings.cameras.topics:
        parameters["cameras.topics"] = [resolve_name(topic) for topic in settings.cameras.topics]
    return settings.updated(parameters)


def filter_own_topics(types: Mapping[str, str], namespace: str, settings: Settings) -> dict[str, str]:
    """Return the topics in `namespace` and those that `settings` name, for vehicles that share a graph."""
    configured = set(map(to_absolute_topic, [*settings.cameras.topics, *get_topic_parameters(settings).values()]))
    configured |= set(map(get_info_topic, configured))
    return {topic: types[topic] for topic in types if topic in configured or topic.startswith(f"{namespace}/")}


def filter_image_topics(types: Mapping[str, str]) -> dict[str, str]:
    """Return the Image and CompressedImage topics with their types, sorted by name."""
    return {topic: types[topic] for topic in sorted(types) if types[topic] in (RAW_IMAGE, COMPRESSED_IMAGE)}


def list_camera_topics(types: Mapping[str, str], samples: Mapping[str, TopicSample]) -> list[str]:
    """Return the image topics that are not depth images, judged by their encoding if that is conclusive."""

    def is_depth(topic: str) -> bool:
        sample = samples.get(topic)
        if sample and not sample.encoding.startswith("mono16"):
            return bool(DEPTH_ENCODING.match(sample.encoding))
        return bool(DEPTH_TOPIC.search(get_stream_name(topic)))

    return [topic for topic in filter_image_topics(types) if not is_depth(topic)]


def to_absolute_topic(topic: str) -> str:
    """Return `topic` with exactly one leading slash."""
    return "/" + topic.lstrip("/")


def is_rectified(image_topic: str) -> bool:
    """Return whether the topic's name marks its images as rectified, as `image_rect` does."""
    return bool(split_words(image_topic) & RECTIFIED_WORDS)


def get_stream_name(image_topic: str) -> str:
    """Return the base topic that the raw and the compressed transport share."""
    return image_topic.removesuffix("/compressed")


def get_info_topic(image_topic: str) -> str:
    """Return the CameraInfo topic by image_transport's convention."""
    return get_stream_name(image_topic).rpartition("/")[0] + "/camera_info"


def select_one_per_stream(topics: list[str], preferred: Iterable[str] = ()) -> list[str]:
    """Return `topics` with one transport per stream: the one in `preferred`, or else the raw one."""
    streams = {get_stream_name(topic): topic for topic in [*sorted(topics, reverse=True), *preferred]}
    return sorted(topic for topic in streams.values() if topic in topics)


def split_words(name: str) -> set[str]:
    """Return the lower-case words of a camera, topic or file name, with synonyms such as back and rear unified."""
    words = re.findall(r"[a-z]+\d*|\d+", re.sub(r"([a-z])([A-Z])", r"\1_\2", name).lower())
    return {WORD_SYNONYMS.get(word, word) for word in words}


def _get_image_types(topics: list[str], images: dict[str, str]) -> dict[str, str]:
    for topic in topics:
        if topic not in images:
            raise InputError(f"there is no image topic {topic}, only {', '.join(images)}")
    return {topic: images[topic] for topic in topics}


def _find_stitched_topic(candidates: list[str], info_topics: Mapping[str, str], settings: Settings) -> str:
    if settings.cameras.topics or settings.rig:
        raise InputError("set either cameras or view.metres_per_pixel, not both")
    if settings.view.topic:
        return to_absolute_topic(settings.view.topic)
    topics = select_one_per_stream([topic for topic in candidates if topic not in info_topics] or candidates)
    if len(topics) > 1:
        raise InputError(f"the stitched view could be any of {', '.join(topics)}: set view.topic")
    return topics[0]


def _match_rig_names(candidates: list[str], settings: Settings, partly: bool) -> dict[str, str]:
    """Return the rig's camera names by topic. A camera without a topic gets the one that contains its name."""
    names = {}
    for name in settings.rig_names:
        if configured_topic := settings.get_rig_camera(name).topic:
            matches = [to_absolute_topic(configured_topic)]
        else:
            matches = [topic for topic in select_one_per_stream(candidates) if split_words(name) <= split_words(topic)]
        if len(matches) > 1 or not (matches or partly):
            raise InputError(f"set rig.{name}.topic to one of {', '.join(matches or candidates)}")
        names.update(dict.fromkeys(matches, name))
    return names
