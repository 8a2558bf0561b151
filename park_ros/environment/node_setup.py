"""Which nodes run, and the parameters and environment variables that each receives.

A camera's URL can hold a password in any of its parts. It is therefore passed in an environment variable of the one
process that opens it, never in a file, on a command line or as a ROS parameter.
"""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from park_core.settings import Settings

NAMESPACE = "parking"
HUB_NAMESPACE = "site"
VEHICLE_NODES = ("slot_detector", "slot_mapper", "availability_predictor")
HUB_NODES = ("slot_mapper", "availability_predictor")
LOT_CAMERA_NODE = "lot_camera"
NODE_NAMES = (*VEHICLE_NODES, LOT_CAMERA_NODE)
# A map of a real site does not show the simulated garage.
DEMO_PARAMETERS = {"use_sim_time": True, "site.lanelet2": ""}
PRIVATE_PARAMETERS_VARIABLE = "PARK_PRIVATE_PARAMETERS"
STATE_DIRECTORY_VARIABLE = "PARK_STATE_DIRECTORY"  # lasts for one launch, and so across the restarts of a node


def get_node_names(settings: "Settings") -> tuple[str, ...]:
    """Return the names of the executables that make up a vehicle or, with `site.hub`, a hub."""
    if not settings.site.hub:
        return VEHICLE_NODES
    return (*HUB_NODES, LOT_CAMERA_NODE) if settings.lot_cameras else HUB_NODES


def build_node_parameters(settings: "Settings", node_name: str) -> dict[str, Any]:
    """Return the ROS parameters for one node. Defaults are omitted, so that they override no other source."""
    return hide_urls(_select_parameters(settings, node_name))


def build_node_environment(settings: "Settings", node_name: str) -> dict[str, str]:
    """Return the additional environment variables for one node, with the URLs that its parameters hide."""
    urls = {name: value for name, value in _select_parameters(settings, node_name).items() if _is_url(value)}
    return {"OPENBLAS_NUM_THREADS": "1", PRIVATE_PARAMETERS_VARIABLE: json.dumps(urls)}


def read_private_parameters() -> dict[str, str]:
    """Return the parameters that `build_node_environment` passed to this process. They override ROS parameters."""
    return dict(json.loads(os.environ.get(PRIVATE_PARAMETERS_VARIABLE, "{}")))


def hide_urls(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Return `parameters` with each URL reduced to its scheme."""
    return {
        name: f"{value.partition('://')[0]}://(hidden)" if _is_url(value) else value
        for name, value in parameters.items()
    }


def read_command_line_parameters(arguments: Sequence[str]) -> dict[str, Any]:
    """Return the parameters that `--params-file` and `-p` set in `arguments`, for any node. The last value wins.

    rclpy reports them only after it has created the DDS participant, which is too late to configure DDS.
    """
    import yaml

    from park_core.settings import flatten_parameters
    from park_io.config import PARAMETERS_KEY

    parameters: dict[str, Any] = {}
    for option, argument in pairwise(arguments):
        with suppress(OSError, yaml.YAMLError):  # rclpy.init() reports these
            if option == "--params-file":
                document = yaml.full_load(Path(argument).read_bytes())  # launch_ros writes lists as !!python/tuple
                entries = flatten_parameters(document) if isinstance(document, dict) else {}
                parameters |= {key.partition(PARAMETERS_KEY)[2]: value for key, value in entries.items()}
            elif option in ("-p", "--param"):
                name, _, value = argument.partition(":=")
                parameters[name.rpartition(":")[2]] = yaml.safe_load(value)
    return parameters


def _select_parameters(settings: "Settings", node_name: str) -> dict[str, Any]:
    parameters = settings.to_parameters(only_given=True)
    if settings.site.hub:  # it is in the nodes' own namespace, even if a file shared with vehicles names another
        parameters.pop("site.namespace", None)
    return {
        name: value
        for name, value in parameters.items()
        if node_name == LOT_CAMERA_NODE or not name.startswith("lot_cameras.")
    }


def _is_url(value: object) -> bool:
    return isinstance(value, str) and "://" in value
