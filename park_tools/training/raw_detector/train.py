"""Trains the raw-image network on simulated panoramas and on real strips, and exports it for ONNX Runtime."""

from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer

from park_core.errors import InputError
from park_io.output_files import check_replaceable
from park_perception.detector import INT8_SUFFIX
from park_tools.simulator.datasets.panoramas import render_panoramas
from park_tools.simulator.datasets.views import map_in_parallel
from park_tools.training.common.config import TrainingConfig
from park_tools.training.common.loop import Losses, Trainer, select_device
from park_tools.training.detector.augment import extract_floor_textures
from park_tools.training.detector.examples import load_examples
from park_tools.training.detector.loss import compute_slot_losses
from park_tools.training.detector.network import SlotNetwork, load_slot_network
from park_tools.training.detector.train import describe_source, export_slot_network, run_network, run_training
from park_tools.training.raw_detector.batches import STACKED_CROP_COUNT, RawBatchSampler
from park_tools.training.raw_detector.examples import convert_panorama, project_strip

SHARES = (0.82, 0.18)  # of the crops: simulated, and real
PEAK_LEARNING_RATE = 2e-3
CALIBRATION_STACK_COUNT = 24


def train_raw_detector(
    label_path: Annotated[Path, typer.Argument(help="A label file of real bird's-eye strips.")],
    out: Annotated[Path, typer.Option(help="The ONNX model to write.")],
    lots: Annotated[int, typer.Option(min=1, help="Car parks to simulate. Each takes 8 MB of the device's memory.")],
    steps: Annotated[int, typer.Option(min=1)],
    stack_count: Annotated[int, typer.Option("--stacks", min=1, help="Stacks of four crops per batch.")] = 2,
    initial_model: Annotated[Path | None, typer.Option("--from", help="A float model to start from.")] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Write NAME.onnx and NAME.int8.onnx, and NAME.checkpoint, from which a stopped run resumes."""
    checkpoint, batch_size = out.with_suffix(".checkpoint"), stack_count * STACKED_CROP_COUNT
    check_replaceable(out, out.with_suffix(INT8_SUFFIX), checkpoint)
    torch.manual_seed(seed)
    torch.backends.cudnn.benchmark = True
    device, random = select_device(), np.random.default_rng(seed)
    network = load_slot_network(initial_model) if initial_model else SlotNetwork()
    network.surface_head = None
    strips = [example for example in load_examples(label_path) if example.is_strip and example.slots]
    if not strips:
        raise InputError(f"{label_path} has no strip with labelled slots")
    rendered_lots = map_in_parallel(partial(render_panoramas, seed), lots)
    simulated = [convert_panorama(panorama) for panoramas in rendered_lots for panorama in panoramas]
    backgrounds = [panorama.example for panorama in simulated]
    strip_indices = np.resize(random.permutation(len(strips)), len(backgrounds))
    real = [
        project_strip(strips[index], background, random)
        for index, background in zip(strip_indices, backgrounds, strict=True)
    ]
    sources = tuple(
        describe_source(name, [panorama.example for panorama in panoramas], share)
        for name, panoramas, share in zip(("simulator", label_path.name), (simulated, real), SHARES, strict=True)
    )
    config = TrainingConfig(
        steps=steps,
        batch_size=batch_size,
        seed=seed,
        sources=sources,
        initial_model=initial_model.name if initial_model else None,
        peak_learning_rate=PEAK_LEARNING_RATE,
    )
    sampler = RawBatchSampler([simulated, real], SHARES, extract_floor_textures(strips), device)
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def compute_losses() -> Losses:
        images, targets = sampler.draw_batch(batch_size)
        return compute_slot_losses(run_network(network, images), targets)

    trainer = Trainer(network, config, checkpoint)
    run_training(trainer, config, compute_losses, [])
    images, _ = sampler.draw_batch(CALIBRATION_STACK_COUNT * STACKED_CROP_COUNT)
    export_slot_network(trainer.build_final_network(), out, config, images[:, None].contiguous().cpu().numpy())


if __name__ == "__main__":
    typer.run(train_raw_detector)
