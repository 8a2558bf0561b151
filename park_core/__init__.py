"""The types that all packages share: slot, sighting, pose and settings."""
