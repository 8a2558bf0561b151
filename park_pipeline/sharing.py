"""The flow of observations from a site's sources, which are vehicles and lot cameras, to its hub."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from park_core.arrays import NS_PER_S
from park_core.enums import SlotState
from park_core.errors import InputError
from park_core.fusion import CLOCK_TOLERANCE_NS, MotionGate
from park_core.slot import Observation

VEHICLE_HISTORY_DEPTH = 3000  # observations that a vehicle keeps for an unreachable hub: ten minutes of driving
CAMERA_HISTORY_DEPTH = 120  # a lot camera's observations are larger and less frequent
MAX_QUEUE_LENGTH = 2 * VEHICLE_HISTORY_DEPTH
MIN_SEND_INTERVAL_NS = 180_000_000
MAX_SEND_INTERVAL_NS = NS_PER_S
MAX_SOURCES = 500
CLOCK_SAMPLE_COUNT = 30
CLOCK_SAMPLE_TIMEOUT_NS = 3 * NS_PER_S  # after this, a source without clock samples is assumed to be synchronised
MIN_CLOCK_OFFSET_NS = NS_PER_S  # a smaller offset may be transport delay, and is not corrected
SOURCE_TIMEOUT_NS = 5 * NS_PER_S

type ObservationReader = Callable[[], Observation]


class ObservationThrottle:
    """Limits what a vehicle sends to about 5 Hz, and to 1 Hz while neither its pose nor any state changes."""

    def __init__(self) -> None:
        self._motion_gate = MotionGate()
        self._sent_ns = 0
        self._sent_states: dict[int, SlotState] = {}

    def throttle_observation(self, observation: Observation) -> Observation | None:
        """Return `observation` without slot ids, odometry and far sightings, or None if it is not to be sent."""
        interval_ns = abs(observation.stamp_ns - self._sent_ns)
        if interval_ns < MIN_SEND_INTERVAL_NS:
            return None
        states = {sighting.slot_id: sighting.state for sighting in observation.sightings}
        has_moved = self._motion_gate.accept_viewpoint(observation.viewpoint)
        if not has_moved and states == self._sent_states and interval_ns < MAX_SEND_INTERVAL_NS:
            return None
        self._sent_states, self._sent_ns = states, observation.stamp_ns
        sightings = tuple(replace(sighting, slot_id=0) for sighting in observation.sightings)
        return replace(observation, sightings=sightings, odom_frame="", odom_viewpoint=None, far_sightings=())


@dataclass
class Source:
    """The hub's state for one sender of observations."""

    first_message_ns: int
    stored_until_ns: int  # its observations up to this stamp are in the site file already
    last_message_ns: int = 0
    view_count: int = 0
    refused_count: int = 0  # observations stamped in the future, or before 1970
    problem: str = ""  # with its last observation
    queue: deque[tuple[int, ObservationReader]] = field(default_factory=lambda: deque(maxlen=MAX_QUEUE_LENGTH))
    clock_delays_ns: deque[int] = field(default_factory=lambda: deque(maxlen=CLOCK_SAMPLE_COUNT))
    recent_stamps_ns: dict[int, None] = field(default_factory=dict)  # an ordered set, oldest first

    @property
    def clock_offset_ns(self) -> int:
        """The hub's time minus the source's, or 0 if they differ by no more than `MIN_CLOCK_OFFSET_NS`."""
        min_delay_ns = min(self.clock_delays_ns, default=0)
        return min_delay_ns if abs(min_delay_ns) > MIN_CLOCK_OFFSET_NS else 0


class SourceQueues:
    """The hub's queue of observations for each source.

    A stamp alone cannot distinguish a late observation from a wrong clock, so sources also send clock samples.
    """

    def __init__(self, stored_until_ns: Mapping[str, int]) -> None:
        """`stored_until_ns` is the newest stamp in the site file, by source name."""
        self.sources: dict[str, Source] = {}
        self._stored_until_ns = stored_until_ns

    def add_clock_sample(self, name: str, stamp_ns: int, now_ns: int) -> None:
        """Record that the clock of source `name` read `stamp_ns` in a message that arrived at `now_ns`."""
        self._register_message(name, now_ns).clock_delays_ns.append(now_ns - stamp_ns)

    def enqueue_observation(self, name: str, stamp_ns: int, read_observation: ObservationReader, now_ns: int) -> None:
        """Queue an observation unless it is a duplicate. Reading is deferred, since after a restart most are."""
        source = self._register_message(name, now_ns)
        if stamp_ns not in source.recent_stamps_ns:
            source.recent_stamps_ns[stamp_ns] = None
            source.queue.append((stamp_ns, read_observation))
            if len(source.recent_stamps_ns) > MAX_QUEUE_LENGTH:
                del source.recent_stamps_ns[next(iter(source.recent_stamps_ns))]

    def pop_observations(self, now_ns: int) -> Iterator[tuple[Source, int, ObservationReader]]:
        """Yield each queued observation's source, stamp on the hub's clock, and reader.

        The order is round-robin, so that one source's backlog does not delay the others.
        """
        sources = [
            source
            for source in self.sources.values()
            if source.clock_delays_ns or abs(now_ns - source.first_message_ns) > CLOCK_SAMPLE_TIMEOUT_NS
        ]
        while sources := sorted((source for source in sources if source.queue), key=lambda source: len(source.queue)):
            for source in sources:
                stamp_ns, read_observation = source.queue.popleft()
                stamp_ns += source.clock_offset_ns
                if not 0 <= stamp_ns <= now_ns + CLOCK_TOLERANCE_NS:
                    source.refused_count += 1
                elif not stamp_ns <= source.stored_until_ns <= now_ns + CLOCK_TOLERANCE_NS:
                    source.view_count += 1
                    yield source, stamp_ns, read_observation

    def _register_message(self, name: str, now_ns: int) -> Source:
        if name not in self.sources:
            if len(self.sources) >= MAX_SOURCES:
                oldest_name = min(self.sources, key=lambda other: self.sources[other].last_message_ns)
                if now_ns - self.sources[oldest_name].last_message_ns < SOURCE_TIMEOUT_NS:
                    raise InputError(f"source '{name}' exceeds the limit of {MAX_SOURCES} active sources")
                del self.sources[oldest_name]
            self.sources[name] = Source(now_ns, self._stored_until_ns.get(name, -1))
        self.sources[name].last_message_ns = now_ns
        return self.sources[name]
