"""Runs the three nodes and a simulated car that follows them into a slot, in a ROS domain of their own."""

from dataclasses import replace
from pathlib import Path

from launch import Action, LaunchContext, LaunchDescription
from launch.actions import LogInfo
from launch.logging import launch_config

from park_ros.environment import DEMO_PARAMETERS, create_isolated_domain
from park_ros.launching import (
    LaunchOptions,
    create_launch_description,
    create_playback_actions,
    declare_playback_arguments,
)


def create_actions(context: LaunchContext) -> list[Action]:
    """Return the actions that run the nodes and the simulator."""
    options = LaunchOptions.from_context(context)
    site_file = Path(launch_config.log_dir, "demo.sqlite")  # new for each launch, so its ids start at 1
    settings = options.settings.updated(DEMO_PARAMETERS | {"site.file": str(site_file), "site.write_on_sim_time": True})
    options = replace(options, settings=settings, environment=create_isolated_domain())
    arguments = ["--attach", f"--namespace={options.namespace or '/'}", f"--rate={options.rate}"]
    if config := context.launch_configurations["config"]:
        arguments.append(f"--config={Path(config).expanduser()}")
    return [
        LogInfo(msg=f"Simulating a drive. To join the demo, set ROS_DOMAIN_ID={options.environment['ROS_DOMAIN_ID']}"),
        *create_playback_actions(options, "demo", *arguments),
    ]


def generate_launch_description() -> LaunchDescription:
    """Return the description that `ros2 launch` runs."""
    return create_launch_description(declare_playback_arguments(), create_actions)
