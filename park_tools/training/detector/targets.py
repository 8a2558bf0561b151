"""The slot fields that the network should output for a batch of crops, and the weight of each value in the loss."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.linalg import vector_norm

from park_core.enums import SlotState
from park_perception import fields
from park_tools.training.detector.crops import Placement
from park_tools.training.detector.frames import NO_STATE, Labels
from park_tools.training.detector.tensors import (
    build_pixel_grid,
    compute_cross_product,
    normalise_vectors,
    rotate_quarter_turn,
)

PIXELS_PER_M = 1 / fields.METRES_PER_PIXEL
UNRELIABLE_BORDER_PX = 5  # PSDD's labels omit some marks this near an image's edge
MARK_RADIUS_CELLS = 1.3
HIDDEN_RADIUS_CELLS = 2.2
PARTNER_RANGE_M = 3.0
STATE_DEPTHS_M = (0.4, 1.2, 2.0)  # a crop must show as many of these points on the centre line as its source does


class Targets(NamedTuple):
    """`values` and `weights` are (batch, rows, columns, `fields.CHANNELS`). A weight of 0 masks an unlabelled value."""

    values: Tensor
    weights: Tensor
    direction_tolerances: Tensor  # (batch, rows, columns): the direction error without a loss, in radians


def compute_targets(labels: Labels, placement: Placement, width: int, height: int) -> Targets:
    """Return the targets for crops of `width` x `height` pixels. `labels` are in crop pixels."""
    batch_size, device = len(labels.marks), labels.marks.device
    cells = build_pixel_grid(width // fields.STRIDE, height // fields.STRIDE, device)
    cells = (cells * fields.STRIDE + fields.CELL_CENTRE).expand(batch_size, -1, -1, -1)
    distances = vector_norm(labels.marks[:, None, None] - cells[..., None, :], dim=-1) / fields.STRIDE
    distance, nearest_mark = distances.min(dim=-1)
    nearest = torch.arange(batch_size, device=device)[:, None, None], nearest_mark
    is_visible = (_is_in_crop(labels.marks, width, height) & ~labels.is_hidden)[nearest]
    is_near = (distance < MARK_RADIUS_CELLS) & is_visible

    mark_values, mark_weights = _compute_mark_channels(labels, placement, width, height)
    values = mark_values[nearest] * is_near[..., None]
    weights = mark_weights[nearest] * ((MARK_RADIUS_CELLS + 0.1 - distance) * is_near)[..., None]
    values[..., fields.OFFSET] = (labels.marks[nearest] - cells) / fields.STRIDE * is_near[..., None]
    values[..., fields.MARK] = ((MARK_RADIUS_CELLS - distance) / 0.6).clamp(0, 1) * is_near
    margin = placement.compute_source_margin(cells)
    is_reliable = (margin >= UNRELIABLE_BORDER_PX) | (margin < -fields.STRIDE)
    weights[..., fields.MARK] = is_near | (is_reliable & (is_visible | (distance >= HIDDEN_RADIUS_CELLS)))
    values[..., fields.STATE], weights[..., fields.STATE] = _compute_states(labels, placement, cells, width, height)
    return Targets(values, weights, labels.direction_tolerances[nearest])


def _is_in_crop(points: Tensor, width: int, height: int) -> Tensor:
    u, v = points.unbind(dim=-1)
    return (u >= 0) & (u <= width - 1) & (v >= 0) & (v <= height - 1)


def _compute_mark_channels(labels: Labels, placement: Placement, width: int, height: int) -> tuple[Tensor, Tensor]:
    """Return the values and weights (batch, M, `fields.CHANNELS`) that the cells around each mark share."""
    marks = labels.marks
    values = marks.new_zeros(*marks.shape[:2], fields.CHANNELS)
    weights = torch.zeros_like(values)
    weights[..., fields.OFFSET].fill_(1)
    values[..., fields.STRADDLED] = labels.is_straddled
    weights[..., fields.STRADDLED].fill_(1)
    values[..., fields.DIRECTION] = labels.directions
    weights[..., fields.DIRECTION] = labels.type_weights[..., None]

    has_depth = labels.depths_m > 0
    rear_corners = marks + labels.directions * labels.depths_m[..., None] * PIXELS_PER_M
    is_rear_seen = has_depth & labels.is_depth_seen & _is_in_crop(rear_corners, width, height)
    values[..., fields.DEPTH] = labels.depths_m / fields.DEPTH_UNIT_M
    weights[..., fields.DEPTH] = is_rear_seen
    values[..., fields.DEPTH_SEEN] = is_rear_seen
    weights[..., fields.DEPTH_SEEN] = has_depth

    # A mark near the source's edge may have an unlabelled partner outside it, so it is no negative example.
    along_row = rotate_quarter_turn(labels.directions) * PARTNER_RANGE_M * PIXELS_PER_M
    is_row_in_source = placement.compute_source_margin(torch.stack([marks + along_row, marks - along_row], dim=2)) >= 0
    values[..., fields.HAS_PARTNER] = labels.has_partner
    weights[..., fields.HAS_PARTNER] = labels.has_partner | (labels.is_fully_paired[..., None] & is_row_in_source)
    for side, channels in enumerate((fields.TO_NEXT, fields.TO_PREVIOUS)):
        partners, has_partner = labels.partners[:, :, side], labels.has_partner[:, :, side]
        spans = (partners - marks) / PIXELS_PER_M / fields.AFFINITY_UNIT_M
        log_lengths = vector_norm(spans, dim=-1, keepdim=True).clamp(min=1e-3).log()
        values[..., channels] = torch.cat([normalise_vectors(spans), log_lengths], dim=-1) * has_partner[..., None]
        weight = labels.type_weights.masked_fill(~_is_in_crop(partners, width, height), 0.1) * has_partner
        weights[..., channels] = weight[..., None]
    return values, weights


def _compute_states(
    labels: Labels, placement: Placement, cells: Tensor, width: int, height: int
) -> tuple[Tensor, Tensor]:
    """Return one-hot states (batch, rows, columns, 3) just inside each entrance, and weights (..., 1)."""
    first, second = labels.entrances.unbind(dim=2)
    inwards = labels.inwards * PIXELS_PER_M
    centre_line = torch.stack([(first + second) / 2 + depth_m * inwards for depth_m in STATE_DEPTHS_M], dim=2)
    is_in_source = placement.compute_source_margin(centre_line) >= fields.STRIDE
    is_cut_off = (is_in_source & ~_is_in_crop(centre_line, width, height)).any(dim=-1)
    is_usable = (labels.states != NO_STATE) & ~is_cut_off & _is_in_crop(labels.evidence_points, width, height)

    offsets = cells[..., None, :] - first[:, None, None]
    spans, inwards = (second - first)[:, None, None], inwards[:, None, None]
    areas = compute_cross_product(spans, inwards).masked_fill(~is_usable[:, None, None], 1.0)
    across = compute_cross_product(offsets, inwards) / areas
    depth_m = compute_cross_product(spans, offsets) / areas
    zones = ((across - 0.5).abs() < 0.3) & (depth_m > -0.2) & (depth_m < 0.9) & is_usable[:, None, None]
    slot_weights = labels.state_weights[:, None, None] / zones.sum(dim=(1, 2), keepdim=True).clamp(min=8)
    weights, slots = (zones * slot_weights).max(dim=-1)
    states = labels.states[torch.arange(len(cells), device=cells.device)[:, None, None], slots]
    return states[..., None] == torch.arange(len(SlotState), device=cells.device), weights[..., None]
