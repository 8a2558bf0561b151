"""Commands that read images and videos."""
