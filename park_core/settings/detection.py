"""Settings of the slot detector."""

from typing import Literal

from pydantic import Field

from park_core.settings.section import Section


class Detector(Section):
    """The slot network and its thresholds."""

    model: str = Field(default="", description="Path of an ONNX model from `park train`. Empty: the shipped one.")
    provider: Literal["cpu", "cuda", "tensorrt", "openvino"] = Field(
        default="cpu", description="`cpu`, `cuda`, `tensorrt` or `openvino`, given ONNX Runtime's build for it."
    )
    threads: int = Field(default=1, ge=1, description="Threads for the network.")
    min_confidence: float = Field(
        default=0.78, gt=0, lt=1, description="For a slot in a single image. A higher value misses worn slots."
    )
    min_mapped_confidence: float = Field(
        default=0.6, gt=0, lt=1, description="For a sighting that goes to the mapper, which fuses many sightings."
    )
    min_raw_confidence: float = Field(
        default=0.6, gt=0, lt=1, description="For a slot in a raw image: `park detect --raw`, and far sightings."
    )
    far_cameras: Literal["none", "front", "rear", "both"] = Field(
        default="none",
        description="`none`, `front`, `rear` or `both`: the raw cameras whose far sightings guide the search.",
    )
    far_rate_hz: float = Field(default=1.0, ge=0.01, le=100, description="Maximum rate of far sightings.")
    vacant_confidence: float = Field(
        default=0.65, ge=0.5, lt=1, description="For `vacant`. A higher value reports more free slots as `unknown`."
    )
