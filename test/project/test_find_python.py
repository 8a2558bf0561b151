import shutil
import subprocess
import sys

import pytest

from support.builders import ROOT

VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"


@pytest.fixture
def find_python(tmp_path):
    """Return a function that runs the script with only the given shell scripts, one per directory, on PATH."""

    def run_script(*executables, arguments=(VERSION,), **environment):
        directories = []
        for index, (name, body) in enumerate(
            [*executables, *((n, f'exec {shutil.which(n)} "$@"') for n in ("cat", "dirname"))]
        ):
            (directory := tmp_path / str(index)).mkdir()
            (directory / name).write_text(f"#!/bin/sh\n{body}\n")
            (directory / name).chmod(0o755)
            directories.append(str(directory))
        command = [ROOT / "scripts" / "find_python.sh", *arguments]
        return subprocess.run(
            command, env={"PATH": ":".join(directories), **environment}, capture_output=True, text=True
        )

    return run_script


def test_a_shim_that_does_not_run_is_skipped(find_python):
    process = find_python((f"python{VERSION}", "exit 127"), (f"python{VERSION}", f'exec {sys.executable} "$@"'))
    assert process.stdout == f"{sys.executable}\n"


def test_uv_is_asked_for_the_projects_version_when_path_has_none(find_python):
    process = find_python(("uv", 'echo "/uv/$2/$4"'), arguments=())
    assert process.stdout == f"/uv/find/{(ROOT / '.python-version').read_text()}"


def test_a_sourced_ros_selects_the_interpreter_that_imports_rclpy(find_python):
    ros_python = ("python3.12", 'case "$2" in *rclpy*) echo /ros/python;; *) exit 1;; esac')
    process = find_python(("python3", "exit 1"), ros_python, arguments=(), ROS_DISTRO="jazzy")
    assert process.stdout == "/ros/python\n"


def test_without_an_interpreter_one_line_says_what_to_install(find_python):
    process = find_python()
    assert process.returncode == 1
    (line,) = process.stderr.splitlines()
    assert f"install python{VERSION}" in line
