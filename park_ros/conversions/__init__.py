"""Conversions between ROS messages and the project's types."""

from park_ros.conversions.camera_info import convert_camera_info
from park_ros.conversions.free_space import (
    FREE_SPACE_TOPIC,
    FREE_SPACE_UPDATES_TOPIC,
    FreeSpaceFollower,
    FreeSpaceMessages,
)
from park_ros.conversions.from_parking import (
    MAX_SIGHTINGS,
    convert_changes,
    convert_choice,
    convert_forecast,
    convert_inhibition,
    convert_lease_response,
    convert_observation,
    convert_observation_prefix,
    convert_park_goal,
    convert_pick_up,
    convert_request,
    convert_slots,
)
from park_ros.conversions.from_standard import (
    Message,
    add_pose,
    convert_pose,
    convert_stamp,
    get_frame_id,
)
from park_ros.conversions.images import DecodingImage, decode_image_message
from park_ros.conversions.markers import Markers
from park_ros.conversions.missions import (
    build_leave_feedback_fields,
    build_park_feedback_fields,
    build_result_fields,
    convert_feedback,
    convert_result,
)
from park_ros.conversions.occupancy_grid import OCCUPANCY_GRID, UPDATES_SUFFIX, add_obstacle_message
from park_ros.conversions.to_parking import MANOEUVRE_CODES, TYPE_CODES, LayerMessages, Messages
from park_ros.conversions.to_standard import StandardMessages, get_message_class
from park_ros.conversions.typestore import get_bag_message_class, load_typestore

__all__ = [
    "FREE_SPACE_TOPIC",
    "FREE_SPACE_UPDATES_TOPIC",
    "MANOEUVRE_CODES",
    "MAX_SIGHTINGS",
    "OCCUPANCY_GRID",
    "TYPE_CODES",
    "UPDATES_SUFFIX",
    "DecodingImage",
    "FreeSpaceFollower",
    "FreeSpaceMessages",
    "LayerMessages",
    "Markers",
    "Message",
    "Messages",
    "StandardMessages",
    "add_obstacle_message",
    "add_pose",
    "build_leave_feedback_fields",
    "build_park_feedback_fields",
    "build_result_fields",
    "convert_camera_info",
    "convert_changes",
    "convert_choice",
    "convert_feedback",
    "convert_forecast",
    "convert_inhibition",
    "convert_lease_response",
    "convert_observation",
    "convert_observation_prefix",
    "convert_park_goal",
    "convert_pick_up",
    "convert_pose",
    "convert_request",
    "convert_result",
    "convert_slots",
    "convert_stamp",
    "decode_image_message",
    "get_bag_message_class",
    "get_frame_id",
    "get_message_class",
    "load_typestore",
]
