"""Scores the detector, maps, traces, surfaces and lot cameras against ground truth."""
