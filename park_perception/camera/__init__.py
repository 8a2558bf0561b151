"""Camera and lens models, image synchronisation and camera fault detection."""

from park_perception.camera.camera import OPTICAL, Camera, compute_pose_from_homography
from park_perception.camera.fault_monitor import FaultMonitor
from park_perception.camera.lens import Lens
from park_perception.camera.synchroniser import MAX_OPEN_GROUPS, FrameTiming, Group, Synchroniser

__all__ = [
    "MAX_OPEN_GROUPS",
    "OPTICAL",
    "Camera",
    "FaultMonitor",
    "FrameTiming",
    "Group",
    "Lens",
    "Synchroniser",
    "compute_pose_from_homography",
]
