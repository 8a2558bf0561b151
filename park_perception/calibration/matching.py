"""Finds patches of one ground image in another, by normalised cross-correlation."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from park_core.arrays import Floats, Indices, Mask
from park_perception.view import GroundGrid

MIN_VISIBLE_SHARE = 0.9  # of a patch, in both images
NOISE_LEVEL = 0.02  # of a filtered ground image. Patches with less contrast correlate weakly
DISTANCE_PENALTY = 0.2  # at the edge of the search, so that the nearest of equal peaks is taken
MIN_SCORE = 0.12  # the squared correlation that a match needs in the mean of very many frames
SINGLE_FRAME_SCORE = 0.3  # added to that for one frame, and divided by the root of the frame count
MIN_CURVATURE_RATIO = 0.15  # below this, a peak is a ridge, which gives no position along itself


@dataclass(frozen=True, eq=False)
class Matches:
    """N patches of ground that two images show. Positions are in metres, in the vehicle's frame."""

    points: Floats  # (N, 2), in the first image
    offsets: Floats  # (N, 2), from there to the position in the second image
    axes: Floats  # (N, 2, 2): each row is a unit vector along which the offset is known, or zero along a ridge
    weights: Floats  # (N, 2): the precision along each axis, up to a common factor
    scores: Floats  # (N,): the mean squared correlation

    def __len__(self) -> int:
        return len(self.points)

    @property
    def total_score(self) -> float:
        """The sum of `scores`, in which a ridge counts half."""
        return float(self.scores @ self.axes.any(axis=2).mean(axis=1))


def match_patches(
    image_pairs: Sequence[tuple[Floats, Floats]],
    overlap: Mask,
    grid: GroundGrid,
    patch_px: int,
    stride_px: int,
    radius_px: int,
) -> Matches:
    """Match square patches of `overlap` (H, W), within `radius_px`, between the two images (H, W) of each pair.

    A calibration error displaces the ground equally in all `image_pairs`, while obstacles and reflections vary. The
    correlations of all pairs are therefore averaged before their peak is taken.
    """
    corners = _list_patch_corners(overlap, patch_px, stride_px)
    side = 2 * radius_px + 1
    surfaces = np.zeros((len(corners), side, side), np.float32)
    frame_counts = np.zeros(len(corners))  # in which each patch has contrast; a blank floor is no evidence
    for first, second in image_pairs:
        padded = np.pad(second, radius_px)
        first_norms, second_norms = _compute_norms(first, patch_px), _compute_norms(padded, patch_px)
        frame_counts += 1 - (NOISE_LEVEL * patch_px / first_norms[corners[:, 0], corners[:, 1]]) ** 2
        for surface, (row, column) in zip(surfaces, corners.tolist(), strict=True):
            patch = first[row : row + patch_px, column : column + patch_px]
            window = padded[row : row + patch_px + side - 1, column : column + patch_px + side - 1]
            products = cv2.matchTemplate(window, patch, cv2.TM_CCORR)
            norms = first_norms[row, column] * second_norms[row : row + side, column : column + side]
            correlations = products / norms
            surface += correlations * abs(correlations)
    frame_counts = frame_counts.clip(min=1)
    min_scores = MIN_SCORE + SINGLE_FRAME_SCORE / frame_counts**0.5
    centres = corners[:, ::-1] + (patch_px - 1) / 2
    return _locate_peaks(surfaces / frame_counts[:, None, None], centres, grid, min_scores)


def _list_patch_corners(overlap: Mask, patch_px: int, stride_px: int) -> Indices:
    """Return the (row, column) of the top-left pixel (N, 2) of each patch that lies in `overlap`."""
    shares = _sum_patches(overlap.astype(np.float32), patch_px)[::stride_px, ::stride_px] / patch_px**2
    return np.argwhere(shares >= MIN_VISIBLE_SHARE) * stride_px


def _sum_patches(image: Floats, patch_px: int) -> Floats:
    sums = cv2.boxFilter(image, -1, (patch_px, patch_px), anchor=(0, 0), normalize=False)
    return np.asarray(sums[: 1 - patch_px, : 1 - patch_px])


def _compute_norms(image: Floats, patch_px: int) -> Floats:
    norms: Floats = np.sqrt(_sum_patches(image * image, patch_px) + (NOISE_LEVEL * patch_px) ** 2)
    return norms


def _locate_peaks(surfaces: Floats, centres: Floats, grid: GroundGrid, min_scores: Floats) -> Matches:
    """Fit a quadratic to the peak of each of `surfaces` (N, S, S). `centres` (N, 2) are the patches' pixels."""
    count, side, _ = surfaces.shape
    radius = side // 2
    squared_steps = np.linspace(-1, 1, side) ** 2
    penalised = surfaces * (1 - DISTANCE_PENALTY * (squared_steps + squared_steps[:, None]))
    rows, columns = np.divmod(penalised.reshape(count, side * side).argmax(axis=1), side)
    peaks = np.column_stack([columns, rows]) - radius
    is_valid = (abs(peaks).max(axis=1) < radius) & (surfaces[np.arange(count), rows, columns] >= min_scores)
    indices = np.flatnonzero(is_valid)

    def sample(du: int, dv: int) -> Floats:
        return np.asarray(surfaces[indices, rows[indices] + dv, columns[indices] + du], float)

    scores = sample(0, 0)
    gradients = np.column_stack([sample(1, 0) - sample(-1, 0), sample(0, 1) - sample(0, -1)]) / 2
    mixed = (sample(1, -1) + sample(-1, 1) - sample(1, 1) - sample(-1, -1)) / 4
    along_u, along_v = 2 * scores - sample(1, 0) - sample(-1, 0), 2 * scores - sample(0, 1) - sample(0, -1)
    curvatures, vectors = np.linalg.eigh(np.column_stack([along_u, mixed, mixed, along_v]).reshape(-1, 2, 2))
    curvatures = curvatures.clip(min=1e-6)
    axes = vectors.transpose(0, 2, 1) * (curvatures >= MIN_CURVATURE_RATIO * curvatures[:, 1:])[..., None]
    steps = (np.einsum("nij,nj->ni", axes, gradients) / curvatures).clip(-1, 1)
    pixel_offsets = peaks[indices] + np.einsum("ni,nij->nj", steps, axes)
    precisions: Floats = np.sqrt(curvatures / (1.05 - scores[:, None]))
    points = grid.to_metres(centres[indices])[:, :2]
    return Matches(points, -pixel_offsets[:, ::-1] * grid.metres_per_pixel, -axes[..., ::-1], precisions, scores)
