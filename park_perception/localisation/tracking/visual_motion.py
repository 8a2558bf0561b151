"""Measures the vehicle's motion from the corners in view, independently of odometry."""

from collections import deque
from typing import NamedTuple

import numpy as np

from park_core.arrays import Floats
from park_core.planar import PlanarPose, Points, fit_rigid_transforms
from park_perception.localisation.tracking.odometry import measure_forward_distance

MAX_BUFFERED_VIEWS = 16
MAX_REFERENCE_VIEWS = 8  # so that a detection that comes and goes does not interrupt the measurements
REFERENCE_TIMEOUT_S = 1.5  # without common corners. Then the measurements start again
MIN_COMMON_CORNERS = 2


class ViewCorners(NamedTuple):
    """The entrance corners of one view, in the vehicle's frame."""

    time_s: float  # the image's stamp
    landmark_ids: list[int]
    points: Points  # (N,)
    variances: Floats  # (N,), in square metres


class MotionMeasurement(NamedTuple):
    """The motion between the means of two groups of consecutive views."""

    start_s: float
    end_s: float
    motion: Floats  # (2,): the forward distance in metres, and the yaw in radians
    variances: Floats  # (2,): of the fit between two single views
    view_count: int  # of the later group


class VisualOdometer:
    """Averages the views between two measurements, which reduces the effect of their stamps' jitter."""

    def __init__(self) -> None:
        self._views: deque[ViewCorners] = deque(maxlen=MAX_BUFFERED_VIEWS)
        # Views of earlier groups, newest first, each with its summed motion since the first of them.
        self._references: deque[tuple[ViewCorners, Floats]] = deque(maxlen=MAX_REFERENCE_VIEWS)
        self._start_s = 0.0  # the mean time of the previous group
        self._start_progress: Floats = np.zeros(2)  # and its mean summed motion

    def add_view(self, view: ViewCorners) -> None:
        """Buffer `view`, which must be later than the previous one."""
        self._views.append(view)

    def pop_measurement(self) -> MotionMeasurement | None:
        """Return the motion up to the buffered views, or None if they share too few corners with an earlier one."""
        fits: list[tuple[ViewCorners, Floats]] = []
        while self._views:
            view = self._views.popleft()
            if (fit := self._fit_progress(view)) is not None:
                fits.append((view, fit))
            elif not fits and self._can_restart_at(view):
                self._start_s = view.time_s
                self._references.clear()
                self._references.append((view, self._start_progress))
        if not fits:
            return None
        progress, variances = np.mean([fit for _, fit in fits], axis=0)
        end_s = sum(view.time_s for view, _ in fits) / len(fits)
        measurement = MotionMeasurement(self._start_s, end_s, progress - self._start_progress, variances, len(fits))
        self._references.extendleft((view, fit[0]) for view, fit in fits)
        self._start_s = end_s
        self._start_progress = progress
        return measurement

    def _can_restart_at(self, view: ViewCorners) -> bool:
        is_expired = not self._references or view.time_s - self._references[0][0].time_s > REFERENCE_TIMEOUT_S
        return is_expired and len(view.landmark_ids) >= MIN_COMMON_CORNERS

    def _fit_progress(self, view: ViewCorners) -> Floats | None:
        """Return the summed motion at `view` and its variances, from the newest reference with common corners."""
        for reference, progress in self._references:
            if (fit := _fit_motion(reference, view)) is not None:
                fit[0] += progress
                return fit
        return None


def _fit_motion(first: ViewCorners, last: ViewCorners) -> Floats | None:
    """Return the rows (distance, yaw) and their variances, or None unless the two views share enough corners."""
    first_indices = {landmark_id: index for index, landmark_id in enumerate(first.landmark_ids)}
    pairs = [(first_indices[key], index) for index, key in enumerate(last.landmark_ids) if key in first_indices]
    if len(pairs) < MIN_COMMON_CORNERS:
        return None
    before, after = np.array(pairs).T
    sources, targets = last.points[after], first.points[before]
    weights = 1 / (first.variances[before] + last.variances[after])
    rotation, translation = fit_rigid_transforms(sources, targets, weights)
    motion = PlanarPose(complex(translation), float(np.angle(rotation)))
    centroid = weights @ sources / weights.sum()
    yaw_variance = 1 / (weights @ np.abs(sources - centroid) ** 2 + 1e-9)
    distance_variance = 1 / weights.sum() + centroid.imag**2 * yaw_variance
    return np.array([(measure_forward_distance(motion), motion.yaw), (distance_variance, yaw_variance)])
