"""The `park` command, and the report, simulator and training behind it."""
