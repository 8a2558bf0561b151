"""Recordings that are not bags: frame directories, videos and pose files."""

from park_io.recording.frames import Frame, FrameSequence, open_frame_sequence
from park_io.recording.pose_file import Trajectory, read_pose_file
from park_io.recording.stamps import parse_stamp_ns

__all__ = [
    "Frame",
    "FrameSequence",
    "Trajectory",
    "open_frame_sequence",
    "parse_stamp_ns",
    "read_pose_file",
]
