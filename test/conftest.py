import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

from park_ros.environment import isolate_domain, prepare_environment
from park_tools.cli import GC_ALLOCATION_THRESHOLD
from park_tools.simulator.datasets.drive import DriveFiles

from support.builders import ROOT, run_park

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")
gc.set_threshold(GC_ALLOCATION_THRESHOLD)


@pytest.fixture(scope="session")
def data():
    directory = Path(os.environ.get("PARK_DATA", ROOT.parent / "shared" / "data"))
    if not os.environ.get("PARK_DATA", directory.is_dir()):
        pytest.skip("needs the real data: set PARK_DATA")
    return directory


@pytest.fixture(scope="session")
def drive(tmp_path_factory):
    """A short simulated drive, of a seed that nothing was trained on."""
    directory = tmp_path_factory.mktemp("simulated")
    run_park("simulate", "--out", directory, "--seed", 7, "--length-m", 20, "--image-width", 480)
    return DriveFiles.from_directory(directory)


@pytest.fixture(autouse=True)
def isolate_live_test(request):
    if request.node.get_closest_marker("live"):
        pytest.importorskip("rclpy", reason="needs ROS: run `make setup`")
        prepare_environment()
        isolate_domain()
