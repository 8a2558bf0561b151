"""Starts only RViz, for nodes that run elsewhere or for a played `--write-bag` bag."""

from launch import Action, LaunchContext, LaunchDescription

from park_ros.launching import LaunchOptions, create_launch_description, create_rviz_process, declare_common_arguments


def create_actions(context: LaunchContext) -> list[Action]:
    """Return the action that runs RViz."""
    return [create_rviz_process(LaunchOptions.from_context(context))]


def generate_launch_description() -> LaunchDescription:
    """Return the description that `ros2 launch` runs."""
    return create_launch_description(declare_common_arguments(rviz=True), create_actions)
