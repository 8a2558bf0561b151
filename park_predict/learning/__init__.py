"""Online learning utilities that the slot and lot forecasts share."""

from park_predict.learning.knots import compute_knot_weights
from park_predict.learning.learner import BATCH_SIZE, OnlineLearner, Task
from park_predict.learning.prior import PRIOR_DIRECTORY, load_prior, save_prior
from park_predict.learning.schema import FeatureSchema
from park_predict.learning.tables import DecayingSums, GrowableArray, KeyIndexer
from park_predict.learning.training_queue import TrainingQueue

__all__ = [
    "BATCH_SIZE",
    "PRIOR_DIRECTORY",
    "DecayingSums",
    "FeatureSchema",
    "GrowableArray",
    "KeyIndexer",
    "OnlineLearner",
    "Task",
    "TrainingQueue",
    "compute_knot_weights",
    "load_prior",
    "save_prior",
]
