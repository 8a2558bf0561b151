"""Goal and staging poses, the final approach and keepout masks."""

from park_predict.manoeuvre.approach import ApproachTracker
from park_predict.manoeuvre.goal import (
    PLANNER_MARGIN_M,
    Manoeuvre,
    compute_fit_mask,
    compute_type_masks,
    compute_usable_size,
    fits_slot,
    is_inside_slot,
    plan_manoeuvre,
)
from park_predict.manoeuvre.keepout import CELL_M, Keepout, build_keepout_mask, build_local_keepout_mask
from park_predict.manoeuvre.motion import MotionEstimator

__all__ = [
    "CELL_M",
    "PLANNER_MARGIN_M",
    "ApproachTracker",
    "Keepout",
    "Manoeuvre",
    "MotionEstimator",
    "build_keepout_mask",
    "build_local_keepout_mask",
    "compute_fit_mask",
    "compute_type_masks",
    "compute_usable_size",
    "fits_slot",
    "is_inside_slot",
    "plan_manoeuvre",
]
