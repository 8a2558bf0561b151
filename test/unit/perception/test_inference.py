"""Opening models in ONNX Runtime."""

import os
import subprocess
import sys

import pytest

from park_core.errors import InputError
from park_perception.inference import PROVIDERS, Network
from park_perception.occupancy import SHIPPED_MODEL

OPEN_MODEL = """
import sys
from park_perception.occupancy import SHIPPED_MODEL, Network
assert "onnxruntime" not in sys.modules
Network(SHIPPED_MODEL)
"""


def test_runtime_is_imported_late_and_stores_no_telemetry(tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "XDG_", "CI"))}
    subprocess.run([sys.executable, "-c", OPEN_MODEL], env=environment | {"HOME": str(tmp_path)}, check=True)
    assert not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("ignore:Specified provider")
@pytest.mark.parametrize("provider", ["cuda", "tensorrt"])
def test_listed_provider_that_cannot_load_is_refused(monkeypatch, provider):
    import onnxruntime

    if PROVIDERS[provider] in onnxruntime.get_available_providers():
        pytest.skip("needs a build of ONNX Runtime without this provider")
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: list(PROVIDERS.values()))
    with pytest.raises(InputError, match=f"detector.provider is '{provider}', but .* could not run"):
        Network(SHIPPED_MODEL, provider)
