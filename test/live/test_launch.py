"""The launch files, under the real `ros2 launch`."""

import json
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from support.builders import PARK, ROOT, read_slots, run_reference_scorer
from support.live import TIMEOUT_S, collect_messages, run_in_background, wait_until
from support.lots import Lot

# isort: split
from rcl_interfaces.srv import GetParameters
from rclpy.parameter import parameter_value_to_python
from valet_parking.msg import SlotArray

from park_io.config import write_parameters
from park_io.images import write_image
from park_io.lot_layout import write_lot_layout
from park_io.site_map import write_layer
from park_ros.conversions import convert_slots
from park_ros.environment import RESTART_DELAY_S
from park_ros.nodes.clients.client import open_client_node
from park_ros.nodes.common import qos

pytestmark = [
    pytest.mark.live,
    pytest.mark.full_ros,
    pytest.mark.skipif(not shutil.which("ros2"), reason="needs `ros2 launch`"),
]
LAUNCH = ["ros2", "launch", "valet_parking"]


def read_until(process, text):
    line = next((line for line in process.stdout if text in line or "process has died" in line), "")
    assert text in line
    return line


def read_latched_layer(namespace="parking"):
    with open_client_node("viewer", namespace) as node:
        layers = collect_messages(node, SlotArray, "slots", qos.LATCHED)
        wait_until(node, lambda: layers)
        node.spin_for_duration(1)
    return convert_slots(layers[-1])


def start_launch(*arguments):
    return run_in_background(*LAUNCH, *arguments, "rviz:=false", stdout=subprocess.PIPE, text=True)


def run_launch(*arguments):
    return subprocess.run([*LAUNCH, *arguments], capture_output=True, text=True, timeout=TIMEOUT_S)


def read_parameters(node, node_name, *names):
    client = node.create_client(GetParameters, f"{node_name}/get_parameters")
    wait_until(node, client.service_is_ready)
    future = client.call_async(GetParameters.Request(names=names))
    wait_until(node, future.done)
    return [parameter_value_to_python(value) for value in future.result().values]


def test_replay_launch_maps_the_real_drive(data, tmp_path):
    truth = data / "drives" / "curve_right.json"
    view = json.loads(truth.read_text())
    parameters = {"view": {"metres_per_pixel": view["metres_per_pixel"], "origin_px": view["origin"]}}
    (tmp_path / "view.yaml").write_text(json.dumps({"/**": {"ros__parameters": parameters}}))
    with start_launch("replay.launch.py", f"bag:={truth.with_suffix('')}", f"config:={tmp_path}/view.yaml") as launch:
        read_until(launch, "Played")
        write_layer(tmp_path / "slots.json", "map", read_latched_layer())
    score = run_reference_scorer(data, "map", truth, tmp_path / "slots.json")
    print(score)
    assert min(score["slot_recall"], score["slot_precision"], score["state_accuracy"]) >= 0.9
    assert score["duplicates"] == 0


def test_vehicle_launch_finds_the_cameras_in_any_namespace(drive):
    with start_launch("vehicle.launch.py", "namespace:=car_7"):
        subprocess.run([*PARK, "play", drive.bag, "--wait-s", "60"], check=True)
        assert len(read_latched_layer("car_7")) == len(read_slots(drive.truth))


def test_demo_launch_needs_no_arguments(monkeypatch):
    with start_launch("demo.launch.py") as launch:
        monkeypatch.setenv("ROS_DOMAIN_ID", read_until(launch, "ROS_DOMAIN_ID=").split("=")[-1].strip())
        parked_id = int(read_until(launch, "Parked in slot").partition("Parked in slot ")[2].partition(":")[0])
        read_until(launch, "Played")
        states = {slot.id: slot.state.value for slot in read_latched_layer()}
        assert len(states) > 15
        assert states[parked_id] == "occupied"


@pytest.mark.parametrize(
    ("argument", "expected"),
    [("rviz:=false", "gone: no such bag"), ("namespace:=7-up", "'7-up'"), ("use_sim_time:=maybe", "'maybe'")],
)
def test_invalid_argument_is_reported_without_a_traceback(argument, expected):
    process = run_launch("replay.launch.py", "bag:=gone", argument)
    assert process.returncode == 1
    assert expected in process.stdout
    assert "Traceback" not in process.stdout + process.stderr


def test_site_launch_maps_a_lot_cameras_slots(tmp_path):
    lot = Lot()
    write_lot_layout(tmp_path / "layout.json", lot.layout)
    write_image(tmp_path / "now.png", lot.render_image())
    camera = {"video": "now.png", "layout": "layout.json", "points": lot.points.ravel().tolist()}
    write_parameters(tmp_path / "site.yaml", {f"lot_cameras.roof.{name}": value for name, value in camera.items()})
    with start_launch("site.launch.py", f"config:={tmp_path}/site.yaml"), open_client_node("viewer", "site") as node:
        layers = collect_messages(node, SlotArray, "slots", qos.LATCHED)
        wait_until(node, lambda: layers and layers[-1].slots)
    assert [slot.state for slot in convert_slots(layers[-1])] == [bay.state for bay in lot.bays]


SHARED_PARAMETERS = """
/**:
  ros__parameters: {robot_radius: 0.3, use_sim_time: false, vehicle: {width_m: 2.1}}
controller_server:
  ros__parameters: {vehicle: {length_m: 9.0}}
slot_mapper:
  ros__parameters: {site: {lease_s: 20.0}}
"""


def test_standard_arguments_apply_and_a_crashed_node_restarts(tmp_path):
    (tmp_path / "shared.yaml").write_text(SHARED_PARAMETERS)
    write_parameters(tmp_path / "config.yaml", {"vehicle.width_m": 1.7, "vehicle.length_m": 4.0})
    files = f"config:={tmp_path}/config.yaml", f"params_file:={tmp_path}/shared.yaml"
    with (
        start_launch("site.launch.py", *files, "use_sim_time:=True", "log_level:=error") as launch,
        open_client_node("viewer", "site") as node,
    ):
        mapper_pid = int(re.search(r"pid \[(\d+)", read_until(launch, "[slot_mapper-1]: process started"))[1])
        names = "use_sim_time", "vehicle.width_m", "vehicle.length_m", "site.lease_s"
        assert read_parameters(node, "slot_mapper", *names) == [True, 2.1, 4.0, 20.0]
        assert "--log-level error" in " ".join(psutil.Process(mapper_pid).cmdline())
        layers = collect_messages(node, SlotArray, "slots", qos.LATCHED)
        wait_until(node, lambda: layers)
        os.kill(mapper_pid, signal.SIGKILL)
        read_until(launch, "process has died")
        read_until(launch, "[slot_mapper-1]: process started")
        layers.clear()
        wait_until(node, lambda: layers)
    assert launch.returncode == 0


def test_node_that_cannot_start_ends_the_launch_with_an_error(tmp_path):
    write_parameters(tmp_path / "config.yaml", {"detector.model": "missing.onnx"})
    process = run_launch("vehicle.launch.py", f"config:={tmp_path}/config.yaml")
    assert process.returncode == 1
    assert "slot_detector could not start" in process.stdout
    assert process.stdout.count("process started") == 3


@pytest.mark.parametrize(
    ("launch_file", "parameters"),
    [("vehicle", {"detector.model": "missing.onnx"}), ("vehicle", {"typing.error": 1}), ("demo", {"site.lease_s": 0})],
)
def test_failure_leaves_the_including_launch_untouched(tmp_path, launch_file, parameters):
    write_parameters(tmp_path / "config.yaml", parameters)
    (tmp_path / "outer.launch.xml").write_text(f"""<launch>
      <executable cmd="sleep 600" name="before"/>
      <include file="{ROOT}/launch/{launch_file}.launch.py">
        <arg name="config" value="{tmp_path}/config.yaml"/>
      </include>
      <arg name="namespace" default="601"/>
      <executable cmd="sleep $(var namespace)" name="after"/>
    </launch>""")
    command = "ros2", "launch", tmp_path / "outer.launch.xml"
    with run_in_background(*command, stdout=subprocess.PIPE, text=True) as launch:
        assert any("[ERROR] [valet_parking]" in line for line in launch.stdout)
        deadline_s = time.monotonic() + TIMEOUT_S
        while [child.name() for child in psutil.Process(launch.pid).children()] != ["sleep", "sleep"]:
            assert time.monotonic() < deadline_s
            time.sleep(0.2)
        time.sleep(2 * RESTART_DELAY_S)
        before, after = psutil.Process(launch.pid).children()
        assert after.cmdline() == ["sleep", "601"]
        assert before.environ() == after.environ()
    assert launch.returncode == 1


def test_rviz_uses_the_view_frames_and_the_tf_namespace(tmp_path, monkeypatch):
    """A script that prints its arguments stands in for RViz."""
    for name, text in {"share/ament_index/resource_index/packages/rviz2": "", "lib/rviz2/rviz2": "#!/bin/echo"}.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch(mode=0o755)
        (tmp_path / name).write_text(text)
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("OVERRIDE_LAUNCH_PROCESS_OUTPUT", "screen")
    write_parameters(tmp_path / "config.yaml", {"frames.tf_namespace": "car_7"})
    output = run_launch("rviz.launch.py", f"config:={tmp_path}/config.yaml").stdout
    assert Path(re.search(r"-d (\S+) -f parking_view", output)[1]).is_file()
    assert "-r __ns:=/parking -r /tf:=/car_7/tf -r /tf_static:=view_frames" in output
