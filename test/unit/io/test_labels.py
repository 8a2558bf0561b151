"""Label files, surface images and ps2.0 directories."""

import json

import numpy as np
import pytest

from park_core.errors import InputError
from park_io.images import write_image
from park_io.labels import Dataset, FrameLabel, SlotLabel, write_labels

FRAME = FrameLabel(image="a.png", metres_per_pixel=0.04, size=(9, 6), origin=(0, 0), marks=[], surface="s.png")


def test_invalid_mark_index_is_reported_with_its_line(tmp_path):
    (tmp_path / "labels.jsonl").write_text("\n" + json.dumps(FRAME.model_dump() | {"unsure": [[0, 1]]}))
    with pytest.raises(InputError, match="line 2: there is no mark 0"):
        Dataset(tmp_path / "labels.jsonl")


def test_write_labels_does_not_replace_a_users_file(tmp_path):
    (tmp_path / "labels.jsonl").write_text("the user's labels")
    with pytest.raises(InputError, match="not an unmodified output"):
        write_labels(tmp_path / "labels.jsonl", [FRAME])


@pytest.mark.parametrize(
    ("shape", "value", "message"), [((6, 9), 4, "has the value 4; expected 0 to 3"), ((9, 6), 1, r"size is \(9, 6\)")]
)
def test_invalid_surface_image_is_rejected(tmp_path, shape, value, message):
    write_labels(tmp_path / "labels.jsonl", [FRAME])
    write_image(tmp_path / "s.png", np.full(shape, value, np.uint8))
    with pytest.raises(InputError, match=message):
        Dataset(tmp_path / "labels.jsonl").load_surface(FRAME)


def test_ps2_labels_are_one_based_and_give_the_inward_direction(tmp_path):
    write_image(tmp_path / "images" / "a.jpg", np.zeros((600, 600, 3), np.uint8))
    marks = [[451, 101, 501, 101, 0], [451, 251, 451, 201, 1]]  # the second is an L, pointing along the entrance
    (tmp_path / "a.json").write_text(json.dumps({"marks": marks, "slots": [1, 2, 1, 90]}))
    (label,) = Dataset(tmp_path).labels
    assert (label.image, label.marks) == ("images/a.jpg", [(450, 100), (450, 250)])
    assert label.slots == [SlotLabel(entrance=(0, 1), inward=(1, 0), state=None)]
    (tmp_path / "a.json").write_text('{"marks": [5, 5, 9, 9, 0], "slots": [1, 2, 1, 90]}')
    with pytest.raises(InputError, match="names a mark that is not there"):
        Dataset(tmp_path)
