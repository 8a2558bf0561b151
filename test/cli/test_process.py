"""Behaviour that all `park` commands share: the version, thread limits, signals, secrets and outputs."""

import http.server
import os
import signal
import subprocess
import sys
import threading
from xml.etree import ElementTree

import numpy as np
import pytest

from park_core.errors import InputError
from park_io.images import encode_jpeg
from park_tools.cli import COMMANDS

from support.builders import ROOT, run_park
from support.in_process import invoke_park

LAYOUT = '{"size": [64, 48], "slots": [{"id": 1, "pixels": [[5, 5], [30, 5], [30, 40], [5, 40]]}]}'
IMAGE = np.random.default_rng(0).integers(0, 255, (48, 64, 3), np.uint8)
CUSTOM_COMMAND = """
import os, signal, sys, tempfile, time
from park_tools import cli

@cli.app.command()
def custom():
    {}

sys.argv[1:] = ["custom"]
cli.main()
"""


def run_custom_command(statement, **options):
    command = [sys.executable, "-c", CUSTOM_COMMAND.format(statement)]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, **options)


def test_version_is_that_of_the_package():
    assert invoke_park("--version").stdout == f"park {ElementTree.parse(ROOT / 'package.xml').findtext('version')}\n"


def test_blas_is_limited_before_numpy_loads_and_pytorch_is_not():
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    statement = "print('numpy' in sys.modules, {k: v for k, v in os.environ.items() if k.endswith('_NUM_THREADS')})"
    assert run_custom_command(statement, env=environment).stdout == "False {'OPENBLAS_NUM_THREADS': '1'}\n"


@pytest.mark.parametrize(
    ("arguments", "slow_packages"),
    [
        (["--help"], {"cv2", "numpy", "pydantic", "rich"}),
        (["detect", "view.jpg", "--metres-per-pixel", "0.04", "--json"], {"pandas", "rich", "scipy", "shapely"}),
    ],
)
def test_start_up_imports_no_unnecessary_package(tmp_path, arguments, slow_packages):
    (tmp_path / "view.jpg").write_bytes(encode_jpeg(IMAGE))
    process = run_park(*arguments, cwd=tmp_path, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    modules = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "typer" in modules
    assert not modules & slow_packages


def test_no_arguments_list_every_command_with_its_whole_summary():
    process = run_park(ok=False)
    assert (process.stderr, process.returncode) == ("", 2)
    text = "".join(process.stdout.split())
    for name, command in COMMANDS.items():
        assert name + "".join(command.__doc__.partition("\n\n")[0].split()) in text


def test_sigterm_removes_temporary_files(tmp_path):
    statement = "with tempfile.TemporaryDirectory(): signal.raise_signal(signal.SIGTERM); time.sleep(60)"
    process = run_custom_command(statement, env=os.environ | {"TMPDIR": str(tmp_path)})
    assert (process.returncode, process.stderr) == (128 + signal.SIGTERM, "")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("statement", "cause"), [("bytes(1 << 60)", "out of memory"), (r"'caf\udce9'.encode()", "cannot be encoded")]
)
def test_memory_and_encoding_errors_give_one_line(statement, cause):
    (line,) = run_custom_command(statement).stderr.splitlines()
    assert cause in line


def test_undecodable_and_huge_files_do_not_stop_a_command(tmp_path):
    (tmp_path / "layout.json").write_text(LAYOUT)
    latin1_name = os.fsdecode(b"caf\xe9.jpg")
    (tmp_path / latin1_name).write_bytes(encode_jpeg(IMAGE))
    with (tmp_path / "huge.jpg").open("wb") as file:
        file.truncate(4 << 30)  # sparse
    process = run_park("occupancy", "huge.jpg", latin1_name, "--layout", "layout.json", "--draw", "out", cwd=tmp_path)
    assert process.stdout.startswith("caf")
    (line,) = process.stderr.splitlines()
    assert "huge.jpg" in line
    assert "limit" in line
    with pytest.raises(InputError, match="limit"):
        invoke_park("occupancy", tmp_path / latin1_name, "--layout", tmp_path / "huge.jpg")


class CameraHandler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path != "/live":
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        data = encode_jpeg(IMAGE)
        part = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n" % (len(data), data)
        self.wfile.write(part * 5)

    def log_message(self, *_):
        pass


def test_stream_passwords_are_never_printed(tmp_path):
    (tmp_path / "layout.json").write_text(LAYOUT)
    with http.server.HTTPServer(("127.0.0.1", 0), CameraHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        host = f"127.0.0.1:{server.server_port}"
        urls = [f"http://admin:hunter2@{host}/live", f"http://{host}/missing?password=hunter2"]
        environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        options = ["--layout", "layout.json", "--json", "--draw", "out"]
        process = run_park("occupancy", *urls, *options, cwd=tmp_path, env=environment)
        server.shutdown()
    assert f"{host}/live" in process.stdout
    assert f"{host}/missing" in process.stderr
    assert "hunter2" not in f"{process.stdout} {process.stderr} {list(tmp_path.rglob('*'))}"


@pytest.mark.parametrize(
    ("name", "options"), [("counts.csv", ["--history-days", 1]), ("truth.json", []), ("preview.jpg", [])]
)
def test_simulate_does_not_replace_a_users_file(tmp_path, name, options):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="not an unmodified output"):
        invoke_park("simulate", "--out", tmp_path, *options)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_simulate_without_embree_gives_one_line(tmp_path):
    statement = "sys.modules['embreex'] = None; cli.app(['simulate', '--out', '.'], standalone_mode=False)"
    (line,) = run_custom_command(statement, cwd=tmp_path).stderr.splitlines()
    assert "embreex" in line
