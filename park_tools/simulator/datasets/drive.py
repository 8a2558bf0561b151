"""A drive down a simulated garage, as a bag with its ground truth."""

import json
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from park_core.arrays import NS_PER_S, Image
from park_core.enums import SlotType
from park_core.geometry import normalise_vectors
from park_core.pose import Pose
from park_core.settings import Cameras, Frames, Vehicle
from park_io.images import write_image
from park_io.output_files import check_replaceable, write_output
from park_perception.view import Stitcher
from park_ros.bag_writer import write_bag
from park_tools.console import show_progress
from park_tools.simulator.datasets.labelling import TRUTH_WITHIN_DEG
from park_tools.simulator.scene.conditions import Conditions
from park_tools.simulator.scene.layout import Layout, generate_garage_layout
from park_tools.simulator.scene.world import build_world, with_newcomer
from park_tools.simulator.sensors.renderer import Renderer
from park_tools.simulator.sensors.rig import Sensor, build_surround_rig

START_NS = 1_700_000_000 * NS_PER_S
FRAME_RATE_HZ = 5
SPEED_M_PER_S = 2.0
NEWCOMER_AHEAD_M = 1.5  # distance of the slot ahead of the rear axle when another car takes it
WEAVE_AMPLITUDE_M = 0.4  # the path is a sine wave along the aisle
WEAVE_RAD_PER_M = 0.25


@dataclass(frozen=True)
class DriveFiles:
    """The paths of a simulated drive's outputs."""

    bag: Path
    truth: Path
    preview: Path

    @classmethod
    def from_directory(cls, directory: Path) -> "DriveFiles":
        """Return the paths under `directory`."""
        return cls(directory / "drive", directory / "truth.json", directory / "preview.jpg")


def write_drive(
    output_directory: Path,
    seed: int = 0,
    length_m: float = 36.0,
    slot_type: SlotType = SlotType.PERPENDICULAR,
    image_width: int = 640,
    newcomer: bool = False,
) -> DriveFiles:
    """Simulate four fisheye cameras along one aisle, and write the bag, its ground truth and a preview image.

    With `newcomer`, another car takes the first vacant slot while the vehicle passes it.
    """
    files = DriveFiles.from_directory(output_directory)
    check_replaceable(files.truth, files.preview)
    random = np.random.default_rng(seed)
    vehicle = Vehicle()
    frames = Frames()
    layout = generate_garage_layout(length_m, slot_type, random)
    world = build_world(layout, Conditions(), random)
    renderer = Renderer(world, random)
    vacant_bays = sorted((bay for bay in layout.bays if not bay.occupant), key=lambda bay: bay.outline.centre[0])
    newcomer_bay = vacant_bays[0] if newcomer and vacant_bays else None
    cameras = build_surround_rig(vehicle, image_width)
    sensors = [Sensor(camera) for camera in cameras]
    frame_ids = {camera.name: f"camera_{camera.name}_optical" for camera in cameras}
    positions_m = np.arange(-1.0, length_m - 2, SPEED_M_PER_S / FRAME_RATE_HZ)
    with write_bag(files.bag) as bag, show_progress("Simulating the drive", len(positions_m)) as advance:
        mounts = {frame_ids[camera.name]: camera.pose for camera in cameras}
        bag.write_transforms(frames.base, mounts, START_NS, static=True)
        for index, x in enumerate(positions_m):
            stamp_ns = START_NS + index * NS_PER_S // FRAME_RATE_HZ
            if newcomer_bay and x >= newcomer_bay.outline.centre[0] - NEWCOMER_AHEAD_M:
                world = with_newcomer(world, newcomer_bay, random)
                renderer = Renderer(world, random)
                newcomer_bay = None
            pose = compute_drive_pose(x)
            bag.write_transforms(frames.map, {"odom": Pose.planar()}, stamp_ns)
            bag.write_transforms("odom", {frames.base: pose}, stamp_ns)
            images = {sensor.camera.name: sensor.capture_image(renderer, pose, 1.0, random) for sensor in sensors}
            for camera in cameras:
                name = camera.name
                bag.write_camera_info(f"/camera/{name}/camera_info", frame_ids[name], camera.lens, stamp_ns)
                bag.write_jpeg(f"/camera/{name}/image_raw/compressed", frame_ids[name], images[name], stamp_ns)
            if index == len(positions_m) // 2:
                view = Stitcher(cameras, Cameras().view_size_m, vehicle).stitch_images(images)
                write_image(files.preview, _draw_preview(list(images.values()), view.image))
            advance()
    write_output(files.truth, json.dumps(_serialise_truth(world.layout, frames.map), indent=1) + "\n")
    return files


def compute_drive_pose(x: float) -> Pose:
    """Return the vehicle's pose at `x` metres along the aisle."""
    phase = WEAVE_RAD_PER_M * x
    slope = WEAVE_AMPLITUDE_M * WEAVE_RAD_PER_M * np.cos(phase)
    return Pose.planar(x, WEAVE_AMPLITUDE_M * np.sin(phase), np.arctan(slope))


def _serialise_truth(layout: Layout, frame: str) -> dict[str, object]:
    slots = [
        {
            "entrance": bay.outline.entrance.round(3).tolist(),
            "inward": normalise_vectors(bay.outline.reach).round(4).tolist(),
            "within_deg": TRUTH_WITHIN_DEG,
            "state": bay.state.value,
            **bay.outline.to_record(),
        }
        for bay in layout.bays
    ]
    return {"frame": frame, "slots": slots, "unsure": []}


def _draw_preview(images: list[Image], view: Image) -> Image:
    """Return the four cameras' `images` beside their stitched `view`."""
    cameras = np.vstack([np.hstack(images[:2]), np.hstack(images[2:])])
    return np.hstack([cv2.resize(cameras, (853, 640), interpolation=cv2.INTER_AREA), cv2.resize(view, (640, 640))])
