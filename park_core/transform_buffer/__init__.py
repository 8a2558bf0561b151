"""The tf buffer that the nodes and replay share."""

from park_core.transform_buffer.buffer import TransformBuffer
from park_core.transform_buffer.link import HISTORY_NS, RESTART_NS, MissingTransformError

__all__ = ["HISTORY_NS", "RESTART_NS", "MissingTransformError", "TransformBuffer"]
