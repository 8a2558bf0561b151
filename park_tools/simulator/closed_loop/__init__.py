"""A simulated car that follows the `Park` action through a garage."""
