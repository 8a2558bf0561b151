"""Calibration files of every format give the same camera, and `park inspect` derives a configuration from them."""

import json
from functools import partial

import cv2
import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from park_core.errors import InputError
from park_core.pose import Pose
from park_core.settings import RigCamera, Settings, Vehicle
from park_io.calibration import CameraSetup, read_calibration
from park_io.config import load_settings
from park_io.images import read_image
from park_perception.camera import Lens
from park_perception.detector import SlotDetector
from park_perception.view import Stitcher
from park_tools.inspection.files import match_calibration_files
from park_tools.inspection.inspect import inspect_source
from park_tools.simulator.sensors.rig import build_surround_rig

from support.bags import replay_clean_slots, rewrite_bag
from support.builders import ROOT, angles, assert_same_slots, read_slots, run_park

CAMERAS = build_surround_rig(Vehicle(), 480)
LEFT = CAMERAS[1]
LENS = LEFT.lens
K = np.array([[LENS.focal[0], 0, LENS.centre[0]], [0, LENS.focal[1], LENS.centre[1]], [0, 0, 1]])
GROUND = np.array([[x, y, 0.0] for x in (-1, 2, 5) for y in (1.5, 3, 6)])
MOUNT = {"position_m": (2, 1.005, 1.05), "rpy_deg": (0, 50, 90)}
GROUND_IMAGE = {"metres_per_unit": 0.01, "centre_px": (500, 500)}


def to_matrix(pose):
    return np.vstack([np.column_stack([pose.rotation, pose.position]), (0, 0, 0, 1)])


def compute_homography(undistorted):
    to_ground = np.array([[0, -0.01, 5 + Vehicle().centre_ahead_m], [-0.01, 0, 5], [0, 0, 1]])
    return np.linalg.inv(undistorted @ to_matrix(LEFT.pose.inverse())[:3, [0, 1, 3]] @ to_ground)


def fit_ocam_polynomial():
    angle = np.linspace(0, 1.7, 99)
    pixels, _ = LENS.project_rays(np.column_stack([np.sin(angle), 0 * angle, np.cos(angle)]))
    return np.polynomial.polynomial.polyfit(angle - np.pi / 2, pixels[:, 0] - LENS.centre[0], 9).tolist()


def write_camera_calibration(directory, name="left"):
    document = {
        "image_width": 480,
        "image_height": 360,
        "camera_matrix": {"rows": 3, "cols": 3, "data": K.ravel().tolist()},
    }
    document |= {"distortion_model": "equidistant", "distortion_coefficients": {"data": list(LENS.distortion)}}
    (directory / f"{name}.yaml").write_text(yaml.safe_dump(document))
    return {"calibration": directory / f"{name}.yaml", **MOUNT}


def write_camchain(directory, imu_key=None):
    chain = {}
    for index, camera in enumerate(CAMERAS):
        chain[f"cam{index}"] = {
            "camera_model": "pinhole",
            "intrinsics": [*LENS.focal, *LENS.centre],
            "distortion_model": "equidistant",
            "distortion_coeffs": list(LENS.distortion),
            "resolution": [480, 360],
            "rostopic": f"/camera/{camera.name}/image_raw",
            "T_cn_cnm1": to_matrix(camera.pose.inverse() @ CAMERAS[index - 1].pose).tolist(),
        }
        if imu_key:
            imu_pose = camera.pose.inverse() @ Pose.planar(1, z=0.5)
            chain[f"cam{index}"][imu_key] = to_matrix(
                imu_pose if imu_key == "T_cam_imu" else imu_pose.inverse()
            ).tolist()
            del chain[f"cam{index}"]["T_cn_cnm1"]
    (directory / "camchain.yaml").write_text(("%YAML:1.0\n" if imu_key == "T_imu_cam" else "") + yaml.safe_dump(chain))
    reference = {"position_m": (1, 0, 0.5)} if imu_key else {"frame": "front"}
    return {"calibration": directory / "camchain.yaml", "topic": "/camera/left/image_raw/compressed", **reference}


def write_file_storage(directory, suffix="yaml"):
    storage, undistorted = cv2.FileStorage(str(directory / f"left.{suffix}"), cv2.FILE_STORAGE_WRITE), K * [0.5, 0.8, 1]
    undistorted[:2, 2] += (30, -20)
    values = {"camera_matrix": K, "dist_coeffs": LENS.distortion, "resolution": (480, 360), "scale_xy": (0.5, 0.8)}
    for key, value in (values | {"shift_xy": (30, -20), "project_matrix": compute_homography(undistorted)}).items():
        storage.write(key, np.atleast_2d(np.array(value, float)))
    storage.release()
    return {"calibration": directory / f"left.{suffix}", **GROUND_IMAGE}


def write_numpy_arrays(directory):
    doubled = np.array([[K[0, 0], 0, 480], [0, K[1, 1], 360], [0, 0, 1]])
    for name, value in {"K": K, "D": LENS.distortion, "H": -compute_homography(doubled)}.items():
        np.save(directory / f"left_{name}.npy", value)
    return {"calibration": directory / "left_K.npy", **GROUND_IMAGE}


def write_ocam_text(directory):
    inverse = " ".join(map(str, fit_ocam_polynomial()))
    text = f"#direct\n\n2 -139.2 0\n\n#inverse\n10 {inverse}\n#centre\n179.5 239.5\n\n#affine\n1 0 0\n#size\n360 480\n"
    (directory / "calib_results.txt").write_text(text)
    np.savetxt(directory / "pose.csv", to_matrix(LEFT.pose.inverse()), delimiter=", ")
    return {"calibration": directory / "calib_results.txt", "extrinsics": directory / "pose.csv", "frame": "base_link"}


def write_opencalib(directory):
    k = {"data": [[1, 0, 239.5], [0, 1, 179.5], [0, 0, 1]]}
    lens = {"img_dist_w": 480, "img_dist_h": 360, "cam_K": k, "cam_dist": {"data": [fit_ocam_polynomial()]}}
    pose = to_matrix(Pose(LEFT.pose.rotation, 100 * LEFT.pose.position).inverse()).tolist()
    (directory / "lens.json").write_text(json.dumps({"left-intrinsic": {"param": lens}}))
    (directory / "pose.json").write_text(json.dumps({"left-extrinsic": {"param": {"sensor_calib": {"data": pose}}}}))
    return {
        "calibration": directory / "lens.json",
        "extrinsics": directory / "pose.json",
        "position_m": (0, 0, 0),
        "metres_per_unit": 0.01,
    }


def write_text_calibration(directory, text):
    (directory / "left.yaml").write_text(text)
    return {"calibration": directory / "left.yaml", **MOUNT}


def write_camodocal(directory):
    values = zip(
        ["k2", "k3", "k4", "k5", "mu", "mv", "u0", "v0"], [*LENS.distortion, *LENS.focal, *LENS.centre], strict=True
    )
    header = "%YAML:1.0\n---\nmodel_type: KANNALA_BRANDT\nimage_width: 480\nimage_height:360\nprojection_parameters:\n"
    return write_text_calibration(directory, header + "".join(f"   {key}: {value}\n" for key, value in values))


def write_echoed_camera_info(directory):
    sensor_matrix = np.array([[2, 0, 0.5], [0, 2, 0.5], [0, 0, 1]]) @ K
    info = {"width": 960, "height": 720, "binning_x": 2, "binning_y": 2, "k": sensor_matrix.ravel().tolist()}
    info |= {"distortion_model": "equidistant", "d": list(LENS.distortion)}
    return write_text_calibration(directory, yaml.safe_dump(info) + "---\n")


def write_matlab_order(directory):
    document = {"IntrinsicMatrix": K.T.tolist(), "DistCoeff": list(LENS.distortion), "DistModel": "fisheye"}
    return write_text_calibration(directory, yaml.safe_dump(document))


def write_woodscape(directory):
    intrinsic = {"model": "radial_poly", "width": 480.0, "height": 360.0, "cx_offset": 0, "cy_offset": 0}
    angles_rad = np.linspace(0, 1.7, 99)
    pixels, _ = LENS.project_rays(np.column_stack([np.sin(angles_rad), 0 * angles_rad, np.cos(angles_rad)]))
    coefficients = np.polynomial.polynomial.polyfit(angles_rad, pixels[:, 0] - LENS.centre[0], range(1, 8))
    intrinsic |= {"aspect_ratio": 1, "poly_order": 7} | {f"k{power}": coefficients[power] for power in range(1, 8)}
    extrinsic = {"quaternion": LEFT.pose.quaternion.tolist(), "translation": LEFT.pose.position.tolist()}
    (directory / "MVL.json").write_text(json.dumps({"extrinsic": extrinsic, "intrinsic": intrinsic}))
    return {"calibration": directory / "MVL.json"}


@pytest.mark.parametrize(
    "write_files",
    [
        write_camera_calibration,
        write_camchain,
        partial(write_camchain, imu_key="T_cam_imu"),
        partial(write_camchain, imu_key="T_imu_cam"),
        write_camodocal,
        write_woodscape,
        write_echoed_camera_info,
        write_matlab_order,
        write_file_storage,
        partial(write_file_storage, suffix="xml"),
        partial(write_file_storage, suffix="json"),
        write_numpy_arrays,
        write_ocam_text,
        write_opencalib,
    ],
)
def test_every_format_gives_the_same_camera(tmp_path, write_files):
    config = {
        key: str(value) if key in ("calibration", "extrinsics") else value
        for key, value in write_files(tmp_path).items()
    }
    frames = {"front": CAMERAS[0].pose, "base_link": Pose.planar()}
    camera = CameraSetup("left", RigCamera(**config), Vehicle()).build_camera((480, 360), None, frames.get)
    assert np.allclose(camera.project_points(GROUND)[0], LEFT.project_points(GROUND)[0], atol=0.02)
    assert np.allclose(camera.pose.position, LEFT.pose.position, atol=1e-4)


@given(st.floats(0, 1.5), angles)
def test_wide_angle_models_match_their_closed_forms(angle, azimuth):
    x, y, z = ray = np.array([np.sin(angle) * np.cos(azimuth), np.sin(angle) * np.sin(azimuth), np.cos(angle)])
    divisors = {
        ("omni", (0, 0, 0, 0, 1.2)): z + 1.2,
        ("ds", (-0.2, 0.6)): 0.6 * np.linalg.norm([x, y, z - 0.2]) + 0.4 * (z - 0.2),
        ("eucm", (0.6, 1.1)): 0.6 * np.sqrt(1.1 * (x * x + y * y) + z * z) + 0.4 * z,
    }
    for (model, shape), divisor in divisors.items():
        pixels, _ = Lens((900, 900), (200, 210), (450, 440), model, shape).project_rays(ray[None])
        assert np.allclose(pixels[0], ray[:2] / divisor * (200, 210) + (450, 440), atol=0.01)


@given(
    st.sampled_from(
        [
            write_camera_calibration,
            write_camchain,
            write_file_storage,
            write_ocam_text,
            write_opencalib,
            write_woodscape,
        ]
    ),
    st.floats(0, 1),
    st.text(max_size=3),
)
def test_corrupted_file_is_read_or_refused_by_name(tmp_path_factory, write_files, fraction, replacement):
    path = write_files(tmp_path_factory.mktemp("mangled"))["calibration"]
    text = path.read_text()
    path.write_text(text[: int(fraction * len(text))] + replacement + text[int(fraction * len(text)) + 5 :])
    try:
        outcome = f"{path}: {read_calibration(path, 'cam1').lens.size}"
    except InputError as error:
        outcome = str(error)
    assert outcome.startswith(f"{path}: ")


def read_modified_calibration(directory, **changes):
    path = write_camera_calibration(directory)["calibration"]
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | changes))
    return read_calibration(path)


def test_xi_selects_the_unified_model(tmp_path):
    lens = read_modified_calibration(tmp_path, distortion_model=None, xi={"data": [1.18]}).lens
    assert (lens.model, lens.distortion) == ("omni", (*LENS.distortion, 1.18))


def test_rectified_images_use_the_projection_matrix(tmp_path):
    projection = {"data": [110, 0, 240, 0, 0, 111, 180, 0, 0, 0, 1, 0]}
    calibration = read_modified_calibration(tmp_path, projection_matrix=projection)
    assert calibration.compute_lens((480, 360), True) == Lens((480, 360), (110, 111), (240, 180), "plumb_bob", ())
    assert calibration.compute_lens((480, 360), False) == LENS
    with pytest.raises(InputError, match="no projection_matrix"):
        read_modified_calibration(tmp_path).compute_lens((480, 360), True)


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"camera_matrix": [280, 0, 479.5, 0, 280, 359.5, 0, 0, 1]}, "another resolution"),
        ({"camera_matrix": [70, 0, 120, 0, 70, 90, 0, 0, 1]}, "another resolution"),
        ({"camera_matrix": [2.8, 0, 240, 0, 2.8, 180, 0, 0, 1]}, "focal length is 2.8"),
        ({"camera_matrix": [139, 0, 240, 0, 14, 180, 0, 0, 1]}, "focal lengths"),
        ({"camera_matrix": [139, 0, 240, 0, 139, 180, 5, 0, 1]}, "last row"),
        ({"distortion_coefficients": [-9, 0, 0, 0]}, "invertible"),
        ({"distortion_model": None}, "ambiguous"),
        ({"distortion_model": "omni"}, "lacks 'xi'"),
        ({"xi": 1.1}, "unified"),
        ({"k3": 0.2}, "'k3'"),
    ],
)
def test_implausible_or_ambiguous_lens_is_refused(tmp_path, changes, error):
    with pytest.raises(InputError, match=error):
        read_modified_calibration(tmp_path, **changes).compute_lens((480, 360), False)


def test_no_file_in_a_calibration_directory_is_skipped_silently(tmp_path):
    for name in ("left", "roof"):
        write_camera_calibration(tmp_path, name)
    (tmp_path / "notes.txt").write_text("calibrated in May")
    matches = match_calibration_files({"left": ""}, [tmp_path], Settings())
    assert matches.parameters["rig.left.calibration"] == str(tmp_path / "left.yaml")
    assert {file.name for file in matches.unused_files} == {"roof.yaml", "notes.txt"}
    (tmp_path / "right.yaml").write_text("model: unknown")
    with pytest.raises(InputError, match=r"right\.yaml: not a calibration"):
        match_calibration_files({"left": "", "right": ""}, [tmp_path], Settings())


def test_inspect_does_not_replace_a_users_image(tmp_path):
    (tmp_path / "view.png").write_text("mine")
    with pytest.raises(InputError, match=r"view\.png exists"):
        inspect_source(tmp_path / "bag", [], Settings(), tmp_path)
    assert (tmp_path / "view.png").read_text() == "mine"


@pytest.mark.parametrize("files", ["per camera", "camchain"])
def test_inspect_writes_a_configuration_that_maps_the_bag(drive, tmp_path, files):
    bag = rewrite_bag(drive, tmp_path / "bag", lambda *record: [] if "camera_info" in record[0] else [record])
    assert "no CameraInfo goes with" in run_park("inspect", bag, "--out", tmp_path / "bare", ok=False).stdout
    (directory := tmp_path / "files").mkdir()
    for name in ("cam_Front", "cam_left", "cam_back", "cam_right"):
        if files == "camchain":
            write_camchain(directory)
        else:
            write_camera_calibration(directory, name)
    output = run_park("inspect", bag, "--calibration", directory, "--out", tmp_path).stdout
    assert "/camera/left/image_raw/compressed: CompressedImage, 48 messages, 480 x 360, 5 Hz" in output
    assert "Camera left: equidistant, at x 2.00, y 1.00, z 1.05 m, facing 90°, 50° down" in output.replace(
        "1.01", "1.00"
    )
    assert read_image(tmp_path / "view.png").shape[0] == 1024
    run_park("replay", bag, "--config", tmp_path / "config.yaml", "--out", tmp_path)
    assert_same_slots(read_slots(tmp_path / "slots.json"), replay_clean_slots(drive), 0.002)
    (tmp_path / "config.yaml").write_text("# mine")
    run_park("inspect", bag, "--calibration", directory, "--out", tmp_path)
    assert (tmp_path / "config.yaml").read_text() == "# mine"


def measure_seam_correlation(cameras, images):
    """Return the correlation between neighbouring cameras' views of the ground around their seams."""
    owners, scores = Stitcher(cameras, 9, Vehicle()).owners, []
    views = [
        Stitcher([camera], 9, Vehicle()).stitch_images(images).image[..., 1].astype(np.float32) for camera in cameras
    ]
    details = [cv2.blur(view, (3, 3)) - cv2.blur(view, (15, 15)) for view in views]
    for one, other in ((0, 1), (1, 2), (2, 3), (3, 0)):
        near = [
            cv2.dilate(np.uint8(owners == n), np.ones((31, 31))) & cv2.erode(np.uint8(views[n] > 0), np.ones((15, 15)))
            for n in (one, other)
        ]
        shared = (near[0] & near[1]) > 0
        scores.append((details[one][shared], details[other][shared]))
    return np.corrcoef(*map(np.concatenate, zip(*scores, strict=True)))[0, 1]


@pytest.mark.parametrize(
    ("rig", "config", "pattern"),
    [
        ("garage_homography", None, "*/{}.jpg"),
        ("garage_ocam", "opencalib", "imgs/{}.png"),
        ("mat_filestorage", "homography_per_side", "images/{}.png"),
    ],
)
def test_real_rigs_give_coherent_views(data, tmp_path, rig, config, pattern):
    options = ("--config", ROOT / "config" / "rigs" / f"{config}.yaml") if config else ()
    is_accurate = rig != "garage_ocam"  # its poses are the input of a refinement, and its seams are 40 cm apart
    output = run_park("inspect", data / "rigs" / rig, "--out", tmp_path, *options, ok=is_accurate).stdout
    settings, names = load_settings(tmp_path / "config.yaml"), ("front", "left", "rear", "right")
    files = {
        file.stem.lower().replace("back", "rear"): file for file in (data / "rigs" / rig).glob(pattern.format("*"))
    }
    images = {name: read_image(files[name]) for name in names}
    cameras = [
        CameraSetup(n, settings.get_rig_camera(n), Vehicle()).build_camera(images[n].shape[1::-1], None, None)
        for n in names
    ]
    shifted = [
        type(c)(c.name, c.lens, Pose.planar(0.3 * (n % 2), 0.3 * (n % 2)) @ c.pose) for n, c in enumerate(cameras)
    ]
    if rig == "garage_homography":  # reflections dominate its seams, so check that the rows of marks are straight
        marks = SlotDetector(settings.detector).detect(Stitcher(cameras, 12.8, Vehicle()).stitch_images(images)).marks
        for x, y in (marks[side * marks[:, 1] > 0, :2].T for side in (1, -1)):
            assert np.ptp(x) > 4.5
            assert np.abs(np.polyval(np.polyfit(x, y, 1), x) - y).max() < 0.12
        assert int(output.split(" slots in view")[0].split()[-1]) >= 2
    else:
        assert measure_seam_correlation(cameras, images) > max(0.15, 1.5 * measure_seam_correlation(shifted, images))
