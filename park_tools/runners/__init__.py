"""Runners that start nodes and replays as processes."""
