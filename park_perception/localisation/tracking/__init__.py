"""The front end, which runs for every view."""
