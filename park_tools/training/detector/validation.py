"""Scores a network on held-out labels during training, with the decoder and the metrics of `park eval`."""

import math
from pathlib import Path

import torch
from torch import nn

from park_core.arrays import Floats
from park_core.errors import InputError
from park_core.settings import Detector
from park_io.labels import Dataset
from park_perception.detector import SlotDetector
from park_perception.view import GroundGrid, View
from park_tools.evaluation.scoring import Score

MAX_FRAMES = 300
REPORTED_METRICS = ("slot_precision", "slot_recall", "state_accuracy", "false_vacant")


class Validator:
    """Holds up to MAX_FRAMES of the frames with slot labels in `path`, evenly spaced."""

    def __init__(self, path: Path) -> None:
        dataset = Dataset(path)
        labels = [label for label in dataset.labels if label.slots is not None]
        if not labels:
            raise InputError(f"--validate {path}: none of its {len(dataset.labels)} frames has the key `slots`")
        self._name = path.name
        self._labels = labels[:: math.ceil(len(labels) / MAX_FRAMES)]
        self._images = [dataset.load_image(label) for label in self._labels]

    @torch.no_grad()
    def score_network(self, network: nn.Module) -> str:
        """Return one line with the metrics of `network`, which must be in evaluation mode."""
        device = next(network.parameters()).device

        def run_network(batch: Floats) -> Floats:
            output: Floats = network(torch.from_numpy(batch).to(device)).cpu().numpy()
            return output

        detector, score = SlotDetector(Detector(), network=run_network), Score()
        for label, image in zip(self._labels, self._images, strict=True):
            view = View(image, GroundGrid.of_image(image, label.metres_per_pixel, label.origin))
            score.add_frame(label, detector.detect(view))
        metrics = score.compute_metrics()
        return f"{self._name}: " + " ".join(f"{name} {metrics[name]}" for name in REPORTED_METRICS)
