"""Changes to Pants that a correct result needs, and that it has no hook for."""
