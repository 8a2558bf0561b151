"""Decoding of Image and CompressedImage messages, from rclpy or from a bag."""

import re
from concurrent.futures import Executor, Future
from typing import Any, NamedTuple

import cv2
import numpy as np
from rosbags.image.image import ImageError, convert_color, to_cvtype

from park_core.arrays import Image
from park_core.errors import InputError
from park_io.images import BitDepthScaler, check_size, decode_full_depth

# These encodings state no channel order, so OpenCV's is assumed.
GENERIC_ENCODINGS = {
    "8UC1": "mono8",
    "8UC3": "bgr8",
    "8UC4": "bgra8",
    "16UC1": "mono16",
    "16UC3": "bgr16",
    "16UC4": "bgra16",
}
VIDEO_CODEC = re.compile(r"(?i)h\.?26[456]|x26[45]|hevc|\bavc|\bav1|\bvp[89]|theora")
ANNEX_B_START_CODES = (b"\0\0\0\1", b"\0\0\1")


class DecodingImage(NamedTuple):
    """Replaces an image message while another thread decodes it."""

    header: Any
    image: Future[Image]

    @classmethod
    def from_message(cls, message: Any, executor: Executor) -> "DecodingImage":
        """Start decoding `message` on `executor`."""
        return cls(message.header, executor.submit(_decode_pixels, message))


def decode_image_message(message: Any, scaler: BitDepthScaler | None = None) -> Image:
    """Return an Image or CompressedImage as 8-bit BGR (H, W, 3). `scaler` tracks the bit depth of its topic."""
    pixels = message.image.result() if isinstance(message, DecodingImage) else _decode_pixels(message)
    return (scaler or BitDepthScaler()).scale_image(pixels)


def _decode_pixels(message: Any) -> Image:
    """Return BGR (H, W, 3), as uint8 or uint16."""
    return _decode_compressed(message) if hasattr(message, "format") else _decode_raw(message)


def _decode_compressed(message: Any) -> Image:
    """compressed_image_transport's format is "ORIGINAL; CODEC compressed [STORED]". STORED defaults to ORIGINAL."""
    data = memoryview(message.data)
    if VIDEO_CODEC.search(message.format) or bytes(data[:4]).startswith(ANNEX_B_START_CODES):
        raise InputError(
            f"format '{message.format}' is a video stream, such as H.264 or H.265, which is not supported; "
            "republish it as raw, JPEG or PNG images"
        )
    # A calibration describes the sensor's rows and columns, so an EXIF orientation must not apply.
    image = decode_full_depth(data, "a message", apply_orientation=False)
    original_encoding, separator, compression = message.format.partition(";")
    encoding = compression.partition("compressed")[2].strip() or original_encoding.strip()
    if encoding.startswith("bayer_"):
        return _convert_to_bgr(image[..., 0], encoding.rstrip("0123456789") + str(8 * image.itemsize))
    if separator and encoding.startswith("rgb"):
        return cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    return image


def _decode_raw(message: Any) -> Image:
    check_size(message.width, message.height, "a message")
    encoding = GENERIC_ENCODINGS.get(message.encoding, message.encoding)
    try:
        _, _, sample_type, channel_count = to_cvtype(encoding)
    except ImageError as error:
        raise InputError(f"image encoding '{encoding}' is not supported") from error
    if sample_type not in ("uint8", "uint16"):
        raise InputError(f"image encoding '{encoding}' is not supported; expected 8-bit or 16-bit unsigned integers")
    dtype = np.dtype(sample_type).newbyteorder(">" if message.is_bigendian else "<")
    row_count = message.height * 3 // 2 if encoding in ("nv12", "nv21") else message.height
    pixel_bytes = channel_count * dtype.itemsize
    if not (0 < message.width * pixel_bytes <= message.step and 0 < row_count * message.step <= len(message.data)):
        raise InputError(
            f"{len(message.data)} bytes with step {message.step} are no {message.width} x {message.height} image "
            f"in '{encoding}'"
        )
    strides = (message.step, pixel_bytes, dtype.itemsize)  # rosbags-image would ignore `step`
    pixels = np.ndarray((row_count, message.width, channel_count), dtype, message.data, strides=strides)
    return _convert_to_bgr(pixels.astype(sample_type, copy=False), encoding)


def _convert_to_bgr(pixels: Image, encoding: str) -> Image:
    try:
        return np.asarray(convert_color(pixels, encoding, f"bgr{8 * pixels.itemsize}"))
    except (ImageError, cv2.error) as error:
        raise InputError(f"a {pixels.shape[1]} x {len(pixels)} image in '{encoding}' is not supported") from error
