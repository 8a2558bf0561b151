"""Random affine crops of the training frames, computed on the training device."""

import math
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from park_io.labels import UNLABELLED_SURFACE
from park_tools.training.detector.frames import Labels
from park_tools.training.detector.tensors import (
    Sampler,
    build_pixel_grid,
    compute_cross_product,
    normalise_vectors,
    rotate_quarter_turn,
    transform_vectors,
)

MAX_LOG_SCALE = 0.16
SHEAR_PROBABILITY = 0.15  # for strips, which turns real perpendicular slots into slanted ones
SLOT_CENTRED_PROBABILITY = 0.6
MAX_OVERHANG_PX = 20


class PixelMap(Protocol):
    """Any map from each crop to its source frame."""

    @property
    def source_sizes(self) -> Tensor:
        """The width and height (batch, 2) of each source frame."""

    def map_to_source(self, points: Tensor) -> Tensor:
        """Map `points` (batch, ..., 2) from crop pixels to source pixels."""


class Placement(NamedTuple):
    """An affine map from each source frame to its crop: `linear @ point + translation`."""

    linear: Tensor  # (batch, 2, 2)
    translation: Tensor  # (batch, 2)
    source_sizes: Tensor  # (batch, 2): width and height

    def map_to_crop(self, points: Tensor) -> Tensor:
        """Map `points` (batch, ..., 2) from source pixels to crop pixels."""
        return transform_vectors(self.linear, points) + _broadcast_rows(self.translation, points)

    def map_to_source(self, points: Tensor) -> Tensor:
        """Map `points` (batch, ..., 2) from crop pixels to source pixels."""
        first, second = self.linear.unbind(dim=2)
        adjugate = torch.stack([-rotate_quarter_turn(second), rotate_quarter_turn(first)], dim=1)
        inverse = adjugate / compute_cross_product(first, second)[:, None, None]
        return transform_vectors(inverse, points - _broadcast_rows(self.translation, points))

    def compute_source_margin(self, points: Tensor) -> Tensor:
        """Return how many source pixels (batch, ...) crop `points` (batch, ..., 2) lie inside the source frame."""
        source = self.map_to_source(points)
        return torch.minimum(source, _broadcast_rows(self.source_sizes, points) - 1 - source).amin(dim=-1)


def draw_slot(labels: Labels) -> tuple[Tensor, Tensor]:
    """Return the entrance (batch, 2, 2) and inward direction (batch, 2) of a random slot of each frame.

    They are arbitrary for a frame without slots.
    """
    rows = torch.arange(len(labels.slot_counts), device=labels.slot_counts.device)
    indices = (torch.rand(rows.shape, device=rows.device) * 0.9999 * labels.slot_counts).long()
    return labels.entrances[rows, indices], labels.inwards[rows, indices]


def draw_placement(labels: Labels, sizes: Tensor, is_strip: Tensor, width: int, height: int) -> Placement:
    """Draw a crop for each frame of `sizes` (batch, 2). In an oblong crop, strips and entrances run lengthwise."""
    sampler = Sampler((len(sizes),), sizes.device)
    entrance, inward = draw_slot(labels)
    along = normalise_vectors(entrance[:, 1] - entrance[:, 0])
    is_slot_centred = ~is_strip & (labels.slot_counts > 0) & sampler.draw_flag(SLOT_CENTRED_PROBABILITY)

    if width == height:
        axis_aligned = sampler.draw_normal(0.1) + math.pi / 2 * sampler.draw_uniform(0, 4).floor()
        angle = torch.where(sampler.draw_flag(0.5), axis_aligned, sampler.draw_uniform(0, 2 * math.pi))
    else:
        angle = sampler.draw_normal(0.07) + math.pi * sampler.draw_flag(0.5)
    mirror = sampler.draw_sign()
    if width != height:
        angle = angle + is_slot_centred * torch.atan2(mirror * along[:, 0], along[:, 1])
    excess = torch.stack([(sizes[:, 0] - width).clamp(min=0) + 14, (sizes[:, 1] - height).clamp(min=0) + 24], dim=1)
    centre = sizes / 2 + (torch.rand(excess.shape, device=sizes.device) - 0.5) * excess
    slot_centre = entrance.mean(dim=1) + inward * sampler.draw_uniform(-5, 0.3 * width)[:, None]
    slot_centre = slot_centre + along * sampler.draw_normal(30)[:, None]
    if width == height:  # keep most of the crop inside the frame
        slot_centre = slot_centre.clamp(
            sizes / 2 - excess / 2 - MAX_OVERHANG_PX, sizes / 2 + excess / 2 + MAX_OVERHANG_PX
        )
    centre = torch.where(is_slot_centred[:, None], slot_centre, centre)

    # The columns of the matrix are the images of the source's u and v axes.
    u_axis = torch.stack([angle.cos(), angle.sin()], dim=1)
    v_axis = rotate_quarter_turn(u_axis)
    shear = (sampler.draw_uniform(-1, 1) * (is_strip & sampler.draw_flag(SHEAR_PROBABILITY)))[:, None]
    u_axis = (u_axis + shear * v_axis) * (mirror * sampler.draw_normal(0.04).exp())[:, None]
    v_axis = v_axis * (1 + (0.8 * shear) ** 2).sqrt()
    scale = sampler.draw_uniform(-MAX_LOG_SCALE, MAX_LOG_SCALE).exp()
    linear = torch.stack([u_axis, v_axis], dim=2) * scale[:, None, None]
    centre_u, centre_v = transform_vectors(linear, centre).unbind(dim=1)
    return Placement(linear, torch.stack([width / 2 - centre_u, height / 2 - centre_v], dim=1), sizes)


def sample_pixels(
    pixels: Tensor, offsets: Tensor, placement: PixelMap, width: int, height: int
) -> tuple[Tensor, Tensor]:
    """Warp frames of a `FrameStore`, which start at `offsets` (batch,) in its `pixels`.

    Return BGR images (batch, 3, height, width) from 0 to 255, interpolated bilinearly and black outside the source, and
    surface labels (batch, height, width).
    """
    grid = build_pixel_grid(width, height, pixels.device).expand(len(offsets), -1, -1, -1)
    u, v = placement.map_to_source(grid).unbind(dim=-1)
    source_width, source_height = placement.source_sizes[:, :, None, None].unbind(dim=1)
    is_inside = (u >= -0.5) & (u < source_width - 0.5) & (v >= -0.5) & (v < source_height - 0.5)

    def gather_pixels(columns: Tensor, rows: Tensor) -> Tensor:
        columns = columns.long().clamp(min=0).minimum(source_width - 1)
        rows = rows.long().clamp(min=0).minimum(source_height - 1)
        return pixels[offsets[:, None, None] + rows * source_width + columns]

    def gather_colours(columns: Tensor, rows: Tensor) -> Tensor:
        packed = gather_pixels(columns, rows)
        return torch.stack([(packed >> shift) & 255 for shift in (0, 8, 16)], dim=1).float()

    left, top = u.floor(), v.floor()
    upper = gather_colours(left, top).lerp(gather_colours(left + 1, top), (u - left)[:, None])
    lower = gather_colours(left, top + 1).lerp(gather_colours(left + 1, top + 1), (u - left)[:, None])
    images = upper.lerp(lower, (v - top)[:, None]) * is_inside[:, None]
    surface = (gather_pixels(u.round(), v.round()) >> 24) & 255
    return images, surface.masked_fill(~is_inside, UNLABELLED_SURFACE)


def transform_labels(labels: Labels, placement: Placement) -> Labels:
    """Return `labels` in crop pixels. A mirroring placement reverses each entrance, to keep it counter-clockwise."""
    is_mirrored = compute_cross_product(*placement.linear.unbind(dim=2)) < 0

    def swap_sides(tensor: Tensor) -> Tensor:
        return torch.where(is_mirrored.view(-1, *[1] * (tensor.ndim - 1)), tensor.flip(2), tensor)

    directions = transform_vectors(placement.linear, labels.directions)
    return labels._replace(
        marks=placement.map_to_crop(labels.marks),
        has_partner=swap_sides(labels.has_partner),
        partners=swap_sides(placement.map_to_crop(labels.partners)),
        directions=normalise_vectors(directions),
        depths_m=labels.depths_m * torch.linalg.vector_norm(directions, dim=-1),
        entrances=swap_sides(placement.map_to_crop(labels.entrances)),
        inwards=normalise_vectors(transform_vectors(placement.linear, labels.inwards)),
        evidence_points=placement.map_to_crop(labels.evidence_points),
    )


def _broadcast_rows(rows: Tensor, points: Tensor) -> Tensor:
    return rows.view(len(rows), *[1] * (points.ndim - 2), 2)
