"""Closes the loop over DDS: a simulated car sends the running nodes its sensors' data, and follows `Park`."""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from valet_parking.action import Park
from valet_parking.msg import SlotChoice

from park_core.arrays import NS_PER_S
from park_core.errors import InputError
from park_core.settings import Settings
from park_pipeline.drive_record import DriveRecord
from park_ros.conversions import Message, convert_choice, convert_feedback, convert_stamp
from park_ros.nodes.clients.client import ClientNode
from park_ros.nodes.clients.mission_client import open_goal
from park_ros.nodes.clients.recorder import Recorder
from park_ros.nodes.clients.sensor_publisher import SensorPublisher
from park_ros.nodes.common import qos
from park_tools.runners.live_replay import START_TIMEOUT_S
from park_tools.simulator.closed_loop.cameras import SurroundCameras
from park_tools.simulator.closed_loop.driver import STEP_S
from park_tools.simulator.closed_loop.episode import DEMO_SCENARIO, Episode

SEED = 0
MAX_OUTPUT_AGE_NS = 6 * NS_PER_S // 10  # simulated time pauses while the nodes' outputs are older than this
OUTPUT_TIMEOUT_S = 3.0  # of such a pause, since an image may have been dropped
MIN_SPIN_S = 0.01  # per step, to receive the outputs on a slow machine
FINAL_STEP_COUNT = 20  # at a standstill, in which the mapper marks the slot


class DemoRunner:
    """Runs the demo's `episode` against the nodes in the namespace of `node`, and fills `record`."""

    def __init__(self, node: ClientNode, settings: Settings, rate: float, check_nodes: Callable[[], None]) -> None:
        """Time runs at up to `rate` times real time. `check_nodes` raises an error if a node has stopped."""
        random = np.random.default_rng(SEED)
        self.episode = Episode(settings, DEMO_SCENARIO, random)
        self.record = DriveRecord("the simulated demo drive", settings)
        self._node = node
        self._step_period_s = STEP_S / rate
        self._check_nodes = check_nodes
        self._rig = SurroundCameras(self.episode.world, settings, random)
        self._sensors = SensorPublisher(node, settings, self._rig.cameras)
        self._recorder = Recorder(node, self.record)
        self._feedback_ns: int | None = None
        node.create_subscription(SlotChoice, "approach", self._on_approach, qos.STREAM)

    def run_demo(self) -> None:
        """Wait for the nodes, send a `Park` goal, and drive until it ends. Print each change of its progress."""
        episode = self.episode
        if not self._node.spin_until(self._are_nodes_ready, START_TIMEOUT_S):
            raise InputError(f"the nodes were not ready within {START_TIMEOUT_S:g} s")
        deadline_s = time.monotonic() + START_TIMEOUT_S
        while episode.view is None:
            if time.monotonic() > deadline_s:
                raise InputError(f"the nodes have mapped no view within {START_TIMEOUT_S:g} s; they need use_sim_time")
            self._advance_time()
        with open_goal(self._node, Park, "park", Park.Goal(), self._on_feedback) as goal:
            while not episode.is_finished:
                self._advance_time()
                if (outcome := goal.get_outcome()) and episode.progress:
                    episode.progress = replace(episode.progress, outcome=outcome)
                    self.record.outcome = outcome
        self._feedback_ns = None
        for _ in range(FINAL_STEP_COUNT):
            self._advance_time()
        self._recorder.finish_recording()

    def _are_nodes_ready(self) -> bool:
        self._check_nodes()
        return self._recorder.is_suite_ready() and self._sensors.has_subscribers()

    def _advance_time(self) -> None:
        episode, end_s = self.episode, time.monotonic() + self._step_period_s
        self._check_nodes()
        self._sensors.publish_odometry(episode.odometry, episode.now_ns)
        if pose := episode.camera_pose:
            self._sensors.publish_images(self._rig.capture_images(pose), episode.now_ns)
            self._node.spin_until(self._are_outputs_current, OUTPUT_TIMEOUT_S)
        self._node.spin_for_duration(max(end_s - time.monotonic(), MIN_SPIN_S))
        episode.view = self.record.latest_observation
        episode.advance_time()

    def _are_outputs_current(self) -> bool:
        view, oldest_ns = self.record.latest_observation, self.episode.now_ns - MAX_OUTPUT_AGE_NS
        return view is None or min(view.stamp_ns, self._feedback_ns or view.stamp_ns) >= oldest_ns

    def _on_approach(self, message: Message) -> None:
        self.episode.approach = convert_choice(message)

    def _on_feedback(self, message: Message) -> None:
        if self.record.outcome:
            return
        self._feedback_ns = convert_stamp(message.route.header.stamp)
        self.episode.progress = convert_feedback(message)
        for line in self.record.add_progress(self._feedback_ns, self.episode.progress):
            print(line, flush=True)
