"""Components that the nodes share."""
