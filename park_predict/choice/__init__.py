"""Ranking of slots for a request."""

from park_predict.choice.catalogue import stack_corners
from park_predict.choice.choice import Choice, ChoiceError, NoChoice, Request, get_slot_id
from park_predict.choice.ranking import SlotRanker

__all__ = ["Choice", "ChoiceError", "NoChoice", "Request", "SlotRanker", "get_slot_id", "stack_corners"]
