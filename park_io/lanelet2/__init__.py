"""Parking spaces and lanes in Lanelet2 maps."""

from park_io.lanelet2.georeference import Georeference
from park_io.lanelet2.lanes import read_lanes
from park_io.lanelet2.osm import OsmMap
from park_io.lanelet2.spaces import add_spaces, read_spaces

__all__ = ["Georeference", "OsmMap", "add_spaces", "read_lanes", "read_spaces"]
