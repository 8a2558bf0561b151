"""Photometric augmentation of BGR crops (N, 3, side, side) in float32, from 0 to 255. `side` is a multiple of 8."""

import torch
from torch import Tensor
from torch.nn import functional

from park_tools.training.occupancy.sampling import (
    sample_field,
    sample_flags,
    sample_log_uniform,
    sample_normal,
    sample_uniform,
)

NIGHT_PROBABILITY = 0.3
MIN_NIGHT_GAIN = 0.05
MAX_BLACK_LEVEL = 24  # grey levels; many cameras never output less than 16
MAX_NOISE_PER_GAIN = 22  # grey levels; more noise would hide a dim car, and the network would learn to guess
JPEG_BLOCK_PX = 8


def randomise_appearance(crops: Tensor) -> Tensor:
    """Return `crops` with random colours, lighting, sharpness, noise and compression, rounded to grey levels."""
    crops = torch.where(sample_flags(crops, 0.5), crops.flip(3), crops)
    crops = _randomise_sharpness(_randomise_colours(crops))
    is_night = sample_flags(crops, NIGHT_PROBABILITY)
    gains = torch.where(is_night, sample_log_uniform(crops, MIN_NIGHT_GAIN, 0.7), sample_log_uniform(crops, 0.6, 1.5))
    warmth = sample_normal(crops, 0.2) * torch.arange(-1, 2, device=crops.device).view(1, 3, 1, 1)
    log_light = sample_normal(crops, 0.05, 3) + warmth + sample_field(crops, 3) * sample_uniform(crops, 0, 0.2)
    crops = crops * gains * (log_light * torch.where(is_night, 2.0, 0.6)).exp()
    haze = sample_uniform(crops, 0, 0.6) * (sample_flags(crops, 0.15) & ~is_night)
    crops = crops.lerp(sample_uniform(crops, 100, 220), haze)
    crops = crops + sample_uniform(crops, 0, MAX_BLACK_LEVEL) * sample_flags(crops, 0.6)
    sigmas = sample_log_uniform(crops, 0.3, 6).minimum(MAX_NOISE_PER_GAIN * gains)
    crops = crops + _sample_noise(crops) * sigmas
    compressed = _quantise_blocks(crops, sigmas * sample_uniform(crops, 1, 6))
    return torch.where(sample_flags(crops, 0.3), compressed, crops).clamp(0, 255).round()


def compute_contrast(crops: Tensor) -> Tensor:
    """Return the RMS detail (N,) of each slot's brightness in grey levels, without fine noise or smooth gradients."""
    cells = functional.adaptive_avg_pool2d(crops.mean(dim=1, keepdim=True), 8)
    return (cells[..., 1:-1, 1:-1] - functional.avg_pool2d(cells, 3, stride=1)).std(dim=(1, 2, 3))


def _randomise_colours(crops: Tensor) -> Tensor:
    crops = torch.where(sample_flags(crops, 0.2), crops.flip(1), crops)
    crops = torch.where(sample_flags(crops, 0.2), crops.roll(1, dims=1), crops)
    saturations = sample_uniform(crops, 0.3, 1.6) * sample_flags(crops, 0.9)
    crops = crops.mean(dim=1, keepdim=True).lerp(crops, saturations).clamp(min=0)
    return 128 * (crops / 128) ** sample_log_uniform(crops, 0.7, 1.6)


def _randomise_sharpness(crops: Tensor) -> Tensor:
    """Blur some crops as a distant camera does, and sharpen others."""
    side_px = crops.shape[-1]
    reduced = functional.interpolate(functional.avg_pool2d(crops, 2), side_px, mode="bilinear")
    return crops.lerp(reduced, sample_uniform(crops, -0.8, 1.2) * sample_flags(crops, 0.6)).clamp(min=0)


def _sample_noise(crops: Tensor) -> Tensor:
    """Return fine luminance noise with coarser blotches of luminance and colour, with a sigma of about 1."""
    side_px = crops.shape[-1]
    fine = sample_field(crops, side_px) * sample_uniform(crops, 0.2, 1)
    coarse = sample_field(crops, side_px // 2) * sample_uniform(crops, 0, 1.2)
    return fine + coarse + sample_field(crops, side_px // 4, 3) * sample_uniform(crops, 0, 1.2)


def _quantise_blocks(crops: Tensor, steps: Tensor) -> Tensor:
    """Round the cosine coefficients of each block to multiples of `steps` (N, 1, 1, 1), as JPEG does."""
    indices = torch.arange(JPEG_BLOCK_PX, device=crops.device)
    basis = functional.normalize((indices[:, None] * (indices + 0.5) * torch.pi / JPEG_BLOCK_PX).cos(), dim=1)
    transform = torch.kron(torch.eye(crops.shape[-1] // JPEG_BLOCK_PX, device=crops.device), basis)
    return transform.T @ ((transform @ crops @ transform.T / steps).round() * steps) @ transform
