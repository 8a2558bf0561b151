"""Utilities for tests that run real nodes over DDS."""

import os
import shutil
import signal
import subprocess
from contextlib import contextmanager

import pytest

pytest.importorskip("rclpy", reason="needs ROS: run `make setup`")

from valet_parking.srv import ChooseSlot

TIMEOUT_S = 60


def collect_messages(node, message_type, topic, profile=100):
    messages = []
    node.create_subscription(message_type, topic, messages.append, profile)
    return messages


def has_diagnostic_message(diagnostics, text):
    return any(text in status.message for message in diagnostics for status in message.status)


def wait_until(node, condition):
    assert node.spin_until(condition, TIMEOUT_S)


def call_choose_slot(node, request):
    client = node.create_client(ChooseSlot, "choose_slot")
    wait_until(node, client.service_is_ready)
    future = client.call_async(request)
    wait_until(node, future.done)
    node.destroy_client(client)
    return future.result().choice


class Network:
    def __init__(self):
        self.prefix = f"park{os.getpid()}"

    def run_ip_command(self, host, command):
        subprocess.run(["ip", "-n", self.prefix + host, *command.split()], check=True)

    def get_command_prefix(self, host):
        """Return the arguments that run a command in the network namespace of `host`."""
        return ["ip", "netns", "exec", self.prefix + host, "env", "ROS_AUTOMATIC_DISCOVERY_RANGE=SUBNET"]

    def set_link_state(self, host, is_connected):
        self.run_ip_command("switch", f"link set to_{host} {'master switch' if is_connected else 'nomaster'}")


@contextmanager
def create_hosts(hosts):
    """Yield a network namespace per host, connected only to a bridge."""
    network = Network()
    names = [network.prefix + host for host in ("switch", *hosts)]
    try:
        if not shutil.which("ip") or any(
            subprocess.run(["ip", "netns", "add", name], check=False).returncode for name in names
        ):
            pytest.skip("needs the right to make network namespaces, and iproute2")
        network.run_ip_command("switch", "link add name switch up type bridge mcast_snooping 0")
        for number, host in enumerate(hosts, start=1):
            network.run_ip_command(
                "switch", f"link add name to_{host} up type veth peer name cable netns {network.prefix}{host}"
            )
            network.set_link_state(host, True)
            for step in (
                f"addr add 192.0.2.{number}/24 dev cable",
                "link set cable up",
                "link set lo up",
                "route add default dev cable",
            ):
                network.run_ip_command(host, step)
        yield network
    finally:
        for name in names if shutil.which("ip") else ():
            subprocess.run(["ip", "netns", "delete", name], check=False, capture_output=True)


def _restore_sigint_handler():
    """The child would inherit an ignored SIGINT if the tests run as a shell's background job."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@contextmanager
def run_in_background(*command, **options):
    """Run `command` for the duration of the block, and stop it with SIGINT."""
    process = subprocess.Popen(
        list(map(str, command)), start_new_session=True, preexec_fn=_restore_sigint_handler, **options
    )
    try:
        yield process
    finally:
        process.send_signal(signal.SIGINT)
        try:
            process.wait(20)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise
