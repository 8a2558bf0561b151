"""A few simulated frames of four large cameras, played forwards and backwards as a drive of any length."""

from pathlib import Path

import cv2
import numpy as np

from park_core.arrays import NS_PER_S, Image
from park_core.enums import SlotType
from park_core.pose import Pose
from park_core.settings import Vehicle
from park_ros.bag_writer import write_bag
from park_ros.conversions import Message, StandardMessages
from park_tools.simulator.scene.conditions import Conditions
from park_tools.simulator.scene.layout import generate_garage_layout
from park_tools.simulator.scene.world import build_world
from park_tools.simulator.sensors.renderer import Renderer
from park_tools.simulator.sensors.rig import Sensor, build_surround_rig

WIDTH, HEIGHT = 1280, 960
FRAME_COUNT, STEP_M = 8, 0.25


class Clip:
    """`cameras`, and for each frame the vehicle's pose in `poses` and the images by camera name in `images`."""

    def __init__(self) -> None:
        random = np.random.default_rng(0)
        renderer = Renderer(
            build_world(generate_garage_layout(30, SlotType.PERPENDICULAR, random), Conditions(), random), random
        )
        sensors = [Sensor(camera) for camera in build_surround_rig(Vehicle(), WIDTH // 2)]
        self.cameras = build_surround_rig(Vehicle(), WIDTH)
        self.poses = [Pose.planar(x=12 + STEP_M * index) for index in range(FRAME_COUNT)]
        self.images = [
            {
                sensor.camera.name: _upscale_image(sensor.capture_image(renderer, pose, 1.0, random))
                for sensor in sensors
            }
            for pose in self.poses
        ]

    def get_frame_index(self, frame: int) -> int:
        """Return the index into `poses` and `images` for the drive's frame number `frame`."""
        return abs((frame + FRAME_COUNT - 1) % (2 * FRAME_COUNT - 2) - FRAME_COUNT + 1)

    def build_mount_transforms(self, messages: StandardMessages) -> Message:
        """Return a `TFMessage` with each camera's pose in `base_link`."""
        return messages.build_transforms("base_link", {camera.name: camera.pose for camera in self.cameras}, 0)

    def write_jpeg_bag(self, path: Path, rate_hz: int, seconds: int) -> None:
        """Write a drive of `seconds` at `rate_hz` to the bag `path`, with JPEG images."""
        with write_bag(path) as bag:
            build_header = bag.messages.build_header
            jpegs = [
                {name: bag.messages.build_jpeg(image, build_header(name, 0)) for name, image in frame.items()}
                for frame in self.images
            ]
            bag.write_message("/tf_static", NS_PER_S, self.build_mount_transforms(bag.messages))
            for frame in range(rate_hz * seconds):
                stamp_ns = NS_PER_S + frame * NS_PER_S // rate_hz
                bag.write_transforms("map", {"base_link": self.poses[self.get_frame_index(frame)]}, stamp_ns)
                for camera in self.cameras:
                    jpeg = jpegs[self.get_frame_index(frame)][camera.name]
                    jpeg.header = build_header(camera.name, stamp_ns)
                    bag.write_camera_info(f"/{camera.name}/camera_info", camera.name, camera.lens, stamp_ns)
                    bag.write_message(f"/{camera.name}/image/compressed", stamp_ns, jpeg)


def _upscale_image(image: Image) -> Image:
    """Resize to `WIDTH` by `HEIGHT` and add noise, without which the image would compress unrealistically well."""
    noise = np.random.default_rng(int(image.sum())).integers(0, 5, (HEIGHT, WIDTH, 3), np.uint8)
    return cv2.add(cv2.resize(image, (WIDTH, HEIGHT)), noise)
