"""The detector node's part of a replay, which runs a few frames ahead of the mapping on a thread of its own."""

from collections import deque
from collections.abc import Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from park_core.errors import InputError
from park_core.settings import Settings
from park_core.transform_buffer import TransformBuffer
from park_perception.view import ImageSet
from park_pipeline.frame_gate import FrameGate
from park_pipeline.interfaces import DetectionResult
from park_pipeline.pipeline import DetectionStage
from park_ros.bag_reader import Bag, prefetch_messages
from park_ros.camera_input import ImageSource
from park_ros.conversions import Message, add_pose

MAX_QUEUED_FRAMES = 3
MAX_QUEUED_MESSAGES = 200

type Frame = tuple[ImageSet, Future[DetectionResult]]


class ReplayedMessage(NamedTuple):
    """A message of the bag, and the frames that it completes."""

    topic: str
    time_ns: int  # of recording
    data: bytes
    message: Message | InputError  # the error if it cannot be used
    frames: list[Frame]


class BackgroundDetector:
    """Like the detector node, it has its own `transforms`, so the mapping never sees a pose before its message."""

    def __init__(self, bag: Bag, settings: Settings) -> None:
        """Raise `InputError` if `bag` lacks an image or pose topic that `settings` need."""
        self.transforms = TransformBuffer()
        self.source = ImageSource(bag.find_input_topics(settings), settings, self.transforms)
        self.gate = FrameGate(settings, self.transforms)
        self._bag = bag
        self._pose_topics = bag.get_pose_topics(settings)
        self._base_frame = settings.frames.base

    def read_messages(self, topics: Collection[str], stage: DetectionStage) -> Iterator[ReplayedMessage]:
        """Yield the messages of `topics` in time order, while `stage` works on the frames of later ones."""
        queue: deque[ReplayedMessage] = deque()
        frame_count = 0
        with ThreadPoolExecutor(1) as executor:  # the stage has state, so it takes one frame at a time
            for topic, time_ns, data, message in prefetch_messages(self._bag, topics):
                image_sets = []
                try:
                    image_sets = self._read_image_sets(topic, time_ns, message)
                except InputError as error:
                    if topic not in self._pose_topics:  # the mapping reports those, after it has used their valid part
                        message = error
                frames = [(images, executor.submit(stage.detect_slots, images)) for images in image_sets]
                queue.append(ReplayedMessage(topic, time_ns, data, message, frames))
                frame_count += len(frames)
                while frame_count > MAX_QUEUED_FRAMES or len(queue) > MAX_QUEUED_MESSAGES:
                    frame_count -= len(queue[0].frames)
                    yield queue.popleft()
            yield from queue

    def _read_image_sets(self, topic: str, time_ns: int, message: Message | InputError) -> list[ImageSet]:
        """Take in one message, and return the sets of images that it completes."""
        if isinstance(message, InputError):
            return []
        if topic in self._pose_topics:
            add_pose(self.transforms, topic, message, self._base_frame, time_ns)
        if topic not in self.source.feeds and topic not in self.source.topics.calibrations:
            return []
        groups = self.source.add_message(topic, message, time_ns)
        image_sets = (self.source.read_images(group) for group in groups if self.gate.accept_frame(group.stamp_ns))
        return [images for images in image_sets if images]
