"""Measures a lot camera's time per frame on one thread, against mAlexNet alone."""

import itertools
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from park_core.lot_layout import LotLayout
from park_core.settings import Settings
from park_perception.inference import Network
from park_perception.lot_camera import LotCamera
from park_perception.occupancy import OccupancyClassifier
from park_tools.benchmark.baseline import write_malexnet
from park_tools.benchmark.clip import Clip
from park_tools.benchmark.timing import compare_with_baseline

SLOT_COUNT = 100


def time_lot_camera(clip: Clip, settings: Settings) -> list[str]:
    """Return a line for the baseline and one for the lot camera."""
    cv2.setNumThreads(0)
    settings = settings.updated({"detector.threads": 1})
    random = np.random.default_rng(0)
    with TemporaryDirectory() as directory:
        write_malexnet(path := Path(directory, "malexnet.onnx"), SLOT_COUNT)
        baseline = Network(path, settings.detector.provider)
    image = next(iter(clip.images[0].values()))
    cells = np.argwhere(np.ones((10, 10)))[:, None] + np.array([(0.2, 0.1), (0.8, 0.1), (0.8, 0.9), (0.2, 0.9)])
    layout = LotLayout(
        [*range(SLOT_COUNT)], cells * image.shape[1::-1] / 10, [None] * SLOT_COUNT, (image.shape[1], image.shape[0])
    )
    camera = LotCamera(OccupancyClassifier(settings), layout)
    frames = itertools.cycle([image, image ^ 1])  # identical frames would count as a frozen camera
    return compare_with_baseline(
        {
            f"mAlexNet alone, {SLOT_COUNT} slots": partial(
                baseline, random.random((SLOT_COUNT, 3, 224, 224), np.float32)
            ),
            "A lot camera's image to their states, with its checks and crops": lambda: camera.read(next(frames), 0),
        }
    )
