"""What the server needs from each mode of the editor."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol

type Document = dict[str, Any]
type EncodedImage = tuple[bytes, str]  # the file's content, and its media type


class Editor(Protocol):
    """The server's side of one mode of the page. Its methods are never called concurrently."""

    @property
    def output_path(self) -> Path:
        """The file that the page saves."""

    @property
    def actions(self) -> Mapping[str, Callable[[bytes], Document]]:
        """The handlers of POST requests, by name. Each takes the request's JSON body."""

    def build_document(self) -> Document:
        """Return what the page needs in order to start."""

    def get_image(self, name: str) -> EncodedImage | None:
        """Return an image that the document names, or None."""
