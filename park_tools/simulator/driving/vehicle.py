"""The whole pipeline on a vehicle in a simulated garage, without bags or ROS."""

import numpy as np
from numpy.random import Generator

from park_core.arrays import NS_PER_S
from park_core.pose import Pose
from park_core.settings import Settings, Site
from park_core.slot import Slot
from park_core.transform_buffer import TransformBuffer
from park_io.site_map import SiteMap
from park_perception.view import ImageSet
from park_pipeline.pipeline import CHOICE_PERIOD_S
from park_pipeline.vehicle import build_pipeline
from park_tools.simulator.scene.conditions import Conditions
from park_tools.simulator.scene.layout import Layout
from park_tools.simulator.scene.world import build_world
from park_tools.simulator.sensors.renderer import Renderer
from park_tools.simulator.sensors.rig import Sensor, build_surround_rig, find_required_pixels

CHOICES_PER_FRAME = 2
IMAGE_WIDTH = 640
POSE_SIGMAS = (0.03, 0.03, np.radians(0.3))  # x and y in metres, and yaw: the localisation's noise in each frame


class SimulatedVehicle:
    """Renders a surround rig's images at 5 Hz, and runs `pipeline` on them."""

    def __init__(self, settings: Settings, random: Generator) -> None:
        self._frames = settings.frames
        self._random = random
        self._transforms = TransformBuffer()
        settings = settings.model_copy(update={"site": Site()})  # a real site's slots are not in the simulated garage
        site = SiteMap(settings, writable=False)
        self.pipeline = build_pipeline(settings, self._transforms, site, "simulator")
        self.predictor = self.pipeline.prediction.predictor
        self.now_ns = NS_PER_S
        self.localisation_error = Pose.planar()
        self._cameras = build_surround_rig(settings.vehicle, IMAGE_WIDTH)
        stitcher = self.pipeline.detection.view_builder.get_stitcher(self._cameras)
        self._sensors = [Sensor(camera, find_required_pixels(stitcher, camera)) for camera in self._cameras]

    def enter_garage(self, layout: Layout, seed: int) -> None:
        """Render `layout` from now on. The same `seed` gives the same floor."""
        self._renderer = Renderer(build_world(layout, Conditions(), np.random.default_rng(seed)), self._random)

    def move_to(self, pose: Pose) -> list[Slot]:
        """Advance by one frame, capture it at `pose` with exact odometry, and return the layer."""
        for _ in range(CHOICES_PER_FRAME):
            self.now_ns += round(CHOICE_PERIOD_S * NS_PER_S)
            self.pipeline.advance_time(self.now_ns, self.now_ns / NS_PER_S)
        estimated_pose = self.localisation_error @ pose @ Pose.planar(*self._random.normal(0, POSE_SIGMAS))
        self._transforms.add_transform("odom", self._frames.base, self.now_ns, pose)
        self._transforms.add_transform(self._frames.map, "odom", self.now_ns, estimated_pose @ pose.inverse())
        images = {
            sensor.camera.name: sensor.capture_image(self._renderer, pose, 1.0, self._random)
            for sensor in self._sensors
        }
        self.pipeline.process_frame(ImageSet(self.now_ns, images, self._cameras), self.now_ns, self.now_ns / NS_PER_S)
        return self.pipeline.mapping.site.map.slots(self.now_ns)
