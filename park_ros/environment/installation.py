"""Locates the installed package."""

import os
import sys
from pathlib import Path

PACKAGE = "valet_parking"


def get_share_directory() -> Path:
    """Return the directory that holds the installed `config`, `launch` and `rviz` directories."""
    from ament_index_python import get_package_share_path

    return Path(get_package_share_path(PACKAGE))


def prepare_environment() -> None:
    """Add this virtual environment to `AMENT_PREFIX_PATH` if the package is built into it."""
    prefixes = [prefix for prefix in os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep) if prefix]
    if sys.prefix not in prefixes and Path(sys.prefix, "share", PACKAGE).is_dir():
        os.environ["AMENT_PREFIX_PATH"] = os.pathsep.join([*prefixes, sys.prefix])
