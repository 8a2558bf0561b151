"""Runs one node as a process."""

import gc
import signal
import sys
import time
import traceback
from collections.abc import Callable

import rclpy
from rclpy.experimental import EventsExecutor
from rclpy.signals import SignalHandlerOptions

from park_core.errors import InputError
from park_ros.environment import (
    START_FAILURE_STATUS,
    check_network_access,
    configure_dds,
    is_loopback_only,
    read_command_line_parameters,
)
from park_ros.nodes.common.base.node import SuiteNode

SPIN_TIMEOUT_S = 0.2  # the longest delay between a signal and the shutdown


def run_node(create_node: Callable[[], SuiteNode]) -> None:
    """Run a node until SIGINT or SIGTERM. If it cannot start, exit with `START_FAILURE_STATUS`."""
    # rclpy's own handlers shut the context down during a callback, which the executor then logs as FATAL.
    received_signals = []
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda number, _: received_signals.append(number))
    failure_status = START_FAILURE_STATUS
    try:
        node = _start_node(create_node)
        failure_status = 1
        try:
            executor = EventsExecutor()
            executor.add_node(node)
            gc.freeze()  # full collections then skip everything loaded so far, and delay no frame
            while not received_signals:
                executor.spin_once(timeout_sec=SPIN_TIMEOUT_S)  # `spin()` does not return on SIGINT or SIGTERM
        finally:
            node.destroy_node()
    except (InputError, OSError) as error:
        print(f"{create_node.__name__}: {error}", file=sys.stderr)
        sys.exit(failure_status)
    except Exception:
        traceback.print_exc()
        sys.exit(failure_status)
    finally:
        rclpy.try_shutdown()


def _start_node(create_node: Callable[[], SuiteNode]) -> SuiteNode:
    loopback_only = is_loopback_only(read_command_line_parameters(sys.argv))
    with configure_dds(loopback_only):
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        node = create_node()
    check_network_access(node.settings.site, loopback_only, rclpy.get_rmw_implementation_identifier())
    if node.settings.autostart:
        node.trigger_configure()
        node.trigger_activate()
        if not node.is_active:
            raise InputError("; ".join(node.recent_errors.get_messages(time.monotonic())))
    return node
