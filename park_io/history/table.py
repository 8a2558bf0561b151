"""CSV files as tables of text: plain or compressed, with titles, and with a new header at any line."""

import bz2
import csv
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import zstandard

from park_core.arrays import Indices
from park_core.errors import InputError, prefix_errors
from park_io.history.cells import Column
from park_io.history.facts import Facts
from park_io.history.headings import Priority, interpret_headings

# Limits for all files of a history together, after decompression.
MAX_BYTES = 512 << 20
MAX_LINES = 3_000_000
MAX_CELLS = 60_000_000
MAX_DISTINCT_CELLS = 5_000_000
MAX_COLUMNS = 20_000
MAX_TABLES = 1000
MAX_LINE_LENGTH = 1 << 20
MAX_TITLE_LINES = 50
ROWS_PER_CHUNK = 256
SEPARATORS = ",;\t|"
OPENERS: dict[str, Callable[..., IO[bytes] | Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstandard.open,
}
DECOMPRESSION_ERRORS = (EOFError, zlib.error, lzma.LZMAError, zstandard.ZstdError, zipfile.BadZipFile, RuntimeError)
TIME_CELL = re.compile(r"\d{4}[./-]\d\d?[./-]\d|\d\d?[./-]\d\d?[./-]\d{4}|.{0,20}?(?<![-+\d])\d\d?:\d\d")
UNDECODED_BYTE = re.compile("[\udc80-\udcff]")


@dataclass(frozen=True, eq=False)
class Table:
    """The rows of all files and file sections that have the same set of headings."""

    path: Path  # of the first such file
    columns: list[Column]
    file_stems: Column  # each row's file name, without suffixes


class _Header(NamedTuple):
    separator: str
    headings: list[str]
    time_index: int
    time_priority: Priority


class _TableBuilder:
    """Dictionary-encodes rows a chunk at a time, so that a cell takes four bytes."""

    def __init__(self, path: Path, headings: list[str]) -> None:
        self._path = path
        self._indices: dict[str, dict[str, int]] = {name: defaultdict(count().__next__) for name in headings if name}
        self._chunks: dict[str, list[Indices]] = {name: [] for name in self._indices}
        self._stems: list[str] = []
        self._chunk_sizes: list[int] = []

    def add_rows(self, headings: list[str], rows: list[list[str]], stem: str) -> int:
        """Append `rows`, whose cells are in the order of `headings`. Return the number of new distinct cells."""
        new_count = 0
        for heading, cells in zip(headings, zip(*rows, strict=False), strict=True):
            if heading:
                indices = self._indices[heading]
                new_count -= len(indices)
                self._chunks[heading].append(np.fromiter(map(indices.__getitem__, map(str.strip, cells)), np.int32))
                new_count += len(indices)
        self._stems.append(stem)
        self._chunk_sizes.append(len(rows))
        return new_count

    def build_table(self) -> Table:
        """Return all rows that were added."""
        columns = [Column(name, list(self._indices[name]), np.concatenate(self._chunks[name])) for name in self._chunks]
        stems, stem_codes = np.unique(self._stems, return_inverse=True)
        return Table(self._path, columns, Column("", stems.tolist(), stem_codes.repeat(self._chunk_sizes)))


def read_tables(paths: Sequence[Path], facts: Facts, notes: list[str]) -> list[Table]:
    """Return a table per distinct set of headings in `paths`. Skipped rows are reported in `notes`."""
    reader = _TableReader(facts)
    for path in paths:
        with prefix_errors(path):
            reader.read_file(path)
    if reader.malformed_count:
        notes.append(f"{reader.malformed_count} rows are truncated or have more cells than the header, and are skipped")
    return [builder.build_table() for builder in reader.builders.values()]


class _TableReader:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._totals: dict[str, int] = defaultdict(int)
        self.builders: dict[frozenset[str], _TableBuilder] = {}
        self.malformed_count = 0
        self._has_final_newline = True  # of the current file
        self._section_count = 0

    def read_file(self, path: Path) -> None:
        """Add the rows of the file at `path` to `builders`."""
        encoding = self._facts.encoding
        for stem, content in self._decompress_file(path):
            self._count_toward_limit("lines", max(content.count(b"\n"), content.count(b"\r")), MAX_LINES)
            self._section_count = 0
            self._has_final_newline = content.rstrip(b"\0").endswith((b"\n", b"\r"))
            try:
                text = io.TextIOWrapper(io.BytesIO(content), encoding, errors="surrogateescape")
                header: _Header | None = self._find_first_header(text)
                while header:
                    header = self._read_section(text, header, path, stem)
            except (UnicodeError, LookupError) as error:
                raise InputError(f"it is not {encoding} text: give --encoding, such as latin-1 or utf-16") from error
            except csv.Error as error:
                raise InputError(f"it is not a CSV table: {error}") from error

    def _decompress_file(self, path: Path) -> Iterator[tuple[str, bytes]]:
        """Yield the name without suffixes and the content of the file, or of each table in a ZIP archive."""
        suffix = path.suffix.lower()
        try:
            if suffix == ".zip":
                with zipfile.ZipFile(path) as archive:
                    names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
                    tables = [name for name in names if name.lower().endswith((".csv", ".tsv"))]
                    for name in sorted(tables or names[:1]):
                        with archive.open(name) as member:
                            yield Path(name).stem, self._read_bytes(member)
            else:
                with OPENERS.get(suffix, open)(path, "rb") as file:
                    yield Path(path.stem).stem if suffix in OPENERS else path.stem, self._read_bytes(file)
        except (*DECOMPRESSION_ERRORS, OSError) as error:
            if isinstance(error, OSError) and error.errno:
                raise
            raise InputError(f"it is not a readable {suffix} file: {error}") from error

    def _read_bytes(self, file: IO[bytes]) -> bytes:
        content = io.BytesIO()
        while chunk := file.read(1 << 20):
            self._count_toward_limit("bytes", len(chunk), MAX_BYTES)
            content.write(chunk)
        return content.getvalue()

    def _count_toward_limit(self, quantity: str, amount: int, limit: int) -> None:
        self._totals[quantity] += amount
        if self._totals[quantity] > limit:
            raise InputError(f"the history exceeds the limit of {limit:,} {quantity}; use a shorter period")

    def _find_first_header(self, text: IO[str]) -> _Header:
        lines = []
        for line in islice(_read_lines(text), MAX_TITLE_LINES):
            line.encode()  # raises UnicodeError if a byte was not decoded
            if header := self._parse_header(line):
                return header
            lines.append(line.strip("\ufeff\n"))
        example = next((line for line in lines if re.search(rf"\w.*[{SEPARATORS}].*\w", line[:200])), "")
        raise InputError(
            "no header names a time column, such as `time`, or `arrival` and `departure`: give --column time=NAME"
            + (f". The first row is {example[:200]!r}" if example else "")
        )

    def _parse_header(self, line: str) -> _Header | None:
        """Return `line` as a header if it names a time column and has no time in it. The most columns win."""
        headers = []
        for separator in SEPARATORS:
            cells = next(csv.reader([line.replace("\ufeff", "")], delimiter=separator, skipinitialspace=True), [])
            if len(cells) > MAX_COLUMNS:
                raise InputError(f"a row has {len(cells)} columns; the limit is {MAX_COLUMNS}")
            headings = [cell.strip() for cell in cells]
            if sum(map(bool, headings)) < 2 or any(map(TIME_CELL.match, headings)):
                continue
            meanings = interpret_headings(headings, self._facts.columns)
            time_headings = [name for name in headings if meanings[name].role in ("time", "date", "arrival")]
            if time_headings:
                time_heading = min(time_headings, key=lambda name: meanings[name].priority)
                headers.append(
                    _Header(separator, headings, headings.index(time_heading), meanings[time_heading].priority)
                )
        return max(headers, key=lambda header: len(header.headings), default=None)

    def _read_section(self, text: IO[str], header: _Header, path: Path, stem: str) -> _Header | None:
        """Read the rows below `header`. Return the next header, or None at the end of `text`."""
        width = len(header.headings)
        heading_set = {heading for heading in header.headings if heading and not heading.isdigit()}
        rows: list[list[str]] = []
        next_header = None
        short_rows: list[list[str]] = []  # the first two
        for row in csv.reader(_read_lines(text), delimiter=header.separator, skipinitialspace=True, strict=True):
            has_heading = not heading_set.isdisjoint(row)
            if has_heading or len(row) != width or not row[header.time_index][:1].isdigit():
                line = header.separator.join(row)
                if not line.replace(header.separator, "").strip("\ufeff\x1a \t"):
                    continue
                candidate = self._parse_header(_quote_cells(row, header.separator))
                if candidate and (
                    has_heading or candidate.time_priority < Priority.COMPOUND or not _has_times(header, rows)
                ):
                    next_header = candidate
                    break
                if has_heading and any(row[width:]):
                    raise InputError(f"a header starts in the middle of the line {line[:200]!r}; add a line break")
                if any(row[width:]) or (len(row) < width and UNDECODED_BYTE.search(row[-1][-1:])):
                    self.malformed_count += 1
                    continue
                if len(row) < width and len(short_rows) < 2:
                    short_rows.append(row)
                row[:] = (row + [""] * width)[:width]
            if len(rows) == ROWS_PER_CHUNK:
                self._add_rows(header, rows, path, stem)
                rows = []
            rows.append(row)
        if len(short_rows) == 1 and short_rows[0] is rows[-1] and not (next_header or self._has_final_newline):
            self.malformed_count += 1  # the file ends in the middle of a row
            rows.pop()
        is_caption = (
            (next_header or self._section_count) and len(rows) < MAX_TITLE_LINES and not _has_times(header, rows)
        )
        if not is_caption:  # a title or a footer can resemble a header
            self._add_rows(header, rows, path, stem)
            self._section_count += 1
        return next_header

    def _add_rows(self, header: _Header, rows: list[list[str]], path: Path, stem: str) -> None:
        if not rows:
            return
        "".join(map("".join, rows)).encode()  # raises UnicodeError if a byte was not decoded
        headings = [heading for heading in header.headings if heading]
        key = frozenset(headings)
        if len(key) < len(headings):
            raise InputError(f"two columns are named '{next(name for name in headings if headings.count(name) > 1)}'")
        if key not in self.builders:
            self._count_toward_limit("different headers", 1, MAX_TABLES)
            self.builders[key] = _TableBuilder(path, headings)
        self._count_toward_limit("cells", len(rows) * len(header.headings), MAX_CELLS)
        distinct_count = self.builders[key].add_rows(header.headings, rows, stem)
        self._count_toward_limit("distinct cells", distinct_count, MAX_DISTINCT_CELLS)


def _read_lines(text: IO[str]) -> Iterator[str]:
    """Yield the remaining lines of `text`, without the byte order marks of concatenated files."""
    while line := text.readline(MAX_LINE_LENGTH):
        if len(line) == MAX_LINE_LENGTH:
            raise InputError(f"a line exceeds the limit of {MAX_LINE_LENGTH:,} characters")
        yield line.removeprefix("\ufeff")


def _has_times(header: _Header, rows: list[list[str]]) -> bool:
    return any(re.search(r"\d", row[header.time_index]) for row in rows)


def _quote_cells(row: list[str], separator: str) -> str:
    return separator.join(f'"{cell}"' if separator in cell else cell for cell in row).replace("\n", " ")
