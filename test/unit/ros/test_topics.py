"""Selection of input topics."""

import pytest

from park_core.errors import InputError
from park_core.settings import Settings
from park_ros.topics import (
    CAMERA_INFO,
    COMPRESSED_IMAGE,
    RAW_IMAGE,
    TopicSample,
    find_inputs,
    resolve_configured_topics,
)

GRAPH = {
    "/front/image_raw": RAW_IMAGE,
    "/front/image_raw/compressed": COMPRESSED_IMAGE,
    "/front/camera_info": CAMERA_INFO,
    "/rear/image/compressed": COMPRESSED_IMAGE,
    "/rear/camera_info": CAMERA_INFO,
    "/top/image": RAW_IMAGE,
}
CAMERA_TOPICS = ["/front/image_raw", "/rear/image/compressed"]


def test_topics_are_found_by_type():
    inputs = find_inputs(GRAPH, Settings())
    assert (list(inputs.images), inputs.uncalibrated) == (CAMERA_TOPICS, ["/top/image"])
    assert list(find_inputs(GRAPH, Settings().updated({"view.metres_per_pixel": 0.02})).images) == ["/top/image"]


@pytest.mark.parametrize(
    ("graph", "parameters", "error"),
    [
        ({}, {}, "no Image or CompressedImage"),
        ({"/a": "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"}, {}, "/a is a video stream"),
        ({"/top/image": RAW_IMAGE}, {}, "metres per pixel"),
        (GRAPH | {"/other/image": RAW_IMAGE}, {"view.metres_per_pixel": 0.02}, "set view.topic"),
        (GRAPH | {"/front/image_rect": RAW_IMAGE}, {}, "set cameras.topics"),
        (GRAPH, {"cameras.topics": ["/side/image"]}, "no image topic /side/image"),
        (GRAPH, {"cameras.topics": ["top/image"]}, "has no /top/camera_info"),
    ],
)
def test_missing_or_ambiguous_topics_are_explained(graph, parameters, error):
    with pytest.raises(InputError, match=error):
        find_inputs(graph, Settings().updated(parameters))


@pytest.mark.parametrize("info_topic", ["/side/camera_info", "/side/color/image/camera_info"])
def test_camera_info_is_paired_by_namespace_without_samples(info_topic):
    graph = GRAPH | {"/side/color/image/compressed": COMPRESSED_IMAGE, info_topic: CAMERA_INFO}
    assert find_inputs(graph, Settings()).calibrations[info_topic] == "/side/color/image/compressed"


def test_camera_info_is_paired_by_frame_id():
    frames = {"/a/image": "x", "/b/image": "y", "/info/0": "y", "/info/1": "x", "/camera_info": "z"}
    graph = {topic: RAW_IMAGE if topic.endswith("image") else CAMERA_INFO for topic in frames}
    samples = {topic: TopicSample(frame, "") for topic, frame in frames.items()}
    assert find_inputs(graph, Settings(), samples=samples).calibrations == {
        "/info/1": "/a/image",
        "/info/0": "/b/image",
    }


def test_camera_info_topic_can_be_configured():
    settings = Settings().updated({"rig.top.camera_info": "info"})
    assert find_inputs(GRAPH | {"/info": CAMERA_INFO}, settings).calibrations["/info"] == "/top/image"


@pytest.mark.parametrize(
    ("topic", "encoding"),
    [
        ("/front/depth_image", None),
        ("/front/depth/image_rect_raw", None),
        ("/front/image_raw/compressedDepth", None),
        ("/front/range", "32FC1"),
        ("/front/depth/image", "mono16"),
    ],
)
def test_depth_topic_is_not_a_camera(topic, encoding):
    graph = GRAPH | {topic: RAW_IMAGE, "/front/depth/camera_info": CAMERA_INFO}
    samples = {topic: TopicSample("", encoding)} if encoding else {}
    assert list(find_inputs(graph, Settings(), samples=samples).images) == CAMERA_TOPICS


def test_colour_topic_of_a_depth_camera_is_a_camera():
    graph = {"/depth_camera/image_raw": RAW_IMAGE, "/depth_camera/camera_info": CAMERA_INFO}
    assert list(find_inputs(graph, Settings()).images) == ["/depth_camera/image_raw"]


def test_configured_topics_are_resolved():
    settings = Settings().updated({"cameras.topics": ["a/image"], "rig.a.topic": "a/image"})
    resolved = resolve_configured_topics(settings, lambda topic: f"/car/{topic}")
    assert (resolved.cameras.topics, resolved.rig["a"].topic) == (("/car/a/image",), "/car/a/image")
