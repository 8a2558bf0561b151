"""A node that a command or a test spins step by step."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import rclpy
from rclpy.exceptions import InvalidNamespaceException
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.serialization import deserialize_message
from rclpy.signals import SignalHandlerOptions
from rclpy.validate_namespace import validate_namespace
from std_msgs.msg import Header

from park_core.errors import InputError
from park_ros.conversions import convert_stamp
from park_ros.environment import NAMESPACE, configure_dds

POLL_PERIOD_S = 0.05


class ClientNode(Node):
    """A node with its own executor, whose callbacks run only inside `spin_until` and `spin_for_duration`."""

    def __init__(self, name: str, namespace: str, context: rclpy.Context) -> None:
        super().__init__(name, namespace=namespace.strip("/"), context=context, use_global_arguments=False)
        self._own_executor = SingleThreadedExecutor(context=context)
        self._own_executor.add_node(self)

    def spin_until(self, condition: Callable[[], object], timeout_s: float) -> bool:
        """Run callbacks until `condition()` is true. Return False if `timeout_s` expires first."""
        deadline_s = time.monotonic() + timeout_s
        while not condition():
            if (remaining_s := deadline_s - time.monotonic()) <= 0:
                return False
            self._own_executor.spin_once(timeout_sec=min(remaining_s, POLL_PERIOD_S))
        return True

    def spin_for_duration(self, duration_s: float) -> None:
        """Run callbacks for `duration_s`."""
        self.spin_until(lambda: False, duration_s)


def read_stamp_ns(data: bytes) -> int:
    """Return the stamp of a serialised message whose first field is a header, without deserialising the rest."""
    return convert_stamp(deserialize_message(data, Header).stamp)


def check_namespace(namespace: str) -> None:
    """Raise `InputError` unless `namespace` is a valid ROS namespace."""
    try:
        validate_namespace("/" + namespace.strip("/"))
    except InvalidNamespaceException as error:
        raise InputError(f"'{namespace}' is not a valid ROS namespace") from error


@contextmanager
def open_client_node(name: str, namespace: str = NAMESPACE) -> Iterator[ClientNode]:
    """Yield a node in a ROS context of its own, which can publish large images and installs no signal handler."""
    context = rclpy.Context()
    with configure_dds(sends_images=True):
        rclpy.init(args=[], context=context, signal_handler_options=SignalHandlerOptions.NO)
        node = ClientNode(name, namespace, context)
    try:
        yield node
    finally:
        node.destroy_node()
        context.try_shutdown()
