"""report.html, in a real browser."""

import shutil

from support.browser import expect, launch_browser
from support.builders import read_slots, run_park


def test_report_is_interactive_without_a_network(drive, tmp_path):
    name = "<img src=x onerror=alert(1)>.mcap"
    run_park("replay", shutil.copy(drive.bag / "drive.mcap", tmp_path / name), "--out", tmp_path)
    slots = read_slots(tmp_path / "slots.json")
    errors = []
    with launch_browser() as browser:
        page = browser.new_page(offline=True)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: request.url.startswith(("data:", "file:")) or errors.append(request.url))
        page.goto((tmp_path / "report.html").as_uri())
        assert page.inner_text("h1") == f"Slots of {name}"
        assert (page.locator("#map .slot").count(), page.locator("#mosaics image").count()) == (len(slots), 1)

        initial_attributes = page.get_attribute("#view image", "href"), page.get_attribute("#vehicle", "points")
        page.fill("#time", "15")
        assert page.inner_text("#clock") == "3.0 s"
        assert page.get_attribute("#view image", "href") != initial_attributes[0]
        assert page.get_attribute("#vehicle", "points") != initial_attributes[1]

        page.click(f"#map [data-id='{slots[-1]['id']}']")
        assert page.inner_text("#about").startswith(f"Slot {slots[-1]['id']}: {slots[-1]['state']}")
        assert page.locator("#evidence tbody tr").count() >= 3
        assert page.locator("#view .selected").count() == 1

        initial_view_box = page.get_attribute("#map", "viewBox")
        page.mouse.wheel(0, -100)
        expect(page.locator("#map")).not_to_have_attribute("viewBox", initial_view_box)
    assert not errors
