"""Starts a site's hub, which fuses its vehicles' and lot cameras' sightings into one slot layer and leases slots."""

from dataclasses import replace

from launch import Action, LaunchContext, LaunchDescription

from park_ros.environment import HUB_NAMESPACE
from park_ros.launching import LaunchOptions, create_launch_description, create_suite_actions, declare_common_arguments


def create_actions(context: LaunchContext) -> list[Action]:
    """Return the actions that run the hub's nodes."""
    options = LaunchOptions.from_context(context)
    return create_suite_actions(replace(options, settings=options.settings.updated({"site.hub": True})))


def generate_launch_description() -> LaunchDescription:
    """Return the description that `ros2 launch` runs."""
    return create_launch_description(declare_common_arguments(HUB_NAMESPACE), create_actions)
