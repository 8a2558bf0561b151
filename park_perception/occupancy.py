"""Classifies the slots in a fixed camera's image as vacant or occupied, in one batch through a small network."""

import math
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from scipy.special import expit

from park_core.arrays import Floats, Image
from park_core.enums import SlotState
from park_core.errors import InputError
from park_core.geometry import normalise_vectors, rotate_left
from park_core.settings import Settings, format_validation_error
from park_perception.inference import Network

SHIPPED_MODEL = Path(__file__).parent / "weights" / "occupancy.onnx"
SECOND_STAGE_MODEL = SHIPPED_MODEL.with_name("occupancy_second_stage.onnx")
MAX_DOUBTFUL_LOGIT = 1.5  # in magnitude: probabilities from 0.18 to 0.82
CROP_FORMAT_KEY = "crop_format"  # in a model's metadata
BATCH_SIZE = 512
MAX_STRIP_PX = 24_576  # cv2.remap accepts no side over 32,767 pixels
MIN_VISIBLE_LEVEL = 12  # a slot whose brightest pixel is darker is black
SATURATED_LEVEL = 254  # a slot whose darkest pixel reaches this is overexposed
SQUARE = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], np.float32)


class CropFormat(BaseModel):
    """How a model's crops are made. The defaults apply to a model without `CROP_FORMAT_KEY`, as from 0.2.0."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    side_px: int = Field(default=48, ge=8, le=256)
    context: float = Field(default=1 / 6, ge=0, le=1)  # the margin on each side, as a fraction of the slot's size
    pyramid: Literal["gaussian", "box"] = "gaussian"  # the filter that halves the image; "box" is five times as fast


CROP_FORMAT = CropFormat(side_px=32, context=0.25, pyramid="box")  # of the models that `park teach` writes


def compute_crop_homography(quad: Floats) -> Floats:
    """Return the homography (3, 3) from the unit square to `quad` (4, 2), keeping up closest to the image's up."""
    diagonals = quad[2:] - quad[:2]
    clockwise = quad if rotate_left(diagonals[0]) @ diagonals[1] > 0 else quad[::-1]
    side_offsets = (clockwise + np.roll(clockwise, -1, axis=0)) / 2 - clockwise.mean(axis=0)
    upright = np.roll(clockwise, -int(normalise_vectors(side_offsets)[:, 1].argmin()), axis=0)
    return np.asarray(cv2.getPerspectiveTransform(SQUARE, upright.astype(np.float32)))


class Cropper:
    """Warps slots `quads` (N, 4, 2) to square crops. Large slots are sampled from a pyramid, to avoid aliasing."""

    def __init__(self, quads: Floats, crop_format: CropFormat = CROP_FORMAT) -> None:
        side_px, context = crop_format.side_px, crop_format.context
        self._uses_box_filter = crop_format.pyramid == "box"
        steps = ((np.arange(side_px) + 0.5) / side_px * (1 + 2 * context) - context).astype(np.float32)
        grid = np.dstack([*np.meshgrid(steps, steps), np.ones((side_px, side_px), np.float32)])
        homographies = np.reshape([compute_crop_homography(quad) for quad in quads], (-1, 3, 3))
        projected = grid @ homographies.transpose(0, 2, 1)[:, None]
        sources = projected[..., :2] / np.maximum(projected[..., 2:], 0.2)
        spans_px = np.sqrt([cv2.contourArea(quad.astype(np.float32)) for quad in quads]) * (1 + 2 * context)
        reductions = np.maximum(spans_px / side_px * 1.2, 1)
        levels = np.log2(reductions).astype(int)
        self._shape = len(quads), side_px, side_px, 3
        self._batches = []
        for level in np.unique(levels).tolist():
            level_indices = np.flatnonzero(levels == level)
            batch_count = math.ceil(len(level_indices) * side_px / MAX_STRIP_PX)
            offset_px = (2**level - 1) / 2 if self._uses_box_filter else 0  # of the level's first pixel
            for indices in np.array_split(level_indices, batch_count):
                pixels = ((sources[indices] - offset_px) / 2**level).reshape(-1, side_px, 2).astype(np.float32)
                self._batches.append((level, indices, cv2.convertMaps(pixels[..., 0], pixels[..., 1], cv2.CV_16SC2)))

    def __call__(self, image: Image) -> Image:
        """Return the crops (N, side_px, side_px, 3) of `image`."""
        crops = np.empty(self._shape, np.uint8)
        pyramid = [image]
        for level, indices, maps in self._batches:
            while len(pyramid) <= level:
                pyramid.append(self._halve_image(pyramid[-1]))
            strip = cv2.remap(pyramid[level], maps[0], maps[1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
            crops[indices] = strip.reshape(-1, *self._shape[1:])
        return crops

    def _halve_image(self, image: Image) -> Image:
        if self._uses_box_filter and min(image.shape[:2]) > 1:
            height, width = image.shape[0] // 2, image.shape[1] // 2
            return cv2.resize(image[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)
        return cv2.pyrDown(image)


class OccupancyClassifier:
    """The network of `occupancy.model`. Several cameras may share one instance.

    Its crops must come from a `Cropper` with its `crop_format`. Where the shipped network is in doubt, its logit is
    averaged with that of a larger, slower one, whose errors differ.
    """

    def __init__(self, settings: Settings) -> None:
        path = Path(settings.occupancy.model or SHIPPED_MODEL)
        self._network = Network(path, settings.detector.provider, settings.detector.threads)
        self._second_stage = None
        if not settings.occupancy.model:
            self._second_stage = Network(SECOND_STAGE_MODEL, settings.detector.provider, settings.detector.threads)
        self.vacant_confidence = settings.occupancy.vacant_confidence
        if len(self._network.output_shape) != 1:
            raise InputError(f"{path} is not a lot camera model from `park teach`")
        try:
            self.crop_format = CropFormat.model_validate_json(self._network.metadata.get(CROP_FORMAT_KEY, "{}"))
        except ValidationError as error:
            raise InputError(f"{path} has an unsupported crop format: {format_validation_error(error)}") from error

    def predict_occupancy(self, crops: Image) -> Floats:
        """Return the probability (N,) that each of `crops` (N, side_px, side_px, 3) shows an occupied slot."""
        logits = [self._compute_logits(crops[start : start + BATCH_SIZE]) for start in range(0, len(crops), BATCH_SIZE)]
        return np.asarray(expit(np.concatenate([np.empty(0), *logits])))

    def classify_crops(self, crops: Image) -> list[tuple[SlotState, float]]:
        """Return each crop's state and confidence. A black or overexposed crop is unknown."""
        return self.select_states(self.predict_visible_occupancy(crops))

    def predict_visible_occupancy(self, crops: Image) -> Floats:
        """Return `predict_occupancy(crops)`, with NaN for each black or overexposed crop."""
        margin = self.crop_format.side_px // 4
        interiors = crops[:, margin:-margin:2, margin:-margin:2]
        is_black = interiors.max(axis=(1, 2, 3), initial=0) < MIN_VISIBLE_LEVEL
        is_overexposed = interiors.min(axis=(1, 2, 3), initial=255) >= SATURATED_LEVEL
        return np.where(is_black | is_overexposed, np.nan, self.predict_occupancy(crops))

    def select_states(self, probabilities: Floats) -> list[tuple[SlotState, float]]:
        """Return the state and confidence for each of `probabilities` (N,) of being occupied. NaN is unknown."""
        return [self._select_state(probability) for probability in probabilities.tolist()]

    def _compute_logits(self, crops: Image) -> Floats:
        logits = self._network(crops)
        is_doubtful = np.abs(logits) < MAX_DOUBTFUL_LOGIT
        if self._second_stage and is_doubtful.any():
            source, target = self.crop_format, CropFormat()
            margin = round(source.side_px * (source.context - target.context) / (1 + 2 * source.context))
            interiors = crops[is_doubtful, margin:-margin, margin:-margin]
            enlarged = np.array([cv2.resize(interior, (target.side_px, target.side_px)) for interior in interiors])
            logits[is_doubtful] = (logits[is_doubtful] + self._second_stage(enlarged)) / 2
        return logits

    def _select_state(self, occupied_probability: float) -> tuple[SlotState, float]:
        if 1 - occupied_probability >= self.vacant_confidence:
            return SlotState.VACANT, 1 - occupied_probability
        if occupied_probability >= 0.5:
            return SlotState.OCCUPIED, occupied_probability
        return SlotState.UNKNOWN, 0.0
