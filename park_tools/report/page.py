"""Writes `slots.json` and `report.html`."""

from pathlib import Path

from park_core.palette import CHOSEN_RGB, STATE_RGB
from park_io.output_files import check_replaceable, write_output
from park_io.site_map import write_layer
from park_pipeline.drive_record import DriveRecord
from park_tools.report.page_data import PageDataBuilder
from park_tools.report.summary import summarise_drive
from park_tools.report.templates import render_template

LAYER_FILE, REPORT_FILE = "slots.json", "report.html"

__all__ = ["LAYER_FILE", "REPORT_FILE", "check_report_directory", "summarise_drive", "write_report"]


def check_report_directory(output_directory: Path) -> None:
    """Create `output_directory`, and raise `InputError` if `write_report` would replace a user's file in it."""
    output_directory.mkdir(parents=True, exist_ok=True)
    check_replaceable(output_directory / LAYER_FILE, output_directory / REPORT_FILE)


def write_report(output_directory: Path, record: DriveRecord) -> Path:
    """Write the slot layer and the report, each atomically. Return the report's path."""
    check_report_directory(output_directory)
    write_layer(output_directory / LAYER_FILE, record.frame, record.slots, record.free_space)
    page = render_template(
        "page.html.jinja",
        record=record,
        summary=summarise_drive(record),
        colours={state.value: rgb for state, rgb in STATE_RGB.items()} | {"chosen": CHOSEN_RGB},
        drive=PageDataBuilder(record).build_data(),
    )
    write_output(output_directory / REPORT_FILE, page)
    return output_directory / REPORT_FILE
