"""The teacher of the lot camera's network: a frozen, pretrained vision transformer or CNN with a two-layer head."""

import math
from pathlib import PurePath

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoModel
from transformers.utils import logging

from park_core.errors import InputError
from park_tools.training.common.config import TrainingConfig
from park_tools.training.common.loop import Losses, Trainer, enable_autocast, select_device

IMAGENET_MEAN = (123.7, 116.3, 103.5)  # RGB
IMAGENET_STD = (58.4, 57.1, 57.4)
INPUT_PX = 112  # a multiple of the patch sizes 14 and 16
HEAD_BATCH_SIZE = 256
HEAD_STEPS = 2000


class Teacher:
    """`backbone` is a model's name on the Hugging Face hub, or its directory.

    After `train_head`, `head` maps features (N, features) to logits (N,) of being occupied.
    """

    def __init__(self, backbone: str) -> None:
        logging.set_verbosity_error()
        try:
            network = AutoModel.from_pretrained(backbone)
        except (OSError, ValueError) as error:
            raise InputError(f"the backbone '{backbone}' cannot be loaded: {str(error).splitlines()[0]}") from error
        self.name = PurePath(backbone).name
        self._backbone = network.float().eval().to(select_device(), memory_format=torch.channels_last)
        self.head: nn.Module = nn.Identity()

    @torch.no_grad()
    def compute_features(self, crops: Tensor) -> Tensor:
        """Return the features (N, features) of BGR `crops` (N, 3, side, side), in float32 from 0 to 255.

        They are the backbone's pooled output, and the mean of its last feature map over the middle of the slot.
        """
        device = select_device()
        rgb = functional.interpolate(crops.to(device).flip(1), INPUT_PX, mode="bilinear")
        mean, sigma = (rgb.new_tensor(values).view(3, 1, 1) for values in (IMAGENET_MEAN, IMAGENET_STD))
        with enable_autocast(device):
            output = self._backbone((rgb - mean) / sigma)
        feature_map = output.last_hidden_state
        if feature_map.ndim == 3:  # a transformer's tokens (N, tokens, features), of which the patches come last
            side = math.isqrt(feature_map.shape[1])
            feature_map = feature_map[:, -(side**2) :].mT.unflatten(2, (side, side))
        margin = feature_map.shape[-1] // 4
        middle = feature_map[..., margin:-margin, margin:-margin].mean(dim=(2, 3))
        return torch.cat([output.pooler_output.flatten(1), middle], dim=1).float()

    def train_head(self, features: Tensor, labels: Tensor, seed: int) -> None:
        """Fit `head` to `features` (N, features) and `labels` (N,), which are 1 for occupied and 0 for vacant."""
        torch.manual_seed(seed)
        head = nn.Sequential(
            nn.Dropout(0.2), nn.Linear(features.shape[1], 256), nn.ReLU(), nn.Linear(256, 1), nn.Flatten(0)
        ).to(features.device)
        config = TrainingConfig(steps=HEAD_STEPS, batch_size=HEAD_BATCH_SIZE, seed=seed, peak_learning_rate=1e-3)

        def compute_losses() -> Losses:
            rows = torch.randint(len(features), (config.batch_size,), device=features.device)
            return {"state": functional.binary_cross_entropy_with_logits(head(features[rows]), labels[rows])}

        trainer = Trainer(head, config)
        for _ in trainer.run_steps(compute_losses):
            pass
        self.head = trainer.build_final_network()
