"""Prior files: a network's initial weights, with the names of its inputs and outputs.

A file is one NumPy record with the fields `input_names`, `hidden_sizes`, `output_names` and `weights`. `weights` holds
the layers in order, each as a row-major matrix (inputs + 1, outputs) whose last row is the bias.
"""

from itertools import zip_longest
from pathlib import Path

import numpy as np

from park_core.arrays import Floats
from park_core.errors import InputError
from park_predict.learning.learner import Task

PRIOR_DIRECTORY = Path(__file__).parent.parent / "priors"


def save_prior(path: Path, task: Task, weights: Floats) -> None:
    """Write the `weights` (W,) of a learner for `task` to the `.npy` file at `path`."""
    arrays = _describe_network(task) | {"weights": weights}
    dtype = [(name, array.dtype, array.shape) for name, array in arrays.items()]
    np.save(path, np.array(tuple(arrays.values()), dtype))


def load_prior(path: Path, task: Task) -> Floats:
    """Return the weights (W,) in `path`. Raise `InputError` if they were trained for other inputs or outputs."""
    record = np.load(path)
    for field, expected_values in _describe_network(task).items():
        for stored, expected in zip_longest(record[field].astype(str), expected_values.astype(str)):
            if stored != expected:
                raise InputError(f"{path}: {field} has '{stored}'; expected '{expected}'. Run `make priors`")
    return np.asarray(record["weights"])


def _describe_network(task: Task) -> dict[str, np.ndarray]:
    return {
        "input_names": np.array(task.features.column_names, "S"),
        "hidden_sizes": np.array(task.hidden_sizes, np.int32),
        "output_names": np.array(task.output_names, "S"),
    }
