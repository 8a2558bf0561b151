"""The training loop: Muon and AdamW, an exponential moving average of the weights, and checkpoints."""

import math
from collections.abc import Callable, Iterator
from copy import deepcopy
from pathlib import Path
from pickle import UnpicklingError

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from park_core.errors import InputError
from park_io.output_files import stage_output
from park_tools.training.common.config import TrainingConfig
from park_tools.training.common.muon import Muon

type Losses = dict[str, Tensor]

CHECKPOINT_COUNT = 25  # per run, unless they would be closer than MIN_CHECKPOINT_INTERVAL_STEPS
MIN_CHECKPOINT_INTERVAL_STEPS = 100
SNAPSHOT_SHARE = 0.75  # of the steps, after which the averaged weights are copied for the final interpolation
MAX_GRADIENT_NORM = 5.0
GRAPH_WARM_UP_STEPS = 3  # compilation, cuDNN's tuning and the optimiser's allocations must precede graph capture


def select_device() -> str:
    """Return "cuda" if a GPU is available, otherwise "cpu"."""
    return "cuda" if torch.cuda.is_available() else "cpu"


def enable_autocast(device: str) -> torch.autocast:
    """Return a context that computes in bfloat16, if `device` supports it."""
    is_supported = device == "cuda" or torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device, torch.bfloat16, enabled=is_supported, cache_enabled=False)


def compile_for_cuda[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Return `function` compiled into fused kernels on a GPU, and unchanged on a CPU."""
    return torch.compile(function, dynamic=False) if select_device() == "cuda" else function


class Trainer:
    """Trains `network` in place. If `checkpoint` exists, it resumes from there, and `config` must be unchanged.

    `step` counts the completed steps. `average` is the moving average of the network, in evaluation mode.
    """

    def __init__(self, network: nn.Module, config: TrainingConfig, checkpoint: Path | None = None) -> None:
        self._network = network
        self._config = config
        self._checkpoint = checkpoint
        self.step = 0
        self.average = deepcopy(network).eval().requires_grad_(False)
        self._snapshot = deepcopy(self.average)
        # The time constant is at most a tenth of the run, so that the initial weights decay in short runs too.
        decay = 1 - min(1, max(0.005, 10 / config.steps))
        self._update_average = get_ema_multi_avg_fn(decay)  # type: ignore[no-untyped-call]
        self._averaged_tensors = _list_float_tensors(self.average), _list_float_tensors(network)
        # The input layer and the output layers, which are 1 x 1 convolutions with a bias, are left to AdamW.
        convolutions = [module for module in network.modules() if isinstance(module, nn.Conv2d)]
        filters = [layer.weight for layer in convolutions[1:] if layer.bias is None or layer.kernel_size != (1, 1)]
        filters = [weights for weights in filters if weights.requires_grad]
        trained_parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        other_parameters = [parameter for parameter in trained_parameters if parameter not in set(filters)]
        self._learning_rate = other_parameters[0].new_zeros(())
        self._muon = Muon(filters, config.weight_decay)
        self._adamw = torch.optim.AdamW(other_parameters, betas=(0.9, 0.99), weight_decay=0.0, fused=True)
        self._stateful_parts: dict[str, nn.Module | torch.optim.Optimizer] = {
            "network": network,
            "average": self.average,
            "snapshot": self._snapshot,
            "muon": self._muon,
            "adamw": self._adamw,
        }
        if checkpoint and checkpoint.exists():
            self._load_checkpoint(checkpoint)
        self._adamw.param_groups[0].update(lr=self._learning_rate, capturable=self._learning_rate.is_cuda)

    def build_final_network(self) -> nn.Module:
        """Return the mean of the final averaged weights and those at `SNAPSHOT_SHARE`, which overfit less."""
        result = deepcopy(self.average)
        for final, earlier in zip(_list_float_tensors(result), _list_float_tensors(self._snapshot), strict=True):
            final.lerp_(earlier, 0.5)
        return result

    def run_steps(self, compute_losses: Callable[[], Losses], use_cuda_graph: bool = False) -> Iterator[Losses]:
        """Take the remaining steps. Each minimises the sum of `compute_losses()`, and yields its terms.

        Torch is seeded from the configured seed and the step, so a resumed run draws the same batches. With
        `use_cuda_graph`, `compute_losses` is recorded once and replayed, so it must consist of CUDA operations on
        tensors of fixed shapes. The yielded tensors are then overwritten by the next step.
        """
        step_count = self._config.steps
        checkpoint_interval = max(MIN_CHECKPOINT_INTERVAL_STEPS, step_count // CHECKPOINT_COUNT)
        capture_step = None
        if use_cuda_graph:  # the warm-up and the capture must run on one stream, which cannot be the default one
            capture_step = self.step + GRAPH_WARM_UP_STEPS
            torch.cuda.synchronize()
            torch.cuda.set_stream(torch.cuda.Stream())  # type: ignore[no-untyped-call]
        graph = None
        losses: Losses = {}
        while self.step < step_count:
            if self.step == capture_step:
                graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
                    losses = self._take_step(compute_losses)
            self._seed_step()
            self._learning_rate.fill_(self._config.compute_learning_rate(self.step))
            if graph is None:
                losses = self._take_step(compute_losses)
            else:
                graph.replay()
            self.step += 1
            if self.step == math.ceil(SNAPSHOT_SHARE * step_count):
                self._snapshot.load_state_dict(self.average.state_dict())
            if self._checkpoint and (self.step % checkpoint_interval == 0 or self.step == step_count):
                self._save_checkpoint(self._checkpoint)
            yield losses

    def _seed_step(self) -> None:
        seed = int(np.random.SeedSequence([self._config.seed, self.step]).generate_state(1)[0])
        if self._learning_rate.is_cuda:
            torch.cuda.manual_seed(seed)
        else:
            torch.default_generator.manual_seed(seed)

    def _take_step(self, compute_losses: Callable[[], Losses]) -> Losses:
        self._network.zero_grad()
        losses = compute_losses()
        torch.autograd.backward([loss for loss in losses.values() if loss.requires_grad])
        nn.utils.clip_grad_norm_(self._network.parameters(), MAX_GRADIENT_NORM)
        self._muon.update_filters(self._learning_rate)
        self._adamw.step()
        self._update_average(*self._averaged_tensors, None)
        return {name: loss.detach() for name, loss in losses.items()}

    def _load_checkpoint(self, checkpoint: Path) -> None:
        try:
            saved = torch.load(checkpoint, map_location="cpu")
            saved_config = saved["config"]
        except (LookupError, RuntimeError, EOFError, UnpicklingError) as error:
            raise InputError(f"{checkpoint} is not a checkpoint of this release; remove it, or change --out") from error
        for name, value in self._config.model_dump().items():
            if saved_config.get(name) != value:
                raise InputError(
                    f"{checkpoint} belongs to another run, with {name} = {saved_config.get(name)} in place of {value}; "
                    "remove it, or change --out"
                )
        for name, part in self._stateful_parts.items():
            part.load_state_dict(saved[name])
        self.step = saved["step"]

    def _save_checkpoint(self, checkpoint: Path) -> None:
        states = {name: part.state_dict() for name, part in self._stateful_parts.items()}
        with stage_output(checkpoint) as temporary_path:
            torch.save(states | {"step": self.step, "config": self._config.model_dump()}, temporary_path)


def _list_float_tensors(network: nn.Module) -> list[Tensor]:
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]
