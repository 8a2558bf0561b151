"""The slot network: a small residual encoder, a two-step decoder and two heads, in plain operators.

The attribute names are the keys of the weights in stored models, so they must not change.
"""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from park_core.errors import InputError
from park_perception import fields
from park_tools.training.common.blocks import Residual, build_convolution
from park_tools.training.common.export import read_weights

# Of the residual blocks at strides 16 and 32. Models from before 0.2.0 may have only the first of each.
SIXTEENTH_DILATIONS = (2, 1)
COARSEST_DILATIONS = (1, 2)
SLOT_OUTPUT_WEIGHTS = "head.1.weight"
INITIAL_MARK_LOGIT = -4.0  # about 2% of the cells lie near a mark


class Merge(nn.Module):
    """Adds upsampled coarse features to features of twice the resolution."""

    def __init__(self, coarse_channels: int, fine_channels: int) -> None:
        super().__init__()
        self.narrow = build_convolution(coarse_channels, fine_channels, kernel=1)
        self.blend = build_convolution(fine_channels, fine_channels)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        """Return a tensor with the shape of `fine` (batch, channels, height, width)."""
        merged: Tensor = self.blend(fine + functional.interpolate(self.narrow(coarse), scale_factor=2.0))
        return merged


class SurfaceHead(nn.Module):
    """A second decoder, which classifies the surface. Its stride-4 input locates the boundaries."""

    def __init__(self) -> None:
        super().__init__()
        self.detail = build_convolution(32, 48, kernel=2, stride=2)
        self.lateral = build_convolution(64, 48, kernel=1)
        self.slot_lateral = build_convolution(64, 48, kernel=1)
        self.merge = Merge(80, 48)
        self.output = nn.Conv2d(48, fields.SURFACE_CHANNELS, 1)

    def forward(self, quarter: Tensor, eighth: Tensor, context: Tensor, decoded: Tensor) -> Tensor:
        """Return logits (batch, `fields.SURFACE_CHANNELS`, rows, columns) from features at strides 4, 8, 16 and 8."""
        fine = self.detail(quarter) + self.lateral(eighth) + self.slot_lateral(decoded)
        logits: Tensor = self.output(self.merge(context, fine))
        return logits


class SlotNetwork(nn.Module):
    """Implements the contract in `park_perception.fields`. Widths are multiples of 16, the CPU kernels' block size."""

    def __init__(
        self,
        sixteenth_block_count: int = len(SIXTEENTH_DILATIONS),
        coarsest_block_count: int = len(COARSEST_DILATIONS),
        has_surface_head: bool = False,
    ) -> None:
        super().__init__()
        self.to_eighth = nn.Sequential(
            build_convolution(3, 16, kernel=4, stride=2),
            build_convolution(16, 32, stride=2),
            build_convolution(32, 32),
            build_convolution(32, 64, stride=2),
            Residual(64),
        )
        self.to_sixteenth = _build_stage(64, 80, SIXTEENTH_DILATIONS[:sixteenth_block_count])
        self.to_coarsest = _build_stage(80, 112, COARSEST_DILATIONS[:coarsest_block_count])
        self.merge_sixteenth = Merge(112, 80)
        self.merge_eighth = Merge(80, 64)
        output = nn.Conv2d(96, fields.CHANNELS, 1)
        assert output.bias is not None
        output.bias.data[fields.MARK] = INITIAL_MARK_LOGIT
        self.head = nn.Sequential(build_convolution(64, 96, kernel=1), output)
        self.surface_head = SurfaceHead() if has_surface_head else None

    def forward(self, view: Tensor) -> Tensor:
        """Map BGR views (batch, 3, height, width) to fields (batch, channels, height / 8, width / 8)."""
        *first_layers, downsampling, residual = self.to_eighth
        quarter = view
        for layer in first_layers:
            quarter = layer(quarter)
        eighth = residual(downsampling(quarter))
        sixteenth = self.to_sixteenth(eighth)
        context = self.merge_sixteenth(self.to_coarsest(sixteenth), sixteenth)
        decoded = self.merge_eighth(context, eighth)
        slot_fields: Tensor = self.head(decoded)
        if self.surface_head is None:
            return slot_fields
        return torch.cat([slot_fields, self.surface_head(quarter, eighth, context, decoded)], dim=1)


def load_slot_network(path: Path) -> SlotNetwork:
    """Return the network of a float model from `park train` of any release, with exactly the blocks that it stores."""
    weights = read_weights(path)

    def count_blocks(stage: str) -> int:
        return sum(name.startswith(f"{stage}.") and name.endswith(".body.0.0.weight") for name in weights)

    has_surface_head = any(name.startswith("surface_head.") for name in weights)
    network = SlotNetwork(count_blocks("to_sixteenth"), count_blocks("to_coarsest"), has_surface_head)
    for name, tensor in network.state_dict().items():
        if not tensor.is_floating_point():
            continue
        if name not in weights or weights[name].shape != tensor.shape:
            raise InputError(f"{path} is not a float model from `park train`: it lacks {name} {list(tensor.shape)}")
        tensor.copy_(weights[name])
    return network


def _build_stage(input_channels: int, channels: int, dilations: tuple[int, ...]) -> nn.Sequential:
    blocks = [Residual(channels, dilation) for dilation in dilations]
    return nn.Sequential(build_convolution(input_channels, channels, stride=2), *blocks)
