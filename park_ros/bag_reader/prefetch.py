"""Read-ahead for replay, which decodes compressed images on other cores."""

import os
from collections import deque
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor

from park_core.errors import InputError
from park_ros.bag_reader.bag import Bag
from park_ros.conversions import DecodingImage, Message
from park_ros.topics import COMPRESSED_IMAGE

PREFETCH_COUNT = 24
MAX_HEAP_BLOCK_BYTES = 31 << 20  # just below the largest value of glibc's dynamic M_MMAP_THRESHOLD

type PrefetchedRecord = tuple[str, int, bytes, Message | InputError]


def prefetch_messages(bag: Bag, topics: Collection[str]) -> Iterator[PrefetchedRecord]:
    """Yield each record of `Bag.read_records` with its message, or with the error that deserialising it raised."""
    # After freeing so large a block, glibc keeps freed images for reuse, which halves a replay's page faults.
    bytes(MAX_HEAP_BLOCK_BYTES)
    queue: deque[PrefetchedRecord] = deque()
    with ThreadPoolExecutor(os.cpu_count()) as executor:
        for topic, time_ns, data in bag.read_records(topics):
            try:
                message = bag.deserialise_message(topic, data)
                if bag.types[topic] == COMPRESSED_IMAGE:
                    message = DecodingImage.from_message(message, executor)
            except InputError as error:
                message = error
            queue.append((topic, time_ns, data, message))
            if len(queue) > PREFETCH_COUNT:
                yield queue.popleft()
        yield from queue
