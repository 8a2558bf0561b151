"""Builds ROS's standard messages from this package's types."""

from array import array
from collections.abc import Callable, Mapping
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from park_core.arrays import NS_PER_S, Floats, Image
from park_core.pose import Pose
from park_io.images import encode_jpeg
from park_perception.camera import Lens
from park_ros.conversions.from_standard import Message
from park_ros.topics import CAMERA_INFO, COMPRESSED_IMAGE, TF_MESSAGE


@cache
def get_message_class(type_name: str) -> Any:
    """Return rclpy's class for a `type_name` such as "std_msgs/msg/Header"."""
    package, _, name = type_name.split("/")
    return getattr(import_module(f"{package}.msg"), name)


class StandardMessages:
    """Builds standard messages, as rclpy's classes or as those for writing a bag."""

    def __init__(self, get_class: Callable[[str], Callable[..., Message]] = get_message_class) -> None:
        """`get_class` returns the constructor for a type name. It must give defaults to omitted fields."""
        self._get_class = get_class

    def create_message(self, type_name: str, /, **fields: Any) -> Message:
        """Return a message of `type_name` with `fields`."""
        return self._get_class(type_name)(**fields)

    def build_time(self, stamp_ns: int) -> Message:
        """Return a `Time`."""
        return self.create_message("builtin_interfaces/msg/Time", sec=stamp_ns // NS_PER_S, nanosec=stamp_ns % NS_PER_S)

    def build_header(self, frame: str, stamp_ns: int) -> Message:
        """Return a `Header`."""
        return self.create_message("std_msgs/msg/Header", frame_id=frame, stamp=self.build_time(stamp_ns))

    def build_points(self, points: Floats) -> list[Message]:
        """Return a `Point` for each row of `points` (N, 3)."""
        point_class = self._get_class("geometry_msgs/msg/Point")
        return [point_class(x=x, y=y, z=z) for x, y, z in points.tolist()]

    def build_pose(self, pose: Pose) -> Message:
        """Return a `Pose` message."""
        x, y, z, w = pose.quaternion.tolist()
        orientation = self.create_message("geometry_msgs/msg/Quaternion", x=x, y=y, z=z, w=w)
        position = self.build_points(pose.position[None])[0]
        return self.create_message("geometry_msgs/msg/Pose", position=position, orientation=orientation)

    def build_stamped_pose(self, pose: Pose, header: Message) -> Message:
        """Return a `PoseStamped`."""
        return self.create_message("geometry_msgs/msg/PoseStamped", header=header, pose=self.build_pose(pose))

    def build_image(self, image: Image, header: Message) -> Message:
        """Return `image` (height, width, 3) as a bgr8 `Image`."""
        height, width = image.shape[:2]
        data = array("B", image.tobytes())  # rclpy accepts this type without checking each byte
        layout = {"height": height, "width": width, "encoding": "bgr8", "step": 3 * width}
        return self.create_message("sensor_msgs/msg/Image", header=header, data=data, **layout)

    def build_jpeg(self, image: Image, header: Message) -> Message:
        """Return the BGR `image` (height, width, 3) as a `CompressedImage`."""
        data = array("B", encode_jpeg(image))
        return self.create_message(COMPRESSED_IMAGE, header=header, format="bgr8; jpeg compressed bgr8", data=data)

    def build_camera_info(self, lens: Lens, header: Message) -> Message:
        """Return the `CameraInfo` of `lens`, without rectification."""
        width, height = lens.size
        intrinsics = np.diag([*lens.focal, 1.0])
        intrinsics[:2, 2] = lens.centre
        return self.create_message(
            CAMERA_INFO,
            header=header,
            height=height,
            width=width,
            distortion_model=lens.model,
            d=list(lens.distortion),
            k=intrinsics.ravel(),
            r=np.eye(3).ravel(),
            p=(intrinsics @ np.eye(3, 4)).ravel(),
        )

    def build_transforms(self, parent: str, children: Mapping[str, Pose], stamp_ns: int) -> Message:
        """Return a `TFMessage` with the pose of each of `children` in the frame `parent`."""
        header = self.build_header(parent, stamp_ns)
        transforms = []
        for child, pose in children.items():
            x, y, z = pose.position.tolist()
            translation = self.create_message("geometry_msgs/msg/Vector3", x=x, y=y, z=z)
            rotation = self.build_pose(pose).orientation
            transform = self.create_message("geometry_msgs/msg/Transform", translation=translation, rotation=rotation)
            transforms.append(
                self.create_message(
                    "geometry_msgs/msg/TransformStamped", header=header, child_frame_id=child, transform=transform
                )
            )
        return self.create_message(TF_MESSAGE, transforms=transforms)
