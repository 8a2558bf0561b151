"""Converts a drive to the JSON data that `page.js` draws."""

import math
from base64 import b64encode
from collections import defaultdict
from typing import Any

import cv2
import numpy as np

from park_core.arrays import NS_PER_S, Floats
from park_core.free_space import CELL_M, FREE, OBSTACLE, FreeSpaceGrid
from park_core.geometry import build_rectangle
from park_core.pose import Pose
from park_core.settings import Vehicle
from park_io.images import encode_jpeg
from park_io.site_map import serialise_slot
from park_pipeline.drive_record import DriveRecord, KeptView
from park_predict.choice import Choice
from park_predict.mission import Phase, Progress
from park_tools.report.mosaic import build_mosaic

MARGIN_M = 2.0
OUTLINE_STEP_M = 1.5
NOSE_LENGTH_M = 0.5
MOSAIC_JPEG_QUALITY = 75
FREE_BGRA, OBSTACLE_BGRA = (255, 200, 90, 40), (0, 220, 255, 170)


class PageDataBuilder:
    """Builds the page's data. Points are metres right of and below its top-left corner, as browsers use float32."""

    def __init__(self, record: DriveRecord) -> None:
        self._record = record
        self._views = record.kept.items
        self._start_ns = self._views[0].observation.stamp_ns
        outlines = [view.observation.footprint for view in self._views]
        outlines += [slot.outline.corners for slot in record.slots]
        self._odometry_path = record.align_odometry_path()
        outlines += [pose.position[None] for pose in self._odometry_path]
        points = np.concatenate(outlines)[:, :2]
        self._top_left = np.array([points[:, 0].min() - MARGIN_M, points[:, 1].max() + MARGIN_M])
        self._size_m = np.ptp(points, axis=0) + 2 * MARGIN_M

    def build_data(self) -> dict[str, Any]:
        """Return the map's size, and the mosaics, path, views, slots and goal that are drawn on it."""
        record = self._record
        views_by_floor = defaultdict[int, list[KeptView]](list)
        for view in self._views:
            if view.jpeg:
                views_by_floor[self._compute_floor(view.observation.viewpoint)].append(view)
        goal = None
        if isinstance(choice := record.progress.choice if record.progress else record.choice, Choice):
            goal = {"points": self._build_vehicle(choice.manoeuvre.goal), "floor": choice.slot.floor}
        return {
            "size": self._size_m.round(2).tolist(),
            "mosaics": [self._build_mosaic(floor, views) for floor, views in sorted(views_by_floor.items())],
            "free_space": [self._build_tile(tile) for tile in record.free_space],
            "path": self._convert_poses(record.path.items),
            "odometry": self._convert_poses(self._odometry_path),
            "closures": self._convert_poses(record.list_closure_poses()),
            "views": [self._build_view(view) for view in self._views],
            "slots": [
                serialise_slot(slot)
                | {"points": self._convert_points(slot.outline.corners), "evidence": self._build_evidence(slot.id)}
                for slot in record.slots
            ],
            "goal": goal,
            "manoeuvre": self._build_manoeuvre(),
            "events": [[self._convert_stamp(stamp_ns), line] for stamp_ns, line in record.mission_events],
        }

    def _convert_poses(self, poses: list[Pose]) -> list[list[float]]:
        return [[*self._convert_points(pose.position), self._compute_floor(pose)] for pose in poses]

    def _convert_points(self, points: Floats) -> Any:
        return ((points[..., :2] - self._top_left) * (1, -1)).round(2).tolist()

    def _convert_stamp(self, stamp_ns: int) -> float:
        return round((stamp_ns - self._start_ns) / NS_PER_S, 2)

    def _compute_floor(self, pose: Pose) -> int:
        return round(float(pose.position[2]) / self._record.settings.mapper.floor_height_m)

    def _build_vehicle(self, pose: Pose) -> Any:
        return self._convert_points(pose.apply(_build_vehicle_outline(self._record.settings.vehicle)))

    def _build_manoeuvre(self) -> list[dict[str, Any]]:
        """Return the vehicle's outline at intervals along its entry into a slot."""
        poses: list[Pose] = []
        for view in self._views:
            pose, phase = view.observation.viewpoint, view.progress.phase if view.progress else None
            step_m = math.dist(pose.position, poses[-1].position) if poses else math.inf
            if phase in (Phase.SEARCHING, Phase.DRIVING):
                poses.clear()
            elif phase is Phase.ENTERING and step_m > OUTLINE_STEP_M:
                poses.append(pose)
        return [{"points": self._build_vehicle(pose), "floor": self._compute_floor(pose)} for pose in poses]

    def _build_progress(self, progress: Progress) -> dict[str, Any]:
        choice = progress.choice
        return {
            "phase": progress.phase.name.lower(),
            "route": [self._convert_points(pose.position) for pose in progress.route],
            "goal": self._build_vehicle(choice.manoeuvre.goal) if isinstance(choice, Choice) else [],
        }

    def _build_mosaic(self, floor: int, views: list[KeptView]) -> dict[str, Any]:
        mosaic = build_mosaic(views, self._record.settings.vehicle)
        image_uri = _encode_data_uri(encode_jpeg(mosaic.image, MOSAIC_JPEG_QUALITY))
        return {"floor": floor, "corners": self._convert_points(mosaic.corners), "image": image_uri}

    def _build_tile(self, tile: FreeSpaceGrid) -> dict[str, Any]:
        image = np.zeros((*tile.cells.shape, 4), np.uint8)
        image[tile.cells == FREE] = FREE_BGRA
        image[tile.cells == OBSTACLE] = OBSTACLE_BGRA
        corners = tile.origin + np.array([(0, 1), (1, 0)]) * len(tile.cells) * CELL_M
        image_uri = _encode_data_uri(cv2.imencode(".png", image[::-1])[1].tobytes(), "png")
        return {"floor": tile.floor, "corners": self._convert_points(corners), "image": image_uri}

    def _build_view(self, view: KeptView) -> dict[str, Any]:
        observation = view.observation
        top_left = observation.footprint[0]
        image_axes = observation.footprint[[3, 1]] - top_left
        size_m = np.linalg.norm(image_axes, axis=1)
        sightings = [
            {
                "id": sighting.slot_id,
                "state": sighting.state.value,
                "points": ((sighting.outline.corners - top_left) @ image_axes.T / size_m).round(2).tolist(),
            }
            for sighting in observation.sightings
        ]
        return {
            "seconds": self._convert_stamp(observation.stamp_ns),
            "floor": self._compute_floor(observation.viewpoint),
            "body": self._build_vehicle(observation.viewpoint),
            "size": size_m.round(2).tolist(),
            "image": _encode_data_uri(view.jpeg) if view.jpeg else "",
            "sightings": sightings,
            "progress": self._build_progress(view.progress) if view.progress else None,
        }

    def _build_evidence(self, slot_id: int) -> list[list[Any]]:
        """Return the rows of the page's evidence table."""
        return [
            [
                self._convert_stamp(stamp_ns),
                sighting.state.value,
                round(range_m, 1),
                round(sighting.confidence, 2),
                round(sighting.state_confidence, 2),
            ]
            for stamp_ns, range_m, sighting in self._record.evidence[slot_id].items
        ]


def _encode_data_uri(image: bytes, subtype: str = "jpeg") -> str:
    return f"data:image/{subtype};base64,{b64encode(image).decode()}"


def _build_vehicle_outline(vehicle: Vehicle) -> Floats:
    """Return the footprint (5, 3) in the vehicle's frame, with a pointed front that shows the heading."""
    corners = build_rectangle(np.array([vehicle.centre_ahead_m, 0]), (vehicle.length_m, vehicle.width_m))
    nose = corners[1:3].mean(axis=0)
    corners[1:3, 0] -= NOSE_LENGTH_M
    return np.pad(np.insert(corners, 2, nose, axis=0), ((0, 0), (0, 1)))
