"""Conversion of messages to images, calibrations and poses."""

from io import BytesIO

import cv2
import numpy as np
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from park_core.errors import InputError
from park_core.pose import Pose
from park_core.settings import RigCamera, Settings, Vehicle
from park_core.transform_buffer import TransformBuffer
from park_io.calibration import CameraSetup
from park_io.images import MAX_FILE_BYTES, BitDepthScaler, read_image
from park_perception.camera import Lens
from park_ros.camera_input import CameraFeed, check_inputs, list_input_warnings
from park_ros.conversions import (
    StandardMessages,
    add_pose,
    convert_camera_info,
    convert_stamp,
    decode_image_message,
    get_bag_message_class,
)
from park_ros.topics import COMPRESSED_IMAGE, RAW_IMAGE, InputTopics
from park_tools.simulator.sensors.rig import build_surround_rig

from support.builders import to_ns

messages = StandardMessages(get_bag_message_class)
CAMERA = build_surround_rig(Vehicle(), 160)[1]
NOW_NS = to_ns(1000)
BGR = np.full((8, 12, 3), (200, 120, 40), np.uint8)
GREY = np.full((8, 12, 3), 120, np.uint8)
MOSAIC = np.tile(np.uint8([[40, 120], [120, 200]]), (4, 6))
I420 = cv2.cvtColor(BGR, cv2.COLOR_BGR2YUV_I420)
Y, U, V = I420[0, 0], I420[8, 0], I420[-1, 0]
ENCODED = {  # the pixels, and the expected BGR image
    "bgr8": (BGR, BGR),
    "rgb8": (BGR[..., ::-1], BGR),
    "bgra8": (cv2.cvtColor(BGR, cv2.COLOR_BGR2BGRA), BGR),
    "8UC3": (BGR, BGR),
    "8UC4": (cv2.cvtColor(BGR, cv2.COLOR_BGR2BGRA), BGR),
    "mono8": (GREY[..., 0], GREY),
    "mono16": (GREY[..., 0].astype(np.uint16) * 257, GREY),
    "bayer_rggb8": (MOSAIC, BGR),
    "yuv422_yuy2": (np.tile([Y, U, Y, V], (8, 6)), BGR),
    "yuv422": (np.tile([U, Y, V, Y], (8, 6)), BGR),
    "nv12": (np.vstack([I420[:8], np.tile([U, V], (4, 6))]), BGR),
}


def build_raw_image(pixels, encoding, padding=0):
    rows = np.pad(np.ascontiguousarray(pixels).reshape(len(pixels), -1).view(np.uint8), ((0, 0), (0, padding)))
    return messages.create_message(
        RAW_IMAGE, height=8, width=12, encoding=encoding, step=rows.shape[1], data=rows.ravel()
    )


def build_compressed_image(data, image_format):
    return messages.create_message(COMPRESSED_IMAGE, format=image_format, data=np.frombuffer(data, np.uint8))


def build_info(lens=CAMERA.lens, **fields):
    info = messages.build_camera_info(lens, messages.build_header("optical", NOW_NS))
    vars(info).update(fields)
    return info


def build_noise_image(stamp_ns):
    pixels = np.random.default_rng(stamp_ns).integers(0, 255, (6, 8, 3), np.uint8)
    return messages.build_jpeg(cv2.resize(pixels, CAMERA.lens.size), messages.build_header("optical", stamp_ns))


def build_feed(transforms, topic="/left/image_raw", **config):
    feed = CameraFeed(topic, CameraSetup("left", RigCamera(**config), Vehicle()), Settings(), transforms)
    feed.info = build_info()
    return feed


def build_transforms(pose_offset_s=0, vehicle_pose=None, mount=CAMERA.pose):
    transforms = TransformBuffer()
    transforms.add_transform("base_link", "optical", 0, mount, static=True)
    pose = vehicle_pose or Pose.planar()
    transforms.receive_transform("odom", "base_link", NOW_NS + to_ns(pose_offset_s), pose, received_ns=NOW_NS)
    return transforms


@given(st.sampled_from(list(ENCODED)), st.sampled_from([0, 2, 4, 28]))
def test_encodings_and_padded_rows_decode_to_the_same_image(encoding, padding):
    pixels, expected = ENCODED[encoding]
    assert np.allclose(decode_image_message(build_raw_image(pixels, encoding, padding)), expected.astype(int), atol=2)


@given(st.binary(max_size=200), st.sampled_from([*ENCODED, "32FC1", "8UC2", "h264"]), *[st.integers(0, 9)] * 3)
def test_arbitrary_bytes_decode_or_raise_input_error(data, encoding, height, width, step):
    fields = {"height": height, "width": width, "encoding": encoding, "step": step}
    raw_image = messages.create_message(RAW_IMAGE, data=np.frombuffer(data, np.uint8), **fields)
    for message in (raw_image, build_compressed_image(data, encoding)):
        try:
            assert decode_image_message(message).shape == (height, width, 3)
        except InputError:
            continue


@pytest.mark.parametrize("bit_depth", [8, 10, 12, 14, 16])
def test_sixteen_bit_encodings_are_scaled_by_the_real_bit_depth(bit_depth):
    def widen(pixels):
        return np.round(pixels / 255 * (2**bit_depth - 1)).astype(np.uint16)

    png = cv2.imencode(".png", widen(BGR))[1]
    for message, expected in [
        (build_raw_image(widen(GREY[..., 0]), "mono16"), GREY),
        (build_raw_image(widen(MOSAIC), "bayer_rggb16"), BGR),
        (build_compressed_image(png, "bgr16; png compressed bgr16"), BGR),
    ]:
        assert np.allclose(decode_image_message(message), expected.astype(int), atol=1)


def test_bit_depth_is_unaffected_by_a_dark_or_a_corrupt_image():
    scaler = BitDepthScaler()
    levels = [4000, 4000, 4000, 800, 65535, 4000]
    scaled = [scaler.scale_image(np.full((20, 20, 3), level, np.uint16))[0, 0, 0] for level in levels]
    assert scaled == [249, 249, 249, 50, 255, 249]


@pytest.mark.parametrize(
    ("image_format", "suffix", "stored", "expected"),
    [
        ("png", ".png", BGR, BGR),
        ("rgb8; png compressed bgr8", ".png", BGR, BGR),
        ("rgb8; png compressed rgb8", ".png", BGR[..., ::-1], BGR),
        ("rgb8; tiff compressed ", ".tiff", BGR[..., ::-1], BGR),
        ("bgr8; tiff compressed ", ".tiff", BGR, BGR),
        ("bayer_rggb8; png compressed ", ".png", MOSAIC, BGR),
        ("bayer_rggb8; png compressed bgr8", ".png", BGR, BGR),
        ("bayer_rggb8; png compressed mono8", ".png", MOSAIC, np.dstack([MOSAIC] * 3)),
    ],
)
def test_compressed_format_gives_the_stored_encoding(image_format, suffix, stored, expected):
    message = build_compressed_image(cv2.imencode(suffix, stored)[1], image_format)
    assert np.array_equal(decode_image_message(message), expected)


@pytest.mark.parametrize("is_grey", [False, True])
@pytest.mark.parametrize("padding", [b"", bytes(7)])
@pytest.mark.parametrize("options", [[], [cv2.IMWRITE_JPEG_PROGRESSIVE, 1], [cv2.IMWRITE_JPEG_RST_INTERVAL, 2]])
def test_jpeg_message_has_the_pixels_that_opencv_decodes(is_grey, padding, options):
    pixels = np.random.default_rng(0).integers(0, 255, (37, 53, 1 if is_grey else 3), np.uint8)
    encoded = cv2.imencode(".jpg", pixels, options)[1]
    data = encoded.tobytes()[:-2] + padding + b"\xff\xd9" + padding
    image = decode_image_message(build_compressed_image(data, "jpeg"))
    assert np.array_equal(image, cv2.imdecode(encoded, cv2.IMREAD_COLOR))


def test_exif_orientation_applies_to_files_but_not_to_messages(tmp_path):
    exif, jpeg = PIL.Image.Exif(), BytesIO()
    exif[0x0112] = 6  # rotated by 90 degrees
    PIL.Image.fromarray(BGR).save(jpeg, "JPEG", exif=exif)
    (tmp_path / "photo.jpg").write_bytes(jpeg.getvalue())
    assert read_image(tmp_path / "photo.jpg").shape == (12, 8, 3)
    assert decode_image_message(build_compressed_image(jpeg.getvalue(), "jpeg")).shape == (8, 12, 3)


@pytest.mark.parametrize(("image_format", "data"), [("h264", b"x"), ("", b"\0\0\0\1\x67")])
def test_video_stream_is_refused_by_name(image_format, data):
    with pytest.raises(InputError, match=r"H\.264"):
        decode_image_message(build_compressed_image(data, image_format))


def test_huge_image_file_is_refused_before_reading(tmp_path):
    with (tmp_path / "huge.jpg").open("wb") as file:
        file.truncate(16 * MAX_FILE_BYTES)
    with pytest.raises(InputError, match="4096 MiB"):
        read_image(tmp_path / "huge.jpg")


def test_binning_and_region_of_interest_are_applied():
    roi = messages.create_message("sensor_msgs/msg/RegionOfInterest", x_offset=100, y_offset=40, height=400, width=800)
    info = build_info(
        Lens((1280, 960), (500, 500), (639.5, 479.5), "equidistant", ()), binning_x=2, binning_y=2, roi=roi
    )
    lens = convert_camera_info(info).compute_lens((400, 200), is_rectified=False)
    assert (lens.size, lens.focal, lens.centre) == ((400, 200), (250, 250), (269.5, 219.5))


@pytest.mark.parametrize("field", ["k", "d", "r", "p"])
@pytest.mark.parametrize("value", [np.nan, np.inf, 3.4e38])
def test_out_of_range_camera_info_skips_the_image(field, value):
    feed = build_feed(build_transforms(), rectified=field in "rp")
    getattr(feed.info, field)[0] = value
    assert feed.read_image(build_noise_image(NOW_NS)) is None


@pytest.mark.parametrize("has_own_frame", [False, True])
def test_rectified_stereo_camera_projects_as_its_camera_info_defines(has_own_frame):
    rectification = Rotation.from_euler("xy", [4, -3], degrees=True).as_matrix()
    projection = np.array([[60.0, 0, 82, -60 * 0.2], [0, 60, 57, 0], [0, 0, 1, 0]])
    transforms = build_transforms()
    if has_own_frame:
        transforms.add_transform("base_link", "first_optical", 0, CAMERA.pose, static=True)
        own_pose = CAMERA.pose @ Pose(np.eye(3), rectification.T @ [0.2, 0, 0])
        transforms.add_transform("base_link", "optical", 0, own_pose, static=True)
    feed = build_feed(transforms, "/stereo/right/image_rect")
    feed.info = build_info(r=rectification.ravel(), p=projection.ravel())
    assert feed.read_image(build_noise_image(NOW_NS)) is not None
    point = np.array([2.3, 2.5, 0])
    expected = projection @ [*rectification @ CAMERA.pose.inverse().apply(point), 1]
    assert np.allclose(feed.camera.project_points(point[None])[0], expected[:2] / expected[2], atol=0.01)


def test_ground_is_at_base_footprint():
    transforms = build_transforms(mount=Pose.planar(z=-0.33) @ CAMERA.pose)
    transforms.add_transform("base_link", "base_footprint", 0, Pose.planar(z=-0.33), static=True)
    feed = build_feed(transforms)
    feed.read_image(build_noise_image(NOW_NS))
    assert np.allclose(feed.camera.pose.position, CAMERA.pose.position)


@pytest.mark.parametrize("pose_offset_s", [0, -900])
def test_zero_image_stamp_becomes_the_receive_time_on_the_pose_clock(pose_offset_s):
    message = build_noise_image(0)
    assert build_feed(build_transforms(pose_offset_s)).accept_message(message, NOW_NS + 5)
    assert convert_stamp(message.header.stamp) == NOW_NS + 5 + to_ns(pose_offset_s)


@pytest.mark.parametrize(
    ("image_offset_s", "pose_offset_s", "error"),
    [
        (37, 0, "37.0 s ahead"),
        (3, 0, "3.0 s ahead"),
        (0, 37, "37.0 s behind"),
        (-900, -900, None),
        (-2, 0, None),
        (0, -3, None),
    ],
)
def test_clock_offset_is_refused_but_transport_delay_is_not(image_offset_s, pose_offset_s, error):
    transforms = build_transforms(pose_offset_s)
    feed = build_feed(transforms)
    assert feed.accept_message(build_noise_image(NOW_NS + to_ns(image_offset_s)), NOW_NS) == (error is None)
    if error:
        with pytest.raises(InputError, match=f"/left/image_raw: its stamps are {error}"):
            check_inputs([feed], transforms, Settings())


def test_pose_link_that_stops_before_the_images_is_named():
    transforms = build_transforms()
    feed = build_feed(transforms)
    assert feed.accept_message(build_noise_image(NOW_NS + to_ns(20)), NOW_NS + to_ns(20))
    (warning,) = list_input_warnings([feed], transforms, InputTopics({}, {}, {}), Settings())
    assert "'odom' to 'base_link' is 20.0 s behind" in warning


def test_mount_in_millimetres_is_refused():
    feed = build_feed(build_transforms(mount=Pose(CAMERA.pose.rotation, 1000 * CAMERA.pose.position)))
    assert feed.read_image(build_noise_image(NOW_NS)) is None
    assert "unit" in feed.skip_reason


def test_ned_frame_is_refused_unless_the_map_frame_has_z_up():
    flip = Pose(np.array([[0.0, 1, 0], [1, 0, 0], [0, 0, -1]]), np.zeros(3))
    transforms = build_transforms(vehicle_pose=flip)
    feed = build_feed(transforms)
    assert feed.read_image(build_noise_image(NOW_NS)) is None
    with pytest.raises(InputError, match="NED"):
        check_inputs([feed], transforms, Settings())
    transforms.add_transform("map", "odom", 0, flip, static=True)
    assert feed.read_image(build_noise_image(NOW_NS)) is not None


@pytest.mark.parametrize("x", [3.4e38, 1.7e308, np.nan, -np.inf])
def test_out_of_range_transform_is_refused_and_the_others_are_kept(x):
    transforms = TransformBuffer()
    message = messages.build_transforms("odom", {"bad": Pose.planar(x), "base_link": Pose.planar(2)}, NOW_NS)
    with pytest.raises(InputError, match="transform to 'bad'"):
        add_pose(transforms, "/tf", message, "base_link")
    assert transforms.frames == ["base_link", "odom"]
