"""A bag or a directory of still images, with the cameras that its topics and calibration files describe."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from park_core.arrays import NS_PER_S
from park_core.errors import InputError
from park_core.settings import Settings
from park_perception.calibration import RigFrame, convert_image_set
from park_perception.camera import Camera, Group
from park_perception.view import ImageSet
from park_ros.bag_reader import list_bag_files, open_bag
from park_ros.camera_input import ImageSource, list_input_warnings
from park_ros.conversions import convert_stamp, decode_image_message
from park_ros.topics import (
    InputTopics,
    filter_image_topics,
    find_inputs,
    get_info_topic,
    list_camera_topics,
    select_one_per_stream,
    to_absolute_topic,
)
from park_tools.inspection.files import derive_camera_names, estimate_homography_parameters, match_calibration_files
from park_tools.inspection.rig_frames import sample_rig_frames
from park_tools.inspection.survey import Survey, survey_bag, survey_stills


class RigSource:
    """Surveys `path`, and prints what it finds. `settings` gains the calibration files, topics and base height."""

    def __init__(self, path: Path, calibration_paths: list[Path], settings: Settings) -> None:
        self._path = path
        survey = survey_stills(path) if path.is_dir() and not list_bag_files(path) else None
        if survey:
            calibration_paths = calibration_paths or [path]
        else:
            with open_bag(path) as bag:
                survey = survey_bag(bag, settings)
        self.survey: Survey = survey
        _print_topics(survey)
        self.settings = _apply_base_height(survey, _apply_calibration_files(survey, calibration_paths, settings))

    def read_cameras(self) -> tuple[InputTopics, ImageSet | None, list[str]]:
        """Print each camera's mount. Return the topics, one set of images, and the problem of each missing camera."""
        survey = self.survey
        inputs = find_inputs(survey.types, self.settings, samples=survey.topic_samples)
        if survey.is_bag:
            self.settings = self.settings.updated(inputs.to_parameters() | _get_info_parameters(inputs))
        source = ImageSource(inputs, self.settings, survey.transforms)
        for topic in inputs.calibrations.keys() & survey.messages.keys():
            source.add_message(topic, survey.messages[topic])
        messages = {
            topic: survey.messages[topic]
            for topic, feed in source.feeds.items()
            if topic in survey.messages
            and feed.accept_message(survey.messages[topic], survey.receive_times_ns.get(topic))
        }
        stamp_ns = min((convert_stamp(message.header.stamp) for message in messages.values()), default=0)
        image_set = source.read_images(Group(stamp_ns, messages))
        problems = []
        for topic, feed in source.feeds.items():
            if feed.is_failing or topic not in messages:
                problems.append(f"{topic}: {feed.skip_reason or 'no image in the first seconds'}")
            elif feed.camera:
                print(_describe_camera(feed.camera))
        _print_warnings(list_input_warnings(source.feeds.values(), survey.transforms, inputs, self.settings))
        return inputs, image_set, problems

    def sample_frames(self, image_set: ImageSet, max_count: int) -> list[RigFrame]:
        """Return up to `max_count` frames along the bag's drive, or else the one of `image_set`."""
        frames = []
        if self.survey.is_bag:
            with open_bag(self._path) as bag:
                frames = sample_rig_frames(bag, self.settings, max_count)
        return frames or [convert_image_set(image_set)]


def _print_warnings(warnings: list[str]) -> None:
    for warning in warnings:
        print(f"Warning: {warning}")


def _print_topics(survey: Survey) -> None:
    for topic, message_type in sorted(survey.types.items()):
        details = [message_type.rpartition("/")[2]]
        if survey.is_bag:
            details.append(f"{survey.counts[topic]} messages")
        if size := _read_image_size(survey, topic):
            details.append(f"{size[0]} x {size[1]}")
        if topic in survey.timings and survey.timings[topic].period_ns:
            details.append(f"{NS_PER_S / survey.timings[topic].period_ns:.3g} Hz")
        print(f"{topic}: {', '.join(details)}")
    _print_warnings(survey.warnings)


def _read_image_size(survey: Survey, topic: str) -> tuple[int, int] | None:
    if topic in filter_image_topics(survey.types) and topic in survey.messages:
        with suppress(InputError):
            height, width, _ = decode_image_message(survey.messages[topic]).shape
            return width, height
    return None


def _apply_calibration_files(survey: Survey, paths: list[Path], settings: Settings) -> Settings:
    topics = [to_absolute_topic(topic) for topic in settings.cameras.topics]
    topics = topics or select_one_per_stream(list_camera_topics(survey.types, survey.topic_samples))
    if not (topics and paths):
        return settings
    configured_names = {settings.get_rig_camera(name).topic: name for name in settings.rig_names}
    topics_by_name = {configured_names.get(topic, name): topic for topic, name in derive_camera_names(topics).items()}
    real_topics = topics_by_name if survey.is_bag else dict.fromkeys(topics_by_name, "")
    matches = match_calibration_files(real_topics, paths, settings)
    _print_warnings([f"not used: {reason}" for reason in matches.unused_files.values()])
    settings = settings.updated(matches.parameters)
    sizes = {name: size for name, topic in topics_by_name.items() if (size := _read_image_size(survey, topic))}
    parameters = estimate_homography_parameters(sizes, settings)
    if parameters:
        print(f"Scaled the homographies' ground image by vehicle.length_m, {settings.vehicle.length_m:g} m")
    return settings.updated(parameters)


def _apply_base_height(survey: Survey, settings: Settings) -> Settings:
    height_m = survey.transforms.compute_base_height(settings.frames.base)
    if settings.vehicle.base_height_m or not height_m:
        return settings
    print(f"Ground: '{settings.frames.base}' is {height_m:g} m above base_footprint")
    return settings.updated({"vehicle.base_height_m": height_m})


def _get_info_parameters(inputs: InputTopics) -> dict[str, object]:
    """Return the parameters for unconventional CameraInfo topics, since live nodes cannot pair those by frame_id."""
    parameters: dict[str, object] = {}
    derived_names = derive_camera_names(inputs.cameras)
    for info_topic, topic in inputs.calibrations.items():
        if info_topic != get_info_topic(topic):
            name = inputs.cameras[topic] or derived_names[topic]
            parameters |= {f"rig.{name}.topic": topic, f"rig.{name}.camera_info": info_topic}
    return parameters


def _describe_camera(camera: Camera) -> str:
    x, y, z = camera.pose.position
    axis_x, axis_y, axis_z = camera.pose.rotation[:, 2]
    yaw_deg = np.degrees(np.arctan2(axis_y, axis_x))
    pitch_deg = np.degrees(np.arctan2(-axis_z, np.hypot(axis_x, axis_y)))
    return (
        f"Camera {camera.name}: {camera.lens.model}, at x {x:.2f}, y {y:.2f}, z {z:.2f} m, "
        f"facing {yaw_deg:.0f}°, {pitch_deg:.0f}° down"
    )
