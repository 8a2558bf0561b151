"""The directory beside an adapted model, which holds the labels and everything that a resumed run reuses."""

import hashlib
import json
import zlib
from collections.abc import Sequence
from pathlib import Path

from park_core.errors import InputError
from park_core.settings import Settings
from park_io.labels import Dataset, FrameLabel, write_labels
from park_io.output_files import check_replaceable, remove_output, write_output
from park_ros.bag_reader import list_bag_files, open_bag
from park_tools.console import console
from park_tools.training.adaptation.alignment import MapAligner
from park_tools.training.adaptation.drive_map import MappedView, map_drive
from park_tools.training.adaptation.map_labels import ViewLabeller
from park_tools.training.adaptation.review_sheet import write_review_sheet

HELD_OUT_TAG = "held out"
STRETCH_COUNT = 5  # one in this many stretches of a drive is held out
MAX_STRETCH_M = 5.0
GUARD_SHARE = 0.1  # of a stretch, on either side of a held-out one; these views are not used at all
MAX_BAG_COUNT = 32


class Workspace:
    """The paths of the intermediate files for the model at `model_path`."""

    def __init__(self, model_path: Path) -> None:
        self.directory = model_path.with_suffix(".adaptation")
        self.label_path = self.directory / "labels.jsonl"
        self.review_path = self.directory / "review.jpg"
        self._inputs_path = self.directory / "inputs.json"

    def label_drives(self, bag_paths: Sequence[Path], settings: Settings) -> None:
        """Write the labels of `bag_paths` and a review sheet. Labels of the same inputs are kept, with any edits."""
        if len(bag_paths) > MAX_BAG_COUNT:
            raise InputError(f"there are {len(bag_paths)} bags, and the limit is {MAX_BAG_COUNT}")
        for path in bag_paths:
            with open_bag(path) as bag:
                bag.find_input_topics(settings)  # fails before any long work
        inputs = _describe_inputs(bag_paths, settings)
        if self.label_path.exists() and self._inputs_path.exists() and self._inputs_path.read_bytes() == inputs:
            console.print(f"Reusing {self.label_path}")
        else:
            check_replaceable(self.label_path, self.review_path)
            remove_output(self._inputs_path)
            labels = []
            for number, path in enumerate(bag_paths, start=1):
                with open_bag(path) as bag:
                    drive_labels = self._label_drive(map_drive(bag, settings), f"drive{number}", settings)
                console.print(f"{path}: labelled {len(drive_labels)} frames")
                labels += drive_labels
            if not labels:
                raise InputError("the drives' maps have no slot to learn from; check them with `park replay`")
            write_labels(self.label_path, labels)
            write_output(self._inputs_path, inputs)
        write_review_sheet(Dataset(self.label_path), self.review_path)

    def compute_checkpoint_path(self, *options: int) -> Path:
        """Return a path that depends on the inputs, the labels and `options`, so that only the same run resumes."""
        content = self._inputs_path.read_bytes() + self.label_path.read_bytes() + repr(options).encode()
        return self.directory / f"{zlib.crc32(content):08x}.checkpoint"

    def _label_drive(self, views: Sequence[MappedView], name: str, settings: Settings) -> list[FrameLabel]:
        aligner = MapAligner(views)
        labels = []
        for index, view in enumerate(views):
            tags = select_tags(view.distance_m, views[-1].distance_m)
            if tags is not None and aligner.is_view_verified(index):
                label = ViewLabeller(view, index, aligner, settings.vehicle).build_label(f"{name}/{index:04d}.jpg")
                label.tags = tags
                write_output(self.directory / label.image, view.jpeg)
                labels.append(label)
        return labels


def select_tags(distance_m: float, drive_length_m: float) -> list[str] | None:
    """Return the tags of the view at `distance_m` along a drive, or None if it borders on a held-out stretch."""
    stretch_m = min(MAX_STRETCH_M, drive_length_m / STRETCH_COUNT) or MAX_STRETCH_M
    if distance_m > drive_length_m - stretch_m:  # a drive often ends in a slot, and such views are too rare to spare
        return []
    offset = abs(distance_m / stretch_m % STRETCH_COUNT - STRETCH_COUNT / 2)
    if offset < 0.5:
        return [HELD_OUT_TAG]
    return None if offset < 0.5 + GUARD_SHARE else []


def _describe_inputs(bag_paths: Sequence[Path], settings: Settings) -> bytes:
    files = [file for path in bag_paths for file in list_bag_files(path)]
    description = {
        "bags": [(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in files],
        "model": hashlib.sha256(Path(settings.detector.model).read_bytes()).hexdigest(),
        "parameters": settings.to_parameters(only_given=True),
    }
    return json.dumps(description, indent=1).encode()
