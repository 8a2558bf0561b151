"""Starts the three nodes on a vehicle's live cameras."""

from launch import Action, LaunchContext, LaunchDescription

from park_ros.launching import LaunchOptions, create_launch_description, create_suite_actions, declare_common_arguments


def create_actions(context: LaunchContext) -> list[Action]:
    """Return the actions that run the nodes."""
    return create_suite_actions(LaunchOptions.from_context(context))


def generate_launch_description() -> LaunchDescription:
    """Return the description that `ros2 launch` runs."""
    return create_launch_description(declare_common_arguments(), create_actions)
