"""The conditions for WARN and ERROR, and the configurations of the diagnostic aggregator."""

import re

import pytest
import yaml

from park_pipeline.diagnostics import CameraHealth, Diagnostic, FaultTimer, MappingHealth, summarise_parts
from park_ros.environment import NODE_NAMES

from support.builders import ROOT


def get_level(diagnostic):
    if diagnostic.errors:
        return "ERROR"
    return "WARN" if diagnostic.problems else "OK"


def test_fault_becomes_an_error_only_if_it_lasts():
    timer = FaultTimer()
    faults = ["full", "full", "", "full", "full", "full", "full", ""]
    levels = [get_level(timer.report_fault(fault, time_s)) for time_s, fault in enumerate(faults)]
    assert levels == ["WARN", "WARN", "OK", "WARN", "WARN", "WARN", "ERROR", "OK"]


def test_node_has_an_error_only_if_every_camera_has_one():
    failed, working = Diagnostic(part="rear", errors=["it is black"]), Diagnostic(part="front")
    assert summarise_parts([failed, working]) == Diagnostic(["rear: it is black"])
    assert summarise_parts([failed]) == Diagnostic(errors=["rear: it is black"])
    assert get_level(summarise_parts([])) == "OK"


def test_dropped_images_are_never_an_error():
    health = CameraHealth(0.0)
    for time_s in range(1, 10):
        health.last_message_s = time_s
        assert get_level(health.build_diagnostic("/front", 10**8, 5 * time_s, "", time_s)) == "WARN"


@pytest.mark.parametrize(("has_detector", "expected"), [(True, "WARN"), (False, "ERROR")])
def test_mapper_tells_a_paused_detector_from_a_missing_one(has_detector, expected):
    health = MappingHealth(0.0)
    levels = [get_level(health.build_diagnostic(has_detector, time_s)) for time_s in range(10)]
    assert levels[-1] == expected


@pytest.mark.parametrize(("name", "node_names"), [("vehicle", NODE_NAMES[:3]), ("hub", NODE_NAMES[1:])])
def test_aggregator_has_one_analyzer_for_each_node(name, node_names):
    document = yaml.safe_load((ROOT / "config" / "diagnostics" / f"{name}.yaml").read_text())
    analyzers = [value for value in document["analyzers"]["ros__parameters"].values() if isinstance(value, dict)]
    for node_name, analyzer in zip(node_names, analyzers, strict=True):
        assert re.fullmatch(analyzer["regex"][0], f"/car_7/{node_name}")
