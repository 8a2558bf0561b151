"""Builds the launch actions that start the nodes, RViz and the bag player."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from ament_index_python import get_packages_with_prefixes
from launch import Action, LaunchContext, LaunchDescription
from launch.actions import ExecuteProcess, GroupAction, OpaqueFunction
from launch.logging import launch_config
from launch_ros.actions import Node
from launch_ros.substitutions import ExecutableInPackage

from park_core.errors import InputError
from park_ros.bag_reader import open_bag
from park_ros.environment import (
    PACKAGE,
    RESTART_DELAY_S,
    STATE_DIRECTORY_VARIABLE,
    VIEW_FRAME,
    VIEW_FRAMES_TOPIC,
    build_node_environment,
    build_node_parameters,
    get_node_names,
    get_share_directory,
)
from park_ros.launching.arguments import LaunchOptions
from park_ros.launching.supervision import Supervisor, report_errors
from park_ros.topics import TF, TF_STATIC, get_tf_topics

SUBSCRIBER_TIMEOUT_S = 60


def create_launch_description(
    arguments: Sequence[Action], create_actions: Callable[[LaunchContext], list[Action]]
) -> LaunchDescription:
    """Declare `arguments` and run `create_actions` in a scope, so that no default reaches an including launch file."""
    return LaunchDescription([GroupAction([*arguments, OpaqueFunction(function=report_errors(create_actions))])])


def create_suite_actions(options: LaunchOptions, supervisor: Supervisor | None = None) -> list[Action]:
    """Return the actions that run the nodes, and RViz if requested."""
    supervisor = supervisor or Supervisor()
    environment = {**options.environment, STATE_DIRECTORY_VARIABLE: launch_config.log_dir}
    actions = []
    for name in get_node_names(options.settings):
        parameters = build_node_parameters(options.settings, name)
        node = Node(
            package=PACKAGE,
            executable=name,
            namespace=options.namespace,
            parameters=[parameters] if parameters else None,  # rcl rejects a file without parameters
            ros_arguments=["--log-level", options.log_level],
            output="screen",
            additional_env=environment | build_node_environment(options.settings, name),
            respawn=True,
            respawn_delay=RESTART_DELAY_S,
        )
        actions += supervisor.add_node(node, name)
    if options.rviz:
        actions += supervisor.add_optional_process(create_rviz_process(options))
    return actions


def create_replay_actions(options: LaunchOptions, bag_path: Path) -> list[Action]:
    """Return the actions that play a bag to the nodes, which keep running after it ends."""
    with open_bag(bag_path) as bag:
        inputs = bag.find_input_topics(options.settings)
        topic_options = [f"--topic={topic}" for topic in bag.get_required_topics(inputs, options.settings)]
    settings = options.settings.updated(inputs.to_parameters() | {"use_sim_time": True})
    arguments = str(bag_path), f"--rate={options.rate}", f"--wait-s={SUBSCRIBER_TIMEOUT_S}", *topic_options
    return create_playback_actions(replace(options, settings=settings), "play", *arguments)


def create_playback_actions(options: LaunchOptions, command: str, *arguments: str) -> list[Action]:
    """Return the actions that run the nodes, and the `park` command that feeds them. They outlast its success."""
    process = ExecuteProcess(
        cmd=[ExecutableInPackage("park", PACKAGE), command, *arguments],
        output="screen",
        additional_env=dict(options.environment),
    )
    supervisor = Supervisor()
    return [*create_suite_actions(options, supervisor), *supervisor.add_required_process(process, f"park {command}")]


def create_rviz_process(options: LaunchOptions) -> Node:
    """Return the action that runs RViz with the suite's displays."""
    if "rviz2" not in get_packages_with_prefixes():
        raise InputError("rviz is true, but the package rviz2 is not installed")
    tf_topic, _ = get_tf_topics(options.settings)
    return Node(
        package="rviz2",
        executable="rviz2",
        namespace=options.namespace,
        arguments=["-d", str(get_share_directory() / "rviz" / "parking.rviz"), "-f", VIEW_FRAME],
        parameters=[{"use_sim_time": True}] if options.settings.use_sim_time else None,
        remappings=[(TF, tf_topic), (TF_STATIC, VIEW_FRAMES_TOPIC)],
        additional_env=dict(options.environment),
    )
