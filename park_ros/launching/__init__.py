"""The arguments and actions that the launch files share."""

from park_ros.launching.actions import (
    create_launch_description,
    create_playback_actions,
    create_replay_actions,
    create_rviz_process,
    create_suite_actions,
)
from park_ros.launching.arguments import LaunchOptions, declare_common_arguments, declare_playback_arguments

__all__ = [
    "LaunchOptions",
    "create_launch_description",
    "create_playback_actions",
    "create_replay_actions",
    "create_rviz_process",
    "create_suite_actions",
    "declare_common_arguments",
    "declare_playback_arguments",
]
