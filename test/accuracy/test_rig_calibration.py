"""`park inspect` fails a rig that would misplace slots, and `park calibrate` repairs it."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from park_core.errors import InputError
from park_core.pose import Pose
from park_core.settings import Settings, Vehicle
from park_io.calibration import check_rig
from park_io.config import load_settings, write_parameters
from park_io.images import write_image
from park_perception.calibration.matching import match_patches
from park_perception.view import GroundGrid
from park_tools.commands.drives.rig import build_cameras
from park_tools.evaluation.calibration_trials import measure_mount_errors, perturb_mounts
from park_tools.simulator.sensors.rig import build_surround_rig

from support.builders import ROOT
from support.in_process import invoke_park

CAMERAS = build_surround_rig(Vehicle(), 480)  # those of the `drive` fixture
SIZES = {camera.name: camera.lens.size for camera in CAMERAS}


def build_inline_rig(cameras):
    parameters = {}
    for camera in cameras:
        (fx, fy), (cx, cy) = camera.lens.focal, camera.lens.centre
        entry = {
            "camera_matrix": [fx, 0.0, cx, 0.0, fy, cy, 0.0, 0.0, 1.0],
            "distortion_model": camera.lens.model,
            "distortion_coefficients": list(camera.lens.distortion),
            "position_m": camera.pose.position.tolist(),
            "optical_quaternion_xyzw": camera.pose.quaternion.tolist(),
        }
        parameters |= {f"rig.{camera.name}.{key}": value for key, value in entry.items()}
    return parameters


def test_inline_intrinsics_and_quaternions_give_the_same_cameras():
    cameras = build_cameras(Settings().updated(build_inline_rig(CAMERAS)), SIZES)
    assert [camera.lens for camera in cameras] == [camera.lens for camera in CAMERAS]
    assert measure_mount_errors(cameras, CAMERAS) == pytest.approx((0, 0), abs=1e-6)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("calibration", "front.yaml", "both camera_matrix and calibration"),
        ("rpy_deg", [0, 25, 0], "both optical_quaternion_xyzw and rpy_deg"),
        ("optical_quaternion_xyzw", [0, 0, 0, 0], "norm 0"),
        ("camera_matrix", [300, 300, 240, 180], "4 entries; expected 9"),
        ("camera_matrix", [1e30] * 9, "rig.front"),
        ("distortion_model", "", "needs rig.front.distortion_model"),
        ("distortion_model", "fishy", "'fishy' is none of"),
        ("position_m", None, "needs rig.front.position_m"),
    ],
)
def test_an_inconsistent_rig_entry_is_refused(key, value, message):
    with pytest.raises(InputError, match=message):
        check_rig(Settings().updated(build_inline_rig(CAMERAS) | {f"rig.front.{key}": value}))


@given(st.integers(-4, 4), st.integers(-4, 4))
def test_matching_recovers_a_shift(right_px, down_px):
    image = np.random.default_rng(0).normal(size=(40, 40)).astype(np.float32)
    shifted = np.roll(image, (down_px, right_px), axis=(0, 1))
    overlap = np.pad(np.ones((24, 24), bool), 8)
    matches = match_patches([(image, shifted)], overlap, GroundGrid((40, 40), 0.1, (0, 0)), 16, 8, 6)
    assert matches.offsets == pytest.approx(np.tile([-0.1 * down_px, -0.1 * right_px], (4, 1)), abs=0.005)


def test_inspect_fails_a_missing_base_height(drive, tmp_path):
    lowered = [replace(camera, pose=Pose.planar(z=-0.33) @ camera.pose) for camera in CAMERAS]
    write_parameters(tmp_path / "rig.yaml", build_inline_rig(lowered))
    with pytest.raises(InputError, match=r"same ground \d+ cm apart.*base_height_m"):
        invoke_park("inspect", drive.bag, "--config", tmp_path / "rig.yaml", "--out", tmp_path)
    assert (tmp_path / "view.png").exists()


def test_calibrate_recovers_the_mounts_and_the_base_height(drive, tmp_path):
    write_parameters(tmp_path / "rig.yaml", build_inline_rig(perturb_mounts(CAMERAS, np.random.default_rng(0), 0.3)))
    invoke_park("calibrate", drive.bag, "--config", tmp_path / "rig.yaml", "--out", tmp_path)
    settings = load_settings(tmp_path / "config.yaml")
    angle_deg, distance_m = measure_mount_errors(build_cameras(settings, SIZES), CAMERAS)
    assert angle_deg < 0.3
    assert distance_m < 0.02
    assert settings.vehicle.base_height_m == pytest.approx(0.3, abs=0.05)


def test_calibrate_keeps_the_rig_on_a_blank_floor(tmp_path):
    random = np.random.default_rng(0)
    for name, (width, height) in SIZES.items():
        write_image(tmp_path / "stills" / f"{name}.png", random.integers(80, 140, (height, width, 3), np.uint8))
    write_parameters(tmp_path / "rig.yaml", build_inline_rig(CAMERAS))
    output = invoke_park("calibrate", tmp_path / "stills", "--config", tmp_path / "rig.yaml", "--out", tmp_path)
    assert "the rig is unchanged" in output.stdout
    assert load_settings(tmp_path / "config.yaml").rig == load_settings(tmp_path / "rig.yaml").rig


def test_calibrate_closes_the_seams_of_a_real_rig(data, tmp_path):
    stills, config = data / "rigs" / "garage_ocam", ROOT / "config" / "rigs" / "opencalib.yaml"
    invoke_park("calibrate", stills, "--config", config, "--out", tmp_path)
    output = invoke_park("inspect", stills, "--config", tmp_path / "config.yaml", "--out", tmp_path / "checked")
    mismatches_cm = [int(line.split(": ")[1].split()[0]) for line in output.stdout.splitlines() if "Seam" in line]
    assert len(mismatches_cm) == 4
    assert max(mismatches_cm) <= 3
