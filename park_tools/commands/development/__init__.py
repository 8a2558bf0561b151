"""Commands that simulate data, and train, score and time the models."""
