"""The lot camera node's policy: which images are classified, how they are stamped, and which sightings are sent."""

import math
from collections.abc import Collection
from dataclasses import replace
from itertools import batched
from pathlib import Path

import numpy as np

from park_core.arrays import NS_PER_S, Image
from park_core.enums import SlotState
from park_core.errors import InputError
from park_core.settings import Settings
from park_core.slot import Observation, Slot
from park_io.images import read_image
from park_io.lot_background import open_background, write_background
from park_io.lot_layout import read_lot_layout
from park_perception.lot_camera import GroundHomography, LotBackground, LotCamera, LotView
from park_perception.occupancy import OccupancyClassifier

RESEND_PERIOD_S = 5.0  # for all slots, whether or not their states changed
CHANGE_SEND_COUNT = 4  # the mapper needs several sightings to turn a slot vacant
MAX_STAMP_AGE_S = 60.0  # an older or a future stamp comes from an unsynchronised clock
RATE_TOLERANCE = 0.9  # images that arrive slightly early still count as due
TIMEOUT_PERIODS = 3
TIMEOUT_MARGIN_S = 2.0
MAX_IGNORED_SHIFT_PX = 2.0  # of mapped slots in the image


class LotCameraSource:
    """Turns the images of the camera `settings.lot_cameras[name]` into observations for a hub.

    Observations carry the name `source`, and at most `max_sightings` sightings each. Methods are passed the steady
    time `now_s`.
    """

    def __init__(
        self, settings: Settings, name: str, classifier: OccupancyClassifier, source: str, max_sightings: int
    ) -> None:
        self.settings = settings.lot_cameras[name]
        if bool(self.settings.topic) == bool(self.settings.video):
            raise InputError("set either its topic or its video")
        backgrounds = [camera.background for camera in settings.lot_cameras.values()]
        if self.settings.background and backgrounds.count(self.settings.background) > 1:
            raise InputError(f"background is {self.settings.background}, as for another camera; each needs its own")
        self._frame = settings.frames.map
        self._source = source
        self._max_sightings = max_sightings
        layout = read_lot_layout(Path(self.settings.layout)) if self.settings.layout else None
        points = self.settings.points or (layout.points if layout else ())
        self._homography = GroundHomography(points, self.settings.ground_z_m)
        if layout:
            self._outlines = self._homography.compute_outlines(layout)
        else:
            layout, self._outlines = self._homography.project_slots(())
        reference = read_image(Path(self.settings.reference)) if self.settings.reference else None
        self._background_path = Path(self.settings.background) if self.settings.background else None
        self._background = open_background(self._background_path) if self._background_path else LotBackground()
        self._camera = LotCamera(classifier, layout, reference, self._background)
        self._sent_states: dict[str | int, tuple[SlotState, int]] = {}  # by id: the state, and its consecutive count
        self._last_image_s = -math.inf
        self._last_resend_s = -math.inf
        self._image_count = 0
        self._vacant_count = 0
        self._problem = ""

    @property
    def follows_layer(self) -> bool:
        """Whether the camera has no layout, and takes its slots from the hub's layer."""
        return not self.settings.layout

    def update_slots(self, slots: Collection[Slot]) -> None:
        """Project the layer's `slots` into the image, if the camera follows the layer."""
        if not self.follows_layer:
            return
        layout, outlines = self._homography.project_slots(slots)
        current = self._camera.layout
        if layout.ids != current.ids or np.abs(layout.quads - current.quads).max(initial=0) > MAX_IGNORED_SHIFT_PX:
            self._camera.layout = layout
            self._outlines = outlines

    def is_image_due(self, now_s: float) -> bool:
        """Return whether `rate_hz` allows another image, so that surplus ones need not be decoded."""
        return now_s - self._last_image_s >= RATE_TOLERANCE / self.settings.rate_hz

    def process_image(self, image: Image, stamp_ns: int, now_s: float) -> tuple[LotView, list[Observation]]:
        """Classify `image`. Return the result, and observations of the slots that changed recently or are due."""
        view = self._camera.read(image, now_s)
        self._last_image_s = now_s
        self._problem = view.problem
        self._image_count += 1
        self._vacant_count = sum(state is SlotState.VACANT for state, _ in view.states)
        observation = view.to_observation(self._outlines, self.follows_layer, stamp_ns, self._frame, self._source)
        is_resend_due = now_s - self._last_resend_s >= RESEND_PERIOD_S
        if is_resend_due:
            self._last_resend_s = now_s
        sightings = []
        for slot_id, sighting in zip(view.ids, observation.sightings, strict=True):
            previous_state, count = self._sent_states.get(slot_id, (None, 0))
            count = count + 1 if previous_state is sighting.state else 1
            self._sent_states[slot_id] = sighting.state, count
            if is_resend_due or count <= CHANGE_SEND_COUNT:
                sightings.append(sighting)
        # The parts' stamps differ by 1 ns, because a hub drops a repeated stamp as a duplicate.
        parts = enumerate(batched(sightings, self._max_sightings))
        return view, [replace(observation, stamp_ns=stamp_ns + index, sightings=part) for index, part in parts]

    def save_background(self) -> None:
        """Write what the camera has learned, if it has a `background` file and has processed an image."""
        if self._background_path and self._image_count:
            write_background(self._background_path, self._background)

    def record_error(self, error: InputError) -> None:
        """Report `error` in `get_problems` until the next image is processed."""
        self._problem = str(error)

    def get_problems(self, now_s: float) -> list[str]:
        """Return the camera's current warnings."""
        problems = []
        timeout_s = TIMEOUT_PERIODS / self.settings.rate_hz + TIMEOUT_MARGIN_S
        if self._problem:
            problems.append(self._problem)
        elif now_s - self._last_image_s > timeout_s:
            problems.append(f"no image has arrived within {timeout_s:.3g} s")
        if not self._outlines:
            problems.append("the layer has no slots near this camera's points")
        return problems

    def get_statistics(self) -> dict[str, float]:
        """Return the counts of processed images, of slots, and of vacant slots in the last image."""
        return {"images": self._image_count, "slots": len(self._outlines), "vacant": self._vacant_count}


def select_stamp(stamp_ns: int, now_ns: int) -> int:
    """Return an image's own `stamp_ns` if it lies within `MAX_STAMP_AGE_S` before `now_ns`, and else `now_ns`."""
    return stamp_ns if 0 <= now_ns - stamp_ns < MAX_STAMP_AGE_S * NS_PER_S else now_ns
