"""Converts the files of PKLot and of annotation tools to the structure of this package's JSON layout."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Annotated, Any
from xml.etree.ElementTree import Element

import cv2
from pydantic import BaseModel, Field

from park_core.enums import SlotState
from park_core.errors import InputError

PKLOT_STATES = {"0": SlotState.VACANT, "1": SlotState.OCCUPIED}
STATE_WORDS = {
    **dict.fromkeys(["vacant", "free", "empty", "available"], SlotState.VACANT),
    **dict.fromkeys(["occupied", "busy", "taken"], SlotState.OCCUPIED),
}
SLOT_WORDS = {"slot", "space", "spot", "bay", "stall", "parking", *STATE_WORDS}
ID_ATTRIBUTES = ("id", "slot_id", "name", "number")
PIXEL_CENTRE = 0.5  # annotation tools put the origin at the top-left pixel's corner, and layouts at its centre

type Point = tuple[float, float]
Coordinate = Annotated[float, Field(ge=-1e5, le=1e5)]


@dataclass(frozen=True)
class _Shape:
    label: str
    points: list[Point] | None  # None for a region that is neither a polygon nor a box
    explicit_id: str | int | None = None


class _LabelMeShape(BaseModel):
    label: str
    points: list[tuple[Coordinate, Coordinate]]
    shape_type: str | None = None
    group_id: int | None = None


class _LabelMeFile(BaseModel):
    shapes: list[_LabelMeShape]
    width: int | None = Field(default=None, alias="imageWidth")
    height: int | None = Field(default=None, alias="imageHeight")


class _CocoImage(BaseModel):
    id: int | str
    width: int
    height: int


class _CocoCategory(BaseModel):
    id: int | str
    name: str


class _CocoAnnotation(BaseModel):
    image_id: int | str
    category_id: int | str = ""
    segmentation: list[list[Coordinate]] | dict[str, Any] | None = None  # polygons, or a run-length encoded mask
    bbox: Annotated[list[Coordinate], Field(max_length=4)] = []
    iscrowd: bool = False
    attributes: dict[str, Any] = {}  # an extension of CVAT's


class _CocoFile(BaseModel):
    images: list[_CocoImage]
    annotations: list[_CocoAnnotation]
    categories: list[_CocoCategory] = []


def convert_pklot(root: Element) -> dict[str, Any]:
    """Convert PKLot's XML: a `space` has a `contour`, or else a `rotatedRect`."""
    slots = []
    for space in root.iterfind(".//{*}space"):
        pixels: Any = [(point.get("x"), point.get("y")) for point in space.iterfind("{*}contour/*")]
        box = {name: float(value) for part in space.iterfind("{*}rotatedRect/*") for name, value in part.items()}
        if not pixels and box.keys() >= set("xywhd"):
            pixels = cv2.boxPoints(((box["x"], box["y"]), (box["w"], box["h"]), box["d"])).tolist()
        slots.append({"id": space.get("id"), "pixels": pixels, "state": PKLOT_STATES.get(space.get("occupied", ""))})
    return {"slots": slots}


def convert_labelme(document: dict[str, Any]) -> dict[str, Any]:
    """Convert LabelMe's JSON. Lines and points are ignored."""
    file = _LabelMeFile.model_validate(document)
    shapes = []
    for shape in file.shapes:
        if shape.shape_type in ("circle", "mask"):
            shapes.append(_Shape(shape.label, None))
        elif shape.shape_type == "rectangle" and len(shape.points) == 2:
            shapes.append(_Shape(shape.label, _compute_box_corners(*shape.points[0], *shape.points[1]), shape.group_id))
        elif shape.shape_type not in ("line", "linestrip", "point", "points"):
            shapes.append(_Shape(shape.label, shape.points, shape.group_id))
    return _build_layout(shapes, (file.width, file.height) if file.width and file.height else None)


def convert_cvat(root: Element) -> dict[str, Any]:
    """Convert CVAT's XML 1.1, for images or for video. A track gives the first shape in which it is visible."""
    images = [([*_convert_cvat_shapes(image)], image.get("width"), image.get("height")) for image in root.iter("image")]
    track_shapes = [shape for track in root.iter("track") for shape in _convert_cvat_shapes(track)[:1]]
    images.append((track_shapes, root.findtext(".//original_size/width"), root.findtext(".//original_size/height")))
    return _select_image([(shapes, (width, height) if width else None) for shapes, width, height in images])


def convert_coco(document: dict[str, Any]) -> dict[str, Any]:
    """Convert COCO's JSON for object detection: an annotation's polygons, or else its box. Crowds are ignored."""
    file = _CocoFile.model_validate(document)
    category_names = {category.id: category.name for category in file.categories}
    shapes: dict[int | str, list[_Shape]] = defaultdict(list)
    for annotation in file.annotations:
        if annotation.iscrowd:
            continue
        points = None
        if isinstance(annotation.segmentation, list) and any(annotation.segmentation):
            points = [point for part in annotation.segmentation for point in zip(part[::2], part[1::2], strict=True)]
        elif not isinstance(annotation.segmentation, dict) and len(annotation.bbox) == 4:
            left, top, width, height = annotation.bbox
            rotation_deg = float(str(annotation.attributes.get("rotation", 0)))
            points = _compute_box_corners(left, top, left + width, top + height, rotation_deg)
        label = category_names.get(annotation.category_id, "")
        shapes[annotation.image_id].append(_Shape(label, points, _find_id(annotation.attributes)))
    return _select_image([(shapes[image.id], (image.width, image.height)) for image in file.images])


def _convert_cvat_shapes(parent: Element) -> list[_Shape]:
    shapes = []
    for element in parent:
        if element.get("outside") == "1" or element.tag not in ("polygon", "box", "ellipse", "mask"):
            continue
        points = None
        if element.tag == "polygon":
            pairs = (pair.partition(",") for pair in element.get("points", "").split(";"))
            points = [(float(x), float(y)) for x, _, y in pairs]
        elif element.tag == "box":
            left, top, right, bottom = (float(element.get(name, "")) for name in ("xtl", "ytl", "xbr", "ybr"))
            points = _compute_box_corners(left, top, right, bottom, float(element.get("rotation", 0)))
        attributes = {attribute.get("name", ""): attribute.text for attribute in element.iter("attribute")}
        shapes.append(_Shape(element.get("label") or parent.get("label", ""), points, _find_id(attributes)))
    return shapes


def _compute_box_corners(left: float, top: float, right: float, bottom: float, rotation_deg: float = 0) -> list[Point]:
    """Return the corners of a box that is rotated clockwise about its centre."""
    centre = (left + right) / 2, (top + bottom) / 2
    corners = cv2.boxPoints((centre, (abs(right - left), abs(bottom - top)), rotation_deg))
    return [(u, v) for u, v in corners.tolist()]


def _find_id(attributes: dict[str, Any]) -> str | None:
    values = (value for name, value in attributes.items() if name.lower() in ID_ATTRIBUTES)
    return next((str(value) for value in values if value not in (None, "")), None)


def _select_image(images: list[tuple[list[_Shape], Any]]) -> dict[str, Any]:
    """Return the layout of the annotated image among `images`, each of which is its shapes and its size."""
    annotated = [(shapes, size) for shapes, size in images if shapes] or [([], None)]
    if len({tuple(tuple(shape.points or ()) for shape in shapes) for shapes, _ in annotated}) > 1:
        raise InputError(f"it has different shapes for {len(annotated)} images; export only one camera's image")
    return _build_layout(*annotated[0])


def _build_layout(shapes: list[_Shape], size: Any) -> dict[str, Any]:
    """Select the slots among `shapes`, and assign their ids. Labels are either ids or the names of classes."""
    if not shapes:
        raise InputError("it has no polygon or rectangle")
    label_counts = Counter(shape.label for shape in shapes)
    slot_labels = {label for label in label_counts if _split_words(label) & SLOT_WORDS}
    are_classes = (
        len(label_counts) <= len(shapes) / 2
        or any(label_counts[label] > 1 for label in slot_labels)
        or all(label.lower() in STATE_WORDS for label in label_counts)
    )
    if are_classes and len(label_counts) > 1:
        if not slot_labels:
            raise InputError(f"none of its labels {sorted(label_counts)[:10]} names slots; expected one like 'slot'")
        shapes = [shape for shape in shapes if shape.label in slot_labels]
    explicit_ids = {shape.explicit_id for shape in shapes} - {None}
    slots = []
    for number, shape in enumerate(shapes, 1):
        if shape.points is None:
            raise InputError(f"a shape labelled {shape.label!r} is a mask or an ellipse; expected a polygon or a box")
        if not are_classes:
            slot_id: str | int | None = shape.label
        else:
            slot_id = shape.explicit_id if len(explicit_ids) == len(shapes) else number
        states = [STATE_WORDS[word] for word in _split_words(shape.label) & STATE_WORDS.keys()]
        is_negated = bool(_split_words(shape.label) & {"not", "non", "no"})
        state = states[0] if len(states) == 1 and not is_negated else None
        pixels = [(u - PIXEL_CENTRE, v - PIXEL_CENTRE) for u, v in shape.points]
        slots.append({"id": slot_id, "pixels": pixels, "state": state})
    return {"size": size, "slots": slots}


def _split_words(label: str) -> set[str]:
    return {word.lower().removesuffix("s") for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", label)}
