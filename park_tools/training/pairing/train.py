"""Trains the comparison model: one slot network with all three pairing heads, which share every step and batch."""

from pathlib import Path
from typing import Annotated

import torch
import typer
from torch import nn

from park_io.output_files import check_replaceable
from park_perception import comparison_fields, fields
from park_perception.detector import INT8_SUFFIX
from park_tools.training.common.config import TrainingConfig
from park_tools.training.common.export import export_model
from park_tools.training.common.loop import Losses, Trainer, select_device
from park_tools.training.detector.batches import SQUARE_SIZE, STRIP_SIZE, Batch, BatchSampler
from park_tools.training.detector.examples import load_examples
from park_tools.training.detector.loss import compute_slot_losses
from park_tools.training.detector.network import INITIAL_MARK_LOGIT, SLOT_OUTPUT_WEIGHTS, SlotNetwork, load_slot_network
from park_tools.training.detector.train import (
    describe_source,
    draw_calibration_inputs,
    export_slot_network,
    run_network,
    run_training,
)
from park_tools.training.pairing.graph_network import GraphNetwork
from park_tools.training.pairing.loss import compute_attention_loss, compute_part_affinity_loss

ENCODER_STAGES = ("to_eighth", "to_sixteenth", "to_coarsest")


class ComparisonNetwork(nn.Module):
    """A slot network whose output layer also writes `comparison_fields`, and the graph network that reads them.

    The encoder of `encoder_model` is used frozen, if that is given. All other weights start at random.
    """

    def __init__(self, encoder_model: Path | None = None) -> None:
        super().__init__()
        self.slots = SlotNetwork()
        if encoder_model:
            source = load_slot_network(encoder_model).eval().requires_grad_(False)
            for stage in ENCODER_STAGES:
                self.slots.set_submodule(stage, source.get_submodule(stage))
        output = nn.Conv2d(self.slots.get_parameter(SLOT_OUTPUT_WEIGHTS).shape[1], comparison_fields.CHANNELS, 1)
        assert output.bias is not None
        output.bias.data[fields.MARK] = INITIAL_MARK_LOGIT
        self.slots.head[-1] = output
        self.graph = GraphNetwork()

    def compute_losses(self, batch: Batch) -> Losses:
        """Return the slot losses of `batch`, which include those of the affinity vectors, and the baselines' losses."""
        output = run_network(self.slots, batch.images)
        return compute_slot_losses(output, batch.targets) | {
            "part_affinity": compute_part_affinity_loss(output, batch.targets),
            "attention": compute_attention_loss(output, batch.targets, self.graph),
        }


def train_comparison_model(
    label_paths: list[Path],
    out: Annotated[Path, typer.Option(help="The ONNX model to write.")],
    steps: Annotated[int, typer.Option(min=1)],
    batch_size: Annotated[int, typer.Option(min=2)] = 8,
    encoder_model: Annotated[Path | None, typer.Option("--encoder-from", help="A float model.")] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Train on equal shares of the label files. Write NAME.onnx, NAME.int8.onnx and NAME.graph.onnx."""
    int8_path, graph_path = out.with_suffix(INT8_SUFFIX), out.with_suffix(".graph.onnx")
    check_replaceable(out, int8_path, graph_path)
    torch.manual_seed(seed)
    torch.backends.cudnn.benchmark = True
    device = select_device()
    example_sets = [load_examples(path) for path in label_paths]
    shares = [1 / len(label_paths)] * len(label_paths)
    sources = tuple(map(describe_source, [path.name for path in label_paths], example_sets, shares))
    config = TrainingConfig(
        steps=steps,
        batch_size=batch_size,
        seed=seed,
        sources=sources,
        initial_model=encoder_model.name if encoder_model else None,
    )
    sampler = BatchSampler(example_sets, shares, seed, device)
    network = ComparisonNetwork(encoder_model).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def compute_losses() -> Losses:
        squares, strips = (
            network.compute_losses(sampler.draw_batch(size, batch_size // 2)) for size in (SQUARE_SIZE, STRIP_SIZE)
        )
        return {name: (squares[name] + strips[name]) / 2 for name in squares}

    trainer = Trainer(network, config)
    run_training(trainer, config, compute_losses, [])
    trained = trainer.build_final_network()
    export_slot_network(trained.get_submodule("slots"), out, config, draw_calibration_inputs(sampler, config))
    nodes = torch.ones(1, 5, comparison_fields.NODE_SIZE)
    axes = {1: torch.export.Dim("marks")}
    export_model(trained.get_submodule("graph"), graph_path, nodes, ("nodes", "entrances"), axes, config)


if __name__ == "__main__":
    typer.run(train_comparison_model)
