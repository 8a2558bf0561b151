"""Faults of transport and time, against the live nodes."""

import pytest

from park_core.settings import Settings

from support.transport_cases import TransportCases

pytestmark = pytest.mark.live


class TestLiveNodes(TransportCases):
    @pytest.fixture
    def run_bag(self):
        from park_tools.runners.live_replay import run_on_bag  # imports rclpy

        return lambda path, parameters=None: run_on_bag(path, Settings().updated(parameters or {}), rate=2)
