"""Fine-tunes the slot network on a site's labels. Wherever they say nothing, the initial network is the teacher."""

from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from park_perception import fields
from park_tools.training.common.config import TrainingConfig
from park_tools.training.common.loop import Losses, Trainer, select_device
from park_tools.training.detector.batches import SQUARE_SIZE, STRIP_SIZE, BatchSampler
from park_tools.training.detector.examples import Example
from park_tools.training.detector.loss import compute_slot_losses
from park_tools.training.detector.network import load_slot_network
from park_tools.training.detector.train import (
    describe_source,
    draw_calibration_inputs,
    export_slot_network,
    run_network,
    run_training,
)

SITE_CROP_COUNT = 4  # squares per step
LOT_CROP_COUNT = 4  # strips per step, which have less than half the area
LEARNING_RATE = 6e-4
ADAPTED_WEIGHT_SHARE = 0.7  # of the final weights; the rest are the initial ones, which limits forgetting
DISTILLATION_WEIGHT = 2.0
STATE_REACH_CELLS = 11  # the side of the neighbourhood of a mark in which states are read
LOGIT_CHANNELS = [*range(fields.HAS_PARTNER.start, fields.HAS_PARTNER.stop), fields.DEPTH_SEEN, fields.STRADDLED]


def fine_tune_model(
    initial_model: Path,
    site_examples: Sequence[Example],
    lot_examples: Sequence[Example],
    model_path: Path,
    checkpoint_path: Path,
    steps: int,
    seed: int,
) -> None:
    """Write the adapted float and int8 models. A stopped run resumes from `checkpoint_path`."""
    device = select_device()
    network = load_slot_network(initial_model).eval()  # which keeps the batch normalisation statistics
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    teacher = deepcopy(network).requires_grad_(False)
    site_sampler = BatchSampler([site_examples], [1.0], seed, device)
    lot_sampler = BatchSampler([lot_examples], [1.0], seed, device)
    batch_size = SITE_CROP_COUNT + LOT_CROP_COUNT
    config = TrainingConfig(
        steps=steps,
        batch_size=batch_size,
        seed=seed,
        peak_learning_rate=LEARNING_RATE,
        weight_decay=0.0,
        sources=(
            describe_source("site", site_examples, SITE_CROP_COUNT / batch_size),
            describe_source("simulated lots", lot_examples, LOT_CROP_COUNT / batch_size),
        ),
        initial_model=initial_model.name,
    )

    def compute_losses() -> Losses:
        site = site_sampler.draw_batch(SQUARE_SIZE, SITE_CROP_COUNT)
        lots = lot_sampler.draw_batch(STRIP_SIZE, LOT_CROP_COUNT)
        # Half of the site's crops keep their colours, since its own appearance is what should be learnt.
        is_augmented = torch.rand(SITE_CROP_COUNT, 1, 1, 1, device=device) < 0.5
        images, targets = torch.where(is_augmented, site.images, site.unaugmented_images), site.targets
        targets.weights[..., fields.STRADDLED] = 0  # the map does not say which line a car straddles
        output = run_network(network, images)
        losses = compute_slot_losses(output, targets)
        losses["site teacher"] = compute_distillation_loss(output, run_network(teacher, images), targets.weights == 0)
        lot_output = run_network(network, lots.images)
        is_unlabelled = torch.ones_like(lots.targets.weights, dtype=torch.bool)
        losses["lot teacher"] = compute_distillation_loss(lot_output, run_network(teacher, lots.images), is_unlabelled)
        return losses

    trainer = Trainer(network, config, checkpoint_path)
    run_training(trainer, config, compute_losses, [])
    adapted = trainer.average
    for weights, initial_weights in zip(adapted.parameters(), teacher.parameters(), strict=True):
        weights.lerp_(initial_weights, 1 - ADAPTED_WEIGHT_SHARE)
    export_slot_network(adapted, model_path, config, draw_calibration_inputs(lot_sampler, config))


def compute_distillation_loss(output: Tensor, teacher_output: Tensor, is_unlabelled: Tensor) -> Tensor:
    """Return the divergence of `output` (batch, channels, rows, columns) from `teacher_output`.

    Slot fields count where `is_unlabelled` (batch, rows, columns, `fields.CHANNELS`), and the surface everywhere.
    """
    is_unlabelled = is_unlabelled.permute(0, 3, 1, 2)
    slots, teacher_slots = output[:, : fields.CHANNELS], teacher_output[:, : fields.CHANNELS]
    probabilities = teacher_slots.sigmoid()
    divergences = functional.binary_cross_entropy_with_logits(slots, probabilities, reduction="none")
    divergences = divergences - functional.binary_cross_entropy_with_logits(
        teacher_slots, probabilities, reduction="none"
    )
    errors = functional.smooth_l1_loss(slots, teacher_slots, reduction="none", beta=0.1)
    errors[:, [fields.MARK, *LOGIT_CHANNELS]] = divergences[:, [fields.MARK, *LOGIT_CHANNELS]]
    errors[:, fields.STATE] = _compute_class_divergences(slots[:, fields.STATE], teacher_slots[:, fields.STATE])
    errors = errors * is_unlabelled

    # Most channels have a meaning only at a mark, and the states only near one.
    at_marks = probabilities[:, fields.MARK]
    near_marks = functional.max_pool2d(at_marks, STATE_REACH_CELLS, stride=1, padding=STATE_REACH_CELLS // 2)
    state_errors = errors[:, fields.STATE].sum(dim=1)
    other_errors = errors.sum(dim=1) - state_errors - errors[:, fields.MARK]
    loss = (errors[:, fields.MARK] + 0.25 * at_marks * other_errors).sum() / at_marks.sum().clamp(min=8)
    loss = loss + 2 * (near_marks * state_errors).sum() / near_marks.sum().clamp(min=8)
    if output.shape[1] > fields.CHANNELS:
        surface, teacher_surface = (
            functional.pixel_shuffle(tensor[:, fields.SURFACE], fields.SURFACE_CELLS_PER_SIDE)
            for tensor in (output, teacher_output)
        )
        loss = loss + 4 * _compute_class_divergences(surface, teacher_surface).sum(dim=1).mean()
    return DISTILLATION_WEIGHT * loss


def _compute_class_divergences(logits: Tensor, teacher_logits: Tensor) -> Tensor:
    """Return the terms of the Kullback-Leibler divergence over axis 1."""
    log_probabilities, teacher_log_probabilities = logits.log_softmax(dim=1), teacher_logits.log_softmax(dim=1)
    return functional.kl_div(log_probabilities, teacher_log_probabilities, reduction="none", log_target=True)
