"""ROS 1's bag files."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from rosbags.interfaces import Connection
from rosbags.rosbag1.reader import Header, Reader, RecordType, decompressors, read_bytes, read_uint32

from park_ros.bag_reader.storage import Channel, Index, Record, Storage

MAGIC = b"#ROSBAG V2.0\n"


class Ros1Storage(Storage):
    """Keeps the file open once its index has been read, until `exit_stack` closes it."""

    def __init__(self, path: Path, exit_stack: ExitStack) -> None:
        self._path = path
        self._exit_stack = exit_stack
        self._reader = Reader(path)

    def read_index(self) -> Index:
        """Return the message counts of the index at the file's end."""
        self._exit_stack.enter_context(self._reader)
        counts = [(_convert_connection(connection), connection.msgcount) for connection in self._reader.connections]
        return Index(counts, self._reader.start_time)

    def read_indexed(self, topics: Collection[str]) -> Iterator[Record]:
        """Yield the records of `topics` in time order."""
        connections = [connection for connection in self._reader.connections if connection.topic in topics]
        channels = {connection.id: _convert_connection(connection) for connection in connections}
        for connection, time_ns, data in self._reader.messages(connections):
            yield Record(channels[connection.id], time_ns, data)

    def scan_records(self) -> Iterator[Record]:
        """Yield all records in file order, and then raise, since only an interrupted recording lacks its index."""
        with self._path.open("rb") as file:
            if file.read(len(MAGIC)) != MAGIC:
                raise ValueError("it is not a ROS 1 bag")
            yield from _parse_records(file, self._path.stat().st_size, {})
        raise EOFError("it has no index")


def _convert_connection(connection: Connection) -> Channel:
    return Channel.from_ros1(connection.topic, connection.msgtype, getattr(connection.ext, "latching", None))


def _parse_records(file: BinaryIO, end_offset: int, channels: dict[int, Channel]) -> Iterator[Record]:
    while file.tell() < end_offset:
        header = Header.read(file)
        record_type = header.get_uint8("op")
        if record_type == RecordType.CONNECTION:
            fields = Header.read(file)
            latching = fields.get_string("latching") if "latching" in fields else None
            channel = Channel.from_ros1(header.get_string("topic"), fields.get_string("type"), latching)
            channels[header.get_uint32("conn")] = channel
            continue
        data = read_bytes(file, read_uint32(file))
        if record_type == RecordType.MSGDATA:
            yield Record(channels[header.get_uint32("conn")], header.get_time("time"), data)
        elif record_type == RecordType.CHUNK:
            chunk = decompressors[header.get_string("compression")](data)
            yield from _parse_records(BytesIO(chunk), len(chunk), channels)
