"""Writes what the nodes would have published during a replay, for RViz or Foxglove."""

from park_core.arrays import NS_PER_S
from park_core.pose import Pose
from park_core.settings import Settings
from park_core.slot import Slot
from park_perception.detector import Detections, draw_detections
from park_pipeline.interfaces import Step
from park_predict.choice import Choice, NoChoice
from park_predict.predictor import Forecast
from park_ros.bag_writer import BagWriter
from park_ros.conversions import FREE_SPACE_TOPIC, FreeSpaceMessages, LayerMessages, Markers, Message
from park_ros.environment import NAMESPACE, VIEW_FRAMES_TOPIC

DEBUG_IMAGE_PERIOD_NS = NS_PER_S // 5


class OutputBag:
    """Converts the pipeline's results to messages. `time_ns` is always the time of recording."""

    def __init__(self, writer: BagWriter, settings: Settings) -> None:
        self.writer = writer
        self._base_frame = settings.frames.base
        self._messages = writer.messages
        self._layer_messages = LayerMessages(self._messages, 0)
        self._markers = Markers(self._messages, settings)
        self._free_space_messages = FreeSpaceMessages(self._messages, settings.mapper.floor_height_m)
        self._debug_image_ns = -NS_PER_S

    def add_debug_image(self, time_ns: int, detections: Detections) -> None:
        """Write the view with its slots drawn in, at most five times a second."""
        if abs(time_ns - self._debug_image_ns) >= DEBUG_IMAGE_PERIOD_NS:
            self._debug_image_ns = time_ns
            header = self._messages.build_header(self._base_frame, detections.view.stamp_ns)
            self._write_message("debug/view", time_ns, self._messages.build_image(draw_detections(detections), header))

    def add_step(self, time_ns: int, step: Step, frame: str, now_ns: int) -> None:
        """Write the sightings, changes and guidance of `step`. `frame` and `now_ns` make up the layer's header."""
        update, guidance = step
        messages = self._messages
        header = messages.build_header(frame, now_ns)
        if update.changes:
            changes = self._layer_messages.build_changes(update.changes, header)
            self._write_message("slot_changes", time_ns, changes, latched=True)
        if update.observation:
            self._write_message("sightings", time_ns, messages.build_observation(update.observation, update.inhibition))
        if update.free_space and (encoded := self._free_space_messages.encode_grid(update.free_space, header, False)):
            topic, message = encoded
            self._write_message(topic, time_ns, message, latched=topic == FREE_SPACE_TOPIC)
        if guidance.choice:
            self._write_message("chosen_slot", time_ns, messages.build_choice(guidance.choice, header), latched=True)
        if approach := guidance.approach:
            approach_header = messages.build_header(approach.frame, approach.stamp_ns)
            self._write_message("approach", time_ns, messages.build_choice(approach.choice, approach_header))

    def add_layer(
        self,
        time_ns: int,
        header: Message,
        pose: Pose,
        slots: list[Slot],
        forecast: Forecast,
        choice: Choice | NoChoice,
    ) -> None:
        """Write the full layer, the forecast and the markers. `pose` is the vehicle's, in the frame of `header`."""
        frame, markers = header.frame_id, self._markers
        for topic, message in {
            "slots": self._layer_messages.build_full_layer(header),
            "forecasts": self._messages.build_forecast(forecast, header),
            "slot_markers": markers.build_slot_markers(slots, frame),
            "forecast_markers": markers.build_forecast_markers(slots, forecast, choice, frame, pose),
            "vehicle_markers": markers.build_vehicle_markers(slots, frame, pose),
            VIEW_FRAMES_TOPIC: markers.build_view_frames(slots, frame, pose, time_ns),
        }.items():
            self._write_message(topic, time_ns, message, latched=True)

    def _write_message(self, topic: str, time_ns: int, message: Message, latched: bool = False) -> None:
        self.writer.write_message(f"/{NAMESPACE}/{topic}", time_ns, message, latched)
