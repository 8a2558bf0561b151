"""Columns of text cells, and the numbers and words in them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike, NDArray

from park_core.arrays import Floats, Indices, Mask
from park_core.errors import InputError
from park_io.history.headings import normalise_text

SAMPLE_SIZE = 500
NUMBER = re.compile(r"[-+]?[\d.,]*\d(?:[eE][-+]?\d+)?")
NUMBER_WITH_SEPARATOR = re.compile(r"[-+]?\d*[.,][\d.,]*(?<=\d)")
AMBIGUOUS_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
NUMBER_PADDING = re.compile(r"[\s'\u2019%]")

# The free share that each word stands for.
FULL_WORDS = dict.fromkeys(["full", "complet", "completo", "lleno", "besetzt", "voll", "vol", "occupied", "taken"], 0.0)
STATE_WORDS = {
    **FULL_WORDS,
    **dict.fromkeys(["busy", "present"], 0.0),
    **dict.fromkeys(["vacant", "free", "empty", "available", "unoccupied"], 1.0),
}
BOOLEAN_WORDS = dict.fromkeys(["true", "yes", "y", "t"], 1.0) | dict.fromkeys(["false", "no", "n", "f"], 0.0)


@dataclass(frozen=True, eq=False)
class Column:
    """N text cells, stored as `codes` (N,) that index the distinct `texts`."""

    heading: str
    texts: Sequence[str]
    codes: Indices

    def __len__(self) -> int:
        return len(self.codes)

    @cached_property
    def sample(self) -> list[str]:
        """Up to `SAMPLE_SIZE` evenly spaced cells that are not empty."""
        codes = self.codes[self.map_cells(bool, bool)]
        return [self.texts[code] for code in codes[:: len(codes) // SAMPLE_SIZE + 1]]

    @cached_property
    def distinct_count(self) -> int:
        """The number of distinct cells."""
        return int(np.count_nonzero(np.bincount(self.codes)))

    def get_cell(self, row: int | np.integer[Any]) -> str:
        """Return the text in `row`."""
        return self.texts[int(self.codes[row])]

    def select_rows(self, rows: Indices | Mask) -> "Column":
        """Return the column of only `rows`."""
        return replace(self, codes=self.codes[rows])

    def map_cells(self, convert: Callable[[str], object], dtype: DTypeLike = float) -> NDArray[Any]:
        """Return `convert` of every cell, (N,). It is called once per distinct text."""
        values: NDArray[Any] = np.fromiter(map(convert, self.texts), dtype, len(self.texts))
        return np.asarray(values[self.codes])

    def map_words(self, values: dict[str, float]) -> Floats:
        """Return the entry of `values` for each normalised cell, (N,), or NaN."""
        return self.map_cells(lambda text: values.get(normalise_text(text), np.nan))

    def is_mostly(self, predicate: Callable[[str], object]) -> bool:
        """Return whether `predicate` holds for at least half of the sampled cells, and for at least one."""
        return 2 * sum(bool(predicate(text)) for text in self.sample) >= max(len(self.sample), 1)


def combine_columns(first: Column, second: Column, join: Callable[[str, str], str]) -> Column:
    """Return the column whose cells are `join` of the cells of `first` and `second`."""
    codes, pairs = pd.factorize(first.codes.astype(np.int64) * len(second.texts) + second.codes)
    indices = (divmod(pair, len(second.texts)) for pair in pairs.tolist())
    texts = [join(first.texts[first_index], second.texts[second_index]) for first_index, second_index in indices]
    return Column(f"{first.heading}' and '{second.heading}", texts, codes)


def concatenate_columns(columns: Sequence[Column], heading: str) -> Column:
    """Return the cells of all `columns` in order."""
    indices: dict[str, int] = {}
    codes = [column.map_cells(lambda text: indices.setdefault(text, len(indices)), np.int32) for column in columns]
    return Column(heading, list(indices), np.concatenate(codes))


def is_number(text: str) -> bool:
    """Return whether `text` is a number or a percentage."""
    return bool(NUMBER.fullmatch(_clean_number(text)))


def is_state_word(text: str) -> bool:
    """Return whether `text` is a word such as vacant or occupied."""
    return normalise_text(text) in STATE_WORDS


def is_binary(text: str) -> bool:
    """Return whether `text` is 0, 1, a boolean or a state word."""
    return bool(re.fullmatch(r"[01]([.,]0+)?", text)) or normalise_text(text) in BOOLEAN_WORDS or is_state_word(text)


def is_reading(text: str) -> bool:
    """Return whether `text` can be a lot's count or a slot's state."""
    return is_number(text) or is_binary(text)


def parse_numbers(columns: Sequence[Column], decimal: str | None) -> list[Floats]:
    """Return the numbers (N,) in each of `columns`, without percent signs, or NaN where a cell is not a number.

    Without `decimal`, the decimal separator is inferred from all the columns together.
    """
    cleaned = [[_clean_number(text) for text in column.texts] for column in columns]
    decimal = decimal or _infer_decimal_separator([text for texts in cleaned for text in texts])
    group_separator = re.compile(rf"(?<=\d)\{'.' if decimal == ',' else ','}(?=\d{{3}}(\D|$))")
    results = []
    for column, texts in zip(columns, cleaned, strict=True):
        plain_texts = pd.Series([group_separator.sub("", text).replace(",", ".") for text in texts], dtype=object)
        values = pd.to_numeric(plain_texts, errors="coerce").to_numpy(float, copy=True)
        values[np.isinf(values)] = np.nan
        results.append(values[column.codes])
    return results


def _clean_number(text: str) -> str:
    return NUMBER_PADDING.sub("", unicodedata.normalize("NFKC", text)).replace("\u2212", "-")


def _infer_decimal_separator(texts: list[str]) -> str:
    separated = [text for text in texts if NUMBER_WITH_SEPARATOR.fullmatch(text)]
    unambiguous = [text for text in separated if not AMBIGUOUS_NUMBER.fullmatch(text)]
    if not unambiguous:
        if separated:
            raise InputError(f"'{separated[0]}' may have a decimal or a thousands separator: give --decimal . or ,")
        return "."
    last_separator = Counter(text.rstrip("0123456789")[-1] for text in unambiguous).most_common(1)[0][0]
    if all(text.count(last_separator) <= 1 for text in unambiguous):
        return last_separator
    return "." if last_separator == "," else ","
