"""The three nodes as separate processes, over real DDS."""

import subprocess
import sys
import time

import numpy as np
import pytest
import yaml

from support.builders import OCCUPIED, PARK, ROOT, make_observation, make_sighting, read_slots
from support.live import call_choose_slot, collect_messages, has_diagnostic_message, run_in_background, wait_until

# isort: split
import psutil
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped, TransformStamped
from nav_msgs.msg import OccupancyGrid
from sensor_msgs.msg import Image
from tf2_msgs.msg import TFMessage
from valet_parking.msg import ForecastArray, SightingArray, Slot, SlotArray, SlotChoice, SlotOutline
from valet_parking.srv import ChooseSlot
from visualization_msgs.msg import Marker, MarkerArray

from park_core.settings import Settings
from park_io.images import read_image
from park_ros.conversions import Messages, convert_slots
from park_ros.conversions.markers import MarkerType
from park_ros.conversions.to_parking import STATE_CODES, TYPE_CODES
from park_ros.environment import START_FAILURE_STATUS
from park_ros.nodes.clients.client import open_client_node
from park_ros.nodes.common import qos
from park_tools.runners.processes import start_suite

pytestmark = pytest.mark.live
messages = Messages()
build_header = messages.build_header


def test_run_and_play_serve_a_planner_and_a_late_viewer(drive):
    with run_in_background(*PARK, "run", "--use-sim-time") as run, open_client_node("planner") as node:
        goals = collect_messages(node, PoseStamped, "goal_pose")
        approach, docks = (
            collect_messages(node, SlotChoice, "approach", 500),
            collect_messages(node, PoseStamped, "dock_pose"),
        )
        subprocess.run([*PARK, "play", drive.bag, "--wait-s", "60"], check=True)
        layers, forecasts = (
            collect_messages(node, SlotArray, "slots", qos.LATCHED),
            collect_messages(node, ForecastArray, "forecasts"),
        )
        masks = collect_messages(node, OccupancyGrid, "keepout_mask", qos.LATCHED)
        markers = {
            topic: collect_messages(node, MarkerArray, topic, qos.LATCHED)
            for topic in ("slot_markers", "forecast_markers")
        }
        wait_until(
            node, lambda: layers and forecasts and goals and masks and docks and approach and all(markers.values())
        )
        slots = {slot.id: slot for slot in layers[-1].slots}
        assert (layers[-1].header.frame_id, len(slots)) == ("map", len(read_slots(drive.truth)))
        for forecast in forecasts[-1].forecasts:
            assert len(forecast.probability_free) == len(forecasts[-1].horizons_s) == 4
            assert (forecast.probability_free[0] > 0.5) == (slots[forecast.slot_id].state == Slot.VACANT)

        best = call_choose_slot(node, ChooseSlot.Request())
        second = call_choose_slot(node, ChooseSlot.Request(exclude=[best.slot.id]))
        assert best.slot.id != second.slot.id
        assert slots[best.slot.id].state == slots[second.slot.id].state == Slot.VACANT
        assert (
            "no vacant slot is of that type"
            in call_choose_slot(node, ChooseSlot.Request(types=[SlotOutline.PARALLEL])).reason
        )
        assert "fits no" in call_choose_slot(node, ChooseSlot.Request(length_m=5.0, width_m=2.9)).reason
        assert call_choose_slot(node, ChooseSlot.Request(width_m=2.9)).error_code == SlotChoice.NO_FITTING_SLOT
        absurd_start = PoseStamped(header=build_header("map", 0))
        absurd_start.pose.position.x = 1.7e308
        assert call_choose_slot(node, ChooseSlot.Request(start=absurd_start)).error_code == SlotChoice.INVALID_REQUEST
        assert "tags are" in call_choose_slot(node, ChooseSlot.Request(tags=["valet"])).reason
        assert (
            call_choose_slot(node, ChooseSlot.Request(costed_slots=[best.slot.id], costs_s=[900.0])).slot.id
            == second.slot.id
        )
        assert call_choose_slot(node, ChooseSlot.Request(manoeuvre=ChooseSlot.Request.NOSE_IN)).nose_in != best.nose_in
        assert (
            {message.header.frame_id for message in approach if message.available}
            == {"odom"}
            == {docks[-1].header.frame_id}
        )
        mask, taken = masks[-1], [slot for slot in convert_slots(layers[-1]) if slot.state is OCCUPIED]
        cells, corner = np.reshape(mask.data, (mask.info.height, -1)), mask.info.origin.position
        for slot in convert_slots(layers[-1]):
            column, row = ((slot.outline.centre[:2] - (corner.x, corner.y)) / mask.info.resolution).astype(int)
            is_forbidden = 0 <= row < len(cells) and 0 <= column < cells.shape[1] and cells[row, column] == 100
            assert is_forbidden == (slot.id in [other.id for other in taken])
        assert (
            "not in 'moon'"
            in call_choose_slot(node, ChooseSlot.Request(start=PoseStamped(header=build_header("moon", 0)))).reason
        )

        for clear, *shapes in (arrays[-1].markers for arrays in markers.values()):
            assert (clear.action, clear.ns) == (Marker.DELETEALL, "")
            assert all(marker.header.frame_id for marker in shapes)
            assert len({(marker.ns, marker.id) for marker in shapes}) == len(shapes) > len(slots)
        displays = yaml.safe_load((ROOT / "rviz" / "parking.rviz").read_text())["Visualization Manager"]["Displays"]
        assert all(node.count_publishers(display["Topic"]["Value"]) for display in displays if "Topic" in display)
        nodes = psutil.Process(run.pid).children()
    assert len(nodes) == 3
    assert not any(process.is_running() for process in nodes)


def test_nodes_survive_bad_messages_and_fail_safe_when_the_detector_dies(drive):
    settings = Settings().updated(
        {"view.metres_per_pixel": 0.02, "mapper.stale_after_s": 3.0, "cameras.detect_frozen": False}
    )
    view = read_image(drive.preview)[:, -640:]
    with start_suite(settings) as suite, open_client_node("vehicle") as node:
        camera, poses = node.create_publisher(Image, "/view", qos.SENSOR), node.create_publisher(TFMessage, "/tf", 10)
        bad_source = node.create_publisher(SightingArray, "detections", 10)
        diagnostics, choices = (
            collect_messages(node, DiagnosticArray, "/diagnostics"),
            collect_messages(node, SlotChoice, "chosen_slot"),
        )
        layers, debug_images = collect_messages(node, SlotArray, "slots"), collect_messages(node, Image, "debug/view")

        def publish_bad_messages():
            camera.publish(Image(height=640, width=640, step=1920, encoding="bgr8", data=[1, 2, 3]))
            broken = TransformStamped(header=build_header("map", 0), child_frame_id="base_link")
            broken.transform.translation.x = np.nan
            poses.publish(TFMessage(transforms=[broken]))
            bad_source.publish(messages.build_observation(make_observation(0, make_sighting(np.nan))))

        def publish_good_messages():
            now_ns = node.get_clock().now().nanoseconds
            camera.publish(messages.build_image(view, build_header("base_link", now_ns)))
            time.sleep(0.035)  # the pose comes after its image
            poses.publish(
                TFMessage(transforms=[TransformStamped(header=build_header("map", now_ns), child_frame_id="base_link")])
            )

        node.create_timer(0.2, publish_bad_messages)
        wait_until(
            node,
            lambda: all(
                has_diagnostic_message(diagnostics, text)
                for text in ("3 bytes", "transform to", "corner is not finite")
            ),
        )
        node.create_timer(0.2, publish_good_messages)
        wait_until(node, lambda: debug_images and choices and choices[-1].available)
        suite.check_processes()

        suite.processes["slot_detector"].kill()
        wait_until(node, lambda: not choices[-1].available)
        assert "no view is stamped within 1 s" in choices[-1].reason
        wait_until(node, lambda: {slot.state for slot in layers[-1].slots} == {Slot.UNKNOWN})


def test_a_node_refuses_an_unknown_parameter_in_one_line():
    command = [sys.executable, "-m", "park_ros.nodes.slot_mapper", "--ros-args", "-p", "mapper.stale_s:=3.0"]
    process = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert process.returncode == START_FAILURE_STATUS
    assert process.stderr.strip().endswith("unknown parameter 'mapper.stale_s'; did you mean 'mapper.stale_after_s'?")
    assert "Traceback" not in process.stderr


def test_state_and_type_codes_are_those_of_the_messages():
    assert all(getattr(Slot, state.name) == code for state, code in STATE_CODES.items())
    assert all(getattr(SlotOutline, slot_type.name) == code for slot_type, code in TYPE_CODES.items())
    names = ["ARROW", "CUBE", "LINE_STRIP", "LINE_LIST", "TEXT_VIEW_FACING", "TRIANGLE_LIST"]
    assert list(MarkerType) == [getattr(Marker, name) for name in names]


def test_the_mapper_and_the_predictor_import_no_heavy_library():
    script = (
        "import sys, park_ros.nodes.slot_mapper, park_ros.nodes.availability_predictor;"
        "print(*sys.modules.keys() & {'onnxruntime', 'pandas', 'pyproj'})"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout.strip() == b""
