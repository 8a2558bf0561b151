"""Commands that need the simulator's ray tracer, on a machine that has none."""

import subprocess
import sys

import pytest

RUN_WITHOUT_EMBREEX = "import sys; sys.modules['embreex'] = None; from park_tools.cli import main; main()"


@pytest.mark.parametrize("arguments", [["bench", "frame"], pytest.param(["demo"], marks=pytest.mark.live)])
def test_missing_ray_tracer_gives_one_line(arguments, tmp_path):
    command = [sys.executable, "-c", RUN_WITHOUT_EMBREEX, *arguments]
    process = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert process.returncode == 1
    (line,) = process.stderr.splitlines()
    assert line.startswith("park: embreex")
