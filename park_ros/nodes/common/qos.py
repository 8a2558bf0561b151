"""The quality-of-service profiles of all topics."""

from rclpy.duration import Duration
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from park_core.changes import CHANGE_HISTORY_DEPTH
from park_pipeline.sharing import CAMERA_HISTORY_DEPTH, VEHICLE_HISTORY_DEPTH

# Best effort matches reliable and best-effort publishers alike. The short queue drops old frames.
SENSOR = QoSProfile(depth=2, reliability=ReliabilityPolicy.BEST_EFFORT)
ODOMETRY = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)
STREAM = QoSProfile(depth=100)
DEBUG_IMAGE = QoSProfile(depth=2)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
# A subscriber that requests this deadline is notified when the predictor stops.
GUIDANCE_DEADLINE = Duration(seconds=1)
CHOICE = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL, deadline=GUIDANCE_DEADLINE)
APPROACH = QoSProfile(depth=100, deadline=GUIDANCE_DEADLINE)
HEARTBEAT = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
# A late subscriber also receives the changes since the last full layer.
CHANGES = QoSProfile(depth=CHANGE_HISTORY_DEPTH, durability=DurabilityPolicy.TRANSIENT_LOCAL)
SIGHTINGS = QoSProfile(depth=1000)
# A hub that was unreachable, or has restarted, receives what it missed. Its queue is shared by all sources.
SHARED = QoSProfile(depth=VEHICLE_HISTORY_DEPTH, durability=DurabilityPolicy.TRANSIENT_LOCAL)
SHARED_BY_CAMERA = QoSProfile(depth=CAMERA_HISTORY_DEPTH, durability=DurabilityPolicy.TRANSIENT_LOCAL)
FROM_SOURCES = QoSProfile(depth=30 * VEHICLE_HISTORY_DEPTH, durability=DurabilityPolicy.TRANSIENT_LOCAL)
# A retransmitted clock sample would be out of date.
CLOCKS = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)
STATIC_TRANSFORMS = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
