"""Labelled frames at the network's ground scale. All coordinates are pixels (u, v)."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from park_core.arrays import Floats, Image, Mask
from park_core.enums import SlotState
from park_core.geometry import normalise_vectors, rotate_left
from park_io.labels import UNLABELLED_SURFACE, Dataset, FrameLabel, SlotLabel
from park_perception.fields import METRES_PER_PIXEL
from park_perception.view import GroundGrid, View
from park_tools.training.labelling.label_propagation import PropagatedLabel, propagate_slots
from park_tools.training.labelling.slot_surface import infer_surface_labels

MAX_STRIP_WIDTH_PX = 127
MIN_SIDE_ONLY_DEG = 45.0  # a direction with this tolerance only says on which side of its entrance a slot lies
SIDE_ONLY_TOLERANCE_DEG = 12.0  # such a slot is assumed to be perpendicular, within this angle
PROPAGATED_STATE_DEPTH_M = 1.2  # a frame inherits a state only if it shows this depth of the slot


@dataclass(frozen=True, eq=False)
class ExampleSlot:
    """A slot between two marks of an `Example`."""

    entrance: tuple[int, int]  # indices of its marks, counter-clockwise
    inward: Floats  # (2,) unit vector
    tolerance_deg: float  # the error in `inward` that has no loss
    state: SlotState | None  # None if unlabelled
    depth_m: float | None = None
    depth_seen: bool = False
    is_blocked: bool = False  # by something smaller than a car
    obstacle: Floats | None = None  # (2,) a pixel that shows what blocks it


@dataclass(frozen=True, eq=False)
class Example:
    """One training frame with M marks."""

    image: Image  # (height, width, 3)
    surface: Image  # (height, width): a SurfaceClass or UNLABELLED_SURFACE for each pixel
    marks: Floats  # (M, 2)
    is_hidden: Mask  # (M,): the mark has no loss, whether it is reported or not
    is_straddled: Mask  # (M,)
    is_fully_paired: Mask  # (M,): the mark belongs to no slot except those in `slots`
    slots: list[ExampleSlot]
    gaps: list[ExampleSlot]  # not slots; they train only the state
    is_vehicle_on_left: bool = False
    has_surface_file: bool = False
    has_exact_surface: bool = False  # every pixel is labelled

    @property
    def is_strip(self) -> bool:
        """Whether the image shows only one side of the vehicle."""
        return bool(self.image.shape[1] <= MAX_STRIP_WIDTH_PX)

    def mirror_horizontally(self) -> "Example":
        """Return the example with its u axis reversed."""
        sign, shift = np.array([-1, 1]), np.array([self.image.shape[1] - 1, 0])

        def mirror_slot(slot: ExampleSlot) -> ExampleSlot:
            obstacle = None if slot.obstacle is None else slot.obstacle * sign + shift
            return replace(slot, entrance=slot.entrance[::-1], inward=slot.inward * sign, obstacle=obstacle)

        return replace(
            self,
            image=cv2.flip(self.image, 1),
            surface=cv2.flip(self.surface, 1),
            marks=self.marks * sign + shift,
            slots=[mirror_slot(slot) for slot in self.slots],
            gaps=[mirror_slot(gap) for gap in self.gaps],
            is_vehicle_on_left=not self.is_vehicle_on_left,
        )


def join_strips(left: Example, right: Example, gap_px: int) -> Example:
    """Return two strips as one view, with a black gap of `gap_px` for the vehicle between them."""
    left = left.mirror_horizontally() if left.is_vehicle_on_left else left
    right = right if right.is_vehicle_on_left else right.mirror_horizontally()
    right_start = left.image.shape[1] + gap_px
    image = np.zeros((max(len(left.image), len(right.image)), right_start + right.image.shape[1], 3), np.uint8)
    surface = np.full(image.shape[:2], UNLABELLED_SURFACE, np.uint8)
    for strip, start in ((left, 0), (right, right_start)):
        height, width = strip.surface.shape
        image[:height, start : start + width] = strip.image
        surface[:height, start : start + width] = strip.surface
    shift = np.array([right_start, 0])

    def shift_slot(slot: ExampleSlot) -> ExampleSlot:
        entrance = slot.entrance[0] + len(left.marks), slot.entrance[1] + len(left.marks)
        return replace(slot, entrance=entrance, obstacle=None if slot.obstacle is None else slot.obstacle + shift)

    return Example(
        image,
        surface,
        marks=np.concatenate([left.marks, right.marks + shift]),
        is_hidden=np.concatenate([left.is_hidden, right.is_hidden]),
        is_straddled=np.concatenate([left.is_straddled, right.is_straddled]),
        is_fully_paired=np.concatenate([left.is_fully_paired, right.is_fully_paired]),
        slots=left.slots + [shift_slot(slot) for slot in right.slots],
        gaps=left.gaps + [shift_slot(gap) for gap in right.gaps],
    )


def load_examples(path: Path) -> list[Example]:
    """Read a label file or a ps2.0 directory. Slot labels are propagated to the neighbouring frames of a drive."""
    dataset = Dataset(path)
    with ThreadPoolExecutor() as pool:
        labels, images, surfaces = zip(*pool.map(partial(_load_frame, dataset), dataset.labels), strict=True)
    return list(map(build_example, images, surfaces, labels, propagate_slots(labels, images)))


def _load_frame(dataset: Dataset, label: FrameLabel) -> tuple[FrameLabel, Image, Image | None]:
    """Return the label, the image and the surface labels at the network's scale."""
    image, surface = dataset.load_image(label), dataset.load_surface(label)
    if label.metres_per_pixel == METRES_PER_PIXEL:
        return label, image, surface
    grid = GroundGrid.of_image(image, label.metres_per_pixel, label.origin)
    view = View(image, grid).resample_to(METRES_PER_PIXEL)

    def rescale_pixels(pixels: object) -> list[list[float]]:
        return list(view.grid.to_pixels(grid.to_metres(np.array(pixels, float).reshape(-1, 2))).tolist())

    label = label.model_copy(update=vars(view.grid) | {"marks": rescale_pixels(label.marks)}, deep=True)
    for slot in label.slots or []:
        if slot.obstacle:
            u, v = rescale_pixels(slot.obstacle)[0]
            slot.obstacle = u, v
    if surface is not None:
        surface = cv2.resize(surface, view.grid.size, interpolation=cv2.INTER_NEAREST_EXACT)
    return label, view.image, surface


def build_example(image: Image, surface: Image | None, label: FrameLabel, propagated: PropagatedLabel) -> Example:
    """Return the example of a frame at the network's scale. If `surface` is None, it is inferred from the slots."""
    marks = np.reshape(label.marks, (-1, 2))
    directed_slots = [slot for slot in propagated.slots if slot.inward is not None]
    undirected_marks = {index for slot in propagated.slots if slot.inward is None for index in slot.entrance}

    def build_mask(indices: list[int]) -> Mask:
        mask = np.zeros(len(marks), bool)
        mask[indices] = True
        return mask

    slots = [_build_slot(slot, marks, label) for slot in directed_slots]
    if surface is None:
        states = [None if slot.is_blocked else slot.state for slot in slots]
        entrances = [marks[list(slot.entrance)] for slot in slots]
        surface = infer_surface_labels(image, label.origin, entrances, [slot.inward for slot in slots], states)
    return Example(
        image,
        surface,
        marks,
        is_hidden=build_mask(label.hidden),
        is_straddled=build_mask(label.straddled),
        is_fully_paired=build_mask(list(propagated.fully_paired - undirected_marks)),
        slots=slots,
        gaps=[_build_slot(gap, marks, label) for gap in label.gaps if gap.inward is not None],
        is_vehicle_on_left=label.origin[0] < label.size[0] / 2,
        has_surface_file=label.surface is not None,
        has_exact_surface=bool(surface.max() < UNLABELLED_SURFACE),
    )


def _build_slot(label: SlotLabel, marks: Floats, frame: FrameLabel) -> ExampleSlot:
    first, second = label.entrance
    inward = normalise_vectors(np.array(label.inward))
    normal = -rotate_left(marks[second] - marks[first])  # the image's v axis points down
    if normal @ inward < 0:
        first, second = second, first
        normal = -normal
    tolerance_deg = 0.0
    if label.within_deg >= MIN_SIDE_ONLY_DEG:
        inward = normalise_vectors(normal)
        tolerance_deg = SIDE_ONLY_TOLERANCE_DEG
    state = label.known_state
    obstacle = None if label.obstacle is None else np.array(label.obstacle)
    if frame.slots is None:  # the slot was propagated from another frame
        probe = (marks[first] + marks[second]) / 2 + inward * PROPAGATED_STATE_DEPTH_M / METRES_PER_PIXEL
        obstacle = None
        if label.state == "unclear" or not ((probe >= 0) & (probe < frame.size)).all():
            state = None
    is_blocked = label.state == "blocked"
    return ExampleSlot(
        (first, second), inward, tolerance_deg, state, label.depth_m, label.depth_seen, is_blocked, obstacle
    )
