"""Faults of cameras and calibrations, through a full replay."""

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from park_core.enums import SlotType
from park_core.errors import InputError
from park_core.pose import Pose
from park_core.settings import Settings, Vehicle
from park_io.site_map import serialise_slot
from park_perception.camera import Camera, Lens
from park_ros.bag_writer import write_bag
from park_ros.conversions import decode_image_message
from park_tools.simulator.datasets.drive import START_NS
from park_tools.simulator.scene.conditions import Conditions
from park_tools.simulator.scene.layout import generate_garage_layout
from park_tools.simulator.scene.world import build_world
from park_tools.simulator.sensors.renderer import Renderer
from park_tools.simulator.sensors.rig import Sensor, build_surround_rig

from support.bags import (
    assert_safe_map,
    assert_true_map,
    get_poses,
    is_image,
    messages,
    replay_bag,
    replay_clean_slots,
    rewrite_bag,
    with_poses,
)
from support.builders import VACANT, assert_same_slots, to_ns

LEFT = "/camera/left/image_raw/compressed"


def build_rotation(axis, degrees):
    return Pose(Rotation.from_euler(axis, degrees, degrees=True).as_matrix(), np.zeros(3))


def encode_image(image, encoding, header):
    if encoding == "png":
        data = cv2.imencode(".png", image)[1].ravel()
        return messages.create_message("sensor_msgs/msg/CompressedImage", header=header, format="png", data=data)
    (height, width), grey = image.shape[:2], cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    planes = cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420)
    luma, chroma = planes[:height], np.dstack(planes[height:].reshape(2, height // 2, -1)).reshape(height // 2, -1)
    pixels = {
        "rgb8": image[..., ::-1],
        "bgra8": cv2.cvtColor(image, cv2.COLOR_BGR2BGRA),
        "mono8": grey,
        "mono16": grey.astype(np.uint16) * 257,
        "bayer_rggb8": np.take_along_axis(image, np.tile([[2, 1], [1, 0]], (height // 2, width // 2))[..., None], 2),
        "yuv422_yuy2": np.dstack([luma, chroma.repeat(2, axis=0)]),
        "yuv422": np.dstack([chroma.repeat(2, axis=0), luma]),
        "nv12": np.vstack([luma, chroma]),
    }[encoding]
    rows = np.pad(np.ascontiguousarray(pixels).reshape(len(pixels), -1).view(np.uint8), ((0, 0), (0, 12)))
    shape = {"height": height, "width": width, "encoding": encoding, "step": rows.shape[1]}
    return messages.create_message("sensor_msgs/msg/Image", header=header, data=rows.ravel(), **shape)


@pytest.mark.parametrize(
    "encodings", [("rgb8", "bgra8", "mono8", "mono16"), ("bayer_rggb8", "yuv422_yuy2", "png", "yuv422"), ("nv12",) * 4]
)
def test_every_encoding_with_padded_rows_gives_the_same_slots(drive, tmp_path, encodings):
    by_camera = dict(zip(("front", "left", "rear", "right"), encodings, strict=True))

    def change(topic, seconds, message):
        if is_image(topic):
            message = encode_image(decode_image_message(message), by_camera[topic.split("/")[2]], message.header)
        yield topic.removesuffix("/compressed"), seconds, message

    slots = replay_bag(rewrite_bag(drive, tmp_path / "bag", change)).slots
    assert_same_slots([serialise_slot(slot) for slot in slots], replay_clean_slots(drive), 0.05)


def test_binned_and_cropped_images_give_the_same_slots(drive, tmp_path):
    def change(topic, seconds, message):
        if is_image(topic):
            message = messages.build_jpeg(decode_image_message(message)[20:, 10:], message.header)
        elif topic.endswith("camera_info"):  # of a sensor with twice the pixels
            message.k = (np.array([[2, 0, 0.5], [0, 2, 0.5], [0, 0, 1]]) @ message.k.reshape(3, 3)).ravel()
            message.width, message.height, message.binning_x, message.binning_y = (
                2 * message.width,
                2 * message.height,
                2,
                2,
            )
            message.roi = type(message.roi)(20, 40, message.height - 40, message.width - 20, False)
        yield topic, seconds, message

    slots = replay_bag(rewrite_bag(drive, tmp_path / "bag", change)).slots
    assert_same_slots([serialise_slot(slot) for slot in slots], replay_clean_slots(drive), 0.05)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("uncalibrated", "it is not calibrated"),
        ("resized", "its images are 240 x 180, but its calibration is for 480 x 360"),
        ("black", "it is black"),
        ("covered", "the lens may be covered"),
        ("frozen", "it is frozen"),
    ],
)
def test_faulty_camera_is_named_and_its_side_is_never_vacant(drive, tmp_path, fault, reason):
    first, noise = [], np.random.default_rng(0)

    def change(topic, seconds, message):
        if topic == LEFT and fault != "uncalibrated":
            first.append(image := decode_image_message(message))
            image = {"resized": image[::2, ::2], "black": image * 0, "frozen": first[0]}.get(fault)
            image = noise.integers(50, 58, first[0].shape, np.uint8) if image is None else image
            message = messages.build_jpeg(image, message.header)
        elif topic == "/camera/left/camera_info" and fault == "uncalibrated":
            message.k = np.zeros(9)
        yield topic, seconds, message

    record = replay_bag(rewrite_bag(drive, tmp_path / "bag", change))
    assert any(f"{LEFT}: {reason}" in warning for warning in record.warnings)
    assert_safe_map(drive, record.slots, at_least=0.45)
    near_sightings = [
        sighting for slot in record.slots for _, range_m, sighting in record.evidence[slot.id].items if range_m < 3.5
    ]
    if fault in ("black", "covered", "frozen"):  # without its calibration, the other cameras cover its ground
        assert not any(sighting.state is VACANT and sighting.outline.centre[1] > 0 for sighting in near_sightings)


def test_one_corrupt_image_is_skipped_and_counted(drive, tmp_path):
    def change(topic, seconds, message):
        if topic == LEFT and seconds == 3:
            message.data = message.data[: len(message.data) // 2]
        yield topic, seconds, message

    record = replay_bag(rewrite_bag(drive, tmp_path / "bag", change))
    assert record.warnings == [f"skipped 1 images of {LEFT}: a message is not a readable image"]
    assert_true_map(drive, record.slots)


@pytest.mark.parametrize("axis", "xyz")
def test_mount_error_of_one_degree_duplicates_no_slot(drive, tmp_path, axis):
    def change(topic, seconds, message):
        if topic == "/tf_static":
            poses = get_poses(message)
            message = with_poses(
                message, poses | {"camera_left_optical": poses["camera_left_optical"] @ build_rotation(axis, 1)}
            )
        yield topic, seconds, message

    assert_safe_map(drive, replay_bag(rewrite_bag(drive, tmp_path / "bag", change)).slots, at_least=1)


@pytest.mark.parametrize("degrees", [-2, 2])
def test_pitching_gives_no_false_vacant(drive, tmp_path, degrees):
    def change(topic, seconds, message):
        if topic == "/tf_static":  # the cameras are pitched relative to the assumed ground plane
            tilt = Pose.planar(1.35) @ build_rotation("y", degrees) @ Pose.planar(-1.35)
            message = with_poses(message, {name: tilt @ pose for name, pose in get_poses(message).items()})
        yield topic, seconds, message

    assert_safe_map(drive, replay_bag(rewrite_bag(drive, tmp_path / "bag", change)).slots, at_least=0.8)


def test_slots_on_a_ramp_of_fifteen_percent_lie_on_it(drive, tmp_path):
    ramp = build_rotation("y", -np.degrees(np.arctan(0.15)))

    def change(topic, seconds, message):
        if topic == "/tf" and "base_link" in get_poses(message):
            message = with_poses(message, {"base_link": ramp @ get_poses(message)["base_link"]})
        yield topic, seconds, message

    assert_true_map(drive, replay_bag(rewrite_bag(drive, tmp_path / "bag", change)).slots, moved=ramp)


def test_one_front_fisheye_alone_maps_the_lot(drive):
    slots = replay_bag(drive.bag, {"cameras.topics": ["/camera/front/image_raw/compressed"]}).slots
    assert_safe_map(drive, slots, at_least=0.8)
    assert any(slot.last_state is VACANT for slot in slots)


@pytest.mark.slow
def test_eight_free_running_cameras_of_mixed_kinds_sizes_and_rates(tmp_path):
    random = np.random.default_rng(4)
    layout = generate_garage_layout(14, SlotType.PERPENDICULAR, random)
    renderer, cameras = Renderer(build_world(layout, Conditions(), random), random), build_surround_rig(Vehicle(), 400)
    pinhole = Lens((320, 240), (190, 190), (159.5, 119.5), "plumb_bob", (-0.05, 0, 0, 0, 0))
    cameras += [Camera(f"pinhole_{camera.name}", pinhole, camera.pose @ build_rotation("y", 35)) for camera in cameras]
    exposures = [
        (n / rate + 0.011 * k, Sensor(camera))
        for k, camera in enumerate(cameras)
        for rate in [(10, 5)[k % 3 == 2]]
        for n in range(4 * rate)
    ]
    with write_bag(tmp_path / "bag") as bag:
        bag.write_transforms("base_link", {camera.name: camera.pose for camera in cameras}, START_NS, static=True)
        for seconds, sensor in sorted(exposures, key=lambda exposure: exposure[0]):
            name, pose, stamp_ns = sensor.camera.name, Pose.planar(3.5 * seconds - 1), START_NS + to_ns(seconds)
            bag.write_transforms("map", {"base_link": pose}, stamp_ns)
            bag.write_camera_info(f"/{name}/camera_info", name, sensor.camera.lens, stamp_ns)
            bag.write_jpeg(
                f"/{name}/image/compressed", name, sensor.capture_image(renderer, pose, 1.0, random), stamp_ns
            )
    truth = [
        {"corners": bay.outline.corners[:, :2], "state": bay.state.value, "type": "perpendicular"}
        for bay in layout.bays
    ]
    assert_same_slots([serialise_slot(slot) for slot in replay_bag(tmp_path / "bag").slots], truth, 0.08)


def test_strict_sync_makes_only_views_of_all_cameras(drive, tmp_path):
    bag = rewrite_bag(drive, tmp_path / "bag", lambda *record: [] if record[0] == LEFT and record[1] >= 4 else [record])
    assert replay_bag(bag, {"cameras.strict_sync": True}).views == 20 < replay_bag(bag).views


@pytest.mark.parametrize(
    "parameters",
    [{"cameras.topics": list("abcdefghi")}, {"cameras.view_size_m": 61}, {f"rig.c{n}.mask": "" for n in range(10)}],
)
def test_limits_are_refused(parameters):
    with pytest.raises(InputError, match=r"at most|less than or equal"):
        Settings().updated(parameters)
