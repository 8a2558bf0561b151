"""Read the package metadata from package.xml, its single source."""

from pathlib import Path
from xml.etree import ElementTree

from setuptools import find_namespace_packages, setup

package = ElementTree.parse(Path(__file__).with_name("package.xml"))
setup(
    packages=[*find_namespace_packages(include=["park_*"], exclude=["*__pycache__"]), "park_ros.msg"],
    package_dir={"park_ros.msg": "msg"},
    version=package.findtext("version", ""),
    description=package.findtext("description", ""),
    license_expression=package.findtext("license", ""),
)
