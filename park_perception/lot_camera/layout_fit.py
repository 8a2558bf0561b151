"""Measures how well a layout fits an image, to infer its resolution or to find that the camera has moved."""

import math

import cv2
import numpy as np

from park_core.arrays import Floats, Image
from park_perception.occupancy import CropFormat, Cropper, OccupancyClassifier

COMMON_WIDTHS_PX = (
    *(320, 352, 480, 640, 704, 720, 768, 800, 854, 960, 1024, 1080, 1152, 1280, 1366, 1440, 1600),
    *(1920, 2048, 2304, 2560, 2592, 2688, 3072, 3264, 3840, 4000, 4096),
)
MIN_SLOT_COUNT = 10  # fewer slots fit a wrong resolution by chance too often
MAX_SAMPLED_SLOTS = 100
MAX_WIDTH_RATIO = 3.0
MIN_CONTAINED_FRACTION = 0.9  # of the slots' centres, inside a candidate resolution
MIN_CONSISTENCY = 0.04
CONSISTENCY_NOISE = 1.5  # divided by the slot count
SCORE_NOISE = 0.6  # divided by the square root of the slot count
UNCERTAINTY_WEIGHT = 0.5
CONSISTENCY_FORMAT = CropFormat()  # the thresholds on consistency hold for these crops, whatever the model's are
ROLLS_DEG = (-10, -7.5, -5, -3, 3, 5, 7.5, 10)
ZOOMS = (0.8, 0.85, 0.9, 0.95, 1.05, 1.1, 1.15, 1.2, 1.25)


def infer_layout_size(quads: Floats, image: Image, classifier: OccupancyClassifier) -> tuple[int, int] | None:
    """Return the (width, height) at which the slots `quads` (N, 4, 2) were drawn on a view like `image`.

    That is the size of `image` if the slots fit it, else a common resolution at which they fit significantly better,
    else None. Where a layout fits, its crops have their edges at consistent positions, and the classifier is confident.
    """
    height, width = image.shape[:2]
    if len(quads) < MIN_SLOT_COUNT:
        return None
    quads = quads[:: math.ceil(len(quads) / MAX_SAMPLED_SLOTS)]
    min_consistency = max(MIN_CONSISTENCY, CONSISTENCY_NOISE / len(quads))

    def compute_penalty(scaled_quads: Floats) -> float:
        probabilities = classifier.predict_occupancy(Cropper(scaled_quads, classifier.crop_format)(image))
        return UNCERTAINTY_WEIGHT * float(np.mean(4 * probabilities * (1 - probabilities)))

    native_consistency = _compute_edge_consistency(quads, image)
    native_score = native_consistency - compute_penalty(quads)
    if native_score >= min_consistency:
        return width, height
    # Another resolution must gain on both measures: on consistency alone, and on the score.
    min_consistency += max(0.0, native_consistency)
    best_size = None
    best_consistency = 0.0
    best_score = native_score + SCORE_NOISE / math.sqrt(len(quads))
    centres = quads.mean(axis=1)
    for drawn_width in sorted({*COMMON_WIDTHS_PX, width // 2, width * 2} - {width}):
        is_contained = (centres < (drawn_width, drawn_width * height / width)).all(axis=1)
        if is_contained.mean() < MIN_CONTAINED_FRACTION or drawn_width > MAX_WIDTH_RATIO * width:
            continue
        scaled_quads = (quads + 0.5) * width / drawn_width - 0.5
        consistency = _compute_edge_consistency(scaled_quads, image)
        if consistency >= min_consistency and (score := consistency - compute_penalty(scaled_quads)) > best_score:
            best_size = drawn_width, round(drawn_width * height / width)
            best_score = score
            best_consistency = consistency
    if best_size and _find_best_movement(quads, image)[0] > best_consistency:
        return None  # the camera has moved, and the other resolution fits by chance
    return best_size


def detect_layout_misfit(quads: Floats, image: Image) -> str:
    """Return a description of the roll or zoom at which `quads` (N, 4, 2) fit `image` significantly better, or ""."""
    if len(quads) < MIN_SLOT_COUNT:
        return ""
    quads = quads[:: math.ceil(len(quads) / MAX_SAMPLED_SLOTS)]
    min_consistency = max(MIN_CONSISTENCY, CONSISTENCY_NOISE / len(quads))
    native_consistency = _compute_edge_consistency(quads, image)
    if native_consistency >= min_consistency:
        return ""
    consistency, movement = _find_best_movement(quads, image)
    if consistency < min_consistency + max(0.0, native_consistency):
        return ""
    return f"the layout fits only when {movement}; redraw it, or give a reference image that it fits"


def _find_best_movement(quads: Floats, image: Image) -> tuple[float, str]:
    """Return the highest edge consistency of `quads` over rolls and zooms, and a description of that movement."""
    centre = image.shape[1] / 2, image.shape[0] / 2
    transforms = {f"rolled by {roll} degrees": cv2.getRotationMatrix2D(centre, roll, 1) for roll in ROLLS_DEG}
    transforms |= {f"zoomed by a factor of {zoom}": cv2.getRotationMatrix2D(centre, 0, zoom) for zoom in ZOOMS}
    return max(
        (_compute_edge_consistency(quads @ matrix[:, :2].T + matrix[:, 2], image), name)
        for name, matrix in transforms.items()
    )


def _compute_edge_consistency(quads: Floats, image: Image) -> float:
    """Return the mean correlation between the edge profiles of pairs of slots, along the less consistent axis."""
    crops = Cropper(quads, CONSISTENCY_FORMAT)(image)
    log_levels = np.log(crops[..., 1].astype(np.float32) + 10)
    correlations = []
    for axis, other_axis in ((1, 2), (2, 1)):
        gradients = np.abs(np.diff(log_levels, axis=axis))
        profiles = cv2.GaussianBlur(np.sqrt(gradients).mean(axis=other_axis), (11, 1), 1.5)
        profiles -= profiles.mean(axis=1, keepdims=True)
        profiles = profiles / (profiles.std(axis=1, keepdims=True) + 1e-6)
        correlations.append((len(crops) * float(np.mean(profiles.mean(axis=0) ** 2)) - 1) / (len(crops) - 1))
    return min(correlations)
