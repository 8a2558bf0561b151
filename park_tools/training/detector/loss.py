"""The slot network's loss."""

import torch
from torch import Tensor
from torch.nn import functional

from park_perception import fields
from park_tools.training.detector.targets import Targets

STATE_COSTS = (0.6, 1.0, 1.5)  # in the order of SlotState: a missed occupant costs most
SURFACE_CLASS_COUNT = len(fields.SurfaceClass)
SURFACE_WEIGHT = 14.0  # at which its gradient in the encoder is about as large as that of the slot losses
THIN_OBSTACLE_WEIGHT = 10.0  # added for an obstacle cell with only free ground around it, and less for larger obstacles
NEIGHBOURHOOD_CELLS = 11
MIN_PSEUDO_LABEL_CONFIDENCE = 0.9
PSEUDO_LABEL_WEIGHT = 0.2


def compute_slot_losses(output: Tensor, targets: Targets) -> dict[str, Tensor]:
    """Return the loss terms of the slot fields in `output` (batch, channels, rows, columns)."""
    output = output[:, : fields.CHANNELS].permute(0, 2, 3, 1)
    values, weights, direction_tolerances = targets

    def average_errors(errors: Tensor, channels: slice | int) -> Tensor:
        return (errors * weights[..., channels]).sum() / weights[..., channels].sum().clamp(min=4)

    def compute_regression_loss(channels: slice | int) -> Tensor:
        errors = functional.smooth_l1_loss(output[..., channels], values[..., channels], reduction="none", beta=0.04)
        return average_errors(errors, channels)

    def compute_cross_entropy(channels: slice | int) -> Tensor:
        logits = output[..., channels]
        return functional.binary_cross_entropy_with_logits(logits, values[..., channels], reduction="none")

    def compute_binary_loss(channels: slice | int) -> Tensor:
        return average_errors(compute_cross_entropy(channels), channels)

    # The focal factor reduces the weight of the many background cells that are already right.
    focal_factors = (output[..., fields.MARK].sigmoid() - values[..., fields.MARK]).abs()
    mark_errors = compute_cross_entropy(fields.MARK) * focal_factors * weights[..., fields.MARK]
    direction_errors = ((output - values)[..., fields.DIRECTION].square().sum(dim=-1) + 1e-6).sqrt()
    state_errors = -output[..., fields.STATE].log_softmax(dim=-1) * values[..., fields.STATE]
    state_errors = torch.stack([cost * state_errors[..., index] for index, cost in enumerate(STATE_COSTS)], dim=-1)
    return {
        "mark": 2.5 * mark_errors.sum() / values[..., fields.MARK].sum().clamp(min=8),
        "offset": 2.0 * compute_regression_loss(fields.OFFSET),
        "direction": 2.0 * average_errors((direction_errors - direction_tolerances).relu(), fields.DIRECTION.start),
        "partner": compute_binary_loss(fields.HAS_PARTNER),
        "affinity": 1.5 * (compute_regression_loss(fields.TO_NEXT) + compute_regression_loss(fields.TO_PREVIOUS)),
        "depth": 0.5 * compute_regression_loss(fields.DEPTH) + 0.2 * compute_binary_loss(fields.DEPTH_SEEN),
        "straddled": 2.0 * compute_binary_loss(fields.STRADDLED),
        "state": 2.5 * average_errors(state_errors, fields.STATE),
    }


def compute_surface_loss(output: Tensor, surface: Tensor, teacher_output: Tensor | None) -> Tensor:
    """Return the cross entropy of the surface logits in `output` (batch, channels, rows, columns).

    `surface` (batch, height, width) holds a label for each pixel. Unlabelled cells get the class in `teacher_output`,
    if that is given and confident.
    """
    one_hot = surface[:, None] == torch.arange(SURFACE_CLASS_COUNT, device=surface.device)[:, None, None]
    shares = functional.avg_pool2d(one_hot.float(), fields.SURFACE_STRIDE)
    _, free, low, tall = shares.chunk(SURFACE_CLASS_COUNT, dim=1)
    free_around = functional.avg_pool2d(free, NEIGHBOURHOOD_CELLS, stride=1, padding=NEIGHBOURHOOD_CELLS // 2)
    targets = shares * (1 + THIN_OBSTACLE_WEIGHT * (low + tall) * free_around.square())
    if teacher_output is not None:
        is_confident = _extract_surface_logits(teacher_output).softmax(dim=1) > MIN_PSEUDO_LABEL_CONFIDENCE
        targets = targets + PSEUDO_LABEL_WEIGHT * is_confident * (1 - shares.sum(dim=1, keepdim=True))
    return -SURFACE_WEIGHT * (_extract_surface_logits(output).log_softmax(dim=1) * targets).sum(dim=1).mean()


def _extract_surface_logits(output: Tensor) -> Tensor:
    return functional.pixel_shuffle(output[:, fields.SURFACE], fields.SURFACE_CELLS_PER_SIDE)
