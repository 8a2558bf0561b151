"""The base class of all nodes, and the function that runs one as a process."""

from park_ros.nodes.common.base.lifecycle import ManagedSubscription
from park_ros.nodes.common.base.node import DISCOVERY_PERIOD_S, SIM_TIME_PREFIX, SuiteNode
from park_ros.nodes.common.base.process import run_node
from park_ros.nodes.common.base.work_queue import WorkQueue

__all__ = ["DISCOVERY_PERIOD_S", "SIM_TIME_PREFIX", "ManagedSubscription", "SuiteNode", "WorkQueue", "run_node"]
