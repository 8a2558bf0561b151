"""How the suite's processes start: their names, parameters, DDS configuration and restarts."""

from park_ros.environment.dds import (
    check_network_access,
    configure_dds,
    create_isolated_domain,
    is_loopback_only,
    isolate_domain,
)
from park_ros.environment.installation import PACKAGE, get_share_directory, prepare_environment
from park_ros.environment.node_setup import (
    DEMO_PARAMETERS,
    HUB_NAMESPACE,
    NAMESPACE,
    NODE_NAMES,
    STATE_DIRECTORY_VARIABLE,
    build_node_environment,
    build_node_parameters,
    get_node_names,
    hide_urls,
    read_command_line_parameters,
    read_private_parameters,
)
from park_ros.environment.restarts import RESTART_DELAY_S, START_FAILURE_STATUS, RestartPolicy
from park_ros.environment.view_frames import FOCUS_FRAME, VIEW_FRAME, VIEW_FRAMES_TOPIC

__all__ = [
    "DEMO_PARAMETERS",
    "FOCUS_FRAME",
    "HUB_NAMESPACE",
    "NAMESPACE",
    "NODE_NAMES",
    "PACKAGE",
    "RESTART_DELAY_S",
    "START_FAILURE_STATUS",
    "STATE_DIRECTORY_VARIABLE",
    "VIEW_FRAME",
    "VIEW_FRAMES_TOPIC",
    "RestartPolicy",
    "build_node_environment",
    "build_node_parameters",
    "check_network_access",
    "configure_dds",
    "create_isolated_domain",
    "get_node_names",
    "get_share_directory",
    "hide_urls",
    "is_loopback_only",
    "isolate_domain",
    "prepare_environment",
    "read_command_line_parameters",
    "read_private_parameters",
]
