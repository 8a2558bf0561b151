"""`park detect`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from park_core.errors import InputError
from park_tools.commands.options import Config, Origin, Scale, load_command_settings

if TYPE_CHECKING:
    from park_perception.detector import Detections


def detect(
    images: Annotated[
        list[str],
        Argument(
            metavar="IMAGE...",
            help="Bird's-eye images or videos, with forward up. With a rig's --config: raw ones, named by camera.",
        ),
    ],
    metres_per_pixel: Scale = None,
    origin: Origin = None,
    as_json: Annotated[bool, Option("--json", help="Print a JSON object per image.")] = False,
    draw: Annotated[Path | None, Option(metavar="DIR", help="Write each image there, with its slots drawn.")] = None,
    surface: Annotated[
        Path | None,
        Option(metavar="DIR", help="Write STEM.png there: 0 unseen, 1 free ground, 2 low obstacle, 3 tall obstacle."),
    ] = None,
    labels: Annotated[
        Path | None, Option(metavar="FILE", help="Write the detections as a label file, to correct and train on.")
    ] = None,
    raw: Annotated[
        bool, Option("--raw", help="Each image is one fisheye camera's. Needs no calibration, and prints pixels.")
    ] = False,
    every_s: Annotated[float, Option(min=0, help="Interval between the frames taken from a video. 0: all.")] = 0.0,
    config: Config = None,
) -> None:
    """Find the slots in bird's-eye images or videos, in one raw image per camera, or in single raw images."""
    from park_io.images import write_image
    from park_perception.detector import SlotDetector, draw_detections
    from park_perception.view import GroundGrid, View
    from park_tools.commands.images.image_inputs import InputFrame, OutputNamer, expand_directories, process_frames
    from park_tools.commands.images.label_writer import LabelWriter

    settings = load_command_settings(config, metres_per_pixel, origin)
    sources = expand_directories(images)
    if raw:
        if metres_per_pixel or origin or surface or labels:
            raise InputError("--metres-per-pixel, --origin, --surface and --labels need bird's-eye views, not --raw")
        from park_tools.commands.images.detect_raw import detect_raw_slots

        detect_raw_slots(sources, settings.detector, every_s, as_json, draw)
        return
    rig = None
    if not settings.view.metres_per_pixel:
        if not settings.rig_names:
            raise InputError("give the images' ground scale with --metres-per-pixel, or a rig's cameras with --config")
        from park_tools.commands.drives.rig import RigInputs

        rig = RigInputs(sources, settings)
    detector = SlotDetector(settings.detector, vehicle=settings.vehicle)
    if surface and not detector.has_surface_head:
        raise InputError("--surface needs a model with a surface head; train detector.model again with `park train`")

    def detect_frame(frame: InputFrame) -> "Detections":
        if rig:
            return detector.detect(rig.stitch_images(frame.images))
        grid = GroundGrid.of_image(frame.images[0], settings.view.metres_per_pixel, settings.view.origin_px)
        return detector.detect(View(frame.images[0], grid))

    drawing_namer = OutputNamer(draw, ".slots", ".png") if draw else None
    surface_namer = OutputNamer(surface, "", ".png") if surface else None
    label_writer = LabelWriter(labels, is_stitched=rig is not None) if labels else None
    source_sets = rig.source_sets if rig else [(source,) for source in sources]
    for frame, detections in process_frames(source_sets, every_s, "Detecting", detect_frame):
        grid = detections.view.grid
        record = frame.to_record()
        if rig:
            record["images"] = dict(zip(rig.camera_names, frame.names, strict=True))
            record["metres_per_pixel"] = grid.metres_per_pixel
            record["origin"] = grid.origin
        print(
            json.dumps(record | _serialise_detections(detections)) if as_json else _format_text(frame.label, detections)
        )
        if drawing_namer:
            write_image(drawing_namer.allocate_path(frame), draw_detections(detections))
        if surface_namer and detections.surface:
            write_image(surface_namer.allocate_path(frame), detections.surface.resample(grid))
        if label_writer:
            label_writer.add_frame(frame, detections)
    if label_writer:
        label_writer.write_file()


def _serialise_detections(detections: "Detections") -> dict[str, object]:
    grid = detections.view.grid
    slots = [
        {
            "pixels": grid.to_pixels(sighting.outline.corners).round(2).tolist(),
            **sighting.outline.to_record(),
            "state": sighting.state.value,
            "confidence": round(sighting.confidence, 3),
        }
        for sighting in detections.sightings
    ]
    marks = [{"pixel": pixel} for pixel in grid.to_pixels(detections.marks).round(2).tolist()]
    return {"marks": marks, "slots": slots}


def _format_text(label: str, detections: "Detections") -> str:
    lines = [f"{label}: {len(detections.sightings)} slots"]
    for sighting in detections.sightings:
        x, y = sighting.outline.entrance.mean(axis=0)
        lines.append(
            f"  {sighting.state.value:8} {sighting.outline.type.value:13} entrance at x {x:5.2f} m, y {y:5.2f} m, "
            f"confidence {sighting.confidence:.2f}"
        )
    return "\n".join(lines)
