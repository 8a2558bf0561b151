"""Draws augmented training batches on the training device, with tensors of fixed shapes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from park_core.enums import SlotState
from park_tools.training.common.loop import compile_for_cuda
from park_tools.training.detector.augment import augment_images, extract_floor_textures
from park_tools.training.detector.crops import draw_placement, draw_slot, sample_pixels, transform_labels
from park_tools.training.detector.examples import Example, join_strips
from park_tools.training.detector.frames import NO_STATE, FrameStore
from park_tools.training.detector.targets import Targets, compute_targets
from park_tools.training.detector.thin_obstacles import draw_thin_obstacles

SQUARE_SIZE = (256, 256)  # width, height
STRIP_SIZE = (96, 288)
THIN_OBSTACLE_CROPS = slice(None, None, 2)  # of the square ones
VEHICLE_WIDTH_RANGE_PX = (16, 56)  # between two joined strips


class Batch(NamedTuple):
    """Crops of one size. Images are BGR floats (batch, 3, height, width) from 0 to 255."""

    images: Tensor
    unaugmented_images: Tensor  # the same crops, without photometric changes
    surface: Tensor  # (batch, height, width) labels
    targets: Targets


class BatchSampler:
    """Draws crops from `example_sets` in proportion to `shares`, with torch's default generator.

    The strips of the first set also supply floor textures for all crops.
    """

    def __init__(
        self, example_sets: Sequence[Sequence[Example]], shares: Sequence[float], seed: int, device: str
    ) -> None:
        random = np.random.default_rng(seed)
        examples: list[Example] = []
        probabilities: dict[tuple[int, int], list[float]] = {SQUARE_SIZE: [], STRIP_SIZE: []}
        for example_set, share in zip(example_sets, shares, strict=True):
            strips = [example for example in example_set if example.is_strip]
            views = [example for example in example_set if not example.is_strip]
            # A square crop of a single strip would be mostly empty, so a set of strips gets joined pairs.
            joined = _join_random_pairs(strips, random) if len(strips) > len(views) else []
            examples += strips + views + joined
            for size, is_eligible in ((SQUARE_SIZE, [0, 1, 1]), (STRIP_SIZE, [1, 1, 0])):
                weights = np.repeat(is_eligible, [len(strips), len(views), len(joined)])
                probabilities[size] += (share * weights / weights.sum()).tolist()
        self._store = FrameStore(examples, device)
        self._textures = extract_floor_textures(example_sets[0]).to(device)
        self._cumulative_probabilities = {
            size: torch.tensor(np.cumsum(values) / np.sum(values), dtype=torch.float32, device=device)
            for size, values in probabilities.items()
        }
        self._draw_thin_obstacles = compile_for_cuda(draw_thin_obstacles)
        self._augment_images = compile_for_cuda(augment_images)

    def draw_batch(self, size: tuple[int, int], crop_count: int) -> Batch:
        """Return `crop_count` crops of `size`, which is `SQUARE_SIZE` or `STRIP_SIZE`."""
        store, cumulative = self._store, self._cumulative_probabilities[size]
        # The sampling is stratified, so that every batch holds each set in proportion to its share.
        strata = torch.arange(crop_count, device=cumulative.device)
        quantiles = (strata + torch.rand(crop_count, device=cumulative.device)) / crop_count
        indices = torch.searchsorted(cumulative, quantiles).clamp(max=len(cumulative) - 1)
        labels = store.select_labels(indices)
        placement = draw_placement(labels, store.sizes[indices], store.is_strip[indices], *size)
        labels = transform_labels(labels, placement)
        crops, surface = sample_pixels(store.pixels, store.offsets[indices], placement, *size)
        if size == SQUARE_SIZE:  # its frames are whole views, with the vehicle at their centre
            rows = THIN_OBSTACLE_CROPS
            vehicle_centres = placement.map_to_crop(store.sizes[indices] / 2)[rows]
            crops[rows], surface[rows] = self._draw_thin_obstacles(crops[rows], surface[rows], vehicle_centres)
            states = labels.states[rows]  # a vacant slot may now hold an obstacle
            states.masked_fill_(states == list(SlotState).index(SlotState.VACANT), NO_STATE)
        entrances, _ = draw_slot(labels)
        images = self._augment_images(crops, surface, store.has_exact_surface[indices], entrances, self._textures)
        return Batch(images, crops, surface, compute_targets(labels, placement, *size))


def _join_random_pairs(strips: Sequence[Example], random: Generator) -> list[Example]:
    pairs = np.resize(random.permutation(len(strips)), ((len(strips) + 1) // 2, 2)).tolist()
    widths = random.integers(*VEHICLE_WIDTH_RANGE_PX, size=len(pairs)).tolist()
    return [join_strips(strips[left], strips[right], width) for (left, right), width in zip(pairs, widths, strict=True)]
