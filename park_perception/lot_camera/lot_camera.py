"""Turns one fixed camera's images into its slots' states."""

from dataclasses import dataclass

import cv2
import numpy as np

from park_core.arrays import Floats, Image, Mask
from park_core.enums import SlotState
from park_core.errors import InputError
from park_core.geometry import compute_lengths
from park_core.lot_layout import LotLayout
from park_core.palette import STATE_RGB
from park_core.pose import Pose
from park_core.slot import Observation, Outline, Sighting
from park_perception.lot_camera.background import LotBackground
from park_perception.lot_camera.fault_monitor import LotFaultMonitor, compute_thumbnail
from park_perception.lot_camera.layout_fit import detect_layout_misfit, infer_layout_size
from park_perception.lot_camera.registration import ImageRegistrar, build_pixel_transform
from park_perception.occupancy import Cropper, OccupancyClassifier

DRAWN_SIGMA_M = 0.3
MIN_VISIBLE_FRACTION = 0.6  # of a slot's width and height
MAX_ASPECT_ERROR = 0.02
MAX_SIZE_ATTEMPTS = 5
MAX_IGNORED_SHIFT = 0.2  # of a slot's width; a smaller displacement keeps the current crops
UNKNOWN = SlotState.UNKNOWN, 0.0
REGISTRATION_PROBLEM = "the image cannot be registered to the reference; the camera may have moved"


@dataclass(frozen=True, eq=False)
class LotView:
    """The result for one image."""

    image: Image
    ids: list[str | int]
    quads: Floats  # (N, 4, 2), in this image's pixels
    states: list[tuple[SlotState, float]]  # each with its confidence
    problem: str  # the fault that makes all states unknown, or ""

    def to_observation(
        self, outlines: list[Outline], mapped: bool, stamp_ns: int, frame: str, source: str
    ) -> Observation:
        """Return a sighting per slot, at `outlines` in `frame`. With `mapped`, `ids` are the slot layer's ids."""
        sightings = tuple(
            Sighting(
                outline, state, 1.0, confidence, DRAWN_SIGMA_M, int(slot_id) if mapped else 0, from_lot_camera=True
            )
            for slot_id, outline, (state, confidence) in zip(self.ids, outlines, self.states, strict=True)
        )
        return Observation(stamp_ns, frame, source, Pose.planar(), np.zeros((4, 3)), sightings)

    def draw_states(self) -> Image:
        """Return a copy of the image with each slot in its state's colour, and a caption."""
        corners = self.quads.round().astype(np.int32)
        tinted = self.image.copy()
        for quad, (state, _) in zip(corners, self.states, strict=True):
            cv2.fillConvexPoly(tinted, quad, STATE_RGB[state][::-1])
        canvas = cv2.addWeighted(self.image, 0.75, tinted, 0.25, 0)
        for quad, (state, _) in zip(corners, self.states, strict=True):
            cv2.polylines(canvas, [quad], True, STATE_RGB[state][::-1], 1 + len(canvas) // 700, cv2.LINE_AA)
        vacant_count = sum(state is SlotState.VACANT for state, _ in self.states)
        caption = self.problem or f"{vacant_count} of {len(self.ids)} vacant"
        for level, thickness in ((0, 5), (255, 2)):
            cv2.putText(canvas, caption, (10, 30), cv2.FONT_HERSHEY_SIMPLEX, 0.8, (level,) * 3, thickness, cv2.LINE_AA)
        return canvas


class LotCamera:
    """Classifies the slots of `layout` in one camera's images, and follows the camera when it moves.

    `reference` is an image that the layout fits; by default, the first image without a fault. The attribute `layout`
    may be replaced between images. With a `background`, the camera learns its empty slots, and recognises them where
    the classifier is in doubt.
    """

    def __init__(
        self,
        classifier: OccupancyClassifier,
        layout: LotLayout,
        reference: Image | None = None,
        background: LotBackground | None = None,
    ) -> None:
        self._background = background
        self.layout = layout
        self._classifier = classifier
        self._fault_monitor = LotFaultMonitor()
        self._registrar = None if reference is None else ImageRegistrar(reference)
        self._sized_layout: LotLayout | None = None  # the layout that `_layout_size` is for
        self._layout_size: tuple[int, int] | None = None
        self._remaining_size_attempts = 0
        self._misfit: str | None = None  # None until a reference has been checked
        self._cropped_quads: Floats = np.empty((0, 4, 2))
        self._cropper = Cropper(self._cropped_quads, classifier.crop_format)

    def read(self, image: Image, time_s: float) -> LotView:
        """Return the slots' states in the BGR `image`. `time_s`, on any clock, paces freeze detection and learning.

        Raise `InputError` if the layout cannot belong to an image of this size.
        """
        size = image.shape[1], image.shape[0]
        thumbnail = compute_thumbnail(image)
        states = [UNKNOWN] * len(self.layout.ids)
        if problem := self._fault_monitor.detect_fault(thumbnail, time_s):
            return LotView(image, self.layout.ids, self._project_quads(np.eye(3), size), states, problem)
        if self._registrar is None:
            self._sized_layout = None  # an earlier image was rejected, and did not become the reference
        self._update_layout_size(self._registrar.reference if self._registrar else image, image)
        self._check_layout_size(size)
        if problem := self._detect_misfit(self._registrar.reference if self._registrar else image):
            return LotView(image, self.layout.ids, self._project_quads(np.eye(3), size), states, problem)
        self._registrar = self._registrar or ImageRegistrar(image)
        homography = self._registrar.register_image(image, thumbnail)
        if homography is None:
            return LotView(image, self.layout.ids, self._project_quads(np.eye(3), size), states, REGISTRATION_PROBLEM)
        quads = self._project_quads(homography, size)
        indices = np.flatnonzero(_compute_visibility(quads, size)).tolist()
        crops = self._extract_crops(image, quads[indices])
        visible_ids = [self.layout.ids[index] for index in indices]
        for index, state in zip(indices, self._classify_slots(visible_ids, crops, time_s), strict=True):
            states[index] = state
        return LotView(image, self.layout.ids, quads, states, "")

    def _classify_slots(self, ids: list[str | int], crops: Image, time_s: float) -> list[tuple[SlotState, float]]:
        probabilities = self._classifier.predict_visible_occupancy(crops)
        if self._background is None:
            return self._classifier.select_states(probabilities)
        revised = self._background.revise_probabilities(
            ids, crops, probabilities, 1 - self._classifier.vacant_confidence
        )
        self._background.learn_crops(ids, crops, probabilities, time_s)
        return self._classifier.select_states(revised)

    def _detect_misfit(self, reference: Image) -> str:
        """Return why the layout does not fit `reference`, or "". Each reference is checked once."""
        if self._registrar is None or self._misfit is None:
            quads = self._project_quads(np.eye(3), (reference.shape[1], reference.shape[0]))
            self._misfit = detect_layout_misfit(quads, reference)
        return self._misfit

    def _update_layout_size(self, reference: Image, image: Image) -> None:
        """Set `_layout_size`. If the layout states none, infer it from the reference or from the next few images."""
        if self.layout is not self._sized_layout:
            self._layout_size = self.layout.size or (reference.shape[1], reference.shape[0])
            self._remaining_size_attempts = 0 if self.layout.size else MAX_SIZE_ATTEMPTS
            self._sized_layout = self.layout
            if self._misfit:
                self._misfit = None
        if self._remaining_size_attempts:
            sample = reference if self._remaining_size_attempts == MAX_SIZE_ATTEMPTS else image
            inferred_size = infer_layout_size(self.layout.quads, sample, self._classifier)
            self._layout_size = inferred_size or self._layout_size
            self._remaining_size_attempts = 0 if inferred_size else self._remaining_size_attempts - 1

    def _check_layout_size(self, image_size: tuple[int, int]) -> None:
        width, height = self._layout_size or image_size
        if abs(image_size[0] * height / (image_size[1] * width) - 1) > MAX_ASPECT_ERROR:
            raise InputError(
                f"the image has {image_size[0]} x {image_size[1]} pixels, but the layout is for {width} x {height}"
            )
        if self.layout.ids and _compute_visibility(self.layout.quads, (width, height)).mean() < 0.5:
            raise InputError(f"most slots lie outside {width} x {height} pixels; set the layout's `size`")

    def _project_quads(self, homography: Floats, image_size: tuple[int, int]) -> Floats:
        """Return the layout's quads (N, 4, 2) in an image's pixels. `homography` is in normalised coordinates."""
        layout_size = self.layout.size or self._layout_size or image_size
        matrix = build_pixel_transform(image_size) @ homography @ np.linalg.inv(build_pixel_transform(layout_size))
        points = self.layout.quads @ matrix[:, :2].T + matrix[:, 2]
        pixels: Floats = points[..., :2] / points[..., 2:]
        return pixels

    def _extract_crops(self, image: Image, quads: Floats) -> Image:
        slot_widths_px = compute_lengths(quads - np.roll(quads, 1, axis=1)).min(axis=1, keepdims=True)
        is_current = quads.shape == self._cropped_quads.shape and bool(
            (compute_lengths(quads - self._cropped_quads) <= MAX_IGNORED_SHIFT * slot_widths_px).all()
        )
        if not is_current:
            self._cropped_quads = quads
            self._cropper = Cropper(quads, self._classifier.crop_format)
        return self._cropper(image)


def _compute_visibility(quads: Floats, size: tuple[int, int]) -> Mask:
    """Return whether enough of each of `quads` (N, 4, 2) lies inside an image of `size`."""
    visible_extents = np.ptp(quads.clip(0, size), axis=1)
    return np.asarray((visible_extents >= MIN_VISIBLE_FRACTION * np.ptp(quads, axis=1)).all(axis=1))
