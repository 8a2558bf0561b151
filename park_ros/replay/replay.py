"""Runs the vehicle's pipeline on a bag, without ROS."""

from collections.abc import Callable

import cv2

from park_core.arrays import NS_PER_S
from park_core.changes import compute_layer_period_s
from park_core.errors import InputError
from park_core.settings import Settings
from park_core.transform_buffer import TransformBuffer
from park_io.site_map import SiteMap
from park_io.trace import TraceWriter
from park_perception.view import ImageSet
from park_pipeline.drive_record import DriveRecord
from park_pipeline.interfaces import DetectionResult, Step
from park_pipeline.pipeline import CHOICE_PERIOD_S, FORECAST_PERIOD_S
from park_pipeline.vehicle import build_pipeline
from park_ros.bag_reader import Bag
from park_ros.camera_input import check_inputs, list_replay_warnings
from park_ros.conversions import OCCUPANCY_GRID, UPDATES_SUFFIX, Message, add_obstacle_message, add_pose
from park_ros.replay.background_detector import BackgroundDetector
from park_ros.replay.output_bag import OutputBag
from park_ros.replay.trace_recorder import TraceRecorder
from park_ros.topics import to_absolute_topic

CHOICE_PERIOD_NS = round(CHOICE_PERIOD_S * NS_PER_S)
COMMIT_PERIOD_NS = 30 * NS_PER_S
MAX_TIMER_CATCH_UP_NS = 5 * NS_PER_S  # a longer gap in the bag is skipped in one step


class Replay:
    """Feeds a bag's messages to the pipeline, and calls its timers on the time of recording.

    The pipeline's ROS time is the stamp of the last fused view plus the recording time since then, because a
    recorder's clock may differ from that of the stamps.
    """

    def __init__(
        self,
        bag: Bag,
        settings: Settings,
        site: SiteMap,
        outputs: OutputBag | None = None,
        trace: TraceWriter | None = None,
    ) -> None:
        """Raise `InputError` if `bag` lacks a topic that `settings` need. `topics` are those that `run` will read."""
        self._detector = BackgroundDetector(bag, settings)
        self._source = self._detector.source
        self._pose_topics = bag.get_pose_topics(settings)
        self._obstacle_topics = _find_obstacle_topics(bag, settings)
        required_topics = bag.get_required_topics(self._source.topics, settings)
        self.topics = list(dict.fromkeys([*required_topics, *self._obstacle_topics]))
        self._bag = bag
        self._settings = settings
        self._outputs = outputs
        self._transforms = TransformBuffer()
        self._pipeline = build_pipeline(settings, self._transforms, site, "replay")
        self._mapping = self._pipeline.mapping
        self._trace = TraceRecorder(trace, self._mapping) if trace else None
        self._record = DriveRecord(bag.path.name, settings)
        self._time_ns = 0  # of recording, as are the next three
        self._timer_ns = 0
        self._committed_ns = 0
        self._layer_written_ns = 0
        self._clock_offset_ns = 0  # ROS time minus the time of recording
        self._rejected_count = 0
        self._rejection_cause = ""

    def run(self, advance: Callable[[], None] = lambda: None) -> DriveRecord:
        """Replay the whole bag, calling `advance` once per message. Raise `InputError` if no view can be mapped."""
        cv2.setNumThreads(self._settings.detector.threads)
        messages = self._detector.read_messages(self.topics, self._pipeline.detection)
        for topic, time_ns, data, message, frames in messages:
            self._run_timers(time_ns)
            self._time_ns = time_ns
            try:
                self._process_message(topic, data, message)
                for images, detection in frames:
                    self._process_frame(images, detection.result())
                self._record_steps(self._pipeline.process_pending(*self._get_times()))
            except InputError as error:
                self._rejected_count += 1
                self._rejection_cause = str(error)
            advance()
        return self._finish_record()

    def _get_times(self) -> tuple[int, float]:
        """Return the pipeline's ROS time in nanoseconds, and its steady time in seconds."""
        return self._time_ns + self._clock_offset_ns, self._time_ns / NS_PER_S

    def _process_message(self, topic: str, data: bytes, message: Message | InputError) -> None:
        if isinstance(message, InputError):
            raise message
        if topic in self._pose_topics:
            add_pose(self._transforms, topic, message, self._settings.frames.base, self._time_ns)
            if self._outputs:
                cdr = self._bag.as_cdr(topic, data)
                self._outputs.writer.write_serialised(topic, self._bag.types[topic], self._time_ns, cdr)
        elif self._mapping.veto and topic in self._obstacle_topics:
            add_obstacle_message(self._mapping.veto, message, self._time_ns + self._clock_offset_ns)

    def _process_frame(self, images: ImageSet, detected: DetectionResult) -> None:
        if self._mapping.latest_observation is None:
            self._clock_offset_ns = images.stamp_ns - self._time_ns
        steps = self._pipeline.process_detection(detected, *self._get_times())
        self._record.add_image(images.stamp_ns, detected.detections.ground)
        if self._trace:
            self._trace.add_images(images)
        if self._outputs:
            self._outputs.add_debug_image(self._time_ns, detected.detections)
        self._record_steps(steps)

    def _record_steps(self, steps: list[Step]) -> None:
        for step in steps:
            update, guidance = step
            if update.correction:
                self._record.apply_correction(update.correction)
            if update.observation:
                self._clock_offset_ns = update.observation.stamp_ns - self._time_ns
                self._record.add_observation(update.observation)
                if self._trace:
                    self._trace.add_observation(update.observation)
            now_ns, _ = self._get_times()
            if guidance.choice:
                self._record.add_choice(now_ns, guidance.choice)
            if self._outputs:
                self._outputs.add_step(self._time_ns, step, self._mapping.source.frame, now_ns)
        if self._trace:
            self._trace.write_views()

    def _run_timers(self, until_ns: int) -> None:
        """Do what the nodes' timers would have done up to the recording time `until_ns`."""
        if self._mapping.latest_observation is None:
            self._timer_ns = until_ns
        elif abs(until_ns - self._timer_ns) > MAX_TIMER_CATCH_UP_NS:
            self._timer_ns = until_ns - CHOICE_PERIOD_NS
        while self._timer_ns + CHOICE_PERIOD_NS <= until_ns:
            self._timer_ns = self._time_ns = self._timer_ns + CHOICE_PERIOD_NS
            self._record_steps(self._pipeline.advance_time(*self._get_times()))
            layer_period_s = compute_layer_period_s(len(self._mapping.site.map.layer.slots), FORECAST_PERIOD_S)
            if self._outputs and abs(self._time_ns - self._layer_written_ns) >= layer_period_s * NS_PER_S:
                self._record_layer()
            if abs(self._time_ns - self._committed_ns) > COMMIT_PERIOD_NS:
                self._committed_ns = self._time_ns
                self._mapping.site.commit()

    def _record_layer(self) -> None:
        record, latest = self._record, self._mapping.latest_observation
        now_ns, _ = self._get_times()
        record.slots = sorted(self._pipeline.prediction.layer.slots.values(), key=lambda slot: slot.id)
        record.forecast = self._pipeline.prediction.compute_forecast(now_ns)
        self._layer_written_ns = self._time_ns
        if self._outputs and latest:
            header = self._outputs.writer.messages.build_header(latest.frame, now_ns)
            self._outputs.add_layer(
                self._time_ns, header, latest.viewpoint, record.slots, record.forecast, record.choice
            )

    def _finish_record(self) -> DriveRecord:
        """Choose once more as of the last view, and collect the warnings."""
        localiser, latest = self._mapping.source, self._mapping.latest_observation
        check_inputs(self._source.feeds.values(), self._transforms, self._settings)
        image_warnings = [
            f"skipped {feed.skipped_count} images of {topic}: {feed.skip_reason}"
            for topic, feed in self._source.feeds.items()
            if feed.skipped_count
        ]
        if count := self._detector.gate.speeding_count:
            limit = self._settings.cameras.max_speed_m_per_s
            image_warnings.append(f"skipped {count} frames above {limit:g} m/s (cameras.max_speed_m_per_s)")
        if latest is None:
            causes = [localiser.problem, *image_warnings, self._rejection_cause, *self._bag.losses]
            cause = next(filter(None, causes), "it has too few images")
            raise InputError(f"{self._bag.path}: no view could be mapped: {cause}; run `park inspect` on the bag")
        self._clock_offset_ns = latest.stamp_ns - self._time_ns
        if self._trace:
            self._trace.write_views(is_final=True)
        self._mapping.site.map.finish_updates()
        self._record_steps(self._pipeline.advance_time(*self._get_times()))
        self._record_layer()
        self._record.free_space = self._mapping.site.free_space.build_tiles()
        self._record.calibration = localiser.get_calibration()
        warnings = self._record.warnings
        warnings += [*self._bag.losses, *image_warnings, *self._mapping.site.warnings]
        warnings += [warning for warning in localiser.warnings if warning != localiser.problem]
        warnings += self._pipeline.prediction.policy.warnings
        warnings += list_replay_warnings(
            self._record, self._source.feeds.values(), self._transforms, self._source.topics
        )
        if localiser.unmapped:
            warnings.append(f"{localiser.unmapped} views had no pose at their stamp")
        if self._rejected_count:
            warnings.append(f"skipped {self._rejected_count} messages: {self._rejection_cause}")
        return self._record


def _find_obstacle_topics(bag: Bag, settings: Settings) -> list[str]:
    if not settings.mapper.obstacle_topic:
        return []
    topic = to_absolute_topic(settings.mapper.obstacle_topic)
    if bag.types.get(topic) != OCCUPANCY_GRID:
        raise InputError(f"{bag.path}: mapper.obstacle_topic is {topic}, but the bag has no such OccupancyGrid topic")
    return [name for name in (topic, topic + UPDATES_SUFFIX) if name in bag.types]
