"""The files of a bag, which may be split, compressed or truncated."""

import heapq
import re
import shutil
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

import zstandard

from park_core.arrays import NS_PER_S
from park_core.errors import InputError
from park_ros.bag_reader.mcap_storage import McapStorage
from park_ros.bag_reader.ros1_storage import Ros1Storage
from park_ros.bag_reader.sqlite_storage import SqliteStorage
from park_ros.bag_reader.storage import Channel, Index, Record, Storage

STORAGE_SUFFIXES = (".mcap", ".db3", ".bag", ".active")
COMPRESSION_SUFFIX = ".zstd"
MAX_DECOMPRESSED_BYTES = 1 << 40


class BagFile:
    """A file that is read through its index if that is intact, and otherwise from its start up to the damage."""

    def __init__(self, path: Path, exit_stack: ExitStack) -> None:
        self.name = path.name
        self.loss = ""  # describes the damage found so far
        suffix = Path(path.name.removesuffix(COMPRESSION_SUFFIX)).suffix
        if suffix not in STORAGE_SUFFIXES:
            raise InputError(
                f"{path} is not a bag: expected a directory, or a file ending in {', '.join(STORAGE_SUFFIXES)}"
            )
        if path.suffix == COMPRESSION_SUFFIX:
            self._storage = _open_compressed_storage(path, suffix, exit_stack)
        else:
            path.open("rb").close()  # a missing permission is not damage
            self._storage = _open_storage(path, suffix, exit_stack)
        try:
            self.index = self._storage.read_index()
            self._is_indexed = True
        except Exception:  # damage raises whatever the storage or codec library raises
            self.index = self._build_index()
            self._is_indexed = False

    def read_records(self, topics: Collection[str]) -> Iterator[Record]:
        """Yield the records of `topics`. Damage ends the iteration, and is described in `loss`."""
        if not any(channel.topic in topics for channel, _ in self.index.message_counts):
            return
        if self._is_indexed:
            yield from self._stop_at_damage(self._storage.read_indexed(topics))
        else:
            records = self._stop_at_damage(self._storage.scan_records())
            yield from (record for record in records if record.channel.topic in topics)

    def _build_index(self) -> Index:
        counts: Counter[Channel] = Counter()
        start_ns = None
        for record in self._stop_at_damage(self._storage.scan_records()):
            counts[record.channel] += 1
            start_ns = record.time_ns if start_ns is None else min(start_ns, record.time_ns)
        return Index(list(counts.items()), start_ns or 0)

    def _stop_at_damage(self, records: Iterable[Record]) -> Iterator[Record]:
        first_ns = last_ns = None
        try:
            for record in records:
                first_ns = record.time_ns if first_ns is None else first_ns
                last_ns = record.time_ns
                yield record
        except Exception as error:
            position = "at its start"
            if first_ns is not None and last_ns is not None:
                position = f"after {(last_ns - first_ns) / NS_PER_S:.1f} s, and the rest is lost"
            cause = " ".join(str(error).split()) or "unexpected end of file"
            self.loss = self.loss or f"{self.name} is cut off or damaged {position} ({cause})"


def list_bag_files(path: Path) -> list[Path]:
    """Return a directory's bag files in numeric order, or else `path` itself. metadata.yaml is not needed."""
    if not path.is_dir():
        return [path]
    # In reverse order, an uncompressed file replaces its compressed copy.
    files = {file.name.removesuffix(COMPRESSION_SUFFIX): file for file in sorted(path.iterdir(), reverse=True)}
    names = [name for name, file in files.items() if Path(name).suffix in STORAGE_SUFFIXES and file.is_file()]
    names.sort(key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
    return [files[name] for name in names]


def merge_records(files: list[BagFile], topics: Collection[str]) -> Iterator[Record]:
    """Yield the records of `topics` from all `files` in time order. One that two files contain is yielded once."""

    def read_lazily(file: BagFile) -> Iterator[tuple[int, BagFile, Record | None]]:
        yield file.index.start_ns, file, None  # defers reading, so that a split bag has one file open at a time
        yield from ((record.time_ns, file, record) for record in file.read_records(topics))

    current_ns = None
    sources: dict[tuple[str, int], tuple[BagFile, bytes]] = {}  # of the records at `current_ns`, by topic and size
    for time_ns, file, record in heapq.merge(*map(read_lazily, files), key=lambda entry: entry[0]):
        if record is None:
            continue
        if time_ns != current_ns:
            current_ns = time_ns
            sources.clear()
        source, data = sources.setdefault((record.channel.topic, len(record.data)), (file, record.data))
        if source is file or data != record.data:
            yield record


def _open_storage(path: Path, suffix: str, exit_stack: ExitStack) -> Storage:
    if suffix == ".db3":
        return SqliteStorage(path, exit_stack)
    return McapStorage(path) if suffix == ".mcap" else Ros1Storage(path, exit_stack)


def _open_compressed_storage(path: Path, suffix: str, exit_stack: ExitStack) -> Storage:
    """Decompress `path` into an unlinked temporary file, which the kernel frees even if the process is killed."""
    copy = exit_stack.enter_context(NamedTemporaryFile(delete=False))  # noqa: SIM115
    try:
        # SQLite must open the file while that has a name, and reads no further than the size that it has then.
        copy.truncate(MAX_DECOMPRESSED_BYTES)  # sparse, so it takes no space
        storage = _open_storage(Path(f"/proc/self/fd/{copy.fileno()}"), suffix, exit_stack)
    finally:
        Path(copy.name).unlink()
    with zstandard.open(path) as source, suppress(zstandard.ZstdError):  # the storage reports the truncation
        shutil.copyfileobj(source, copy)
    copy.truncate()
    copy.flush()
    return storage
