"""Frames of video files and streams."""

import math
import os
import re
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import takewhile
from pathlib import Path
from threading import Thread

import cv2
import PIL.Image

from park_core.arrays import Image
from park_core.errors import InputError
from park_io.images import check_size, read_image

TIMEOUT_MS = 10_000
MAX_FILE_AGE_S = 60.0
DEFAULT_FRAME_RATE_HZ = 25.0  # FFmpeg's, for streams that declare none
TIME_TOLERANCE_S = 1e-3
PROBE_BYTES = 1 << 23
JPEG_HEADER_BYTES = 32

os.environ["OPENCV_FFMPEG_LOGLEVEL"] = "-8"  # AV_LOG_QUIET, because FFmpeg's messages quote URLs with their passwords


def is_url(source: str) -> bool:
    """Return whether `source` is a stream's URL rather than a path."""
    return bool(re.match(r"\s*[A-Za-z][\w+.-]*://", source))


def redact_url(source: str) -> str:
    """Return `source` with a URL's user information, and everything after its first `=`, replaced by `***`."""
    if not is_url(source):
        return source
    scheme, _, remainder = source.partition("://")
    user_information, at_sign, location = remainder.rpartition("@")
    if "=" in user_information:  # the `@` may be part of a query, so no part is known to be public
        return f"{scheme}://***"
    location = re.sub(r"=.*", "=***", location, flags=re.DOTALL)
    return f"{scheme}://***@{location}" if at_sign else f"{scheme}://{location}"


def is_video(source: str) -> bool:
    """Return whether `source` is a URL, or a file whose content is a video. The suffix is ignored."""
    if is_url(source):
        return True
    if not Path(source).is_file() or _is_still_image(Path(source)):
        return False
    with _open_capture(source) as capture:
        return bool(capture.grab())


def read_frames(source: str, interval_s: float = 0.0) -> Iterator[tuple[float, Image]]:
    """Yield (seconds since the start, BGR image) for frames of a video that are at least `interval_s` apart."""
    next_time_s = -math.inf
    with _open_capture(source) as capture:
        for time_s in _iterate_frame_times(capture, source):
            if time_s < next_time_s - TIME_TOLERANCE_S:
                continue
            is_decoded, image = capture.retrieve()
            if is_decoded:
                next_time_s = time_s + interval_s
                yield time_s, image


def read_frame_times(source: str) -> list[float]:
    """Return the time of every frame of a video file, in seconds since its start."""
    with _open_capture(source) as capture:
        return list(_iterate_frame_times(capture, source))


class LiveFeed:
    """Reads a stream, plays a video file once in real time, or polls an image file, on a background thread."""

    def __init__(self, source: str, interval_s: float) -> None:
        self._source = source
        self._interval_s = interval_s
        self._latest: deque[Image | InputError] = deque(maxlen=1)
        self._modified_ns: int | None = None
        self._has_ended = False
        self._is_closed = False
        Thread(target=self._poll_source, daemon=True).start()

    def pop_image(self) -> Image | None:
        """Return the newest image once, or None if there is no new one. Raise `InputError` if the source failed."""
        latest = self._latest.pop() if self._latest else None
        if isinstance(latest, InputError):
            raise latest
        return latest

    def close(self) -> None:
        """Let the background thread release the source and end, at its next frame."""
        self._is_closed = True

    def _poll_source(self) -> None:
        while not (self._has_ended or self._is_closed):
            try:
                if is_url(self._source):
                    for _, image in self._read_frames_until_closed():
                        self._latest.append(image)
                else:
                    self._read_file_if_modified()
            except InputError as error:
                self._latest.append(error)
            except OSError as error:
                self._latest.append(InputError(f"{redact_url(self._source)}: {error.strerror}"))
            time.sleep(self._interval_s)

    def _read_frames_until_closed(self) -> Iterator[tuple[float, Image]]:
        return takewhile(lambda _: not self._is_closed, read_frames(self._source, self._interval_s))

    def _read_file_if_modified(self) -> None:
        path = Path(self._source)
        modified_ns = path.stat().st_mtime_ns
        if modified_ns == self._modified_ns:
            return
        age_s = (time.time_ns() - modified_ns) / 1e9
        if is_video(self._source):
            self._play_video_file()
        elif age_s > MAX_FILE_AGE_S:
            raise InputError(f"{path} was last written {age_s:.0f} s ago; the limit is {MAX_FILE_AGE_S:.0f} s")
        else:
            self._latest.append(read_image(path))
        self._modified_ns = modified_ns

    def _play_video_file(self) -> None:
        start_s = time.monotonic()
        for index, (time_s, image) in enumerate(self._read_frames_until_closed()):
            time.sleep(max(0, start_s + time_s - time.monotonic()))
            self._latest.append(image)
            self._has_ended = index > 0  # an image file can pass for a one-frame video while it is being rewritten


def _is_still_image(path: Path) -> bool:
    try:
        with PIL.Image.open(path) as image:
            image_format = image.format
    except PIL.Image.DecompressionBombError:
        return True
    except (OSError, ValueError):
        return False
    if image_format == "JPEG":  # Motion JPEG is a concatenation of JPEG files, which repeat their header
        with path.open("rb") as file:
            data = file.read(PROBE_BYTES)
        return data.find(data[:JPEG_HEADER_BYTES], 1) < 0
    return image_format != "MPEG"  # Pillow identifies MPEG-1 streams, but cannot decode them


@contextmanager
def _open_capture(source: str) -> Iterator[cv2.VideoCapture]:
    with ExitStack() as stack:
        if is_url(source):
            address = source.strip().encode(errors="replace").decode()
        else:
            # FFmpeg would interpret a file name's suffix, a `protocol:` prefix and `%d`; OpenCV requires UTF-8.
            address = f"/dev/fd/{stack.enter_context(Path(source).open('rb')).fileno()}"
        timeout_options = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, TIMEOUT_MS, cv2.CAP_PROP_READ_TIMEOUT_MSEC, TIMEOUT_MS]
        capture = cv2.VideoCapture(address, cv2.CAP_FFMPEG, timeout_options)
        stack.callback(capture.release)
        width = int(capture.get(cv2.CAP_PROP_FRAME_WIDTH))
        height = int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT))
        check_size(width, height, redact_url(source))
        yield capture


def _iterate_frame_times(capture: cv2.VideoCapture, source: str) -> Iterator[float]:
    """Advance `capture` frame by frame, and yield strictly increasing times in seconds."""
    frame_rate_hz = capture.get(cv2.CAP_PROP_FPS)
    frame_period_s = 1 / (frame_rate_hz if frame_rate_hz > 0 else DEFAULT_FRAME_RATE_HZ)
    if not capture.grab():
        raise InputError(f"{redact_url(source)} is not a readable video")
    time_s = max(0.0, capture.get(cv2.CAP_PROP_POS_MSEC) / 1000)
    yield time_s
    while capture.grab():
        reported_s = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
        time_s = reported_s if reported_s > time_s else time_s + frame_period_s  # raw streams have no timestamps
        yield time_s
