"""Our image decoding and transform buffer, compared with ROS's own."""

from array import array

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from park_core.pose import Pose
from park_core.transform_buffer import MissingTransformError, TransformBuffer
from park_ros.conversions import StandardMessages, add_pose, decode_image_message, get_bag_message_class
from park_ros.conversions.from_standard import convert_pose

from support.builders import to_ns

pytestmark = pytest.mark.full_ros
BYTES_PER_PIXEL = {"bgr8": 3, "rgb8": 3, "bgra8": 4, "rgba8": 4, "mono8": 1, "mono16": 2, "rgb16": 6, "yuv422": 2}
BYTES_PER_PIXEL |= {f"bayer_{pattern}8": 1 for pattern in ("rggb", "bggr", "gbrg", "grbg")}


@pytest.mark.parametrize("encoding", BYTES_PER_PIXEL)
def test_images_decode_as_with_cv_bridge(encoding):
    bridge = pytest.importorskip("cv_bridge", reason="needs cv_bridge").CvBridge()
    step = 16 * BYTES_PER_PIXEL[encoding]
    data = array("B", np.random.default_rng(0).bytes(12 * step))
    message = StandardMessages(get_bag_message_class).create_message(
        "sensor_msgs/msg/Image", height=12, width=16, encoding=encoding, step=step, data=data
    )
    assert np.abs(decode_image_message(message).astype(int) - bridge.imgmsg_to_cv2(message, "bgr8")).max() <= 1


def test_a_jpeg_decodes_as_with_cv_bridge():
    bridge, messages = (
        pytest.importorskip("cv_bridge", reason="needs cv_bridge").CvBridge(),
        StandardMessages(get_bag_message_class),
    )
    message = messages.build_jpeg(
        np.random.default_rng(0).integers(0, 255, (12, 16, 3), np.uint8), messages.build_header("", 0)
    )
    assert np.array_equal(decode_image_message(message), bridge.compressed_imgmsg_to_cv2(message, "bgr8"))


def test_transforms_are_looked_up_as_by_tf2():
    tf2_ros = pytest.importorskip("tf2_ros", reason="needs tf2_ros")
    from rclpy.time import Time

    frames = st.sampled_from(["map", "odom", "base_link", "camera", "lidar", "elsewhere"])
    small_poses = st.builds(Pose.planar, *[st.floats(-0.7, 0.7)] * 4)  # larger steps would be outliers

    @given(st.lists(small_poses, min_size=8, max_size=8), frames, frames, st.floats(0.5, 3.5))
    def check_lookup(link_poses, target, source, seconds):
        our_buffer, tf2_buffer, pose_iterator = TransformBuffer(), tf2_ros.Buffer(), iter(link_poses)
        links = [("/tf_static", "base_link", child, 1) for child in ("camera", "lidar")]
        links += [("/tf", *link, stamp_s) for link in (("map", "odom"), ("odom", "base_link")) for stamp_s in (1, 3, 2)]
        for topic, parent, child, stamp_s in links:
            add_pose(
                our_buffer,
                topic,
                message := StandardMessages().build_transforms(parent, {child: next(pose_iterator)}, to_ns(stamp_s)),
                "base_link",
            )
            (tf2_buffer.set_transform if topic == "/tf" else tf2_buffer.set_transform_static)(
                message.transforms[0], "test"
            )
        try:
            expected = tf2_buffer.lookup_transform(target, source, Time(nanoseconds=to_ns(seconds))).transform
        except tf2_ros.TransformException:
            with pytest.raises(MissingTransformError):
                our_buffer.lookup_transform(target, source, to_ns(seconds))
        else:
            actual, expected = (
                our_buffer.lookup_transform(target, source, to_ns(seconds)),
                convert_pose(expected.translation, expected.rotation),
            )
            assert np.allclose(actual.rotation, expected.rotation, atol=1e-6)
            assert np.allclose(actual.position, expected.position, atol=1e-4)

    check_lookup()
