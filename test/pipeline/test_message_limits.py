"""No number in one of this package's messages can harm the layer, the site file or the choice."""

import math
from contextlib import closing, suppress
from copy import deepcopy
from dataclasses import fields, is_dataclass
from types import SimpleNamespace

import numpy as np
import pytest

from park_core.errors import InputError
from park_core.pose import Pose
from park_core.settings import Settings, Vehicle
from park_core.transform_buffer import TransformBuffer
from park_io.site_map import SiteMap
from park_pipeline import hub
from park_predict.choice import Choice, ChoiceError, NoChoice, Request
from park_ros.conversions import convert_choice, convert_observation, convert_request, load_typestore

from support.bags import messages
from support.builders import make_observation, make_sighting, to_ns

EXTREME_VALUES = [math.nan, -math.inf, 1.7e308, 3.4e38, 1e8, 5e-324, 0.0, -1.0]
NOW_S = 1000


def list_float_fields(message):
    names = [field.name for field in fields(message)] if is_dataclass(message) else vars(message)
    for name in names:
        value = getattr(message, name)
        if isinstance(value, float):
            yield message, name
        for child in value if isinstance(value, list) else [value]:
            if is_dataclass(child):
                yield from list_float_fields(child)


def generate_mutations(message):
    """Yield `message` with each of its floats set to each extreme value in turn."""
    for owner, name in list(list_float_fields(message)):
        original = getattr(owner, name)
        for value in EXTREME_VALUES:
            setattr(owner, name, value)
            yield message
        setattr(owner, name, original)


def make_request(**values):
    header = messages.build_header("map", 0)
    point = messages.create_message("geometry_msgs/msg/Point", x=9.0)
    defaults = {name: [] for name in ("exclude", "types", "tags", "costed_slots", "costs_s")}
    defaults |= dict.fromkeys(("length_m", "width_m", "rear_overhang_m"), 0.0)
    defaults |= {"manoeuvre": 0, "only_tagged": False, "held_id": 0, "count": 0, "holder": ""}
    return SimpleNamespace(
        start=messages.build_stamped_pose(Pose.planar(), header),
        destination=messages.create_message("geometry_msgs/msg/PointStamped", header=header, point=point),
        committed_slot=messages.create_message("geometry_msgs/msg/PointStamped", header=messages.build_header("", 0)),
        **defaults | values,
    )


def run_hub(site, observations):
    settings = Settings()
    mapping, prediction = (
        hub.build_mapping_stage(settings, TransformBuffer(), site),
        hub.build_prediction_stage(settings, 0),
    )
    prediction.layer.take_whole(0, [])
    mapping.source.queues.add_clock_sample("test", to_ns(NOW_S), to_ns(NOW_S))
    for index, observation in enumerate(observations):
        mapping.source.queues.enqueue_observation(
            "test", to_ns(NOW_S - 2) + index, lambda o=observation: o, to_ns(NOW_S)
        )
    for update in mapping.fuse_observations(to_ns(NOW_S)):
        prediction.update_guidance(update, to_ns(NOW_S), NOW_S)
    prediction.update_guidance(mapping.advance_time(to_ns(NOW_S)), to_ns(NOW_S), NOW_S)
    return prediction


def make_pass():
    return [make_observation(0, make_sighting(0), make_sighting(20), x=0.4 * step) for step in range(4)]


def test_a_sighting_is_refused_or_leaves_the_stored_layer_usable(tmp_path):
    settings, accepted = Settings().updated({"site.file": str(tmp_path / "site.db")}), []
    message = deepcopy(messages.build_observation(make_observation(0, make_sighting(0))))
    for mutation in generate_mutations(message):
        with suppress(InputError):
            accepted.append(convert_observation(mutation))
    assert len(accepted) > 50
    with closing(SiteMap(settings, writable=True)) as site:
        run_hub(site, make_pass() + accepted)
    with closing(SiteMap(settings, writable=False)) as site:
        prediction = run_hub(site, [])
        assert not site.warnings
    assert np.isfinite(list(prediction.compute_forecast(to_ns(NOW_S)).probabilities.values())).all()
    assert np.isfinite([slot.outline.corners for slot in prediction.layer.slots.values()]).all()
    assert isinstance(prediction.policy.rank_slots(Request(Pose.planar()), "", to_ns(NOW_S), NOW_S)[0], Choice)


def test_a_request_is_refused_or_gets_a_finite_answer():
    prediction = run_hub(SiteMap(Settings(), writable=False), make_pass())
    cost_requests = (make_request(costed_slots=[1], costs_s=[value]) for value in [*EXTREME_VALUES, math.inf])
    answered_count = 0
    for mutations in (generate_mutations(make_request()), cost_requests):
        for message in mutations:
            try:
                request = convert_request(message, "map", Pose.planar(), Vehicle())
            except InputError:
                continue
            ranking = prediction.policy.rank_slots(request, "", to_ns(NOW_S), NOW_S)
            if not isinstance(ranking, NoChoice):
                answered_count += 1
                choice = convert_choice(messages.build_choice(ranking[0], messages.build_header("map", 0)))
                assert math.isfinite(choice.expected_s)
    assert answered_count > 20


def test_a_slot_at_an_absurd_height_is_refused_with_its_value_and_the_limit():
    message = messages.build_observation(make_observation(0, make_sighting(0, z=3.4e38)))
    with pytest.raises(InputError, match=r"3\.4e\+38.*\|z\| <= 20000 m"):
        convert_observation(message)


def test_each_omitted_dimension_of_a_request_is_the_configured_one():
    configured = Vehicle(length_m=5.1, rear_overhang_m=1.1)
    request = convert_request(make_request(width_m=2.6), "map", Pose.planar(), configured)
    assert request.vehicle == Vehicle(length_m=5.1, rear_overhang_m=1.1, width_m=2.6)


def test_error_codes_are_the_constants_of_the_message_and_survive_conversion():
    constants = {name: value for name, _, value in load_typestore().fielddefs["valet_parking/msg/SlotChoice"][0]}
    assert constants == {"NONE": 0} | {code.name: code.value for code in ChoiceError}
    for code in ChoiceError:
        assert convert_choice(messages.build_choice(NoChoice("", code), messages.build_header("", 0))).code is code
