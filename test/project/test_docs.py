"""Tests that compare the docs with the code."""

import json
import re
import shlex
import subprocess
import sys
from importlib import import_module

import pytest
import typer

from park_core.settings import Settings
from park_core.settings.schema import PER_CAMERA_SECTIONS
from park_io.config import load_settings
from park_io.lot_layout import read_lot_layout
from park_tools.cli import app

from support.builders import ROOT, run_park

PAGES = {page: page.read_text() for page in [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/**/*.md"))]}


def find_blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def parse_park_commands(block):
    lines = block.replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("park ")]


def format_parameter_rows(section, prefix=""):
    for name, field in type(section).model_fields.items():
        value = getattr(section, name)
        if field.description:
            yield f"| `{prefix}{name}` | `{json.dumps(value)}` | {field.description} |"
        elif name in PER_CAMERA_SECTIONS:
            yield from format_parameter_rows(PER_CAMERA_SECTIONS[name](), f"{name}.NAME.")
        else:
            yield from format_parameter_rows(value, f"{name}.")


def test_the_parameter_table_matches_the_schema():
    lines = PAGES[ROOT / "docs" / "configuration.md"].splitlines()
    assert [line for line in lines if line.startswith("| `")] == list(format_parameter_rows(Settings()))


def test_the_parameters_that_pages_name_exist():
    known = {row.split("`")[1] for row in format_parameter_rows(Settings())} | {
        "rig.NAME",
        "lot_cameras.NAME",
        "view.png",
        "site.yaml",
        "site.launch.py",
        "vehicle.launch.py",
    }
    for page, text in PAGES.items():
        assert set(re.findall(rf"`((?:{'|'.join(Settings.model_fields)})\.[\w.]+)`", text)) <= known, page.name


def test_links_lead_to_files_and_headings():
    for page, text in PAGES.items():
        for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
            target = (page.parent / name).resolve() if name else page
            headings = re.findall(r"^#+ (.*)", PAGES.get(target, ""), re.MULTILINE)
            assert target.exists(), f"{page.name} links to {name}"
            assert anchor in ["", *(re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings)], page.name


def test_every_command_parses():
    commands = typer.main.get_command(app).commands
    for text in PAGES.values():
        for name, *arguments in (
            command for block in find_blocks(text, "bash") for command in parse_park_commands(block)
        ):
            assert commands[name].make_context(name, arguments).params


def test_example_files_load(tmp_path):
    for text in PAGES.values():
        for block in find_blocks(text, "yaml"):
            if block.startswith("/**"):
                (tmp_path / "example.yaml").write_text(block)
                assert load_settings(tmp_path / "example.yaml") != Settings()
    (tmp_path / "layout.json").write_text(find_blocks(PAGES[ROOT / "docs" / "lot_cameras.md"], "json")[0])
    assert read_lot_layout(tmp_path / "layout.json").ids == ["A1"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["forecasts", "lot_cameras", "python", "usage"])
def test_examples_on_simulated_data_run(tmp_path, name):
    text = PAGES[ROOT / "docs" / f"{name}.md"]
    (block,) = (block for block in find_blocks(text, "bash") if block.startswith("park simulate"))
    for command in parse_park_commands(block):
        run_park(*command, cwd=tmp_path)
    for example in find_blocks(text, "python"):
        printed = subprocess.run(
            [sys.executable, "-c", example], cwd=tmp_path, capture_output=True, text=True, check=True
        )
        assert "vacant" in printed.stdout


@pytest.mark.live
def test_the_tutorial_leads_to_a_goal(tmp_path):
    text = PAGES[ROOT / "docs" / "tutorial.md"]
    commands = [command for block in find_blocks(text, "bash") for command in parse_park_commands(block)]
    outputs = {command[0]: run_park(*command, cwd=tmp_path).stdout for command in commands}
    (example,) = find_blocks(text, "python")
    printed = subprocess.check_output([sys.executable, "-c", example], cwd=tmp_path, text=True)
    assert "is vacant. Goal in map" in printed
    assert "Goal: x" in outputs["replay"]
    assert "Goal: x" in outputs["run"]
    assert (tmp_path / "mine" / "export" / "slots.osm").exists()


def test_the_python_api_exists():
    rows = re.findall(r"^\| `(park_[\w.]+)` \| (.*?) \|", PAGES[ROOT / "docs" / "python.md"], re.MULTILINE)
    assert len({module.split(".")[0] for module, _ in rows}) == 6
    assert all(hasattr(import_module(module), name) for module, names in rows for name in re.findall(r"\w+", names))
