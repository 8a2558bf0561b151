"""Publishes what a vehicle's drivers would: the clock, odometry on tf, and calibrated camera images."""

from collections.abc import Mapping, Sequence

from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo
from sensor_msgs.msg import Image as ImageMessage
from tf2_msgs.msg import TFMessage

from park_core.arrays import Image
from park_core.pose import Pose
from park_core.settings import Settings
from park_perception.camera import Camera
from park_ros.conversions import StandardMessages
from park_ros.nodes.clients.client import ClientNode
from park_ros.nodes.clients.player import CLOCK_TOPIC
from park_ros.nodes.common import qos
from park_ros.topics import get_tf_topics

ODOMETRY_FRAME = "odom"


class SensorPublisher:
    """Publishes each of `cameras` on `/camera/NAME/image_raw` and `/camera/NAME/camera_info`."""

    def __init__(self, node: ClientNode, settings: Settings, cameras: Sequence[Camera]) -> None:
        self._cameras = {f"camera_{camera.name}_optical": camera for camera in cameras}  # by frame
        self._base_frame = settings.frames.base
        self._messages = StandardMessages()
        tf_topic, static_topic = get_tf_topics(settings)
        self._clock_publisher = node.create_publisher(Clock, CLOCK_TOPIC, qos.STREAM)
        self._tf_publisher = node.create_publisher(TFMessage, tf_topic, qos.STREAM)
        mounts = {frame: camera.pose for frame, camera in self._cameras.items()}
        static_publisher = node.create_publisher(TFMessage, static_topic, qos.STATIC_TRANSFORMS)
        static_publisher.publish(self._messages.build_transforms(self._base_frame, mounts, 0))
        self._info_publishers, self._image_publishers = {}, {}  # by camera name
        for name in (camera.name for camera in cameras):
            prefix = f"/camera/{name}"
            self._info_publishers[name] = node.create_publisher(CameraInfo, f"{prefix}/camera_info", qos.STREAM)
            self._image_publishers[name] = node.create_publisher(ImageMessage, f"{prefix}/image_raw", qos.DEBUG_IMAGE)

    def has_subscribers(self) -> bool:
        """Return whether the images of every camera have a subscriber."""
        return all(publisher.get_subscription_count() for publisher in self._image_publishers.values())

    def publish_odometry(self, pose: Pose, stamp_ns: int) -> None:
        """Advance the clock to `stamp_ns`, and publish the vehicle's `pose` in `ODOMETRY_FRAME`."""
        self._clock_publisher.publish(Clock(clock=self._messages.build_time(stamp_ns)))
        self._tf_publisher.publish(self._messages.build_transforms(ODOMETRY_FRAME, {self._base_frame: pose}, stamp_ns))

    def publish_images(self, images: Mapping[str, Image], stamp_ns: int) -> None:
        """Publish the BGR `images` (height, width, 3), which are by camera name, each with its calibration."""
        for frame, camera in self._cameras.items():
            header = self._messages.build_header(frame, stamp_ns)
            self._info_publishers[camera.name].publish(self._messages.build_camera_info(camera.lens, header))
            self._image_publishers[camera.name].publish(self._messages.build_image(images[camera.name], header))
