"""The whole algorithm: images to sightings, sightings to the slot layer, and the layer to guidance.

Each node runs one stage, and topics carry what `VehiclePipeline` passes between the stages. Nothing here reads a
clock: `now_ns` is ROS time, and `steady_s` is any monotonic time.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from park_core.changes import Changes, LayerCopy
from park_core.settings import Settings
from park_core.slot import Observation
from park_io.site_map import SiteMap
from park_perception.detector import SlotDetector
from park_perception.free_space import GroundMapper, GroundViewBuilder
from park_perception.localisation import Localiser
from park_perception.raw_detector import FarSightingSource
from park_perception.view import ImageSet, ViewBuilder
from park_pipeline.interfaces import DetectionResult, FrameResult, MapUpdate, ObservationSource, Step
from park_pipeline.obstacle_veto import ObstacleVeto
from park_pipeline.parked_slot import ParkedSlotMarker
from park_predict.mission import Guidance, SelectionPolicy, SlotSelector
from park_predict.predictor import Forecast, Predictor

CHOICE_PERIOD_S = 0.1  # how often callers must call `advance_time`
FORECAST_PERIOD_S = 0.5  # the minimum; it grows with the size of the layer


@dataclass
class DetectionStage:
    """Finds the slots in one set of camera images."""

    view_builder: ViewBuilder
    detector: SlotDetector
    settings: Settings
    source_name: str
    ground_builder: GroundViewBuilder
    far_source: FarSightingSource | None = None

    def detect_slots(self, images: ImageSet) -> DetectionResult:
        """Return the slots that `images` show, in the vehicle's frame."""
        detections = self.detector.detect(self.view_builder.build_view(images))
        base_frame, base_height_m = self.settings.frames.base, self.settings.vehicle.base_height_m
        observation = detections.observation(base_frame, self.source_name, base_height_m)
        if surface := detections.surface:
            ground = self.ground_builder.build_ground_view(surface.classes, surface.grid, images.cameras)
            observation = replace(observation, ground=ground)
        if self.far_source:
            observation = self.far_source.add_far_sightings(observation, images)
        return DetectionResult(detections, observation)


@dataclass
class MappingStage[Source: ObservationSource]:
    """Fuses the localised observations of its `source` into the site's slot map."""

    site: SiteMap
    source: Source
    veto: ObstacleVeto | None = None
    is_shared: bool = False  # observations come from many senders: out of order, and too often to publish each change
    ground_mapper: GroundMapper | None = None
    parked_marker: ParkedSlotMarker | None = None
    latest_observation: Observation | None = field(default=None, init=False)

    def fuse_observations(self, now_ns: int) -> Iterator[MapUpdate]:
        """Fuse each observation whose pose is known by now, and yield its effect on the layer."""
        for observation, correction in self.source.pop_localised_observations(now_ns):
            self.site.map.apply_correction(correction)
            marked = observation
            if self.parked_marker:
                marked = self.parked_marker.mark_observation(observation, self.site.map.layer.slots)
            fused = self.site.map.update(marked, now_ns if self.is_shared else None)
            if self.ground_mapper:
                fused = self.ground_mapper.integrate_view(fused, correction)
            self.latest_observation = fused
            self.site.record_observation(fused)
            changes = None if self.is_shared else self._pop_changes(now_ns)
            yield MapUpdate(changes, fused, correction, self.veto.check_grid_age(now_ns) if self.veto else None)

    def advance_time(self, now_ns: int) -> MapUpdate:
        """Apply the newest obstacle grid and age the slots. Return all changes since the last call."""
        grid = None
        if self.ground_mapper and self.latest_observation:
            grid = self.ground_mapper.pop_local_grid(self.latest_observation.viewpoint.position, now_ns)
        return MapUpdate(self._pop_changes(now_ns), free_space=grid)

    def _pop_changes(self, now_ns: int) -> Changes | None:
        if self.veto and self.latest_observation:
            self.veto.apply_grid(self.site.map, self.latest_observation, now_ns)
        return self.site.pop_changes(now_ns)


@dataclass
class PredictionStage[Policy: SelectionPolicy]:
    """Forecasts the occupancy of its copy of the `layer`, and lets its `policy` select from it."""

    predictor: Predictor
    layer: LayerCopy
    policy: Policy

    def update_guidance(self, update: MapUpdate, now_ns: int, steady_s: float) -> Guidance:
        """Apply `update`, and return the guidance that cannot wait for the next choice period."""
        if update.changes:
            self.layer.take(update.changes)
        if update.free_space:
            self.predictor.ranker.router.grid = update.free_space
        if update.observation:
            self.layer.frame = update.observation.frame
            self.policy.add_observation(update.observation, update.inhibition, now_ns)
        return self.policy.update_guidance(update.observation is not None, now_ns, steady_s)

    def advance_time(self, now_ns: int, steady_s: float) -> Guidance:
        """Train the forecaster on one batch of queued readings, and choose again."""
        self.predictor.availability.backlog.process_batch()
        return self.policy.select_slot(now_ns, steady_s)

    def compute_forecast(self, now_ns: int) -> Forecast:
        """Return the forecast for every slot of the layer."""
        return self.predictor.forecast(self.layer.slots.values(), now_ns)


@dataclass
class VehiclePipeline:
    """A vehicle's three stages in one process, for replay and simulation."""

    detection: DetectionStage
    mapping: MappingStage[Localiser]
    prediction: PredictionStage[SlotSelector]

    def process_frame(self, images: ImageSet, now_ns: int, steady_s: float) -> FrameResult:
        """Run one set of `images` through all stages. If its pose is not known yet, it waits in the localiser."""
        detected = self.detection.detect_slots(images)
        return FrameResult(detected, self.process_detection(detected, now_ns, steady_s))

    def process_detection(self, detected: DetectionResult, now_ns: int, steady_s: float) -> list[Step]:
        """Do the rest of `process_frame`, for a caller that runs the detection stage on another thread."""
        self.mapping.source.add_observation(detected.observation)
        return self.process_pending(now_ns, steady_s)

    def process_pending(self, now_ns: int, steady_s: float) -> list[Step]:
        """Fuse the observations whose pose has arrived. Call it after every new transform."""
        updates = self.mapping.fuse_observations(now_ns)
        steps = [Step(update, self.prediction.update_guidance(update, now_ns, steady_s)) for update in updates]
        return self._forward_parked_slot(steps)

    def advance_time(self, now_ns: int, steady_s: float) -> list[Step]:
        """Age the layer and choose again. Call it every `CHOICE_PERIOD_S`."""
        update = self.mapping.advance_time(now_ns)
        reaction = self.prediction.update_guidance(update, now_ns, steady_s)
        selection = self.prediction.advance_time(now_ns, steady_s)
        return self._forward_parked_slot([Step(update, reaction), Step(MapUpdate(), selection)])

    def _forward_parked_slot(self, steps: list[Step]) -> list[Step]:
        """Tell the mapping stage of a slot that the vehicle has parked in or left, and return `steps`."""
        for _, guidance in steps:
            if self.mapping.parked_marker and guidance.parked_slot_id is not None:
                self.mapping.parked_marker.slot_id = guidance.parked_slot_id
        return steps
