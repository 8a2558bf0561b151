"""Detection of a black, covered or frozen camera."""

from collections.abc import Callable

import cv2
import numpy as np

from park_core.arrays import Image
from park_core.errors import InputError

SAMPLE_SIDE_PX = 48
MIN_CONTRAST = 5  # grey levels between neighbouring patches
MIN_BRIGHTNESS = 16


class FaultMonitor:
    """Checks the consecutive images of one camera."""

    def __init__(self, detect_frozen: bool) -> None:
        self._detect_frozen = detect_frozen
        self._previous_sample: Image | None = None
        self._expects_change = False

    def check_image(self, image: Image, has_vehicle_moved: Callable[[], bool]) -> None:
        """Raise `InputError` if `image` (H, W, 3) is blank, or repeats the previous one.

        A repeat is accepted until the image has changed once or the vehicle has moved.
        """
        width, height = min(image.shape[1], SAMPLE_SIDE_PX), min(image.shape[0], SAMPLE_SIDE_PX)
        sample = cv2.resize(image, (width, height), interpolation=cv2.INTER_NEAREST)
        is_repeat = self._previous_sample is not None and np.array_equal(sample, self._previous_sample)
        if self._previous_sample is not None and not self._expects_change:
            self._expects_change = not is_repeat or has_vehicle_moved()
        self._previous_sample = sample
        # The central region excludes the edge of a fisheye's image circle.
        centre = sample[height // 6 : height - height // 6, width // 4 : width - width // 4, 1]
        patches = cv2.resize(centre, (8, 8), interpolation=cv2.INTER_AREA)
        contrast = cv2.morphologyEx(patches, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)).max()
        if contrast < MIN_CONTRAST:
            cause = "it is black" if patches.max() < MIN_BRIGHTNESS else "the lens may be covered"
            raise InputError(f"{cause}: image contrast is {contrast} grey levels, below the minimum of {MIN_CONTRAST}")
        if is_repeat and self._expects_change and self._detect_frozen:
            raise InputError("it is frozen: the image equals the previous one")
