"""Samples image sets along a drive, with the odometry between them."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import numpy as np

from park_core.arrays import NS_PER_S
from park_core.errors import InputError
from park_core.pose import Pose
from park_core.settings import Settings
from park_core.transform_buffer import MissingTransformError, TransformBuffer
from park_perception.calibration import RigFrame, convert_image_set
from park_perception.camera import Group
from park_ros.bag_reader import Bag
from park_ros.camera_input import ImageSource
from park_ros.conversions import Message, add_pose

MIN_STEP_M = 1.1  # between sampled frames
MAX_STEP_M = 3.0  # frames that are further apart share too little ground
MAX_DURATION_NS = 300 * NS_PER_S
POSE_TIMEOUT_NS = NS_PER_S


def sample_rig_frames(bag: Bag, settings: Settings, max_count: int) -> list[RigFrame]:
    """Return up to `max_count` frames with all cameras, `MIN_STEP_M` apart, from the first five minutes of `bag`."""
    return list(islice(_iterate_rig_frames(bag, settings), max_count))


def _iterate_rig_frames(bag: Bag, settings: Settings) -> Iterator[RigFrame]:
    transforms = TransformBuffer()
    source = ImageSource(bag.find_input_topics(settings), settings, transforms)
    previous_pose = None
    for group, pose in _pair_groups_with_poses(bag, settings, source, transforms):
        step = pose.inverse() @ previous_pose if previous_pose else None
        distance_m = np.linalg.norm(step.position) if step else np.inf
        if distance_m < MIN_STEP_M or len(group.items) < len(source.feeds):
            continue
        image_set = source.read_images(group)
        if image_set and len(image_set.images) == len(source.feeds):
            previous_pose = pose
            yield convert_image_set(image_set, step if distance_m <= MAX_STEP_M else None)


def _pair_groups_with_poses(
    bag: Bag, settings: Settings, source: ImageSource, transforms: TransformBuffer
) -> Iterator[tuple[Group[Message], Pose]]:
    """Yield each group of image messages with the odometry's pose at its exposure. Invalid messages are skipped."""
    base_frame, pose_topics = settings.frames.base, bag.get_pose_topics(settings)
    latency_ns = round((settings.localisation.latency_s or 0.0) * NS_PER_S)
    distance_scale = settings.localisation.distance_scale or 1.0
    pending: deque[tuple[int, Group[Message]]] = deque()
    end_ns = None
    for topic, time_ns, data in bag.read_records([*source.topics.images, *source.topics.calibrations, *pose_topics]):
        with suppress(InputError):
            message = bag.deserialise_message(topic, data)
            if topic in pose_topics:
                add_pose(transforms, topic, message, base_frame, time_ns)
            else:
                pending += [(time_ns, group) for group in source.add_message(topic, message, time_ns)]
                end_ns = end_ns or time_ns + MAX_DURATION_NS
        while pending:
            received_ns, group = pending[0]
            pose = _lookup_odometry_pose(transforms, base_frame, group.stamp_ns - latency_ns)
            if pose is None and time_ns - received_ns < POSE_TIMEOUT_NS:
                break
            pending.popleft()
            if pose:
                yield group, Pose(pose.rotation, pose.position * distance_scale)
        if end_ns and time_ns > end_ns:
            return


def _lookup_odometry_pose(transforms: TransformBuffer, base_frame: str, stamp_ns: int) -> Pose | None:
    moving_parents = transforms.get_moving_parents(base_frame)
    try:
        return transforms.lookup_transform(moving_parents[0], base_frame, stamp_ns) if moving_parents else None
    except MissingTransformError:
        return None
