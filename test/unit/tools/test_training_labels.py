"""Labels that training derives from neighbouring frames, slot states and a drive's reference."""

import json

import cv2
import numpy as np

from park_io.images import write_image
from park_io.labels import UNLABELLED_SURFACE, Dataset, FrameLabel, SlotLabel
from park_perception.detector import SurfaceClass
from park_tools.training.labelling.label_propagation import propagate_slots
from park_tools.training.labelling.reference_drive import write_drive_labels
from park_tools.training.labelling.slot_surface import infer_surface_labels

from support.builders import OCCUPIED, VACANT


def test_propagated_labels_do_not_shift_by_a_slot():
    floor = cv2.resize(np.random.default_rng(0).integers(0, 255, (50, 12, 3), np.uint8), (96, 400))
    marks = [(50, v) for v in (30, 90, 150, 210)]
    first = FrameLabel(image="a/0.jpg", metres_per_pixel=0.04, size=(96, 300), origin=(0, 0), marks=marks)
    second = first.model_copy(update={"marks": [(50, v) for v in (10, 70, 130, 190, 250)]})  # a shift of 40 or -20 px
    first.slots = [SlotLabel(entrance=(0, 1), state="occupied")]
    propagated = propagate_slots([first, second], [floor[40:340], floor[:300]])[1]
    assert [(slot.entrance, slot.state) for slot in propagated.slots] == [((1, 2), "occupied")]


def test_ground_that_a_neighbouring_car_may_hide_is_not_labelled_free():
    entrances = [np.array([(60.0, v), (60, v + 60)]) for v in (70, 130)]
    image = np.full((300, 120, 3), 100, np.uint8)
    labels = infer_surface_labels(image, (120, 205), entrances, [np.array([-1.0, 0])] * 2, [VACANT, OCCUPIED])
    assert labels[160, 10] == SurfaceClass.TALL_OBSTACLE
    assert labels[90, 50] == labels[160, 85] == SurfaceClass.FREE
    assert labels[120, 20] == UNLABELLED_SURFACE


def test_reference_is_projected_into_frames_outside_the_held_out_ranges(tmp_path):
    poses = [(stamp_s, 10.0, 20.0, np.pi / 2) for stamp_s in (1.0, 2.0, 3.0)]
    slots = [{"entrance": [[7, 20], [7, 22.4]], "inward": [-1, 0], "state": "vacant"}]
    reference = {"metres_per_pixel": 0.04, "origin": [200, 200], "slots": slots, "unsure": [], "poses": poses}
    (tmp_path / "drive.json").write_text(json.dumps(reference | {"no_training_frames": [[1, 2]]}))
    image = np.full((400, 400, 3), 120, np.uint8)
    image[165:175, 20:26] = 30  # a wheel stop 4.1 m into the slot, which the mask misses
    for stamp_s, *_ in poses:
        write_image(tmp_path / "drive" / f"{stamp_s:.6f}.jpg", image)
        write_image(tmp_path / "drive.masks" / f"{stamp_s:.6f}.png", np.full((400, 400), 255, np.uint8))
    dataset = Dataset(write_drive_labels(tmp_path / "drive.json", tmp_path / "labels"))
    (label,) = dataset.labels
    assert (label.image, label.marks, label.hidden) == ("1.000000.png", [(125, 200), (125, 140)], [])
    assert (label.slots[0].state, label.slots[0].inward) == ("vacant", (-1, 0))
    surface = dataset.load_surface(label)
    assert (surface[170, 23], surface[170, 80]) == (SurfaceClass.LOW_OBSTACLE, SurfaceClass.FREE)
