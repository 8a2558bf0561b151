"""rosbag2's sqlite3 files."""

import sqlite3
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from pathlib import Path

from park_ros.bag_reader.storage import Channel, Index, Record, Storage


class SqliteStorage(Storage):
    """Holds one read-only connection, which `exit_stack` closes."""

    def __init__(self, path: Path, exit_stack: ExitStack) -> None:
        # `immutable` needs no write access to the directory, but would ignore a write-ahead log.
        option = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
        self._database = sqlite3.connect(f"{path.resolve().as_uri()}?{option}", uri=True, check_same_thread=False)
        exit_stack.callback(self._database.close)

    def read_index(self) -> Index:
        """Return the message counts, by one pass over the table."""
        channels = self._read_channels()
        query = "SELECT topic_id, count(*), min(timestamp) FROM messages GROUP BY topic_id"
        rows = self._database.execute(query).fetchall()
        return Index([(channels[topic_id], count) for topic_id, count, _ in rows], min(row[2] for row in rows))

    def read_indexed(self, topics: Collection[str]) -> Iterator[Record]:
        """Yield the records of `topics` in time order."""
        topic_ids = [str(int(key)) for key, channel in self._read_channels().items() if channel.topic in topics]
        yield from self._select_records(f"WHERE topic_id IN ({', '.join(topic_ids)}) ORDER BY timestamp, id")

    def scan_records(self) -> Iterator[Record]:
        """Yield all records in insertion order."""
        self._database.execute("PRAGMA writable_schema = ON")  # accepts a file that is shorter than its header states
        yield from self._select_records("ORDER BY id")

    def _select_records(self, clauses: str) -> Iterator[Record]:
        channels = self._read_channels()
        for topic_id, time_ns, data in self._database.execute(
            f"SELECT topic_id, timestamp, data FROM messages {clauses}"
        ):
            yield Record(channels[topic_id], time_ns, data)

    def _read_channels(self) -> dict[int, Channel]:
        cursor = self._database.execute("SELECT * FROM topics")  # the columns depend on the rosbag2 release
        column_names = [description[0] for description in cursor.description]
        rows = [dict(zip(column_names, row, strict=True)) for row in cursor]
        return {
            row["id"]: Channel.from_ros2(row["name"], row["type"], row.get("offered_qos_profiles") or "")
            for row in rows
        }
