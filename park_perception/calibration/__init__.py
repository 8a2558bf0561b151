"""Measures how well the cameras of a rig agree on the ground, and refines their poses."""

from park_perception.calibration.ground_images import RigFrame, convert_image_set
from park_perception.calibration.refinement import Alignment, align_seams, match_frames, refine_with_motion
from park_perception.calibration.seams import MAX_MISMATCH_M, SeamMismatch, measure_seams

__all__ = [
    "MAX_MISMATCH_M",
    "Alignment",
    "RigFrame",
    "SeamMismatch",
    "align_seams",
    "convert_image_set",
    "match_frames",
    "measure_seams",
    "refine_with_motion",
]
