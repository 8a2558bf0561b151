"""File formats: configuration, calibrations, images, labels, histories, sites and exports."""
