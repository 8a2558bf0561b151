"""Node parameters, restart rules and DDS settings, without ROS."""

import json
from collections import deque

import pytest
from hypothesis import given
from hypothesis import strategies as st

from park_core.errors import InputError
from park_core.settings import Settings, Site
from park_ros.environment import (
    NODE_NAMES,
    START_FAILURE_STATUS,
    RestartPolicy,
    build_node_environment,
    build_node_parameters,
    check_network_access,
    create_isolated_domain,
    is_loopback_only,
    read_command_line_parameters,
    read_private_parameters,
)
from park_ros.environment.dds import (
    BYTES_PER_MB,
    NODE_SEGMENT_BYTES,
    compute_segment_bytes,
)


@pytest.mark.parametrize(
    "url", ["rtsp://admin:hunter2@127.0.0.1/1", "rtsp://admin:a/b@hunter2@127.0.0.1", "http://127.0.0.1/?pwd=hunter2"]
)
def test_camera_url_reaches_only_the_lot_camera_environment(url, monkeypatch):
    settings = Settings().updated({"site.hub": True, "lot_cameras.roof.video": url})
    for name in NODE_NAMES:
        assert "hunter2" not in json.dumps(build_node_parameters(settings, name))
        assert ("hunter2" in json.dumps(build_node_environment(settings, name))) == (name == "lot_camera")
    for name, value in build_node_environment(settings, "lot_camera").items():
        monkeypatch.setenv(name, value)
    assert Settings().updated(build_node_parameters(settings, "lot_camera") | read_private_parameters()) == settings


def test_default_values_are_not_passed_to_nodes():
    assert build_node_parameters(Settings().updated({"vehicle.width_m": 2.0}), "slot_mapper") == {"vehicle.width_m": 2}


def test_command_line_parameters_are_read_in_order(tmp_path):
    path = tmp_path / "site.yaml"
    path.write_text("site:\n  slot_mapper:\n    ros__parameters:\n      site: {hub: true, trusted_network: true}\n")
    arguments = ["--ros-args", "--params-file", str(path), "-p", "slot_mapper:site.trusted_network:=false"]
    assert read_command_line_parameters(arguments) == {"site.hub": True, "site.trusted_network": False}


def test_parameter_file_written_by_launch_ros_is_read(tmp_path):
    path = tmp_path / "launch_params"
    path.write_text(
        "/**:\n  ros__parameters:\n    predictor.horizons_s: !!python/tuple\n    - 5.0\n    site.hub: true\n"
    )
    assert read_command_line_parameters(["--params-file", str(path)])["site.hub"] is True


@pytest.mark.parametrize(
    ("parameters", "security_strategy", "expected"),
    [
        ({}, None, False),
        ({"site.hub": True}, None, True),
        ({"site.hub": True}, "Permissive", True),
        ({"site.hub": True}, "Enforce", False),
        ({"site.hub": True, "site.trusted_network": True}, None, False),
    ],
)
def test_hub_is_loopback_only_unless_opened(parameters, security_strategy, expected, monkeypatch):
    monkeypatch.setenv("ROS_SECURITY_ENABLE", "true" if security_strategy else "false")
    monkeypatch.setenv("ROS_SECURITY_STRATEGY", security_strategy or "Enforce")
    assert is_loopback_only(parameters) == expected


def test_hub_that_cannot_be_restricted_is_refused():
    check_network_access(Site(hub=True), True, "rmw_fastrtps_cpp")
    check_network_access(Site(hub=True, trusted_network=True), False, "rmw_cyclonedds_cpp")
    with pytest.raises(InputError, match="rmw_cyclonedds_cpp"):
        check_network_access(Site(hub=True), True, "rmw_cyclonedds_cpp")
    with pytest.raises(InputError, match="same for all nodes"):
        check_network_access(Site(hub=True), False, "rmw_fastrtps_cpp")


@given(st.integers(16 * BYTES_PER_MB, 4096 * BYTES_PER_MB))
def test_segments_of_simultaneously_started_processes_fit_in_shared_memory(free_bytes):
    node_bytes = compute_segment_bytes(NODE_SEGMENT_BYTES, free_bytes, sends_images=False)
    player_bytes = compute_segment_bytes(128 * BYTES_PER_MB, free_bytes, sends_images=True)
    assert len(NODE_NAMES) * node_bytes + player_bytes < free_bytes
    if free_bytes >= 256 * BYTES_PER_MB:
        assert (node_bytes, player_bytes) == (NODE_SEGMENT_BYTES, 128 * BYTES_PER_MB)


def test_node_that_cannot_start_is_not_restarted():
    assert "could not start" in RestartPolicy("slot_mapper").record_exit(START_FAILURE_STATUS, 100.0)


def test_only_consecutive_short_runs_stop_restarts():
    policy = RestartPolicy("slot_mapper")
    assert not any(policy.record_exit(-9, uptime_s) for uptime_s in [1, 1, 1, 1, 100] * 3 + [1, 1, 1, 1])
    assert "5 times in a row" in policy.record_exit(1, 1)


def test_isolated_domains_are_distinct_while_claimed_and_never_run_out(monkeypatch):
    monkeypatch.setattr("park_ros.environment.dds._domain_claims", claims := deque())
    monkeypatch.setattr("park_ros.environment.dds.MAX_DOMAIN_CLAIMS", 4)
    domain_ids = [create_isolated_domain()["ROS_DOMAIN_ID"] for _ in range(200)]
    for claim in claims:
        claim.close()
    assert all(len(set(domain_ids[start : start + 4])) == 4 for start in range(197))
