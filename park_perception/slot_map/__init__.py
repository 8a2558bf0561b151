"""The slot map, which fuses sightings into slots with stable ids."""

from park_perception.slot_map.edits import SlotEdit
from park_perception.slot_map.obstacles import ObstacleGrid
from park_perception.slot_map.overlaps import are_conflicting
from park_perception.slot_map.slot_map import SlotMap
from park_perception.slot_map.track import Track
from park_perception.slot_map.track_index import TrackIndex

__all__ = ["ObstacleGrid", "SlotEdit", "SlotMap", "Track", "TrackIndex", "are_conflicting"]
