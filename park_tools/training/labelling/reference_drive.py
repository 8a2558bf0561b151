"""Labels the frames of a drive by projecting its reference map into them.

    python -m park_tools.training.labelling.reference_drive REFERENCE.json OUTPUT_DIRECTORY

For NAME.json, the frames are NAME/STAMP.jpg and their free-ground masks NAME.masks/STAMP.png. Only frames with a mask
are labelled, and none within the reference's `no_training_frames`.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
from pydantic import BaseModel

from park_core.arrays import Floats, Image, Mask
from park_core.geometry import build_parallelogram, compute_lengths
from park_core.pose import Pose
from park_io.images import read_image, write_image
from park_io.labels import UNLABELLED_SURFACE, FrameLabel, LabelledState, write_labels
from park_perception.fields import SurfaceClass
from park_perception.view import GroundGrid
from park_tools.training.labelling.frame_labels import ViewSlot, build_frame_label

type Entrance = tuple[tuple[float, float], tuple[float, float]]

# The reference is accurate for marks that a side camera sees within this range. Other marks are labelled as hidden.
VEHICLE_CENTRE_M = np.array([1.4, 0.0])
MAX_MARK_RANGE_M = 5.5
MIN_SIDE_BEARING_DEG = 35.0
MAX_STATE_RANGE_M = 7.0
SIDE_ONLY_DEG = 70.0
MIN_FREE_SHARE = 0.45  # of the front of a vacant slot, or its state is left unlabelled
FRONT_PROBES = np.array([(across, depth_m) for across in np.linspace(0.15, 0.85, 8) for depth_m in (0.2, 0.8, 1.4)])
WHEEL_STOP_DEPTHS_M = (3.3, 5.3)
MIN_WHEEL_STOP_CONTRAST = 30  # grey levels below the floor around it
MAX_BLACK_LEVEL = 8


class _ReferenceSlot(BaseModel):
    entrance: Entrance
    inward: tuple[float, float]
    state: LabelledState


class _Reference(BaseModel):
    metres_per_pixel: float
    origin: tuple[float, float]
    slots: list[_ReferenceSlot]
    unsure: list[Entrance]
    # The stamp, then x, y and yaw at the time of exposure, so the camera's latency is already allowed for.
    poses: list[tuple[float, float, float, float]]
    no_training_frames: list[tuple[int, int]]  # inclusive index ranges


def write_drive_labels(reference_path: Path, output_directory: Path) -> Path:
    """Write images, surface labels and a label file for the drive of `reference_path`. Return the label file."""
    reference = _Reference.model_validate_json(reference_path.read_bytes())
    labels = []
    for index, (stamp_s, x, y, yaw) in enumerate(reference.poses):
        name = f"{stamp_s:.6f}"
        mask_path = reference_path.with_suffix(".masks") / f"{name}.png"
        if not mask_path.exists() or any(first <= index <= last for first, last in reference.no_training_frames):
            continue
        image = read_image(reference_path.with_suffix("") / f"{name}.jpg")
        is_free = read_image(mask_path)[..., 0] > 0
        frame = _Frame(reference, GroundGrid.of_image(image, reference.metres_per_pixel, reference.origin), x, y, yaw)
        label = frame.label_slots(f"{name}.png", is_free)
        label.surface = f"{name}.surface.png"
        write_image(output_directory / label.image, image)
        write_image(output_directory / label.surface, frame.label_surface(image, is_free))
        labels.append(label)
    write_labels(output_directory / "labels.jsonl", labels)
    return output_directory / "labels.jsonl"


class _Frame:
    """The reference as one frame shows it, with the vehicle at (`x`, `y`, `yaw`)."""

    def __init__(self, reference: _Reference, grid: GroundGrid, x: float, y: float, yaw: float) -> None:
        self._reference = reference
        self._grid = grid
        self._map_to_vehicle = Pose.planar(x, y, yaw).inverse()

    def label_slots(self, image_name: str, is_free: Mask) -> FrameLabel:
        """Return the frame's marks and slots. `is_free` (height, width) is its free-ground mask."""
        slots = []
        for slot in self._reference.slots:
            first, second, inside = self._transform_points(
                np.array([*slot.entrance, slot.entrance[0] + np.array(slot.inward)])
            )[:, :2]
            state = self._label_state(slot, is_free)
            slots.append(ViewSlot(np.array([first, second]), inside - first, state, SIDE_ONLY_DEG))
        unsure = [self._transform_points(np.array(entrance))[:, :2] for entrance in self._reference.unsure]
        label = build_frame_label(image_name, self._grid, slots, unsure)
        pixels = np.reshape(label.marks, (-1, 2))
        offsets = self._grid.to_metres(pixels)[:, :2] - VEHICLE_CENTRE_M
        ranges_m = compute_lengths(offsets)
        is_beside = np.abs(offsets[:, 1]) > ranges_m * np.sin(np.radians(MIN_SIDE_BEARING_DEG))
        # The masks reach a few pixels beyond each obstacle, over marks that are still visible.
        is_visible = self._sample_mask(_dilate_mask(is_free, 15), pixels) & is_beside & (ranges_m < MAX_MARK_RANGE_M)
        is_visible[[index for pair in label.unsure for index in pair]] = False
        label.hidden = np.flatnonzero(~is_visible).tolist()
        return label

    def label_surface(self, image: Image, is_free: Mask) -> Image:
        """Return surface labels (height, width). The mask's inexact boundaries and small blobs are left unlabelled.

        The masks miss some wheel stops and do not give heights, so wheel stops are found as dark blobs at the rear of
        vacant slots.
        """
        grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        is_large = _dilate_mask(~_dilate_mask(is_free, 15), 15)
        _, components = cv2.connectedComponents((~is_free).astype(np.uint8))
        u, v = np.round(self._grid.origin).astype(int)
        is_vehicle = _dilate_mask(grey <= MAX_BLACK_LEVEL, 15) & (components == components[v, u]) & ~is_free
        rear_zones = np.zeros(grey.shape, np.uint8)
        for slot in self._reference.slots:
            if slot.state == "vacant":
                near_m, far_m = WHEEL_STOP_DEPTHS_M
                inward = np.array(slot.inward)
                corners = build_parallelogram(slot.entrance + near_m * inward, (far_m - near_m) * inward)
                cv2.fillPoly(rear_zones, [self._project_points(corners).round().astype(np.int32)], (1,))
        floor_level = cv2.medianBlur(grey, 31)
        is_dark = (grey.astype(int) < floor_level.astype(int) - MIN_WHEEL_STOP_CONTRAST) & (rear_zones > 0)
        is_wheel_stop = ~_dilate_mask(~_dilate_mask(is_dark & ~_dilate_mask(is_large, 7), 5), 5)

        labels = np.full(grey.shape, UNLABELLED_SURFACE, np.uint8)
        labels[is_free & ~_dilate_mask(is_wheel_stop, 5)] = SurfaceClass.FREE
        labels[is_large & ~_dilate_mask(is_free, 9)] = SurfaceClass.TALL_OBSTACLE
        labels[is_wheel_stop] = SurfaceClass.LOW_OBSTACLE
        labels[is_vehicle] = SurfaceClass.UNSEEN
        return labels

    def _label_state(self, slot: _ReferenceSlot, is_free: Mask) -> LabelledState | None:
        first, second = np.array(slot.entrance)
        probes = first + FRONT_PROBES @ np.array([second - first, slot.inward])
        pixels = self._project_points(probes)
        range_m = compute_lengths(self._transform_points(probes).mean(axis=0)[:2] - VEHICLE_CENTRE_M)
        if slot.state == "blocked" or range_m > MAX_STATE_RANGE_M or not self._is_in_image(pixels).all():
            return None
        if slot.state == "vacant" and self._sample_mask(is_free, pixels).mean() < MIN_FREE_SHARE:
            return None
        return slot.state

    def _transform_points(self, points: Floats) -> Floats:
        return self._map_to_vehicle.apply(np.pad(points, ((0, 0), (0, 1))))

    def _project_points(self, points: Floats) -> Floats:
        return self._grid.to_pixels(self._transform_points(points))

    def _is_in_image(self, pixels: Floats) -> Mask:
        return np.asarray(((pixels >= 0) & (pixels <= np.array(self._grid.size) - 1)).all(axis=1))

    def _sample_mask(self, mask: Mask, pixels: Floats) -> Mask:
        u, v = np.clip(pixels.round().astype(int), 0, np.array(self._grid.size) - 1).T
        return np.asarray(mask[v, u] & self._is_in_image(pixels))


def _dilate_mask(mask: Mask, diameter_px: int) -> Mask:
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (diameter_px, diameter_px))
    return cv2.dilate(mask.astype(np.uint8), kernel) > 0


if __name__ == "__main__":
    print(write_drive_labels(*map(Path, sys.argv[1:])))
