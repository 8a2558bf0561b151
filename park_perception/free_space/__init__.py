"""What the detector's surface shows beyond the paint: obstacles in slots, slot depths, and the free-space grid."""

from park_perception.free_space.contacts import GroundViewBuilder
from park_perception.free_space.free_space_map import FreeSpaceMap
from park_perception.free_space.ground_mapper import GroundMapper

__all__ = ["FreeSpaceMap", "GroundMapper", "GroundViewBuilder"]
