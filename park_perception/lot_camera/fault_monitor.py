"""Detects a fixed camera that is dark, covered or frozen."""

import cv2
import numpy as np

from park_core.arrays import Image

THUMBNAIL_SIZE = (256, 144)
MIN_BRIGHTNESS = 20  # grey levels
MIN_CONTRAST = 8  # grey levels
FROZEN_AFTER_S = 10.0


def compute_thumbnail(image: Image) -> Image:
    """Return the BGR `image` in greyscale, at `THUMBNAIL_SIZE`."""
    sample = cv2.resize(image, (2 * THUMBNAIL_SIZE[0], 2 * THUMBNAIL_SIZE[1]), interpolation=cv2.INTER_NEAREST)
    return cv2.resize(cv2.cvtColor(sample, cv2.COLOR_BGR2GRAY), THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA)


class LotFaultMonitor:
    """Checks the brightness and contrast of one camera's images, and that they keep changing."""

    def __init__(self) -> None:
        self._last_thumbnail: Image | None = None
        self._changed_s = 0.0

    def detect_fault(self, thumbnail: Image, time_s: float) -> str:
        """Return a description of the fault in the image taken at `time_s`, or "" if there is none."""
        if self._last_thumbnail is None or not np.array_equal(thumbnail, self._last_thumbnail):
            self._changed_s = time_s
        self._last_thumbnail = thumbnail
        border_rows = THUMBNAIL_SIZE[1] // 6  # cameras overlay the time near the border
        border_columns = THUMBNAIL_SIZE[0] // 12
        interior = thumbnail[border_rows:-border_rows, border_columns:-border_columns]
        darkest, brightest, _, _ = cv2.minMaxLoc(cv2.blur(interior, (3, 3)))
        if brightest < MIN_BRIGHTNESS:
            return f"the image is dark: its peak is {brightest:.0f} grey levels, below the minimum of {MIN_BRIGHTNESS}"
        if brightest - darkest < MIN_CONTRAST:
            return (
                f"image contrast is {brightest - darkest:.0f} grey levels, below the minimum of {MIN_CONTRAST}; "
                "the lens may be covered"
            )
        if abs(time_s - self._changed_s) >= FROZEN_AFTER_S:
            return f"the camera is frozen: its image has not changed for {FROZEN_AFTER_S:.0f} s or more"
        return ""
