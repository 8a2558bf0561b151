"""The behaviour that all nodes share: hidden URLs, guarded timers, and a quiet shutdown."""

import signal
import subprocess
import sys

import pytest

from support.live import TIMEOUT_S, collect_messages, has_diagnostic_message, run_in_background, wait_until

# isort: split
from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.msg import ParameterEvent
from rcl_interfaces.srv import GetParameters
from std_msgs.msg import Empty

from park_ros.nodes.clients.client import open_client_node

pytestmark = pytest.mark.live

VIDEO_PARAMETER = "lot_cameras.roof.video"
URL = "rtsp://admin:secret@127.0.0.1/roof"  # never opened
BUSY_NODE_SCRIPT = f"""
import time
from park_ros.nodes.common.base import SuiteNode, run_node

class BusyNode(SuiteNode):
    def __init__(self):
        super().__init__("busy")
        assert self.settings.lot_cameras["roof"].video == {URL!r}
        self.create_steady_timer(0.1, lambda: 1 / 0)
        self.create_steady_timer(0.05, self.publish_slowly)

    def publish_slowly(self):
        time.sleep(0.045)
        self._publish_diagnostics()

run_node(BusyNode)
"""


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGINT])
def test_a_busy_node_hides_its_url_survives_a_failing_timer_and_stops_quietly(signal_number):
    command = [sys.executable, "-c", BUSY_NODE_SCRIPT, "--ros-args", "-p", f"{VIDEO_PARAMETER}:={URL}"]
    with open_client_node("observer") as node:
        events = collect_messages(node, ParameterEvent, "/parameter_events")
        diagnostics = collect_messages(node, DiagnosticArray, "/diagnostics")
        client = node.create_client(GetParameters, "busy/get_parameters")
        with run_in_background(*command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
            wait_until(node, lambda: client.service_is_ready() and has_diagnostic_message(diagnostics, "ZeroDivision"))
            future = client.call_async(GetParameters.Request(names=[VIDEO_PARAMETER]))
            wait_until(node, future.done)
            process.send_signal(signal_number)
            output, _ = process.communicate(timeout=TIMEOUT_S)
    assert future.result().values[0].string_value.startswith("rtsp://")
    assert "secret" not in f"{future.result()} {events} {diagnostics} {output}"
    assert process.returncode == 0
    assert "FATAL" not in output
    assert "Traceback" not in output


OVERLOADED_NODE_SCRIPT = """
import time
from std_msgs.msg import Empty
from park_ros.nodes.common import qos
from park_ros.nodes.common.base import SuiteNode, WorkQueue, run_node

class OverloadedNode(SuiteNode):
    def __init__(self):
        super().__init__("overloaded")
        queue = WorkQueue(self, "work", self.process_slowly, depth=2)
        self.create_guarded_subscription(Empty, "work", queue.add_item, qos.SENSOR)

    def process_slowly(self, message):
        time.sleep(0.5)
        raise ValueError("processed")

run_node(OverloadedNode)
"""


def test_overloaded_node_still_publishes_its_diagnostics():
    with open_client_node("observer") as node, run_in_background(sys.executable, "-c", OVERLOADED_NODE_SCRIPT):
        diagnostics = collect_messages(node, DiagnosticArray, "/diagnostics")
        publisher = node.create_publisher(Empty, "work", 10)
        node.create_timer(0.005, lambda: publisher.publish(Empty()))
        wait_until(node, lambda: has_diagnostic_message(diagnostics, "processed"))
        diagnostics.clear()
        wait_until(node, lambda: len(diagnostics) >= 2)
