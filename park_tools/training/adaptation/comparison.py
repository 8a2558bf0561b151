"""Compares the adapted model with the initial one, on frames that training did not use."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from park_io.labels import Dataset, FrameLabel
from park_perception.detector import SlotDetector
from park_perception.view import GroundGrid, View
from park_tools.evaluation.scoring import Score

MATCH_TOLERANCE_M = 0.4  # labels from a map are less exact than drawn ones
MAX_FRAME_COUNT = 300
MIN_SLOT_COUNT = 20  # in the held-out frames, for a recommendation
MAX_PRECISION_LOSS = 0.01
MAX_STATE_ACCURACY_LOSS = 0.02
MAX_LOT_F1_LOSS = 0.02
MAX_LOT_FALSE_VACANT_GAIN = 0.02


class Metrics(NamedTuple):
    """One model's results on a set of frames. All but `slot_count` are shares, and 0 if they are undefined."""

    slot_count: int
    precision: float
    recall: float
    state_accuracy: float
    false_vacant: float  # of the occupied slots that were detected

    @property
    def f1(self) -> float:
        """The harmonic mean of precision and recall."""
        return 2 * self.precision * self.recall / (self.precision + self.recall or 1)


class Comparison(NamedTuple):
    """The metrics of both models on the same frames."""

    old: Metrics
    new: Metrics

    def format_table(self, title: str) -> str:
        """Return a heading and one row per model."""
        rows = [f"{f'{title}, {self.old.slot_count} slots':36}precision  recall  state accuracy  false vacant"]
        for name, metrics in zip(self._fields, self, strict=True):
            _, precision, recall, accuracy, false_vacant = metrics
            rows.append(f"{f'  {name} model':36}{precision:9.1%}{recall:8.1%}{accuracy:16.1%}{false_vacant:14.1%}")
        return "\n".join(rows)


def compare_models(old: SlotDetector, new: SlotDetector, dataset: Dataset, labels: Sequence[FrameLabel]) -> Comparison:
    """Score both detectors on up to `MAX_FRAME_COUNT` of `labels`. Slots with a hidden mark are not scored."""
    scores = Score(tolerance_m=MATCH_TOLERANCE_M), Score(tolerance_m=MATCH_TOLERANCE_M)
    for label in labels[:: math.ceil(len(labels) / MAX_FRAME_COUNT) or 1]:
        view, scored_label = _prepare_frame(dataset, label)
        for score, detector in zip(scores, (old, new), strict=True):
            score.add_frame(scored_label, detector.detect(view))
    return Comparison(*map(_summarise_score, scores))


def compute_miss_rate(detector: SlotDetector, dataset: Dataset, label: FrameLabel) -> float:
    """Return the share of the visible slots in one frame that `detector` misses, or 0 if there are none."""
    view, scored_label = _prepare_frame(dataset, label)
    score = Score(tolerance_m=MATCH_TOLERANCE_M)
    score.add_frame(scored_label, detector.detect(view))
    metrics = _summarise_score(score)
    return 1 - metrics.recall if metrics.slot_count else 0.0


def list_objections(site: Comparison, lots: Comparison) -> list[str]:
    """Return the reasons not to recommend the new model, from the held-out `site` frames and simulated `lots`."""
    if site.old.slot_count < MIN_SLOT_COUNT:
        return [f"the held-out frames show {site.old.slot_count} slots, and a comparison needs {MIN_SLOT_COUNT}"]
    conditions = {
        "it finds the site's slots no better": site.new.f1 <= site.old.f1,
        "it reports more false slots": site.new.precision < site.old.precision - MAX_PRECISION_LOSS,
        "it calls more occupied slots vacant": site.new.false_vacant > site.old.false_vacant,
        "more of its states are wrong": site.new.state_accuracy < site.old.state_accuracy - MAX_STATE_ACCURACY_LOSS,
        "it finds slots worse in other car parks": lots.new.f1 < lots.old.f1 - MAX_LOT_F1_LOSS,
        "it calls more occupied slots vacant in other car parks": (
            lots.new.false_vacant > lots.old.false_vacant + MAX_LOT_FALSE_VACANT_GAIN
        ),
    }
    return [objection for objection, applies in conditions.items() if applies]


def _prepare_frame(dataset: Dataset, label: FrameLabel) -> tuple[View, FrameLabel]:
    """Return the frame's view, and its label with the slots that have a hidden mark among the unsure pairs."""
    image = dataset.load_image(label)
    view = View(image, GroundGrid.of_image(image, label.metres_per_pixel, label.origin))
    slots = label.slots or []
    hidden = [slot.entrance for slot in slots if not set(slot.entrance).isdisjoint(label.hidden)]
    visible = [slot for slot in slots if slot.entrance not in hidden]
    return view, label.model_copy(update={"slots": visible, "unsure": label.unsure + hidden})


def _summarise_score(score: Score) -> Metrics:
    metrics = score.compute_metrics()
    shares = (metrics[name] or 0.0 for name in ("slot_precision", "slot_recall", "state_accuracy", "false_vacant"))
    return Metrics(int(metrics["slots"] or 0), *shares)
