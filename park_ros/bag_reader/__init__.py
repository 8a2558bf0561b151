"""Reading of MCAP, sqlite3 and ROS 1 bags without ROS."""

from park_ros.bag_reader.bag import Bag, open_bag
from park_ros.bag_reader.files import list_bag_files
from park_ros.bag_reader.prefetch import prefetch_messages

__all__ = ["Bag", "list_bag_files", "open_bag", "prefetch_messages"]
