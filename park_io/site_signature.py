"""Recognises a site file without importing `park_io.site_map`, which takes as long as reading a history."""

from pathlib import Path


def is_site_file(path: Path) -> bool:
    """Return whether `path` starts with SQLite's signature."""
    with path.open("rb") as file:
        return file.read(15) == b"SQLite format 3"
