"""Edits of a site file that a real mapper holds."""

import pytest

from support.builders import make_outline
from support.live import TIMEOUT_S, collect_messages, wait_until

# isort: split
from valet_parking.msg import SlotArray

from park_core.settings import Settings
from park_io.site_map import EditRecord, save_edits
from park_ros.conversions import convert_slots
from park_ros.nodes.clients.client import open_client_node
from park_ros.nodes.common import qos
from park_tools.benchmark.sites import write_site
from park_tools.runners.processes import start_suite

pytestmark = pytest.mark.live


def test_running_mapper_publishes_saved_edits(tmp_path):
    path = tmp_path / "site.db"
    write_site(path, 2)
    settings = Settings().updated({"site.file": str(path)})
    with open_client_node("planner") as node, start_suite(settings, nodes=["slot_mapper"]):
        layers = collect_messages(node, SlotArray, "slots", qos.LATCHED)
        wait_until(node, lambda: layers and len(layers[-1].slots) == 2)
        added = EditRecord(corners=make_outline(0).corners.tolist(), locked=True)
        save_edits(path, [EditRecord(id=1, deleted=True), EditRecord(id=2, tags={"reserved"}), added], TIMEOUT_S)
        wait_until(node, lambda: [slot.id for slot in layers[-1].slots] == [2, 3])
        assert [slot.tags for slot in convert_slots(layers[-1])] == [("reserved",), ()]
