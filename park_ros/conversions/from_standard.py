"""Conversion of stamps, poses, tf and Odometry messages, from rclpy or from a bag."""

import math
from typing import Any

from park_core.arrays import NS_PER_S
from park_core.errors import InputError
from park_core.pose import Pose
from park_core.transform_buffer import TransformBuffer
from park_ros.topics import TF, TF_STATIC

type Message = Any

MAX_COORDINATE_M = 1e8  # above any UTM or ECEF coordinate
QUATERNION_NORM_TOLERANCE = 0.1


def convert_stamp(time: Message) -> int:
    """Return a builtin_interfaces/Time in nanoseconds. Raise `InputError` if it is negative."""
    if time.sec < 0:
        raise InputError(f"stamp.sec is {time.sec}; expected at least 0")
    return int(time.sec) * NS_PER_S + int(time.nanosec)


def get_frame_id(message: Message) -> str:
    """Return `header.frame_id` without ROS 1's leading slash."""
    return str(message.header.frame_id).lstrip("/")


def convert_pose(position: Message, orientation: Message) -> Pose:
    """Return the pose for a point and a quaternion. Raise `InputError` if either is out of range."""
    xyz = (position.x, position.y, position.z)
    xyzw = (orientation.x, orientation.y, orientation.z, orientation.w)
    if not all(abs(coordinate) <= MAX_COORDINATE_M for coordinate in xyz):
        raise InputError(f"a position is {xyz}; expected finite coordinates up to {MAX_COORDINATE_M:g} m")
    norm = math.hypot(*xyzw)
    if not abs(norm - 1) < QUATERNION_NORM_TOLERANCE:
        raise InputError(f"a quaternion has the norm {norm:g}; expected 1")
    return Pose.from_quaternion(xyz, xyzw)


def add_pose(
    buffer: TransformBuffer, topic: str, message: Message, base_frame: str, received_ns: int | None = None
) -> None:
    """Add a TFMessage or an Odometry message, depending on `topic`, to `buffer`.

    `received_ns` is the receive time on the node's or the bag's clock.
    """
    if topic.endswith((TF, TF_STATIC)):
        _add_transforms(buffer, message, topic.endswith(TF_STATIC), received_ns)
        return
    pose = convert_pose(message.pose.pose.position, message.pose.pose.orientation)
    child = message.child_frame_id.lstrip("/") or base_frame
    buffer.add_fallback(get_frame_id(message) or "odom", child, convert_stamp(message.header.stamp), pose, received_ns)


def _add_transforms(buffer: TransformBuffer, message: Message, is_static: bool, received_ns: int | None) -> None:
    """Add all valid transforms of a TFMessage, and then raise `InputError` if any was invalid."""
    problem = None
    for stamped in message.transforms:
        child = stamped.child_frame_id.lstrip("/")
        try:
            pose = convert_pose(stamped.transform.translation, stamped.transform.rotation)
            stamp_ns = 0 if is_static else convert_stamp(stamped.header.stamp)
            buffer.receive_transform(get_frame_id(stamped), child, stamp_ns, pose, is_static, received_ns)
        except InputError as error:
            problem = f"transform to '{child}': {error}"
    if problem:
        raise InputError(problem)
