"""Scores the surface images of `park detect --surface` against masks of free ground."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from park_core.errors import InputError
from park_io.images import read_image
from park_perception.fields import SurfaceClass
from park_tools.evaluation.states import compute_ratio

BOUNDARY_MARGIN_PX = 5  # masks are inexact this near a boundary


def evaluate_surfaces(
    mask_directory: Path, surface_directory: Path, vehicle_box: tuple[int, int, int, int], warn: Callable[[str], None]
) -> dict[str, float | None]:
    """Return `free_recall` and `false_free`: the fractions of free and of other pixels that are reported as free.

    Each PNG in `mask_directory` is white on free ground, and is compared with the file of the same name in
    `surface_directory`. Pixels near a mask's boundaries and in `vehicle_box` (left, top, right, bottom) are not
    scored. An unusable pair is reported to `warn`, and is not scored.
    """
    left, top, right, bottom = vehicle_box
    kernel = np.ones((2 * BOUNDARY_MARGIN_PX + 1,) * 2, np.uint8)
    scored_counts = {"free_recall": 0, "false_free": 0}
    free_counts = dict(scored_counts)
    for mask_path in sorted(mask_directory.glob("*.png")):
        try:
            is_free = cv2.cvtColor(read_image(mask_path), cv2.COLOR_BGR2GRAY) > 0
            surface = read_image(surface_directory / mask_path.name)[..., 0]
            if surface.shape != is_free.shape:
                raise InputError(f"its surface has {surface.shape[::-1]} pixels; expected {is_free.shape[::-1]}")
        except (InputError, OSError) as error:
            warn(f"skipped {mask_path}: {error}")
            continue
        for metric, region in (("free_recall", is_free), ("false_free", ~is_free)):
            is_scored = cv2.erode(region.astype(np.uint8), kernel) > 0
            is_scored[top:bottom, left:right] = False
            scored_counts[metric] += int(is_scored.sum())
            free_counts[metric] += int((surface[is_scored] == SurfaceClass.FREE).sum())
    if not any(scored_counts.values()):
        raise InputError(f"no PNG mask in {mask_directory} has a usable surface of that name in {surface_directory}")
    return {metric: compute_ratio(free_counts[metric], count) for metric, count in scored_counts.items()}
