"""The crops that a lot camera's model gets, by the format in its metadata."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from park_core.errors import InputError
from park_core.settings import Settings
from park_perception.occupancy import (
    CROP_FORMAT,
    CROP_FORMAT_KEY,
    SHIPPED_MODEL,
    SQUARE,
    CropFormat,
    Cropper,
    OccupancyClassifier,
)


def load_with_metadata(directory, metadata):
    onnx = pytest.importorskip("onnx", reason="needs the `train` extra")
    model = onnx.load(SHIPPED_MODEL)
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, directory / "model.onnx")
    return OccupancyClassifier(Settings().updated({"occupancy.model": str(directory / "model.onnx")}))


def test_model_without_a_crop_format_gets_the_crops_of_earlier_releases(tmp_path):
    assert load_with_metadata(tmp_path, {}).crop_format == CropFormat(side_px=48, context=1 / 6, pyramid="gaussian")


def test_unknown_crop_format_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"unsupported crop format.*pyramid"):
        load_with_metadata(tmp_path, {CROP_FORMAT_KEY: '{"pyramid": "lanczos"}'})


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.sampled_from([CROP_FORMAT, CropFormat()]), st.integers(10, 140), st.integers(230, 255))
def test_crop_is_centred_on_its_slot_at_every_pyramid_level(crop_format, slot_px, image_px):
    rows, columns = np.indices((image_px, image_px), np.uint8)
    quad = (SQUARE - 0.5) * slot_px + (112, 116)
    (crop,) = Cropper(quad[None], crop_format)(np.dstack([columns, rows, rows]))
    assert crop.mean(axis=(0, 1)) == pytest.approx((112, 116, 116), abs=1.1)


def test_fine_tuning_starts_from_the_outputs_of_the_shipped_model():
    torch = pytest.importorskip("torch", reason="needs the `train` extra")
    from park_tools.training.occupancy.network import OccupancyNetwork

    network = OccupancyNetwork(dilation=2).eval()
    network.load_weights(SHIPPED_MODEL)
    crops = np.random.default_rng(0).integers(90, 140, (4, CROP_FORMAT.side_px, CROP_FORMAT.side_px, 3), np.uint8)
    expected = OccupancyClassifier(Settings().updated({"occupancy.model": str(SHIPPED_MODEL)})).predict_occupancy(crops)
    assert network(torch.from_numpy(crops)).sigmoid().tolist() == pytest.approx(expected, abs=1e-4)
    with pytest.raises(InputError, match="--from needs a lot camera model"):
        network.load_weights(SHIPPED_MODEL.with_name("slots.onnx"))
