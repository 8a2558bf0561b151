"""Health, standby, parameters and site switching, on one running set of all four nodes."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import closing

import pytest

from support.builders import OCCUPIED, make_sighting
from support.live import TIMEOUT_S, wait_until
from support.running_vehicle import CAMERA_TOPIC, RunningVehicle

# isort: split
from diagnostic_msgs.msg import DiagnosticStatus
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import GetState
from rcl_interfaces.msg import ParameterType
from rcl_interfaces.srv import DescribeParameters, GetParameters, ListParameters
from rclpy.event_handler import SubscriptionEventCallbacks
from rclpy.parameter import parameter_value_to_python
from rclpy.qos import QoSProfile, ReliabilityPolicy
from std_srvs.srv import Trigger
from valet_parking.msg import Slot, SlotChoice
from valet_parking.srv import ChooseSlot, SwitchSite

from park_core.settings import Settings
from park_io.config import load_settings, write_parameters
from park_io.site_map import SiteFile
from park_ros.environment import NODE_NAMES, isolate_domain, prepare_environment
from park_ros.nodes.clients.client import open_client_node
from park_ros.nodes.common import qos
from park_tools.runners.processes import Suite

pytestmark = pytest.mark.live
OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR
DETECTOR, MAPPER, PREDICTOR, LOT_CAMERA = NODE_NAMES
SETTINGS = Settings().updated(
    {
        "view.topic": "stitched",  # remapped to CAMERA_TOPIC
        "view.metres_per_pixel": 0.04,
        "lot_cameras.roof.topic": CAMERA_TOPIC,
        "lot_cameras.roof.points": [0, 0, 0, 9, 63, 0, 9, 9, 63, 63, 9, 0, 0, 63, 0, 0],
        "qos_overrides./parking/forecasts.publisher.reliability": "best_effort",
    }
)


@pytest.fixture(scope="module")
def running_vehicle(tmp_path_factory):
    prepare_environment()
    isolate_domain()
    arguments = ["-r", f"stitched:={CAMERA_TOPIC}", "-p", "robot_name:=set_by_an_including_launch"]
    suite = Suite(SETTINGS, arguments, tmp_path_factory.mktemp("parameters"))
    with open_client_node("vehicle") as node:
        try:
            for name in NODE_NAMES:
                suite.start_node(name)
            yield RunningVehicle(node, suite), os.environ["ROS_DOMAIN_ID"]
        finally:
            suite.stop_nodes()


@pytest.fixture
def vehicle(running_vehicle, monkeypatch):
    vehicle, domain_id = running_vehicle
    monkeypatch.setenv("ROS_DOMAIN_ID", domain_id)
    vehicle.sightings, vehicle.has_camera = [], False
    vehicle.logs.clear()
    yield vehicle
    vehicle.suite.check_processes()


def map_two_slots(vehicle):
    """Start a new layer with two vacant slots, and return the choice."""
    assert vehicle.call_service(Trigger, "clear_layer").success
    vehicle.wait_for_choice(lambda choice: not choice.available)
    vehicle.sightings = [make_sighting(0), make_sighting(2.5)]
    vehicle.layers.clear()
    wait_until(vehicle.node, lambda: get_states(vehicle) == [Slot.VACANT] * 2)
    return vehicle.wait_for_choice()


def get_states(vehicle):
    return [slot.state for slot in vehicle.layers[-1].slots] if vehicle.layers else None


def read_parameters(vehicle, node_name):
    names = vehicle.call_service(ListParameters, f"{node_name}/list_parameters").result.names
    values = vehicle.call_service(GetParameters, f"{node_name}/get_parameters", names=names).values
    return dict(zip(names, map(parameter_value_to_python, values), strict=True))


def test_missing_camera_is_a_warning_and_then_an_error(vehicle):
    vehicle.wait_for_status(DETECTOR, ERROR)
    vehicle.wait_for_status(LOT_CAMERA, ERROR, "no image has arrived")
    vehicle.has_camera = True
    for name in (DETECTOR, MAPPER, PREDICTOR):
        vehicle.wait_for_status(name, OK)
    assert vehicle.wait_for_status(f"{LOT_CAMERA}: roof", ERROR, "no hub")["images"] > 0
    vehicle.has_camera = False
    vehicle.wait_for_status(DETECTOR, WARN, "no image for")
    vehicle.wait_for_status(MAPPER, WARN, "no detections for")
    vehicle.wait_for_status(PREDICTOR, WARN, "no view")
    vehicle.wait_for_status(DETECTOR, ERROR, "no image for")


def test_detector_pauses_above_the_speed_limit_and_caps_its_rate(vehicle):
    vehicle.has_camera, vehicle.speed_m_per_s = True, 30.0
    view_count = vehicle.wait_for_status(DETECTOR, OK, paused=1)["views"]
    assert vehicle.wait_for_status(DETECTOR, OK)["views"] == view_count
    assert vehicle.set_parameter(DETECTOR, "cameras.max_rate_hz", 0.001).successful
    vehicle.speed_m_per_s = vehicle.x = 0.0
    vehicle.wait_for_status(DETECTOR, OK, paused=0)
    assert vehicle.wait_for_status(DETECTOR, OK)["views"] == view_count + 1
    assert vehicle.set_parameter(DETECTOR, "cameras.max_rate_hz", 0.0).successful


def test_views_without_a_pose_are_an_error_of_the_mapper(vehicle):
    map_two_slots(vehicle)
    vehicle.has_pose = False
    vehicle.wait_for_status(MAPPER, ERROR, "none has a pose")
    vehicle.has_pose = True
    vehicle.wait_for_status(MAPPER, OK)


def test_nodes_in_standby_subscribe_to_nothing_and_offer_no_goal(vehicle):
    node, slot_id = vehicle.node, map_two_slots(vehicle).slot.id
    assert vehicle.set_parameter(MAPPER, "mapper.stale_after_s", 2.0).successful
    for name in reversed(NODE_NAMES):
        assert vehicle.change_state(name, Transition.TRANSITION_DEACTIVATE)
        assert not vehicle.change_state(name, Transition.TRANSITION_DEACTIVATE)
    vehicle.has_camera = True
    wait_until(node, lambda: not any(node.get_subscriber_names_and_types_by_node(n, "/parking") for n in NODE_NAMES))
    vehicle.wait_for_log(f"goal withdrawn from slot {slot_id}: the predictor is not active")
    vehicle.wait_for_choice(lambda choice: choice.error_code == SlotChoice.INACTIVE)
    assert vehicle.call_service(ChooseSlot, "choose_slot").choice.error_code == SlotChoice.INACTIVE
    vehicle.wait_for_status(DETECTOR, OK, "standby")
    wait_until(node, lambda: get_states(vehicle) == [Slot.UNKNOWN] * 2)

    vehicle.has_camera = False
    assert vehicle.set_parameter(MAPPER, "mapper.stale_after_s", 120.0).successful
    for name in NODE_NAMES:
        assert vehicle.change_state(name, Transition.TRANSITION_CLEANUP)
        assert vehicle.change_state(name, Transition.TRANSITION_CONFIGURE)
        assert vehicle.change_state(name, Transition.TRANSITION_ACTIVATE)
    vehicle.wait_for_choice()
    assert slot_id in [slot.id for slot in vehicle.layers[-1].slots]
    wait_until(node, lambda: node.count_subscribers(f"/parking/{CAMERA_TOPIC}") == 2)


def test_request_parameters_change_the_goal_and_each_change_is_logged(vehicle):
    slot_id = map_two_slots(vehicle).slot.id
    vehicle.wait_for_log(f"goal set to slot {slot_id} at")
    assert vehicle.set_parameter(PREDICTOR, "predictor.manoeuvre", "nose_in").successful
    vehicle.wait_for_choice(lambda choice: choice.nose_in)
    vehicle.wait_for_log("the manoeuvre has changed")

    def wait_for_goal(x):
        return vehicle.wait_for_choice(lambda choice: choice.available and abs(choice.goal.position.x - x) < 0.3)

    for destination_m, x in (([-50, 3], 1.25), ([50.0, 3.0], 3.75)):
        assert vehicle.set_parameter(PREDICTOR, "predictor.destination_m", destination_m).successful
        slot_id = wait_for_goal(x).slot.id
    assert vehicle.set_parameter(PREDICTOR, "tags.charging", ["3.75 5"]).successful
    other_id = wait_for_goal(1.25).slot.id
    vehicle.wait_for_log(f"goal changed from slot {slot_id} to slot {other_id}")
    vehicle.sightings[0] = make_sighting(0, OCCUPIED)
    vehicle.wait_for_log(f"goal withdrawn from slot {other_id}: slot {other_id} is now")
    assert vehicle.set_parameter(PREDICTOR, "predictor.tags", ["charging"]).successful
    wait_for_goal(3.75)
    for name in ("predictor.tags", "tags.charging", "predictor.destination_m"):
        assert vehicle.set_parameter(PREDICTOR, name, []).successful
    assert vehicle.set_parameter(PREDICTOR, "predictor.manoeuvre", "reverse_in").successful


@pytest.mark.parametrize(
    ("node_name", "name", "value", "reason"),
    [
        (PREDICTOR, "predictor.manoeuvre", "sideways", "'reverse_in' or 'nose_in'"),
        (PREDICTOR, "predictor.destination_m", [1.0, float("nan")], "destination_m"),
        (PREDICTOR, "predictor.destination_m", None, "cannot be deleted"),
        (PREDICTOR, "tags.reserved", [7], "without site.file"),
        (DETECTOR, "detector.vacant_confidence", 1.0, "less than 1"),
        (MAPPER, "detector.vacant_confidence", 0.9, "read-only"),
        (MAPPER, "use_sim_time", True, "read-only"),
    ],
)
def test_invalid_parameter_is_refused_with_the_reason(vehicle, node_name, name, value, reason):
    result = vehicle.set_parameter(node_name, name, value)
    assert not result.successful
    assert reason in result.reason


@pytest.mark.parametrize("node_name", NODE_NAMES)
def test_parameters_are_described_and_form_a_configuration(vehicle, node_name, tmp_path):
    parameters = read_parameters(vehicle, node_name)
    names = list(parameters)
    descriptors = vehicle.call_service(DescribeParameters, f"{node_name}/describe_parameters", names=names).descriptors
    for name, descriptor in zip(names, descriptors, strict=True):
        assert descriptor.description, name
        if descriptor.type in (ParameterType.PARAMETER_INTEGER, ParameterType.PARAMETER_DOUBLE):
            assert descriptor.integer_range or descriptor.floating_point_range or name.startswith("qos_overrides.")
        if not descriptor.read_only:
            assert vehicle.set_parameter(node_name, name, parameters[name]).successful, name
    write_parameters(tmp_path / "dump.yaml", parameters)
    assert load_settings(tmp_path / "dump.yaml").view == SETTINGS.view


def test_qos_override_applies_to_its_topic_alone(vehicle):
    def get_reliabilities(topic):
        return [info.qos_profile.reliability for info in vehicle.node.get_publishers_info_by_topic(f"/parking/{topic}")]

    wait_until(vehicle.node, lambda: get_reliabilities("forecasts") and get_reliabilities("forecast_markers"))
    assert get_reliabilities("forecasts") == [ReliabilityPolicy.BEST_EFFORT]
    assert get_reliabilities("forecast_markers") == [ReliabilityPolicy.RELIABLE]


@pytest.mark.full_ros
@pytest.mark.skipif(not shutil.which("ros2"), reason="needs `ros2 param`")
def test_node_starts_from_a_parameter_dump_and_waits_for_a_manager(vehicle, tmp_path):
    read_parameters(vehicle, PREDICTOR)
    command = ["ros2", "param", "dump", "--no-daemon", "--spin-time", "5", f"/parking/{PREDICTOR}"]
    dump = subprocess.run(command, capture_output=True, text=True, check=True, timeout=TIMEOUT_S).stdout
    assert "destination_m: []" in dump
    dump = dump.replace("autostart: true", "autostart: false")
    (tmp_path / "dump.yaml").write_text(dump.replace("/parking/availability", "/copy/availability", 1))
    assert load_settings(tmp_path / "dump.yaml").view == SETTINGS.view
    arguments = ["--params-file", tmp_path / "dump.yaml", "-r", "__ns:=/copy"]
    with subprocess.Popen([sys.executable, "-m", f"park_ros.nodes.{PREDICTOR}", "--ros-args", *arguments]) as process:
        try:
            assert read_parameters(vehicle, f"/copy/{PREDICTOR}")["view.topic"] == "stitched"
            assert vehicle.call_service(GetState, f"/copy/{PREDICTOR}/get_state").current_state.label == "unconfigured"
        finally:
            process.terminate()


def test_switching_sites_and_clearing_the_layer_lose_no_stored_slot(vehicle, tmp_path):
    def switch_site(**paths):
        return vehicle.call_service(SwitchSite, "switch_site", **{key: str(path) for key, path in paths.items()})

    def wait_for_slots(count):
        vehicle.layers.clear()
        wait_until(vehicle.node, lambda: vehicle.layers and len(vehicle.layers[-1].slots) == count)
        return [slot.id for slot in vehicle.layers[-1].slots]

    north_path = tmp_path / "north.db"
    assert switch_site(file=north_path).success
    vehicle.sightings = [make_sighting(0), make_sighting(2.5)]
    north_ids = wait_for_slots(2)
    (tmp_path / "notes.txt").write_text("not a database")
    for path in (tmp_path / "notes.txt", tmp_path / "missing" / "site.db", north_path, "relative.db", ""):
        assert not switch_site(file=path).success
    assert (tmp_path / "notes.txt").read_text() == "not a database"
    vehicle.wait_for_choice()

    vehicle.sightings = []
    write_parameters(tmp_path / "south.yaml", {"site.file": "south.db", "tags.reserved": ["1"]})
    assert switch_site(config=tmp_path / "south.yaml").success
    wait_for_slots(0)
    vehicle.sightings = [make_sighting(0)]
    vehicle.wait_for_choice(lambda choice: choice.error_code == SlotChoice.NO_MATCHING_SLOT)
    for name in (MAPPER, PREDICTOR):
        assert read_parameters(vehicle, name)["site.file"] == str(tmp_path / "south.db")

    vehicle.sightings = []
    assert switch_site(file=north_path).success
    assert wait_for_slots(2) == north_ids
    assert "north.db is closed" in vehicle.call_service(Trigger, "clear_layer").message
    wait_for_slots(0)
    for name, count in (("north.db", 2), ("south.db", 1)):
        with closing(SiteFile(tmp_path / name)) as site:
            assert len(site.read_tracks()) == count


def test_predictor_reports_a_killed_mapper_whose_successor_keeps_the_site_and_reuses_no_id(vehicle, tmp_path):
    write_parameters(tmp_path / "site.yaml", {"site.time_zone": "Asia/Tokyo"})
    assert vehicle.call_service(SwitchSite, "switch_site", config=str(tmp_path / "site.yaml")).success
    map_two_slots(vehicle)
    previous_ids = [slot.id for slot in vehicle.layers[-1].slots]
    vehicle.suite.processes[MAPPER].kill()
    vehicle.suite.processes[MAPPER].wait()
    vehicle.wait_for_status(PREDICTOR, WARN, "no heartbeat")
    vehicle.wait_for_status(PREDICTOR, ERROR, "no heartbeat")
    vehicle.suite.start_node(MAPPER)
    assert vehicle.wait_for_choice().slot.id > max(previous_ids)
    assert read_parameters(vehicle, MAPPER)["site.time_zone"] == "Asia/Tokyo"
    vehicle.wait_for_status(PREDICTOR, OK)


@pytest.mark.parametrize("topic", ["chosen_slot", "approach"])
def test_deadline_is_kept_without_a_goal_and_missed_when_the_predictor_hangs(vehicle, topic):
    misses, received = [], []
    profile = QoSProfile(depth=10, deadline=qos.GUIDANCE_DEADLINE)
    events = SubscriptionEventCallbacks(deadline=misses.append)
    subscription = vehicle.node.create_subscription(SlotChoice, topic, received.append, profile, event_callbacks=events)
    vehicle.wait_for_choice(lambda choice: not choice.available)
    wait_until(vehicle.node, lambda: received)
    vehicle.node.spin_for_duration(1.5)
    assert not misses
    assert not received[-1].available
    vehicle.suite.processes[PREDICTOR].send_signal(signal.SIGSTOP)
    try:
        wait_until(vehicle.node, lambda: misses)
    finally:
        vehicle.suite.processes[PREDICTOR].send_signal(signal.SIGCONT)
        vehicle.node.destroy_subscription(subscription)
