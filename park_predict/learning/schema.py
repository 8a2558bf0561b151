"""Named columns of a network's input."""

from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from park_core.arrays import Floats


class FeatureSchema:
    """The order and the names of the input columns.

    `labels` maps each feature's name to the labels of its columns. A feature without labels is a single column.
    """

    def __init__(self, labels: Mapping[str, Iterable[object]]) -> None:
        self.column_names: list[str] = []
        self.columns: dict[str, int | slice] = {}  # by feature name
        for name, feature_labels in labels.items():
            start = len(self.column_names)
            names = [f"{name}[{label}]" for label in feature_labels]
            self.columns[name] = slice(start, start + len(names)) if names else start
            self.column_names += names or [name]

    def __len__(self) -> int:
        return len(self.column_names)

    def stack_features(self, values: Mapping[str, ArrayLike], shape: tuple[int, ...], dtype: DTypeLike) -> Floats:
        """Return the array (*shape, len(self)) of all features.

        Each of `values` is broadcast to `shape`, or to (*shape, label count) if the feature has labels.
        """
        stacked = np.empty((*shape, len(self)), dtype)
        for name, columns in self.columns.items():
            stacked[..., columns] = values[name]
        return stacked
