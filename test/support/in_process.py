"""Runs `park` commands in the test's own process, which is much faster than a subprocess."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass

from park_tools.cli import app


@dataclass(frozen=True)
class CommandOutput:
    stdout: str
    stderr: str

    @property
    def records(self):
        return [json.loads(line) for line in self.stdout.splitlines()]


def invoke_park(*arguments):
    """Return the command's output. Its `InputError` propagates."""
    with redirect_stdout(io.StringIO()) as stdout, redirect_stderr(io.StringIO()) as stderr:
        app(list(map(str, arguments)), standalone_mode=False)
    return CommandOutput(stdout.getvalue(), stderr.getvalue())
