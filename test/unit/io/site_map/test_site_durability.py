"""The site file under a second writer, a kill, a full disk and a read-only mount."""

import shutil
import signal
import subprocess
import sys
import time

import pytest

from park_core.errors import InputError
from park_core.settings import Settings
from park_io.site_map import SiteFile, read_any_layer

from support.builders import (
    ROOT,
    run_park,
)
from support.sites import observe_slot, open_site, read_rows, read_states, write_format_1


def test_it_has_one_writer_and_any_number_of_readers(tmp_path):
    with open_site(tmp_path / "site.db") as site:
        observe_slot(site, 0)
        site.commit()
        with pytest.raises(InputError, match="being written by another"):
            SiteFile(tmp_path / "site.db", "map", writable=True)
        assert "1 slots" in run_park("export", tmp_path / "site.db", "--out", tmp_path).stdout


WRITER = """
import itertools, resource, signal, sys
from park_core.errors import InputError
from support.sites import observe_slot, open_site
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[2]), -1))
with open_site(sys.argv[1]) as site:
    for number in itertools.count(len(site.map.tracks.by_id) + 1):
        observe_slot(site, 10 * number)
        try:
            site.commit()
            print(number, flush=True)
        except InputError:
            print("full", flush=True)
            input()
            resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
"""


def start_writer(path, limit=-1):
    command = [sys.executable, "-c", WRITER, path, str(limit)]
    return subprocess.Popen(command, cwd=ROOT / "test", stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


@pytest.mark.slow
def test_a_kill_at_any_moment_loses_nothing_committed(tmp_path):
    for pause_s in (0, 0.013, 0.037, 0.1):
        with start_writer(tmp_path / "site.db") as process:
            first = process.stdout.readline()
            time.sleep(pause_s)
            process.send_signal(signal.SIGKILL)
            committed = int((first + process.stdout.read()).split()[-1])
        with open_site(tmp_path / "site.db", writable=False) as site:
            assert committed <= len(site.map.slots(0)) <= committed + 1
            assert len(read_rows(tmp_path / "site.db", "sightings")) == 3 * len(site.map.slots(0))


def test_full_disk_loses_nothing_and_saving_resumes(tmp_path):
    with start_writer(tmp_path / "site.db", limit=200_000) as process:
        committed = [int(line) for line in iter(process.stdout.readline, "full\n")][-1]
        assert len(read_rows(tmp_path / "site.db", "slots")) == committed
        print(file=process.stdin, flush=True)
        assert int(process.stdout.readline()) == committed + 2
        process.kill()
    assert len(read_rows(tmp_path / "site.db", "slots")) >= committed + 2


@pytest.mark.parametrize("exists", [False, True])
def test_atomic_run_changes_the_file_only_at_commit_run(tmp_path, exists):
    path = tmp_path / "site.db"
    if exists:
        write_format_1(path)
    before = {file.name: file.read_bytes() for file in tmp_path.iterdir()}
    with open_site(path, atomic=True) as site:
        observe_slot(site, 20, start_s=100)
        site.commit()
        assert len(read_any_layer(path, Settings())[1] if exists else []) == exists
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == before
    with open_site(path, atomic=True) as site:
        observe_slot(site, 20, start_s=100)
        site.commit()
        site.commit_run()
    assert len(read_states(path)) == exists + 1


READ_ONLY_READER = """
import sys
from support.sites import open_site
for path in sys.argv[1:]:
    for writable in (False, True):
        with open_site(path, writable) as site:
            print(len(site.map.slots(0)), len(site.warnings))
"""


def test_site_on_a_read_only_mount_is_read_whole(tmp_path):
    mount = ["unshare", "-rm", "sh", "-c", 'mount --bind -o ro "$0" "$0" && exec "$@"', tmp_path]
    if not shutil.which("unshare") or subprocess.run([*mount, "true"]).returncode:
        pytest.skip("mount namespaces are not available")
    with open_site(tmp_path / "closed.db") as site:
        observe_slot(site, 0)
        site.commit()
        for name, suffixes in (("copied.db", ["", "-wal"]), ("killed.db", ["", "-wal", "-shm"])):
            for suffix in suffixes:
                shutil.copy(tmp_path / f"closed.db{suffix}", tmp_path / f"{name}{suffix}")
    command = [*mount, sys.executable, "-c", READ_ONLY_READER, *tmp_path.glob("*.db")]
    result = subprocess.run(command, cwd=ROOT / "test", capture_output=True, text=True)
    assert result.stdout.splitlines() == ["1 0", "1 1"] * 3, result.stderr
