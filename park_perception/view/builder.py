"""Builds the bird's-eye view from one set of synchronised images."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from park_core.arrays import Image
from park_core.pose import Pose
from park_core.settings import Settings
from park_perception.camera import Camera
from park_perception.view.stitcher import Stitcher
from park_perception.view.view import GroundGrid, View


@dataclass(frozen=True, eq=False)
class ImageSet:
    """The images that make up one view. Without `cameras`, the only image is a ready-stitched view."""

    stamp_ns: int  # of the view
    images: Mapping[str, Image]  # (height, width, 3) BGR, by camera name
    cameras: Sequence[Camera] = ()  # all calibrated cameras, including any that have no image in this set
    # By camera name, for images with another stamp: the vehicle's pose at `stamp_ns`, in its frame at that stamp.
    motions: Mapping[str, Pose] = field(default_factory=dict)
    newest_stamp_ns: int | None = None  # of the newest image. None: `stamp_ns`


class ViewBuilder:
    """Turns image sets into views, and caches the stitcher's warp maps while the cameras stay the same."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._cameras: list[Camera] = []
        self._stitcher: Stitcher | None = None

    def build_view(self, image_set: ImageSet) -> View:
        """Stitch `image_set`, or attach the configured ground scale to its ready-stitched image."""
        if image_set.cameras:
            stitcher = self.get_stitcher(image_set.cameras)
            return stitcher.stitch_images(image_set.images, image_set.stamp_ns, image_set.motions)
        (image,) = image_set.images.values()
        grid = GroundGrid.of_image(image, self._settings.view.metres_per_pixel, self._settings.view.origin_px)
        return View(image, grid, image_set.stamp_ns)

    def get_stitcher(self, cameras: Sequence[Camera]) -> Stitcher:
        """Return the stitcher for `cameras`, building it if they differ from those of the last call."""
        if self._stitcher is None or list(cameras) != self._cameras:
            self._stitcher = Stitcher(cameras, self._settings.cameras.view_size_m, self._settings.vehicle)
            self._cameras = list(cameras)
        return self._stitcher
