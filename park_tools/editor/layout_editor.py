"""The server's side of drawing a fixed camera's layout on a photograph."""

from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from park_core.errors import InputError
from park_core.lot_layout import LotLayout
from park_core.settings import Settings
from park_core.slot import FLOOR_TOLERANCE_M, Slot
from park_io.images import encode_jpeg, read_image
from park_io.lot_layout import build_lot_layout, read_lot_layout, serialise_lot_layout, write_lot_layout
from park_io.output_files import check_replaceable, is_replaceable
from park_io.site_map import read_any_layer
from park_perception.lot_camera import GroundHomography, LotCamera, infer_layout_size
from park_perception.occupancy import OccupancyClassifier
from park_tools.editor.background import Background
from park_tools.editor.interface import Document, EncodedImage

JPEG_QUALITY = 95
MIN_GROUND_POINTS = 4


class _Request(BaseModel):
    """The page's layout. `build_lot_layout` validates its slots."""

    revision: int = 0
    slots: list[dict[str, Any]]
    ground_points: list[tuple[float, float, float, float]] = Field(default=[], max_length=100)


def select_layout_paths(
    image_path: Path, layout_path: Path | None, output_path: Path | None
) -> tuple[Path | None, Path]:
    """Return the layout to open, if there is one, and the file to save. No other layout is ever replaced."""
    if layout_path is None:
        layout_path = output_path or image_path.with_suffix(".json")
    elif output_path and not layout_path.is_file():
        raise InputError(f"--layout is {layout_path}, which is not a file")
    if not (layout_path.exists() and layout_path.stat().st_size):
        return None, layout_path
    if output_path is None:
        output_path = layout_path if is_replaceable(layout_path) else layout_path.with_suffix(".edited.json")
    if output_path.exists() and not output_path.samefile(layout_path):
        raise InputError(f"{output_path} exists; continue it with --layout {output_path}, or choose another --out")
    check_replaceable(output_path)
    return layout_path, output_path


class LayoutEditor:
    """Shows a photograph, classifies the slots that are drawn on it, and saves them in `output_path`.

    Pixels are those of the layout's `size`, which is the photograph's unless an opened layout has another.
    """

    def __init__(
        self,
        image_path: Path,
        layout_path: Path | None,
        output_path: Path,
        settings: Settings,
        layer_path: Path | None = None,
        ground_z_m: float = 0.0,
    ) -> None:
        """Open the photograph and the layout. `layer_path` is a map on which ground points can be selected."""
        self.output_path = output_path
        self.actions = {"preview": self.preview_layout, "save": self.save_layout}
        self._image_path = image_path
        self._image = read_image(image_path)
        self._ground_z_m = ground_z_m
        self._floor = round(ground_z_m / settings.mapper.floor_height_m)
        self._classifier = OccupancyClassifier(settings)
        self._size = self._image.shape[1], self._image.shape[0]
        self._revision = 0  # the number of saves
        self._layout: LotLayout | None = None
        if layout_path:
            layout = read_lot_layout(layout_path)
            self._size = layout.size or infer_layout_size(layout.quads, self._image, self._classifier) or self._size
            self._layout = replace(layout, size=self._size)
            self._classify_slots(self._layout)  # raises if it is for an image of another shape
        self._background = Background(layer_path) if layer_path else None
        self._mapped_slots = _read_floor_slots(layer_path, settings, ground_z_m) if layer_path else []

    def build_document(self) -> Document:
        """Return the layout as it was last saved, and the map."""
        layout = serialise_lot_layout(self._layout) if self._layout else {"size": self._size, "slots": []}
        return layout | {
            "mode": "layout",
            "image_path": str(self._image_path.absolute()),
            "revision": self._revision,
            "is_saved": self.output_path.exists(),
            "ground_z_m": self._ground_z_m,
            "floor": self._floor,
            "background": self._background.build_document() if self._background else None,
            "mapped_slots": [slot.outline.corners[:, :2].round(3).tolist() for slot in self._mapped_slots],
        }

    def get_image(self, name: str) -> EncodedImage | None:
        """Return the photograph as the classifier sees it, or a tile of the map."""
        if name == "photograph":
            return encode_jpeg(self._image, JPEG_QUALITY), "image/jpeg"
        return self._background.get_image(name) if self._background else None

    def preview_layout(self, body: bytes) -> Document:
        """Return the states of the layout in `body`, and what its ground points imply."""
        request = _Request.model_validate_json(body)
        layout = self._build_layout(request) if request.slots else None
        preview = self._classify_slots(layout) if layout else {"states": [], "problem": ""}
        preview |= {"outlines": [], "projected_slots": [], "placement_problem": ""}
        if len(request.ground_points) >= MIN_GROUND_POINTS:
            try:
                homography = GroundHomography(list(chain.from_iterable(request.ground_points)), self._ground_z_m)
                preview["projected_slots"] = homography.project_slots(self._mapped_slots)[0].quads.round(1).tolist()
                outlines = homography.compute_outlines(layout) if layout else []
                preview["outlines"] = [outline.corners[:, :2].round(3).tolist() for outline in outlines]
            except InputError as error:
                preview["placement_problem"] = str(error)
        return preview

    def save_layout(self, body: bytes) -> Document:
        """Write the layout in `body`, unless a lot camera would refuse it or another page has saved since."""
        request = _Request.model_validate_json(body)
        if request.revision != self._revision:
            raise InputError("another page has saved this layout; reload this one, and then restore its edits")
        if not request.slots:
            raise InputError("the layout has no slot; expected at least one")
        layout = self._build_layout(request)
        self._classify_slots(layout)
        if layout.points:
            GroundHomography(layout.points, self._ground_z_m).compute_outlines(layout)
        write_lot_layout(self.output_path, layout)
        self._layout = layout
        self._revision += 1
        return {"revision": self._revision}

    def _build_layout(self, request: _Request) -> LotLayout:
        return build_lot_layout({"size": self._size, "slots": request.slots, "ground_points": request.ground_points})

    def _classify_slots(self, layout: LotLayout) -> Document:
        """Use a new camera each time, so that the states are those of `park occupancy` for this image alone."""
        view = LotCamera(self._classifier, layout).read(self._image, 0.0)
        return {"states": [state for state, _ in view.states], "problem": view.problem}


def _read_floor_slots(path: Path, settings: Settings, ground_z_m: float) -> list[Slot]:
    _, slots = read_any_layer(path, settings)
    floor_slots = [slot for slot in slots if abs(slot.outline.centre[2] - ground_z_m) < FLOOR_TOLERANCE_M]
    if not floor_slots:
        raise InputError(f"{path} has no slot at --ground-z-m {ground_z_m:g}")
    return floor_slots
