"""Connections to a site file's database, and the lock that admits one writer."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from park_core.errors import InputError


class SiteLockedError(InputError):
    """Another process holds the writer's lock on the site file."""


@contextmanager
def convert_database_errors(path: Path) -> Iterator[None]:
    """Turn a SQLite error inside the block into an `InputError` that names `path`."""
    try:
        yield
    except sqlite3.Error as error:
        raise InputError(f"site file {path}: {error}") from error


def is_writable(path: Path) -> bool:
    """Return whether the existing database `path` can be written, which needs journal files in its directory."""
    return os.access(path, os.W_OK) and os.access(path.resolve().parent, os.W_OK)


def connect_database(path: Path, writable: bool) -> sqlite3.Connection:
    """Connect to the existing database `path`. Unless `writable`, this works in a read-only directory too."""
    path = path.resolve(strict=True)
    uri = path.as_uri()
    if writable:
        return sqlite3.connect(f"{uri}?mode=rw", uri=True)
    if is_writable(path) or Path(f"{path}-shm").exists():
        return sqlite3.connect(f"{uri}?mode=ro", uri=True)
    # A WAL database needs a shared-memory index, which cannot be created here. Without one, there is no writer.
    if not Path(f"{path}-wal").exists():
        return sqlite3.connect(f"{uri}?immutable=1", uri=True)
    database = sqlite3.connect(f"{uri}?mode=ro&vfs=unix-none", uri=True)
    database.execute("PRAGMA locking_mode = EXCLUSIVE")  # keeps the index in this process's memory
    return database


@contextmanager
def lock_file(path: Path) -> Iterator[None]:
    """Hold the writer's lock on `path`. A file that this creates is removed again if it stays empty."""
    existed = path.exists()
    with path.open("ab") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise SiteLockedError(f"{path} is being written by another mapper or replay") from error
        try:
            yield
        finally:
            if not existed and not os.fstat(file.fileno()).st_size:
                path.unlink(missing_ok=True)
