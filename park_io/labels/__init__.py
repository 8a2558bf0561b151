"""Label files for training and evaluating the detector."""

from park_io.labels.dataset import Dataset
from park_io.labels.schema import UNLABELLED_SURFACE, FrameLabel, LabelledState, SlotLabel, write_labels

__all__ = ["UNLABELLED_SURFACE", "Dataset", "FrameLabel", "LabelledState", "SlotLabel", "write_labels"]
