"""Settings of the vehicle, its frames and its cameras."""

import math
from typing import Self

from pydantic import Field, PositiveInt, model_validator

from park_core.settings.section import Namespace, Section

MAX_CAMERAS = 8
MAX_VIEW_M = 60.0
QUATERNION_NORM_TOLERANCE = 0.01
ALL_CAMERAS = "all"  # the entry of `rig` that gives the others their defaults


class Frames(Section):
    """The tf frames, and the source of the vehicle's pose."""

    map: str = Field(
        default="map", min_length=1, description="Frame of the slot layer. While tf lacks it, the root frame is used."
    )
    base: str = Field(
        default="base_link", min_length=1, description="The vehicle's frame, at the middle of the rear axle."
    )
    tf_namespace: Namespace = Field(default="", description="Namespace of the `tf` and `tf_static` topics.")
    odometry_topic: str = Field(
        default="", description="Odometry topic, used while tf has no pose. Empty: found by type."
    )


class Vehicle(Section):
    """The vehicle's dimensions."""

    length_m: float = Field(default=4.6, gt=0, description="Length from bumper to bumper.")
    width_m: float = Field(default=1.85, gt=0, description="Width without the mirrors.")
    rear_overhang_m: float = Field(default=0.95, ge=0, description="Distance from the rear axle to the rear bumper.")
    bonnet_height_m: float = Field(
        default=0.8, ge=0, description="Height of the body's box model. Ground that the box occludes is masked."
    )
    base_height_m: float = Field(
        default=0.0,
        ge=0,
        description="Height of the vehicle's frame above the ground. 0: from `base_footprint`, if tf has it.",
    )

    @property
    def centre_ahead_m(self) -> float:
        """Distance from the rear axle forward to the centre of the body."""
        return self.length_m / 2 - self.rear_overhang_m

    @property
    def centre_line_points(self) -> list[tuple[float, float, float]]:
        """The rear, centre and front of the body as (x, y, z) in the vehicle's frame, in metres."""
        return [(self.centre_ahead_m + fraction * self.length_m, 0.0, 0.0) for fraction in (-0.5, 0, 0.5)]


class Cameras(Section):
    """Selection, synchronisation and stitching of the camera images."""

    topics: tuple[str, ...] = Field(
        default=(),
        max_length=MAX_CAMERAS,
        description="Image topics. Empty: all that have a CameraInfo or an entry in `rig`.",
    )
    max_skew_s: float = Field(
        default=0.1, ge=0, le=1, description="Largest stamp difference within one view. Each image uses its own pose."
    )
    strict_sync: bool = Field(default=False, description="Build only views with all cameras, using `message_filters`.")
    detect_frozen: bool = Field(default=True, description="Skip repeated images. Turn off for a noise-free simulator.")
    view_size_m: float = Field(
        default=12.8, ge=4, le=MAX_VIEW_M, description="Side of the stitched view. The cost grows with its square."
    )
    max_speed_m_per_s: float = Field(
        default=12.0, ge=0, le=100, description="No frame is processed while the vehicle is faster. 0: no limit."
    )
    max_rate_hz: float = Field(
        default=0.0, ge=0, le=1000, description="The most frames that are processed per second. 0: no limit."
    )


class RigCamera(Section):
    """One camera's topics, calibration and mount, where CameraInfo and tf do not give them."""

    topic: str = Field(default="", description="Image topic. Empty: the one that contains the camera's name.")
    camera_info: str = Field(default="", description="CameraInfo topic. Empty: found by namespace or frame_id.")
    rectified: bool | None = Field(
        default=None, description="Whether the images are rectified. Unset: if the topic's name says so."
    )
    calibration: str = Field(default="", description="Calibration file. Empty: from the CameraInfo topic.")
    camera_matrix: tuple[float, ...] = Field(
        default=(), description="Inline intrinsics, in place of a file: the 9 entries of CameraInfo's K, row by row."
    )
    distortion_model: str = Field(
        default="", description="Lens model of `camera_matrix`, such as `plumb_bob` or `equidistant`."
    )
    distortion_coefficients: tuple[float, ...] = Field(default=(), description="That model's coefficients.")
    image_size: tuple[PositiveInt, PositiveInt] | None = Field(
        default=None, description="Width and height for which `camera_matrix` holds. Unset: those of the images."
    )
    extrinsics: str = Field(
        default="", description="A file with the 4 x 4 matrix from a reference frame to the camera."
    )
    frame: str = Field(
        default="", description="tf frame of the calibration's reference, or else the camera's optical frame."
    )
    position_m: tuple[float, float, float] | None = Field(
        default=None,
        description="Position of that reference, or else of the camera, in the vehicle's frame. Unset: from tf.",
    )
    rpy_deg: tuple[float, float, float] = Field(
        default=(0.0, 0.0, 0.0),
        description="Roll, pitch and yaw at `position_m`. At zero a camera faces forward; pitch tilts it down.",
    )
    optical_quaternion_xyzw: tuple[float, float, float, float] | None = Field(
        default=None,
        description="In place of `rpy_deg`: the rotation of the optical frame (z forward) at `position_m`, as on tf.",
    )
    metres_per_unit: float = Field(
        default=1.0, gt=0, description="Length unit of the extrinsics, or of a homography's pixels."
    )
    centre_px: tuple[float, float] | None = Field(
        default=None, description="Pixel of the vehicle's centre in a homography's ground image."
    )
    up_deg: float = Field(default=0.0, description="Bearing that is up in that image: 90 is the vehicle's left.")
    mask: str = Field(default="", description="An image that is black wherever this camera sees the vehicle.")

    @property
    def has_intrinsics(self) -> bool:
        """Whether a file or inline values give the lens, so that the camera needs no CameraInfo."""
        return bool(self.calibration or self.camera_matrix)

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if len(self.camera_matrix) not in (0, 9):
            raise ValueError(f"camera_matrix has {len(self.camera_matrix)} entries; expected 9")
        norm = math.hypot(*self.optical_quaternion_xyzw or (1.0,))
        if abs(norm - 1) > QUATERNION_NORM_TOLERANCE:
            raise ValueError(f"optical_quaternion_xyzw has the norm {norm:.3g}; expected 1")
        return self


class StitchedView(Section):
    """A bird's-eye view that another node has stitched, as the alternative to cameras."""

    topic: str = Field(default="", description="Topic of a ready-stitched view. Empty: found by type.")
    metres_per_pixel: float = Field(
        default=0.0, ge=0, description="Ground scale of the view. 0: use calibrated cameras instead."
    )
    origin_px: tuple[float, float] | None = Field(
        default=None, description="Pixel (u, v) of the vehicle's frame. Unset: the centre."
    )
