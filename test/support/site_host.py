"""One machine of a test site: real nodes, with this script as their input and observer.

Each line of input is a JSON command, and gets a line of output with this machine's slots and choice.
"""

import itertools
import json
import select
import sys
import time
from contextlib import ExitStack, suppress
from dataclasses import replace

from sensor_msgs.msg import CompressedImage
from tf2_msgs.msg import TFMessage
from valet_parking.msg import SightingArray, SlotChoice

from park_core.pose import Pose
from park_core.settings import Settings
from park_core.slot import Sighting
from park_ros.conversions import Messages
from park_ros.nodes.clients.client import open_client_node
from park_ros.nodes.common import qos
from park_ros.nodes.common.layer_follower import LayerFollower
from park_tools.runners.processes import start_suite

from support.builders import make_observation
from support.lots import Lot

namespace = sys.argv[1]
nodes = sys.argv[2].split()
settings = Settings().updated(json.loads(sys.argv[3]))
lot = Lot()
messages = Messages()
steps = itertools.count()
visible_bays = []
choices = []


def publish_frame():
    now_ns = time.time_ns()
    pose = Pose.planar(0.25 * (next(steps) % 2))
    base = settings.frames.base
    poses.publish(messages.build_transforms(settings.frames.map, {base: pose}, now_ns))
    sightings = [Sighting(lot.bays[n].outline, lot.bays[n].state, 0.9, 0.95, 0.05) for n in visible_bays]
    view = make_observation(0, *sightings).transformed(pose.inverse(), base)
    views.publish(
        messages.build_observation(
            replace(view, stamp_ns=now_ns, viewpoint=Pose.planar(), footprint=view.footprint / 99)
        )
    )


with suppress(KeyboardInterrupt), open_client_node("site_host", namespace) as node, ExitStack() as stack:
    suites = {name: stack.enter_context(start_suite(settings, namespace, "error", [name])) for name in nodes}
    layer = LayerFollower(node, node.create_subscription)
    if "lot_camera" in nodes:
        images = node.create_publisher(CompressedImage, "image", qos.SENSOR)
        frames = itertools.cycle([lot.render_image(), lot.render_image()])
        node.create_timer(
            0.5, lambda: images.publish(messages.build_jpeg(next(frames), messages.build_header("", time.time_ns())))
        )
    elif not settings.site.hub:
        poses = node.create_publisher(TFMessage, "tf", 10)
        views = node.create_publisher(SightingArray, "detections", 10)
        node.create_subscription(SlotChoice, "chosen_slot", choices.append, qos.LATCHED)
        node.create_timer(0.2, publish_frame)
    while node.spin_until(lambda: select.select([sys.stdin], [], [], 0)[0], 600) and (line := sys.stdin.readline()):
        command = json.loads(line)
        visible_bays = command.get("show", visible_bays)
        if name := command.get("restart"):
            suites[name].processes[name].kill()
            suites[name] = stack.enter_context(start_suite(settings, namespace, "error", [name]))
        for suite in suites.values():
            suite.check_processes()
        slots = [(slot.id, slot.outline.centre[:2].tolist(), slot.state.value) for slot in layer.slots]
        choice = choices[-1] if choices and choices[-1].available else None
        chosen = choice and {"reserved": choice.reserved, "x": choice.goal.position.x, "y": choice.goal.position.y}
        print(json.dumps({"slots": slots, "choice": chosen}), flush=True)
