"""The fields that the raw-image network should output for a batch of crops, as `raw_fields` defines them."""

import torch
from torch import Tensor
from torch.linalg import vector_norm

from park_core.enums import SlotState, SlotType
from park_core.slot import MIN_PARALLEL_WIDTH_M, MIN_SLANT_SINE
from park_perception import fields, raw_fields
from park_perception.detector import ASSUMED_DEPTH_M
from park_tools.training.detector.frames import NO_STATE, Labels
from park_tools.training.detector.targets import HIDDEN_RADIUS_CELLS, MARK_RADIUS_CELLS, PIXELS_PER_M, Targets
from park_tools.training.detector.tensors import build_pixel_grid, normalise_vectors
from park_tools.training.raw_detector.cameras import FisheyeCameras

STATE_RADIUS_SHARE = 0.15  # of an entrance's length in the image, and at least MARK_RADIUS_CELLS
UNSEEN_PARTNER_WEIGHT = 0.1


def find_visible_points(points: Tensor, cameras: FisheyeCameras) -> Tensor:
    """Return which ground `points` (batch, ..., 2) are within range, inside the image circle and clear of the body."""
    is_outside, is_body = cameras.compute_occlusion(cameras.project_points(points))
    ranges_px: Tensor = vector_norm(points, dim=-1)
    return ~is_outside & ~is_body & (ranges_px <= raw_fields.MAX_RANGE_M * PIXELS_PER_M)


def compute_raw_targets(labels: Labels, cameras: FisheyeCameras, is_labelled: Tensor) -> Targets:
    """Return the targets for `labels`, which are in the cameras' ground coordinates.

    `is_labelled` (batch, rows, columns) marks the cells in which every mark is labelled.
    """
    batch_size, row_count, column_count = is_labelled.shape
    size = column_count * fields.STRIDE, row_count * fields.STRIDE
    cells = build_pixel_grid(column_count, row_count, is_labelled.device) * fields.STRIDE + fields.CELL_CENTRE
    marks = cameras.project_points(labels.marks)
    is_padding = vector_norm(labels.marks, dim=-1) > 4 * raw_fields.MAX_RANGE_M * PIXELS_PER_M
    distances = vector_norm(marks[:, None, None] - cells[..., None, :], dim=-1) / fields.STRIDE
    distance, nearest_mark = distances.masked_fill(is_padding[:, None, None], 1e4).min(dim=-1)
    nearest = torch.arange(batch_size, device=cells.device)[:, None, None], nearest_mark
    is_visible = (_find_points_in_crop(labels.marks, cameras, size) & ~labels.is_hidden)[nearest]
    is_near = (distance < MARK_RADIUS_CELLS) & is_visible

    mark_values, mark_weights = _compute_mark_channels(labels, cameras, size)
    values = mark_values[nearest] * is_near[..., None]
    weights = mark_weights[nearest] * ((MARK_RADIUS_CELLS + 0.1 - distance) * is_near)[..., None]
    values[..., fields.OFFSET] = (marks[nearest] - cells) / fields.STRIDE * is_near[..., None]
    # The peak is narrower than in a bird's-eye view, since far marks can be two cells apart.
    values[..., fields.MARK] = ((MARK_RADIUS_CELLS - 0.15 - distance) / 0.55).clamp(0, 1) * is_near
    weights[..., fields.MARK] = is_near | (is_labelled & (is_visible | (distance >= HIDDEN_RADIUS_CELLS)))
    values[..., fields.STATE], weights[..., fields.STATE] = _compute_states(labels, cameras, cells, size)
    return Targets(values, weights, labels.direction_tolerances[nearest] / 2)


def _find_points_in_crop(points: Tensor, cameras: FisheyeCameras, size: tuple[int, int]) -> Tensor:
    u, v = cameras.project_points(points).unbind(dim=-1)
    return (u >= 0) & (u <= size[0] - 1) & (v >= 0) & (v <= size[1] - 1) & find_visible_points(points, cameras)


def _encode_vectors(starts: Tensor, ends: Tensor, cameras: FisheyeCameras) -> Tensor:
    """Return the unit vectors and logarithmic lengths (..., 3) in the image, between ground points (batch, ..., 2)."""
    spans = (cameras.project_points(ends) - cameras.project_points(starts)) / raw_fields.LENGTH_UNIT_PX
    return torch.cat([normalise_vectors(spans), vector_norm(spans, dim=-1, keepdim=True).clamp(min=1e-2).log()], dim=-1)


def _compute_mark_channels(labels: Labels, cameras: FisheyeCameras, size: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """Return the values and weights (batch, M, `fields.CHANNELS`) that the cells around each mark share."""
    marks, has_slot = labels.marks, labels.type_weights > 0
    values = marks.new_zeros(*marks.shape[:2], fields.CHANNELS)
    weights = torch.zeros_like(values)
    weights[..., fields.OFFSET].fill_(1)
    values[..., fields.HAS_PARTNER] = labels.has_partner
    weights[..., fields.HAS_PARTNER] = labels.has_partner | labels.is_fully_paired[..., None]
    for side, channels in enumerate((fields.TO_NEXT, fields.TO_PREVIOUS)):
        partners = labels.partners[:, :, side]
        values[..., channels] = _encode_vectors(marks, partners, cameras)
        weight = torch.where(_find_points_in_crop(partners, cameras, size), 1.0, UNSEEN_PARTNER_WEIGHT)
        weights[..., channels] = (weight * labels.has_partner[:, :, side])[..., None]

    spans = torch.where(labels.has_partner[..., :1], labels.partners[:, :, 0], labels.partners[:, :, 1]) - marks
    is_slanted = (normalise_vectors(spans) * labels.directions).sum(dim=-1).abs() > MIN_SLANT_SINE
    is_parallel = ~is_slanted & (vector_norm(spans, dim=-1) > MIN_PARALLEL_WIDTH_M * PIXELS_PER_M)
    assumed_m = torch.where(is_parallel, ASSUMED_DEPTH_M[SlotType.PARALLEL], ASSUMED_DEPTH_M[SlotType.PERPENDICULAR])
    depths_m = torch.where(labels.depths_m > 0, labels.depths_m, assumed_m)
    separators = _encode_vectors(marks, marks + labels.directions * depths_m[..., None] * PIXELS_PER_M, cameras)
    values[..., fields.DIRECTION] = separators[..., :2]
    weights[..., fields.DIRECTION] = has_slot[..., None]
    for channel, value in (
        (raw_fields.SEPARATOR_LENGTH, separators[..., 2]),
        (raw_fields.IS_PARALLEL, is_parallel),
        (raw_fields.IS_SLANTED, is_slanted),
    ):
        values[..., channel], weights[..., channel] = value, has_slot
    return values, weights


def _compute_states(
    labels: Labels, cameras: FisheyeCameras, cells: Tensor, size: tuple[int, int]
) -> tuple[Tensor, Tensor]:
    """Return one-hot states (batch, rows, columns, 3) around each entrance's midpoint, and weights (..., 1)."""
    first, second = cameras.project_points(labels.entrances).unbind(dim=2)
    is_usable = (labels.states != NO_STATE) & _find_points_in_crop(labels.entrances, cameras, size).any(dim=-1)
    is_usable = is_usable & _find_points_in_crop(labels.entrances.mean(dim=2), cameras, size)
    radii = (STATE_RADIUS_SHARE * vector_norm(second - first, dim=-1)).clamp(min=MARK_RADIUS_CELLS * fields.STRIDE)
    distances = vector_norm(cells[..., None, :] - (first + second)[:, None, None] / 2, dim=-1) / radii[:, None, None]
    closeness = (1 - distances).clamp(min=0) * is_usable[:, None, None]
    slot_weights = labels.state_weights[:, None, None] / closeness.sum(dim=(1, 2), keepdim=True).clamp(min=1)
    weights, slots = (closeness * slot_weights).max(dim=-1)
    states = labels.states[torch.arange(len(slots), device=slots.device)[:, None, None], slots]
    return states[..., None] == torch.arange(len(SlotState), device=slots.device), weights[..., None]
