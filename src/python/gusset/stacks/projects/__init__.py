"""Building the repository's own Python packages."""
