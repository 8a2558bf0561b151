"""Scores a fixed camera's slot states."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel, ValidationError

from park_core.enums import SlotState
from park_core.errors import InputError
from park_core.settings import Settings, format_validation_error
from park_io.images import read_image, write_image
from park_io.lot_layout import read_lot_layout
from park_perception.lot_camera import LotCamera
from park_perception.occupancy import OccupancyClassifier
from park_tools.evaluation.states import compute_state_metrics


class _FrameTruth(BaseModel):
    image: str
    states: dict[str, SlotState]


def evaluate_lot(
    truth_path: Path,
    layout_path: Path,
    settings: Settings,
    drawing_directory: Path | None,
    warn: Callable[[str], None],
) -> dict[str, float | None]:
    """Return the state metrics. `truth_path` has a JSON line per image, with `image` and each id's state in `states`.

    An unusable image is reported to `warn`, and is not scored.
    """
    camera = LotCamera(OccupancyClassifier(settings), read_lot_layout(layout_path))
    answers = []
    for frame in _read_truth(truth_path):
        try:
            view = camera.read(read_image(truth_path.parent / frame.image), 0.0)
        except (InputError, OSError) as error:
            warn(f"skipped {frame.image}: {error}")
            continue
        reported = {str(slot_id): state for slot_id, (state, _) in zip(view.ids, view.states, strict=True)}
        answers += [(state, reported.get(slot_id, SlotState.UNKNOWN)) for slot_id, state in frame.states.items()]
        wrong_indices = [
            index
            for index, (slot_id, state) in enumerate(reported.items())
            if frame.states.get(slot_id, state) is not state
        ]
        if wrong_indices and drawing_directory:
            wrong_states = [view.states[index] for index in wrong_indices]
            mistakes = replace(view, quads=view.quads[wrong_indices], states=wrong_states, problem="mistakes")
            write_image(drawing_directory / f"{Path(frame.image).stem}.mistakes.jpg", mistakes.draw_states())
    if not answers:
        raise InputError(f"{truth_path} has no usable image with states")
    return compute_state_metrics(answer for answer in answers if answer[0] is not SlotState.UNKNOWN)


def _read_truth(path: Path) -> list[_FrameTruth]:
    lines = path.read_text("utf-8-sig", "replace").splitlines()
    try:
        return [_FrameTruth.model_validate_json(line) for line in lines if line.strip()]
    except ValidationError as error:
        raise InputError(f"{path} is not a file of states: {format_validation_error(error)}") from error
