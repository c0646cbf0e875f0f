"""Changes to Pants that it has no hook for. `register.py` calls each module's `apply`."""
