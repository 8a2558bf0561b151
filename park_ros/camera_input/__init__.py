"""Conversion of camera messages into synchronised image sets, and checks of those inputs."""

from park_ros.camera_input.camera_feed import CameraFeed, find_fixed_frame
from park_ros.camera_input.image_source import ImageSource
from park_ros.camera_input.replay_checks import check_inputs, list_input_warnings, list_replay_warnings

__all__ = [
    "CameraFeed",
    "ImageSource",
    "check_inputs",
    "find_fixed_frame",
    "list_input_warnings",
    "list_replay_warnings",
]
