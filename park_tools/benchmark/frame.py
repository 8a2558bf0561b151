"""Measures the time per frame on one thread, beside that of DMPR-PS's network alone."""

import itertools
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from park_core.arrays import NS_PER_S
from park_core.settings import Settings
from park_core.transform_buffer import TransformBuffer
from park_io.site_map import SiteMap
from park_perception.inference import Network
from park_perception.view import View
from park_pipeline.vehicle import build_detection_stage, build_mapping_stage
from park_ros.camera_input import ImageSource
from park_ros.conversions import StandardMessages, add_pose, get_bag_message_class
from park_ros.topics import CAMERA_INFO, RAW_IMAGE, TF_STATIC, find_inputs
from park_tools.benchmark.baseline import INPUT_SHAPE, write_dmpr_ps
from park_tools.benchmark.clip import HEIGHT, WIDTH, Clip
from park_tools.benchmark.timing import compare_with_baseline

BASELINE = "DMPR-PS, network alone"
TOPICS = {"image": RAW_IMAGE, "camera_info": CAMERA_INFO}
FRAME_PERIOD_NS = NS_PER_S // 10


def time_frame(clip: Clip, settings: Settings) -> list[str]:
    """Time the baseline and each job of `build_frame_jobs`. Return the lines of the report."""
    cv2.setNumThreads(0)
    return compare_with_baseline({BASELINE: _build_baseline_job(settings), **build_frame_jobs(clip, settings)})


def _build_baseline_job(settings: Settings) -> Callable[[], object]:
    with TemporaryDirectory() as directory:
        write_dmpr_ps(path := Path(directory, "dmpr_ps.onnx"))
        network = Network(path, settings.detector.provider)
    batch = np.random.default_rng(0).random(INPUT_SHAPE, np.float32)
    return lambda: network(batch)


def build_frame_jobs(clip: Clip, user_settings: Settings) -> dict[str, Callable[[], object]]:
    """Return two jobs by title: detection alone, and the first two stages from image messages to layer changes.

    The vehicle moves at every frame, and tf has only odometry, so the localiser estimates the pose.
    """
    settings = Settings(detector=user_settings.detector).updated(
        {"detector.threads": 1, "cameras.view_size_m": user_settings.cameras.view_size_m}
    )
    messages = StandardMessages(get_bag_message_class)
    transforms = TransformBuffer()
    add_pose(transforms, TF_STATIC, clip.build_mount_transforms(messages), "base_link")
    types = {f"/{camera.name}/{name}": type_name for camera in clip.cameras for name, type_name in TOPICS.items()}
    source = ImageSource(find_inputs(types, settings), settings, transforms)
    detection = build_detection_stage(settings, "benchmark")
    mapping = build_mapping_stage(settings, transforms, SiteMap(settings, writable=False))
    image_messages = [
        {name: messages.build_image(image, messages.build_header(name, 0)) for name, image in frame.items()}
        for frame in clip.images
    ]
    for camera in clip.cameras:
        info = messages.build_camera_info(camera.lens, messages.build_header(camera.name, 0))
        source.add_message(f"/{camera.name}/camera_info", info)
    frame_numbers = itertools.count()

    def process_frame() -> View:
        frame_number = next(frame_numbers)
        index, stamp_ns = clip.get_frame_index(frame_number), (frame_number + 1) * FRAME_PERIOD_NS
        transforms.add_transform("odom", "base_link", stamp_ns, clip.poses[index])
        for name, message in image_messages[index].items():
            message.header.stamp = messages.build_time(stamp_ns)
            groups = source.add_message(f"/{name}/image", message)
        images = source.read_images(groups[0])
        assert images
        detections, observation = detection.detect_slots(images)
        mapping.source.add_observation(observation)
        list(mapping.fuse_observations(stamp_ns))
        mapping.advance_time(stamp_ns)
        return detections.view

    view = process_frame()
    features = "localisation and free space" if detection.detector.has_surface_head else "localisation"
    return {
        f"A {settings.cameras.view_size_m:g} m view to slots": lambda: detection.detector.detect(view),
        f"Four raw {WIDTH} x {HEIGHT} images to the updated map, with {features}": process_frame,
    }
