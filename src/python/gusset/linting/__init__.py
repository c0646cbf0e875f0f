"""Running ruff and mypy on a sandbox's copy of the code."""
