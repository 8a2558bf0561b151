"""The whole algorithm as one pipeline, free of messages, timers and clocks."""
