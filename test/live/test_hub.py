"""A site's hub with its vehicles and lot cameras, as real nodes."""

import json
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest

from support.builders import OCCUPIED, PARK, ROOT, VACANT, make_observation, make_sighting, run_park, to_ns
from support.live import (
    TIMEOUT_S,
    call_choose_slot,
    collect_messages,
    create_hosts,
    has_diagnostic_message,
    run_in_background,
    wait_until,
)
from support.lots import Lot

# isort: split
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage
from valet_parking.msg import ForecastArray, LotCount, LotForecast, SightingArray
from valet_parking.srv import ChooseSlot

from park_core.lot_layout import LotLayout
from park_core.pose import Pose
from park_core.settings import Settings
from park_core.slot import Sighting
from park_io.config import write_parameters
from park_io.images import write_image
from park_io.lot_layout import write_lot_layout
from park_ros.conversions import Messages
from park_ros.nodes.clients.client import open_client_node
from park_ros.nodes.common import qos
from park_ros.nodes.common.layer_follower import LayerFollower
from park_tools.runners.processes import start_suite

pytestmark = pytest.mark.live
messages = Messages()


def publish_drive_past(publisher, stamp_ns, sightings, frame="map"):
    for step in range(6):
        view = make_observation(0, *sightings, x=0.3 * step, frame=frame)
        publisher.publish(
            messages.build_observation(
                replace(view, stamp_ns=stamp_ns + step * to_ns(0.2), footprint=view.footprint / 99)
            )
        )


def test_hub_corrects_source_clock_and_frame_and_lot_camera_observes_mapped_slots(tmp_path):
    lot = Lot()
    ahead_ns = to_ns(3600)
    shift = Pose.planar(100, 50, 1.0)
    camera = {"video": str(tmp_path / "now.png"), "points": lot.points.ravel().tolist(), "rate_hz": 4.0}
    camera["background"] = str(tmp_path / "roof.background")
    write_parameters(
        tmp_path / "site.yaml", {"site.lease_s": 3.0, **{f"lot_cameras.roof.{k}": v for k, v in camera.items()}}
    )
    with (
        run_in_background(*PARK, "run", "--hub", "--config", tmp_path / "site.yaml"),
        open_client_node("source", "site") as node,
    ):
        layer = LayerFollower(node, node.create_subscription)
        diagnostics = collect_messages(node, DiagnosticArray, "/diagnostics")
        state_images = collect_messages(node, Image, "roof/states", qos.DEBUG_IMAGE)
        clock = node.create_publisher(Header, "source_clocks", qos.CLOCKS)
        node.create_timer(0.5, lambda: clock.publish(messages.build_header("test", time.time_ns() + ahead_ns)))
        static_transforms = node.create_publisher(TFMessage, "/tf_static", qos.STATIC_TRANSFORMS)
        static_transforms.publish(messages.build_transforms("map", {"car/map": shift}, 0))
        wait_until(
            node,
            lambda: (
                has_diagnostic_message(diagnostics, "clock is 3600 s ahead")
                and has_diagnostic_message(diagnostics, "now.png")
            ),
        )
        seen = [Sighting(bay.outline.transformed(shift.inverse()), bay.state, 0.9, 0.95, 0.05) for bay in lot.bays]
        views = node.create_publisher(SightingArray, "source_sightings", qos.SHARED)
        publish_drive_past(views, time.time_ns() + ahead_ns - to_ns(1), seen, "car/map")
        wait_until(node, lambda: len(layer.slots) == len(lot.bays))

        def request_lease(holder):
            start = PoseStamped(header=messages.build_header("car/map", 0), pose=messages.build_pose(shift.inverse()))
            return call_choose_slot(node, ChooseSlot.Request(start=start, holder=holder))

        while not (first := request_lease("a")).reserved:
            node.spin_for_duration(0.5)
        second = request_lease("b")
        assert (second.reserved, second.header.frame_id) == (True, "car/map")
        assert second.slot.id != first.slot.id
        centre = shift.apply(np.mean([(p.x, p.y, p.z) for p in first.slot.outline.corners], axis=0))
        lot.occupy_bay(next(bay for bay in lot.bays if np.allclose(bay.outline.centre, centre, atol=0.01)))
        node.create_timer(0.3, lambda: write_image(tmp_path / "now.png", lot.render_image()))
        wait_until(node, lambda: state_images and not layer.is_vacant(first.slot.id))
        assert sorted(slot.state for slot in layer.slots) == sorted(bay.state for bay in lot.bays)
    assert (tmp_path / "roof.background").is_file()


def test_slot_and_lot_models_persist_across_predictor_restart(tmp_path):
    settings = Settings().updated({"site.hub": True, "site.file": str(tmp_path / "site.db")})
    now_ns = time.time_ns()
    with open_client_node("source", "site") as node, start_suite(settings, "site", nodes=["slot_mapper"]):
        views = node.create_publisher(SightingArray, "source_sightings", qos.SHARED)
        counts = node.create_publisher(LotCount, "lot_counts", 500)
        layer = LayerFollower(node, node.create_subscription)
        lots = collect_messages(node, LotForecast, "lot_forecasts", 500)
        for age_steps in range(60, -1, -1):  # slot 2 changes state every ten minutes
            publish_drive_past(
                views,
                now_ns - to_ns(600 * age_steps + 1),
                [make_sighting(0), make_sighting(2.5, OCCUPIED if age_steps % 2 else VACANT)],
            )

        def publish_count(age_steps):  # it fills during the last three hours of each day
            free = 100.0 - 15 * max(0, 6 - (age_steps + 4) % 48)
            counts.publish(
                LotCount(
                    header=messages.build_header("", now_ns - to_ns(1800 * age_steps)),
                    lot="North",
                    free=free,
                    capacity=100.0,
                )
            )

        with start_suite(settings, "site", nodes=["availability_predictor"]):
            wait_until(node, counts.get_subscription_count)
            diagnostics = collect_messages(node, DiagnosticArray, "/diagnostics")
            counts.publish(LotCount(lot="North", free=9.0, capacity=5.0))
            for age_steps in range(99, 1, -1):
                publish_count(age_steps + 48)
            wait_until(
                node, lambda: len(lots) == 98 and has_diagnostic_message(diagnostics, "9 of 5") and layer.is_vacant(2)
            )
            node.spin_for_duration(1.5)
        wait_until(node, lambda: not counts.get_subscription_count())
        with start_suite(settings, "site", nodes=["availability_predictor"]):
            forecasts = collect_messages(node, ForecastArray, "forecasts")
            wait_until(node, lambda: counts.get_subscription_count() and node.count_publishers("lot_forecasts"))
            node.spin_for_duration(1)
            publish_count(48)
            wait_until(node, lambda: len(lots) == 99 and forecasts and len(forecasts[-1].forecasts) == 2)
            node.spin_for_duration(1)
    assert lots[-1].low[2] <= lots[-1].free[2] < lots[-1].count.free - 10
    stable, changing = (forecast.probability_free[-1] for forecast in forecasts[-1].forecasts)
    assert stable > changing + 0.2
    assert len(run_park("forecast", tmp_path / "site.db", "--json").stdout.splitlines()) == 2


def test_site_on_separate_hosts_recovers_from_link_loss_and_hub_restart(tmp_path):
    lot = Lot()
    vehicle_nodes = "slot_mapper availability_predictor"
    vacant = [n for n, bay in enumerate(lot.bays) if not bay.occupant]
    shared, (camera_only, hidden) = vacant[:2], vacant[2:4]
    layout_indices = [shared[0], camera_only]
    write_lot_layout(tmp_path / "layout.json", LotLayout(layout_indices, lot.layout.quads[layout_indices], [None] * 2))
    camera = {"topic": "/roof/image", "layout": str(tmp_path / "layout.json"), "points": lot.points.ravel().tolist()}
    roles = {
        "site": (
            vehicle_nodes,
            {
                "site.hub": True,
                "site.file": str(tmp_path / "site.db"),
                "site.lease_s": 3.0,
                "site.trusted_network": True,
            },
        ),
        "roof": ("lot_camera", {f"lot_cameras.roof.{key}": value for key, value in camera.items()}),
        **{car: (vehicle_nodes, {"frames.base": f"{car}/base_link", "frames.tf_namespace": car}) for car in ("a", "b")},
    }
    with ExitStack() as stack:
        network = stack.enter_context(create_hosts(roles))
        hosts = {}
        for name, (nodes, parameters) in roles.items():
            script = [
                sys.executable,
                "-m",
                "support.site_host",
                name,
                nodes,
                json.dumps(parameters | {"site.namespace": "site"}),
            ]
            hosts[name] = stack.enter_context(
                run_in_background(
                    *network.get_command_prefix(name),
                    *script,
                    cwd=ROOT / "test",
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                )
            )

        def send_command(name, **command):
            print(json.dumps(command), file=hosts[name].stdin, flush=True)
            return json.loads(hosts[name].stdout.readline())

        def wait_for_status(name, condition):
            deadline_s = time.monotonic() + 2 * TIMEOUT_S
            while not condition(status := send_command(name)):
                assert time.monotonic() < deadline_s, status
                time.sleep(0.3)
            return status

        def get_bay_indices(status):
            centres = np.array([bay.outline.centre[:2] for bay in lot.bays])
            return sorted(int(np.linalg.norm(centres - centre, axis=1).argmin()) for _, centre, _ in status["slots"])

        for car in "ab":
            send_command(car, show=shared)
        before = wait_for_status("site", lambda hub: get_bay_indices(hub) == [*shared, camera_only])
        a, b = (wait_for_status(car, lambda own: own["choice"] and own["choice"]["reserved"])["choice"] for car in "ab")
        assert np.hypot(a["x"] - b["x"], a["y"] - b["y"]) > 2

        network.set_link_state("b", False)
        disconnect_s = time.monotonic()
        send_command("b", show=[hidden])
        wait_for_status(
            "b", lambda own: hidden in get_bay_indices(own) and own["choice"] and not own["choice"]["reserved"]
        )
        send_command("b", show=[])
        send_command("site", restart="slot_mapper")
        time.sleep(
            max(0, disconnect_s + 25 - time.monotonic())
        )  # long enough for DDS to remove the vehicle's participant
        assert get_bay_indices(wait_for_status("site", lambda hub: hub["slots"])) == [*shared, camera_only]

        network.set_link_state("b", True)
        after = wait_for_status("site", lambda hub: get_bay_indices(hub) == [*shared, camera_only, hidden])
        assert {key for key, _, _ in before["slots"]} < {key for key, _, _ in after["slots"]}
        assert {state for _, _, state in after["slots"]} == {"vacant"}
        wait_for_status("b", lambda own: own["choice"] and own["choice"]["reserved"])
