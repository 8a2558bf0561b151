"""Configures DDS for the calling process: shared memory for large images, and who can reach a hub."""

import logging
import os
import random
import shutil
import socket
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import TYPE_CHECKING
from xml.etree import ElementTree

from park_core.errors import InputError
from park_ros.environment.installation import get_share_directory, prepare_environment

if TYPE_CHECKING:
    from park_core.settings import Site

PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
DEFAULT_PROFILE_FILES = ("DEFAULT_FASTRTPS_PROFILES.xml", "DEFAULT_FASTDDS_PROFILES.xml")
SHARED_MEMORY_DIRECTORY = Path("/dev/shm")
BYTES_PER_MB = 2**20
MIN_SEGMENT_BYTES = BYTES_PER_MB // 2  # Fast DDS's default
NODE_SEGMENT_BYTES = 12 * BYTES_PER_MB  # a segment holds what its process sends, and the nodes send no camera images
NODE_SEGMENT_SHARE, PUBLISHER_SEGMENT_SHARE = 1 / 16, 1 / 2  # of the free shared memory
ISOLATED_DOMAIN_IDS = range(32, 101)
MAX_DOMAIN_CLAIMS = 16  # per process, since nodes may still run in the domains that it selected earlier
_domain_claims: deque[socket.socket] = deque()

# With a range of LOCALHOST, rmw_fastrtps adds a UDP transport that binds 0.0.0.0. SYSTEM_DEFAULT leaves it to the XML.
LOOPBACK_VARIABLES = {
    "ROS_AUTOMATIC_DISCOVERY_RANGE": "SYSTEM_DEFAULT",
    "ROS_LOCALHOST_ONLY": "",
    "ROS_STATIC_PEERS": "",
    "ROS_DISCOVERY_SERVER": "",
    "SKIP_DEFAULT_XML_FILE": "1",
}
LOOPBACK_TRANSPORT_XML = """<elements>
  <maxInitialPeersRange>100</maxInitialPeersRange>
  <interfaceWhiteList><address>127.0.0.1</address></interfaceWhiteList>
</elements>"""
# An explicit unicast locator turns multicast off. Other local processes then find this one by its announcements.
LOOPBACK_DISCOVERY_XML = """<builtin>
  <discovery_config><leaseAnnouncement><sec>1</sec></leaseAnnouncement></discovery_config>
  <metatrafficUnicastLocatorList><locator><udpv4><address>127.0.0.1</address></udpv4></locator>
  </metatrafficUnicastLocatorList>
  <initialPeersList><locator><udpv4><address>127.0.0.1</address></udpv4></locator></initialPeersList>
</builtin>"""


def is_loopback_only(parameters: Mapping[str, object]) -> bool:
    """Return whether a node with these ROS `parameters` is part of a hub that must not accept other machines."""
    is_secured = (os.environ.get("ROS_SECURITY_ENABLE"), os.environ.get("ROS_SECURITY_STRATEGY")) == ("true", "Enforce")
    return parameters.get("site.hub") is True and parameters.get("site.trusted_network") is not True and not is_secured


def check_network_access(site: "Site", loopback_only: bool, rmw_name: str) -> None:
    """Raise `InputError` unless the node's settings `site` agree with how DDS was configured for `rmw_name`."""
    if is_loopback_only({"site.hub": site.hub, "site.trusted_network": site.trusted_network}) != loopback_only:
        raise InputError("site.hub and site.trusted_network must each be true or false, and the same for all nodes")
    if loopback_only and not rmw_name.startswith("rmw_fastrtps"):
        raise InputError(
            f"a hub cannot be restricted to this machine with {rmw_name}; set RMW_IMPLEMENTATION=rmw_fastrtps_cpp, "
            "enforce SROS 2, or set site.trusted_network to true"
        )


@contextmanager
def configure_dds(loopback_only: bool = False, sends_images: bool = False) -> Iterator[None]:
    """Apply the suite's DDS profile to the process's first node, which must be created within the block.

    A user's own profile takes precedence, except with `loopback_only`. The environment is restored afterwards.
    """
    prepare_environment()
    config_directory = get_share_directory() / "config"
    variables = {"CYCLONEDDS_URI": os.environ.get("CYCLONEDDS_URI", f"file://{config_directory / 'cyclonedds.xml'}")}
    has_user_profile = any(map(os.environ.get, PROFILE_VARIABLES)) or any(map(os.path.exists, DEFAULT_PROFILE_FILES))
    with NamedTemporaryFile(prefix="park_fastdds_", suffix=".xml") as profile_file:
        if loopback_only or not has_user_profile:
            profile = ElementTree.parse(config_directory / "fastdds.xml")
            _fit_segment(profile.getroot(), sends_images)
            if loopback_only:
                _restrict_to_loopback(profile.getroot())
                variables |= LOOPBACK_VARIABLES
            for element in profile.iter():  # Fast DDS does not resolve namespace prefixes
                element.tag = element.tag.rpartition("}")[2]
            profile.write(profile_file.name)
            variables |= dict.fromkeys(PROFILE_VARIABLES, profile_file.name)
        with _override_environment(variables):
            yield


def compute_segment_bytes(preferred_bytes: int, free_bytes: int, sends_images: bool) -> int:
    """Return the size of a shared-memory segment that leaves room for the suite's other processes."""
    share = PUBLISHER_SEGMENT_SHARE if sends_images else NODE_SEGMENT_SHARE
    return max(MIN_SEGMENT_BYTES, min(preferred_bytes, int(share * free_bytes)))


def create_isolated_domain() -> dict[str, str]:
    """Return environment variables that put processes in a random DDS domain, with discovery on this machine only.

    No other caller on this machine gets that domain while this process runs.
    """
    return {
        "ROS_DOMAIN_ID": _claim_domain_id(),
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
        "ROS_STATIC_PEERS": "",
        "ROS_DISCOVERY_SERVER": "",
    }


def isolate_domain() -> str:
    """Apply `create_isolated_domain` to this process and its children. Return the domain id."""
    os.environ.update(create_isolated_domain())
    return os.environ["ROS_DOMAIN_ID"]


def _claim_domain_id() -> str:
    """Claim a domain by binding a Unix socket in Linux's abstract namespace, which ends with the process."""
    if len(_domain_claims) == MAX_DOMAIN_CLAIMS:
        _domain_claims.popleft().close()
    claim = socket.socket(socket.AF_UNIX)
    for domain_id in map(str, random.sample(ISOLATED_DOMAIN_IDS, len(ISOLATED_DOMAIN_IDS))):
        if domain_id != os.environ.get("ROS_DOMAIN_ID"):
            with suppress(OSError):  # claimed already
                claim.bind(f"\0valet_parking/domain/{domain_id}")
                _domain_claims.append(claim)
                return domain_id
    claim.close()
    raise InputError(f"all {len(ISOLATED_DOMAIN_IDS)} isolated DDS domains are in use; stop another demo or benchmark")


def _fit_segment(profile: ElementTree.Element, sends_images: bool) -> None:
    (segment_size,) = profile.iterfind(".//{*}segment_size")
    (max_message_size,) = profile.iterfind(".//{*}maxMessageSize")
    preferred_bytes = int(str(segment_size.text)) if sends_images else NODE_SEGMENT_BYTES
    free_bytes = shutil.disk_usage(SHARED_MEMORY_DIRECTORY).free if SHARED_MEMORY_DIRECTORY.is_dir() else 0
    segment_bytes = compute_segment_bytes(preferred_bytes, free_bytes, sends_images)
    segment_size.text = str(segment_bytes)
    max_message_size.text = str(min(int(str(max_message_size.text)), segment_bytes))
    if segment_bytes < preferred_bytes:
        logging.getLogger(__name__).warning(
            f"warning: {SHARED_MEMORY_DIRECTORY} has {free_bytes / BYTES_PER_MB:.0f} MB free, so the Fast DDS "
            f"shared-memory segment is {segment_bytes / BYTES_PER_MB:.1f} MB instead of "
            f"{preferred_bytes / BYTES_PER_MB:.0f} MB; large images may be dropped (Docker: --shm-size=512m)"
        )


def _restrict_to_loopback(profile: ElementTree.Element) -> None:
    (udp_transport,) = profile.iterfind(".//{*}transport_descriptor[{*}type='UDPv4']")
    udp_transport.extend(list(ElementTree.fromstring(LOOPBACK_TRANSPORT_XML)))
    (participant,) = profile.iterfind(".//{*}rtps")
    participant.append(ElementTree.fromstring(LOOPBACK_DISCOVERY_XML))


@contextmanager
def _override_environment(variables: Mapping[str, str]) -> Iterator[None]:
    previous_values = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(previous_values)
