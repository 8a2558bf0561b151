"""Plays a bag to the three nodes."""

from dataclasses import replace
from pathlib import Path

from launch import Action, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument

from park_ros.launching import (
    LaunchOptions,
    create_launch_description,
    create_replay_actions,
    declare_playback_arguments,
)


def create_actions(context: LaunchContext) -> list[Action]:
    """Return the actions that run the nodes and the player."""
    arguments = context.launch_configurations
    options = LaunchOptions.from_context(context)
    settings = options.settings.updated(
        {
            "view.metres_per_pixel": arguments["metres_per_pixel"] or None,
            "view.origin_px": arguments["origin"].replace(",", " ").split() or None,
        }
    )
    return create_replay_actions(replace(options, settings=settings), Path(arguments["bag"]).expanduser())


def generate_launch_description() -> LaunchDescription:
    """Return the description that `ros2 launch` runs."""
    arguments = [
        DeclareLaunchArgument("bag", description="A bag's directory or file"),
        DeclareLaunchArgument("metres_per_pixel", default_value="", description="Scale of an already stitched view"),
        DeclareLaunchArgument("origin", default_value="", description="Pixel of base_link in that view, as U,V"),
        *declare_playback_arguments(),
    ]
    return create_launch_description(arguments, create_actions)
