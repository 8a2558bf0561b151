"""Measures the images' latency, and the calibration of the odometry and the view, on the start of a bag."""

from contextlib import suppress

from park_core.errors import InputError
from park_core.settings import Settings
from park_core.transform_buffer import TransformBuffer
from park_perception.localisation import Calibration, Localiser
from park_pipeline.vehicle import build_detection_stage
from park_ros.bag_reader import Bag, prefetch_messages
from park_ros.camera_input import ImageSource
from park_ros.conversions import add_pose

MAX_VIEW_COUNT = 1500


def measure_calibration(bag: Bag, settings: Settings) -> Calibration:
    """Run the detector and the localiser on the first `MAX_VIEW_COUNT` views of `bag`. Invalid messages are skipped."""
    inputs, pose_topics = bag.find_input_topics(settings), bag.get_pose_topics(settings)
    transforms = TransformBuffer()
    source = ImageSource(inputs, settings, transforms)
    detection = build_detection_stage(settings, "inspection")
    localiser = Localiser(settings, transforms)
    view_count = 0
    for topic, time_ns, _, message in prefetch_messages(bag, [*inputs.images, *inputs.calibrations, *pose_topics]):
        if isinstance(message, InputError):
            continue
        with suppress(InputError):
            if topic in pose_topics:
                add_pose(transforms, topic, message, settings.frames.base, time_ns)
            else:
                for images in filter(None, map(source.read_images, source.add_message(topic, message, time_ns))):
                    localiser.add_observation(detection.detect_slots(images).observation)
                    view_count += 1
        list(localiser.pop_localised_observations(time_ns))
        if view_count >= MAX_VIEW_COUNT:
            break
    return localiser.get_calibration()


def apply_measured_calibration(bag: Bag, settings: Settings) -> Settings:
    """Print the calibration that `bag` determines, and return `settings` with those values fixed."""
    calibration = measure_calibration(bag, settings)
    parameters = calibration.to_parameters()
    for name, value in parameters.items():
        print(f"Calibration: {name} is {value}")
    if "latency_s" not in calibration.observed_names:
        print("Calibration: the images' latency is unknown; it needs a change of speed or steering with slots in view")
    return settings.updated(parameters)
