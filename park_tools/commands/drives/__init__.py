"""Commands that import, check and replay recorded drives."""
