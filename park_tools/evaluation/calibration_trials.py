"""Refines simulated rigs whose mounts are wrong, and prints the remaining errors.

python -m park_tools.evaluation.calibration_trials TRIAL_COUNT
"""

import sys
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from park_core.enums import SlotType
from park_core.pose import Pose
from park_core.settings import Vehicle
from park_perception.calibration import RigFrame, align_seams, convert_image_set, measure_seams, refine_with_motion
from park_perception.camera import Camera
from park_perception.view import ImageSet
from park_tools.simulator.datasets.drive import compute_drive_pose
from park_tools.simulator.scene.conditions import Conditions
from park_tools.simulator.scene.layout import generate_garage_layout
from park_tools.simulator.scene.world import build_world
from park_tools.simulator.sensors.renderer import Renderer
from park_tools.simulator.sensors.rig import Sensor, build_surround_rig

ROTATION_ERROR_DEG = 2.0
POSITION_ERROR_M = 0.05
BASE_HEIGHT_ERROR_M = 0.3  # in every other trial
STEP_SIGMAS = np.array([0.005, 0.005, 0.002])  # of the odometry's x, y and yaw per step, in metres and radians
GARAGE_LENGTH_M = 30.0
STEP_M = 1.2
IMAGE_WIDTH = 640


def perturb_mounts(cameras: Sequence[Camera], random: Generator, base_height_m: float = 0.0) -> list[Camera]:
    """Turn each camera by 2° and move it by 5 cm, in random directions, and lower all by `base_height_m`."""
    perturbed = []
    for camera in cameras:
        axis, direction = (vector / np.linalg.norm(vector) for vector in random.normal(size=(2, 3)))
        rotation = Rotation.from_rotvec(axis * ROTATION_ERROR_DEG, degrees=True).as_matrix() @ camera.pose.rotation
        position = camera.pose.position + direction * POSITION_ERROR_M - (0, 0, base_height_m)
        perturbed.append(replace(camera, pose=Pose(rotation, position)))
    return perturbed


def measure_mount_errors(cameras: Sequence[Camera], true_cameras: Sequence[Camera]) -> tuple[float, float]:
    """Return the largest error of any camera's rotation in degrees, and of its position in metres."""
    errors = [true.pose.inverse() @ camera.pose for camera, true in zip(cameras, true_cameras, strict=True)]
    angles = Rotation.from_matrix([error.rotation for error in errors]).magnitude()
    return float(np.degrees(angles.max())), max(float(np.linalg.norm(error.position)) for error in errors)


def simulate_frames(cameras: Sequence[Camera], conditions: Conditions, random: Generator) -> list[RigFrame]:
    """Return the frames of a drive along one aisle, with noisy odometry."""
    layout = generate_garage_layout(GARAGE_LENGTH_M, SlotType.PERPENDICULAR, random)
    renderer = Renderer(build_world(layout, conditions, random), random)
    sensors = [Sensor(camera) for camera in cameras]
    frames: list[RigFrame] = []
    for x in np.arange(0, GARAGE_LENGTH_M - 2, STEP_M).tolist():
        pose = compute_drive_pose(x)
        images = {sensor.camera.name: sensor.capture_image(renderer, pose, 1.0, random) for sensor in sensors}
        step = pose.inverse() @ compute_drive_pose(x - STEP_M) @ Pose.planar(*random.normal(0, STEP_SIGMAS))
        frames.append(convert_image_set(ImageSet(0, images), step if frames else None))
    return frames


def run_trial(seed: int) -> str:
    """Return one line with the seams and the errors of a random rig, before and after its refinement."""
    random = np.random.default_rng(seed)
    vehicle, conditions = Vehicle(), Conditions.sample_random(random)
    true_cameras = build_surround_rig(vehicle, IMAGE_WIDTH, random)
    frames = simulate_frames(true_cameras, conditions, random)
    cameras = perturb_mounts(true_cameras, random, BASE_HEIGHT_ERROR_M * (seed % 2))
    aligned = align_seams(cameras, frames, vehicle)
    refined = refine_with_motion(aligned, cameras, frames, vehicle)
    before_m = max(seam.median_m or 0.0 for seam in measure_seams(cameras, aligned))
    after_m = max(seam.median_m or 0.0 for seam in measure_seams(refined.cameras, refined))
    angle_deg, distance_m = measure_mount_errors(refined.cameras, true_cameras)
    return (
        f"seed {seed}, {conditions.floor}, gloss {conditions.gloss:.1f}, {conditions.light}: worst seam "
        f"{100 * before_m:.0f} cm, then {100 * after_m:.1f} cm; worst error {angle_deg:.2f}°, {100 * distance_m:.1f} cm"
    )


if __name__ == "__main__":
    for trial_seed in range(int(sys.argv[1])):
        print(run_trial(trial_seed), flush=True)
