"""The health of a node and of its inputs, independent of ROS."""

import math
from dataclasses import dataclass, field

from park_core.arrays import NS_PER_S
from park_core.errors import InputError
from park_pipeline.sharing import SOURCE_TIMEOUT_NS, SourceQueues

ERROR_DISPLAY_S = 5.0
MAX_ERROR_LENGTH = 500
CAMERA_TIMEOUT_S = 2.0
INPUT_TIMEOUT_S = 2.0  # of a topic between two nodes
ERROR_DELAY_S = 3.0  # a fault is a warning for this long, since nodes start in any order
MAX_DROPPED_SHARE = 0.2
MAX_QUEUED_VIEWS = 25


@dataclass(frozen=True)
class Diagnostic:
    """The status of a node, or of the `part` of it that has this name."""

    problems: list[str] = field(default_factory=list)  # WARN: the output is degraded
    figures: dict[str, float] = field(default_factory=dict)
    part: str = ""
    errors: list[str] = field(default_factory=list)  # ERROR: there is no output

    @property
    def message(self) -> str:
        """All errors and problems in one line. It is empty if the status is OK."""
        return "; ".join([*self.errors, *self.problems])


def merge_diagnostics(*diagnostics: Diagnostic) -> Diagnostic:
    """Return one diagnostic with the contents of all `diagnostics`, and the `part` of the first."""
    return Diagnostic(
        [problem for diagnostic in diagnostics for problem in diagnostic.problems],
        {key: value for diagnostic in diagnostics for key, value in diagnostic.figures.items()},
        diagnostics[0].part,
        [error for diagnostic in diagnostics for error in diagnostic.errors],
    )


def summarise_parts(parts: list[Diagnostic]) -> Diagnostic:
    """Return what a node's `parts` mean for the node. It is an error only if every part has one."""
    messages = [f"{part.part}: {text}" for part in parts for text in (*part.errors, *part.problems)]
    return Diagnostic(errors=messages) if all(part.errors for part in parts) else Diagnostic(messages)


class FaultTimer:
    """Reports a fault as a warning, and as an error once it has lasted `ERROR_DELAY_S`."""

    def __init__(self) -> None:
        self._start_s = math.inf

    def report_fault(self, fault: str, steady_s: float) -> Diagnostic:
        """Return the status for the current `fault`, which is empty if there is none. Call it periodically."""
        if not fault:
            self._start_s = math.inf
            return Diagnostic()
        self._start_s = min(self._start_s, steady_s)
        return Diagnostic(errors=[fault]) if steady_s - self._start_s >= ERROR_DELAY_S else Diagnostic([fault])


class MappingHealth:
    """Whether a vehicle's mapper receives views, and finds their poses. Times are steady times."""

    def __init__(self, steady_s: float) -> None:
        self.last_received_s = steady_s
        self.last_fused_s = steady_s
        self._fault_timer = FaultTimer()

    def build_diagnostic(self, has_detector: bool, steady_s: float) -> Diagnostic:
        """Return the status. A silent detector is only a warning, because it pauses above its speed limit."""
        fault = "" if has_detector else "no node publishes detections"
        problems = []
        if (silence_s := steady_s - self.last_received_s) > INPUT_TIMEOUT_S:
            problems.append(f"no detections for {silence_s:.0f} s")
        elif steady_s - self.last_fused_s > INPUT_TIMEOUT_S and self.last_received_s > self.last_fused_s:
            fault = "detections arrive, but none has a pose"
        return merge_diagnostics(self._fault_timer.report_fault(fault, steady_s), Diagnostic(problems))


class MapperWatchdog:
    """Whether the predictor receives the mapper's heartbeat. Times are steady times."""

    def __init__(self, steady_s: float) -> None:
        self.last_heartbeat_s = steady_s
        self._fault_timer = FaultTimer()

    def build_diagnostic(self, steady_s: float) -> Diagnostic:
        """Return the status."""
        silence_s = steady_s - self.last_heartbeat_s
        fault = f"no heartbeat from the mapper for {silence_s:.0f} s: it has stopped, or is not active"
        return self._fault_timer.report_fault(fault if silence_s > INPUT_TIMEOUT_S else "", steady_s)


def describe_error(error: Exception) -> str:
    """Return one line about `error`. It names the exception's type unless the cause is bad input."""
    return (str(error) if isinstance(error, InputError) else repr(error))[:MAX_ERROR_LENGTH]


class RecentErrors:
    """The last error of each callback, for `ERROR_DISPLAY_S`."""

    def __init__(self) -> None:
        self._errors: dict[str, tuple[float, str]] = {}  # by context: the steady time and the text

    def add_error(self, context: str, error: Exception, steady_s: float) -> None:
        """Record `error`. `context` says what failed."""
        self._errors[context] = steady_s, f"{context}: {describe_error(error)}"

    def get_messages(self, steady_s: float) -> list[str]:
        """Return one text for each context that has failed recently."""
        return [text for failed_s, text in self._errors.values() if steady_s - failed_s < ERROR_DISPLAY_S]


@dataclass
class CameraHealth:
    """Tracks one image topic's silence and dropped images between diagnostic reports."""

    last_message_s: float  # steady time
    superseded_count: int = 0  # images that were discarded for newer ones
    _reported_drop_count: int = 0
    _fault_timer: FaultTimer = field(default_factory=FaultTimer)

    def build_diagnostic(self, topic: str, period_ns: int, lost_count: int, fault: str, steady_s: float) -> Diagnostic:
        """Report on `topic`, once a second. `lost_count` images never arrived, and `fault` is the current one's."""
        silence_s = steady_s - self.last_message_s
        drop_count = lost_count + self.superseded_count
        rate_hz = NS_PER_S / period_ns if period_ns and silence_s <= CAMERA_TIMEOUT_S else 0.0
        problems = []
        if silence_s > CAMERA_TIMEOUT_S:
            fault = f"no image for {silence_s:.0f} s"
        if drop_count - self._reported_drop_count > max(MAX_DROPPED_SHARE * rate_hz, 1):
            problems.append("images are dropped: they arrive faster than they are processed, or are lost in transport")
        self._reported_drop_count = drop_count
        throughput = Diagnostic(problems, {"rate_hz": round(rate_hz, 1), "dropped": drop_count}, topic)
        return merge_diagnostics(throughput, self._fault_timer.report_fault(fault, steady_s))


def build_source_diagnostics(queues: SourceQueues, now_ns: int) -> list[Diagnostic]:
    """Return a diagnostic for each of a hub's sources that has sent a message within `SOURCE_TIMEOUT_NS`."""
    diagnostics = []
    for name, source in queues.sources.items():
        if now_ns - source.last_message_ns >= SOURCE_TIMEOUT_NS:
            continue
        offset_s, queued_count = source.clock_offset_ns / NS_PER_S, len(source.queue)
        problems = [source.problem] if source.problem else []
        if offset_s:
            direction = "behind" if offset_s > 0 else "ahead"
            problems.append(f"its clock is {abs(offset_s):.0f} s {direction}; its stamps are corrected")
        if queued_count >= MAX_QUEUED_VIEWS:
            problems.append(f"{queued_count} of its views are queued")
        figures = {
            "views": source.view_count,
            "waiting": queued_count,
            "refused": source.refused_count,
            "behind_s": offset_s,
        }
        diagnostics.append(Diagnostic(problems, figures, name))
    return diagnostics
