"""Running pytest in a stack's environment."""
