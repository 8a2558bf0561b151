"""Who can write to a hub, and what a hub reveals."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from support.builders import PARK, make_observation, make_sighting, to_ns
from support.live import TIMEOUT_S, collect_messages, create_hosts, run_in_background, wait_until
from support.lots import Lot

# isort: split
from rcl_interfaces.msg import ParameterEvent
from rcl_interfaces.srv import GetParameters
from std_msgs.msg import Header
from valet_parking.msg import SightingArray, SlotArray

from park_core.settings import Settings
from park_io.config import write_parameters
from park_ros.bag_writer import write_bag
from park_ros.conversions import Messages, get_bag_message_class
from park_ros.nodes.clients.client import open_client_node
from park_ros.nodes.common import qos
from park_tools.runners.processes import start_suite

pytestmark = pytest.mark.live
LOOPBACK_HEX = "0100007F"
RECEIVE_LAYER = f"""
from valet_parking.msg import SlotArray
from park_ros.nodes.clients.client import open_client_node
from park_ros.nodes.common import qos
with open_client_node("viewer") as node:
    layers = []
    node.create_subscription(SlotArray, "slots", layers.append, qos.LATCHED)
    assert node.spin_until(lambda: layers, {TIMEOUT_S})
"""


def read_bound_addresses(pid):
    """Return the local addresses of all sockets in the process's network namespace, as hexadecimal."""
    tables = [Path(f"/proc/{pid}/net/{name}") for name in ("udp", "udp6", "tcp", "tcp6")]
    rows = [row for table in tables if table.exists() for row in table.read_text().splitlines()[1:]]
    return {row.split()[1].partition(":")[0] for row in rows}


@pytest.mark.parametrize("discovery_range", ["SUBNET", "LOCALHOST"])
def test_directly_started_hub_binds_only_loopback_and_serves_its_own_machine(discovery_range):
    with create_hosts(["hub"]) as network:
        prefix = [
            *network.get_command_prefix("hub"),
            f"ROS_AUTOMATIC_DISCOVERY_RANGE={discovery_range}",
            sys.executable,
        ]
        with run_in_background(
            *prefix, "-m", "park_ros.nodes.slot_mapper", "--ros-args", "-p", "site.hub:=true"
        ) as hub:
            subprocess.run([*prefix, "-c", RECEIVE_LAYER], check=True)
            assert read_bound_addresses(hub.pid) == {LOOPBACK_HEX}


@pytest.mark.parametrize("hub_uses_sim_time", [False, True])
def test_sources_on_simulated_time_reach_only_a_hub_on_simulated_time(tmp_path, hub_uses_sim_time):
    with write_bag(tmp_path / "bag") as bag:
        messages = Messages(get_bag_message_class)
        for step in range(30):
            observation = make_observation(1000 + step / 10, make_sighting(0), x=0.3 * (step % 2))
            observation = replace(observation, footprint=observation.footprint / 99)
            bag.write_message(
                "/site/source_clocks", observation.stamp_ns, messages.build_header("test", observation.stamp_ns)
            )
            bag.write_message(
                "/site/source_sightings",
                observation.stamp_ns + to_ns(0.06),
                messages.build_observation(observation),
                latched=True,
            )
    hub_settings = Settings().updated({"site.hub": True, "use_sim_time": hub_uses_sim_time})
    vehicle_settings = Settings().updated({"site.namespace": "site", "use_sim_time": True})
    with (
        start_suite(hub_settings, "site", "error", ["slot_mapper"]),
        start_suite(vehicle_settings, "car", "error", ["slot_mapper", "availability_predictor"]),
        open_client_node("viewer", "site") as node,
    ):
        layers = collect_messages(node, SlotArray, "slots", qos.LATCHED)
        collect_messages(node, SightingArray, "sim_time/source_sightings")
        clocks = collect_messages(node, Header, "sim_time/source_clocks", qos.CLOCKS)
        wait_until(node, lambda: layers and clocks and node.count_clients("/site/sim_time/choose_slot"))
        assert node.count_publishers("source_sightings") == node.count_clients("/site/choose_slot") == 0
        subprocess.run([*PARK, "play", tmp_path / "bag"], check=True)
        if hub_uses_sim_time:
            wait_until(node, lambda: layers[-1].slots)
        else:
            node.spin_for_duration(1)
            assert not layers[-1].slots


def test_camera_password_is_in_no_file_argument_or_parameter(tmp_path, monkeypatch):
    temporary_directory = tmp_path / "tmp"
    temporary_directory.mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary_directory))
    video = (tmp_path / "hunter2.mp4").as_uri()  # the whole of any URL is hidden, so a local file serves
    camera = {"lot_cameras.roof.video": video, "lot_cameras.roof.points": Lot().points.ravel().tolist()}
    write_parameters(tmp_path / "site.yaml", camera)
    with (
        open_client_node("viewer", "site") as node,
        run_in_background(*PARK, "run", "--hub", "--config", tmp_path / "site.yaml") as run,
    ):
        outputs = collect_messages(node, ParameterEvent, "/parameter_events", 1000)
        for name in ("slot_mapper", "availability_predictor", "lot_camera"):
            client = node.create_client(GetParameters, f"{name}/get_parameters")
            wait_until(node, client.service_is_ready)
            future = client.call_async(GetParameters.Request(names=["lot_cameras.roof.video"]))
            wait_until(node, future.done)
            outputs.append(future.result())
        assert future.result().values[0].string_value.startswith("file://")
        outputs += [path.read_text() for path in temporary_directory.rglob("*.yaml")]
        outputs += [child.cmdline() for child in psutil.Process(run.pid).children()]
        assert "hunter2" not in str(outputs)
        run.terminate()
        run.wait(TIMEOUT_S)
    assert not list(temporary_directory.rglob("*.yaml"))
