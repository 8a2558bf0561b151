"""Declares and reads the launch arguments."""

import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from launch import Action, LaunchContext
from launch.actions import DeclareLaunchArgument

from park_core.errors import InputError
from park_core.settings import Settings
from park_io.config import apply_shared_parameters, load_settings
from park_ros.environment import NAMESPACE, NODE_NAMES

BOOLEANS = {"true": True, "1": True, "false": False, "0": False, "": None}
LOG_LEVELS = ("debug", "info", "warn", "error", "fatal")
NAMESPACE_PATTERN = re.compile(r"/?([A-Za-z_]\w*(/|$))*", re.ASCII)


def declare_common_arguments(namespace: str = NAMESPACE, rviz: bool = False) -> list[Action]:
    """Return the arguments of every launch file, with these defaults."""
    return [
        DeclareLaunchArgument("config", default_value="", description="The suite's configuration file"),
        DeclareLaunchArgument(
            "params_file", default_value="", description="A parameter file shared with other nodes; overrides config"
        ),
        DeclareLaunchArgument("namespace", default_value=namespace, description="Namespace of the nodes and topics"),
        DeclareLaunchArgument("use_sim_time", default_value="", description="Use /clock; overrides both files"),
        DeclareLaunchArgument("autostart", default_value="", description="Activate the nodes; overrides both files"),
        DeclareLaunchArgument("log_level", default_value="info", description=f"One of {', '.join(LOG_LEVELS)}"),
        DeclareLaunchArgument("rviz", default_value=str(rviz).lower(), description="Start RViz"),
    ]


def declare_playback_arguments() -> list[Action]:
    """Return the arguments of a launch file that plays a bag. RViz starts by default if it and a display exist."""
    has_display = bool(os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"})
    return [
        DeclareLaunchArgument("rate", default_value="1.0", description="Playback speed"),
        *declare_common_arguments(rviz=has_display and shutil.which("rviz2") is not None),
    ]


@dataclass(frozen=True)
class LaunchOptions:
    """The values of the launch arguments, which stay available after the launch file's scope has ended."""

    settings: Settings
    namespace: str
    log_level: str
    rviz: bool
    rate: str
    environment: Mapping[str, str] = field(default_factory=dict)  # additional variables for all of the processes

    @classmethod
    def from_context(cls, context: LaunchContext) -> "LaunchOptions":
        """Read the arguments and the files that they name. Raise `InputError` if one is invalid."""
        arguments = context.launch_configurations
        namespace = arguments["namespace"]
        if not NAMESPACE_PATTERN.fullmatch(namespace):
            raise InputError(f"namespace is '{namespace}', which is not a valid ROS namespace")
        log_level = arguments["log_level"].lower()
        if log_level not in LOG_LEVELS:
            raise InputError(f"log_level is '{log_level}'; expected one of {', '.join(LOG_LEVELS)}")

        settings = load_settings(Path(arguments["config"]).expanduser() if arguments["config"] else None)
        if arguments["params_file"]:
            path = Path(arguments["params_file"]).expanduser()
            settings = apply_shared_parameters(settings, path, NODE_NAMES)
        return cls(
            settings=settings.updated(
                {name: _parse_boolean(arguments, name) for name in ("use_sim_time", "autostart")}
            ),
            namespace=namespace.removesuffix("/") or namespace,
            log_level=log_level,
            rviz=bool(_parse_boolean(arguments, "rviz")),
            rate=arguments.get("rate", "1.0"),
        )


def _parse_boolean(arguments: Mapping[str, str], name: str) -> bool | None:
    if (text := arguments[name].lower()) not in BOOLEANS:
        raise InputError(f"{name} is '{arguments[name]}'; expected true or false")
    return BOOLEANS[text]
