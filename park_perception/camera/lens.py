"""One lens model for all calibrations: the image radius as a function of a ray's angle from the axis."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyval

from park_core.arrays import Floats, Mask
from park_core.errors import InputError
from park_core.geometry import compute_lengths, normalise_vectors

MAX_PARAMETER = 1e7
PROFILE_SAMPLE_COUNT = 2000
FOCAL_RATIO_RANGE = (0.05, 20.0)  # focal length over image width
MAX_PIXEL_ASPECT = 2.5
MAX_CENTRE_SHIFT = 0.15  # of the principal point along the image's diagonal, as a fraction of the size
MIN_VALID_RADIUS = 0.15  # as a fraction of the image's shorter side


def _compute_pinhole_radii(angles: Floats, k: Floats) -> Floats:
    return np.tan(angles)


def _compute_equidistant_radii(angles: Floats, k: Floats) -> Floats:
    return np.asarray(angles * polyval(angles**2, [1, *k[:4]]))


def _compute_ocam_radii(angles: Floats, k: Floats) -> Floats:
    """Scaramuzza's inverse polynomial gives pixels, so its focal lengths are about 1."""
    return np.asarray(polyval(angles - np.pi / 2, k) - polyval(-np.pi / 2, k) * (angles == 0))


def _compute_polynomial_radii(angles: Floats, k: Floats) -> Floats:
    """WoodScape's polynomial also gives pixels."""
    return np.asarray(polyval(angles, [0, *k]))


def _compute_unified_radii(angles: Floats, k: Floats) -> Floats:
    return np.asarray(np.sin(angles) / (np.cos(angles) + k[4]))


def _compute_double_sphere_radii(angles: Floats, k: Floats) -> Floats:
    axial, lateral = np.cos(angles) + k[0], np.sin(angles)
    return np.asarray(lateral / (k[1] * np.hypot(lateral, axial) + (1 - k[1]) * axial))


def _compute_extended_unified_radii(angles: Floats, k: Floats) -> Floats:
    axial, lateral = np.cos(angles), np.sin(angles)
    return np.asarray(lateral / (k[0] * np.sqrt(k[1] * lateral**2 + axial**2) + (1 - k[0]) * axial))


def _compute_field_of_view_radii(angles: Floats, k: Floats) -> Floats:
    return np.asarray(np.arctan2(2 * np.tan(k[0] / 2) * np.sin(angles), np.cos(angles)) / k[0])


class _Model(NamedTuple):
    compute_radii: Callable[[Floats, Floats], Floats]  # from angles (N,) and the coefficients, in focal lengths
    coefficient_count: int
    max_angle_deg: float = 100.0  # from the optical axis
    brown_count: int = 0  # how many leading coefficients are OpenCV's k1, k2, p1, p2, k3, k4, k5, k6


MODELS = {
    "plumb_bob": _Model(_compute_pinhole_radii, 5, 80.0, brown_count=5),
    "rational_polynomial": _Model(_compute_pinhole_radii, 8, 80.0, brown_count=8),
    "equidistant": _Model(_compute_equidistant_radii, 4),
    "ocam": _Model(_compute_ocam_radii, 32),
    "radial_poly": _Model(_compute_polynomial_radii, 8),
    "omni": _Model(_compute_unified_radii, 5, brown_count=4),  # then xi
    "ds": _Model(_compute_double_sphere_radii, 2),  # xi, alpha
    "eucm": _Model(_compute_extended_unified_radii, 2),  # alpha, beta
    "fov": _Model(_compute_field_of_view_radii, 1),
}


@dataclass(frozen=True)
class Lens:
    """A camera's intrinsics, in pixels. Rays are in the optical frame: x right, y down, z forward.

    OpenCV's projection is not used, since it mirrors rays beyond 90 degrees, where a fisheye still sees ground.
    """

    size: tuple[int, int]  # width, height
    focal: tuple[float, float]
    centre: tuple[float, float]  # the principal point
    model: str  # a key of MODELS
    distortion: tuple[float, ...]
    skew: tuple[float, float] = (0.0, 0.0)  # of u by y, and of v by x

    def __post_init__(self) -> None:
        parameters = np.array([*self.focal, *self.centre, *self.distortion, *self.skew])
        if not (np.abs(parameters) < MAX_PARAMETER).all():
            raise InputError(f"a lens parameter is {np.abs(parameters).max():g}; expected less than {MAX_PARAMETER:g}")
        if min(self.focal) <= 0:
            raise InputError(f"it is not calibrated: its focal length is {min(self.focal):g}")
        if self.model not in MODELS:
            raise InputError(f"distortion model '{self.model}' is none of {', '.join(MODELS)}")
        count = MODELS[self.model].coefficient_count
        if any(self.distortion[count:]):
            raise InputError(f"{self.model} takes {count} distortion coefficients, not {len(self.distortion)}")

    def project_rays(self, rays: Floats) -> tuple[Floats, Mask]:
        """Project `rays` (..., 3). Return pixels (..., 2), and a mask (...) of the rays that are in the image."""
        angles, ideal_radii, radii = self._profile
        ray_angles = np.arctan2(compute_lengths(rays), rays[..., 2])
        directions = normalise_vectors(rays[..., :2])
        plane_points = directions * np.interp(ray_angles, angles, radii)[..., None]
        tangential = self._brown_coefficients[[3, 2]]
        if tangential.any():
            ray_radii = np.interp(ray_angles, angles, ideal_radii)[..., None]
            plane_points += ray_radii**2 * (2 * directions * (directions @ tangential)[..., None] + tangential)
        pixels = plane_points @ self._matrix.T + self.centre
        is_in_image = ((pixels >= 0) & (pixels <= np.array(self.size) - 1)).all(axis=-1)
        return pixels, (ray_angles <= angles[-1]) & is_in_image

    def unproject_pixels(self, pixels: Floats) -> tuple[Floats, Mask]:
        """Return unit rays (..., 3) for `pixels` (..., 2), and a mask (...) of the pixels inside the image circle.

        Tangential distortion is ignored.
        """
        angles, _, radii = self._profile
        plane_points = (pixels - self.centre) @ np.linalg.inv(self._matrix).T
        pixel_radii = compute_lengths(plane_points)
        ray_angles = np.interp(pixel_radii, radii, angles)[..., None]
        rays = np.concatenate([normalise_vectors(plane_points) * np.sin(ray_angles), np.cos(ray_angles)], axis=-1)
        return rays, pixel_radii <= radii[-1]

    def check_plausibility(self) -> None:
        """Raise `InputError` unless a real camera with images of `size` could have this lens."""
        image_name = f"a {self.size[0]} x {self.size[1]} image"
        shift = np.divide(self.centre, self.size) - 0.5
        # A crop shifts the principal point along one axis; a calibration for another resolution, along both.
        if np.abs(shift).max() >= 0.5 or shift.min() > MAX_CENTRE_SHIFT or shift.max() < -MAX_CENTRE_SHIFT:
            raise InputError(
                f"the principal point ({self.centre[0]:g}, {self.centre[1]:g}) is implausible for {image_name}; "
                "the camera matrix may be for another resolution"
            )
        if max(self.focal) > MAX_PIXEL_ASPECT * min(self.focal):
            raise InputError(f"the focal lengths {self.focal} differ by more than a factor of {MAX_PIXEL_ASPECT:g}")
        angles, _, radii = self._profile
        index = min(len(angles) - 1, PROFILE_SAMPLE_COUNT // 20)
        focal_px = self.focal[0] * radii[index] / angles[index]
        min_px, max_px = (ratio * self.size[0] for ratio in FOCAL_RATIO_RANGE)
        if not min_px <= focal_px <= max_px:
            raise InputError(
                f"the focal length is {focal_px:.4g} pixels; expected {min_px:g} to {max_px:g} for {image_name}"
            )
        radius_px = self.focal[0] * radii[-1]
        if not radius_px >= MIN_VALID_RADIUS * min(self.size):
            raise InputError(
                f"the {self.model} distortion is invertible only within {radius_px:.0f} pixels of the centre of "
                f"{image_name}; check the distortion model"
            )

    @property
    def _matrix(self) -> Floats:
        return np.array([[self.focal[0], self.skew[0]], [self.skew[1], self.focal[1]]])

    @property
    def _brown_coefficients(self) -> Floats:
        return _pad_with_zeros(self.distortion[: MODELS[self.model].brown_count], 8)

    @cached_property
    def _profile(self) -> tuple[Floats, Floats, Floats]:
        """Angles, and their radii before and after radial distortion, for as long as the radius increases."""
        model = MODELS[self.model]
        k = self._brown_coefficients
        angles = np.radians(np.linspace(0, model.max_angle_deg, PROFILE_SAMPLE_COUNT))
        ideal_radii = model.compute_radii(angles, _pad_with_zeros(self.distortion, model.coefficient_count))
        squares = ideal_radii**2
        radii = ideal_radii * polyval(squares, [1, k[0], k[1], k[4]]) / polyval(squares, [1, *k[5:]])
        is_increasing = np.diff(radii) > 0
        is_increasing[0] = True  # OCam's polynomial may be slightly off 0 on the axis
        count = 1 + np.logical_and.accumulate(is_increasing).sum()
        return angles[:count], ideal_radii[:count], radii[:count]


def _pad_with_zeros(values: tuple[float, ...], count: int) -> Floats:
    return np.array([*values, *[0.0] * count][:count])
