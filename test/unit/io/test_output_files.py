import os
import shutil
import threading
from pathlib import Path

import pytest

from park_core.errors import InputError
from park_io.output_files import RECORD_DIRECTORY, remove_output, stage_output, write_output


def test_an_own_output_is_replaced_also_in_a_copied_directory(tmp_path):
    write_output(tmp_path / "a" / "slots.json", "first")
    path = shutil.copytree(tmp_path / "a", tmp_path / "b") / "slots.json"
    path.chmod(0o600)
    write_output(path, "second")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("second", 0o600)


@pytest.mark.parametrize("is_edited_output", [False, True])
@pytest.mark.parametrize("change_file", [remove_output, lambda path: write_output(path, "new")])
def test_a_users_file_is_neither_replaced_nor_removed(tmp_path, is_edited_output, change_file):
    path = tmp_path / "config.yaml"
    if is_edited_output:
        write_output(path, "generated")
    path.write_text("edited")
    with pytest.raises(InputError, match=r"config\.yaml exists"):
        change_file(path)
    assert path.read_text() == "edited"


def test_a_failed_write_keeps_the_earlier_output_and_names_it(tmp_path):
    def write_to_full_disk():
        with stage_output(path) as temporary_path:
            temporary_path.write_text("partial")
            Path("/dev/full").write_text("rest")

    write_output(path := tmp_path / "report.html", "complete")
    with pytest.raises(OSError, match=r"No space left.*report\.html"):
        write_to_full_disk()
    assert path.read_text() == "complete"
    assert [file.name for file in (tmp_path / RECORD_DIRECTORY).iterdir()] == ["report.html.sha256"]


def test_a_symbolic_link_keeps_pointing_at_the_output(tmp_path):
    write_output(tmp_path / "target.csv", "first")
    (link := tmp_path / "link.csv").symlink_to("target.csv")
    write_output(link, "second")
    assert link.is_symlink()
    assert (tmp_path / "target.csv").read_text() == "second"


def test_a_pipe_is_written_directly(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    threading.Thread(target=write_output, args=(path, "text")).start()
    assert path.read_text() == "text"
