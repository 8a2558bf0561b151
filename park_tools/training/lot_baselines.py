"""Four neural baselines that forecast a lot from its last hours and from the same hours of the seven days before."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from park_core.arrays import Floats
from park_core.errors import InputError
from park_core.history import DAY_S, Readings
from park_predict.lot_forecast import CountHistory, split_into_blocks
from park_tools.console import show_progress
from park_tools.forecasting.compare import Method
from park_tools.forecasting.scoring import find_future_shares
from park_tools.training.common.config import TrainingConfig
from park_tools.training.common.loop import Trainer

STEP_COUNT, DAY_COUNT, CHANNEL_COUNT = 8, 8, 5  # the shape of an input window
STEP_S = 1800.0
LOOKAHEAD_STEPS = 4  # the windows of earlier days end this many steps after the current time of day
HIDDEN_SIZE = 64
BATCH_SIZE = 128
TRAINING_STEPS = 2500
CHANGE_SCALE = 0.1  # the unit of changes in the free share, in inputs and outputs


class RecurrentEncoder(nn.Module):
    """An RNN or an LSTM over the time steps."""

    def __init__(self, cell_class: type[nn.RNN | nn.LSTM]) -> None:
        super().__init__()
        self.cell = cell_class(DAY_COUNT * CHANNEL_COUNT, HIDDEN_SIZE, batch_first=True)

    def forward(self, windows: Tensor) -> Tensor:
        """Encode `windows` (N, steps, days, channels) as (N, HIDDEN_SIZE)."""
        hidden_states: Tensor = self.cell(windows.flatten(2))[0]
        return hidden_states[:, -1]


class ConvolutionalLstm(nn.Module):
    """An LSTM whose gates are convolutions across the days, after Shi et al. 2015."""

    def __init__(self) -> None:
        super().__init__()
        self.gates = nn.Conv1d(CHANNEL_COUNT + HIDDEN_SIZE // DAY_COUNT, 4 * HIDDEN_SIZE // DAY_COUNT, 3, padding=1)

    def forward(self, windows: Tensor) -> Tensor:
        """Encode `windows` (N, steps, days, channels) as (N, HIDDEN_SIZE)."""
        hidden_state = cell_state = windows.new_zeros(len(windows), HIDDEN_SIZE // DAY_COUNT, DAY_COUNT)
        for step in windows.transpose(2, 3).unbind(1):
            input_gate, forget_gate, output_gate, candidate = self.gates(torch.cat([step, hidden_state], 1)).chunk(4, 1)
            cell_state = forget_gate.sigmoid() * cell_state + input_gate.sigmoid() * candidate.tanh()
            hidden_state = output_gate.sigmoid() * cell_state.tanh()
        return hidden_state.flatten(1)


ENCODERS: dict[str, Callable[[], nn.Module]] = {
    "MLP": lambda: nn.Sequential(
        nn.Flatten(), nn.Linear(STEP_COUNT * DAY_COUNT * CHANNEL_COUNT, HIDDEN_SIZE), nn.ReLU()
    ),
    "RNN": partial(RecurrentEncoder, nn.RNN),
    "LSTM": partial(RecurrentEncoder, nn.LSTM),
    "convolutional LSTM": ConvolutionalLstm,
}


def get_network_methods() -> dict[str, Method]:
    """Return the four networks as forecast methods, by name."""
    return {name: partial(_train_and_forecast, name) for name in ENCODERS}


def _train_and_forecast(name: str, readings: Readings, horizons_s: Floats, start_s: float) -> Floats:
    """Train once on the readings before the local time `start_s`. Return the free share (N, H) for the others."""
    is_training = readings.local_s < start_s
    if not is_training.any():
        raise InputError("the networks need readings before --from to train on")
    torch.manual_seed(0)
    windows = _build_windows(readings)
    training = readings[is_training]
    future_shares = np.column_stack([find_future_shares(training, horizon_s) for horizon_s in horizons_s])
    inputs = torch.tensor(windows[is_training])
    targets = torch.tensor((future_shares - training.share[:, None]) / CHANGE_SCALE).float()
    network = nn.Sequential(
        ENCODERS[name](), nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE), nn.ReLU(), nn.Linear(HIDDEN_SIZE, len(horizons_s))
    )

    def compute_losses() -> dict[str, Tensor]:
        rows = torch.randint(len(inputs), (BATCH_SIZE,))
        errors = (network(inputs[rows]) - targets[rows].nan_to_num()).abs()
        return {"error": (errors * targets[rows].isfinite()).mean()}

    trainer = Trainer(network, TrainingConfig(steps=TRAINING_STEPS, batch_size=BATCH_SIZE))
    with show_progress(f"Training the {name}", TRAINING_STEPS) as advance:
        for _ in trainer.run_steps(compute_losses):
            advance()
    with torch.no_grad():
        changes = trainer.build_final_network()(torch.tensor(windows[~is_training])).numpy() * CHANGE_SCALE
    return np.asarray(readings.share[~is_training, None] + changes).clip(0, 1)


def _build_windows(readings: Readings) -> Floats:
    """Return the inputs (N, steps, days, channels). Shares are relative to each day's at the current time of day."""
    history = CountHistory()
    offsets_s = np.arange(1 - STEP_COUNT, 1) * STEP_S
    windows = []
    for block in split_into_blocks(readings):
        history.add_readings(block)
        today = history.interpolate_shares(block, offsets_s)[..., None]
        today[:, -1, 0] = block.share  # the history's value at this time may depend on the next reading
        past_days = history.interpolate_past_days(block, offsets_s + LOOKAHEAD_STEPS * STEP_S)[..., : DAY_COUNT - 1]
        levels = np.concatenate([today[:, -1], past_days[:, -1 - LOOKAHEAD_STEPS]], axis=1)[:, None]
        changes = (np.concatenate([today, past_days], axis=2) - levels) / CHANGE_SCALE
        angles = 2 * np.pi * block.local_s[:, None, None] / DAY_S
        channels = np.broadcast_arrays(changes, 2 * levels - 1, np.isnan(changes), np.sin(angles), np.cos(angles))
        windows.append(np.nan_to_num(np.stack(channels, axis=-1)).astype(np.float32))
    return np.concatenate(windows)
