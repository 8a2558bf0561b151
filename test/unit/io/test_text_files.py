import pytest

from park_core.errors import InputError
from park_io.text_files import parse_yaml


def test_a_yaml_error_names_the_line_without_quoting_it():
    with pytest.raises(InputError, match="not valid YAML: line 2") as caught:
        parse_yaml("rate_hz: 1\nvideo: rtsp://u:secret@a: b\n")
    assert "secret" not in str(caught.value)
