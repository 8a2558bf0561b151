"""Bad input gets one clear line and a non-zero exit."""

import numpy as np
import pytest

from park_core.pose import Pose
from park_io.images import write_image
from park_ros.bag_writer import write_bag

from support.builders import run_park


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("bad")
    image = np.random.default_rng(0).integers(0, 255, (100, 100, 3), np.uint8)
    write_image(directory / "view.png", image)
    (directory / "typo.yaml").write_text("/**: {ros__parameters: {detector: {treads: 2}}}")
    (directory / "model.yaml").write_text("/**: {ros__parameters: {detector: {model: view.png}}}")
    write_image(directory / "huge.png", np.zeros((1, 9000, 3), np.uint8))
    (directory / "junk.mcap").write_text("not a bag")
    for name, has_image, has_pose in (("poses", False, True), ("images", True, False), ("drive", True, True)):
        with write_bag(directory / name) as bag:
            if has_pose:
                bag.write_transforms("odom", {"footprint": Pose.planar()}, 0)
            if has_image:
                bag.write_jpeg("/view/compressed", "base_link", image, 0)
    return directory


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("detect gone.png --metres-per-pixel 0.04", "gone.png: No such file"),
        ("detect typo.yaml --metres-per-pixel 0.04", "typo.yaml is not a readable image"),
        ("detect view.png", "--metres-per-pixel"),
        ("detect view.png --metres-per-pixel 4", "check the scale"),
        ("detect view.png --metres-per-pixel 0.04 --config model.yaml", "not an ONNX model"),
        ("detect view.png --colour", "No such option"),
        ("import . --poses typo.yaml --out o", "typo.yaml is not a usable pose file"),
        ("replay gone --out o", "gone: no such bag"),
        ("replay junk.mcap --out o", "junk.mcap cannot be read"),
        ("replay . --out o", "cannot be read"),
        ("replay poses --out o", "no Image or CompressedImage topic"),
        ("replay images --out o --metres-per-pixel 0.04", "no /tf topic"),
        ("replay drive --out o", "give its metres per pixel"),
        ("replay drive --out o --metres-per-pixel 0.04", "no transform links 'map' to 'base_link'"),
        ("replay drive --out o --metres-per-pixel 4", "check the scale"),
        ("replay drive --out o --config typo.yaml", "unknown parameter 'detector.treads'"),
        ("replay drive --out o --config gone.yaml", "gone.yaml: No such file"),
        ("replay drive --out o --write-site", "needs the parameter site.file"),
        ("replay drive --out o --expect typo.yaml", "typo.yaml is not a slots.json"),
        ("detect huge.png --metres-per-pixel 0.001", "the limit is 8192 a side"),
        ("export view.png --out o", "view.png is not a slots.json"),
        ("inspect gone", "gone: no such bag"),
        ("inspect drive --calibration typo.yaml", "not a calibration in a known format"),
        ("simulate --out .", "exists already"),
        ("run --config typo.yaml", "unknown parameter 'detector.treads'"),
        pytest.param("run --config model.yaml", "not an ONNX model", marks=pytest.mark.live),
        pytest.param("run --bag poses", "no Image or CompressedImage topic", marks=pytest.mark.live),
        pytest.param("run --namespace 1x", "not a valid ROS namespace", marks=pytest.mark.live),
        pytest.param("play gone", "gone: no such bag", marks=pytest.mark.live),
        pytest.param("play poses --topic /other", "has no topic /other", marks=pytest.mark.live),
    ],
)
def test_error_is_one_line_with_the_cause(directory, command, cause):
    (line,) = run_park(*command.split(), ok=False, cwd=directory).stderr.splitlines()
    assert cause in line
