"""Label files: one JSON object per bird's-eye image. docs/detector.md defines the format."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, PositiveFloat, ValidationError, model_validator

from park_core.enums import SlotState
from park_core.errors import InputError
from park_core.settings import format_validation_error
from park_io.output_files import write_output

LabelledState = Literal["vacant", "occupied", "blocked", "unclear"]

UNLABELLED_SURFACE = 255  # in a surface image, beside the values of SurfaceClass
SLOT_STATES = {
    "vacant": SlotState.VACANT,
    "occupied": SlotState.OCCUPIED,
    "blocked": SlotState.OCCUPIED,
    "unclear": SlotState.UNKNOWN,
}


def _normalise_word(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


class SlotLabel(BaseModel):
    """A slot between two marks of a frame. Coordinates are pixels (u, v)."""

    model_config = ConfigDict(allow_inf_nan=False)

    entrance: tuple[int, int]  # indices into the frame's marks
    state: Annotated[LabelledState | None, BeforeValidator(_normalise_word)] = None  # None if unlabelled
    inward: tuple[float, float] | None = None
    within_deg: float = 15.0  # the tolerance of `inward`
    depth_m: PositiveFloat | None = None
    depth_seen: bool = False
    obstacle: tuple[float, float] | None = None  # a pixel that shows what blocks the slot

    @property
    def known_state(self) -> SlotState | None:
        """The state that a detector should report, or None if it is unlabelled."""
        return None if self.state is None else SLOT_STATES[self.state]


class FrameLabel(BaseModel):
    """The labels of one image. Paths are relative to the label file, and coordinates are pixels (u, v)."""

    model_config = ConfigDict(allow_inf_nan=False)

    image: str
    metres_per_pixel: PositiveFloat
    size: tuple[int, int]  # width, height
    origin: tuple[float, float]  # the pixel of base_link
    marks: list[tuple[float, float]]
    hidden: list[int] = []
    straddled: list[int] = []  # marks on whose separating line a vehicle stands
    slots: list[SlotLabel] | None = None  # None if the pairing is unlabelled
    unsure: list[tuple[int, int]] = []  # pairs of marks that may or may not be slots
    gaps: list[SlotLabel] = []  # between two slots, and filled by a pillar or a similar structure
    tags: list[str] = []  # groups for `park eval`, such as "light night"
    surface: str | None = None  # an image of the same size, with a SurfaceClass or UNLABELLED_SURFACE per pixel

    @model_validator(mode="after")
    def _check_mark_indices(self) -> "FrameLabel":
        pairs = [slot.entrance for slot in (self.slots or []) + self.gaps] + self.unsure
        for index in [*self.hidden, *self.straddled, *(index for pair in pairs for index in pair)]:
            if not 0 <= index < len(self.marks):
                raise ValueError(f"there is no mark {index}; the frame has {len(self.marks)} marks, counted from 0")
        for first, second in pairs:
            if self.marks[first] == self.marks[second]:
                raise ValueError(f"entrance [{first}, {second}] has both ends at {self.marks[first]}; they must differ")
        return self


def read_labels(path: Path) -> list[FrameLabel]:
    """Return the labels in the file at `path`. Blank lines are skipped."""
    labels = []
    for line_number, line in enumerate(path.read_text(encoding="utf-8-sig").splitlines(), start=1):
        try:
            if line.strip():
                labels.append(FrameLabel.model_validate_json(line))
        except ValidationError as error:
            raise InputError(f"{path}, line {line_number}: {format_validation_error(error)}") from error
    if not labels:
        raise InputError(f"{path} holds no labels")
    return labels


def write_labels(path: Path, labels: list[FrameLabel]) -> None:
    """Write `labels` to `path`, one per line."""
    write_output(path, "".join(label.model_dump_json(exclude_none=True) + "\n" for label in labels))
