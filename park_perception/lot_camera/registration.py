"""Registers a fixed camera's images to its reference image, across changes of lighting and of parked cars.

Tiles of an image are matched to a keyframe by phase correlation, and a homography is fitted to their displacements.
Matched SIFT features give the initial estimate where the camera has turned or zoomed too far for that.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import cv2
import numpy as np

from park_core.arrays import Floats, Image
from park_perception.lot_camera.fault_monitor import THUMBNAIL_SIZE, compute_thumbnail

WORKING_SIZE_PX = 512  # geometric mean of the width and height at which images are compared
TILE_PX = 96
TILE_STRIDE_PX = 56
BORDER_FRACTION = 0.05  # of the height; cameras overlay the time there, and it does not move with the scene
INLIER_THRESHOLD_PX = 1.5
MIN_INLIER_COUNT = 7
MIN_INLIER_AREA_FRACTION = 0.1  # of the image, for the inliers' convex hull
# Fractions of the tiles with texture. Rows of slots are periodic, so a wrong shift also has some support.
MIN_STATIC_INLIER_FRACTION = 0.2  # to confirm the previous estimate
MIN_MOVED_INLIER_FRACTION = 0.45  # to accept a different one
CONCLUSIVE_INLIER_FRACTION = 0.6
MAX_STATIC_SHIFT_PX = 4.0
MIN_STATIC_CORRELATION = 0.5  # at zero shift, between two thumbnails of a camera that has not moved
MAX_ZOOM = 2.0
MAX_KEYFRAME_COUNT = 4
MIN_FEATURE_MATCHES = 6
MAX_DESCRIPTOR_DISTANCE_RATIO = 0.85
LOG_OFFSET = 10.0  # grey levels; limits the amplification of noise in dark regions

THUMBNAIL_WINDOW = cv2.createHanningWindow(THUMBNAIL_SIZE, cv2.CV_32F)
TILE_WINDOW = np.sqrt(np.outer(np.hanning(TILE_PX), np.hanning(TILE_PX))).astype(np.float32)
_FREQUENCIES = np.fft.fftfreq(TILE_PX)
# Attenuates the highest frequencies, where sensor noise and compression artefacts dominate.
LOW_PASS = np.exp(-(_FREQUENCIES[:, None] ** 2 + _FREQUENCIES**2) / (2 * 0.2**2)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class _Fit:
    homography: Floats  # (3, 3), from the reference to the image, in working pixels
    inlier_fraction: float


class _Frame:
    """A greyscale image at the working size, with its contrast normalised locally."""

    def __init__(self, pixels: Floats) -> None:
        self.pixels = pixels

    @classmethod
    def from_image(cls, image: Image, size: tuple[int, int]) -> "_Frame":
        grey = cv2.resize(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), size, interpolation=cv2.INTER_AREA)
        log_grey = np.log(grey.astype(np.float32) + LOG_OFFSET)
        detail = log_grey - cv2.GaussianBlur(log_grey, (0, 0), 3)
        contrast = np.sqrt(cv2.GaussianBlur(detail**2, (0, 0), 2))
        return cls(detail / (contrast + np.float32(0.02)))

    def warp_to_reference(self, homography: Floats) -> "_Frame":
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        warped = cv2.warpPerspective(self.pixels, homography, self.pixels.shape[::-1], flags=flags)
        return _Frame(np.asarray(warped, np.float32))

    @cached_property
    def tile_corners(self) -> list[tuple[int, int]]:
        height, width = self.pixels.shape
        border = round(BORDER_FRACTION * height)
        lefts = np.linspace(0, width - TILE_PX, width // TILE_STRIDE_PX).astype(int)
        tops = np.linspace(border, height - border - TILE_PX, height // TILE_STRIDE_PX).astype(int)
        return list(product(lefts.tolist(), tops.tolist()))

    @cached_property
    def tile_spectra(self) -> list[Floats]:
        tiles = (self.pixels[top : top + TILE_PX, left : left + TILE_PX] for left, top in self.tile_corners)
        return [_compute_phase_spectrum(tile * TILE_WINDOW) for tile in tiles]

    @cached_property
    def features(self) -> tuple[Floats, Any]:
        grey = np.clip(128 + 50 * self.pixels, 0, 255).astype(np.uint8)
        keypoints, descriptors = cv2.SIFT.create(1500).detectAndCompute(grey, None)
        return np.reshape([keypoint.pt for keypoint in keypoints], (-1, 2)), descriptors


class ImageRegistrar:
    """Estimates the homography from a reference image to later images of the same camera."""

    def __init__(self, reference: Image) -> None:
        self.reference = reference
        height, width = reference.shape[:2]
        aspect = float(np.clip(width / height, 1 / 4, 4))
        self._size = round(WORKING_SIZE_PX * aspect**0.5), round(WORKING_SIZE_PX / aspect**0.5)
        self._reference_frame = _Frame.from_image(reference, self._size)
        # Registered images that the reference matched poorly, warped to it. They cover other lighting and occupancy.
        self._keyframes: deque[_Frame] = deque(maxlen=MAX_KEYFRAME_COUNT)
        self._homography: Floats = np.eye(3)
        self._fitted_spectrum = _compute_thumbnail_spectrum(compute_thumbnail(reference))

    def register_image(self, image: Image, thumbnail: Image) -> Floats | None:
        """Return the homography (3, 3) from the reference to `image`, or None if it cannot be established.

        It is in normalised coordinates, which run from 0 to 1 across an image's width and height. `thumbnail` is
        `compute_thumbnail(image)`. While it matches the image that was last fitted, that fit is reused.
        """
        spectrum = _compute_thumbnail_spectrum(thumbnail)
        if 2 * np.mean(spectrum * self._fitted_spectrum) < MIN_STATIC_CORRELATION:
            frame = _Frame.from_image(image, self._size)
            fit = self._find_best_fit(frame)
            if fit is None:
                return None
            self._homography = fit.homography
            self._fitted_spectrum = spectrum
            if fit.inlier_fraction < CONCLUSIVE_INLIER_FRACTION:
                self._keyframes.appendleft(frame.warp_to_reference(fit.homography))
        to_pixels = build_pixel_transform(self._size)
        return np.asarray(np.linalg.inv(to_pixels) @ self._homography @ to_pixels)

    def _find_best_fit(self, frame: _Frame) -> _Fit | None:
        best_fit = None
        for keyframe, initial in self._propose_homographies(frame):
            fit = _refine_homography(keyframe, frame, initial)
            if fit is None or fit.inlier_fraction < self._get_min_inlier_fraction(fit.homography):
                continue
            if best_fit is None or fit.inlier_fraction > best_fit.inlier_fraction:
                best_fit = fit
            if best_fit.inlier_fraction >= CONCLUSIVE_INLIER_FRACTION:
                break
        return best_fit

    def _get_min_inlier_fraction(self, homography: Floats) -> float:
        points = np.array([[(0.25, 0.25), (0.75, 0.25), (0.75, 0.75), (0.25, 0.75)]]) * self._size
        shifts = cv2.perspectiveTransform(points, homography) - cv2.perspectiveTransform(points, self._homography)
        return MIN_STATIC_INLIER_FRACTION if np.abs(shifts).max() <= MAX_STATIC_SHIFT_PX else MIN_MOVED_INLIER_FRACTION

    def _propose_homographies(self, frame: _Frame) -> Iterator[tuple[_Frame, Floats]]:
        """Yield keyframes with initial estimates, cheapest first."""
        keyframes = [self._reference_frame, *self._keyframes]
        for keyframe in keyframes:
            yield keyframe, self._homography
        yield self._reference_frame, np.eye(3)
        for keyframe in keyframes[:2]:
            if (similarity := _match_features(keyframe, frame)) is not None:
                yield keyframe, similarity


def build_pixel_transform(size: tuple[int, ...]) -> Floats:
    """Return the matrix (3, 3) from normalised coordinates to the pixels of an image of `size` (width, height)."""
    return np.array([[size[0], 0, -0.5], [0, size[1], -0.5], [0, 0, 1]])


def _compute_phase_spectrum(pixels: Floats) -> Floats:
    """Return the Fourier transform (H, W, 2) of `pixels` (H, W), scaled to unit magnitude."""
    spectrum = cv2.dft(pixels, flags=cv2.DFT_COMPLEX_OUTPUT)
    magnitudes = cv2.magnitude(spectrum[..., 0], spectrum[..., 1]) + np.float32(1e-6)
    phases = spectrum / magnitudes[..., None]
    return np.asarray(phases, np.float32)


def _compute_thumbnail_spectrum(thumbnail: Image) -> Floats:
    log_levels = cv2.log(thumbnail.astype(np.float32) + LOG_OFFSET)
    return _compute_phase_spectrum((log_levels - log_levels.mean()) * THUMBNAIL_WINDOW)


def _refine_homography(keyframe: _Frame, frame: _Frame, homography: Floats) -> _Fit | None:
    """Alternate between warping `frame` and fitting its tiles. Return None unless the fit converges with support."""
    for _ in range(4):
        sources, targets = _match_tiles(keyframe, frame.warp_to_reference(homography))
        if len(sources) < MIN_INLIER_COUNT:
            return None
        similarity, mask = cv2.estimateAffinePartial2D(sources, targets, ransacReprojThreshold=INLIER_THRESHOLD_PX)
        if similarity is None or mask.sum() < MIN_INLIER_COUNT / 2:
            return None
        correction: Floats = np.vstack([similarity, [0, 0, 1]])
        if mask.mean() < 0.9:  # a pan or a tilt is projective
            projective, projective_mask = cv2.findHomography(sources, targets, cv2.RANSAC, INLIER_THRESHOLD_PX)
            if projective is not None and projective_mask.sum() >= mask.sum() + 6:
                correction = np.asarray(projective, float)
                mask = projective_mask
        homography = homography @ correction
        if not 1 / MAX_ZOOM**2 < np.linalg.det(homography / homography[2, 2]) < MAX_ZOOM**2:
            return None
        corrected = cv2.perspectiveTransform(sources[None], correction)[0]
        if np.abs(corrected - sources).max() < 2 * INLIER_THRESHOLD_PX:
            inliers = sources[mask[:, 0] > 0]
            area_fraction = cv2.contourArea(cv2.convexHull(inliers)) / frame.pixels.size
            is_supported = len(inliers) >= MIN_INLIER_COUNT and area_fraction >= MIN_INLIER_AREA_FRACTION
            return _Fit(homography, len(inliers) / len(sources)) if is_supported else None
    return None


def _match_tiles(keyframe: _Frame, frame: _Frame) -> tuple[Floats, Floats]:
    """Return the centres (N, 2) of the tiles that have texture, and their positions (N, 2) in `frame`."""
    sources = []
    targets = []
    for corner, first, second in zip(keyframe.tile_corners, keyframe.tile_spectra, frame.tile_spectra, strict=True):
        cross_power = cv2.mulSpectrums(second, first, 0, conjB=True) * LOW_PASS[..., None]
        _, peak, _, location = cv2.minMaxLoc(cv2.idft(cross_power, flags=cv2.DFT_REAL_OUTPUT | cv2.DFT_SCALE))
        if peak > 1e-3:
            sources.append(np.add(corner, TILE_PX / 2))
            targets.append(np.add(corner, np.add(location, TILE_PX / 2) % TILE_PX))
    return np.array(sources, np.float32), np.array(targets, np.float32)


def _match_features(keyframe: _Frame, frame: _Frame) -> Floats | None:
    """Return the similarity transform (3, 3) that the most SIFT matches support, or None."""
    sources, source_descriptors = keyframe.features
    targets, target_descriptors = frame.features
    if min(len(sources), len(targets)) < MIN_FEATURE_MATCHES:
        return None
    neighbours = cv2.BFMatcher().knnMatch(source_descriptors, target_descriptors, 2)
    matches = [best for best, second in neighbours if best.distance < MAX_DESCRIPTOR_DISTANCE_RATIO * second.distance]
    matches = list({match.trainIdx: match for match in matches}.values())  # many-to-one matches fit a zero scale
    if len(matches) < MIN_FEATURE_MATCHES:
        return None
    similarity, mask = cv2.estimateAffinePartial2D(
        sources[[match.queryIdx for match in matches]], targets[[match.trainIdx for match in matches]]
    )
    if similarity is None or mask.sum() < MIN_FEATURE_MATCHES:
        return None
    return np.vstack([similarity, [0, 0, 1]])
