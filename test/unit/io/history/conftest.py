"""Fixtures of the tests of history files."""

import pytest

from park_io.history import Facts, read_history


@pytest.fixture
def read_text(tmp_path):
    def read(text, encoding="utf-8", **facts):
        (path := tmp_path / "history.csv").write_text(text, encoding)
        return read_history(path, Facts(encoding=encoding, **facts))

    return read
