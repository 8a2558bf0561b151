"""The types that pass between the pipeline's stages."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from park_core.changes import Changes
from park_core.correction import Correction
from park_core.free_space import FreeSpaceGrid
from park_core.slot import Observation
from park_perception.detector import Detections
from park_predict.choice import NoChoice
from park_predict.mission import Guidance


class DetectionResult(NamedTuple):
    """The detector's output for one view, and the same slots as an observation in the vehicle's frame."""

    detections: Detections
    observation: Observation


@dataclass(frozen=True, eq=False)
class MapUpdate:
    """One step of the mapping stage. It has no `observation` if only time has passed."""

    changes: Changes | None = None
    observation: Observation | None = None  # in the layer's frame, with slot ids
    correction: Correction | None = None  # applied to the map before `observation`
    inhibition: NoChoice | None = None  # with an `observation`: why no slot may be offered
    free_space: FreeSpaceGrid | None = None  # on the vehicle's floor and around it, if that has changed


class Step(NamedTuple):
    """A map update, and the guidance that follows from it."""

    update: MapUpdate
    guidance: Guidance


class FrameResult(NamedTuple):
    """One frame's detections, and a step for each observation that could be fused after it."""

    detected: DetectionResult
    steps: list[Step]


class ObservationSource(Protocol):
    """Supplies the mapping stage with observations in the layer's frame."""

    @property
    def frame(self) -> str:
        """The name of the layer's frame."""

    def pop_localised_observations(self, now_ns: int) -> Iterator[tuple[Observation, Correction]]:
        """Yield each observation that is ready, with the correction to apply to the map before it."""
