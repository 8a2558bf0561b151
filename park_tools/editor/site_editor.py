"""The server's side of editing a site file."""

from contextlib import closing
from pathlib import Path

from park_core.errors import InputError
from park_core.settings import Settings
from park_core.slot import Slot
from park_io.site_map import (
    EDIT_LIST,
    EDITABLE_TAGS,
    MAX_SIDE_M,
    MIN_SIDE_M,
    SiteFile,
    is_writable,
    save_edits,
)
from park_perception.slot_map import SlotMap, Track
from park_tools.editor.background import Background
from park_tools.editor.interface import Document, EncodedImage

CORNER_DECIMALS = 4  # as in the site file


class SiteEditor:
    """Shows the slots of the site file `output_path`, and saves edits of them. It does not keep the file open."""

    def __init__(self, path: Path, settings: Settings) -> None:
        """Raise `InputError` if `path` is no site file, or cannot be written."""
        self.output_path = path
        self.actions = {"save": self.save_slots}
        self._settings = settings
        self._background = Background(path)
        if not is_writable(path):
            raise InputError(f"site file {path} cannot be edited: it or its directory is read-only")

    def build_document(self) -> Document:
        """Return the site as it is stored now."""
        self._background = Background(self.output_path)
        return {
            "mode": "site",
            "tags": EDITABLE_TAGS,
            "side_limits_m": (MIN_SIDE_M, MAX_SIDE_M),
            "floor_height_m": self._settings.mapper.floor_height_m,
            "background": self._background.build_document(),
            **self._read_slots(),
        }

    def get_image(self, name: str) -> EncodedImage | None:
        """Return the background tile called `name`, or None."""
        return self._background.get_image(name)

    def save_slots(self, body: bytes) -> Document:
        """Store the JSON list of edits in `body`, and return the slots that result."""
        save_edits(self.output_path, EDIT_LIST.validate_json(body))
        return self._read_slots()

    def _read_slots(self) -> Document:
        with closing(SiteFile(self.output_path)) as site:
            tracks = site.read_tracks()
        published = {slot.id: slot for slot in SlotMap(self._settings.mapper, tracks).slots(0)}
        slots = [_serialise_track(track, published.get(track.id)) for track in tracks]
        return {"frame": site.frame, "slots": slots, "warnings": site.warnings}


def _serialise_track(track: Track, slot: Slot | None) -> Document:
    """Return the page's record of `track`. `slot` is its published form, if it has one."""
    outline = slot.outline if slot and not track.locked else track.outline
    return {
        "id": track.id,
        "corners": outline.corners.round(CORNER_DECIMALS).tolist(),
        "state": track.state,
        "published": slot is not None,
        "locked": track.locked,
        "deleted": track.deleted,
        "tags": track.tags,
    }
