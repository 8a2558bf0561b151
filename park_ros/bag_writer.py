"""Writing of MCAP bags, without ROS."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Final

from rosbags.interfaces import Connection, Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime
from rosbags.rosbag2 import StoragePlugin, Writer

from park_core.arrays import Image
from park_core.errors import InputError
from park_core.pose import Pose
from park_perception.camera import Lens
from park_ros.conversions import Message, Messages, get_bag_message_class, load_typestore
from park_ros.topics import TF, TF_STATIC

METADATA_VERSION: Final = 9  # Jazzy's
DEFAULT_DURATION = QosTime(0, 0)
LATCHED_QOS = Qos(
    QosHistory.KEEP_LAST,
    1,
    QosReliability.RELIABLE,
    QosDurability.TRANSIENT_LOCAL,
    DEFAULT_DURATION,
    DEFAULT_DURATION,
    QosLiveliness.AUTOMATIC,
    DEFAULT_DURATION,
    False,
)


class BagWriter:
    """Writes messages to an open bag. `messages` builds them. Each `time_ns` is the recorded receive time."""

    def __init__(self, writer: Writer) -> None:
        self.messages = Messages(get_bag_message_class)
        self._writer = writer
        self._connections: dict[str, Connection] = {}

    def write_message(self, topic: str, time_ns: int, message: Message, latched: bool = False) -> None:
        """Write `message`. A `latched` topic is recorded with transient-local durability, as `tf_static` always is."""
        message_type = message.__msgtype__
        self.write_serialised(
            topic, message_type, time_ns, load_typestore().serialize_cdr(message, message_type), latched
        )

    def write_serialised(
        self, topic: str, message_type: str, time_ns: int, data: bytes | memoryview, latched: bool = False
    ) -> None:
        """Write a message that is already serialised as CDR."""
        if topic not in self._connections:
            profiles = [LATCHED_QOS] if latched or topic.endswith(TF_STATIC) else []
            self._connections[topic] = self._writer.add_connection(
                topic, message_type, typestore=load_typestore(), offered_qos_profiles=profiles
            )
        self._writer.write(self._connections[topic], time_ns, data)

    def write_transforms(self, parent: str, children: Mapping[str, Pose], stamp_ns: int, static: bool = False) -> None:
        """Write the poses of `children` in `parent` as one message on `/tf`, or on `/tf_static`."""
        self.write_message(
            TF_STATIC if static else TF, stamp_ns, self.messages.build_transforms(parent, children, stamp_ns)
        )

    def write_camera_info(self, topic: str, frame: str, lens: Lens, stamp_ns: int) -> None:
        """Write `lens` as a CameraInfo."""
        self.write_message(
            topic, stamp_ns, self.messages.build_camera_info(lens, self.messages.build_header(frame, stamp_ns))
        )

    def write_jpeg(self, topic: str, frame: str, image: Image, stamp_ns: int) -> None:
        """Write a BGR `image` (H, W, 3) as a CompressedImage."""
        self.write_message(
            topic, stamp_ns, self.messages.build_jpeg(image, self.messages.build_header(frame, stamp_ns))
        )


@contextmanager
def write_bag(path: Path) -> Iterator[BagWriter]:
    """Create the bag directory `path`, which must not exist. It appears only if the block succeeds."""
    if path.exists():
        raise InputError(f"{path} exists already, and a bag is never overwritten")
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".partial-", dir=path.parent) as temporary_directory:
        temporary_path = Path(temporary_directory, path.name)  # the writer names its file after the directory
        with Writer(temporary_path, version=METADATA_VERSION, storage_plugin=StoragePlugin.MCAP) as writer:
            yield BagWriter(writer)
        temporary_path.rename(path)
