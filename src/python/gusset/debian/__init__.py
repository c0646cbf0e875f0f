"""Base layers from Debian packages, made without root."""
