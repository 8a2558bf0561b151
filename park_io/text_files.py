"""Reading of small text files that users edit."""

from pathlib import Path
from typing import Any

import yaml

from park_core.errors import InputError

MAX_BYTES = 1 << 20


class _StrictLoader(yaml.SafeLoader):
    """Rejects repeated keys and aliases, which PyYAML accepts but ROS does not."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            raise InputError("YAML aliases are not supported, as in ROS")
        return super().compose_node(parent, index)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        keys = set()
        for key, _ in node.value:
            if str(key.value) in keys:
                raise InputError(f"line {key.start_mark.line + 1}: '{key.value}' is given twice")
            keys.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_small_file(path: Path) -> bytes:
    """Return the content of `path`, or raise `InputError` if it exceeds `MAX_BYTES`."""
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError("the file is over 1 MiB, the limit for a configuration or calibration")
    return content


def read_small_text(path: Path) -> str:
    """Return the UTF-8 text of a small file, with each line ended by a line feed."""
    return "\n".join(read_small_file(path).decode("utf-8-sig", errors="replace").splitlines()) + "\n"


def parse_yaml(text: str | bytes) -> Any:
    """Parse one YAML document. An empty document gives an empty mapping."""
    try:
        return yaml.load(text, _StrictLoader) or {}
    except yaml.MarkedYAMLError as error:  # its full text quotes the line, which may hold a password
        location = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise InputError(f"not valid YAML: {location}{error.problem}") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"not valid YAML: {' '.join(str(error).split())}") from error
