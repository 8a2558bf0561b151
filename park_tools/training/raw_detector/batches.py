"""Draws crops of random fisheye images from panoramas, on the training device."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from park_io.labels import UNLABELLED_SURFACE
from park_perception import fields
from park_tools.training.detector.augment import augment_images
from park_tools.training.detector.crops import draw_slot, sample_pixels, transform_labels
from park_tools.training.detector.frames import FrameStore, Labels
from park_tools.training.detector.targets import PIXELS_PER_M, Targets
from park_tools.training.detector.tensors import Sampler, build_pixel_grid
from park_tools.training.raw_detector.cameras import FisheyeCameras, draw_cameras
from park_tools.training.raw_detector.examples import PanoramaExample
from park_tools.training.raw_detector.targets import compute_raw_targets, find_visible_points

CROP_SIZE = (352, 96)  # width, height
MARK_CENTRED_PROBABILITY = 0.9
STACKED_CROP_COUNT = 4
MAX_WEIGHTED_SLOT_COUNT = 4  # a panorama is drawn in proportion to 1 + its number of slots, up to this
AUGMENTED_SHARE = 0.4  # of a batch. The photometric augmentation erases much of the far paint


class RawBatchSampler:
    """Draws from `example_sets` in proportion to `shares`. `textures` are from `extract_floor_textures`."""

    def __init__(
        self, example_sets: Sequence[Sequence[PanoramaExample]], shares: Sequence[float], textures: Tensor, device: str
    ) -> None:
        panoramas = [panorama for example_set in example_sets for panorama in example_set]
        self._store = FrameStore([panorama.example for panorama in panoramas], device)
        self._heights_px = torch.tensor([panorama.height_m * PIXELS_PER_M for panorama in panoramas], device=device)
        self._textures = textures.to(device)
        weights = [
            np.array([1 + min(len(panorama.example.slots), MAX_WEIGHTED_SLOT_COUNT) for panorama in example_set])
            for example_set in example_sets
        ]
        cumulative = np.concatenate(
            [share * part / part.sum() for part, share in zip(weights, shares, strict=True)]
        ).cumsum()
        self._cumulative_probabilities = torch.tensor(cumulative / cumulative[-1], dtype=torch.float32, device=device)

    def draw_batch(self, crop_count: int) -> tuple[Tensor, Targets]:
        """Return BGR images (batch, 3, height, width) from 0 to 255, and their targets.

        Each image is a vertical stack of STACKED_CROP_COUNT crops of CROP_SIZE, and `crop_count` must be a multiple of
        that. In a single flat crop the network would rely on the padding, which a whole image does not have.
        """
        store, cumulative = self._store, self._cumulative_probabilities
        quantiles = torch.rand(crop_count, device=cumulative.device)
        indices = torch.searchsorted(cumulative, quantiles).clamp(max=len(cumulative) - 1)
        labels = store.select_labels(indices)
        cameras = draw_cameras(self._heights_px[indices], draw_slot(labels)[0][:, 0], store.sizes[indices])
        labels = transform_labels(labels, cameras.heading)
        cameras = cameras.shift_crop(_draw_crop_corners(labels, cameras))
        images, surface = sample_pixels(store.pixels, store.offsets[indices], cameras, *CROP_SIZE)
        images = _draw_occlusions(images, cameras)
        count = round(AUGMENTED_SHARE * crop_count)
        has_exact_surface = torch.zeros(count, dtype=torch.bool, device=images.device)
        shadow_edges = torch.rand(count, 2, 2, device=images.device) * CROP_SIZE[0]
        images[:count] = augment_images(
            images[:count], surface[:count], has_exact_surface, shadow_edges, self._textures
        )
        centres = slice(fields.STRIDE // 2, None, fields.STRIDE)
        targets = compute_raw_targets(labels, cameras, surface[:, centres, centres] != UNLABELLED_SURFACE)
        return _stack_crops(images.permute(0, 2, 3, 1)).permute(0, 3, 1, 2), Targets(*map(_stack_crops, targets))


def _stack_crops(crops: Tensor) -> Tensor:
    return crops.reshape(-1, STACKED_CROP_COUNT * crops.shape[1], *crops.shape[2:])


def _draw_crop_corners(labels: Labels, cameras: FisheyeCameras) -> Tensor:
    """Return the top-left pixels (batch, 2) of crops around a random visible mark, or anywhere in the image."""
    sampler = Sampler((len(labels.marks),), labels.marks.device)
    is_eligible = find_visible_points(labels.marks, cameras) & ~labels.is_hidden
    score, selected = (torch.rand_like(labels.marks[..., 0]) * is_eligible).max(dim=1)
    u, v = cameras.project_points(labels.marks)[torch.arange(len(selected), device=selected.device), selected].T
    is_centred = (score > 0) & sampler.draw_flag(MARK_CENTRED_PROBABILITY)
    width, height = CROP_SIZE
    # Crops are shifted toward the image's centre, where the other marks are.
    u = torch.where(is_centred, u * 0.75 + sampler.draw_uniform(-0.25, 0.25) * width, sampler.draw_uniform(-220, 220))
    v = torch.where(is_centred, v + sampler.draw_uniform(-0.3, 0.25) * height, sampler.draw_uniform(-240, 240))
    return torch.stack([u - width / 2, v - height / 2], dim=1)


def _draw_occlusions(images: Tensor, cameras: FisheyeCameras) -> Tensor:
    """Return `images` with the vehicle's body in a random colour, and black or dark grey outside the image circle."""
    sampler = Sampler((len(images), 1, 1, 1), images.device)
    pixels = build_pixel_grid(*CROP_SIZE, images.device).expand(len(images), -1, -1, -1)
    is_outside, is_body = cameras.compute_occlusion(pixels)
    tints = 1 + 0.15 * torch.randn(len(images), 3, 1, 1, device=images.device)
    body = (sampler.draw_uniform(10, 200) * tints + images * sampler.draw_uniform(0, 0.15)).clamp(2, 255)
    images = torch.where(is_body[:, None], body, images)
    return torch.where(is_outside[:, None], sampler.draw_uniform(-20, 35).clamp(min=0), images)
