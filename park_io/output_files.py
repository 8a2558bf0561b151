"""Atomic writing of output files, which replaces only files that this package wrote.

The SHA-256 digest of each output is recorded in a hidden directory beside it. A file with no matching record was
written or edited by someone else, and is never replaced or removed.
"""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from park_core.errors import InputError

RECORD_DIRECTORY = ".park"


def is_replaceable(path: Path) -> bool:
    """Return whether `path` is absent, empty, a device or pipe, or an unmodified output of this package."""
    if not path.is_file():
        return not path.is_dir()
    if not path.stat().st_size:
        return True
    record_path = _get_record_path(path)
    return record_path.is_file() and _compute_digest(path) in record_path.read_bytes().split()


def check_replaceable(*paths: Path) -> None:
    """Raise `InputError` unless all `paths` may be replaced. Call it before long work, or before writing a set."""
    for path in paths:
        if not is_replaceable(path):
            raise InputError(f"{path} exists and is not an unmodified output of park; move it, or write elsewhere")


@contextmanager
def stage_output(path: Path) -> Iterator[Path]:
    """Yield a temporary path with the suffix of `path`, which replaces `path` atomically if the block succeeds."""
    check_replaceable(path)
    if path.exists() and not path.is_file():  # a device or pipe, such as /dev/stdout
        yield path
        return
    target_path = path.resolve()  # a symbolic link keeps pointing at the output
    record_path = _get_record_path(target_path)
    record_path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = record_path.with_name(f"partial-{uuid.uuid4().hex}{path.suffix}")
    temporary_record_path = temporary_path.with_name(f"{temporary_path.name}.record")
    try:
        yield temporary_path
        digests = [_compute_digest(temporary_path)]
        if target_path.is_file():
            digests.append(_compute_digest(target_path))  # stays valid if the process dies between the two renames
            shutil.copymode(target_path, temporary_path)
            with temporary_path.open("rb") as file:
                os.fsync(file.fileno())
        temporary_record_path.write_bytes(b"\n".join(digests))
        temporary_record_path.replace(record_path)
        temporary_path.replace(target_path)
    except OSError as error:
        if error.filename in (None, str(temporary_path), str(temporary_record_path)):
            error.filename = str(path)
        raise
    finally:
        temporary_path.unlink(missing_ok=True)
        temporary_record_path.unlink(missing_ok=True)


def write_output(path: Path, content: bytes | str) -> None:
    """Write `content` to `path` atomically. Text is encoded as UTF-8."""
    with stage_output(path) as temporary_path:
        temporary_path.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)


def remove_output(path: Path) -> None:
    """Remove an outdated output, if it exists. Raise `InputError` if this package did not write it."""
    check_replaceable(path)
    _get_record_path(path).unlink(missing_ok=True)
    path.unlink(missing_ok=True)


def _get_record_path(path: Path) -> Path:
    target_path = path.resolve()
    return target_path.parent / RECORD_DIRECTORY / f"{target_path.name}.sha256"


def _compute_digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest().encode()
