"""Composes the pipeline's stages for a vehicle: its own cameras, a localiser, and a held choice."""

from park_core.changes import LayerCopy
from park_core.settings import Settings
from park_core.transform_buffer import TransformBuffer
from park_io.site_map import SiteMap
from park_perception.detector import SlotDetector
from park_perception.free_space import GroundMapper, GroundViewBuilder
from park_perception.localisation import Localiser
from park_perception.raw_detector import FarSightingSource, RawDetector
from park_perception.view import ViewBuilder
from park_pipeline.obstacle_veto import ObstacleVeto
from park_pipeline.parked_slot import ParkedSlotMarker
from park_pipeline.pipeline import DetectionStage, MappingStage, PredictionStage, VehiclePipeline
from park_pipeline.site_predictor import load_site_predictor
from park_predict.mission import LeaseRenewer, SlotSelector


def build_detection_stage(settings: Settings, source_name: str) -> DetectionStage:
    """Build the stage that finds slots. Its observations name `source_name` as their source."""
    view_builder, detector = (
        ViewBuilder(settings),
        SlotDetector(settings.detector, for_map=True, vehicle=settings.vehicle),
    )
    ground_builder = GroundViewBuilder(settings.vehicle, view_builder)
    far_source = None
    if settings.detector.far_cameras != "none":
        far_source = FarSightingSource(settings.detector, RawDetector(settings.detector))
    return DetectionStage(view_builder, detector, settings, source_name, ground_builder, far_source)


def build_mapping_stage(settings: Settings, transforms: TransformBuffer, site: SiteMap) -> MappingStage[Localiser]:
    """Build the stage that localises observations with `transforms` and fuses them into `site`."""
    localiser = Localiser(settings, transforms, site.map)
    veto = ObstacleVeto(settings.mapper, localiser.get_frame_pose) if settings.mapper.obstacle_topic else None
    ground_mapper, parked_marker = GroundMapper(settings, site.map, site.free_space), ParkedSlotMarker(settings.vehicle)
    return MappingStage(site, localiser, veto, ground_mapper=ground_mapper, parked_marker=parked_marker)


def build_prediction_stage(settings: Settings, leases_from_hub: bool = False) -> PredictionStage[SlotSelector]:
    """Build the stage that holds the vehicle's choice. Its copy of the layer starts empty."""
    predictor, layer = load_site_predictor(settings), LayerCopy()
    lease = LeaseRenewer(settings.frames.map) if leases_from_hub else None
    return PredictionStage(predictor, layer, SlotSelector(predictor, layer, lease))


def build_pipeline(settings: Settings, transforms: TransformBuffer, site: SiteMap, source_name: str) -> VehiclePipeline:
    """Connect all three stages in one process, without a hub, and train on the site's stored history."""
    prediction = build_prediction_stage(settings)
    prediction.layer.take_whole(site.map.layer.number, list(site.map.layer.slots.values()))
    while backlog := prediction.predictor.availability.backlog:
        backlog.process_batch()
    mapping = build_mapping_stage(settings, transforms, site)
    return VehiclePipeline(build_detection_stage(settings, source_name), mapping, prediction)
