"""Driving distances and routes along the aisles."""

from park_predict.routing.aisle_graph import AisleGraph, compute_entry_points
from park_predict.routing.drivable_map import Lane
from park_predict.routing.route_tree import Route, RouteTree
from park_predict.routing.router import DIRECT_RANGE_M, Router, compute_aisle_points

__all__ = [
    "DIRECT_RANGE_M",
    "AisleGraph",
    "Lane",
    "Route",
    "RouteTree",
    "Router",
    "compute_aisle_points",
    "compute_entry_points",
]
