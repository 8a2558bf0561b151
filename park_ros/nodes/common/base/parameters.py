"""The settings as ROS parameters: their descriptors, and changes at run time."""

import sys
from array import array
from collections.abc import Callable, Collection
from typing import Any

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from park_core.errors import InputError
from park_core.settings import Settings, describe_parameter
from park_io.config import RCLPY_PARAMETERS
from park_ros.environment import hide_urls, read_private_parameters

MAX_INTEGER = 2**63 - 1
QOS_PREFIX = "qos_overrides."  # rclpy declares these, with each publisher and subscription


def read_settings(node: Node) -> Settings:
    """Validate the parameter overrides of `node`. One outside all sections is ignored, with a warning.

    An including launch file can set such a parameter for all its nodes. rclpy has no public way to read overrides
    without declaring them, which would publish a URL's password.
    """
    overrides = {}
    for name, parameter in node._parameter_overrides.items():
        if name.partition(".")[0] in Settings.model_fields:
            overrides[name] = parameter.value
        elif name not in RCLPY_PARAMETERS:
            node.get_logger().warning(f"ignored the parameter '{name}', which is in no section of the configuration")
    return Settings().updated(overrides | read_private_parameters())


class NodeParameters:
    """Declares `settings` on `node`, with any URL hidden. Only `runtime_names` can be set, which calls `on_change`."""

    def __init__(
        self, node: Node, settings: Settings, runtime_names: Collection[str], on_change: Callable[[Settings], None]
    ) -> None:
        self._node = node
        self._settings = settings
        self._runtime_names = runtime_names
        self._on_change = on_change
        self._declare_parameters(self._get_values())
        node.add_on_set_parameters_callback(self._validate_parameters)
        node.add_post_set_parameters_callback(self._apply_parameters)

    def replace_settings(self, settings: Settings) -> None:
        """Show `settings` in the parameters, including the read-only ones."""
        previous_values = self._get_values()
        self._settings = settings
        values = self._get_values()
        for name in previous_values.keys() - values.keys():
            self._undeclare_parameter(name)
        self._declare_parameters({name: value for name, value in values.items() if value != previous_values.get(name)})

    def _get_values(self) -> dict[str, Any]:
        """Return the values to declare. An unset run-time parameter is an empty list, so that it can be set."""
        values: dict[str, Any] = {name: [] for name in self._runtime_names}
        values |= hide_urls(self._settings.to_parameters())
        return {name: value for name, value in values.items() if not name.startswith(QOS_PREFIX)}

    def _declare_parameters(self, values: dict[str, Any]) -> None:
        for name, value in values.items():
            self._undeclare_parameter(name)
            descriptor = _build_descriptor(name, value, is_writable=name in self._runtime_names)
            self._node.declare_parameters("", [(name, value, descriptor)], ignore_override=True)

    def _undeclare_parameter(self, name: str) -> None:
        """`Node.undeclare_parameter` refuses read-only parameters."""
        self._node._parameters.pop(name, None)
        self._node._descriptors.pop(name, None)

    def _update_settings(self, parameters: list[Parameter]) -> Settings:
        values = {}
        for parameter in parameters:
            if parameter.name not in self._runtime_names:  # it is being declared
                continue
            if parameter.value is None:
                raise InputError(f"parameter {parameter.name} cannot be deleted; set it to []")
            values[parameter.name] = list(parameter.value) if isinstance(parameter.value, array) else parameter.value
        return self._settings.updated(values) if values else self._settings

    def _validate_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        try:
            self._update_settings(parameters)
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    def _apply_parameters(self, parameters: list[Parameter]) -> None:
        if (settings := self._update_settings(parameters)) != self._settings:
            self._settings = settings
            self._on_change(settings)


def _build_descriptor(name: str, value: object, is_writable: bool) -> ParameterDescriptor:
    description = describe_parameter(name)
    descriptor = ParameterDescriptor(
        description=description.text,
        additional_constraints=description.constraints,
        read_only=not is_writable,
        dynamic_typing=is_writable and isinstance(value, list),  # YAML gives no element type for `[]`
    )
    if type(value) is float:
        minimum, maximum = description.clip_range(sys.float_info.max)
        descriptor.floating_point_range = [FloatingPointRange(from_value=float(minimum), to_value=float(maximum))]
    elif type(value) is int:
        minimum, maximum = description.clip_range(MAX_INTEGER)
        descriptor.integer_range = [IntegerRange(from_value=int(minimum), to_value=int(maximum), step=1)]
    return descriptor
