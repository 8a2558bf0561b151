"""Conversion between nested sections and dotted parameter names."""

from collections.abc import Mapping
from typing import Any


def flatten_parameters(tree: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """Convert `{"a": {"b": 1}}` to `{"a.b": 1}`, with `prefix` before each name."""
    parameters: dict[str, Any] = {}
    for key, value in tree.items():
        if isinstance(value, Mapping):
            parameters |= flatten_parameters(value, f"{prefix}{key}.")
        else:
            parameters[f"{prefix}{key}"] = value
    return parameters


def nest_parameters(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Convert `{"a.b": 1}` to `{"a": {"b": 1}}`."""
    tree: dict[str, Any] = {}
    for name, value in parameters.items():
        *section_names, key = name.split(".")
        section = tree
        for section_name in section_names:
            section = section.setdefault(section_name, {})
        section[key] = value
    return tree
