"""Converts camera frames and a trajectory to an MCAP bag with its configuration."""

import heapq
from array import array
from collections.abc import Iterator, Mapping
from itertools import repeat
from pathlib import Path
from tempfile import TemporaryDirectory

from park_core.errors import InputError
from park_core.settings import Settings
from park_io.config import write_parameters
from park_io.output_files import check_replaceable
from park_io.recording import Frame, FrameSequence, Trajectory
from park_ros.bag_writer import BagWriter, write_bag
from park_ros.topics import COMPRESSED_IMAGE, get_tf_topics
from park_tools.console import show_progress

BAG_NAME = "bag"
CONFIG_NAME = "config.yaml"
ODOMETRY_FRAME = "odom"
VIEW_TOPIC = "/around_view/image/compressed"


def check_output_directory(output_directory: Path) -> None:
    """Raise `InputError` if an import would overwrite a bag or a user's configuration in `output_directory`."""
    if (output_directory / BAG_NAME).exists():
        raise InputError(f"{output_directory / BAG_NAME} exists already, and a bag is never overwritten")
    check_replaceable(output_directory / CONFIG_NAME)


def write_recording(
    output_directory: Path,
    sequences: Mapping[str, FrameSequence],
    trajectory: Trajectory,
    parent_frame: str,
    settings: Settings,
) -> int:
    """Write the bag and its configuration, and return the number of images written.

    `sequences` is keyed by image topic. `trajectory` becomes the transforms from `parent_frame` to the vehicle's
    frame. The bag appears only once it is complete.
    """
    output_directory.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".partial-", dir=output_directory) as temporary_directory:
        temporary_path = Path(temporary_directory) / BAG_NAME
        with write_bag(temporary_path) as bag:
            image_count = _write_messages(bag, sequences, trajectory, parent_frame, settings)
        write_parameters(output_directory / CONFIG_NAME, settings.to_parameters(only_given=True))
        temporary_path.rename(output_directory / BAG_NAME)
    return image_count


def _write_messages(
    bag: BagWriter,
    sequences: Mapping[str, FrameSequence],
    trajectory: Trajectory,
    parent_frame: str,
    settings: Settings,
) -> int:
    """Write poses and images in stamp order. At equal stamps the pose comes first."""
    tf_topic, _ = get_tf_topics(settings)
    frame_ids = {settings.get_rig_camera(name).topic: f"camera_{name}_optical" for name in settings.rig_names}
    streams: list[Iterator[tuple[str, int | Frame]]] = [zip(repeat(tf_topic), range(len(trajectory.stamps_ns)))]
    streams += [zip(repeat(topic), sequence) for topic, sequence in sequences.items()]

    def get_stamp_ns(entry: tuple[str, int | Frame]) -> int:
        _, item = entry
        return item.stamp_ns if isinstance(item, Frame) else trajectory.stamps_ns[item]

    image_count = 0
    with show_progress("Importing", sum(len(sequence.stamps_ns) for sequence in sequences.values())) as advance:
        for topic, item in heapq.merge(*streams, key=get_stamp_ns):
            stamp_ns = get_stamp_ns((topic, item))
            if isinstance(item, Frame):
                header = bag.messages.build_header(frame_ids.get(topic, settings.frames.base), stamp_ns)
                image_format = f"bgr8; {item.codec} compressed bgr8"
                message = bag.messages.create_message(
                    COMPRESSED_IMAGE, header=header, format=image_format, data=array("B", item.data)
                )
                image_count += 1
                advance()
            else:
                children = {settings.frames.base: trajectory.get_pose(item)}
                message = bag.messages.build_transforms(parent_frame, children, stamp_ns)
            bag.write_message(topic, stamp_ns, message)
    return image_count
