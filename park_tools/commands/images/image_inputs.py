"""Iterates over the images and videos that a command is given, and skips the unusable ones."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from park_core.arrays import Image
from park_core.errors import InputError
from park_io.images import list_image_files, read_image
from park_io.video import is_url, is_video, read_frames, redact_url
from park_tools.commands.options import print_warning
from park_tools.console import show_progress


@dataclass(frozen=True, eq=False)
class InputFrame:
    """One image per camera, from image files or from one instant of videos."""

    names: tuple[str, ...]  # the paths as given, or URLs without their credentials
    images: tuple[Image, ...]
    time_s: float | None  # in the video; None for image files

    @property
    def label(self) -> str:
        """The frame's name in messages."""
        return self.names[0] if self.time_s is None else f"{self.names[0]} at {self.time_s:.1f} s"

    def to_record(self) -> dict[str, object]:
        """Return the JSON keys that identify the frame."""
        if self.time_s is None:
            return {"image": self.names[0]}
        return {"image": self.names[0], "time_s": round(self.time_s, 3)}


class OutputNamer:
    """Names an output file after each frame's stem. Later frames with the same stem get a number from 2 on."""

    def __init__(self, directory: Path, infix: str, suffix: str) -> None:
        self._directory = directory
        self._infix = infix
        self._suffix = suffix
        self._stem_counts = Counter[str]()

    def allocate_path(self, frame: InputFrame) -> Path:
        """Return the next unused path for `frame`."""
        source = frame.names[0]
        stem = "stream" if is_url(source) else Path(source).stem
        self._stem_counts[stem] += 1
        number = f".{self._stem_counts[stem]}" if self._stem_counts[stem] > 1 else ""
        path = self._directory / f"{stem}{self._infix}{number}{self._suffix}"
        if path.resolve() == Path(source).resolve():
            raise InputError(f"{path} would replace its own input; write to another directory")
        return path


def expand_directories(sources: list[str]) -> list[str]:
    """Return `sources` with each directory replaced by its image files."""
    expanded: list[str] = []
    for source in sources:
        paths = list_image_files(Path(source)) if not is_url(source) and Path(source).is_dir() else []
        expanded += map(str, paths) if paths else [source]
    return expanded


def process_frames[Result](
    source_sets: Sequence[tuple[str, ...]], interval_s: float, label: str, process: Callable[[InputFrame], Result]
) -> Iterator[tuple[InputFrame, Result]]:
    """Yield each frame of `source_sets`, which have one source per camera, with the result of `process`.

    Frames of videos are at least `interval_s` apart. A set that cannot be read or processed is named in a warning
    and skipped. Raise `InputError` if no frame at all was usable.
    """
    frame_count = 0
    with show_progress(label, len(source_sets)) as advance:
        for sources in source_sets:
            try:
                for frame in _read_source_set(sources, interval_s):
                    try:
                        result = process(frame)
                    except InputError as error:
                        raise InputError(f"{frame.label}: {error}") from error
                    frame_count += 1
                    yield frame, result
            except (InputError, OSError) as error:
                if len(source_sets) == 1:
                    raise
                cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) else error
                print_warning(f"skipped an input: {cause}")
            advance()
    if not frame_count:
        raise InputError(f"none of the {len(source_sets)} inputs is usable")


def _read_source_set(sources: tuple[str, ...], interval_s: float) -> Iterator[InputFrame]:
    names = tuple(map(redact_url, sources))
    if not any(map(is_video, sources)):
        yield InputFrame(names, tuple(read_image(Path(source)) for source in sources), None)
        return
    for frames in zip(*(read_frames(source, interval_s) for source in sources), strict=False):
        yield InputFrame(names, tuple(image for _, image in frames), frames[0][0])
