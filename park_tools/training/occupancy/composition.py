"""Composes training crops from tiles, with other grounds, neighbours, stains and shadows than the real ones have.

The real training data shows four car parks. Without this variety, a network takes any unfamiliar detail for a car.
Images are BGR (N, 3, MASK_PX, MASK_PX) in float32, from 0 to 255.
"""

from collections.abc import Callable

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from park_core.arrays import Image
from park_tools.training.occupancy import masks
from park_tools.training.occupancy.masks import MASK_PX
from park_tools.training.occupancy.sampling import (
    sample_flags,
    sample_log_uniform,
    sample_normal,
    sample_uniform,
)
from park_tools.training.occupancy.tiles import TileSet

CROP_SPAN = 4 / 3  # in slot sizes; random zoom widens the median crop to the span of `CROP_FORMAT`

type MaskFunction = Callable[[Generator], Image]


class CropComposer:
    """Draws crops equally from `tile_sets`.

    `random` draws `mask_count` masks of each kind, and torch draws the rest.
    """

    def __init__(self, tile_sets: list[TileSet], mask_count: int, random: Generator, device: str) -> None:
        unique_sets = list(dict.fromkeys(tile_sets))
        self._images = torch.from_numpy(np.concatenate([tiles.images for tiles in unique_sets])).to(device)
        self._labels = torch.from_numpy(np.concatenate([tiles.labels for tiles in unique_sets])).to(device)
        self._is_padded = torch.from_numpy(np.concatenate([tiles.is_padded for tiles in unique_sets])).to(device)
        weights = [np.full(len(tiles.labels), tile_sets.count(tiles) / len(tiles.labels)) for tiles in unique_sets]
        self._weights = torch.from_numpy(np.concatenate(weights)).to(device)
        self._mask_count = mask_count
        self._random = random
        self._masks: dict[MaskFunction, Tensor] = {}
        steps = ((torch.arange(MASK_PX, device=device) + 0.5) / MASK_PX - 0.5) * CROP_SPAN
        self._grid = torch.stack(torch.meshgrid(steps, steps, indexing="xy"))[None]  # in slot sizes, from its centre

    def compose_crops(self, count: int) -> tuple[Tensor, Tensor]:
        """Return `count` images, and their labels (count,) as in `TileSet`."""
        indices = torch.multinomial(self._weights, count, replacement=True)
        labels = self._labels[indices]
        images, slot_mask = self._warp_tiles(indices)
        images = self._replace_surroundings(images, slot_mask, indices)
        images = self._repaint_slots(images, slot_mask, labels.view(-1, 1, 1, 1))
        # The ground of some occupied slots is decorated across the car, so that decoration never implies `vacant`.
        is_protected = (labels != 0).view(-1, 1, 1, 1) & sample_flags(images, 0.75)
        images = self._decorate_ground(images, (1 - slot_mask * is_protected) * sample_flags(images, 0.7))
        images = self._add_verges(images, 1 - slot_mask * (labels != 0).view(-1, 1, 1, 1))
        if (self._labels == 1).any():
            images = self._add_neighbours(images)
        return self._add_foreground(images).clamp(0, 255), labels

    def _sample_indices(self, relative_weights: Tensor, count: int) -> Tensor:
        return torch.multinomial(self._weights * relative_weights, count, replacement=True)

    def _warp_tiles(self, indices: Tensor, offsets: Tensor | float = 0.0) -> tuple[Tensor, Tensor]:
        """Return randomly warped tiles, shifted by `offsets` (N, 2, 1, 1) slots, and soft masks of their slots."""
        tiles = self._images[indices].permute(0, 3, 1, 2).float()
        scales = sample_log_uniform(tiles, 0.88, 1.4) * sample_normal(tiles, 0.12, 2).exp()
        columns, rows = ((self._grid - offsets) * scales).chunk(2, dim=1)
        columns = torch.where(sample_flags(tiles, 0.5), -columns, columns) + rows * sample_normal(tiles, 0.12)
        quarter_turns = sample_uniform(tiles, 0, 4).floor() * sample_flags(tiles, 0.3)
        angles = sample_normal(tiles, 0.13) + quarter_turns * torch.pi / 2
        cosines, sines = angles.cos(), angles.sin()
        points = torch.cat([cosines * columns - sines * rows, sines * columns + cosines * rows], dim=1)
        points = points + sample_normal(tiles, 0.06, 2)
        images = functional.grid_sample(tiles, points.permute(0, 2, 3, 1), "bilinear", "reflection", False)
        radii = _compute_radii(points)
        slot_mask = (sample_uniform(tiles, 0.44, 0.56) - radii) / sample_uniform(tiles, 0.05, 0.2) + 0.5
        return images, slot_mask.clamp(0, 1)

    def _replace_surroundings(self, images: Tensor, slot_mask: Tensor, indices: Tensor) -> Tensor:
        """Give some of the tiles `indices` the surroundings of another, which is usually vacant.

        Most padded tiles get them, since padding repeats the slot and so would reveal its state.
        """
        others, _ = self._warp_tiles(self._sample_indices(torch.where(self._labels == 1, 0.25, 1.0), len(images)))
        seam = slot_mask * (1 - slot_mask) + 1e-6
        seam = seam / seam.sum(dim=(2, 3), keepdim=True)
        own_colours, other_colours = ((part * seam).sum(dim=(2, 3), keepdim=True) + 5 for part in (images, others))
        # Ground continues across the seam in the same colour, but a car need not match the ground around it.
        is_occupied = (self._labels[indices] == 1).view(-1, 1, 1, 1)
        exponents = torch.where(is_occupied, sample_uniform(images, 0, 0.8), sample_uniform(images, 0.85, 1))
        others = others * (own_colours / other_colours) ** exponents
        others = torch.where(is_occupied, others * sample_log_uniform(images, 0.85, 1.5), others)
        probabilities = torch.where(self._is_padded[indices], 0.88, 0.3).view(-1, 1, 1, 1)
        return images.lerp(others, (1 - slot_mask) * (sample_uniform(images, 0, 1) < probabilities))

    def _repaint_slots(self, images: Tensor, slot_mask: Tensor, labels: Tensor) -> Tensor:
        """Make some vacant slots more uniform, and give some cars a uniform body, like a van or a silhouette."""
        means = images.mean(dim=(2, 3), keepdim=True)
        images = images.lerp(means, sample_uniform(images, 0.3, 0.95) * (sample_flags(images, 0.25) & (labels == 0)))
        gains = torch.where(
            sample_flags(images, 0.6), sample_uniform(images, 0.05, 0.4), sample_uniform(images, 1.5, 2)
        )
        colours = means * gains * sample_normal(images, 0.25, 3).exp()
        radii = _compute_radii(self._grid * sample_normal(images, 0.15, 2).exp() + sample_normal(images, 0.05, 2))
        body_mask = ((0.38 - radii) / 0.04).clamp(0, 1) * slot_mask * (sample_flags(images, 0.12) & (labels == 1))
        return images.lerp(colours, body_mask * sample_uniform(images, 0.5, 0.95))

    def _decorate_ground(self, images: Tensor, ground_mask: Tensor) -> Tensor:
        texture = 2 * self._sample_masks(masks.draw_texture, images, 1) - 1
        strengths = sample_log_uniform(images, 0.05, 0.55) * sample_flags(images, 0.4)
        images = images * (1 + texture * strengths * ground_mask)
        for draw_mask, probability, min_gain, max_gain, colour_sigma in (
            (masks.draw_patches, 0.25, 0.5, 1.6, 0.05),
            (masks.draw_borders, 0.35, 0.45, 2.4, 0.2),
            (masks.draw_symbols, 0.15, 0.7, 2.6, 0.2),
            (masks.draw_spots, 0.4, 0.2, 1.6, 0.08),
        ):
            gains = sample_log_uniform(images, min_gain, max_gain) * sample_normal(images, colour_sigma, 3).exp()
            images = images.lerp(images * gains, self._sample_masks(draw_mask, images, probability) * ground_mask)
        return images

    def _add_verges(self, images: Tensor, ground_mask: Tensor) -> Tensor:
        """Add a strip of grass, soil or pavement behind a kerb, mostly across the far end of the slot."""
        quarter_turns = sample_uniform(images, 0, 4).floor() * sample_flags(images, 0.5)
        angles = sample_normal(images, 0.08) + quarter_turns * torch.pi / 2
        columns, rows = self._grid.chunk(2, dim=1)
        distances = angles.sin() * columns - angles.cos() * rows - sample_uniform(images, 0.18, 0.55)
        ground_mask = ground_mask * sample_flags(images, 0.3)
        strip_mask = (distances > 0) & (distances < sample_uniform(images, 0.15, 0.6))
        grass = images.new_tensor([0.55, 1, 0.85]).view(1, 3, 1, 1) ** sample_uniform(images, -0.3, 1.3)
        images = images.lerp(images * grass * sample_uniform(images, 0.4, 1.15), strip_mask * ground_mask)
        kerb_mask = distances.abs() < sample_uniform(images, 0, 0.05)
        return images.lerp(images * sample_log_uniform(images, 0.35, 1.6), kerb_mask * ground_mask)

    def _add_neighbours(self, images: Tensor) -> Tensor:
        """Add cars on either side, which may reach a short way into the slot."""
        is_beside = sample_flags(images, 0.6)
        axes = torch.cat([is_beside, ~is_beside], dim=1)
        for side in (-1, 1):
            offsets = axes * side * sample_uniform(images, 0.72, 1.05) + ~axes * sample_normal(images, 0.2)
            cars, car_mask = self._warp_tiles(self._sample_indices(self._labels == 1, len(images)), offsets)
            images = images.lerp(cars, car_mask * sample_flags(images, 0.25))
        return images

    def _add_foreground(self, images: Tensor) -> Tensor:
        """Add shadows, which are bluer than sunlight, and poles."""
        transmissions = sample_uniform(images, 0.35, 0.85)
        exponents = 1 + sample_uniform(images, 0, 0.25) * images.new_tensor([-1, 0, 1]).view(1, 3, 1, 1)
        images = images.lerp(images * transmissions**exponents, self._sample_masks(masks.draw_shadows, images, 0.2))
        colours = sample_uniform(images, 10, 220) * sample_normal(images, 0.2, 3).exp()
        return images.lerp(colours, self._sample_masks(masks.draw_pole, images, 0.12))

    def _sample_masks(self, draw_mask: MaskFunction, images: Tensor, probability: float) -> Tensor:
        """Return masks (N, 1, MASK_PX, MASK_PX) from 0 to 1. Each is empty with 1 - `probability`."""
        if draw_mask not in self._masks:
            drawn = np.array([draw_mask(self._random) for _ in range(self._mask_count)])
            self._masks[draw_mask] = torch.from_numpy(drawn).to(images.device)
        indices = torch.randint(self._mask_count, (len(images),), device=images.device)
        return self._masks[draw_mask][indices, None] * (sample_flags(images, probability) / 255)


def _compute_radii(points: Tensor) -> Tensor:
    """Return the 4-norm (N, 1, height, width) of `points` (N, 2, height, width), whose contours are rounded squares."""
    return points.square().square().sum(dim=1, keepdim=True).sqrt().sqrt()
