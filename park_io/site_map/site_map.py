"""A slot map that is loaded from its site file and Lanelet2 map, and keeps the site file up to date."""

import time
from collections.abc import Iterable
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path

from park_core.arrays import Image
from park_core.changes import Changes
from park_core.errors import InputError
from park_core.free_space import FreeSpaceGrid, TileKey
from park_core.settings import Settings
from park_core.slot import Observation, Outline, Slot
from park_io.site_map.connection import is_writable
from park_io.site_map.site_file import SiteFile
from park_io.site_map.slots_json import read_layer, read_layer_free_space
from park_io.site_signature import is_site_file
from park_perception.free_space import FreeSpaceMap
from park_perception.slot_map import SlotEdit, SlotMap, Track, TrackIndex, are_conflicting

CONFLICT_RADIUS_M = 10.0
MIN_CLOCK_ID = 1_000_000  # above the ids of stored and surveyed slots
CLOCK_ID_COUNT = 2_000_000_000  # so that ids fit a marker's int32
NS_PER_CLOCK_ID = 1_000_000  # a mapper creates far fewer than one track per millisecond


class SiteMap:
    """The slot map `map` and the grid `free_space`, with their storage.

    Without `site.file`, or unless `writable`, nothing is stored.
    """

    def __init__(
        self,
        settings: Settings,
        writable: bool,
        first_number: int = 0,
        *,
        atomic: bool = False,
        start_time_ns: int | None = None,
    ) -> None:
        """Load the site. Change sets are numbered from `first_number`.

        If `atomic`, the file changes only at `commit_run`. Where no file records the ids, `start_time_ns` (wall
        time) selects the first new id, so that a restarted mapper does not reuse one.
        """
        self.warnings: list[str] = []
        self._is_atomic = atomic
        self._file: SiteFile | None = None
        self._stored_tracks = TrackIndex()  # as loaded
        self._stored_latency_s: float | None = None
        self._deleted_outlines: dict[int, Outline] = {}  # as recorded, of the slots that were deleted in this run
        self._stamp_ns = 0  # of the last observation
        self.free_space = FreeSpaceMap(settings.mapper.floor_height_m)
        with ExitStack() as stack:
            tracks, last_id = self._load_tracks(settings, writable, stack)
            if settings.site.lanelet2 and not tracks:
                from park_io.lanelet2 import read_spaces

                spaces = read_spaces(Path(settings.site.lanelet2), settings.site.origin_deg)
                tracks = [Track.from_survey(slot_id, outline) for slot_id, outline in enumerate(spaces, last_id + 1)]
            if start_time_ns is not None and not self._file:
                last_id = max(last_id, MIN_CLOCK_ID + start_time_ns // NS_PER_CLOCK_ID % CLOCK_ID_COUNT)
            self.map = SlotMap(settings.mapper, tracks, last_id, first_number, settings.vehicle)
            self.map.latency_s = self._stored_latency_s
            stack.pop_all()
        self._newest_stored_ns = max((track.last_checked_ns for track in self._stored_tracks.by_id.values()), default=0)
        self._last_initial_id = self.map.last_id
        if self._file:
            self.apply_edits(self._file.pop_edits())  # left by an editor that was killed

    def get_last_stamps_ns(self) -> dict[str, int]:
        """Return the stamp of the newest stored sighting, by source."""
        return self._file.read_last_stamps_ns() if self._file else {}

    def record_observation(self, observation: Observation) -> None:
        """Queue the sightings of a fused `observation` for the site file."""
        self._stamp_ns = observation.stamp_ns
        if file := self._get_output_file():
            file.record_sightings(observation)

    def record_mosaic(self, tiles: Iterable[tuple[TileKey, Image]]) -> None:
        """Add the BGRA `tiles` of the ground to the site file's mosaic, as of the last observation."""
        if file := self._get_output_file():
            file.record_mosaic(tiles, self._stamp_ns)

    def apply_edits(self, edits: Iterable[SlotEdit]) -> None:
        """Apply a user's `edits` to the map, and queue the edited slots for the site file."""
        file = self._get_output_file()
        for edit in edits:
            had_track = edit.slot_id in self.map.tracks.by_id
            track = self.map.tracks.by_id.get(self.map.apply_edit(edit))
            if file and track:
                file.record_track(track, is_dormant=track.deleted)
                if track.deleted:
                    self._deleted_outlines[track.id] = track.outline
            elif file and had_track:
                file.record_deletion(edit.slot_id)

    def pop_changes(self, now_ns: int) -> Changes | None:
        """Return the layer's changes since the last call, and queue them for the site file."""
        changes = self.map.layer.pop_changes(now_ns)
        file = self._get_output_file()
        if changes and file:
            for slot in changes.slots:
                self._record_slot(file, slot.id, now_ns)
            for slot_id in changes.removed:
                self._record_slot(file, slot_id, now_ns)
            if self.map.last_id > file.last_id and not self._is_atomic:
                with suppress(InputError):  # the periodic commit reports it
                    self.commit()  # reserves the new ids before they are published
        return changes

    def commit(self) -> None:
        """Apply an editor's pending edits, and write the queued rows. An atomic run hides them until `commit_run`."""
        if file := self._get_output_file():
            self.apply_edits(file.pop_edits())
            self._record_moved_deletions(file)
            file.record_tiles(self.free_space.pop_unsaved_tiles(), self._stamp_ns)
            file.commit(self.map.last_id, latency_s=self.map.latency_s)

    def commit_run(self) -> None:
        """Write the queued rows permanently, and close the site file."""
        if file := self._file:
            self._file = None
            with closing(file):
                if not self.map.hides_stored_slots:
                    file.record_tiles(self.free_space.pop_unsaved_tiles(), self._stamp_ns)
                    file.commit(self.map.last_id, final=True, latency_s=self.map.latency_s)

    def close(self) -> None:
        """Close the site file. An atomic run is discarded unless `commit_run` was called; any other is committed."""
        if self._file and self._is_atomic:
            self._file.close()
            self._file = None
        self.commit_run()

    def _load_tracks(self, settings: Settings, writable: bool, stack: ExitStack) -> tuple[list[Track], int]:
        """Return the stored tracks and the last id. A file that is kept open for writing is added to `stack`."""
        path = Path(settings.site.file)
        if not settings.site.file or not (writable or path.exists()):
            return [], 0
        if writable and path.exists() and not is_writable(path):
            if self._is_atomic:
                raise InputError(f"site file {path} cannot be written: it or its directory is read-only")
            self.warnings.append(f"site file {path} is read-only, so changes are not saved")
            writable = False
        file = stack.enter_context(closing(SiteFile(path, settings.frames.map, writable, self._is_atomic)))
        tracks = file.read_tracks()
        self._stored_latency_s = file.read_latency_s()
        self.free_space = FreeSpaceMap(settings.mapper.floor_height_m, file.read_free_space())
        self.warnings = file.warnings = self.warnings + file.warnings  # one list, since the file may add more
        if writable:
            self._file = file
            for track in tracks:
                self._stored_tracks.insert_track(replace(track, mean=replace(track.mean)))
        else:
            file.close()
        return tracks, file.last_id

    def _get_output_file(self) -> SiteFile | None:
        """Return the writable file, or None while the map is not in the stored site's frame."""
        return None if self.map.hides_stored_slots else self._file

    def _record_moved_deletions(self, file: SiteFile) -> None:
        """Queue the deleted slots that a loop closure has moved. The layer's changes do not include them."""
        for slot_id, outline in self._deleted_outlines.items():
            track = self.map.tracks.by_id.get(slot_id)
            if track and track.deleted and track.outline is not outline:
                self._deleted_outlines[slot_id] = track.outline
                file.record_track(track, is_dormant=True)

    def _record_slot(self, file: SiteFile, slot_id: int, now_ns: int) -> None:
        track = self.map.tracks.by_id.get(slot_id)
        if track is None:
            if slot_id > self._last_initial_id:  # merged into an older slot, or discarded by the localiser
                file.record_deletion(slot_id)
            return
        if track.unpainted:  # it lasts only as long as the vehicles beside it stay
            return
        stored = self._stored_tracks.by_id.get(slot_id)
        if stored is None or not self._is_newer(stored, track, now_ns):
            is_dormant = slot_id not in self.map.layer.slots or self._conflicts_with_newer_slot(track, now_ns)
            file.record_track(track, is_dormant)

    def _is_newer(self, stored: Track, track: Track, now_ns: int) -> bool:
        """Return whether `stored` is based on a later view than `track` at `now_ns`, as when an old bag is replayed."""
        if stored.last_checked_ns < now_ns and stored.last_checked_ns <= track.last_checked_ns:
            return False
        return self._is_atomic or stored.last_checked_ns <= time.time_ns()  # live data replaces a wrong clock's

    def _conflicts_with_newer_slot(self, track: Track, now_ns: int) -> bool:
        if track.last_checked_ns > self._newest_stored_ns or not track.frame_count:
            return False
        return any(
            stored.id != track.id
            and stored.confirmed
            and self._is_newer(stored, track, now_ns)
            and are_conflicting(stored.outline, track.outline)
            for stored in self._stored_tracks.find_nearby(track.outline.centre[None], CONFLICT_RADIUS_M)
        )


def read_any_layer(path: Path, settings: Settings) -> tuple[str, list[Slot]]:
    """Return the frame and the slots of a site file or a `slots.json`."""
    if not is_site_file(path):
        return read_layer(path)
    with closing(SiteFile(path)) as site:
        return site.frame, SlotMap(settings.mapper, site.read_tracks()).slots(0)


def read_any_free_space(path: Path) -> list[FreeSpaceGrid]:
    """Return the tiles of the free-space grid in a site file or a `slots.json`. There may be none."""
    if not is_site_file(path):
        return read_layer_free_space(path)
    with closing(SiteFile(path)) as site:
        return site.read_free_space()
