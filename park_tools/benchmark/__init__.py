"""Times the suite against published networks, as ratios within one run."""
