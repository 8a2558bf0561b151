"""Error messages for optional dependencies that a command needs."""

from collections.abc import Iterator
from contextlib import contextmanager

from park_core.errors import InputError
from park_ros.environment import prepare_environment

TRAINING = "install the `train` extra: pip install '.[train]'"
TEACHING = "install the `teach` extra: pip install '.[teach]'"
CLUSTER = "install the `cluster` extra: pip install '.[cluster]'"
BENCHMARK = "install the `bench` extra: pip install '.[bench]'"
SIMULATOR = "the simulator needs it, and it has no wheel for Linux on arm64"
ROS = "source a ROS 2 workspace that holds valet_parking, or run `make setup` and use .venv/bin/park"


@contextmanager
def require_extra(remedy: str) -> Iterator[None]:
    """Turn a missing module inside the block into an `InputError` that ends with `remedy`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(f"{error.name} is missing; {remedy}") from error


def require_ros() -> None:
    """Raise `InputError` unless rclpy and our messages can be imported, then prepare the ROS environment."""
    with require_extra(ROS):
        import park_ros.nodes.common.base  # noqa: F401
    prepare_environment()
