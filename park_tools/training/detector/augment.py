"""Photometric augmentation of a batch of crops, computed on the training device.

Images are BGR tensors (batch, 3, height, width) from 0 to 1, unless a docstring says otherwise.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from park_perception.fields import SurfaceClass
from park_tools.training.detector.examples import Example
from park_tools.training.detector.tensors import Sampler, build_pixel_grid

TEXTURE_COUNT = 1024
TEXTURE_SHAPE = (256, 96)  # rows, columns
VEHICLE_MARGIN_PX = 14  # of a strip's inner edge, which may show the vehicle's mask
MARK_MARGIN_PX = 8
MIN_AISLE_WIDTH_PX = 16
STREAK_COUNT = 96  # around a camera
TALL_OBSTACLE = int(SurfaceClass.TALL_OBSTACLE)


def extract_floor_textures(examples: Sequence[Example]) -> Tensor:
    """Return multiplicative textures (count, 3, *TEXTURE_SHAPE) from the aisles of the strips among `examples`.

    They hold real stains, joints and reflections, but no marks. The first one is neutral.
    """
    textures = [np.ones((*TEXTURE_SHAPE, 3), np.float32)]
    strips = [example for example in examples if example.is_strip and len(example.marks)]
    for strip in strips[:: len(strips) // TEXTURE_COUNT + 1]:
        oriented = strip if strip.is_vehicle_on_left else strip.mirror_horizontally()
        aisle_end = max(0, int(oriented.marks[:, 0].min()) - MARK_MARGIN_PX)
        aisle = oriented.image[: TEXTURE_SHAPE[0], VEHICLE_MARGIN_PX:aisle_end][:, : TEXTURE_SHAPE[1]]
        if aisle.shape[1] >= MIN_AISLE_WIDTH_PX:
            gain = (aisle + np.float32(20)) / (aisle.mean(axis=(0, 1), dtype=np.float32) + 20)
            bottom, right = np.subtract(TEXTURE_SHAPE, aisle.shape[:2]).tolist()
            textures.append(cv2.copyMakeBorder(gain.clip(0.5, 1.7), 0, bottom, 0, right, cv2.BORDER_REFLECT))
    return torch.from_numpy(np.array(textures)).permute(0, 3, 1, 2).contiguous()


def augment_images(
    images: Tensor, surface: Tensor, has_exact_surface: Tensor, entrances: Tensor, textures: Tensor
) -> Tensor:
    """Return `images` (from 0 to 255) with random floors, lighting, colours and optics. Black pixels stay black.

    `surface` (batch, height, width) holds their labels, and `has_exact_surface` (batch,) says if those are complete.
    `entrances` (batch, 2, 2) holds a slot's entrance in each image. `textures` are from `extract_floor_textures`.
    """
    sampler = Sampler((len(images), 1, 1, 1), images.device)
    is_seen = images.amax(dim=1, keepdim=True) > 1.5
    images = images / 255
    floor = images * _draw_texture_gain(images, textures, sampler) + _draw_reflections(images, sampler)
    # Sparse or inexact labels are not used as a mask, because their outlines would then show in the image.
    images = torch.where((surface == TALL_OBSTACLE)[:, None] & has_exact_surface[:, None, None, None], images, floor)
    images = images * _draw_row_gain(images, entrances, sampler) * _draw_shadow_gain(images, sampler)
    images = _degrade_optics(_jitter_colours(images, sampler), sampler)
    return images.clamp(0.01, 1) * 255 * is_seen


def _draw_smooth_noise(images: Tensor, grain_px: int) -> Tensor:
    """Return noise (batch, 1, height, width) with a standard deviation of about 1."""
    batch_size, _, height, width = images.shape
    coarse = torch.randn(batch_size, 1, height // grain_px + 2, width // grain_px + 2, device=images.device)
    return 1.4 * functional.interpolate(coarse, (height, width), mode="bilinear")


def _draw_tint(images: Tensor, sigma: float) -> Tensor:
    return (sigma * torch.randn(len(images), 3, 1, 1, device=images.device)).exp()


def _build_centred_coordinates(images: Tensor) -> tuple[Tensor, Tensor]:
    """Return u and v (height, width), relative to the image's centre."""
    height, width = images.shape[2:]
    grid = build_pixel_grid(width, height, images.device)
    return grid[..., 0] - width / 2, grid[..., 1] - height / 2


def _draw_texture_gain(images: Tensor, textures: Tensor, sampler: Sampler) -> Tensor:
    u, v = _build_centred_coordinates(images)
    angle, scale = sampler.draw_uniform(0, 2 * math.pi), sampler.draw_uniform(1.0, 2.2)
    columns = (u * angle.cos() + v * angle.sin()) * scale / TEXTURE_SHAPE[1] + sampler.draw_uniform(-1, 1)
    rows = (v * angle.cos() - u * angle.sin()) * scale / TEXTURE_SHAPE[0] + sampler.draw_uniform(-1, 1)
    selected = textures[torch.randint(len(textures), (len(images),), device=images.device)]
    grid = torch.stack([columns[:, 0], rows[:, 0]], dim=-1)
    gain = functional.grid_sample(selected, grid, padding_mode="reflection", align_corners=False)
    return 1 + (gain - 1) * sampler.draw_uniform(0.4, 1.0) * sampler.draw_flag(0.25)


def _draw_row_gain(images: Tensor, entrances: Tensor, sampler: Sampler) -> Tensor:
    """Darken the row behind each entrance, so that a dark floor is no evidence of a vehicle."""
    height, width = images.shape[2:]
    u, v = build_pixel_grid(width, height, images.device).unbind(dim=-1)
    first_u, first_v, second_u, second_v = entrances.reshape(-1, 4, 1, 1).chunk(4, dim=1)
    angle = torch.atan2(second_v - first_v, second_u - first_u) + sampler.draw_normal(0.04)
    depth_px = (u - first_u) * angle.sin() - (v - first_v) * angle.cos()
    edge_px = sampler.draw_uniform(-15, 25) * sampler.draw_flag(0.5)
    coverage = ((depth_px - edge_px) / sampler.draw_uniform(0.5, 4).exp()).clamp(0, 1)
    gain = sampler.draw_uniform(0.35, 1.15) * _draw_tint(images, 0.07)
    return 1 + coverage * (gain - 1) * sampler.draw_flag(0.3)


def _draw_reflections(images: Tensor, sampler: Sampler) -> Tensor:
    """Return reflections of ceiling lamps in a glossy floor: streaks that point at a camera."""
    u, v = _build_centred_coordinates(images)
    u, v = u - sampler.draw_normal(60), v - sampler.draw_normal(60)
    bearing = torch.atan2(v, u) / math.pi * sampler.draw_uniform(0.3, 1.0)
    distance = (u.square() + v.square()).sqrt()
    grid = torch.stack([bearing[:, 0], (distance * sampler.draw_uniform(0.002, 0.01) - 1)[:, 0]], dim=-1)
    polar = torch.randn(len(images), 1, 8, 2 * STREAK_COUNT, device=images.device)
    streaks = functional.grid_sample(polar, grid, padding_mode="reflection", align_corners=False)
    streaks = (streaks + 0.5 * _draw_smooth_noise(images, 48) - 0.4).clamp(0, 1.5).square()
    strength = sampler.draw_uniform(0.05, 0.4) * sampler.draw_flag(0.22)
    return streaks * (distance / 40).clamp(max=1) * strength * _draw_tint(images, 0.12)


def _draw_shadow_gain(images: Tensor, sampler: Sampler) -> Tensor:
    """Return soft variations of the lighting, times the hard shadow of a building or a tree."""
    u, v = _build_centred_coordinates(images)

    def draw_half_plane() -> Tensor:
        angle = sampler.draw_uniform(0, 2 * math.pi)
        return u * angle.cos() + v * angle.sin() + sampler.draw_uniform(-30, 70)

    building = torch.minimum(draw_half_plane(), torch.minimum(draw_half_plane(), draw_half_plane() + 40))
    foliage = _draw_smooth_noise(images, 56) + sampler.draw_uniform(0.1, 0.8) * _draw_smooth_noise(images, 7)
    depth_px = torch.where(sampler.draw_flag(0.5), building, 12 * (foliage - sampler.draw_uniform(-0.3, 0.8)))
    coverage = (depth_px / sampler.draw_uniform(1, 6)).clamp(0, 1)
    blue_shift = sampler.draw_uniform(0, 0.15) * (1 - torch.arange(3, device=images.device))[:, None, None]
    shade = sampler.draw_uniform(0.25, 0.75) * (1 + blue_shift)
    hard_gain = 1 + sampler.draw_flag(0.22) * (sampler.draw_uniform(1.0, 1.6) * (1 + coverage * (shade - 1)) - 1)
    return hard_gain * (_draw_smooth_noise(images, 64) * sampler.draw_uniform(0, 0.25) * sampler.draw_flag(0.5)).exp()


def _jitter_colours(images: Tensor, sampler: Sampler) -> Tensor:
    identity = torch.eye(3, device=images.device)
    mixing = torch.where(sampler.draw_flag(0.2), identity.flip(0), identity)  # (batch, 1, 3, 3)
    mixing = torch.where(sampler.draw_flag(0.15), mixing.roll(1, dims=2), mixing)
    mixing = torch.where(sampler.draw_flag(0.1), mixing.roll(1, dims=2), mixing)
    saturation = sampler.draw_uniform(0.2, 1.6) * sampler.draw_flag(0.92)
    mixing = saturation * mixing + (1 - saturation) / 3
    images = (mixing[:, 0, :, :, None, None] * images[:, None]).sum(dim=2) * _draw_tint(images, 0.06)
    images = (images.clamp(min=1e-3).log() * sampler.draw_normal(0.25).exp()).exp()  # a random gamma
    mean = images.mean(dim=(1, 2, 3), keepdim=True)
    images = (images - mean) * sampler.draw_normal(0.28).exp() + mean + sampler.draw_normal(0.04)
    # In the real data the dark garages are also the full ones, so bright views are often dimmed.
    is_dimmed = sampler.draw_flag(0.3) & (mean > 0.3)
    images = images * torch.where(is_dimmed, sampler.draw_uniform(0.35, 0.7), sampler.draw_normal(0.25).exp())
    glare_strength = sampler.draw_uniform(0, 0.4) * sampler.draw_flag(0.15)
    images = images.clamp(min=0.02) + (_draw_smooth_noise(images, 80) + 0.2).clamp(0, 1.5) * glare_strength
    return images * (1 + images.square().square()).sqrt().rsqrt()  # highlights saturate gradually


def _degrade_optics(images: Tensor, sampler: Sampler) -> Tensor:
    """Blur or sharpen the images, blur parts of them further as distance does, and add sensor noise."""
    blurred = _blur_images(images)
    sharpness = torch.where(sampler.draw_flag(0.5), sampler.draw_uniform(0, 0.7), sampler.draw_uniform(1.3, 3.0))
    sharpened = images.lerp(blurred, (1 - sharpness) * sampler.draw_flag(0.5))
    local_blur = _draw_smooth_noise(images, 96).clamp(0, 1) * sampler.draw_flag(0.3)
    images = sharpened.lerp(_blur_images(blurred), local_blur)
    return images + torch.randn_like(images[:, :1]) * sampler.draw_uniform(0.003, 0.03) * sampler.draw_flag(0.3)


def _blur_images(images: Tensor) -> Tensor:
    """Return the 3 x 3 mean. On a CPU, these sums are several times faster than average pooling."""
    padded = functional.pad(images, (1, 1, 1, 1), mode="replicate")
    row_sums = padded[:, :, :-2] + padded[:, :, 1:-1] + padded[:, :, 2:]
    return (row_sums[..., :-2] + row_sums[..., 1:-1] + row_sums[..., 2:]) / 9
