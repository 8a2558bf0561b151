"""Sightings beyond the bird's-eye view, from the raw images of the front and rear cameras."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from park_core.arrays import NS_PER_S, Floats, Mask
from park_core.enums import SlotType
from park_core.geometry import build_parallelogram, compute_lengths, normalise_vectors, rotate_left
from park_core.pose import Pose
from park_core.settings import Detector
from park_core.slot import Observation, Outline, Sighting
from park_perception import raw_fields
from park_perception.camera import Camera
from park_perception.detector import ASSUMED_DEPTH_M, NARROWEST_ENTRANCE_M
from park_perception.raw_detector.detector import RawDetector, RawSlot
from park_perception.view import ImageSet

WIDEST_ENTRANCE_M = 8.5
MIN_SLANT_SINE = 0.3  # of the angle between a slanted slot's entrance and its separators
MIN_AXIS_COSINE = math.cos(math.radians(45))  # between the headings of a camera and of the direction that it covers
# The error of a corner: a constant part, and one from the ray's depression angle, which grows with the squared range.
BASE_SIGMA_M = 0.3
DETECTION_SIGMA_RAD = 0.01  # fitted to `park eval --raw-lots`, with BASE_SIGMA_M
PITCH_SIGMA_RAD = math.radians(0.3)  # assumed, for calibration, load, braking and the floor's slope
FORWARD_SIGNS = {"none": (), "front": (1,), "rear": (-1,), "both": (1, -1)}


class FarSightingSource:
    """Runs `detector` on the cameras that `settings.far_cameras` selects, at most at `settings.far_rate_hz`."""

    def __init__(self, settings: Detector, detector: RawDetector) -> None:
        self._detector = detector
        self._forward_signs = FORWARD_SIGNS[settings.far_cameras]
        self._period_ns = NS_PER_S / settings.far_rate_hz
        self._last_stamp_ns: int | None = None

    def add_far_sightings(self, observation: Observation, images: ImageSet) -> Observation:
        """Return `observation`, which is from `images`, with the slots whose entrances its view does not cover."""
        if self._last_stamp_ns is not None and abs(images.stamp_ns - self._last_stamp_ns) < self._period_ns:
            return observation
        self._last_stamp_ns = images.stamp_ns
        sightings = []
        for camera in self._select_cameras(images):
            # The viewpoint of an observation in the vehicle's frame is the origin, and its footprint is on the ground.
            ground_pose = Pose.planar(z=float(observation.footprint[0, 2]))
            pose = ground_pose @ images.motions.get(camera.name, Pose.planar()).inverse()
            for sighting in project_slots(self._detector.detect_slots(images.images[camera.name]).slots, camera):
                outline = sighting.outline.transformed(pose)
                if not observation.covers_points(outline.corners[:2]).all():
                    sightings.append(replace(sighting, outline=outline))
        return replace(observation, far_sightings=tuple(sightings))

    def _select_cameras(self, images: ImageSet) -> list[Camera]:
        """Return for each selected direction the camera with an image whose optical axis is nearest to it."""
        cameras = [camera for camera in images.cameras if camera.name in images.images]
        forward_cosines = np.array([normalise_vectors(camera.pose.rotation[:2, 2])[0] for camera in cameras])
        return [
            cameras[int(np.argmax(sign * forward_cosines))]
            for sign in self._forward_signs
            if (sign * forward_cosines > MIN_AXIS_COSINE).any()
        ]


def project_slots(slots: Iterable[RawSlot], camera: Camera) -> list[Sighting]:
    """Return the `slots` of an image of `camera` on the ground, unless out of range or of an implausible width."""
    sightings = []
    height_m = float(camera.pose.position[2])
    for slot in slots:
        corners, is_on_ground = _project_pixels(slot.pixels, camera)
        entrance = corners[:2]
        span = entrance[1, :2] - entrance[0, :2]
        range_m = float(compute_lengths(entrance - camera.pose.position).max())
        is_plausible = (
            range_m <= raw_fields.MAX_RANGE_M and NARROWEST_ENTRANCE_M < compute_lengths(span) < WIDEST_ENTRANCE_M
        )
        if not (is_plausible and is_on_ground[:2].all() and camera.project_points(entrance)[1].all()):
            continue
        # The rear corners are too inexact for a depth, and give a direction only where the slot is slanted.
        inward = normal = normalise_vectors(rotate_left(span))
        measured = normalise_vectors(Outline(corners).reach)
        if slot.type is SlotType.SLANTED and is_on_ground.all() and measured @ normal > MIN_SLANT_SINE:
            inward = measured
        outline = Outline(build_parallelogram(entrance, np.append(inward * ASSUMED_DEPTH_M[slot.type], 0)))
        metres_per_rad = (range_m**2 + height_m**2) / height_m
        sigma_m = math.hypot(BASE_SIGMA_M, metres_per_rad * math.hypot(DETECTION_SIGMA_RAD, PITCH_SIGMA_RAD))
        sightings.append(Sighting(outline, slot.state, slot.confidence, slot.state_confidence, sigma_m))
    return sightings


def _project_pixels(pixels: Floats, camera: Camera) -> tuple[Floats, Mask]:
    """Return the ground points (N, 3) of `pixels` (N, 2), and a mask (N,) of the pixels whose rays meet the ground."""
    rays, is_valid = camera.lens.unproject_pixels(pixels)
    rays = rays @ camera.pose.rotation.T
    distances = camera.pose.position[2] / (-rays[:, 2:]).clip(min=1e-6)
    return (camera.pose.position + rays * distances) * (1, 1, 0), is_valid & (rays[:, 2] < 0)
