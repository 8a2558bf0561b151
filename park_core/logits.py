"""Converts logits to probabilities. `scipy.special` has both functions, but its import takes 0.2 s."""

import numpy as np

from park_core.arrays import Floats


def compute_sigmoid(logits: Floats) -> Floats:
    """Return the logistic function of each of `logits`. It does not overflow."""
    centred: Floats = np.tanh(logits / 2)
    return (1 + centred) / 2


def compute_softmax(logits: Floats) -> Floats:
    """Return probabilities that sum to 1 along the last axis of `logits` (..., classes)."""
    weights: Floats = np.exp(logits - logits.max(axis=-1, keepdims=True))
    probabilities: Floats = weights / weights.sum(axis=-1, keepdims=True)
    return probabilities
