"""Turns image messages into synchronised image sets, for the detector node and for replay."""

from park_core.arrays import NS_PER_S
from park_core.settings import Settings
from park_core.transform_buffer import TransformBuffer
from park_io.calibration import CameraSetup
from park_perception.camera import Group, Synchroniser
from park_perception.view import ImageSet
from park_ros.camera_input.camera_feed import CameraFeed
from park_ros.conversions import Message, convert_stamp
from park_ros.topics import InputTopics

MAX_UNCOMPENSATED_SKEW_NS = NS_PER_S // 200  # a centimetre at parking speed


class ImageSource:
    """Synchronises and decodes the images of `topics`. An unusable image is omitted from its set."""

    def __init__(self, topics: InputTopics, settings: Settings, transforms: TransformBuffer) -> None:
        self.topics = topics
        setups = {
            topic: CameraSetup(name or topic, settings.get_rig_camera(name, topic), settings.vehicle)
            for topic, name in topics.cameras.items()
        }
        self.feeds = {topic: CameraFeed(topic, setups.get(topic), settings, transforms) for topic in topics.images}
        self.synchroniser = Synchroniser[Message](topics.images, round(settings.cameras.max_skew_s * NS_PER_S))
        self._settings = settings
        self._transforms = transforms

    def add_message(self, topic: str, message: Message, received_ns: int | None = None) -> list[Group[Message]]:
        """Add an image or a `CameraInfo`. Return the groups of image messages that it completes, oldest first."""
        if topic in self.topics.calibrations:
            self.feeds[self.topics.calibrations[topic]].info = message
            return []
        if not self.feeds[topic].accept_message(message, received_ns):
            return []
        groups = self.synchroniser.add_item(topic, convert_stamp(message.header.stamp), message)
        if self._settings.cameras.strict_sync:
            return [group for group in groups if len(group.items) == len(self.feeds)]
        return groups

    def read_images(self, group: Group[Message]) -> ImageSet | None:
        """Decode and check the messages of `group`. Return None if none of them is usable."""
        images, stamps_ns = {}, {}
        for topic, message in group.items.items():
            feed = self.feeds[topic]
            if (image := feed.read_image(message)) is not None:
                name = feed.camera.name if feed.camera else topic
                images[name] = image
                stamps_ns[name] = convert_stamp(message.header.stamp)
        if not images:
            return None
        motions = {}
        for name, stamp_ns in stamps_ns.items():
            if abs(stamp_ns - group.stamp_ns) > MAX_UNCOMPENSATED_SKEW_NS and (
                motion := self._transforms.compute_motion(self._settings.frames.base, stamp_ns, group.stamp_ns)
            ):
                motions[name] = motion
        cameras = [feed.camera for feed in self.feeds.values() if feed.camera]
        return ImageSet(group.stamp_ns, images, cameras, motions, max(stamps_ns.values()))
