"""Four fisheye cameras around a vehicle, and the images that they capture."""

import cv2
import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from park_core.arrays import Floats, Image, Mask
from park_core.pose import Pose
from park_core.settings import Vehicle
from park_perception.camera import OPTICAL, Camera, Lens
from park_perception.view import Stitcher
from park_tools.simulator.sensors.optics import simulate_sensor_response
from park_tools.simulator.sensors.renderer import Renderer, put_colours

DISTORTION = (0.03, -0.012, 0.002, -0.0002)
MIRROR_POSITION = 2.95 / 4.6  # from the rear bumper, as a share of the length
SEAM_KERNEL = np.ones((9, 9), np.uint8)  # covers the view pixels that exposure balancing reads beyond a seam


def build_surround_rig(vehicle: Vehicle, width: int, random: Generator | None = None) -> list[Camera]:
    """Return cameras of `width` pixels in the bumpers and under the mirrors. `random` perturbs their mounts."""
    rear_m, side_m = -vehicle.rear_overhang_m, vehicle.width_m / 2 + 0.08
    mirror_m = rear_m + MIRROR_POSITION * vehicle.length_m
    mounts = {  # x, y and z in metres, then yaw and downward pitch in degrees
        "front": (rear_m + vehicle.length_m, 0, 0.72, 0, 25),
        "left": (mirror_m, side_m, 1.05, 90, 50),
        "rear": (rear_m, 0, 0.9, 180, 35),
        "right": (mirror_m, -side_m, 1.05, -90, 50),
    }
    height = width * 3 // 4
    lens = Lens((width, height), (width * 0.29,) * 2, ((width - 1) / 2, (height - 1) / 2), "equidistant", DISTORTION)
    cameras = []
    for name, mount in mounts.items():
        perturbation = random.uniform(-1, 1, 5) * (0.1, 0.05, 0.18, 4, 10) if random else np.zeros(5)
        *position, yaw, pitch = mount + perturbation
        rotation = Rotation.from_euler("ZY", [yaw, pitch], degrees=True).as_matrix() @ OPTICAL.rotation
        cameras.append(Camera(name, lens, Pose(rotation, np.array(position))))
    return cameras


def find_sampled_pixels(stitcher: Stitcher, camera: Camera) -> Mask:
    """Return a mask (height, width) of the pixels of `camera` that `stitcher` reads."""
    columns, rows = stitcher.warps[camera.name].sources.astype(int).T
    sampled = np.zeros(camera.lens.size[::-1], np.uint8)
    sampled[rows, columns] = 1
    return cv2.dilate(sampled, np.ones((2, 2), np.uint8)) > 0


def find_required_pixels(stitcher: Stitcher, camera: Camera) -> Mask:
    """Return a mask (height, width) of the image pixels that stitching and exposure balancing read."""
    owned = (stitcher.owners == stitcher.names.index(camera.name)).astype(np.uint8)
    pixels, is_visible = camera.project_points(stitcher.grid.compute_points()[cv2.dilate(owned, SEAM_KERNEL) > owned])
    columns, rows = pixels[is_visible].astype(int).T
    required = find_sampled_pixels(stitcher, camera)
    required[rows, columns] = True
    return required


class Sensor:
    """Renders the images of `camera`. With `pixel_mask` (height, width), the other pixels stay black."""

    def __init__(self, camera: Camera, pixel_mask: Mask | None = None) -> None:
        self.camera = camera
        self._shape = camera.lens.size[::-1]
        pixels = np.argwhere(np.ones(self._shape, bool) if pixel_mask is None else pixel_mask)
        rays, is_valid = camera.lens.unproject_pixels(pixels[:, ::-1].astype(float))
        self._rays = rays[is_valid].astype(np.float32)
        self._indices = np.ravel_multi_index(tuple(pixels[is_valid].T), self._shape)
        self._rendered = np.zeros(self._shape, np.uint8)
        self._rendered.flat[self._indices] = 1

    def capture_image(
        self, renderer: Renderer, vehicle_pose: Pose, exposure: float | Floats, random: Generator
    ) -> Image:
        """Return a BGR image (height, width, 3). `exposure` is one gain, or one (3,) for each channel."""
        pose = vehicle_pose @ self.camera.pose
        rays = self._rays @ pose.rotation.T.astype(np.float32)
        colours = np.zeros((*self._shape, 3), np.float32)
        pixel_angle = 1 / self.camera.lens.focal[0]
        rendered = renderer.render_rays(pose.position, rays, pixel_angle) * exposure
        put_colours(colours.reshape(-1, 3), self._indices, rendered)
        return cv2.copyTo(simulate_sensor_response(colours, renderer.conditions.light, random), self._rendered)
