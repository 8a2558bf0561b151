"""A multilayer perceptron that trains online from a replay buffer. It is deterministic and needs only NumPy."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from park_core.arrays import Floats
from park_predict.learning.schema import FeatureSchema

BATCH_SIZE = 256
FIRST_MOMENT_RATE, SECOND_MOMENT_RATE, ADAM_EPSILON = 0.1, 0.002, 1e-4


@dataclass(frozen=True)
class Task:
    """A network's inputs, outputs, loss and training hyperparameters."""

    features: FeatureSchema
    hidden_sizes: tuple[int, ...]
    output_names: tuple[str, ...]
    target_names: tuple[str, ...]
    compute_gradient: Callable[[Floats, Floats], Floats]  # (outputs, targets) to the loss's gradient by the outputs
    replay_capacity: int  # in examples
    replay_ratio: float  # mean number of times that an example is trained on
    recent_share: float  # of a batch, sampled from the newest tenth of the replay buffer
    learning_rate: float
    prior_regularisation: float  # decay of the weights toward the prior, per step
    prior_decay_steps: float  # time constant with which the prior decays to the random initialisation
    averaging_rate: float  # of the exponential moving average of the weights, which is used for prediction


class OnlineLearner:
    """Trains a network for `task` with Adam as examples are added.

    `prior` is the `weights` (W,) of an earlier learner. Without a prior, every output starts at zero.
    """

    def __init__(self, task: Task, prior: Floats | None = None) -> None:
        self._task = task
        self._input_count = len(task.features)
        self._random = np.random.default_rng(0)
        layer_sizes = (self._input_count, *task.hidden_sizes, len(task.output_names))
        self._layer_shapes = [(inputs + 1, outputs) for inputs, outputs in pairwise(layer_sizes)]
        hidden_layers = [self._random.normal(0, shape[0] ** -0.5, shape).ravel() for shape in self._layer_shapes[:-1]]
        output_layer = np.zeros(self._layer_shapes[-1]).ravel()
        self._initial_weights = np.concatenate([*hidden_layers, output_layer], dtype=np.float32)

        self.weights = self._initial_weights.copy() if prior is None else prior.astype(np.float32)
        self._training_weights = self.weights.copy()
        self._regularisation_target = self.weights.copy()
        self._gradient, self._first_moment, self._second_moment = np.zeros((3, len(self.weights)), np.float32)
        self._prediction_layers = self._split_layers(self.weights)
        self._training_layers = self._split_layers(self._training_weights)
        self._gradient_layers = self._split_layers(self._gradient)

        # The operating system allocates the buffer's pages as it fills.
        self._replay_buffer = np.empty((task.replay_capacity, self._input_count + len(task.target_names)), np.float32)
        self._example_count = 0
        self._step_count = 0

    @property
    def examples(self) -> Floats:
        """The replay buffer, (N, inputs + targets)."""
        return self._replay_buffer[: self._example_count]

    def predict_outputs(self, inputs: Floats) -> Floats:
        """Return the outputs (..., outputs) of the averaged weights for `inputs` (..., inputs), in their precision."""
        return _compute_activations(self._prediction_layers, inputs)[-1]

    def add_examples(self, inputs: Floats, targets: Floats) -> None:
        """Store `inputs` (N, inputs) and `targets` (N, targets), and train until the replay ratio is reached."""
        rows = (self._example_count + np.arange(len(inputs))) % len(self._replay_buffer)
        self._replay_buffer[rows, : self._input_count] = inputs
        self._replay_buffer[rows, self._input_count :] = targets
        self._example_count += len(inputs)
        stored_count = min(self._example_count, len(self._replay_buffer))
        recent_count = max(stored_count / 10, min(stored_count, 4 * BATCH_SIZE))
        max_ages = np.where(np.arange(BATCH_SIZE) < self._task.recent_share * BATCH_SIZE, recent_count, stored_count)
        while (self._step_count + 1) * BATCH_SIZE <= self._example_count * self._task.replay_ratio:
            ages = (self._random.random(BATCH_SIZE) * max_ages).astype(int)
            batch = self._replay_buffer[(self._example_count - 1 - ages) % len(self._replay_buffer)]
            self.apply_gradient_step(batch, self._task.learning_rate)

    def apply_gradient_step(self, examples: Floats, learning_rate: float) -> None:
        """Apply one step of Adam on `examples` (N, inputs + targets), in single precision."""
        self._step_count += 1
        self._backpropagate_loss(examples)
        second_moment_rate = max(SECOND_MOMENT_RATE, 1 / self._step_count)
        self._first_moment += FIRST_MOMENT_RATE * (self._gradient - self._first_moment)
        self._second_moment += second_moment_rate * (self._gradient**2 + ADAM_EPSILON - self._second_moment)
        decay = self._task.prior_regularisation * (self._training_weights - self._regularisation_target)
        self._training_weights -= learning_rate * self._first_moment / np.sqrt(self._second_moment) + decay
        remaining_prior = self._regularisation_target - self._initial_weights
        self._regularisation_target -= remaining_prior / self._task.prior_decay_steps
        self.weights += self._task.averaging_rate * (self._training_weights - self.weights)

    def _backpropagate_loss(self, examples: Floats) -> None:
        inputs, targets = examples[:, : self._input_count], examples[:, self._input_count :]
        activations = _compute_activations(self._training_layers, inputs)
        error = self._task.compute_gradient(activations[-1], targets).astype(np.float32)
        for index in reversed(range(len(self._training_layers))):
            self._gradient_layers[index][:-1] = activations[index].T @ error
            self._gradient_layers[index][-1] = error.sum(axis=0)
            if index > 0:
                error = (error @ self._training_layers[index][:-1].T) * (activations[index] > 0)

    def _split_layers(self, weights: Floats) -> list[Floats]:
        """Return a view (inputs + 1, outputs) of the flat `weights` per layer. The last row is the bias."""
        ends = np.cumsum([rows * columns for rows, columns in self._layer_shapes])
        parts = np.split(weights, ends[:-1])
        return [part.reshape(shape) for part, shape in zip(parts, self._layer_shapes, strict=True)]


def _compute_activations(layers: list[Floats], inputs: Floats) -> list[Floats]:
    """Return `inputs`, followed by the output of each layer. Hidden layers use ReLU."""
    activations = [inputs]
    for layer in layers:
        outputs = activations[-1] @ layer[:-1]
        outputs += layer[-1]
        if layer is not layers[-1]:
            np.maximum(outputs, 0, out=outputs)
        activations.append(outputs)
    return activations
