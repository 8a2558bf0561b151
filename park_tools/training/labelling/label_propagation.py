"""Propagates slot labels from the frames that have them to the neighbouring frames of a drive."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import PurePath

import cv2
import numpy as np

from park_core.arrays import Floats, Image
from park_core.geometry import compute_lengths
from park_io.labels import FrameLabel, SlotLabel

MAX_FRAME_DISTANCE = 7
MAX_STEP_M = 2.0  # from one frame to the next
MIN_CORRELATION = 0.15
MAX_MARK_DISTANCE_M = 0.35


@dataclass
class PropagatedLabel:
    """The slots of one frame. The marks in `fully_paired` belong to no other slot."""

    slots: list[SlotLabel] = field(default_factory=list)
    fully_paired: set[int] = field(default_factory=set)


def propagate_slots(labels: Sequence[FrameLabel], images: Sequence[Image]) -> list[PropagatedLabel]:
    """Return each frame's own slots, or those of the nearest labelled frames. A directory is a drive, in time order."""

    @cache
    def match_frames(source: int, target: int) -> dict[int, int]:
        if target < source:
            return {old: new for new, old in match_frames(target, source).items()}
        return _match_marks(labels[source], labels[target], images[source], images[target])

    # Each holds the frame distance, the target's index, the source label and a map from its marks to the target's.
    candidates: list[tuple[int, int, FrameLabel, dict[int, int]]] = []
    for start, source in enumerate(labels):
        if source.slots is None:
            continue
        identity = {index: index for index in range(len(source.marks))}
        candidates.append((0, start, source, identity))
        for step in (-1, 1):
            mark_map = identity
            for target in range(start + step, start + step * (MAX_FRAME_DISTANCE + 1), step):
                if not 0 <= target < len(labels) or labels[target].slots is not None:
                    break
                matches = match_frames(target - step, target)
                mark_map = {original: matches[mark] for original, mark in mark_map.items() if mark in matches}
                candidates.append((abs(target - start), target, source, mark_map))
    propagated = [PropagatedLabel() for _ in labels]
    for _, target, source, mark_map in sorted(candidates, key=lambda candidate: candidate[0]):
        _copy_slots(propagated[target], source, mark_map, is_complete=len(mark_map) == len(labels[target].marks))
    return propagated


def _match_marks(before: FrameLabel, after: FrameLabel, image_before: Image, image_after: Image) -> dict[int, int]:
    """Map mark indices in `before` to those in `after`.

    The marks alone also fit a shift by one whole slot, so the correlation of the images selects the shift.
    """
    is_same_drive = PurePath(before.image).parent == PurePath(after.image).parent
    if not (is_same_drive and before.marks and after.marks and image_before.shape == image_after.shape):
        return {}
    shifts = np.array(after.marks)[None] - np.array(before.marks)[:, None]
    pixels_per_m = 1 / before.metres_per_pixel
    details = _apply_band_pass(image_before), _apply_band_pass(image_after)
    best_matches: dict[int, int] = {}
    best_correlation = MIN_CORRELATION
    tested: list[dict[int, int]] = []
    for shift in shifts[compute_lengths(shifts) < MAX_STEP_M * pixels_per_m]:
        is_inlier = compute_lengths(shifts - shift) < MAX_MARK_DISTANCE_M * pixels_per_m
        matches = {int(old): int(new) for old, new in np.argwhere(is_inlier)}
        if matches in tested or len(set(matches.values())) < len(matches):
            continue
        tested.append(matches)
        correlation = _compute_correlation(*details, shifts[is_inlier].mean(axis=0))
        if correlation > best_correlation:
            best_matches, best_correlation = matches, correlation
    return best_matches


def _apply_band_pass(image: Image) -> Image:
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY).astype(np.float32)
    return cv2.blur(grey, (5, 5)) - cv2.blur(grey, (25, 25))


def _compute_correlation(before: Image, after: Image, shift: Floats) -> float:
    shifted = cv2.warpAffine(before, np.column_stack([np.eye(2), shift]), (after.shape[1], after.shape[0]))
    overlap = after * (shifted != 0)
    return float((shifted * overlap).sum() / (cv2.norm(shifted) * cv2.norm(overlap) + 1e-6))


def _copy_slots(target: PropagatedLabel, source: FrameLabel, mark_map: dict[int, int], is_complete: bool) -> None:
    known_entrances = {frozenset(slot.entrance) for slot in target.slots}
    uncertain_marks = {index for pair in source.unsure for index in pair}
    for slot in source.slots or []:
        first, second = slot.entrance
        if first not in mark_map or second not in mark_map:
            uncertain_marks.update(slot.entrance)
        elif frozenset((mark_map[first], mark_map[second])) not in known_entrances:
            target.slots.append(slot.model_copy(update={"entrance": (mark_map[first], mark_map[second])}))
    if is_complete:  # otherwise a mark that is absent from the source could be the partner of any other
        target.fully_paired.update(mark for original, mark in mark_map.items() if original not in uncertain_marks)
