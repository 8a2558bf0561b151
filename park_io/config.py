"""The configuration file: ROS parameters in YAML."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import yaml

from park_core.errors import InputError, prefix_errors
from park_core.settings import Settings, flatten_parameters, nest_parameters
from park_io.output_files import write_output
from park_io.text_files import parse_yaml, read_small_file

PARAMETERS_KEY = ".ros__parameters."
RCLPY_PARAMETERS = ("start_type_description_service",)  # `ros2 param dump` writes them, but they are not settings
PATH_PARAMETERS = (
    ".model",
    ".calibration",
    ".extrinsics",
    ".mask",
    ".file",
    ".lanelet2",
    ".layout",
    ".reference",
    ".background",
    ".video",
)


def load_settings(path: Path | None) -> Settings:
    """Return the default settings, updated from the parameters file at `path` if one is given.

    A section for a single node applies to all nodes. A relative path in the file starts at the file's directory.
    """
    if path is None:
        return Settings()
    with prefix_errors(path):
        return _resolve_paths(Settings().updated(_read_parameters(path)), path.parent)


def apply_shared_parameters(settings: Settings, path: Path, node_names: Collection[str]) -> Settings:
    """Return `settings` updated from a file that also configures other nodes.

    The entries that apply are those under one of `node_names`, and the wildcard entries in a section of `Settings`.
    """
    wildcard_parameters: dict[str, Any] = {}
    node_parameters: dict[str, Any] = {}
    with prefix_errors(path):
        for node_pattern, name, value in _read_entries(path):
            node_name = re.split(r"[/.]", node_pattern)[-1]
            if node_name in node_names:
                _add_parameter(node_parameters, name, value)
            elif node_name in ("*", "**") and name.partition(".")[0] in Settings.model_fields:
                wildcard_parameters[name] = value
        return _resolve_paths(settings.updated(wildcard_parameters | node_parameters), path.parent)


def write_parameters(path: Path, parameters: dict[str, Any]) -> None:
    """Write `parameters`, given by dotted name, as a ROS parameters file for all nodes."""
    write_output(path, yaml.safe_dump({"/**": {"ros__parameters": nest_parameters(parameters)}}, sort_keys=False))


def _read_parameters(path: Path) -> dict[str, Any]:
    parameters: dict[str, Any] = {}
    for _, name, value in _read_entries(path):
        _add_parameter(parameters, name, value)
    return parameters


def _read_entries(path: Path) -> Iterator[tuple[str, str, Any]]:
    """Yield each entry's node pattern, parameter name and value."""
    document = parse_yaml(read_small_file(path))
    if not isinstance(document, dict):
        raise InputError("expected '/**:', and 'ros__parameters:' under it")
    for key, value in flatten_parameters(document).items():
        node_pattern, separator, name = key.partition(PARAMETERS_KEY)
        if value is None and (not separator or name in Settings.model_fields):
            continue  # a heading whose lines are all commented out
        if not separator:
            raise InputError(f"'{key}' must be under '/**:' and 'ros__parameters:'")
        if name not in RCLPY_PARAMETERS:
            yield node_pattern, name, value


def _add_parameter(parameters: dict[str, Any], name: str, value: object) -> None:
    if name in parameters and parameters[name] != value:
        raise InputError(f"parameter '{name}' has two values, but all nodes share one configuration")
    parameters[name] = value


def _resolve_paths(settings: Settings, directory: Path) -> Settings:
    return settings.updated(
        {
            name: str((directory / Path(value).expanduser()).resolve())
            for name, value in settings.to_parameters().items()
            if name.endswith(PATH_PARAMETERS) and value and "://" not in value
        }
    )
