"""Plays a bag to the live nodes."""

from collections.abc import Callable
from pathlib import Path

from park_core.errors import InputError
from park_core.settings import Settings
from park_pipeline.drive_record import DriveRecord
from park_ros.bag_reader import Bag, open_bag
from park_ros.environment import NAMESPACE
from park_ros.nodes.clients.client import open_client_node
from park_ros.nodes.clients.player import Player
from park_ros.nodes.clients.recorder import Recorder
from park_tools.console import show_progress
from park_tools.runners.processes import start_suite

START_TIMEOUT_S = 60.0


def play_with_progress(player: Player, bag: Bag, rate: float, on_message: Callable[[], None] = lambda: None) -> None:
    """Play `bag` once at `rate` times its speed, with a progress bar. Call `on_message` after each message."""
    with show_progress(f"Playing {bag.path.name}", bag.count_messages(player.publishers)) as advance:
        for _ in player.play_messages(rate):
            on_message()
            advance()


def run_on_bag(path: Path, settings: Settings, rate: float = 1.0, namespace: str = NAMESPACE) -> DriveRecord:
    """Start the nodes on simulated time, play the bag to them, and return what they published."""
    with open_bag(path) as bag:
        inputs = bag.find_input_topics(settings)
        settings = settings.updated(inputs.to_parameters() | {"use_sim_time": True})
        record = DriveRecord(path.name, settings)
        with (
            start_suite(settings, namespace, log_level="error") as suite,
            open_client_node("park_run", namespace) as node,
        ):
            recorder = Recorder(node, record)
            player = Player(node, bag, bag.get_required_topics(inputs, settings))

            def is_ready() -> bool:
                suite.check_processes()
                return recorder.is_suite_ready()

            if not (node.spin_until(is_ready, START_TIMEOUT_S) and player.wait_for_subscribers(START_TIMEOUT_S)):
                raise InputError(f"the nodes were not ready within {START_TIMEOUT_S:g} s")
            play_with_progress(player, bag, rate, suite.check_processes)
            recorder.finish_recording()
        record.warnings += bag.losses
    if not record.views:
        raise InputError(f"{path}: no view could be mapped: {'; '.join(record.warnings)}")
    return record
