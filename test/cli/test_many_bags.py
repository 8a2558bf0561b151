"""`park replay` with several bags."""

import json
import os
import shutil
import signal
import subprocess
import time

import psutil
import pytest

from support.builders import PARK, read_slots, run_park


def assert_batch_results(drive, tmp_path, *options):
    broken = tmp_path / "<b>roken.mcap"
    broken.write_bytes(b"not a bag")
    duplicate = shutil.copytree(drive.bag, tmp_path / "other" / drive.bag.name)
    process = run_park("replay", drive.bag, broken, duplicate, "--out", tmp_path / "out", *options, ok=False)
    assert process.stderr.strip().endswith("1 of 3 bags failed")
    first, bad, last = json.loads((tmp_path / "out" / "summary.json").read_text())["bags"]
    assert first["slots"] == last["slots"] == len(read_slots(drive.truth))
    assert len(read_slots(tmp_path / "out" / "drive_2" / "slots.json")) == last["slots"]
    assert "roken.mcap" in bad["error"]
    assert "<b>" not in (tmp_path / "out" / "summary.html").read_text()


@pytest.mark.slow
def test_invalid_bag_does_not_stop_the_others(drive, tmp_path):
    assert_batch_results(drive, tmp_path)


def test_bags_are_replayed_on_a_dask_cluster(drive, tmp_path):
    distributed = pytest.importorskip("distributed")
    local_options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, **local_options) as cluster:
        assert_batch_results(drive, tmp_path, "--scheduler", cluster.scheduler_address)
        assert cluster.scheduler.n_tasks >= 3


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_child_replay_stops_with_its_parent(tmp_path, signal_number):
    config = tmp_path / "config.yaml"
    os.mkfifo(config)  # only the parent gets its content, so the child blocks until it is stopped
    command = [*PARK, "replay", "a", "b", "--jobs=1", f"--config={config}", f"--out={tmp_path}"]
    with subprocess.Popen(command) as parent:
        config.write_text("/**:\n  ros__parameters:\n")
        while not (children := psutil.Process(parent.pid).children()):
            assert parent.poll() is None
            time.sleep(0.05)
        with config.open("w"):  # returns once the child has opened it
            parent.send_signal(signal_number)
            parent.wait(60)
            deadline_s = time.monotonic() + 60
            while is_running(children[0]):
                assert time.monotonic() < deadline_s
                time.sleep(0.05)
    assert not (tmp_path / "summary.json").exists()


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
