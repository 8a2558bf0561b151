"""Saves a user's edits in a site file, whether or not a mapper has it open."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from park_core.errors import InputError
from park_core.settings import Settings
from park_io.site_map.connection import SiteLockedError
from park_io.site_map.edit_queue import MAPPER_TIMEOUT_S, EditRecord, send_edits
from park_io.site_map.site_file import SiteFile
from park_io.site_map.site_map import SiteMap


def save_edits(path: Path, records: Sequence[EditRecord], timeout_s: float = MAPPER_TIMEOUT_S) -> None:
    """Store all of `records` in the site file `path`, or raise `InputError` and store none.

    If a mapper holds the file, it applies them, and has `timeout_s` to do so.
    """
    with closing(SiteFile(path)) as file:
        settings = Settings().updated({"site.file": str(path), "frames.map": file.frame})
        unknown_ids = {record.id for record in records} - file.read_slot_ids() - {0}
    if unknown_ids:
        raise InputError(f"{path} has no slot {min(unknown_ids)}; a mapper may have merged it into another")
    try:
        site = SiteMap(settings, writable=True, atomic=True)
    except SiteLockedError:
        send_edits(path, records, timeout_s)
        return
    with closing(site):
        site.apply_edits([record.to_edit() for record in records])
        site.commit_run()
