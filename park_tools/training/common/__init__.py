"""Components that all training runs share."""
