"""The training frames and their labels as tensors on the training device."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from park_core.enums import SlotState, SlotType
from park_core.slot import classify_slot_type
from park_perception.fields import METRES_PER_PIXEL
from park_tools.training.detector.examples import Example

FAR_OUTSIDE_PX = -1e4  # the coordinates of padding entries, which therefore match no cell
NO_STATE = -1
RARE_TYPE_WEIGHT = 2.0  # for slanted and parallel slots, or the regressions are biased toward perpendicular ones
BLOCKED_WEIGHT = 2.0  # for small obstacles, which are rare and resemble reflections


class Labels(NamedTuple):
    """Labels in pixels. Every tensor starts with a frame axis, then a padded axis of M marks or S slots."""

    marks: Tensor  # (frames, M, 2)
    is_hidden: Tensor  # (frames, M)
    is_straddled: Tensor  # (frames, M)
    is_fully_paired: Tensor  # (frames, M)
    has_partner: Tensor  # (frames, M, 2): for the next and the previous partner
    partners: Tensor  # (frames, M, 2, 2): their positions
    directions: Tensor  # (frames, M, 2): unit vectors, or zero if unlabelled
    direction_tolerances: Tensor  # (frames, M) in radians
    type_weights: Tensor  # (frames, M): zero for a mark without a slot
    depths_m: Tensor  # (frames, M): zero if unlabelled
    is_depth_seen: Tensor  # (frames, M)
    entrances: Tensor  # (frames, S, 2, 2): of the slots, then of the gaps
    inwards: Tensor  # (frames, S, 2): unit vectors
    states: Tensor  # (frames, S): an index into SlotState, or NO_STATE
    state_weights: Tensor  # (frames, S)
    evidence_points: Tensor  # (frames, S, 2): a point that a crop must contain for the state to apply
    slot_counts: Tensor  # (frames,): without the gaps


class FrameStore:
    """Holds `examples` on `device`.

    `pixels` (total,) packs the bytes B, G, R and the surface label of every frame, row by row, into int32 values.
    `offsets` (frames,) is each frame's first index in it, and `sizes` (frames, 2) its width and height.
    """

    def __init__(self, examples: Sequence[Example], device: str) -> None:
        sizes = np.array([example.image.shape[1::-1] for example in examples])
        ends = sizes.prod(axis=1).cumsum()
        offsets = ends - sizes.prod(axis=1)
        channels = torch.empty(int(ends[-1]), 4, dtype=torch.uint8, device=device)
        for example, start, end in zip(examples, offsets.tolist(), ends.tolist(), strict=True):
            channels[start:end, :3] = torch.from_numpy(example.image.reshape(-1, 3)).to(device)
            channels[start:end, 3] = torch.from_numpy(example.surface.reshape(-1)).to(device)
        self.pixels = channels.view(torch.int32).flatten()
        self.offsets = torch.tensor(offsets, device=device)
        self.sizes = torch.tensor(sizes, device=device)
        self.is_strip = torch.tensor([example.is_strip for example in examples], device=device)
        self.has_exact_surface = torch.tensor([example.has_exact_surface for example in examples], device=device)
        self._labels = Labels(*(tensor.to(device) for tensor in stack_labels(examples)))

    def select_labels(self, indices: Tensor) -> Labels:
        """Return the labels of the frames at `indices` (batch,)."""
        return Labels(*(tensor[indices] for tensor in self._labels))


def stack_labels(examples: Sequence[Example]) -> Labels:
    """Return the labels of `examples` as padded CPU tensors."""
    mark_shape = len(examples), max(1, *(len(example.marks) for example in examples))
    slot_shape = len(examples), max(1, *(len(example.slots) + len(example.gaps) for example in examples))
    labels = Labels(
        marks=torch.full((*mark_shape, 2), FAR_OUTSIDE_PX),
        is_hidden=torch.zeros(mark_shape, dtype=torch.bool),
        is_straddled=torch.zeros(mark_shape, dtype=torch.bool),
        is_fully_paired=torch.zeros(mark_shape, dtype=torch.bool),
        has_partner=torch.zeros(*mark_shape, 2, dtype=torch.bool),
        partners=torch.zeros(*mark_shape, 2, 2),
        directions=torch.zeros(*mark_shape, 2),
        direction_tolerances=torch.zeros(mark_shape),
        type_weights=torch.zeros(mark_shape),
        depths_m=torch.zeros(mark_shape),
        is_depth_seen=torch.zeros(mark_shape, dtype=torch.bool),
        entrances=torch.full((*slot_shape, 2, 2), FAR_OUTSIDE_PX),
        inwards=torch.zeros(*slot_shape, 2),
        states=torch.full(slot_shape, NO_STATE),
        state_weights=torch.zeros(slot_shape),
        evidence_points=torch.zeros(*slot_shape, 2),
        slot_counts=torch.tensor([len(example.slots) for example in examples]),
    )
    # These arrays share the tensors' memory. NumPy assigns single entries much faster than torch does.
    arrays = {name: tensor.numpy() for name, tensor in labels._asdict().items() if tensor.ndim > 1}
    for index, example in enumerate(examples):
        rows = SimpleNamespace(**{name: array[index] for name, array in arrays.items()})
        _fill_mark_labels(rows, example)
        _fill_slot_labels(rows, example)
    return labels


def _fill_mark_labels(rows: SimpleNamespace, example: Example) -> None:
    count = len(example.marks)
    rows.marks[:count] = example.marks
    rows.is_hidden[:count] = example.is_hidden
    rows.is_straddled[:count] = example.is_straddled
    rows.is_fully_paired[:count] = example.is_fully_paired
    for slot in example.slots:
        first, second = example.marks[list(slot.entrance)]
        slot_type = classify_slot_type((second - first) * METRES_PER_PIXEL, slot.inward)
        for side, mark in enumerate(slot.entrance):
            rows.has_partner[mark, side] = True
            rows.partners[mark, side] = example.marks[slot.entrance[1 - side]]
            rows.directions[mark] = slot.inward
            rows.direction_tolerances[mark] = np.radians(slot.tolerance_deg)
            rows.type_weights[mark] = 1.0 if slot_type is SlotType.PERPENDICULAR else RARE_TYPE_WEIGHT
            rows.depths_m[mark] = slot.depth_m or 0.0
            rows.is_depth_seen[mark] = slot.depth_seen


def _fill_slot_labels(rows: SimpleNamespace, example: Example) -> None:
    for index, slot in enumerate(example.slots + example.gaps):
        entrance = example.marks[list(slot.entrance)]
        rows.entrances[index] = entrance
        rows.inwards[index] = slot.inward
        rows.states[index] = NO_STATE if slot.state is None else list(SlotState).index(slot.state)
        rows.state_weights[index] = BLOCKED_WEIGHT if slot.is_blocked else 1.0
        rows.evidence_points[index] = (entrance[0] + entrance[1]) / 2 if slot.obstacle is None else slot.obstacle
