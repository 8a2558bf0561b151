"""Layout files, in this package's format and in those of annotation tools."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from park_core.enums import SlotState
from park_core.errors import InputError
from park_io.lot_layout import read_lot_layout
from park_perception.occupancy import Cropper

POLYGON = [[10, 10], [40, 12], [38, 70], [8, 66]]
BOX = [[50, 10], [90, 10], [90, 70], [50, 70]]
ROTATED_BOX = [[100, 20], [100, 60], [40, 60], [40, 20]]  # BOX, by 90 degrees
CVAT_POLYGON = 'points="10,10;40,12;38,70;8,66"'
CVAT_BOX = 'xtl="50" ytl="10" xbr="90" ybr="70"'


def read_text_as_layout(directory, text, encoding="utf-8"):
    (directory / "layout").write_text(text, encoding)
    return read_lot_layout(directory / "layout")


def format_labelme(*shapes):
    records = [{"label": label, "shape_type": kind, "points": points} for label, kind, points in shapes]
    return json.dumps({"shapes": records, "imageWidth": 320, "imageHeight": 240})


def format_coco(*annotations):
    return json.dumps(
        {
            "images": [{"id": image_id, "width": 320, "height": 240} for image_id in (0, 1, 2)],
            "categories": [{"id": 1, "name": "parking-spaces"}, {"id": 2, "name": "car"}],
            "annotations": [{"image_id": 1, "category_id": 1, **annotation} for annotation in annotations],
        }
    )


FILES = {
    "labelme": (
        format_labelme(("A1", "polygon", POLYGON), ("A2", "rectangle", [BOX[2], BOX[0]]), ("kerb", "line", BOX[:2])),
        ["A1", "A2"],
        BOX,
    ),
    "labelme classes": (
        format_labelme(("slot", None, POLYGON), ("tree", "circle", BOX[:2]), ("slot", "polygon", BOX)),
        [1, 2],
        BOX,
    ),
    "cvat images": (
        f'<annotations><image width="320" height="240"><polygon label="bay" {CVAT_POLYGON}>'
        f'<attribute name="id">B7</attribute></polygon><box label="bay" {CVAT_BOX} rotation="90.00">'
        '<attribute name="id">B8</attribute></box></image><image width="9" height="9"/></annotations>',
        ["B7", "B8"],
        ROTATED_BOX,
    ),
    "cvat video": (
        "<annotations><meta><task><original_size><width>320</width><height>240</height></original_size></task></meta>"
        f'<track label="bay"><polygon outside="0" {CVAT_POLYGON}/><polygon outside="0" {CVAT_POLYGON}/></track>'
        f'<track label="bay"><box outside="1" xtl="0" ytl="0" xbr="9" ybr="9"/><box outside="0" {CVAT_BOX}/></track>'
        "</annotations>",
        [1, 2],
        BOX,
    ),
    "coco": (
        format_coco(
            {"segmentation": [np.ravel(POLYGON).tolist()], "bbox": [8, 10, 32, 60]},
            {"category_id": 2, "bbox": [0, 0, 9, 9]},
            {"iscrowd": 1, "segmentation": {"counts": [5, 5], "size": [240, 320]}},
            {"segmentation": [], "bbox": [50, 10, 40, 60], "attributes": {"rotation": 90.0}},
        ),
        [1, 2],
        ROTATED_BOX,
    ),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", FILES)
def test_annotation_tool_file_gives_ids_corners_and_size(tmp_path, name, encoding):
    text, expected_ids, expected_box = FILES[name]
    layout = read_text_as_layout(tmp_path, text, encoding)
    assert (layout.ids, layout.size) == (expected_ids, (320, 240))
    assert (layout.quads[0] + 0.5).tolist() == POLYGON
    assert sorted((layout.quads[1] + 0.5).round().tolist()) == sorted(expected_box)


def test_labels_that_name_states_are_the_ground_truth(tmp_path):
    text = format_labelme(("empty", "polygon", POLYGON), ("Occupied", "polygon", BOX))
    layout = read_text_as_layout(tmp_path, text)
    assert (layout.ids, layout.states) == ([1, 2], [SlotState.VACANT, SlotState.OCCUPIED])


@given(st.permutations(range(4)))
def test_corner_order_does_not_change_the_crop(tmp_path_factory, order):
    image = np.indices((100, 100, 3)).sum(axis=0).astype(np.uint8)
    text = json.dumps({"slots": [{"id": 1, "pixels": [POLYGON[index] for index in order]}]})
    quads = read_text_as_layout(tmp_path_factory.getbasetemp(), text).quads
    assert np.median(np.abs(Cropper(quads)(image).astype(int) - Cropper(np.array([POLYGON], float))(image))) == 0


BAD_FILES = {
    "are its corners in pixels": '{"slots": [{"id": 1, "pixels": [[0, 0], [1, 0], [1, 1], [0, 1]]}]}',
    "2 slots have the id '7'": json.dumps({"slots": [{"id": "7", "pixels": POLYGON}] * 2}),
    "2 slots have the id 'A2'": format_labelme(*[(label, "polygon", BOX) for label in ("A1", "A2", "A2")]),
    "line 1": '{"slots": [',
    "slots.0.pixels": "<parking><space id='1'/></parking>",
    "shapes.0.points": '{"shapes": [{"label": "A1"}]}',
    "no polygon or rectangle": "<annotations><image width='9' height='9'/></annotations>",
    "different shapes for 2 images": format_coco({"bbox": [0, 0, 9, 9]}, {"image_id": 2, "bbox": [5, 0, 9, 9]}),
    "is a mask": format_coco({"segmentation": {"counts": "a"}, "bbox": [0, 0, 9, 9]}),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_bad_layout_is_refused_with_its_cause(tmp_path, cause):
    with pytest.raises(InputError, match=cause):
        read_text_as_layout(tmp_path, BAD_FILES[cause])
