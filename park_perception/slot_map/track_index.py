"""A spatial index of tracks, whose query cost is independent of the map's size."""

from collections import defaultdict
from itertools import product

from park_core.arrays import Floats
from park_perception.slot_map.track import Track

CELL_M = 8.0
MAX_HALF_ENTRANCE_M = 4.0  # add it to a radius that applies to the middle of an entrance


class TrackIndex:
    """Tracks by id, and by the grid cell of their first corner."""

    def __init__(self) -> None:
        self.by_id: dict[int, Track] = {}
        self._cells: dict[tuple[int, int], dict[int, Track]] = defaultdict(dict)
        self._cell_by_id: dict[int, tuple[int, int]] = {}

    def insert_track(self, track: Track) -> None:
        """Insert `track`, or update its grid cell after its outline changes."""
        x, y, _ = track.outline.vertices[0]
        cell = int(x // CELL_M), int(y // CELL_M)
        if self._cell_by_id.get(track.id, cell) != cell:
            self.remove_track(track.id)
        self._cell_by_id[track.id] = cell
        self.by_id[track.id] = self._cells[cell][track.id] = track

    def remove_track(self, track_id: int) -> None:
        """Remove a track, if it is present."""
        if self.by_id.pop(track_id, None):
            del self._cells[self._cell_by_id.pop(track_id)][track_id]

    def find_nearby(self, points: Floats, radius_m: float) -> list[Track]:
        """Return, in id order, a superset of the tracks whose first corner is within `radius_m` of `points` (N, 3).

        Height is ignored.
        """
        spans = {
            ((x - radius_m) // CELL_M, (y - radius_m) // CELL_M, (x + radius_m) // CELL_M, (y + radius_m) // CELL_M)
            for x, y in points[:, :2].tolist()
        }
        found: dict[int, Track] = {}
        for min_x, min_y, max_x, max_y in spans:
            for cell in product(range(int(min_x), int(max_x) + 1), range(int(min_y), int(max_y) + 1)):
                if cell in self._cells:
                    found.update(self._cells[cell])
        return [found[track_id] for track_id in sorted(found)]
