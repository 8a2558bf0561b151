"""Builds cameras from the `rig` settings and their files. CameraInfo and tf supply what those leave open."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from park_core.arrays import Floats
from park_core.errors import InputError
from park_core.pose import Pose
from park_core.settings import RigCamera, Settings, Vehicle
from park_io.calibration.documents import build_camera_matrix, build_lens
from park_io.calibration.formats import read_calibration, read_extrinsics
from park_io.calibration.model import UNKNOWN_SIZE, Calibration
from park_io.images import read_image
from park_perception.camera import OPTICAL, Camera, Lens, compute_pose_from_homography

MAX_HOMOGRAPHY_STRETCH = 2.0  # of the ground, relative to what a rigid camera would see
MAX_ELEVATION_DEG = 45.0
MAX_MOUNT_DISTANCE_M = 30.0
BASELINE_TOLERANCE = 0.25  # as a fraction of the baseline
EXCLUSIVE_PARAMETERS = (
    ("camera_matrix", "calibration"),
    ("optical_quaternion_xyzw", "rpy_deg"),
    ("optical_quaternion_xyzw", "extrinsics"),
)
DEPENDENT_PARAMETERS = (  # the first of each pair needs the second
    ("optical_quaternion_xyzw", "position_m"),
    ("distortion_coefficients", "distortion_model"),
    ("distortion_model", "camera_matrix"),
    ("image_size", "camera_matrix"),
)

type PoseLookup = Callable[[str], Pose]


class CameraSetup:
    """One camera's entry in `rig`. Its files are read on construction, so that a bad one stops a node at start-up."""

    def __init__(self, name: str, config: RigCamera, vehicle: Vehicle) -> None:
        self.name = name
        self.config = config
        _check_combination(name, config)
        self.calibration = _read_inline_intrinsics(name, config) if config.camera_matrix else None
        if config.calibration:
            self.calibration = read_calibration(Path(config.calibration), name, config.topic)
        self._vehicle = vehicle
        self._file_pose = self.calibration.pose if self.calibration else None
        if config.extrinsics:
            self._file_pose = read_extrinsics(Path(config.extrinsics))
        self._valid_mask = read_image(Path(config.mask))[..., 1] > 127 if config.mask else None

    def build_camera(
        self,
        size: tuple[int, int],
        published: Calibration | None,
        lookup_pose: PoseLookup,
        *,
        is_rectified: bool = False,
        tf_base_height_m: float = 0.0,
        tf_frames: Iterable[str] = (),
    ) -> Camera:
        """Build the camera for images of `size` (width, height). A file takes precedence over `published`.

        `lookup_pose` returns the pose of one of `tf_frames` in the vehicle's frame; "" stands for the images' frame.
        `tf_base_height_m` applies unless `vehicle.base_height_m` is set.
        """
        calibration = self.calibration or published
        if calibration is None:
            raise InputError("it has neither a CameraInfo nor a calibration file")
        is_rectified = is_rectified or bool(self.config.rectified)
        lens = calibration.compute_lens(size, is_rectified)
        base_pose = Pose.planar(z=self._vehicle.base_height_m or tf_base_height_m)
        if self.config.position_m is None and calibration.homography is not None:
            raw_lens = calibration.lens if is_rectified else lens
            pose = self._compute_homography_pose(raw_lens, size, calibration.homography, calibration.undistorted_matrix)
        elif self.config.position_m is not None or self.config.frame:
            pose = base_pose @ self._compute_configured_pose(lookup_pose)
        elif self.config.extrinsics:
            raise InputError("its extrinsics need their reference frame: set `frame`, or `position_m` and `rpy_deg`")
        else:
            pose = calibration.mount or base_pose @ _lookup_optical_pose(calibration, lookup_pose, tf_frames)
        rectification = calibration.compute_rectified_pose() if is_rectified else None
        if rectification:
            pose = pose @ rectification
        _check_mount(pose)
        return Camera(self.name, lens, pose, self._valid_mask, rectification)

    def _compute_configured_pose(self, lookup_pose: PoseLookup) -> Pose:
        config = self.config
        pose = lookup_pose(config.frame) if config.frame else Pose.planar()
        if config.position_m is not None:
            if config.optical_quaternion_xyzw:
                return pose @ Pose.from_quaternion(config.position_m, config.optical_quaternion_xyzw)
            rotation = Rotation.from_euler("xyz", config.rpy_deg, degrees=True).as_matrix()
            pose = pose @ Pose(rotation, np.array(config.position_m))
        if self._file_pose:
            return pose @ Pose(self._file_pose.rotation, self._file_pose.position * config.metres_per_unit)
        return pose if config.position_m is None else pose @ OPTICAL

    def _compute_homography_pose(
        self, lens: Lens, size: tuple[int, int], homography: Floats, undistorted_matrix: Floats | None
    ) -> Pose:
        if self.config.centre_px is None:
            raise InputError("its homography needs `metres_per_unit` and `centre_px`; `park inspect` suggests them")
        pixels_per_metre = 1 / self.config.metres_per_unit
        u, v = self.config.centre_px
        ground_to_pixels = np.array([[0, -pixels_per_metre, u], [-pixels_per_metre, 0, v], [0, 0, 1]])
        if undistorted_matrix is None:
            # Tools undistort into an image of the same or twice the size. Only the right one gives a square grid.
            centres = [lens.centre, (size[0] / 2, size[1] / 2), size]
            matrices = [build_camera_matrix(*lens.focal, *centre) for centre in centres]
        else:
            matrices = [undistorted_matrix]
        candidates = [np.linalg.pinv(homography @ matrix) @ ground_to_pixels for matrix in matrices]
        ground_to_rays = min(candidates, key=lambda candidate: np.linalg.cond(candidate[:, :2]))
        stretch = np.linalg.cond(ground_to_rays[:, :2])
        if not stretch < MAX_HOMOGRAPHY_STRETCH:
            raise InputError(
                f"its homography does not fit its lens: it stretches the ground by a factor of {stretch:.3g}, "
                f"and the limit is {MAX_HOMOGRAPHY_STRETCH:g}"
            )
        image_pose = Pose.planar(x=self._vehicle.centre_ahead_m, yaw=np.radians(self.config.up_deg))
        return image_pose @ compute_pose_from_homography(ground_to_rays)


def check_rig(settings: Settings) -> None:
    """Read the files of all cameras in `rig`, to raise `InputError` for a bad one before any image arrives."""
    for name in settings.rig_names:
        CameraSetup(name, settings.get_rig_camera(name), settings.vehicle)


def _check_combination(name: str, config: RigCamera) -> None:
    """Raise `InputError` if a parameter of camera `name` would have no effect. `config` includes `rig.all`."""
    given = {key for key, value in config if value != RigCamera.model_fields[key].default}
    for key, other in EXCLUSIVE_PARAMETERS:
        if key in given and other in given:
            raise InputError(f"rig.{name} has both {key} and {other}; expected only one of them")
    for key, other in DEPENDENT_PARAMETERS:
        if key in given and other not in given:
            raise InputError(f"rig.{name}.{key} needs rig.{name}.{other}")


def _read_inline_intrinsics(name: str, config: RigCamera) -> Calibration:
    size, model = config.image_size or UNKNOWN_SIZE, config.distortion_model or "plumb_bob"
    try:
        return Calibration(build_lens(size, config.camera_matrix, model, config.distortion_coefficients))
    except (InputError, ValueError) as error:
        raise InputError(f"rig.{name}: {error}") from error


def _lookup_optical_pose(calibration: Calibration, lookup_pose: PoseLookup, tf_frames: Iterable[str]) -> Pose:
    """Return the camera's pose from tf.

    By CameraInfo's convention, a stereo pair's second camera has the first one's frame, and P holds its offset. Some
    drivers give it a frame of its own as well, in which case tf has the first camera's frame one baseline away.
    """
    pose = lookup_pose("")
    baseline = calibration.compute_baseline()
    if not baseline.any():
        return pose
    first_position = pose.apply(-baseline)
    tolerance_m = BASELINE_TOLERANCE * np.linalg.norm(baseline)
    for frame in tf_frames:
        with suppress(InputError):  # a frame of another tree
            if np.linalg.norm(lookup_pose(frame).position - first_position) < tolerance_m:
                return pose
    return pose @ Pose(np.eye(3), baseline)


def _check_mount(pose: Pose) -> None:
    distance_m = np.linalg.norm(pose.position)
    if distance_m > MAX_MOUNT_DISTANCE_M:
        raise InputError(
            f"its mount is {distance_m:.4g} m from the vehicle's frame, and the limit is {MAX_MOUNT_DISTANCE_M:g} m. "
            "Check its length unit"
        )
    height_m = pose.position[2]
    if height_m <= 0:
        raise InputError(
            f"its mount is at z = {height_m:.2f} m; expected z > 0, above the ground. Check vehicle.base_height_m, "
            "and that the vehicle's frame has z up, not down"
        )
    elevation_deg = math.degrees(math.asin(np.clip(pose.rotation[2, 2], -1, 1)))
    if elevation_deg > MAX_ELEVATION_DEG:
        raise InputError(
            f"its optical axis points {elevation_deg:.0f}° up, and the limit is {MAX_ELEVATION_DEG:g}°. Check that its "
            "frame is an optical frame, with z forward"
        )
