"""ps2.0's labels, in the JSON form of Huang et al. 2019: one file per image, with 1-based pixels and indices."""

from pathlib import Path

import numpy as np
from pydantic import BaseModel, ValidationError

from park_core.arrays import Floats
from park_core.errors import InputError
from park_core.geometry import normalise_vectors
from park_core.settings import format_validation_error
from park_io.labels.schema import FrameLabel, SlotLabel

SIDE_PX, SIDE_M = 600, 10.0
MIN_ALONG_ENTRANCE_COSINE = 0.94


class _Ps2File(BaseModel):
    """A single mark or slot is not wrapped in a list."""

    marks: list[list[float]] | list[float]  # x, y, then a point in the mark's direction, then its shape
    slots: list[list[float]] | list[float] | None = None  # two marks, then a type and an angle


def read_ps2(directory: Path) -> list[FrameLabel]:
    """Return a label for each NAME.json under `directory`. Its NAME.jpg lies beside it, or elsewhere in the tree."""
    images = {path.stem: path for path in sorted(directory.rglob("*")) if path.suffix.lower() in (".jpg", ".png")}
    labels = []
    for path in sorted(directory.rglob("*.json")):
        image = path.with_suffix(".jpg") if path.with_suffix(".jpg").exists() else images.get(path.stem)
        if image is None:
            raise InputError(f"{path} has no image of its name under {directory}")
        try:
            content = _Ps2File.model_validate_json(path.read_text(encoding="utf-8-sig"))
            labels.append(_convert_frame(str(image.relative_to(directory)), content))
        except ValidationError as error:
            raise InputError(f"{path}: {format_validation_error(error)}") from error
        except (IndexError, ValueError) as error:
            raise InputError(f"{path}: a mark is incomplete, or a slot names a mark that is not there") from error
    if not labels:
        raise InputError(f"{directory} holds no ps2.0 labels (NAME.json beside NAME.jpg)")
    return labels


def _convert_frame(image: str, content: _Ps2File) -> FrameLabel:
    marks = np.atleast_2d(np.array(content.marks)) - 1 if content.marks else np.empty((0, 4))
    pairs = np.atleast_2d(np.array(content.slots))[:, :2].astype(int) - 1 if content.slots else []
    return FrameLabel(
        image=image,
        metres_per_pixel=SIDE_M / SIDE_PX,
        size=(SIDE_PX, SIDE_PX),
        origin=((SIDE_PX - 1) / 2, (SIDE_PX - 1) / 2),
        marks=[(u, v) for u, v in marks[:, :2].tolist()],
        slots=None if content.slots is None else [_convert_slot(marks, first, second) for first, second in pairs],
    )


def _convert_slot(marks: Floats, first: int, second: int) -> SlotLabel:
    """An L-shaped mark may point along the entrance; the others point along their separators."""
    ends = marks[[first, second]]
    directions = normalise_vectors(ends[:, 2:4] - ends[:, :2]) if marks.shape[1] >= 4 else np.empty((0, 2))
    separators = directions[
        np.abs(directions @ normalise_vectors(ends[1, :2] - ends[0, :2])) < MIN_ALONG_ENTRANCE_COSINE
    ]
    inward = tuple(normalise_vectors(separators.sum(axis=0)).tolist()) if len(separators) else None
    return SlotLabel(entrance=(first, second), inward=inward)
