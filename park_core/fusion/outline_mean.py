"""The running mean of one slot's sighted outlines."""

import math
from dataclasses import dataclass

import numpy as np

from park_core.fusion.evidence import FULL_WEIGHT_SIGMA_M
from park_core.slot import Outline

ASSUMED_DEPTH_WEIGHT = 0.01  # relative to a measured depth
MAX_DEPTH_WEIGHT = 20.0
MIN_SIGMA_M = 0.015  # calibration errors do not average out


@dataclass(eq=False)
class OutlineMean:
    """A weighted mean of outlines. The entrance, the direction and the depth are averaged separately."""

    outline: Outline
    weight: float = 0.0
    depth_weight: float = 0.0
    scatter_m2: float = 0.0  # variance of the sighted entrance corners around the mean
    is_locked: bool = False  # measurements do not change `outline`

    @property
    def sigma_m(self) -> float:
        """The entrance corners' standard deviation. View errors are correlated, so half of `scatter_m2` remains."""
        return math.sqrt(MIN_SIGMA_M**2 + FULL_WEIGHT_SIGMA_M**2 / max(self.weight, 1e-3) + self.scatter_m2 / 2)

    def add_outline(self, outline: Outline, weight: float, max_weight: float) -> None:
        """Add `outline`. The previous mean weighs at most `max_weight`, so that it can follow a drifting pose."""
        if self.is_locked:
            return
        depth_weight = weight * (1.0 if outline.depth_measured else ASSUMED_DEPTH_WEIGHT)
        self.weight = min(self.weight, max_weight) + weight
        self.depth_weight = min(self.depth_weight, max_weight) + depth_weight
        gain = weight / self.weight
        previous = self.outline
        squared_error_m2 = sum(
            math.dist(*pair) ** 2 for pair in zip(outline.vertices[:2], previous.vertices[:2], strict=True)
        )
        self.scatter_m2 = (1 - gain) * (self.scatter_m2 + gain * squared_error_m2 / 2)
        previous_direction, previous_depth_m = _compute_direction_and_depth(previous)
        new_direction, new_depth_m = _compute_direction_and_depth(outline)
        direction = _interpolate_vector(previous_direction, new_direction, gain)
        depth_m = previous_depth_m + (new_depth_m - previous_depth_m) * depth_weight / self.depth_weight
        scale = depth_m / math.hypot(*direction)
        entrance = [_interpolate_vector(previous.vertices[index], outline.vertices[index], gain) for index in (0, 1)]
        rear = [[start + step * scale for start, step in zip(corner, direction, strict=True)] for corner in entrance]
        self.outline = Outline(np.array(entrance + rear[::-1]), previous.depth_measured or outline.depth_measured)

    def add_depth(self, depth_m: float, weight: float, max_depth_m: float) -> None:
        """Add a measurement of the depth alone, and then limit the mean to `max_depth_m`."""
        if self.is_locked:
            return
        _, previous_m = _compute_direction_and_depth(self.outline)
        self.depth_weight = min(self.depth_weight, MAX_DEPTH_WEIGHT) + weight
        mean_m = previous_m + (depth_m - previous_m) * weight / self.depth_weight
        self.outline = self.outline.with_depth(min(mean_m, max_depth_m))


def _compute_direction_and_depth(outline: Outline) -> tuple[list[float], float]:
    depth_vector = [
        (third + fourth - first - second) / 2 for first, second, third, fourth in zip(*outline.vertices, strict=True)
    ]
    depth_m = math.hypot(*depth_vector)
    return [component / depth_m for component in depth_vector], depth_m


def _interpolate_vector(start: list[float], end: list[float], fraction: float) -> list[float]:
    return [first + (second - first) * fraction for first, second in zip(start, end, strict=True)]
