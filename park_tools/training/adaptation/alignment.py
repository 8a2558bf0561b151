"""Corrects the projected map by the marks that were detected, so that labels lie on the paint.

A stitched view is distorted in the same way in every frame, and a pose's error changes slowly. The first is
estimated as a smooth field over the view, and the second as a smooth shift along the path.
"""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from park_core.arrays import Floats, Mask
from park_core.geometry import compute_lengths
from park_tools.training.adaptation.drive_map import MappedView
from park_tools.training.labelling.frame_labels import is_in_image

MAX_RESIDUAL_M = 0.6
FIELD_SIGMA_M = 0.6
SHIFT_SIGMA_M = 0.5  # along the path
SUPPORT_SIGMA_M = 1.5  # along the path; odometry carries a confirmed pose this far
PRIOR_WEIGHT = 1.0  # as many matched corners
PRIOR_SCATTER_M = 0.2


class MapAligner:
    """Estimates the residuals between the mapped corners of `views`, which are one drive, and the detected marks."""

    def __init__(self, views: Sequence[MappedView]) -> None:
        rows = [np.zeros((0, 5))]
        for index, view in enumerate(views):
            corners = view.corners[view.is_certain, :2].reshape(-1, 2)
            corners = corners[is_in_image(view.grid, corners)]
            marks, is_found = find_nearest_marks(corners, view.detected_marks, MAX_RESIDUAL_M)
            rows.append(np.column_stack([corners, marks - corners, np.full(len(corners), index)])[is_found])
        self._points, residuals, index_column = np.split(np.concatenate(rows), [2, 4], axis=1)
        indices = index_column[:, 0].astype(np.intp)
        distances_m = np.reshape([view.distance_m for view in views], (-1, 1))
        path_weights = _compute_kernel(distances_m, distances_m[indices], SHIFT_SIGMA_M)
        pose_supports = path_weights.sum(axis=1)
        self._is_verified = _compute_kernel(distances_m, distances_m[indices], SUPPORT_SIGMA_M).sum(axis=1) >= 1
        self._shifts = np.zeros((len(views), 2))
        for _ in range(2):  # alternate between the field and the shifts
            self._residuals = residuals - self._shifts[indices]
            remainders = residuals - self._interpolate_field(self._points)
            self._shifts = path_weights @ remainders / (pose_supports[:, None] + PRIOR_WEIGHT)
        self._squared_errors = compute_lengths(remainders - self._shifts[indices]) ** 2

    def is_view_verified(self, view_index: int) -> bool:
        """Return whether detections in or near that view confirm its pose."""
        return bool(self._is_verified[view_index])

    def correct_points(self, view_index: int, points: Floats) -> Floats:
        """Return where that view shows the projected `points` (N, 2)."""
        return np.asarray(points + self._interpolate_field(points) + self._shifts[view_index])

    def estimate_scatter(self, points: Floats) -> Floats:
        """Return the RMS error (N,) in metres that remains after the correction of `points` (N, 2)."""
        weights = _compute_kernel(points, self._points, FIELD_SIGMA_M)
        sums = weights @ self._squared_errors + PRIOR_WEIGHT * PRIOR_SCATTER_M**2
        return np.asarray((sums / (weights.sum(axis=1) + PRIOR_WEIGHT)) ** 0.5)

    def _interpolate_field(self, points: Floats) -> Floats:
        weights = _compute_kernel(points, self._points, FIELD_SIGMA_M)
        return np.asarray(weights @ self._residuals / (weights.sum(axis=1, keepdims=True) + PRIOR_WEIGHT))


def find_nearest_marks(points: Floats, marks: Floats, max_distance_m: float) -> tuple[Floats, Mask]:
    """Return the nearest of `marks` (M, 2) to each of `points` (N, 2), or else the point, and which were found."""
    if not len(marks):
        return points, np.zeros(len(points), bool)
    nearest = marks[cdist(points, marks).argmin(axis=1)]
    is_found = compute_lengths(nearest - points) <= max_distance_m
    return np.where(is_found[:, None], nearest, points), is_found


def _compute_kernel(points: Floats, others: Floats, sigma: float) -> Floats:
    exponents = cdist(points, others, "sqeuclidean").astype(np.float32) / (-2 * sigma**2)
    weights: Floats = np.exp(exponents.clip(min=-30))
    return weights
