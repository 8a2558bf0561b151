"""One image topic: its messages as validated images, and the camera that took them."""

from functools import partial

import numpy as np

from park_core.arrays import NS_PER_S, Image
from park_core.errors import InputError
from park_core.pose import Pose
from park_core.settings import Frames, Settings
from park_core.transform_buffer import HISTORY_NS, TransformBuffer
from park_io.calibration import CameraSetup
from park_io.images import BitDepthScaler
from park_perception.camera import Camera, FaultMonitor
from park_ros.conversions import Message, convert_camera_info, convert_stamp, decode_image_message, get_frame_id
from park_ros.topics import is_rectified

MOUNT_TOLERANCE = 1e-3  # in metres and radians; a smaller change keeps the warp maps
MIN_MOTION_M = 0.1
CALIBRATION_PERIOD_NS = NS_PER_S // 2  # a new CameraInfo or mount takes effect within this time
MAX_CLOCK_LEAD_NS = 3 * NS_PER_S // 2
MAX_UPRIGHT_COSINE = -0.5  # between the z axes of the vehicle and the fixed frame; less means upside down


class CameraFeed:
    """Skips and counts the images that cannot be used. A ready-stitched view has no `setup` and no camera."""

    def __init__(self, topic: str, setup: CameraSetup | None, settings: Settings, transforms: TransformBuffer) -> None:
        self.topic = topic
        self.info: Message | None = None
        self.camera: Camera | None = None  # replaced only when it changes
        self.skipped_count = 0
        self.skip_reason = ""  # why an image was last skipped
        self.is_failing = False  # the latest image was skipped
        self.message_count = 0
        self.latest_stamp_ns = 0  # of the last image that was accepted with a receive time
        self.unstamped_count = 0  # images whose receive time replaced a stamp of 0
        self.clock_error_count = 0  # images on another clock than the poses
        self.clock_error = ""
        self._setup = setup
        self._frames = settings.frames
        self._transforms = transforms
        self._fault_monitor = FaultMonitor(settings.cameras.detect_frozen)
        self._scaler = BitDepthScaler()
        self._calibrated_ns = 0
        self._first_stamp_ns: int | None = None

    def accept_message(self, message: Message, received_ns: int | None) -> bool:
        """Return whether the image's stamp is on the poses' clock. A stamp of 0 is replaced by the receive time."""
        self.message_count += 1
        if not received_ns:
            return True
        stamp = message.header.stamp
        stamp_ns = convert_stamp(stamp)
        pose_offsets_ns = self._transforms.get_clock_offsets(self._frames.base)
        if stamp_ns == 0:
            pose_offset_ns = int(np.median(pose_offsets_ns or [0]))
            stamp_ns = received_ns + (pose_offset_ns if abs(pose_offset_ns) > MAX_CLOCK_LEAD_NS else 0)
            stamp.sec, stamp.nanosec = divmod(max(stamp_ns, 0), NS_PER_S)
            self.unstamped_count += 1
        elif pose_offsets_ns and (error := _describe_clock_error(stamp_ns - received_ns, pose_offsets_ns)):
            self.clock_error_count += 1
            self.clock_error = error
            self._skip_image(error)
            return False
        self.latest_stamp_ns = convert_stamp(stamp)
        return True

    def read_image(self, message: Message) -> Image | None:
        """Return the message's image as BGR (H, W, 3) and update `camera`. Return None if it cannot be used."""
        try:
            check_z_axis(self._transforms, self._frames)
            image = decode_image_message(message, self._scaler)
            stamp_ns = convert_stamp(message.header.stamp)
            if self._first_stamp_ns is None:
                self._first_stamp_ns = stamp_ns
            size = image.shape[1], image.shape[0]
            if self._setup and not self._is_camera_current(size, stamp_ns):
                self._update_camera(self._setup, size, get_frame_id(message))
                self._calibrated_ns = stamp_ns
            self._fault_monitor.check_image(image, partial(self._has_moved, self._first_stamp_ns, stamp_ns))
        except InputError as error:
            self._skip_image(str(error))
            return None
        self.is_failing = False
        return image

    def _skip_image(self, reason: str) -> None:
        self.skipped_count += 1
        self.skip_reason = reason
        self.is_failing = True

    def _is_camera_current(self, size: tuple[int, int], stamp_ns: int) -> bool:
        if self.camera is None or self.is_failing:
            return False
        return self.camera.lens.size == size and abs(stamp_ns - self._calibrated_ns) < CALIBRATION_PERIOD_NS

    def _update_camera(self, setup: CameraSetup, size: tuple[int, int], image_frame: str) -> None:
        rectified = is_rectified(self.topic) if setup.config.rectified is None else setup.config.rectified
        published = None
        if self.info and not setup.calibration:
            published = convert_camera_info(self.info, rectified)
            image_frame = image_frame or get_frame_id(self.info)
        camera = setup.build_camera(
            size,
            published,
            lambda frame: self._transforms.lookup_transform(self._frames.base, frame or image_frame),
            is_rectified=rectified,
            tf_base_height_m=self._transforms.compute_base_height(self._frames.base),
            tf_frames=self._transforms.frames,
        )
        if self.camera is None or self.camera.lens != camera.lens or not _is_same_pose(self.camera.pose, camera.pose):
            self.camera = camera

    def _has_moved(self, start_ns: int, end_ns: int) -> bool:
        motion = self._transforms.compute_motion(self._frames.base, start_ns, end_ns)
        return bool(motion and np.linalg.norm(motion.position) > MIN_MOTION_M)


def find_fixed_frame(transforms: TransformBuffer, frames: Frames) -> str | None:
    """Return `frames.map` if tf has it, or else the outermost frame in which the vehicle moves, if any."""
    moving_parents = transforms.get_moving_parents(frames.base)
    if not moving_parents:
        return None
    return frames.map if transforms.are_connected(frames.map, frames.base) else moving_parents[-1]


def check_z_axis(transforms: TransformBuffer, frames: Frames) -> None:
    """Raise `InputError` if the vehicle is upside down in the fixed frame, as it is in a NED frame."""
    frame = find_fixed_frame(transforms, frames)
    if frame and transforms.lookup_transform(frame, frames.base).rotation[2, 2] < MAX_UPRIGHT_COSINE:
        raise InputError(
            f"'{frames.base}' is upside down in '{frame}', as in a NED frame with z down; both need z up (REP 103). "
            f"Publish a static transform from an ENU frame to '{frame}', and set frames.map to that frame"
        )


def _describe_clock_error(image_offset_ns: int, pose_offsets_ns: list[int]) -> str:
    """Return "" if transport delays can explain the offsets, each of which is a stamp minus its receive time."""
    pose_offset_ns = min(pose_offsets_ns, key=lambda offset_ns: abs(image_offset_ns - offset_ns))
    lead_ns = image_offset_ns - pose_offset_ns
    is_from_future = min(lead_ns, image_offset_ns) > MAX_CLOCK_LEAD_NS and abs(pose_offset_ns) < MAX_CLOCK_LEAD_NS
    if not is_from_future and abs(lead_ns) < HISTORY_NS:
        return ""
    direction = "ahead of" if lead_ns > 0 else "behind"
    return f"its stamps are {abs(lead_ns) / NS_PER_S:.1f} s {direction} those of the poses; both must use one clock"


def _is_same_pose(first: Pose, second: Pose) -> bool:
    differences = np.append(first.position - second.position, first.rotation - second.rotation)
    return bool(np.abs(differences).max() <= MOUNT_TOLERANCE)
