"""Collects the detections of `park detect` into a label file."""

import os
from pathlib import Path

from park_io.images import write_image
from park_io.labels import FrameLabel, write_labels
from park_io.output_files import check_replaceable
from park_perception.detector import Detections
from park_tools.commands.images.image_inputs import InputFrame, OutputNamer
from park_tools.training.labelling.frame_labels import label_detections


class LabelWriter:
    """Checks on construction that `path` may be written.

    A view without a file of its own, because it `is_stitched` or from a video, is saved in a directory beside `path`.
    """

    def __init__(self, path: Path, is_stitched: bool) -> None:
        check_replaceable(path)
        self._path = path
        self._is_stitched = is_stitched
        self._view_namer = OutputNamer(path.with_suffix(".views"), "", ".png")
        self._labels: list[FrameLabel] = []

    def add_frame(self, frame: InputFrame, detections: Detections) -> None:
        """Add the label of `frame`."""
        image_path = Path(frame.names[0])
        if self._is_stitched or frame.time_s is not None:
            image_path = self._view_namer.allocate_path(frame)
            write_image(image_path, detections.view.image)
        image_name = os.path.relpath(image_path.resolve(), self._path.parent.resolve())
        self._labels.append(label_detections(image_name, detections))

    def write_file(self) -> None:
        """Write all labels."""
        write_labels(self._path, self._labels)
