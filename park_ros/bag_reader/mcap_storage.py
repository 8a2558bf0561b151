"""MCAP files, with the `ros2` or the `ros1` profile."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from mcap import records
from mcap.reader import NonSeekingReader, SeekingReader

from park_ros.bag_reader.storage import Channel, Index, Record, Storage


class McapStorage(Storage):
    """Reads by chunk index, so the optional message indexes are not needed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._has_message_indexes = False

    def read_index(self) -> Index:
        """Return the statistics of the summary section."""
        with self._path.open("rb") as file:
            summary = SeekingReader(file).get_summary()
        if not (summary and summary.statistics and summary.chunk_indexes):
            raise ValueError("the summary is incomplete")
        self._has_message_indexes = all(chunk.message_index_offsets for chunk in summary.chunk_indexes)
        message_counts = []
        for channel_id, count in summary.statistics.channel_message_counts.items():
            channel = summary.channels[channel_id]
            message_counts.append((_convert_channel(summary.schemas.get(channel.schema_id), channel), count))
        if not message_counts:
            raise ValueError("the summary has no message counts")
        return Index(message_counts, summary.statistics.message_start_time)

    def read_indexed(self, topics: Collection[str]) -> Iterator[Record]:
        """Yield the records of `topics` in time order."""
        with self._path.open("rb") as file:
            # The library selects chunks for a topic by their message indexes.
            messages = SeekingReader(file, validate_crcs=True).iter_messages(
                topics if self._has_message_indexes else None
            )
            yield from (record for record in _convert_messages(messages) if record.channel.topic in topics)

    def scan_records(self) -> Iterator[Record]:
        """Yield all records in file order."""
        with self._path.open("rb") as file:
            yield from _convert_messages(NonSeekingReader(file, validate_crcs=True).iter_messages(log_time_order=False))


def _convert_channel(schema: records.Schema | None, channel: records.Channel) -> Channel:
    message_type = schema.name if schema else ""
    if channel.message_encoding == "ros1":
        return Channel.from_ros1(channel.topic, message_type, channel.metadata.get("latching"))
    return Channel.from_ros2(channel.topic, message_type, channel.metadata.get("offered_qos_profiles", ""))


def _convert_messages(
    messages: Iterable[tuple[records.Schema | None, records.Channel, records.Message]],
) -> Iterator[Record]:
    channels: dict[int, Channel] = {}
    for schema, channel, message in messages:
        if channel.id not in channels:
            channels[channel.id] = _convert_channel(schema, channel)
        yield Record(channels[channel.id], message.log_time, message.data)
