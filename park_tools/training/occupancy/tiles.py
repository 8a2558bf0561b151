"""Loads tiles: rectified images of slots with their surroundings, from which training crops are composed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from park_core.arrays import Floats, Image, Mask
from park_core.enums import SlotState
from park_core.errors import InputError
from park_core.geometry import compute_lengths, normalise_vectors
from park_io.images import read_image
from park_io.labels import Dataset
from park_io.lot_layout import read_lot_layout
from park_perception.occupancy import CROP_FORMAT, CropFormat, Cropper

SLOT_PX = 48
TILE_PX = 2 * SLOT_PX
TILE_FORMAT = CropFormat(side_px=TILE_PX, context=0.5, pyramid="box")
UNLABELLED_TILES_PER_SLOT = 0.5
LABEL_BY_DIRECTORY = {"busy": 1.0, "occupied": 1.0, "free": 0.0, "empty": 0.0, "vacant": 0.0}
LABEL_BY_STATE: dict[SlotState | None, float] = {SlotState.OCCUPIED: 1.0, SlotState.VACANT: 0.0}


@dataclass(frozen=True, eq=False)
class TileSet:
    """N tiles. The slot is the central square of `SLOT_PX` in each."""

    images: Image  # (N, TILE_PX, TILE_PX, 3)
    labels: Floats  # (N,): 1 for occupied, 0 for vacant, NaN for unlabelled
    is_padded: Mask  # (N,): whether the tile is a patch of the slot alone, with padding in place of its surroundings

    def extract_plain_crops(self, side_px: int) -> Image:
        """Return the crops (N, side_px, side_px, 3) that the classifier would get, without augmentation."""
        margin = round((TILE_FORMAT.context - CROP_FORMAT.context) * SLOT_PX)
        interiors = self.images[:, margin:-margin, margin:-margin]
        return np.array([cv2.resize(image, (side_px, side_px), interpolation=cv2.INTER_AREA) for image in interiors])


def load_tiles(path: Path) -> TileSet:
    """Return the tiles of a directory of frames or patches, or of the detector's label file, at `path`."""
    tiles = list(_read_birds_eye_tiles(path) if path.is_file() else _read_directory_tiles(path))
    if not tiles and path.is_file():
        raise InputError(f"{path} has no slot with both `state` and `inward`")
    if not tiles:
        raise InputError(f"{path} has no images beside a layout with states, and none in a directory `free` or `busy`")
    random = np.random.default_rng(0)
    return TileSet(
        images=np.array([_pad_patch(image, random) if len(image) == SLOT_PX else image for image, _ in tiles]),
        labels=np.array([label for _, label in tiles], np.float32),
        is_padded=np.array([len(image) == SLOT_PX for image, _ in tiles]),
    )


def _pad_patch(patch: Image, random: Generator) -> Image:
    margin = (TILE_PX - SLOT_PX) // 2
    border = cv2.BORDER_REPLICATE if random.random() < 0.4 else cv2.BORDER_REFLECT
    return cv2.copyMakeBorder(patch, margin, margin, margin, margin, border)


def _read_directory_tiles(directory: Path) -> Iterator[tuple[Image, float]]:
    random = np.random.default_rng(0)
    for path in sorted(path for path in directory.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg", ".png")):
        if layout_paths := [file for file in map(path.with_suffix, (".xml", ".json")) if file.exists()]:
            yield from _read_frame_tiles(path, layout_paths[0], random)
        elif (label := LABEL_BY_DIRECTORY.get(path.parent.name.lower())) is not None:
            yield cv2.resize(read_image(path), (SLOT_PX, SLOT_PX), interpolation=cv2.INTER_AREA), label


def _read_frame_tiles(image_path: Path, layout_path: Path, random: Generator) -> Iterator[tuple[Image, float]]:
    """Yield the labelled slots, and unlabelled tiles of the same shapes at random positions clear of parked cars."""
    layout = read_lot_layout(layout_path)
    labels = np.array([LABEL_BY_STATE.get(state, math.nan) for state in layout.states])
    quads = layout.quads[~np.isnan(labels)]
    if not len(quads):
        return
    image = read_image(image_path)
    shapes = random.choice(quads, int(UNLABELLED_TILES_PER_SLOT * len(quads)))
    shapes -= shapes.mean(axis=1, keepdims=True)
    centres = random.uniform(0.05, 0.95, (len(shapes), 1, 2)) * image.shape[1::-1]
    distances = compute_lengths(centres - layout.quads[labels != 0].mean(axis=1))
    is_clear = distances.min(axis=1, initial=np.inf) > 1.5 * compute_lengths(shapes).max(axis=1)
    unlabelled_quads = (shapes + centres)[is_clear]
    tiles = Cropper(np.concatenate([quads, unlabelled_quads]), TILE_FORMAT)(image)
    yield from zip(tiles, [*labels[~np.isnan(labels)], *[math.nan] * len(unlabelled_quads)], strict=True)


def _read_birds_eye_tiles(label_path: Path) -> Iterator[tuple[Image, float]]:
    """Yield the square behind each labelled entrance, where at least two thirds of its depth are in the image."""
    dataset = Dataset(label_path)
    for frame in dataset.labels:
        quads = []
        labels = []
        for slot in frame.slots or []:
            if slot.inward is None or slot.state not in ("vacant", "occupied"):
                continue
            entrance = np.array([frame.marks[index] for index in slot.entrance])
            depth = normalise_vectors(np.array(slot.inward)) * math.dist(*entrance)
            probe = entrance.mean(axis=0) + 2 / 3 * depth
            if (probe >= 0).all() and (probe < frame.size).all():
                quads.append([*entrance, *(entrance[::-1] + depth)])
                labels.append(LABEL_BY_STATE[slot.known_state])
        if quads:
            tiles = Cropper(np.array(quads), TILE_FORMAT)(dataset.load_image(frame))
            yield from zip(tiles, labels, strict=True)
