"""Balances exposure and white balance between cameras, from the ground along their seams."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from park_core.arrays import Floats, Image

MAX_GAIN = 1.8
MAX_LOG_RATIO_STEP = 0.02  # per frame
DARK_OFFSET = 4  # grey levels added to both samples, so that noise in dark pixels gives no large ratio
GAIN_REGULARISATION = 0.02  # toward a gain of 1
SEAM_SAMPLE_COUNT = 64
LOG_LEVELS = np.log(np.arange(256, dtype=np.float32) + DARK_OFFSET)
NO_MAP: Any = None  # cv2.remap's second map, when the first has both axes


@dataclass(frozen=True, eq=False)
class Seam:
    """Sample points of the ground that two cameras both see."""

    cameras: tuple[str, str]
    pixels: tuple[Image, Image]  # (1, SEAM_SAMPLE_COUNT, 2) int16 as (u, v), in each camera's image


class ExposureBalancer:
    """Solves for the cameras' log gains by regularised least squares over the brightness ratios at `seams`."""

    def __init__(self, seams: Sequence[Seam]) -> None:
        self._seams = seams
        self._log_ratios = np.full((len(seams), 3), np.nan)  # NaN until a seam is first measured
        self._names: list[str] = []  # of the cameras that had an image last
        self._seam_indices: list[int] = []  # of the seams between those cameras
        self._solution = np.zeros((0, 0))  # maps those seams' log ratios to those cameras' log gains

    def compute_gains(self, images: Mapping[str, Image]) -> dict[str, Floats]:
        """Return the BGR gains (3,) for each camera in `images`."""
        if list(images) != self._names:
            self._select_cameras(list(images))
        gains: Floats = np.exp(self._solution @ self._update_log_ratios(images))
        return dict(zip(self._names, gains.clip(1 / MAX_GAIN, MAX_GAIN), strict=True))

    def _select_cameras(self, names: list[str]) -> None:
        self._names = names
        self._seam_indices = [index for index, seam in enumerate(self._seams) if set(seam.cameras) <= set(names)]
        signs = np.zeros((len(self._seam_indices), len(names)))
        for row, index in enumerate(self._seam_indices):
            signs[row, [names.index(name) for name in self._seams[index].cameras]] = 1, -1
        self._solution = np.linalg.solve(signs.T @ signs + GAIN_REGULARISATION * np.eye(len(names)), signs.T)

    def _update_log_ratios(self, images: Mapping[str, Image]) -> Floats:
        """Return each seam's median log ratio (seams, 3), rate-limited so that a passing pillar changes no gain."""
        samples = [
            cv2.remap(images[name], pixels, NO_MAP, cv2.INTER_NEAREST)
            for index in self._seam_indices
            for name, pixels in zip(self._seams[index].cameras, self._seams[index].pixels, strict=True)
        ]
        levels = LOG_LEVELS.take(np.array(samples, np.uint8)).reshape(-1, 2, SEAM_SAMPLE_COUNT, 3)
        measured = np.sort(levels[:, 1] - levels[:, 0], axis=1)[:, SEAM_SAMPLE_COUNT // 2]
        previous = self._log_ratios[self._seam_indices]
        limited = previous + (measured - previous).clip(-MAX_LOG_RATIO_STEP, MAX_LOG_RATIO_STEP)
        log_ratios = np.where(np.isnan(previous), measured, limited)
        self._log_ratios[self._seam_indices] = log_ratios
        return log_ratios
