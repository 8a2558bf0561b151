"""Create .venv with the `park` command, the ROS interfaces and, where no ROS is sourced, ROS 2 Jazzy from wheels.

This script holds every workaround that those wheels need.
"""

import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"
SITE_PACKAGES = VENV / "lib" / f"python{sysconfig.get_python_version()}" / "site-packages"
COLCON = "colcon-common-extensions"
CMAKE = "cmake<4"  # Jazzy's CMake files were written for CMake 3, whose oldest policies CMake 4 removed

# Standard packages that have no wheel: the one message that we use of each, its dependency and its definition.
# A message with the same fields gets upstream's type hash.
MISSING_INTERFACES = {
    "tf2_msgs": ("TFMessage", "geometry_msgs", "geometry_msgs/TransformStamped[] transforms\n"),
    "map_msgs": (
        "OccupancyGridUpdate",
        "std_msgs",
        "std_msgs/Header header\nint32 x\nint32 y\nuint32 width\nuint32 height\nint8[] data\n",
    ),
}
PACKAGE_TEMPLATES = {
    "package.xml": """<package format="3">
  <name>{package}</name><version>0.0.0</version><description>{message}</description>
  <maintainer email="maintainers@example.org">valet_parking</maintainer><license>Apache-2.0</license>
  <member_of_group>rosidl_interface_packages</member_of_group>
  <export><build_type>ament_cmake</build_type></export>
</package>
""",
    "CMakeLists.txt": """cmake_minimum_required(VERSION 3.20)
project({package})
find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package({dependency} REQUIRED)
rosidl_generate_interfaces({package} msg/{message}.msg DEPENDENCIES {dependency})
ament_package()
""",
}


def run_step(step: str, *command: str | Path) -> str:
    """Run `command` and return its output. If it fails, print that output and exit."""
    print(f"set-up: {step}", flush=True)
    process = subprocess.run(
        command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False
    )
    if process.returncode:
        sys.exit(f"{process.stdout}\nset-up failed while {step}")
    return process.stdout


def repair_include_directories() -> None:
    """Replace the build machine's include directories in the wheels' CMake files with the local ones."""
    numpy = run_step("finding NumPy's headers", PYTHON, "-c", "import numpy; print(numpy.get_include())").strip()
    for path in VENV.glob("share/*/cmake/*.cmake"):
        text = path.read_text()
        if "/opt/python/" in text:
            text = re.sub(r'/opt/python/[^;"]*/numpy/_?core/include', numpy, text)
            path.write_text(re.sub(r'/opt/python/[^;"]*/include/python[\d.]+', sysconfig.get_path("include"), text))


def write_interface_package(directory: Path) -> None:
    """Write the source of the package in `MISSING_INTERFACES` that `directory` is named for."""
    message, dependency, definition = MISSING_INTERFACES[directory.name]
    (directory / "msg").mkdir(parents=True)
    (directory / "msg" / f"{message}.msg").write_text(definition)
    for name, template in PACKAGE_TEMPLATES.items():
        (directory / name).write_text(template.format(package=directory.name, message=message, dependency=dependency))


def build_interfaces(with_missing_interfaces: bool) -> None:
    """Build this package with colcon, optionally with `MISSING_INTERFACES`, and install it into .venv."""
    os.environ["PATH"] = f"{PYTHON.parent}{os.pathsep}{os.environ['PATH']}"
    for name in ("AMENT_PREFIX_PATH", "CMAKE_PREFIX_PATH"):
        os.environ[name] = os.pathsep.join(filter(None, [str(VENV), os.environ.get(name)]))
    with tempfile.TemporaryDirectory() as workspace:
        packages = [Path(workspace, name) for name in MISSING_INTERFACES if with_missing_interfaces]
        for directory in packages:
            write_interface_package(directory)
        run_step(
            "building the ROS interfaces",
            *(str(PYTHON), "-m", "colcon", "--log-base", f"{workspace}/log", "build", "--paths"),
            *(ROOT, *packages),
            *("--merge-install", "--install-base", str(VENV), "--build-base", f"{workspace}/build"),
            *("--cmake-args", "-DBUILD_TESTING=OFF", f"-DPython3_EXECUTABLE={PYTHON}"),
        )


def link_sources() -> None:
    """Replace colcon's copies of the source, which would shadow edits, with symbolic links.

    Unlike pip's editable finder, the links also work for `ros2 launch`.
    """
    for copy in list(SITE_PACKAGES.glob("park_*")):
        shutil.rmtree(copy)
        if (ROOT / copy.name).is_dir():
            copy.symlink_to(ROOT / copy.name)
    for metadata in SITE_PACKAGES.glob("valet_parking-*.egg-info"):  # would let pip uninstall the messages
        shutil.rmtree(metadata)


def create_environment(ros_is_sourced: bool) -> None:
    """Create .venv, unless it exists and belongs to this version of Python."""
    if not (PYTHON.exists() and SITE_PACKAGES.is_dir()):
        options = ["--system-site-packages"] if ros_is_sourced else []
        run_step("creating .venv", sys.executable, "-m", "venv", "--clear", *options, VENV)


def install_packages(ros_is_sourced: bool) -> None:
    """Install this package, colcon, and either the ROS wheels or the NumPy version of the sourced ROS."""
    requirements = [COLCON] if shutil.which("cmake") else [COLCON, CMAKE]
    if ros_is_sourced:  # its message modules are compiled against its NumPy
        version = run_step("finding NumPy", sys.executable, "-c", "import numpy; print(numpy.__version__)")
        requirements.append(f"numpy=={version.strip()}")
    else:
        requirements += ["--requirement", "scripts/ros-wheels.txt"]
    run_step("installing packages (a few minutes)", PYTHON, "-m", "pip", "install", "--editable", ".", *requirements)


def main() -> None:
    """Check the prerequisites, then create .venv and build the package into it."""
    ros_is_sourced = "ROS_DISTRO" in os.environ
    if not shutil.which("g++"):
        sys.exit("set-up needs a C++ compiler: install g++")
    if not ros_is_sourced and (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        sys.exit("the ROS wheels are for Linux on x86_64 only: source a ROS 2 install first")
    create_environment(ros_is_sourced)
    install_packages(ros_is_sourced)
    repair_include_directories()
    for link in filter(Path.is_symlink, SITE_PACKAGES.glob("park_*")):
        link.unlink()
    build_interfaces(with_missing_interfaces=not ros_is_sourced)
    link_sources()


if __name__ == "__main__":
    main()
