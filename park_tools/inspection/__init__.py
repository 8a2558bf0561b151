"""`park inspect`: derives a configuration from a bag and calibration files, and draws the resulting view."""
