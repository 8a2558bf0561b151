"""Reads, validates and writes layout files."""

import json
from collections import Counter
from itertools import chain
from pathlib import Path
from typing import Annotated, Any
from xml.etree import ElementTree

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, ValidationError

from park_core.arrays import Floats
from park_core.enums import SlotState
from park_core.errors import InputError
from park_core.lot_layout import LotLayout
from park_core.settings import format_validation_error
from park_io.lot_layout.formats import convert_coco, convert_cvat, convert_labelme, convert_pklot
from park_io.output_files import write_output

MAX_BYTES = 1 << 25
MAX_SLOTS = 5000
MAX_POLYGON_POINTS = 1000
MAX_GROUND_POINTS = 100
MIN_SLOT_AREA_PX2 = 16

Pixel = Annotated[float, Field(ge=-1e5, le=1e5)]
Side = Annotated[int, Field(gt=0, le=100_000)]


class _SlotEntry(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    id: str | int
    pixels: list[tuple[Pixel, Pixel]] = Field(min_length=3, max_length=MAX_POLYGON_POINTS)
    state: SlotState | None = None


class _LayoutFile(BaseModel):
    slots: list[_SlotEntry] = Field(min_length=1, max_length=MAX_SLOTS)
    size: tuple[Side, Side] | None = None
    ground_points: list[tuple[Pixel, Pixel, FiniteFloat, FiniteFloat]] = Field(default=[], max_length=MAX_GROUND_POINTS)


def read_lot_layout(path: Path) -> LotLayout:
    """Read a layout in any supported format, which is detected from the file's content."""
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    try:
        if len(data) > MAX_BYTES:
            raise InputError(f"it is larger than the limit of {MAX_BYTES >> 20} MiB")
        return build_lot_layout(_parse_document(data))
    except ValidationError as error:
        raise InputError(f"{path} is not a layout: {format_validation_error(error)}") from error
    except (InputError, ValueError, LookupError, RecursionError, ElementTree.ParseError) as error:
        raise InputError(f"{path} is not a layout: {error}") from error


def build_lot_layout(document: object) -> LotLayout:
    """Return the layout of a `document` in this package's format. Raise `InputError` or pydantic's error if invalid."""
    layout = _LayoutFile.model_validate(document)
    ((slot_id, count),) = Counter(str(slot.id) for slot in layout.slots).most_common(1)
    if count > 1:
        raise InputError(f"{count} slots have the id {slot_id!r}")
    quads = np.array([_fit_quad(slot) for slot in layout.slots])
    ids, states = [slot.id for slot in layout.slots], [slot.state for slot in layout.slots]
    return LotLayout(ids, quads, states, layout.size, tuple(chain.from_iterable(layout.ground_points)))


def serialise_lot_layout(layout: LotLayout) -> dict[str, Any]:
    """Return `layout` as a document in this package's JSON format."""
    slots = [
        {"id": slot_id, "pixels": quad.round(1).tolist(), "state": state}
        for slot_id, quad, state in zip(layout.ids, layout.quads, layout.states, strict=True)
    ]
    ground_points = {"ground_points": np.reshape(layout.points, (-1, 4)).tolist()} if layout.points else {}
    return {"size": layout.size, "slots": slots, **ground_points}


def write_lot_layout(path: Path, layout: LotLayout) -> None:
    """Write `layout` to `path`, in this package's JSON format."""
    write_output(path, json.dumps(serialise_lot_layout(layout)) + "\n")


def _parse_document(data: bytes) -> Any:
    """Return the file's content in the structure of this package's JSON format."""
    if data.decode(json.detect_encoding(data), errors="replace").lstrip().startswith("<"):
        root = ElementTree.fromstring(data)
        return convert_cvat(root) if root.tag == "annotations" else convert_pklot(root)
    document = json.loads(data)
    if isinstance(document, dict) and "slots" not in document:
        if "shapes" in document:
            return convert_labelme(document)
        if "annotations" in document:
            return convert_coco(document)
    return document


def _fit_quad(slot: _SlotEntry) -> Floats:
    """Return the slot's four corners (4, 2) in cyclic order, or else its minimum-area bounding rectangle."""
    points = np.array(list(dict.fromkeys(slot.pixels)), np.float32)
    hull = cv2.convexHull(points)[:, 0]
    area_px2 = cv2.contourArea(hull)
    if area_px2 < MIN_SLOT_AREA_PX2:
        raise InputError(
            f"slot {slot.id!r} covers {area_px2:.2g} pixels, below the minimum of {MIN_SLOT_AREA_PX2}; "
            "are its corners in pixels?"
        )
    if len(points) == 4 and cv2.isContourConvex(points):
        return points.astype(float)
    return np.asarray(hull if len(hull) == 4 else cv2.boxPoints(cv2.minAreaRect(hull)), float)
