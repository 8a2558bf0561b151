"""The exception that is shown to users without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(Exception):
    """A file, message or setting cannot be used. The text is one line that names the cause."""


@contextmanager
def prefix_errors(prefix: object) -> Iterator[None]:
    """Put `prefix`, such as a file's path, before the text of an `InputError` from the block, on one line."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{prefix}: {' '.join(str(error).splitlines())}") from error
