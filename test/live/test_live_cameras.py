"""Raw, best-effort cameras against the live nodes. The played bags of other tests are reliable."""

import subprocess
import sys
from importlib.util import find_spec

import pytest

from support.bags import assert_true_map
from support.builders import PARK
from support.live import collect_messages, create_hosts, has_diagnostic_message, run_in_background, wait_until

# isort: split
from diagnostic_msgs.msg import DiagnosticArray

from park_core.settings import Settings
from park_ros.nodes.clients.client import open_client_node
from park_tools.benchmark.clip import Clip
from park_tools.benchmark.live import RawCameras, measure_memory_mb
from park_tools.runners.live_replay import run_on_bag
from park_tools.runners.processes import start_suite

pytestmark = pytest.mark.live
HAS_FILTERS = pytest.mark.skipif(not find_spec("message_filters"), reason="needs message_filters")


@pytest.fixture(scope="module")
def clip():
    return Clip()


def get_diagnostic_values(diagnostics, part):
    status = [status for message in diagnostics for status in message.status if status.name.endswith(part)][-1]
    return {value.key: float(value.value) for value in status.values}


def test_excess_images_are_dropped_without_a_backlog_and_faults_are_diagnosed(clip):
    with start_suite(Settings()) as suite, open_client_node("vehicle") as node:
        cameras, diagnostics = RawCameras(node, clip), collect_messages(node, DiagnosticArray, "/diagnostics")
        cameras.warm_up()
        cameras.run(5, 3)
        assert get_diagnostic_values(diagnostics, "/left/image")["rate_hz"] == pytest.approx(5, abs=0.1)
        before = measure_memory_mb(suite)
        overload = cameras.run(400, 4)
        assert 0.3 < overload.dropped_share < 1
        node.spin_for_duration(1.5)
        view_count = get_diagnostic_values(diagnostics, "slot_detector")["views"]
        wait_until(node, lambda: has_diagnostic_message(diagnostics, "/left/image: no image for"))
        assert get_diagnostic_values(diagnostics, "slot_detector")["views"] == view_count, "no image was still queued"
        assert get_diagnostic_values(diagnostics, "/left/image")["dropped"] > 0
        assert all(own < before[name][0] + 80 for name, (own, _) in measure_memory_mb(suite).items())
        for frame in clip.images:
            frame["left"], frame["rear"] = clip.images[0]["left"], frame["rear"] * 0
        RawCameras(node, clip).run(5, 4)
        wait_until(
            node,
            lambda: (
                has_diagnostic_message(diagnostics, "/left/image: it is frozen")
                and has_diagnostic_message(diagnostics, "/rear/image: it is black")
            ),
        )


@pytest.mark.full_ros
@HAS_FILTERS
def test_strict_sync_runs_on_message_filters(drive):
    assert_true_map(drive, run_on_bag(drive.bag, Settings().updated({"cameras.strict_sync": True})).slots)


LISTENER = """
from valet_parking.msg import SlotArray
from park_ros.nodes.clients.client import open_client_node
from park_ros.nodes.common import qos
with open_client_node("listener") as node:
    layers = []
    node.create_subscription(SlotArray, "slots", layers.append, qos.LATCHED)
    assert node.spin_until(lambda: layers and len(layers[-1].slots) > 8, 30)
"""


def test_dds_settings_work_between_machines(drive):
    with (
        create_hosts(["vehicle", "laptop"]) as network,
        run_in_background(*network.get_command_prefix("vehicle"), *PARK, "run", "--use-sim-time"),
    ):
        laptop = network.get_command_prefix("laptop")
        subprocess.run([*laptop, *PARK, "play", drive.bag, "--wait-s", "60", "--rate", "2"], check=True)
        assert subprocess.run([*laptop, sys.executable, "-c", LISTENER], check=False).returncode == 0
