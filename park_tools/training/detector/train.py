"""Trains the slot network on label files, and exports it for ONNX Runtime."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

import cv2
import torch
from torch import Tensor, nn

from park_core.arrays import Floats
from park_core.errors import InputError
from park_io.output_files import check_replaceable, write_output
from park_perception.detector import INT8_SUFFIX
from park_perception.fields import SIZE_MULTIPLE
from park_tools.console import console, show_progress
from park_tools.training.common.config import DataSource, TrainingConfig, compute_checksum
from park_tools.training.common.export import export_model, quantise_model
from park_tools.training.common.int8_graph import optimise_int8_model
from park_tools.training.common.loop import Losses, Trainer, compile_for_cuda, enable_autocast, select_device
from park_tools.training.detector.batches import SQUARE_SIZE, STRIP_SIZE, Batch, BatchSampler
from park_tools.training.detector.examples import Example, load_examples
from park_tools.training.detector.loss import compute_slot_losses, compute_surface_loss
from park_tools.training.detector.network import (
    SLOT_OUTPUT_WEIGHTS,
    SlotNetwork,
    SurfaceHead,
    load_slot_network,
)
from park_tools.training.detector.validation import Validator

REPORT_COUNT = 10  # per run
REPORT_SAMPLE_STEPS = 50  # the reported losses are the means of this many steps
CALIBRATION_BATCHES = 12
CALIBRATION_CROPS_PER_BATCH = 12  # at most, of each size
SCRATCH_LEARNING_RATE = 3e-3
FINE_TUNING_LEARNING_RATE = 4e-4


@dataclass(frozen=True)
class TrainingRequest:
    """The arguments of `park train`."""

    label_paths: Sequence[Path]
    model_path: Path
    steps: int
    batch_size: int  # half of the crops are squares, and the others are strips
    seed: int = 0
    shares: Sequence[float] | None = None  # of the crops, for each of `label_paths`. None: equal
    initial_model: Path | None = None  # to fine-tune
    validation_paths: Sequence[Path] = ()
    thread_count: int = 2
    learning_rate: float | None = None  # the peak. None: SCRATCH_LEARNING_RATE or FINE_TUNING_LEARNING_RATE


def train_detector(request: TrainingRequest) -> None:
    """Write the float and int8 models, and beside them a checkpoint from which a stopped run resumes."""
    model_path = request.model_path
    int8_path, checkpoint = model_path.with_suffix(INT8_SUFFIX), model_path.with_suffix(".checkpoint")
    check_replaceable(model_path, int8_path, checkpoint)
    shares = request.shares or [1.0] * len(request.label_paths)
    if len(shares) != len(request.label_paths) or not all(0 < share < float("inf") for share in shares):
        raise InputError(f"--share is {list(shares)}; expected {len(request.label_paths)} values above 0, one per file")
    torch.manual_seed(request.seed)
    torch.set_num_threads(request.thread_count)
    torch.backends.cudnn.benchmark = True
    cv2.setNumThreads(0)
    device = select_device()
    # A loaded network keeps its batch normalisation statistics, which small batches would make noisy.
    network = load_slot_network(request.initial_model).eval() if request.initial_model else SlotNetwork()
    initial_network = deepcopy(network).to(device)
    with console.status("Reading labels and images"):
        validators = [Validator(path) for path in request.validation_paths]
        examples = {path: load_examples(path) for path in set(request.label_paths)}
        example_sets = [examples[path] for path in request.label_paths]
        sampler = BatchSampler(example_sets, shares, request.seed, device)
    config = _build_config(request, example_sets, shares)

    has_trained_surface_head = network.surface_head is not None
    if not has_trained_surface_head and any(example.has_surface_file for frames in example_sets for example in frames):
        network.surface_head = SurfaceHead()
    del examples, example_sets  # the sampler holds a copy
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    trainer = Trainer(network, config, checkpoint)
    # The teacher labels the unlabelled surface. When fine-tuning, this keeps the surface head from drifting.
    teacher = initial_network if has_trained_surface_head else trainer.average
    compute_losses = _build_loss_function(network, teacher, sampler, config.batch_size)
    run_training(trainer, config, compute_losses, validators)

    final_network = trainer.build_final_network()
    for validator in validators:
        console.print(f"final {validator.score_network(final_network)}")
    export_slot_network(final_network, model_path, config, draw_calibration_inputs(sampler, config))


def export_slot_network(
    network: nn.Module, model_path: Path, config: TrainingConfig, calibration_inputs: Iterable[Floats]
) -> None:
    """Write the float model, and beside it the int8 model, calibrated on inputs (1, 3, height, width)."""
    int8_path = model_path.with_suffix(INT8_SUFFIX)
    axes = {2: SIZE_MULTIPLE * torch.export.Dim("rows"), 3: SIZE_MULTIPLE * torch.export.Dim("columns")}
    example = torch.zeros(1, 3, 2 * SIZE_MULTIPLE, 3 * SIZE_MULTIPLE)
    export_model(network, model_path, example, ("view", "fields"), axes, config)
    quantise_model(model_path, int8_path, calibration_inputs, SLOT_OUTPUT_WEIGHTS)
    write_output(int8_path, optimise_int8_model(int8_path))


def describe_source(name: str, examples: Sequence[Example], share: float) -> DataSource:
    """Return the configuration entry of a set of `examples` that supplies `share` of the crops."""
    checksum = compute_checksum(example.image for example in examples)
    return DataSource(name=name, sample_count=len(examples), share=share, checksum=checksum)


def run_network(network: nn.Module, images: Tensor) -> Tensor:
    """Return the float32 output for `images` (batch, 3, height, width), computed in mixed precision."""
    with enable_autocast(images.device.type):
        output: Tensor = network(images.contiguous(memory_format=torch.channels_last))
    return output.float()


def _build_config(
    request: TrainingRequest, example_sets: list[list[Example]], shares: Sequence[float]
) -> TrainingConfig:
    sources = [
        describe_source(path.name, examples, share / sum(shares))
        for path, examples, share in zip(request.label_paths, example_sets, shares, strict=True)
    ]
    default_learning_rate = FINE_TUNING_LEARNING_RATE if request.initial_model else SCRATCH_LEARNING_RATE
    return TrainingConfig(
        steps=request.steps,
        batch_size=request.batch_size,
        seed=request.seed,
        peak_learning_rate=request.learning_rate or default_learning_rate,
        sources=tuple(sources),
        initial_model=request.initial_model.name if request.initial_model else None,
    )


def _build_loss_function(
    network: SlotNetwork, teacher: nn.Module, sampler: BatchSampler, batch_size: int
) -> Callable[[], Losses]:
    """Return a function that draws a batch of each crop size, and returns the means of their losses."""
    has_surface_head = network.surface_head is not None

    @compile_for_cuda
    def compute_batch_losses(batch: Batch, teacher_output: Tensor | None) -> Losses:
        output = run_network(network, batch.images)
        losses = compute_slot_losses(output, batch.targets)
        if has_surface_head:
            losses["surface"] = compute_surface_loss(output, batch.surface, teacher_output)
        return losses

    @compile_for_cuda
    def run_teacher(images: Tensor) -> Tensor:
        with torch.no_grad():
            return run_network(teacher, images)

    def compute_losses() -> Losses:
        squares = sampler.draw_batch(SQUARE_SIZE, batch_size // 2)
        strips = sampler.draw_batch(STRIP_SIZE, batch_size - batch_size // 2)
        # Only the strips are pseudo-labelled, which costs less than a third as much.
        teacher_output = run_teacher(strips.unaugmented_images) if has_surface_head else None
        square_losses = compute_batch_losses(squares, None)
        strip_losses = compute_batch_losses(strips, teacher_output)
        return {name: square_losses[name].lerp(strip_losses[name], 0.35) for name in square_losses}

    return compute_losses


def run_training(
    trainer: Trainer, config: TrainingConfig, compute_losses: Callable[[], Losses], validators: list[Validator]
) -> None:
    """Take the remaining steps, and report the losses and the validation metrics REPORT_COUNT times."""
    report_interval = max(REPORT_SAMPLE_STEPS, config.steps // REPORT_COUNT)
    start_s = time.monotonic()
    recent_losses = []
    with show_progress("Training", config.steps, done=trainer.step) as advance:
        for losses in trainer.run_steps(compute_losses, use_cuda_graph=select_device() == "cuda"):
            advance()
            steps_to_report = -trainer.step % report_interval
            if steps_to_report < REPORT_SAMPLE_STEPS:
                recent_losses.append(torch.stack(list(losses.values())))
            if steps_to_report == 0:
                means = zip(losses, torch.stack(recent_losses).mean(dim=0).tolist(), strict=True)
                elapsed_s = time.monotonic() - start_s
                summary = " ".join(f"{name} {mean:.3f}" for name, mean in means)
                console.print(f"step {trainer.step}, {elapsed_s:.0f} s: {summary}")
                recent_losses.clear()
                for validator in validators:
                    console.print(f"  {validator.score_network(trainer.average)}")


def draw_calibration_inputs(sampler: BatchSampler, config: TrainingConfig) -> Iterator[Floats]:
    """Yield augmented crops (1, 3, height, width) of both sizes, for the int8 calibration."""
    torch.manual_seed(config.seed)
    for size in (SQUARE_SIZE, STRIP_SIZE) * CALIBRATION_BATCHES:
        images = sampler.draw_batch(size, config.batch_size // 2).images
        yield from images[:: math.ceil(len(images) / CALIBRATION_CROPS_PER_BATCH), None].cpu().numpy()
