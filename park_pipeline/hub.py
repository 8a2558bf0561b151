"""Composes the pipeline's stages for a site's hub: no cameras, many sources, and selection only on request."""

from collections.abc import Iterator
from dataclasses import replace

from park_core.changes import LayerCopy
from park_core.correction import Correction
from park_core.settings import Settings
from park_core.slot import Observation, check_outline
from park_core.transform_buffer import TransformBuffer
from park_io.site_map import SiteMap
from park_pipeline.diagnostics import describe_error
from park_pipeline.pipeline import MappingStage, PredictionStage
from park_pipeline.sharing import SourceQueues
from park_pipeline.site_predictor import load_site_predictor
from park_predict.mission import HubSelector, LeaseTable


class SharedObservations:
    """The hub's `ObservationSource`: the queued observations of all sources, on the hub's clock and in its frame."""

    def __init__(self, queues: SourceQueues, transforms: TransformBuffer, frame: str) -> None:
        self.queues = queues
        self.frame = frame
        self._transforms = transforms

    def pop_localised_observations(self, now_ns: int) -> Iterator[tuple[Observation, Correction]]:
        """Yield the queued observations. An invalid one is skipped, and reported as its source's problem."""
        for source, stamp_ns, read_observation in self.queues.pop_observations(now_ns):
            try:
                observation = self._transform_observation(replace(read_observation(), stamp_ns=stamp_ns))
            except Exception as error:  # one source's message must not stop the others
                source.problem = f"skipped a view: {describe_error(error)}"
                continue
            source.problem = ""
            yield observation, Correction()

    def _transform_observation(self, observation: Observation) -> Observation:
        if observation.frame == self.frame:
            return observation
        pose = self._transforms.lookup_transform(self.frame, observation.frame)
        observation = observation.transformed(pose, self.frame)
        for sighting in observation.sightings:
            check_outline(sighting.outline)
        return observation


def build_mapping_stage(
    settings: Settings, transforms: TransformBuffer, site: SiteMap
) -> MappingStage[SharedObservations]:
    """Build the stage that fuses all sources into `site`. `transforms` links their map frames to the hub's."""
    source = SharedObservations(SourceQueues(site.get_last_stamps_ns()), transforms, settings.frames.map)
    return MappingStage(site, source, is_shared=True)


def build_prediction_stage(settings: Settings, steady_s: float) -> PredictionStage[HubSelector]:
    """Build the stage that leases slots, starting at `steady_s`. Its copy of the layer starts empty."""
    predictor, layer = load_site_predictor(settings, for_hub=True), LayerCopy()
    leases = LeaseTable(settings.site.lease_s, steady_s)
    return PredictionStage(predictor, layer, HubSelector(predictor, layer, leases))
