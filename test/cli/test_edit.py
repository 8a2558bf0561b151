"""`park edit`, in a real browser."""

import json
import signal
import subprocess
from contextlib import ExitStack, closing, contextmanager
from threading import Thread

import numpy as np
import pytest

from park_core.settings import Settings
from park_io.images import write_image
from park_io.lot_layout import read_lot_layout
from park_io.site_map import SiteFile, read_any_layer
from park_perception.slot_map import Track
from park_tools.editor.layout_editor import LayoutEditor
from park_tools.editor.server import create_server
from park_tools.editor.site_editor import SiteEditor

from support.browser import TIMEOUT_MS, expect, launch_browser
from support.builders import PARK, make_outline
from support.in_process import invoke_park

pytestmark = pytest.mark.xdist_group("browser")
UTM_ORIGIN = np.array([500_000.0, 5_400_000.0])
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    with launch_browser() as browser:
        yield browser


@pytest.fixture
def page(browser):
    errors = []
    with browser.new_context(viewport={"width": 1400, "height": 900}) as context:
        context.set_default_timeout(TIMEOUT_MS)
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", lambda dialog: dialog.accept() if dialog.type == "beforeunload" else errors.append(dialog))
        page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or errors.append(request.url))
        yield page
    assert not errors


@pytest.fixture
def site_path(tmp_path):
    """Four slots in a row at UTM coordinates, and a fifth on the floor below."""
    x, y = UTM_ORIGIN
    outlines = [*(make_outline(x + 2.5 * index, y) for index in range(4)), make_outline(x, y, z=-3)]
    with closing(SiteFile(tmp_path / f"{MARKUP}.db", writable=True)) as site:
        for slot_id, outline in enumerate(outlines, 1):
            site.record_track(Track.from_survey(slot_id, outline), is_dormant=False)
        site.commit(len(outlines), final=True)
    return site.path


@contextmanager
def serve_editor(editor, port=0):
    server, url = create_server(editor, port)
    thread = Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02})
    thread.start()
    try:
        yield url
    finally:
        server.shutdown()
        thread.join()


def locate_point(page, local_point, svg="#canvas"):
    """Return the screen position of a point in the coordinates of the drawn shapes, once they are rendered."""
    script = """async (world, [x, y]) => {
        await new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)));
        const { a, d, e, f } = world.getScreenCTM();
        return [a * x + e, d * y + f];
    }"""
    return page.locator(f"{svg} > g").first.evaluate(script, list(map(float, local_point)))


def click_points(page, *local_points):
    for point in local_points:
        page.mouse.click(*locate_point(page, point))


def drag_point(page, start, end):
    page.mouse.move(*locate_point(page, start))
    page.mouse.down()
    page.mouse.move(*locate_point(page, end), steps=2)
    page.mouse.up()


def save_page(page):
    expect(page.locator("#save_state")).to_have_text("Unsaved")
    page.keyboard.press("Control+s")
    expect(page.locator("#save_state")).to_have_text("Saved")


def read_slots(path):
    return {slot.id: slot for slot in read_any_layer(path, Settings())[1]}


def test_site_is_edited_and_undone_across_a_save(page, site_path):
    """The shapes' origin is the first slot's first corner, and their y points down."""
    with serve_editor(SiteEditor(site_path, Settings())) as url:
        page.goto(url)
        expect(page.locator("#path")).to_have_text(str(site_path))
        expect(page.locator("#canvas polygon")).to_have_count(4)
        drag_point(page, (1, -2), (0, -3))
        expect(page.get_by_label("Locked")).to_be_checked()
        click_points(page, (3.5, -2))
        page.keyboard.press("Delete")
        page.keyboard.down("Shift")
        drag_point(page, (5.5, 1), (11, -6))
        page.keyboard.up("Shift")
        page.get_by_label("Charging").check()
        page.get_by_role("button", name="Add slots").click()
        click_points(page, (0, 3), (7.5, 3), (7.6, 8))
        save_page(page)

        slots = read_slots(site_path)
        assert list(slots) == [1, 3, 4, 5, 6, 7, 8]
        assert [slot.id for slot in slots.values() if slot.tags == ("charging",)] == [3, 4]
        np.testing.assert_allclose(slots[1].outline.entrance - UTM_ORIGIN, [(-1, 1), (1.5, 1)], atol=0.05)
        expected_corners = [(2.5, -3), (0, -3), (0, -8), (2.5, -8)]
        np.testing.assert_allclose(slots[6].outline.corners[:, :2] - UTM_ORIGIN, expected_corners, atol=0.05)

        for _ in range(4):
            page.get_by_role("button", name="Undo").click()
        page.keyboard.press("Control+Shift+z")
        save_page(page)
        slots = read_slots(site_path)
        assert (list(slots), slots[3].tags) == ([1, 2, 3, 4, 5], ())
        assert slots[1].outline.entrance[0] - UTM_ORIGIN == pytest.approx([-1, 1], abs=0.05)

        page.get_by_label("Find slot").fill("5")
        page.keyboard.press("Enter")
        expect(page.locator("#selection_title")).to_have_text("Slot 5")
        expect(page.locator("#canvas polygon")).to_have_count(1)


def test_edits_outlast_a_failed_save_and_a_restart(page, site_path):
    command = [*PARK, "edit", site_path, "--no-browser", "--port", "0"]
    with ExitStack() as stack:
        process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        stack.callback(process.send_signal, signal.SIGTERM)
        url = process.stdout.readline().split()[-1]
        page.goto(url)
        click_points(page, (1, -2))
        page.get_by_label("Reserved").check()
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("alert")).to_contain_text("Not saved: `park edit` does not answer")
    with serve_editor(SiteEditor(site_path, Settings()), int(url.split("/")[2].split(":")[1])) as url:
        page.goto(url)
        page.get_by_role("button", name="Restore edits").click()
        save_page(page)
        page.reload()
        expect(page.locator("#canvas .tagged")).to_have_count(1)
        expect(page.locator("#draft")).to_be_hidden()
    assert read_slots(site_path)[1].tags == ("reserved",)


def test_row_is_drawn_in_perspective_classified_placed_and_reopened(page, tmp_path, site_path):
    pytest.importorskip("embreex", reason="needs the simulator")
    from support.lots import GROUND_POINTS, Lot

    lot = Lot()
    image_path, layout_path = tmp_path / "lot.png", tmp_path / "lot.json"
    camera = lot.aim_camera(bearing=0.8)
    write_image(image_path, lot.render_image(camera))
    quads = np.array([camera.project_points(make_outline(3.45 + 2.6 * n, 2.9, 2.6).corners)[0] for n in range(5)])
    ground_points = np.hstack([camera.project_points(GROUND_POINTS)[0], GROUND_POINTS[:, :2]])
    with serve_editor(LayoutEditor(image_path, None, layout_path, Settings())) as url:
        page.goto(url)
        click_points(page, quads[0, 0], quads[-1, 1], quads[-1, 2] + (25, 20), quads[0, 3])
        page.keyboard.type("5\n")
        drag_point(page, quads[-1, 2] + (25, 20), quads[-1, 2])
        drag_point(page, quads[2, 0], quads[2, 0] + (12, 0))  # which takes the second slot's corner half as far
        points = page.locator("#canvas polygon").nth(1).get_attribute("points")
        assert float(points.split(",")[0]) == pytest.approx(quads[1, 0, 0] + 6, abs=2)
        page.keyboard.press("Control+z")
        page.get_by_label("First id").fill(f"{MARKUP}08")
        page.get_by_role("button", name="Add ground point").click()
        for u, v, x, y in ground_points:
            click_points(page, (u, v))
            page.keyboard.type(str(x))
            page.keyboard.press("Tab")
            page.keyboard.type(f"{y}\n")
        expect(page.locator("#placement_state")).to_have_text("Placed by 4 points.")
        save_page(page)
        (record,) = invoke_park("occupancy", image_path, "--layout", layout_path, "--json").records
        states = [slot["state"] for slot in record["slots"]]
        assert states[:2] == ["vacant", "occupied"]
        expect(page.locator("#canvas polygon")).to_have_class(states)
    layout = read_lot_layout(layout_path)
    assert (layout.size, layout.ids[:3]) == (lot.layout.size, [f"{MARKUP}{n}" for n in ("08", "09", "10")])
    np.testing.assert_allclose(layout.quads, quads, atol=2)
    np.testing.assert_allclose(layout.points, ground_points.ravel(), atol=1)

    with serve_editor(LayoutEditor(image_path, layout_path, layout_path, Settings(), site_path)) as url:
        page.goto(url)
        expect(page.locator("#canvas text").first).to_have_text(f"{MARKUP}08")
        click_points(page, quads[0].mean(axis=0))
        drag_point(page, quads[0, 1], quads[0, 1] + (6, 0))
        save_page(page)
        click_points(page, ground_points[0, :2])
        page.mouse.click(*locate_point(page, (2.55, -4.95), "#plan"))
        expect(page.get_by_label("Map x")).to_have_value("500002.5")
    first, second = (slot["pixels"] for slot in json.loads(layout_path.read_text())["slots"][:2])
    assert first[1] == second[0] == pytest.approx(layout.quads[0, 1] + (6, 0), abs=1.5)
