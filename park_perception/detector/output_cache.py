"""Reuses the network's output while a stationary vehicle's view stays the same."""

from collections.abc import Callable

import cv2

from park_core.arrays import NS_PER_S, Floats, Image
from park_perception.view import View

MAX_AGE_NS = NS_PER_S // 2
MAX_PIXEL_CHANGE = 32  # grey levels
BLOCK_PX = 4
MAX_BLOCK_CHANGE = 4  # grey levels, of a block's mean. Paint that moves by a centimetre exceeds it


class OutputCache:
    """Compares each view with the last one that `run_network` saw, so that slow changes add up."""

    def __init__(self, run_network: Callable[[Image], Floats]) -> None:
        self._run_network = run_network
        self._reference: tuple[View, Floats] | None = None

    def compute_output(self, view: View) -> Floats:
        """Return the network's output for `view`, or for one that is up to `MAX_AGE_NS` older and looks the same."""
        if self._reference is None or not _is_unchanged(view, self._reference[0]):
            # The caller may reuse the image's buffer.
            self._reference = View(view.image.copy(), view.grid, view.stamp_ns), self._run_network(view.image)
        return self._reference[1]


def _is_unchanged(view: View, reference: View) -> bool:
    if view.grid != reference.grid or not 0 < view.stamp_ns - reference.stamp_ns < MAX_AGE_NS:
        return False
    if cv2.norm(view.image, reference.image, cv2.NORM_INF) > MAX_PIXEL_CHANGE:
        return False
    blocks, reference_blocks = (
        cv2.resize(image, None, fx=1 / BLOCK_PX, fy=1 / BLOCK_PX, interpolation=cv2.INTER_AREA)
        for image in (view.image, reference.image)
    )
    return cv2.norm(blocks, reference_blocks, cv2.NORM_INF) <= MAX_BLOCK_CHANGE
