"""Decoding, reading and writing of images."""

import re
from collections import Counter
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
import PIL.Image

from park_core.arrays import Image
from park_core.errors import InputError
from park_io.output_files import write_output

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm")
MAX_SIDE_PX = 8192
MAX_FILE_BYTES = 256 << 20
JPEG_START, JPEG_SCAN, JPEG_END = b"\xff\xd8", b"\xff\xda", b"\xff\xd9"
BIT_DEPTHS = (8, 10, 12, 14, 16)
BIT_DEPTH_SAMPLE_STEP = 7  # odd, so that the samples cover every colour of a Bayer mosaic
BIT_DEPTH_QUANTILE = 0.995  # excludes hot pixels
MIN_BIT_DEPTH_IMAGES = 3


class BitDepthScaler:
    """Scales one camera's 16-bit images to 8 bits by the sensor's bit depth, which no ROS encoding states.

    The depth is the largest that `MIN_BIT_DEPTH_IMAGES` images have needed, so a dark scene does not lower it, and
    one corrupt image does not raise it.
    """

    def __init__(self) -> None:
        self._image_counts: Counter[int] = Counter()  # by bit depth

    def scale_image(self, image: Image) -> Image:
        """Return the uint8 or uint16 `image` as uint8, with the same shape."""
        if image.dtype == np.uint8:
            return image
        start = min(BIT_DEPTH_SAMPLE_STEP, len(image) - 1)  # some sensors put register values in the first rows
        samples = image[start::BIT_DEPTH_SAMPLE_STEP, ::BIT_DEPTH_SAMPLE_STEP]
        peak = np.quantile(samples, BIT_DEPTH_QUANTILE)
        bit_depth = next(depth for depth in BIT_DEPTHS if peak < 1 << depth)
        self._image_counts[bit_depth] += 1
        confirmed_depths = [depth for depth, count in self._image_counts.items() if count >= MIN_BIT_DEPTH_IMAGES]
        return cv2.convertScaleAbs(image, alpha=255 / (2 ** max([bit_depth, *confirmed_depths]) - 1))


def check_size(width: int, height: int, name: str) -> None:
    """Raise `InputError` if the image called `name` has a side longer than `MAX_SIDE_PX`."""
    if max(width, height) > MAX_SIDE_PX:
        raise InputError(f"{name} has {width} x {height} pixels, and the limit is {MAX_SIDE_PX} a side")


def decode_full_depth(data: bytes | memoryview, name: str, apply_orientation: bool) -> Image:
    """Decode a JPEG, PNG or similar to BGR (H, W, 3), as uint8 or uint16. The size is checked before decoding."""
    try:
        check_size(*PIL.Image.open(BytesIO(data)).size, name)
    except PIL.Image.DecompressionBombError as error:
        raise InputError(f"{name} is far over the limit of {MAX_SIDE_PX} pixels a side") from error
    except (OSError, ValueError) as error:
        raise InputError(f"{name} is not a readable image") from error
    data = bytes(data)
    # OpenCV 4 would fill the missing part of a truncated JPEG with grey.
    is_truncated = data.startswith(JPEG_START) and data.rfind(JPEG_END) < data.rfind(JPEG_SCAN)
    image = None if is_truncated else _decode_pixels(data, apply_orientation)
    if image is None or image.shape[2:] != (3,):
        raise InputError(f"{name} is not a readable image")
    if image.dtype not in (np.uint8, np.uint16):
        raise InputError(f"{name} has {image.dtype} pixels; expected 8-bit or 16-bit unsigned integers")
    return image


def _decode_pixels(data: bytes, apply_orientation: bool) -> Image | None:
    """Return None if `data` cannot be decoded."""
    if data.startswith(JPEG_START) and not apply_orientation:
        import simplejpeg  # gives OpenCV's pixels in two thirds of its time, but ignores EXIF

        try:
            # Many USB cameras add padding, which libjpeg reports as a recoverable error.
            return np.asarray(simplejpeg.decode_jpeg(data, "BGR", strict=False))
        except ValueError:
            return None
    orientation_flag = 0 if apply_orientation else cv2.IMREAD_IGNORE_ORIENTATION
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | orientation_flag)


def decode_image(data: bytes | memoryview, name: str) -> Image:
    """Decode the contents of an image file to 8-bit BGR (H, W, 3), applying its EXIF orientation."""
    return BitDepthScaler().scale_image(decode_full_depth(data, name, apply_orientation=True))


def encode_jpeg(image: Image, quality: int = 85) -> bytes:
    """Encode a BGR image as JPEG, with a `quality` from 0 to 100."""
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def list_image_files(directory: Path) -> list[Path]:
    """Return the image files in `directory`, without hidden ones. Numbers in their names sort by value."""

    def get_sort_key(path: Path) -> list[str]:
        return [part.zfill(32) if part.isdigit() else part for part in re.split(r"(\d+)", path.name)]

    paths = (path for path in directory.iterdir() if path.suffix.lower() in IMAGE_SUFFIXES)
    return sorted((path for path in paths if not path.name.startswith(".")), key=get_sort_key)


def read_image(path: Path) -> Image:
    """Read an image file as 8-bit BGR (H, W, 3)."""
    size_bytes = path.stat().st_size
    if size_bytes > MAX_FILE_BYTES:
        raise InputError(
            f"{path} is not a readable image: it has {size_bytes >> 20} MiB, and the limit is {MAX_FILE_BYTES >> 20}"
        )
    with path.open("rb") as file:
        return decode_image(file.read(size_bytes or MAX_FILE_BYTES), str(path))  # a pipe's size is 0


def write_image(path: Path, image: Image) -> None:
    """Write `image` atomically, in the format of `path`'s suffix. Only an earlier output is replaced."""
    write_output(path, cv2.imencode(path.suffix, image)[1].tobytes())
