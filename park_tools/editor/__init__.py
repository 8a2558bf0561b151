"""`park edit`: a local page for editing a site file, or the layout of a fixed camera."""
