"""Message classes for reading and writing bags without ROS, including this package's own."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from park_ros.conversions.from_standard import Message

PACKAGE_DIRECTORY = Path(__file__).resolve().parent.parent
# An installed package holds the definitions itself. In a checkout they are beside it.
DEFINITION_PATHS = [*PACKAGE_DIRECTORY.glob("msg/*.msg")] or [*PACKAGE_DIRECTORY.parent.glob("msg/*.msg")]
GRID_UPDATE = "map_msgs/msg/OccupancyGridUpdate"  # not among rosbags' types
GRID_UPDATE_DEFINITION = "std_msgs/Header header\nint32 x\nint32 y\nuint32 width\nuint32 height\nint8[] data\n"


@cache
def load_typestore() -> Typestore:
    """Return Jazzy's message types, with this package's and `OccupancyGridUpdate` added."""
    store = get_typestore(Stores.ROS2_JAZZY)
    store.register(get_types_from_msg(GRID_UPDATE_DEFINITION, GRID_UPDATE))
    for path in DEFINITION_PATHS:
        store.register(get_types_from_msg(path.read_text(encoding="utf-8"), f"valet_parking/msg/{path.stem}"))
    return store


@cache
def get_bag_message_class(type_name: str) -> Callable[..., Message]:
    """Return a constructor for rosbags' class of `type_name`. Like rclpy's, it gives defaults to omitted fields."""
    fields = dict(load_typestore().fielddefs[type_name][1])
    defaults = {name: _build_default(*description) for name, description in fields.items()}
    if type_name == "geometry_msgs/msg/Quaternion":
        defaults["w"] = 1.0
    dtypes = {name: default.dtype for name, default in defaults.items() if isinstance(default, np.ndarray)}

    def create_message(**values: Any) -> Message:
        values |= {name: np.asarray(values[name], dtypes[name]) for name in values.keys() & dtypes.keys()}
        return load_typestore().types[type_name](**defaults | values)

    return create_message


def _build_default(node_type: Nodetype, detail: Any) -> Any:
    if node_type == Nodetype.BASE:
        return "" if detail[0] == "string" else np.dtype(detail[0].replace("byte", "uint8")).type().item()
    if node_type == Nodetype.NAME:
        return get_bag_message_class(detail)()
    element_type, element_detail = detail[0]
    length = detail[1] if node_type == Nodetype.ARRAY else 0
    if element_type == Nodetype.BASE and element_detail[0] != "string":
        return np.zeros(length, element_detail[0])
    return [_build_default(element_type, element_detail) for _ in range(length)]
