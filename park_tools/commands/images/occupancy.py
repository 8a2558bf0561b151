"""`park occupancy`."""

import json
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from park_core.errors import InputError
from park_tools.commands.options import Config, load_command_settings, print_warning

if TYPE_CHECKING:
    from park_core.lot_layout import LotLayout
    from park_core.slot import Outline
    from park_perception.lot_camera import LotBackground, LotCamera, LotView
    from park_tools.commands.images.image_inputs import InputFrame


def occupancy(
    images: Annotated[list[str], Argument(metavar="IMAGE...", help="One fixed camera's images, videos or stream.")],
    layout_path: Annotated[
        Path | None, Option("--layout", metavar="FILE", help="Its slots: our JSON, PKLot, LabelMe, CVAT or COCO.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print a JSON object per image.")] = False,
    draw: Annotated[Path | None, Option(metavar="DIR", help="Write each image there, with its states drawn.")] = None,
    points: Annotated[
        list[str] | None,
        Option("--point", metavar="'U V X Y'", help="A pixel and its position on the map. Give four or more."),
    ] = None,
    layer_path: Annotated[
        Path | None, Option("--slots", metavar="LAYER", help="With the points: take the slots from this map.")
    ] = None,
    ground_z_m: Annotated[float, Option(help="Height of the points in the map.")] = 0.0,
    reference: Annotated[
        Path | None, Option(metavar="IMAGE", help="An image that the layout fits. Default: the first.")
    ] = None,
    background_path: Annotated[
        Path | None,
        Option("--background", metavar="FILE", help="Learn how the empty slots look, and keep that in this file."),
    ] = None,
    every_s: Annotated[float, Option(min=0, help="Interval between the frames taken from a video.")] = 1.0,
    config: Config = None,
) -> None:
    """Classify the slots in a fixed camera's images as vacant or occupied."""
    from park_io.images import read_image, write_image
    from park_io.lot_background import open_background
    from park_perception.lot_camera import LotCamera
    from park_perception.occupancy import OccupancyClassifier
    from park_tools.commands.images.image_inputs import OutputNamer, expand_directories, process_frames

    layout, outlines = _load_slots(layout_path, points or [], layer_path, ground_z_m)
    classifier = OccupancyClassifier(load_command_settings(config))
    background = open_background(background_path) if background_path else None
    reader = _FrameReader(LotCamera(classifier, layout, read_image(reference) if reference else None, background))
    drawing_namer = OutputNamer(draw, ".states", ".jpg") if draw else None
    source_sets = [(source,) for source in expand_directories(images)]
    with _save_periodically(background_path, background) as save_if_due:
        for frame, view in process_frames(source_sets, every_s, "Classifying", reader.read_frame):
            record = frame.to_record()
            if view.problem:
                record["problem"] = view.problem
                print_warning(f"{frame.label}: {view.problem}")
            record["slots"] = _serialise_slots(view, outlines)
            print(json.dumps(record) if as_json else f"{frame.label}: {_summarise_states(view)}", flush=True)
            if drawing_namer:
                write_image(drawing_namer.allocate_path(frame), view.draw_states())
            save_if_due()


@contextmanager
def _save_periodically(path: Path | None, background: "LotBackground | None") -> Iterator[Callable[[], None]]:
    """Yield a function that saves `background` at the first call and then periodically. It is also saved on exit."""
    from park_io.lot_background import SAVE_PERIOD_S, write_background

    due_s = 0.0

    def save_if_due(is_forced: bool = False) -> None:
        nonlocal due_s
        if path and background and (is_forced or time.monotonic() >= due_s):
            write_background(path, background)
            due_s = time.monotonic() + SAVE_PERIOD_S

    try:
        yield save_if_due
    finally:
        save_if_due(is_forced=True)


class _FrameReader:
    """Passes frames to a camera on one clock, which spaces files so that each is learned, or found frozen."""

    def __init__(self, camera: "LotCamera") -> None:
        self._camera = camera
        self._source = ""
        self._source_start_s = 0.0
        self._clock_s = 0.0

    def read_frame(self, frame: "InputFrame") -> "LotView":
        from park_perception.lot_camera import FROZEN_AFTER_S, LEARNING_INTERVAL_S

        if frame.names[0] != self._source:
            self._source = frame.names[0]
            self._source_start_s = self._clock_s + max(FROZEN_AFTER_S, LEARNING_INTERVAL_S)
        self._clock_s = self._source_start_s + (frame.time_s or 0.0)
        return self._camera.read(frame.images[0], self._clock_s)


def _load_slots(
    layout_path: Path | None, points: list[str], layer_path: Path | None, ground_z_m: float
) -> tuple["LotLayout", list["Outline"]]:
    """Return the slots in the image and, if there are `points`, their outlines on the map."""
    from park_io.lot_layout import read_lot_layout
    from park_perception.lot_camera import GroundHomography

    numbers = _parse_points(points)
    if layout_path and not layer_path:
        layout = read_lot_layout(layout_path)
        numbers = numbers or list(layout.points)
        return layout, GroundHomography(numbers, ground_z_m).compute_outlines(layout) if numbers else []
    if layout_path or not layer_path or not numbers:
        raise InputError("give either --layout, or --slots with four or more --point")
    from park_io.site_map import read_any_layer

    _, slots = read_any_layer(layer_path, load_command_settings(None))
    layout, outlines = GroundHomography(numbers, ground_z_m).project_slots(slots)
    if not outlines:
        raise InputError(f"{layer_path} has no slot near the points, at --ground-z-m {ground_z_m:g}")
    return layout, outlines


def _parse_points(points: list[str]) -> list[float]:
    numbers: list[float] = []
    for point in points:
        try:
            u, v, x, y = map(float, point.replace(",", " ").split())
        except ValueError as error:
            raise InputError(f"--point is '{point}'; expected four numbers, such as '310 225 12.5 40.0'") from error
        numbers += u, v, x, y
    return numbers


def _serialise_slots(view: "LotView", outlines: list["Outline"]) -> list[dict[str, object]]:
    records: list[dict[str, object]] = [
        {"id": slot_id, "state": state.value, "confidence": round(confidence, 3)}
        for slot_id, (state, confidence) in zip(view.ids, view.states, strict=True)
    ]
    for record, outline in zip(records, outlines, strict=False):
        record["corners"] = outline.corners[:, :2].round(3).tolist()
    return records


def _summarise_states(view: "LotView") -> str:
    states = [state.value for state, _ in view.states]
    counts = ", ".join(f"{count} {state}" for state, count in sorted(Counter(states).items()))
    vacant_ids = [str(slot_id) for slot_id, state in zip(view.ids, states, strict=True) if state == "vacant"]
    return f"{counts}. Vacant: {', '.join(vacant_ids) or 'none'}"
