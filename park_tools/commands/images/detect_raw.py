"""`park detect --raw`."""

import json
from pathlib import Path

from park_core.settings import Detector
from park_io.images import write_image
from park_perception.raw_detector import RawDetections, RawDetector, draw_raw_detections
from park_tools.commands.images.image_inputs import OutputNamer, process_frames


def detect_raw_slots(
    sources: list[str], settings: Detector, every_s: float, as_json: bool, drawing_directory: Path | None
) -> None:
    """Print the slots in each raw image or video of `sources`, in pixels."""
    detector = RawDetector(settings)
    namer = OutputNamer(drawing_directory, ".slots", ".png") if drawing_directory else None
    source_sets = [(source,) for source in sources]
    results = process_frames(source_sets, every_s, "Detecting", lambda frame: detector.detect_slots(frame.images[0]))
    for frame, detections in results:
        if as_json:
            print(json.dumps(frame.to_record() | _serialise_detections(detections)))
        else:
            print(_format_text(frame.label, detections))
        if namer:
            write_image(namer.allocate_path(frame), draw_raw_detections(frame.images[0], detections))


def _serialise_detections(detections: RawDetections) -> dict[str, object]:
    slots = [
        {
            "pixels": slot.pixels.round(2).tolist(),
            "type": slot.type.value,
            "state": slot.state.value,
            "confidence": round(slot.confidence, 3),
        }
        for slot in detections.slots
    ]
    return {"marks": [{"pixel": pixel} for pixel in detections.marks.round(2).tolist()], "slots": slots}


def _format_text(label: str, detections: RawDetections) -> str:
    lines = [f"{label}: {len(detections.slots)} slots"]
    for slot in detections.slots:
        first, second = (f"({u:.0f}, {v:.0f})" for u, v in slot.pixels[:2])
        lines.append(
            f"  {slot.state.value:8} {slot.type.value:13} entrance from pixel {first} to {second}, "
            f"confidence {slot.confidence:.2f}"
        )
    return "\n".join(lines)
