"""Persistent storage of the slot map: the site file and `slots.json`."""

from park_io.site_map.connection import convert_database_errors, is_writable
from park_io.site_map.edit_queue import EDIT_LIST, EDITABLE_TAGS, MAX_SIDE_M, MIN_SIDE_M, EditRecord
from park_io.site_map.editing import save_edits
from park_io.site_map.mosaic_tiles import MOSAIC_TILE_PX, TILE_SIDE_M
from park_io.site_map.site_file import SiteFile
from park_io.site_map.site_history import (
    append_count,
    find_recent_counts_files,
    read_counts_file,
    read_recent_history,
    read_site_history,
)
from park_io.site_map.site_map import SiteMap, read_any_free_space, read_any_layer
from park_io.site_map.slots_json import read_layer, serialise_slot, write_layer
from park_io.site_signature import is_site_file

__all__ = [
    "EDITABLE_TAGS",
    "EDIT_LIST",
    "MAX_SIDE_M",
    "MIN_SIDE_M",
    "MOSAIC_TILE_PX",
    "TILE_SIDE_M",
    "EditRecord",
    "SiteFile",
    "SiteMap",
    "append_count",
    "convert_database_errors",
    "find_recent_counts_files",
    "is_site_file",
    "is_writable",
    "read_any_free_space",
    "read_any_layer",
    "read_counts_file",
    "read_layer",
    "read_recent_history",
    "read_site_history",
    "save_edits",
    "serialise_slot",
    "write_layer",
]
