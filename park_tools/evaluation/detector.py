"""Runs the detector over a label file, and draws its mistakes."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from park_core.arrays import Image
from park_core.enums import SlotType
from park_core.errors import InputError
from park_io.images import write_image
from park_io.labels import Dataset
from park_perception.detector import Detections, SlotDetector, draw_detections
from park_perception.view import GroundGrid, View
from park_tools.console import show_progress
from park_tools.evaluation.scoring import Mistake, Score

MISTAKE_BGR = (255, 0, 255)
CHARACTER_WIDTH_PX = 9


def evaluate_detector(
    detector: SlotDetector,
    dataset: Dataset,
    drawing_directory: Path | None,
    by_group: bool,
    warn: Callable[[str], None],
) -> dict[str, Score]:
    """Return the score of "all" and, with `by_group`, of each slot type and each of the labels' tags.

    An unreadable image is reported to `warn`, and is not scored.
    """
    overall_score = Score()
    type_scores = {f"type {slot_type.value}": Score(slot_type) for slot_type in SlotType if by_group}
    tag_scores: dict[str, Score] = defaultdict(Score)
    skipped_count = 0
    with show_progress("Evaluating", len(dataset.labels)) as advance:
        for label in dataset.labels:
            advance()
            try:
                image = dataset.load_image(label)
            except (InputError, OSError) as error:
                warn(f"skipped an image: {error}")
                skipped_count += 1
                continue
            detections = detector.detect(View(image, GroundGrid.of_image(image, label.metres_per_pixel, label.origin)))
            mistakes = overall_score.add_frame(label, detections)
            for score in [*type_scores.values(), *(tag_scores[tag] for tag in label.tags if by_group)]:
                score.add_frame(label, detections)
            if mistakes and drawing_directory:
                name = "_".join(Path(label.image).with_suffix(".mistakes.png").parts[-2:])
                write_image(drawing_directory / name, _draw_mistakes(detections, mistakes))
    if skipped_count == len(dataset.labels):
        raise InputError(f"none of the {skipped_count} labelled images is readable")
    return {"all": overall_score} | type_scores | dict(sorted(tag_scores.items()))


def _draw_mistakes(detections: Detections, mistakes: list[Mistake]) -> Image:
    canvas = draw_detections(detections)
    zoom = len(canvas) / len(detections.view.image)
    for mistake in mistakes:
        corners = (mistake.entrance * zoom).round().astype(np.int32)
        u, v = corners.mean(axis=0).astype(int).tolist()
        cv2.polylines(canvas, [corners], False, MISTAKE_BGR, 1, cv2.LINE_AA)
        position = (max(0, min(u, canvas.shape[1] - CHARACTER_WIDTH_PX * len(mistake.description))), v)
        cv2.putText(canvas, mistake.description, position, cv2.FONT_HERSHEY_SIMPLEX, 0.5, MISTAKE_BGR, 1, cv2.LINE_AA)
    return canvas
