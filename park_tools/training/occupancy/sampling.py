"""Random parameters for a batch of images (N, 3, height, width): one value per image, on the batch's device."""

import math

import torch
from torch import Tensor
from torch.nn import functional


def sample_uniform(images: Tensor, low: float, high: float) -> Tensor:
    """Return values (N, 1, 1, 1) between `low` and `high`."""
    return images.new_empty(len(images), 1, 1, 1).uniform_(low, high)


def sample_log_uniform(images: Tensor, low: float, high: float) -> Tensor:
    """Return values (N, 1, 1, 1) between `low` and `high`, whose logarithms are uniform."""
    return sample_uniform(images, math.log(low), math.log(high)).exp()


def sample_normal(images: Tensor, sigma: float, channel_count: int = 1) -> Tensor:
    """Return normally distributed values (N, channel_count, 1, 1) around zero."""
    return images.new_empty(len(images), channel_count, 1, 1).normal_(0, sigma)


def sample_flags(images: Tensor, probability: float) -> Tensor:
    """Return booleans (N, 1, 1, 1), each true with `probability`."""
    return sample_uniform(images, 0, 1) < probability


def sample_field(images: Tensor, cell_count: int, channel_count: int = 1) -> Tensor:
    """Return normal noise (N, channel_count, height, width), interpolated from a grid of `cell_count` on a side."""
    cells = torch.randn(len(images), channel_count, cell_count, cell_count, device=images.device)
    return functional.interpolate(cells, images.shape[2:], mode="bilinear", align_corners=True)
