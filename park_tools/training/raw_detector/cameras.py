"""Random fisheye cameras, each at the centre of a panorama, computed on the training device.

Ground points are pixels of a bird's-eye view. A camera stands above its origin, and looks along u.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.linalg import vector_norm

from park_perception import raw_fields
from park_tools.simulator.datasets import panoramas
from park_tools.training.detector.crops import Placement
from park_tools.training.detector.tensors import Sampler, normalise_vectors, rotate_quarter_turn

FOCAL_RANGE_PX = (0.2 * raw_fields.IMAGE_WIDTH_PX, 0.35 * raw_fields.IMAGE_WIDTH_PX)
BUMPER_PROBABILITY = 0.55  # of a camera that looks along the aisle


class FisheyeCameras(NamedTuple):
    """A batch of cameras. Pixel coordinates are relative to a crop of each image."""

    heading: Placement  # rotates and mirrors the panorama's ground points into the camera's
    heights_px: Tensor  # (batch,) in pixels of the bird's-eye view
    pitches: Tensor  # (batch,) downward, in radians
    image_axes: Placement  # from the lens's plane, in focal lengths, to crop pixels
    compressions: Tensor  # (batch,): a ray at `angle` has the radius sin(compression * angle) / compression
    max_angles: Tensor  # (batch,) from the optical axis to the image circle, in radians
    body_angles: Tensor  # (batch,): below the optical axis, the vehicle's body hides the rays beyond this angle

    @property
    def source_sizes(self) -> Tensor:
        """The width and height (batch, 2) of the panoramas."""
        return self.heading.source_sizes

    def project_points(self, points: Tensor) -> Tensor:
        """Map ground `points` (batch, ..., 2) to crop pixels."""
        forward, right = points.unbind(dim=-1)
        down, pitches = _broadcast_values(self.heights_px, forward), _broadcast_values(self.pitches, forward)
        lateral = torch.stack([right, down * pitches.cos() - forward * pitches.sin()], dim=-1)
        angles = torch.atan2(vector_norm(lateral, dim=-1), forward * pitches.cos() + down * pitches.sin())
        compressions = _broadcast_values(self.compressions, forward)
        radii = (compressions * angles).sin() / compressions
        return self.image_axes.map_to_crop(normalise_vectors(lateral) * radii[..., None])

    def map_to_source(self, points: Tensor) -> Tensor:
        """Map crop pixels `points` (batch, ..., 2) to the pixels of the panoramas."""
        directions, angles = self._unproject_pixels(points)
        pitches = _broadcast_values(self.pitches, angles)
        right, lower = (directions * angles.sin()[..., None]).unbind(dim=-1)
        forward = angles.cos() * pitches.cos() - lower * pitches.sin()
        depressions = (angles.cos() * pitches.sin() + lower * pitches.cos()).clamp(-1, 1).asin()
        u, v = self.heading.map_to_source(torch.stack([forward, right], dim=-1)).unbind(dim=-1)
        width, height = panoramas.PANORAMA_SIZE
        columns = (torch.atan2(v, u) / (2 * math.pi) + 0.5) * width - 0.5
        scaled_rows = ((depressions - panoramas.CENTRE_DEPRESSION) / panoramas.DEPRESSION_SCALE).asinh()
        rows = panoramas.CENTRE_ROW + panoramas.ROW_SCALE * scaled_rows
        return torch.stack([columns.clamp(0, width - 1), rows.clamp(0, height - 1)], dim=-1)

    def compute_occlusion(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Return which crop pixels `points` (batch, ..., 2) lie outside the image circle, and which show the body."""
        directions, angles = self._unproject_pixels(points)
        body_angles = _broadcast_values(self.body_angles, angles) + 0.7 * (1 - directions[..., 1])
        return angles > _broadcast_values(self.max_angles, angles), angles > body_angles

    def shift_crop(self, corners: Tensor) -> "FisheyeCameras":
        """Return the cameras for crops whose top-left pixels are `corners` (batch, 2)."""
        return self._replace(image_axes=self.image_axes._replace(translation=self.image_axes.translation - corners))

    def _unproject_pixels(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Return each ray's unit direction (batch, ..., 2) in the lens's plane, and its angle from the optical axis."""
        plane_points = self.image_axes.map_to_source(points)
        radii = vector_norm(plane_points, dim=-1)
        compressions = _broadcast_values(self.compressions, radii)
        return normalise_vectors(plane_points), (compressions * radii).clamp(max=1).asin() / compressions


def draw_cameras(heights_px: Tensor, targets: Tensor, panorama_sizes: Tensor) -> FisheyeCameras:
    """Draw a mount and a lens for each of `heights_px` (batch,). Pixel (0, 0) is the principal point.

    Each camera roughly faces its ground point in `targets` (batch, 2).
    """
    sampler = Sampler((len(heights_px),), heights_px.device)
    is_bumper = sampler.draw_flag(BUMPER_PROBABILITY)
    bearings = torch.atan2(targets[:, 1], targets[:, 0])
    along_aisle = bearings.sign() * math.pi / 2 + sampler.draw_normal(0.15)
    yaws = torch.where(is_bumper, along_aisle, bearings + sampler.draw_uniform(-1.3, 1.3))
    pitches = torch.where(is_bumper, sampler.draw_uniform(5, 48), sampler.draw_uniform(12, 65)).deg2rad()
    origins = heights_px.new_zeros(len(heights_px), 2)
    heading = _build_rotations(-yaws)
    heading[:, 1] *= sampler.draw_sign()[:, None]
    axes = _build_rotations(sampler.draw_normal(0.04)) * sampler.draw_uniform(*FOCAL_RANGE_PX)[:, None, None]
    axes[:, 1] *= sampler.draw_normal(0.05).exp()[:, None]
    return FisheyeCameras(
        Placement(heading, origins, panorama_sizes),
        heights_px,
        pitches,
        Placement(axes, origins, panorama_sizes),
        compressions=sampler.draw_uniform(0.01, 0.5),
        max_angles=sampler.draw_uniform(88, 102).deg2rad(),
        body_angles=sampler.draw_uniform(45, 120).deg2rad(),
    )


def _build_rotations(angles: Tensor) -> Tensor:
    first_axis = torch.stack([angles.cos(), angles.sin()], dim=1)
    return torch.stack([first_axis, rotate_quarter_turn(first_axis)], dim=2)


def _broadcast_values(values: Tensor, other: Tensor) -> Tensor:
    return values.view(-1, *[1] * (other.ndim - 1))
