"""Learns, without labels, how the slots of one fixed camera look when they are empty.

Each slot keeps a few appearances, and for each the mean of the classifier's outputs over the crops that matched it.
An appearance is background only if that mean says `vacant`. How long it lasts counts for nothing, so a parked car
does not become background, as it would in a running average or a mixture model of the pixels.
"""

import math
import zlib
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from park_core.arrays import Floats, Image, Mask

PATTERN_PX = 16
APPEARANCE_COUNT = 12  # per slot
MAX_OCCUPIED_APPEARANCE_COUNT = 4  # so that a succession of cars does not evict the background
MAX_SLOT_COUNT = 5000
MAX_APPEARANCE_COUNT = MAX_SLOT_COUNT * APPEARANCE_COUNT
LEARNING_INTERVAL_S = 60.0  # consecutive frames of a stream are not independent evidence
MIN_LEARNING_LEVEL = 40  # mean grey level of a crop; in less light, the classifier is too unreliable to learn from
MIN_SAMPLE_COUNT = 3
MAX_SAMPLE_COUNT = 10_000  # beyond it, the mean becomes a moving average
VETO_PROBABILITY = 0.9  # an appearance that was once this likely to be occupied is never background
MIN_CORRELATION = 0.7
MAX_CONTRAST_RATIO = 2.0
MAX_BLOCK_RESIDUAL = 0.06  # RMS difference of log brightness, in any block of BLOCK_PX
BLOCK_PX = 4
LOG_OFFSET = 16.0  # grey levels; limits the amplification of noise in dark crops

APPEARANCE = np.dtype(
    [
        ("slot_key", "<u4"),  # CRC-32 of the slot's id
        ("sample_count", "<u2"),
        ("mean_probability", "<f4"),  # of being occupied
        ("max_probability", "<f4"),
        ("pattern", "<f2", (PATTERN_PX, PATTERN_PX)),
    ]
)
type Appearances = NDArray[Any]  # (N,) of APPEARANCE


class LotBackground:
    """The appearances of one camera's slots. `appearances` restores the result of `export_appearances`."""

    def __init__(self, appearances: Appearances | None = None) -> None:
        self._appearances: dict[int, Appearances] = {}  # by slot key; least recently matched first on both levels
        self._last_learning_s = -math.inf
        if appearances is not None:
            keys = appearances["slot_key"]
            groups = np.split(appearances, np.flatnonzero(keys[1:] != keys[:-1]) + 1)
            self._appearances = {int(group["slot_key"][0]): group[-APPEARANCE_COUNT:] for group in groups if len(group)}

    def export_appearances(self) -> Appearances:
        """Return all that was learned, as one array."""
        return np.concatenate([np.empty(0, APPEARANCE), *self._appearances.values()])

    def revise_probabilities(
        self, ids: Sequence[str | int], crops: Image, probabilities: Floats, max_vacant_probability: float
    ) -> Floats:
        """Return `probabilities` (N,) of being occupied, lowered where one of `crops` matches its slot's background.

        A probability up to `max_vacant_probability` means `vacant`. NaN marks an unusable crop, and is kept.
        """
        revised = probabilities.copy()
        is_doubtful = (probabilities > max_vacant_probability) & (probabilities < VETO_PROBABILITY)
        for index in np.flatnonzero(is_doubtful).tolist():
            appearances = self._appearances.get(_compute_slot_key(ids[index]))
            if appearances is None:
                continue
            matches = appearances[_match_pattern(_compute_pattern(crops[index]), appearances)]
            if (
                matches["sample_count"].max(initial=0) >= MIN_SAMPLE_COUNT
                and matches["max_probability"].max() < VETO_PROBABILITY
                and matches["mean_probability"].max() <= max_vacant_probability
            ):
                revised[index] = matches["mean_probability"].max()
        return revised

    def learn_crops(self, ids: Sequence[str | int], crops: Image, probabilities: Floats, time_s: float) -> None:
        """Learn from `crops` and the classifier's own `probabilities` (N,), at most once per `LEARNING_INTERVAL_S`.

        Revised probabilities must not be passed, or the background would confirm itself.
        """
        if abs(time_s - self._last_learning_s) < LEARNING_INTERVAL_S:
            return
        self._last_learning_s = time_s
        for slot_id, crop, probability in zip(ids, crops, probabilities.tolist(), strict=True):
            if not math.isnan(probability) and crop.mean() >= MIN_LEARNING_LEVEL:
                key = _compute_slot_key(slot_id)
                appearances = self._appearances.pop(key, np.empty(0, APPEARANCE))
                self._appearances[key] = _add_sample(appearances, key, _compute_pattern(crop), probability)
        for key in list(self._appearances)[:-MAX_SLOT_COUNT]:
            del self._appearances[key]


def _compute_slot_key(slot_id: str | int) -> int:
    return zlib.crc32(str(slot_id).encode(errors="replace"))


def _compute_pattern(crop: Image) -> Floats:
    """Return the detail (PATTERN_PX, PATTERN_PX) of the slot's log brightness, which exposure hardly changes."""
    margin = len(crop) // 6
    grey = cv2.cvtColor(crop[margin:-margin, margin:-margin].astype(np.float32), cv2.COLOR_BGR2GRAY)
    log_levels = cv2.log(cv2.resize(grey, (PATTERN_PX, PATTERN_PX), interpolation=cv2.INTER_AREA) + LOG_OFFSET)
    detail = log_levels - cv2.GaussianBlur(log_levels, (0, 0), 2)
    return np.asarray(detail - detail.mean())


def _match_pattern(pattern: Floats, appearances: Appearances) -> Mask:
    """Return which of `appearances` (N,) correlate with `pattern`, and differ from it in no block."""
    known = appearances["pattern"].astype(np.float32)
    products = (known * pattern).sum(axis=(1, 2))
    energies = (known**2).sum(axis=(1, 2)) + 1e-6
    correlations = products / (energies * ((pattern**2).sum() + 1e-6)) ** 0.5
    gains = (products / energies).clip(1 / MAX_CONTRAST_RATIO, MAX_CONTRAST_RATIO)
    block_count = PATTERN_PX // BLOCK_PX
    residuals = (pattern - gains[:, None, None] * known).reshape(-1, block_count, BLOCK_PX, block_count, BLOCK_PX)
    max_residuals = (residuals**2).mean(axis=(2, 4)).max(axis=(1, 2)) ** 0.5
    return np.asarray((correlations >= MIN_CORRELATION) & (max_residuals <= MAX_BLOCK_RESIDUAL))


def _add_sample(appearances: Appearances, key: int, pattern: Floats, probability: float) -> Appearances:
    """Return one slot's `appearances` with `probability` added to those that match `pattern`, or to a new one.

    A stored pattern is never updated, so it cannot drift toward a car that arrives slowly.
    """
    is_match = _match_pattern(pattern, appearances)
    others = appearances[~is_match]
    matches = appearances[is_match] if is_match.any() else np.array([(key, 0, 0, 0, pattern)], APPEARANCE)
    matches["sample_count"] = matches["sample_count"].clip(max=MAX_SAMPLE_COUNT - 1) + 1
    matches["mean_probability"] += (probability - matches["mean_probability"]) / matches["sample_count"]
    matches["max_probability"] = matches["max_probability"].clip(min=probability)
    if len(others) + len(matches) > APPEARANCE_COUNT:
        is_occupied = others["mean_probability"] >= 0.5
        is_evictable = is_occupied if is_occupied.sum() >= MAX_OCCUPIED_APPEARANCE_COUNT else ~is_occupied
        is_unconfirmed = is_evictable & (others["sample_count"] < MIN_SAMPLE_COUNT)
        others = np.delete(others, (is_unconfirmed if is_unconfirmed.sum() > 1 else is_evictable).argmax())
    return np.concatenate([others, matches])
