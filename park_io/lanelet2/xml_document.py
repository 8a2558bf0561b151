"""Parses and serialises an OSM file's XML, with its comments and processing instructions."""

from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from park_core.errors import InputError

MAX_BYTES = 512 << 20
MAX_DEPTH = 32  # Lanelet2 needs 3
ELEMENT_ORDER = {"node": 1, "way": 2, "relation": 3}  # after any other element


@dataclass
class XmlDocument:
    """A root element, and the comments and processing instructions before and after it."""

    root: Element
    prolog: list[Element] = field(default_factory=list)
    epilog: list[Element] = field(default_factory=list)

    def serialise_xml(self) -> bytes:
        """Return the document as indented UTF-8, in `ELEMENT_ORDER`. A comment stays before its element."""
        ranks = {}
        rank = len(ELEMENT_ORDER)
        for element in reversed(self.root[:]):
            if isinstance(element.tag, str):
                rank = ELEMENT_ORDER.get(element.tag, 0)
            ranks[element] = rank
        self.root[:] = sorted(self.root, key=ranks.__getitem__)
        ElementTree.indent(self.root)
        parts = [ElementTree.tostring(part, encoding="unicode") for part in (*self.prolog, self.root, *self.epilog)]
        return "\n".join(['<?xml version="1.0" encoding="UTF-8"?>', *parts, ""]).encode()


def read_osm_document(path: Path) -> XmlDocument:
    """Parse `path`. Raise `InputError` unless it is OSM XML within `MAX_BYTES` and `MAX_DEPTH`."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB")
    document = XmlDocument(Element("osm"))
    outside_root = document.prolog
    depth = 0
    parser = ElementTree.XMLParser(target=ElementTree.TreeBuilder(insert_comments=True, insert_pis=True))
    try:
        with path.open("rb") as file:
            for event, element in ElementTree.iterparse(file, ("start", "end", "comment", "pi"), parser):
                if event == "start":
                    depth += 1
                    if depth > MAX_DEPTH:
                        raise InputError(f"{path} nests elements more than {MAX_DEPTH} deep, so it is not an OSM map")
                    if depth == 1:
                        document.root = element
                        outside_root = document.epilog
                elif event == "end":
                    depth -= 1
                elif depth == 0:
                    outside_root.append(element)
    except (ElementTree.ParseError, LookupError, ValueError) as error:  # the last two: an unsupported encoding
        raise InputError(f"{path} is not readable XML: {error}") from error
    if document.root.tag != "osm":
        raise InputError(f"{path} is not an OSM map: its root element is <{document.root.tag}>")
    return document
