"""Replay of a bag through the pipeline, without ROS."""

from park_ros.replay.output_bag import OutputBag
from park_ros.replay.replay import Replay

__all__ = ["OutputBag", "Replay"]
