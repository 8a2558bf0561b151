"""The editor's server: its guards, its files and its tiles."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from park_core.errors import InputError
from park_core.settings import Settings
from park_io.images import write_image
from park_io.lot_layout import read_lot_layout
from park_io.output_files import write_output
from park_io.site_map import MOSAIC_TILE_PX, TILE_SIDE_M
from park_tools.benchmark.sites import write_site
from park_tools.editor.background import cut_mosaic
from park_tools.editor.layout_editor import LayoutEditor, select_layout_paths
from park_tools.editor.server import MAX_REQUEST_BYTES, create_app, create_server
from park_tools.editor.site_editor import SiteEditor
from park_tools.report.mosaic import Mosaic

from support.in_process import invoke_park
from support.sites import read_states

DELETION = [{"id": 1, "deleted": True}]
SLOT = {"id": 7, "pixels": [[40, 40], [90, 40], [90, 140], [40, 140]], "state": "vacant"}
GROUND_POINTS = [[0, 0, 0, 12], [320, 0, 16, 12], [320, 240, 16, 0], [0, 240, 0, 0]]


@pytest.fixture
def site_editor(tmp_path):
    write_site(tmp_path / "site.db", 2)
    return SiteEditor(tmp_path / "site.db", Settings())


@pytest.fixture
def photograph(tmp_path):
    write_image(tmp_path / "lot.png", np.random.default_rng(0).integers(0, 255, (240, 320, 3), np.uint8))
    return tmp_path / "lot.png"


def open_layout(photograph, layout_path=None):
    editor = LayoutEditor(photograph, *select_layout_paths(photograph, layout_path, None), Settings())
    return create_app(editor, "token").test_client()


@pytest.mark.parametrize(
    ("token", "headers"),
    [
        ("other", {}),
        ("é", {}),
        ("token", {"Host": "rebound.example"}),
        ("token", {"Host": "localhost.example:80"}),
        ("token", {"Origin": "http://example.org"}),
        ("token", {"Origin": "http://localhost:81"}),
        ("token", {"Origin": "null"}),
    ],
)
def test_request_from_another_page_is_refused(site_editor, token, headers):
    client = create_app(site_editor, "token").test_client()
    assert client.get(f"/{token}/document", headers=headers).status_code == 403
    assert client.post(f"/{token}/actions/save", json=DELETION, headers=headers).status_code == 403
    assert list(read_states(site_editor.output_path)) == [1, 2]


def test_request_through_a_forwarded_port_is_served(site_editor):
    headers = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    response = (
        create_app(site_editor, "token").test_client().post("/token/actions/save", json=DELETION, headers=headers)
    )
    assert "default-src 'self'" in response.headers["Content-Security-Policy"]
    assert list(read_states(site_editor.output_path)) == [2]


def test_server_listens_on_loopback_and_names_a_busy_port(site_editor):
    server, _ = create_server(site_editor, 0)
    with server:
        address, port = server.socket.getsockname()
        assert address == "127.0.0.1"
        with pytest.raises(InputError, match=f"port {port}: .* --port"):
            create_server(site_editor, port)


@pytest.mark.parametrize(
    "body", [b"", b"{}", b"[" * 10_000, b'[{"id": -1}]', b'[{"id": 1, "colour": 2}]', None], ids=range(6)
)
def test_invalid_request_gets_a_one_line_error(site_editor, body):
    data = b" " * (MAX_REQUEST_BYTES + 1) if body is None else body
    response = create_app(site_editor, "token").test_client().post("/token/actions/save", data=data)
    assert response.status_code in (400, 413)
    assert len(response.json["error"].splitlines()) == 1


def test_layout_of_another_resolution_keeps_its_size_ids_and_labels(photograph):
    original = json.dumps({"size": [640, 480], "slots": [SLOT]})
    photograph.with_suffix(".json").write_text(original)
    client = open_layout(photograph)
    assert client.post("/token/actions/save", json=client.get("/token/document").json).status_code == 200
    assert photograph.with_suffix(".json").read_text() == original
    assert json.loads(photograph.with_suffix(".edited.json").read_text()) == json.loads(original)
    with pytest.raises(InputError, match=r"continue it with --layout .*lot\.edited\.json"):
        open_layout(photograph)


def test_saved_ground_points_place_the_slots(photograph):
    open_layout(photograph).post("/token/actions/save", json={"slots": [SLOT], "ground_points": GROUND_POINTS})
    (record,) = invoke_park("occupancy", photograph, "--layout", photograph.with_suffix(".json"), "--json").records
    assert sorted(record["slots"][0]["corners"]) == [[2, 5], [2, 10], [4.5, 5], [4.5, 10]]


@pytest.mark.parametrize(
    ("change", "expected_message"),
    [
        ({"revision": 0}, "another page has saved"),
        ({"slots": []}, "no slot"),
        ({"slots": [SLOT, SLOT]}, "2 slots have the id '7'"),
        ({"ground_points": GROUND_POINTS[:3]}, "four or more points"),
        ({"ground_points": [[u, v, x, -y] for u, v, x, y in GROUND_POINTS]}, "mirror"),
    ],
)
def test_refused_layout_leaves_the_saved_one(photograph, change, expected_message):
    client = open_layout(photograph)
    client.post("/token/actions/save", json={"slots": [SLOT]})
    response = client.post("/token/actions/save", json={"revision": 1, "slots": [SLOT | {"id": 8}]} | change)
    assert expected_message in response.json["error"]
    assert read_lot_layout(photograph.with_suffix(".json")).ids == [7]


def test_no_other_layout_is_replaced(tmp_path):
    image, ours, theirs, new = (tmp_path / name for name in ("lot.jpg", "lot.json", "pklot.xml", "new.json"))
    assert select_layout_paths(image, None, None) == (None, ours)
    write_output(ours, "{}")
    theirs.write_text("<parking/>")
    assert select_layout_paths(image, None, None) == select_layout_paths(image, None, ours) == (ours, ours)
    assert select_layout_paths(image, theirs, new) == (theirs, new)
    for layout_path, output_path in [(theirs, ours), (ours, theirs), (theirs, theirs), (None, theirs), (new, ours)]:
        with pytest.raises(InputError):
            select_layout_paths(image, layout_path, output_path)


def test_command_names_what_it_cannot_edit(photograph, site_editor):
    photograph.with_suffix(".json").write_text(json.dumps({"size": [640, 360], "slots": [SLOT]}))
    photograph.with_suffix(".txt").write_text("text")
    for arguments, expected_message in [
        ([photograph], "the layout is for 640 x 360"),
        ([photograph.with_suffix(".json")], "PHOTOGRAPH --layout"),
        ([photograph.with_suffix(".txt"), "--out", "new.json"], "not a readable image"),
        ([site_editor.output_path, "--out", "new.db"], "are for a photograph"),
    ]:
        with pytest.raises(InputError, match=expected_message):
            invoke_park("edit", *arguments, "--no-browser")


@settings(max_examples=15)
@given(st.floats(-30, 30), st.floats(5e6, 5e6 + 30), st.sampled_from([0.04, 0.1]))
def test_mosaic_tiles_keep_positions_on_the_ground(left_m, top_m, metres_per_pixel):
    image = np.zeros((round(8 / metres_per_pixel), round(12 / metres_per_pixel), 3), np.uint8)
    image[len(image) // 4 : len(image) // 2, : len(image)] = 200  # 8 x 2 m
    mosaic = Mosaic(image, np.array([[left_m, top_m], [left_m + 12, top_m - 8]]))
    positions = [
        (np.argwhere(tile[::-1, :, 3])[:, ::-1] + 0.5) * TILE_SIDE_M / MOSAIC_TILE_PX
        + np.multiply(key[1:], TILE_SIDE_M)
        for key, tile in cut_mosaic(mosaic, 0)
    ]
    assert np.concatenate(positions).mean(axis=0) == pytest.approx([left_m + 4, top_m - 3], abs=0.03)
