"""Settings of fixed cameras."""

from pydantic import Field

from park_core.settings.section import Section

MAX_LOT_CAMERAS = 64


class LotCamera(Section):
    """One fixed camera: its image source, its slots and its position on the map."""

    topic: str = Field(default="", description="Its Image or CompressedImage topic.")
    video: str = Field(default="", description="Or a video file, a stream's URL, or an image file that is rewritten.")
    layout: str = Field(
        default="", description="Its slots: JSON, PKLot, LabelMe, CVAT or COCO. Empty: the mapped ones near `points`."
    )
    points: tuple[float, ...] = Field(
        default=(), description="Four or more points on the ground, each as pixel u, v and map x, y, in one list."
    )
    ground_z_m: float = Field(default=0.0, description="Height of that ground in the map.")
    reference: str = Field(
        default="",
        description="An image that `layout` and `points` fit. Others are registered to it. Empty: the first.",
    )
    background: str = Field(
        default="", description="File that keeps what it learns of its empty slots. Empty: that is lost at a restart."
    )
    rate_hz: float = Field(default=1.0, gt=0, le=30, description="Maximum rate at which images are classified.")


class Occupancy(Section):
    """The classifier that all fixed cameras share."""

    model: str = Field(default="", description="Path of a lot camera model from `park teach`. Empty: the shipped one.")
    vacant_confidence: float = Field(
        default=0.75,
        ge=0.5,
        lt=1,
        description="Minimum for a lot camera's `vacant`. Higher values turn more free slots `unknown`.",
    )
