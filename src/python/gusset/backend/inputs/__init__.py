"""The first-party code, data and packages that a target needs."""
