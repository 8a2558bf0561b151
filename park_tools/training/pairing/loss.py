"""The losses of the two baseline heads. Their labels are decoded from the slot targets, so all heads get the same."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.linalg import vector_norm
from torch.nn import functional

from park_perception import comparison_fields, fields
from park_perception.detector import MIN_MARK_CONFIDENCE
from park_tools.training.detector.targets import PARTNER_RANGE_M, PIXELS_PER_M, Targets
from park_tools.training.detector.tensors import build_pixel_grid, compute_cross_product

NODE_COUNT = 16  # marks per crop, at most
ENTRANCE_HALF_WIDTH_PX = 1.2 * fields.STRIDE
PARTNER_TOLERANCE_PX = 3.0
PART_AFFINITY_WEIGHT = 3.0
ATTENTION_WEIGHT = 2.0


def compute_part_affinity_loss(output: Tensor, targets: Targets) -> Tensor:
    """Return the squared error of the part affinity field in `output` (batch, channels, rows, columns)."""
    field, weights = compute_part_affinity_targets(targets)
    errors = (output[:, comparison_fields.PART_AFFINITY].flatten(2).mT - field).square().sum(dim=-1)
    lengths: Tensor = vector_norm(field, dim=-1)
    return PART_AFFINITY_WEIGHT * (errors * weights).sum() / lengths.sum().clamp(min=32)


def compute_part_affinity_targets(targets: Targets) -> tuple[Tensor, Tensor]:
    """Return the field (batch, cells, 2), and a mask (batch, cells) of the cells where it is labelled."""
    cells = _build_cell_centres(targets.values)
    is_centre = targets.values[..., fields.OFFSET].abs().amax(dim=-1) <= 0.5
    is_mark, indices = ((targets.values[..., fields.MARK] > 0) & is_centre).flatten(1).float().topk(NODE_COUNT)
    values, weights = _select_cells(targets.values, indices), _select_cells(targets.weights, indices)
    marks = cells[indices] + values[..., fields.OFFSET] * fields.STRIDE
    offsets = cells[:, None] - marks[:, None]  # (batch, cells, marks, 2)
    has_partner = values[..., fields.HAS_PARTNER] * is_mark[..., None] > 0
    field = torch.zeros_like(offsets[:, :, 0])
    # An entrance is drawn from both ends, since one of them may lie outside the crop.
    for side, (channels, sign) in enumerate(((fields.TO_NEXT, 1), (fields.TO_PREVIOUS, -1))):
        directions, lengths = _decode_affinity(values[:, None, :, channels])
        along, across = (offsets * directions).sum(dim=-1), compute_cross_product(directions, offsets)
        is_on_entrance = (along >= 0) & (along <= lengths[..., 0]) & (across.abs() < ENTRANCE_HALF_WIDTH_PX)
        field = field + sign * (directions * (is_on_entrance & has_partner[:, None, :, side])[..., None]).sum(dim=2)
    distances, nearest = (vector_norm(offsets, dim=-1) + 1e4 * (1 - is_mark[:, None])).min(dim=-1)
    is_fully_paired = (weights[..., fields.HAS_PARTNER] > 0).all(dim=-1).gather(1, nearest)
    is_background = is_fully_paired | (distances > PARTNER_RANGE_M * PIXELS_PER_M)
    is_background = is_background & (targets.weights[..., fields.MARK].flatten(1) > 0)
    return functional.normalize(field, dim=-1), is_background | field.any(dim=-1)


def compute_attention_loss(output: Tensor, targets: Targets, graph_network: Callable[[Tensor], Tensor]) -> Tensor:
    """Return the cross entropy of `graph_network` on the marks that `output` predicts, false ones included."""
    cells = _build_cell_centres(targets.values)
    heatmap = output[:, fields.MARK, None].detach().sigmoid()
    is_peak = (heatmap == functional.max_pool2d(heatmap, 3, 1, 1)) & (heatmap >= MIN_MARK_CONFIDENCE)
    confidence, indices = (heatmap * is_peak).flatten(1).topk(NODE_COUNT)
    channels = _select_cells(output.permute(0, 2, 3, 1), indices)
    pixels = cells[indices] + channels[..., fields.OFFSET].detach() * fields.STRIDE
    logits = graph_network(torch.cat([pixels, confidence[..., None], channels[..., comparison_fields.DESCRIPTOR]], -1))

    values, weights = _select_cells(targets.values, indices), _select_cells(targets.weights, indices)
    is_true = values[..., fields.MARK] > 0
    is_false = ~is_true & (weights[..., fields.MARK] > 0)
    marks = cells[indices] + values[..., fields.OFFSET] * fields.STRIDE
    directions, lengths = _decode_affinity(values[..., fields.TO_NEXT])
    is_partner = vector_norm((marks + directions * lengths)[:, :, None] - marks[:, None], dim=-1) < PARTNER_TOLERANCE_PX
    is_entrance = is_partner & (values[..., fields.HAS_PARTNER.start, None] > 0) & is_true[:, None]
    is_next_known, is_previous_known = ((weights[..., fields.HAS_PARTNER] > 0) | is_false[..., None]).unbind(dim=-1)
    is_scored = (confidence > 0) & (is_true | is_false)
    is_labelled = (is_next_known[:, :, None] | is_previous_known[:, None]) & is_scored[:, :, None] & is_scored[:, None]
    errors = functional.binary_cross_entropy_with_logits(logits, is_entrance.float(), reduction="none")
    return ATTENTION_WEIGHT * (errors * is_labelled).sum() / is_scored.sum().clamp(min=8)


def _build_cell_centres(values: Tensor) -> Tensor:
    """Return the pixels (cells, 2) of the cells of `values` (batch, rows, columns, channels), row by row."""
    grid = build_pixel_grid(values.shape[2], values.shape[1], values.device)
    return grid.flatten(0, 1) * fields.STRIDE + fields.CELL_CENTRE


def _select_cells(tensor: Tensor, indices: Tensor) -> Tensor:
    """Return (batch, N, channels) from `tensor` (batch, rows, columns, channels), at the flat `indices` (batch, N)."""
    return tensor.flatten(1, 2).gather(1, indices[..., None].expand(-1, -1, tensor.shape[-1]))


def _decode_affinity(affinity: Tensor) -> tuple[Tensor, Tensor]:
    """Return the unit vectors (..., 2) and the lengths (..., 1) in pixels of `affinity` (..., 3)."""
    return affinity[..., :2], affinity[..., 2:].exp() * fields.AFFINITY_UNIT_M * PIXELS_PER_M
