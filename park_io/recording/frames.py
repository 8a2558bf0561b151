"""One camera's frames, from a directory of images or from a video, with stamps on the poses' clock."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path, PureWindowsPath
from typing import Protocol

import cv2
import PIL.ExifTags
import PIL.Image

from park_core.arrays import NS_PER_S
from park_core.errors import InputError
from park_io.images import IMAGE_SUFFIXES, encode_jpeg, list_image_files, read_image
from park_io.recording.pose_file import Trajectory
from park_io.recording.stamps import MAX_STAMP_NS, MIN_UNIX_TIME_S, format_time_range, parse_stamp_ns
from park_io.video import read_frame_times, read_frames

VIDEO_JPEG_QUALITY = 95
TIME_MARGIN_NS = NS_PER_S
SIZE_SAMPLE_COUNT = 9


@dataclass(frozen=True)
class Frame:
    """An encoded image. `codec` is "jpeg" or "png"."""

    stamp_ns: int
    data: bytes
    codec: str


class FrameSequence(Protocol):
    """One camera's frames. `warnings` names each file that was skipped, and grows during iteration."""

    stamps_ns: list[int]  # strictly increasing
    size: tuple[int, int]  # width and height in pixels
    warnings: list[str]

    def __iter__(self) -> Iterator[Frame]:
        """Yield the readable frames in time order."""


@dataclass
class _ImageDirectory:
    paths: list[Path]
    stamps_ns: list[int]
    size: tuple[int, int]
    warnings: list[str]

    def __iter__(self) -> Iterator[Frame]:
        for path, stamp_ns in zip(self.paths, self.stamps_ns, strict=True):
            try:
                yield self._read_frame(path, stamp_ns)
            except InputError as error:
                self.warnings.append(f"skipped an image: {error}")
            except OSError as error:
                self.warnings.append(f"skipped an image: {path}: {error.strerror}")

    def _read_frame(self, path: Path, stamp_ns: int) -> Frame:
        image = read_image(path)
        if image.shape[1::-1] != self.size:
            raise InputError(
                f"{path} has {image.shape[1]} x {image.shape[0]} pixels; expected {self.size[0]} x {self.size[1]}"
            )
        data = path.read_bytes()
        header = PIL.Image.open(BytesIO(data))
        # Subscribers ignore EXIF rotation, so only upright files are stored unchanged.
        if header.format in ("JPEG", "PNG") and header.getexif().get(PIL.ExifTags.Base.Orientation, 1) == 1:
            return Frame(stamp_ns, data, header.format.lower())
        return Frame(stamp_ns, cv2.imencode(".png", image)[1].tobytes(), "png")


@dataclass
class _VideoFile:
    path: Path
    stamps_ns: list[int]
    size: tuple[int, int]
    warnings: list[str] = field(default_factory=list)

    def __iter__(self) -> Iterator[Frame]:
        for stamp_ns, (_, image) in zip(self.stamps_ns, read_frames(str(self.path)), strict=False):
            yield Frame(stamp_ns, encode_jpeg(image, VIDEO_JPEG_QUALITY), "jpeg")


def open_frame_sequence(path: Path, trajectory: Trajectory, video_start_ns: int | None = None) -> FrameSequence:
    """Open a directory of images or a video, and stamp its frames on the clock of `trajectory`.

    `video_start_ns` is the time on that clock at which a video starts; None infers it.
    """
    sequence = _open_directory(path, trajectory) if path.is_dir() else _open_video(path, trajectory, video_start_ns)
    if not _count_covered_stamps(sequence.stamps_ns, trajectory):
        raise InputError(f"{_describe_time_ranges(path, sequence.stamps_ns, trajectory)}; expected the same clock")
    return sequence


def _open_directory(directory: Path, trajectory: Trajectory) -> FrameSequence:
    paths = list_image_files(directory)
    if not paths:
        raise InputError(f"{directory} has no image file ({', '.join(IMAGE_SUFFIXES)})")
    stamps_ns = _assign_stamps(paths, trajectory)
    paths_by_stamp: dict[int, Path] = {}
    warnings = []
    for path in paths:
        if path not in stamps_ns:
            warnings.append(f"skipped an image: {path} has no stamp in its name or in the pose file")
        elif paths_by_stamp.setdefault(stamps_ns[path], path) != path:
            warnings.append(f"skipped an image: {path} has the same stamp as {paths_by_stamp[stamps_ns[path]].name}")
    sorted_stamps_ns = sorted(paths_by_stamp)
    sorted_paths = [paths_by_stamp[stamp_ns] for stamp_ns in sorted_stamps_ns]
    return _ImageDirectory(sorted_paths, sorted_stamps_ns, _find_common_size(sorted_paths), warnings)


def _assign_stamps(paths: list[Path], trajectory: Trajectory) -> dict[Path, int]:
    """Take stamps from the file names, else from the rows that name the files, else from one row per file."""
    numbers = {path: match[0] for path in paths if (match := re.search(r"\d+(\.\d+)?(?=\D*$)", path.stem))}
    from_names = {path: stamp for path, text in numbers.items() if (stamp := parse_stamp_ns(text)) is not None}
    are_counters = all(text.isdigit() and int(text) < MIN_UNIX_TIME_S for text in numbers.values())
    covered_count = _count_covered_stamps(list(from_names.values()), trajectory)
    if covered_count and not are_counters:
        return from_names
    rows = {PureWindowsPath(name).name: stamp_ns for name, stamp_ns in trajectory.frame_stamps_ns.items()}
    from_rows = {path: rows[name] for path in paths for name in (path.stem, path.name) if name in rows}
    if from_rows:
        return from_rows
    if from_names and not are_counters:
        return from_names  # on another clock, which the caller reports
    if len(paths) == len(trajectory.stamps_ns):
        return dict(zip(paths, trajectory.stamps_ns, strict=True))
    are_whole_seconds = all(path.stem == str(int(text)) for path, text in numbers.items())
    if are_whole_seconds and 0 < covered_count == len(from_names):
        return from_names
    raise InputError(
        f"the names in {paths[0].parent}, such as {paths[0].name}, are not stamps in seconds, and the pose file's "
        f"{len(trajectory.stamps_ns)} rows do not match the {len(paths)} images; put each image's name in a last column"
    )


def _find_common_size(paths: list[Path]) -> tuple[int, int]:
    sizes = Counter[tuple[int, int]]()
    for path in paths:
        try:
            height, width = read_image(path).shape[:2]
        except (InputError, OSError):
            continue  # reported when the frames are read
        sizes[width, height] += 1
        if sizes.total() == SIZE_SAMPLE_COUNT:
            break
    if not sizes:
        raise InputError(f"none of the {len(paths)} images in {paths[0].parent} is readable")
    return sizes.most_common(1)[0][0]


def _open_video(path: Path, trajectory: Trajectory, start_ns: int | None) -> FrameSequence:
    offsets_ns = [round(time_s * 1e6) * 1000 for time_s in read_frame_times(str(path))]
    stamps_ns = _assign_video_stamps(path, offsets_ns, trajectory, start_ns)
    if stamps_ns[-1] >= MAX_STAMP_NS:
        raise InputError(f"{path} ends at {stamps_ns[-1] / NS_PER_S:.0f} s; the limit of a ROS time is 2^31 s")
    for _, image in read_frames(str(path)):
        return _VideoFile(path, stamps_ns, (image.shape[1], image.shape[0]))
    raise InputError(f"{path} is not a readable video")


def _assign_video_stamps(path: Path, offsets_ns: list[int], trajectory: Trajectory, start_ns: int | None) -> list[int]:
    """Take the video's own times, else one row per frame, else align the starts of two equally long recordings."""
    if start_ns is not None:
        return [start_ns + offset_ns for offset_ns in offsets_ns]
    first_ns, last_ns = trajectory.stamps_ns[0], trajectory.stamps_ns[-1]
    has_same_duration = abs(last_ns - first_ns - offsets_ns[-1]) <= TIME_MARGIN_NS
    has_row_per_frame = len(offsets_ns) == len(trajectory.stamps_ns)
    if len(offsets_ns) == len(trajectory.frame_stamps_ns):
        return sorted(trajectory.frame_stamps_ns.values())
    if first_ns <= TIME_MARGIN_NS and (has_same_duration or not has_row_per_frame):
        return offsets_ns
    if has_row_per_frame:
        return trajectory.stamps_ns
    if has_same_duration:
        trajectory.warnings.append(f"{path} is assumed to start at the first pose; otherwise give --video-start")
        return [first_ns + offset_ns for offset_ns in offsets_ns]
    raise InputError(f"{_describe_time_ranges(path, offsets_ns, trajectory)}; give its start with --video-start")


def _count_covered_stamps(stamps_ns: list[int], trajectory: Trajectory) -> int:
    first_ns = trajectory.stamps_ns[0] - TIME_MARGIN_NS
    last_ns = trajectory.stamps_ns[-1] + TIME_MARGIN_NS
    return sum(first_ns <= stamp_ns <= last_ns for stamp_ns in stamps_ns)


def _describe_time_ranges(path: Path, stamps_ns: list[int], trajectory: Trajectory) -> str:
    frame_range = format_time_range(stamps_ns[0], stamps_ns[-1])
    pose_range = format_time_range(trajectory.stamps_ns[0], trajectory.stamps_ns[-1])
    return f"the frames of {path} span {frame_range}, but the poses span {pose_range}"
