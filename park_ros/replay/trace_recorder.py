"""Writes a line of the trace for each fused view, as soon as the pose at its stamp is known."""

from collections import deque

from park_core.arrays import NS_PER_S
from park_core.pose import Pose
from park_core.slot import Observation
from park_core.transform_buffer import MissingTransformError
from park_io.trace import TraceWriter
from park_perception.localisation import MAX_PENDING_OBSERVATIONS, Localiser
from park_perception.view import ImageSet
from park_pipeline.pipeline import MappingStage

POSE_TIMEOUT_NS = NS_PER_S


class TraceRecorder:
    """A view is fused at the pose of its exposure, which may be known before the pose at its stamp is."""

    def __init__(self, writer: TraceWriter, mapping: MappingStage[Localiser]) -> None:
        self._writer = writer
        self._mapping = mapping
        self._newest_stamps_ns: dict[int, int] = {}  # of the newest image, by the stamp of its view
        self._pending_views: deque[tuple[int, Pose]] = deque()  # the stamp to write, and the pose of fusion

    def add_images(self, images: ImageSet) -> None:
        """Record the stamp of the newest of `images`, which is the one that the trace holds."""
        self._newest_stamps_ns[images.stamp_ns] = images.newest_stamp_ns or images.stamp_ns
        if len(self._newest_stamps_ns) > 2 * MAX_PENDING_OBSERVATIONS:
            del self._newest_stamps_ns[next(iter(self._newest_stamps_ns))]

    def add_observation(self, observation: Observation) -> None:
        """Queue a line for a fused `observation`."""
        stamp_ns = self._newest_stamps_ns.pop(observation.stamp_ns, observation.stamp_ns)
        self._pending_views.append((stamp_ns, observation.viewpoint))

    def write_views(self, is_final: bool = False) -> None:
        """Write the queued lines, in order. If a pose has not come in time, or `is_final`, use the pose of fusion."""
        while self._pending_views:
            stamp_ns, pose = self._pending_views[0]
            try:
                pose = self._mapping.source.get_pose(stamp_ns)
            except MissingTransformError:
                if not is_final and abs(self._pending_views[-1][0] - stamp_ns) < POSE_TIMEOUT_NS:
                    return
            self._writer.write_view(stamp_ns, pose, self._mapping.site.map.layer.slots.values())
            self._pending_views.popleft()
