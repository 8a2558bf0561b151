"""The slots in a fixed camera's image."""

from dataclasses import dataclass

from park_core.arrays import Floats
from park_core.enums import SlotState


@dataclass(frozen=True, eq=False)
class LotLayout:
    """A fixed camera's slots, as quadrilaterals in its image."""

    ids: list[str | int]
    quads: Floats  # (N, 4, 2), as pixels (u, v)
    states: list[SlotState | None]  # the ground truth, where a training file has it
    size: tuple[int, int] | None = None  # (width, height) of the image that it was drawn on; None: inferred
    points: tuple[float, ...] = ()  # ground points, each as pixel u, v and map x, y, in one flat sequence
