"""Reports the mismatch at a rig's seams."""

from collections.abc import Sequence

import numpy as np

from park_core.settings import Vehicle
from park_perception.calibration import MAX_MISMATCH_M, SeamMismatch
from park_perception.camera import Camera

MIN_BASE_HEIGHT_CHANGE_M = 0.05  # a smaller common change of height is attributed to the mounts


def format_mismatch(seam: SeamMismatch) -> str:
    """Return the seam's mismatch in centimetres, or why it is unknown."""
    if seam.median_m is None:
        return "not measured, since its cameras show too little matching ground"
    return f"{100 * seam.median_m:.0f} cm" + ("" if seam.is_certain else " (uncertain: little matching ground)")


def format_seam_name(seam: SeamMismatch) -> str:
    """Return the names of the seam's two cameras."""
    return " | ".join(seam.names)


def describe_worst_seam(seams: Sequence[SeamMismatch]) -> str:
    """Return the error message for the worst of `seams`, or "" if none fails."""
    failing_seams = [seam for seam in seams if seam.is_failing]
    if not failing_seams:
        return ""
    worst = max(failing_seams, key=lambda seam: seam.median_m or 0.0)
    return (
        f"cameras '{worst.names[0]}' and '{worst.names[1]}' place the same ground {format_mismatch(worst)} apart, and "
        f"the limit is {100 * MAX_MISMATCH_M:.0f} cm, so slots would be misplaced"
    )


def estimate_base_height(cameras: Sequence[Camera], refined_cameras: Sequence[Camera], vehicle: Vehicle) -> float:
    """Return the base height in metres that accounts for the mean change of height in `refined_cameras`."""
    pairs = zip(cameras, refined_cameras, strict=True)
    change_m = float(np.mean([refined.pose.position[2] - camera.pose.position[2] for camera, refined in pairs]))
    if abs(change_m) < MIN_BASE_HEIGHT_CHANGE_M:
        return vehicle.base_height_m
    min_height_m = min(vehicle.base_height_m, 0.001)  # a height that is set must not become 0, which defers to tf
    return round(max(vehicle.base_height_m + change_m, min_height_m), 3)
