import pytest
from hypothesis import given
from hypothesis import strategies as st

from park_core.errors import InputError
from park_core.settings import Settings
from park_io.config import apply_shared_parameters, load_settings, write_parameters

from support.builders import ROOT

HEADER = "/**:\n  ros__parameters:\n"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("config") / "parking.yaml"


def test_the_example_equals_the_defaults():
    assert load_settings(ROOT / "config" / "vehicle.yaml") == Settings()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        HEADER + "    vehicle:\n      width_m: 2\n    cameras:\n    # topics: [/a]\n",
        HEADER.replace("\n", "\r\n") + "    vehicle.width_m: 2e0  # größer\r\n",
        "parking:\n  slot_mapper:\n    ros__parameters: {vehicle: {width_m: '2.0'}}\n",
    ],
)
def test_a_file_is_read_however_it_is_typed_and_saved(path, text, encoding):
    path.write_bytes(text.encode(encoding))
    assert load_settings(path) == Settings().updated({"vehicle.width_m": 2.0})


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (HEADER + "    vehicle: {widht_m: 2}", "unknown parameter 'vehicle.widht_m'; did you mean 'vehicle.width_m'"),
        (HEADER + "    vehicle:\n      width_m: 1,9", "vehicle.width_m: Input should be a valid number"),
        (HEADER + "    vehicle: {width_m: .nan}", "vehicle.width_m"),
        (HEADER + "    vehicle: {width_m: 2}\n    vehicle: {length_m: 5}", "line 4: 'vehicle' is given twice"),
        (HEADER + "    frames.map: a\nslot_mapper:\n  ros__parameters: {frames.map: b}", "two values"),
        (HEADER + "    a: &x [1]\n    b: *x", "aliases"),
        ("vehicle: {width_m: 2}", "must be under"),
        ("[" * 5000, "not valid YAML"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_file_gets_one_line_with_the_cause(path, text, expected_message):
    path.write_text(text)
    with pytest.raises(InputError, match=expected_message) as caught:
        load_settings(path)
    assert "\n" not in str(caught.value)


def test_a_model_path_is_relative_to_the_file(path):
    path.write_text(HEADER + "    detector.model: mine.onnx")
    assert load_settings(path).detector.model == str(path.parent / "mine.onnx")


def test_shared_file_sets_only_the_parameters_of_these_nodes(path):
    path.write_text(
        "parking:\n  slot_mapper:\n    ros__parameters: {vehicle.width_m: 2.2, detector.model: mine.onnx}\n"
        "planner:\n  ros__parameters: {vehicle.length_m: 9.0}\n"
        f"{HEADER}    {{vehicle.width_m: 2.1, robot_radius: 0.3, qos_overrides./slots.publisher.depth: 5}}"
    )
    settings = apply_shared_parameters(Settings(use_sim_time=True), path, ["slot_mapper"])
    expected = {"use_sim_time": True, "vehicle.width_m": 2.2, "detector.model": str(path.parent / "mine.onnx")}
    assert settings.to_parameters(only_given=True) == expected | {"qos_overrides./slots.publisher.depth": 5}


def test_shared_file_with_a_misspelled_parameter_is_rejected(path):
    path.write_text(HEADER + "    vehicle: {widht_m: 2}")
    with pytest.raises(InputError, match=r"parking\.yaml: unknown parameter"):
        apply_shared_parameters(Settings(), path, ["slot_mapper"])


@given(frame=st.text(min_size=1), width=st.floats(0.1, 5), topics=st.lists(st.text(), max_size=8))
def test_settings_round_trip_through_a_parameters_file(path, frame, width, topics):
    path.unlink(missing_ok=True)
    settings = Settings().updated({"frames.map": frame, "vehicle.width_m": width, "cameras.topics": topics})
    write_parameters(path, settings.to_parameters())
    assert load_settings(path) == settings
