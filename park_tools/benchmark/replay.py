"""Measures the speed of `park replay`, including its start-up and its report."""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from park_tools.benchmark.clip import HEIGHT, WIDTH, Clip

RATE_HZ, DURATION_S = 10, 60


def time_replay(clip: Clip) -> list[str]:
    """Return a line with the replay's speed relative to real time."""
    with TemporaryDirectory() as directory:
        bag_path = Path(directory, "bag")
        clip.write_jpeg_bag(bag_path, RATE_HZ, DURATION_S)
        command = [sys.executable, "-m", "park_tools", "replay", str(bag_path), "--out", directory]
        start_s = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        speed = DURATION_S / (time.perf_counter() - start_s)
    return [
        f"Replay of four {WIDTH} x {HEIGHT} JPEG cameras at {RATE_HZ} Hz, {DURATION_S} s: {speed:.1f} times real time"
    ]
