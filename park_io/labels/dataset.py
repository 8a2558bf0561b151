"""Labelled bird's-eye images, in this package's format or in ps2.0's."""

from pathlib import Path

import numpy as np

from park_core.arrays import Image
from park_core.errors import InputError
from park_io.images import read_image
from park_io.labels.ps2 import read_ps2
from park_io.labels.schema import UNLABELLED_SURFACE, FrameLabel, read_labels
from park_perception.fields import SurfaceClass


class Dataset:
    """The `labels` at `path`, which is a label file or a ps2.0 directory, and access to their images."""

    def __init__(self, path: Path) -> None:
        self._directory = path if path.is_dir() else path.parent
        self.labels = read_ps2(path) if path.is_dir() else read_labels(path)

    def load_image(self, label: FrameLabel) -> Image:
        """Return the BGR image (height, width, 3) of `label`."""
        return self._read_sized_image(label.image, label.size)

    def load_surface(self, label: FrameLabel) -> Image | None:
        """Return the surface labels (height, width) of `label`, or None if it has none."""
        if label.surface is None:
            return None
        surface = np.ascontiguousarray(self._read_sized_image(label.surface, label.size)[..., 0])
        is_invalid = (surface >= len(SurfaceClass)) & (surface != UNLABELLED_SURFACE)
        if is_invalid.any():
            raise InputError(
                f"{label.surface} has the value {surface[is_invalid][0]}; "
                f"expected 0 to {len(SurfaceClass) - 1}, or {UNLABELLED_SURFACE} for unlabelled pixels"
            )
        return surface

    def _read_sized_image(self, name: str, size: tuple[int, int]) -> Image:
        image = read_image(self._directory / name)
        if image.shape[1::-1] != size:
            raise InputError(f"{name} has {image.shape[1::-1]} pixels, but its label's size is {size}")
        return image
