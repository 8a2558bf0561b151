"""Derives training labels that the data sets do not state directly. Nothing here needs torch."""
