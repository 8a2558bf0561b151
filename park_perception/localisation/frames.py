"""Decides from the shape of the tf tree which frame the layer is in, and who estimates it."""

from typing import NamedTuple

from park_core.settings import Settings
from park_core.transform_buffer import TransformBuffer

LOCAL_FRAME_SUFFIX = "_local"  # of the layer's frame, while its pose in the site is unknown


class PoseFrames(NamedTuple):
    """The frames between the vehicle and the layer."""

    base: str
    odom: str  # the nearest frame in which `base` moves; `base` itself if it does not move
    external: str  # the layer's frame if tf gives it; empty if the localiser corrects the odometry itself


def select_frames(settings: Settings, transforms: TransformBuffer, base: str) -> PoseFrames:
    """Return the frames for a vehicle whose frame is `base`. `external` may be one that tf does not have yet."""
    parents = transforms.get_moving_parents(base)
    odom = parents[0] if parents else base
    if not parents or transforms.are_connected(settings.frames.map, base):
        return PoseFrames(base, odom, settings.frames.map)
    if len(parents) == 1 and settings.localisation.correct_odometry:
        return PoseFrames(base, odom, "")
    has_site = settings.site.file or settings.site.lanelet2
    return PoseFrames(base, odom, settings.frames.map if has_site else parents[-1])
