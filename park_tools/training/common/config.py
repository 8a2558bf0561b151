"""The typed configuration of a training run, which is stored in its checkpoint and in its model."""

import zlib
from collections.abc import Iterable

from pydantic import BaseModel, ConfigDict, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from park_core.arrays import Image

MAX_WARM_UP_STEPS = 200
DECAY_SHARE = 0.6  # of the steps


class DataSource(BaseModel):
    """One set of training data. `name` is its file name, without the directory."""

    model_config = ConfigDict(frozen=True)

    name: str
    sample_count: NonNegativeInt
    share: PositiveFloat  # of the samples that are drawn
    checksum: int  # from `compute_checksum`


class TrainingConfig(BaseModel):
    """Every setting that determines the result of a training run."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    steps: PositiveInt
    batch_size: PositiveInt
    seed: NonNegativeInt = 0
    peak_learning_rate: PositiveFloat = 3e-3
    weight_decay: NonNegativeFloat = 0.05
    sources: tuple[DataSource, ...] = ()
    initial_model: str | None = None  # the name of the model that is fine-tuned
    teacher_backbone: str | None = None  # occupancy network only
    dilation: PositiveInt | None = None  # occupancy network only

    def compute_learning_rate(self, step: int) -> float:
        """Return the rate at `step`: a linear warm-up, a constant phase, then a linear decay to zero."""
        warm_up = (step + 1) / min(MAX_WARM_UP_STEPS, self.steps / 10)
        decay = (1 - step / self.steps) / DECAY_SHARE
        return self.peak_learning_rate * min(warm_up, 1.0, decay)


def compute_checksum(images: Iterable[Image]) -> int:
    """Return a CRC-32 of every 16th row of `images`, which identifies a data set when a run resumes."""
    checksum = 0
    for image in images:
        checksum = zlib.crc32(image[::16].tobytes(), checksum)
    return checksum
