"""Draws synthetic legs and posts into training crops, so that thin obstacles are learned on real floors too.

In a bird's-eye view, an upright object is a streak that starts at its base, points away from the camera and widens.
"""

import torch
from torch import Tensor

from park_perception.fields import SurfaceClass
from park_tools.training.detector.tensors import Sampler, build_pixel_grid, compute_cross_product

OBSTACLES_PER_CROP = 5  # at most, since an obstacle must stand on labelled free ground
MIN_RANGE_PX = 45  # from the vehicle's centre
EDGE_BLUR_PX = 1.5
SHOE_LENGTH_PX = 6


def draw_thin_obstacles(images: Tensor, surface: Tensor, vehicle_centres: Tensor) -> tuple[Tensor, Tensor]:
    """Return `images` (batch, 3, height, width) from 0 to 255 and their labels `surface`, with obstacles added.

    `vehicle_centres` (batch, 2) is in crop pixels.
    """
    batch_size, _, height, width = images.shape
    sampler = Sampler((batch_size, 1, 1), images.device)
    grid = build_pixel_grid(width, height, images.device)
    is_seen = images.amax(dim=1) > 1.5
    for _ in range(OBSTACLES_PER_CROP):
        base = torch.stack([sampler.draw_uniform(0.08, 0.92) * side for side in (width, height)], dim=-1)
        u, v = base.reshape(-1, 2).long().unbind(dim=1)
        is_on_floor = surface[torch.arange(batch_size, device=images.device), v, u] == SurfaceClass.FREE.value
        ray = base - vehicle_centres[:, None, None]
        range_px = torch.linalg.vector_norm(ray, dim=-1)
        is_drawn = is_on_floor[:, None, None] & (range_px > MIN_RANGE_PX)
        angle = torch.atan2(ray[..., 1], ray[..., 0]) + sampler.draw_normal(0.15)
        direction = torch.stack([angle.cos(), angle.sin()], dim=-1)
        along_px = ((grid - base) * direction).sum(dim=-1)
        across_px = compute_cross_product(direction, grid - base)
        coverage = _compute_coverage(along_px, across_px, range_px, sampler) * (is_drawn & is_seen)
        images = images.lerp(_draw_colours(along_px, across_px, sampler), coverage[:, None])
        surface = surface.masked_fill(coverage > 0.3, SurfaceClass.TALL_OBSTACLE.value)
    return images, surface


def _compute_coverage(along_px: Tensor, across_px: Tensor, range_px: Tensor, sampler: Sampler) -> Tensor:
    """Return the opacity (batch, height, width) of one post or one pair of legs, from coordinates about its base."""
    magnification = 1 + along_px.clamp(min=0) / range_px
    half_stance_px = sampler.draw_uniform(1.5, 5.0) * sampler.draw_flag(0.65)
    radius_px = sampler.draw_uniform(1.2, 2.8) * magnification.square().clamp(max=3)
    length_px = range_px * sampler.draw_uniform(-1.0, 1.5).exp()
    start_px = across_px.sign() * sampler.draw_normal(3.0)
    inside_px = torch.minimum(radius_px - (across_px.abs() - half_stance_px).abs(), along_px - start_px)
    return (torch.minimum(inside_px, length_px - along_px) / EDGE_BLUR_PX + 0.5).clamp(0, 1)


def _draw_colours(along_px: Tensor, across_px: Tensor, sampler: Sampler) -> Tensor:
    """Return the obstacle's colours (batch, 3, height, width): mostly dark, with shading and shoes."""
    tint = torch.stack([sampler.draw_normal(0.3).exp() for _ in range(3)], dim=1)
    level = sampler.draw_uniform(2.9, 4.7).exp() * (1 + 0.2 * (across_px * sampler.draw_uniform(0.4, 1.2)).sin())
    level = torch.where((along_px < SHOE_LENGTH_PX) & sampler.draw_flag(0.5), sampler.draw_uniform(15, 220), level)
    return (level[:, None] * tint).clamp(2, 255)
